"""`ascdump run`, forked from a process that has imported it: importing would take most of the time of a kill."""

import multiprocessing
import os
import signal
import sys

from collector.cli import main

_FORKS = multiprocessing.get_context("forkserver")
_SOURCES = [f"collector.sources.{name}" for name in ("folder", "ring", "socket")]
_FORKS.set_forkserver_preload([__name__, "collector.daemon.daemon", *_SOURCES])


class Daemons:
    """One at a time, all with one log."""

    def __init__(self, flags, log):
        self._flags, self._log = list(map(str, flags)), log
        self._process = None
        log.touch()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self._process:
            self._process.kill()
            self._process.join()

    def start(self):
        self._log_start = self._log.stat().st_size
        self._process = _FORKS.Process(target=_run, args=(self._flags, self._log))
        self._process.start()

    def kill(self):
        self._process.kill()
        self._process.join()
        assert self._process.exitcode == -signal.SIGKILL, f"the daemon ended by itself:\n{self.log}"
        self._process.close()
        self._process = None

    def stop(self):
        self._process.terminate()
        self._process.join()
        assert self._process.exitcode == 0, self.log

    @property
    def log(self):
        """That of the latest."""
        with self._log.open(errors="replace") as log:
            log.seek(self._log_start)
            return log.read()

    def has_said(self, text):
        assert self._process.is_alive(), f"the daemon ended by itself:\n{self.log}"
        return text in self.log


def _run(flags, log):
    os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), sys.stderr.fileno())
    sys.argv = ["ascdump", "run", *flags]
    main()
