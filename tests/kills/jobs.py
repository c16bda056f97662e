"""A job for each way into the daemon. Each writes from entering to leaving the context, and then can `check`."""

import subprocess
import sys
from itertools import chain, islice

from collector.cli.collect import push
from collector.injob.job import RANK_VARIABLES
from tests.daemon import jobs
from tests.kills import programs
from tests.support.processes import ASCDUMP, ROOT, Process
from tests.support.standin import build_cann


class _Simulated:
    pace_s = programs.PACE_S

    def check(self, printed):
        jobs.assert_exactly_once(printed, self.written)


class Files(_Simulated, jobs.FileJob):
    run = "job"


class Ring(_Simulated, jobs.RingJob):
    run = "workspace"


class Push(_Simulated, jobs.PushJob):
    run = "push"

    def step(self):
        self.burst()
        self.hand_over()

    def _push(self, paths):
        """The command's own code, without a process for each."""
        for path in paths:
            push._push_file(self._pusher, path)

    def prepare(self):
        super().prepare()
        push._RETRY_S = 0.02  # or most daemons would be dead before it came back
        self._pusher = push._Pusher(str(self.folder / "socket"), self.run, None)


class _UnderExec:
    flags = ()

    def __init__(self, folder):
        self._folder, self._env = folder, dict.fromkeys(RANK_VARIABLES, "") | {"PYTHONPATH": ROOT}

    def __enter__(self):
        command = [ASCDUMP, "exec", f"--{self.run}", "--name", self.run, "--watch", self._folder / "dump"]
        command += [sys.executable, "-m", programs.__name__, self.run]
        self._process = Process(command, self._folder, self._env, stdin=subprocess.PIPE)
        return self

    def __exit__(self, *_):
        with self._process:
            self._process.popen.stdin.close()
            assert self._process.wait() == 0, self._process.stderr
            self._steps = int(self._process.stderr)


class Tap(_UnderExec):
    run = "tap"

    def __init__(self, folder):
        super().__init__(folder)
        (folder / "cann").mkdir()
        self._env["LD_LIBRARY_PATH"] = build_cann(folder / "cann")

    @property
    def records(self):
        return self._steps * jobs.CORES

    def check(self, printed):
        kernels = (islice(jobs.kernel(core), self._steps) for core in range(jobs.CORES))
        jobs.assert_exactly_once(printed, [list(chain.from_iterable(steps)) for steps in kernels])
        assert all("poll_us" in record for record in printed), "the tap stepped aside"


class Console(_UnderExec):
    run = "console"

    @property
    def records(self):
        return self._steps

    def check(self, printed):
        for n, (record, (_, fields)) in enumerate(zip(printed, programs.console_steps(), strict=False)):
            assert (fields | {"n": n}).items() <= record.items(), (record, fields)
        assert len(printed) == self._steps


KINDS = (Files, Ring, Push, Tap, Console)
