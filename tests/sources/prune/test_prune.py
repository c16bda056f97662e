"""`ascdump prune`, on what a real source has collected."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
import time

import pytest
from click.testing import CliRunner

from collector.cli.operate.prune import command
from collector.settings.config import Watch
from collector.sim import tlv
from collector.sim.runtime import record_stream
from collector.sources.folder import FolderSource, recent
from collector.sources.folder.pace import Patience
from collector.sources.prune import writers
from collector.sources.prune.plan import jobs_in
from collector.sources.prune.remove import remove
from collector.sources.prune.survey import Inventory
from collector.store import files
from collector.store.visitor import Visitor
from tests.sources.folder.helpers import append, line, linear, stream
from tests.support.collecting import Collecting
from tests.support.decoding import STREAM_NAME
from tests.support.processes import ascdump

FAILED = record_stream([tlv.assertion("kernel.cpp", 7, "x > 0")]).data
PATIENCE = Patience(hold_s=0, give_up_s=0, linger_s=0)


class Host:
    def __init__(self, folder):
        self.root, self.state = folder / "dumps", folder / "state"
        self.root.mkdir()

    def write(self, path, days, data=None):
        """`path` is a run's folder, unless it has a suffix."""
        file = self.root / path if "." in path else self.root / path / STREAM_NAME
        append(file, data or stream("x"))
        os.utime(file, (then := time.time() - days * 86400, then))

    def collect(self, *, publish=True, shelve=False):
        async def run():
            daemon = Collecting(
                self.state, lambda store: FolderSource(Watch(self.root).name, self.root, store, PATIENCE, ["*.log"])
            )
            async with daemon.running():
                source = daemon.source
                await daemon.until(lambda: source.behind_since == float("inf") and not (shelve and source.awake()))
                if shelve:  # they leave its memory before the commit
                    await daemon.until(lambda: not Visitor(self.state).look(lambda tables: tables.cursors(source.name)))
                if publish:
                    daemon.store.sent["records"] = daemon.store.spans["records"].last

        asyncio.run(run())

    def flags(self):
        return ["--watch", str(self.root), "--state-dir", str(self.state)]

    def prune(self, *flags):
        """The names of the jobs that went, and why each of the others that were due stayed."""
        result = CliRunner().invoke(command, [*self.flags(), "--format=json", *flags], catch_exceptions=False)
        document, prefix = json.loads(result.stdout), f"{self.root}/"
        kept = {job["job"].removeprefix(prefix): job["reason"] for job in document["kept"]}
        return [job["job"].removeprefix(prefix) for job in document["removed"]], kept

    def left(self):
        return sorted(str(path.relative_to(self.root)) for path in self.root.rglob("*") if not path.is_dir())


@pytest.fixture
def host(tmp_path, monkeypatch):
    """Its processes are those that the test starts, and its disk is its own."""
    look = writers._process
    monkeypatch.setattr(writers, "_process", lambda proc: look(proc) if _is_our_child(proc) else None)
    monkeypatch.setattr(writers.Writers, "_mounts", {tmp_path.parents[-1]: "ext4"})
    return Host(tmp_path)


def _is_our_child(proc):
    try:
        return f"\nPPid:\t{os.getpid()}\n" in (proc / "status").read_text()
    except OSError:
        return False


def test_old_jobs_go_with_their_folders_and_nothing_else_does(host, tmp_path):
    for name, days in (("a/printf/1", 30), ("a/printf/2", 1), ("b/printf/1", 30), ("c", 30)):
        host.write(name, days)
    for name, data in (("c/notes.txt", b"mine"), ("c/job.log", b"a line\n"), ("c/dump.bin", linear("a"))):
        host.write(name, 30, data)
    append(tmp_path / "private" / STREAM_NAME, stream("secret"))
    (host.root / "link").symlink_to(tmp_path / "private")
    host.collect()
    before = host.left()
    flags = *host.flags(), "--max-age", "7d", "--assume-ended", "0s"
    assert "Would remove 4 jobs and " in ascdump("prune", "--dry-run", *flags).stdout
    assert host.left() == before
    result = ascdump("prune", *flags)
    assert (result.returncode, result.stdout.count("removed  ")) == (0, 4)
    assert host.left() == [f"a/printf/2/{STREAM_NAME}", "c/job.log", "c/notes.txt"]
    assert not (host.root / "b").exists() and (tmp_path / "private" / STREAM_NAME).exists()


def test_the_oldest_go_until_the_rest_fits_and_a_failed_job_keeps_all_its_ranks(host):
    host.write("bad/rank-0/printf/20260101000000", 9)
    host.write("bad/rank-1/printf/20260101000001", 9, FAILED)
    for days in (3, 2, 1):
        host.write(f"good/{days}", days)
    host.collect()
    size = 512 * (host.root / "good/1" / STREAM_NAME).stat().st_blocks
    job = "bad/rank-*/printf/20260101000000"
    assert host.prune("--max-size", f"{3 * size}B", "--keep-failed", "10d") == (["good/3", "good/2"], {job: "failed"})
    assert host.prune("--max-age", "5d", "--keep-failed", "8d") == ([job], {})


