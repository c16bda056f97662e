"""The follower against a model, under seeded sequences of what jobs, users and time do to a watched folder.

Whatever happens, each line arrives once and in its core's order, and a job is one run that has no temporary name. Only
the lines of a job that was deleted before they arrived may be missing. Set SEEDS to try more sequences.
"""

import gzip
import os
import random
import shutil
from collections import defaultdict
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from collector.sources.folder import near, recent, tree, turns
from collector.sources.folder.pace import Patience
from tests.sources.folder.helpers import append, line, rest, stream

STEPS = 40


@dataclass
class Job:
    number: int
    folder: Path
    #: By core.
    lines: dict[int, list[str]] = field(default_factory=dict)
    is_packed: bool = False
    repackings: int = 0
    #: It writes no more, once its files were unpacked or moved one by one.
    has_ended: bool = False

    def write(self, core, folder=None):
        lines = self.lines.setdefault(core, [])
        lines.append(f"{self.number} {core} {len(lines)}")
        data = line(lines[-1]).data if lines[1:] else stream(*lines)
        append((folder or self.folder) / f"asc_kernel_data_aiv_{core}.bin", data)


def repack(path, name, change):
    """As gzip and gunzip do it."""
    status = path.stat()
    path.with_name(name).write_bytes(change(path.read_bytes()))
    os.utime(path.with_name(name), ns=(status.st_atime_ns, status.st_mtime_ns))
    path.unlink()


class World:
    def __init__(self, seed, daemon, root):
        self.random, self.daemon, self.root = random.Random(seed), daemon, root
        self.jobs, self.deleted, self.done = [], [], []
        self.up = None

    async def step(self):
        job = self.random.choice(self.jobs) if self.jobs else None
        choices = [self.start_job, self.deliver, self.stop_or_start, self.catch_up, self.let_time_pass, self.go_away]
        if job:
            choices += [self.delete, self.run_again, self.move, self.move_files, *[self.pack_or_unpack] * 2]
            choices += [self.write] * 4 * (not job.has_ended and not job.is_packed)
        action = self.random.choice(choices)
        self.done.append(f"{action.__name__} {job and job.number}")
        await action(job)
        await self.breathe()

    async def breathe(self):
        """The daemon gets no turn, or a few, and so is caught at any point of its work."""
        for _ in range(self.random.choice([0, 0, 1, 3, 10, 40])):
            await self.daemon.store.look(bool) if self.up else None

    def new_folder(self):
        return self.root / self.random.choice(["", "a", "a/b"]) / f"run-{len(self.done)}"

    def new_job(self, folder):
        self.jobs.append(job := Job(len(self.done), folder))
        return job

    async def start_job(self, _, folder=None):
        job = self.new_job(folder or self.new_folder())
        for core in range(self.random.randint(1, 4)):
            job.write(core)
            await self.breathe()

    async def write(self, job):
        job.write(self.random.randrange(5))

    async def deliver(self, _):
        job = self.new_job(self.new_folder())
        for core in range(3):
            job.write(core, self.root.parent / "outside")
        staged = self.random.choice([".~tmp~/{}", "{}.part", ".{}.Xy12ab"])
        for path in (sent := sorted((self.root.parent / "outside").iterdir())):
            os.utime(path, (job.number, job.number))
            (job.folder / staged).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(path, job.folder / staged.format(path.name))
            path.unlink()
            await self.breathe()
        for path in sent:
            (job.folder / staged.format(path.name)).rename(job.folder / path.name)
            await self.breathe()
        if "/" in staged:
            (job.folder / staged).parent.rmdir()

    async def delete(self, job):
        self.jobs.remove(job)
        self.deleted.append(job)
        for path in sorted(job.folder.iterdir()):
            path.unlink()
            await self.breathe()
        job.folder.rmdir()

    async def run_again(self, job):
        await self.delete(job)
        await self.start_job(None, job.folder)

    async def move(self, job):
        (folder := self.new_folder()).parent.mkdir(parents=True, exist_ok=True)
        job.folder = job.folder.rename(folder)

    async def move_files(self, job):
        """Nothing would tie the files to each other, or a packed one to its past, if we had not read them."""
        await self.catch_up()
        if job.repackings > 1:  # unseen, the way there and back and then a move is just what `cp -p` and `rm` leave
            await rest(self.daemon, self.root)
        (folder := self.new_folder()).mkdir(parents=True)
        for path in sorted(job.folder.iterdir()):
            path.rename(folder / path.name)
            await self.breathe()
        job.folder, job.has_ended = folder, True

    async def pack_or_unpack(self, job):
        for path in sorted(job.folder.iterdir()):
            if job.is_packed:
                repack(path, path.stem, gzip.decompress)
            else:
                repack(path, f"{path.name}.gz", gzip.compress)
            await self.breathe()
        job.is_packed, job.has_ended = not job.is_packed, True
        job.repackings += 1

    async def go_away(self, _):
        """A mount leaves its empty mount point behind."""
        await self.catch_up()
        away = self.root.rename(self.root.with_name("away"))
        self.root.mkdir()
        await rest(self.daemon, self.root)
        self.root.rmdir()
        away.rename(self.root)

    async def let_time_pass(self, _=None):
        await self.catch_up()
        await rest(self.daemon, self.root)
        if self.random.random() < 0.5:
            await rest(self.daemon, self.root, days=40)  # by when all that is gone is forgotten

    async def stop_or_start(self, _=None):
        if self.up:
            await self.up.aclose()
            self.up = None
        else:
            self.up = AsyncExitStack()
            await self.up.enter_async_context(self.daemon.running())

    async def catch_up(self, _=None):
        if not self.up:
            await self.stop_or_start()
        written = {text for job in self.jobs for lines in job.lines.values() for text in lines}
        await self.daemon.until(lambda: written <= {text for _, text in self.daemon.lines()})

    def check(self):
        arrived, runs, lost = defaultdict(list), defaultdict(set), set()
        for run, text in self.daemon.lines():
            if text == "truncated":
                lost.add(run)
            else:
                number, core, _ = map(int, text.split())
                arrived[number, core].append(text)
                runs[number].add(run)
        for job in self.jobs + self.deleted:
            for core, lines in job.lines.items():
                got = arrived[job.number, core]
                assert got == (lines if job in self.jobs else lines[: len(got)])
            assert len(runs[job.number]) <= 1
            assert all(run.partition("#")[0].rpartition("/")[2].startswith("run-") for run in runs[job.number])
            assert job in self.deleted or not runs[job.number] & lost


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", "6"))))
async def test_each_line_arrives_once_and_each_job_is_one_run(daemon, root, monkeypatch, seed):
    daemon.patience = Patience(hold_s=0.02, linger_s=0.01)
    monkeypatch.setattr(tree, "_SCAN_PAUSE_S", 0.01)
    monkeypatch.setattr(tree, "_ROOT_CHECK_S", 0.01)
    monkeypatch.setattr(tree, "_SWEEP_PAUSES", 2)
    monkeypatch.setattr(recent, "MAX_ROWS", 0)
    if seed % 3 == 1:
        monkeypatch.setattr(near, "_MOST", {True: 1, False: 2})
    if seed % 4 == 2:
        monkeypatch.setattr(turns, "_MAX_OPEN", 2)
    world = World(seed, daemon, root)
    try:
        await world.catch_up()
        for _ in range(STEPS):
            await world.step()
        await world.let_time_pass()
    finally:
        print(*world.done, *daemon.lines(), sep="\n")
        if world.up:
            await world.stop_or_start()
    world.check()