def test_a_shelved_run_stays_failed_when_the_index_has_forgotten_it(host, monkeypatch):
    monkeypatch.setattr(recent, "MAX_ROWS", 0)
    host.write("bad", 9, FAILED)
    host.write("good", 9)
    host.collect(shelve=True)
    (sql := files.connect(host.state)).execute("DELETE FROM runs")
    sql.close()
    assert host.prune("--max-age", "1d", "--keep-failed", "10d") == (["good"], {"bad": "failed"})


def test_what_was_not_collected_and_published_stays(host):
    for name in ("grown", "new core", "unsent"):
        host.write(name, 9)
    host.collect(publish=False)
    host.write(f"grown/{STREAM_NAME}", 9, line("more").data)
    host.write("new core/asc_kernel_data_aiv_1.bin", 9, stream("x"))
    host.write("unseen", 9)
    uncollected = dict.fromkeys(("grown", "new core", "unseen"), "uncollected")
    assert host.prune("--max-age", "1d") == ([], uncollected | {"unsent": "unpublished"})


def test_a_job_that_hangs_in_silence_stays_until_it_is_killed(host, start_ascdump, monkeypatch):
    job = start_ascdump("exec", "--watch", host.root, "--name", "job", "sh", "-c", "echo up; exec sleep 600")
    job.wait_for(lambda: job.stdout)
    host.write("job/printf/1", 400)
    host.collect()
    flags = "--max-age", "1d", "--assume-ended", "1d"
    assert host.prune(*flags) == ([], {"job/printf/1": "running"})
    with monkeypatch.context() as another_container:
        another_container.setattr(writers, "_process", lambda _: None)
        assert host.prune(*flags) == ([], {"job/printf/1": "running"})
    job.stop()
    assert host.prune(*flags) == (["job/printf/1"], {})


def test_an_earlier_run_of_a_running_jobs_name_goes_and_its_folder_stays(host, start_ascdump, monkeypatch):
    host.write("job/printf/1", 9)
    host.collect()
    job = start_ascdump("exec", "--watch", host.root, "--name", "job", "sh", "-c", "echo up; exec sleep 600")
    job.wait_for(lambda: job.stdout)
    monkeypatch.setattr(writers, "_SLACK_S", -0.1)
    assert host.prune("--max-age", "1d") == (["job/printf/1"], {})
    assert [path.name for path in host.root.rglob("*")] == ["job"]


@pytest.mark.parametrize(
    ("has_cann", "variable", "reason"), [(True, "job", "running"), (True, None, "unknown"), (False, "job", "unknown")]
)
def test_a_job_that_exec_did_not_start_is_found_among_the_processes(host, tmp_path, has_cann, variable, reason):
    (library := tmp_path / ("libruntime.so" if has_cann else "other.so")).write_bytes(b"x")
    script = "import mmap, sys; f = open(sys.argv[1], 'r+b'); m = mmap.mmap(f.fileno(), 1); print(); sys.stdin.read()"
    environment = {"ASCEND_DUMP_PATH": variable} if variable else {}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-uc", script, library], env=environment, cwd=host.root, **pipes) as job:
        job.stdout.readline()
        host.write("job/printf/1", 9)
        host.collect()
        assert host.prune("--max-age", "1d") == ([], {"job/printf/1": reason})
    assert host.prune("--max-age", "1d") == (["job/printf/1"], {})


def test_on_a_network_file_system_only_the_operator_can_say_what_has_ended(host, monkeypatch):
    monkeypatch.setattr(writers.Writers, "_mounts", {host.root.resolve(): "nfs4"})
    host.write("older", 40)
    host.write("old", 9)
    host.collect()
    assert host.prune("--max-age", "1d") == ([], {"older": "unknown", "old": "unknown"})
    assert host.prune("--max-age", "1d", "--assume-ended", "30d") == (["older"], {"old": "unknown"})


def test_a_job_that_changes_or_becomes_a_link_after_the_survey_stays(host, tmp_path):
    host.write("grows", 9)
    host.write("swapped", 8)
    host.collect()
    grows, swapped = jobs_in(Inventory(Watch(host.root), Visitor(host.state)).runs())
    append(host.root / "grows" / STREAM_NAME, line("more").data)
    shutil.move(host.root / "swapped", tmp_path / "private")
    (host.root / "swapped").symlink_to(tmp_path / "private")
    assert not remove(grows, lambda _: False)
    with pytest.raises(NotADirectoryError):
        remove(swapped, lambda _: False)
    assert (host.root / "grows" / STREAM_NAME).exists() and (tmp_path / "private" / STREAM_NAME).exists()


def test_the_limits_come_from_the_configuration_and_one_is_needed(host, tmp_path):
    host.write("old", 9)
    host.collect()
    assert "no limit is set" in ascdump("prune", *host.flags()).stderr
    (config := tmp_path / "ascdump.toml").write_text('[prune]\nmax_age = "30d"\n')
    assert host.prune("--config", str(config)) == ([], {})
    assert host.prune("--config", str(config), "--max-age", "7d") == (["old"], {})
