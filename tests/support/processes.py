"""Real processes, and waiting on conditions."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sysconfig
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import pytest

ASCDUMP = Path(sysconfig.get_path("scripts"), "ascdump")
ROOT = Path(__file__).resolve().parents[2]
#: Long, since only a failing test waits for all of it.
PATIENCE_S = 60


def wait_until(condition, what=None, timeout=PATIENCE_S):
    """Returns the first true value of `condition()`."""
    deadline, spent = time.monotonic() + timeout, time.thread_time()
    while not (value := condition()):
        if time.monotonic() > deadline:
            pytest.fail(f"waited {timeout} s for {what or condition}")
        # A costly condition must leave the CPU to what it waits for.
        time.sleep(min(max(0.02, 3 * (time.thread_time() - spent)), 1))
        spent = time.thread_time()
    return value


def unavailable(reason):
    """Skips the test; in CI, fails it."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def needs(program):
    """The program's path."""
    path = shutil.which(program, path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin", "/sbin"]))
    return path or unavailable(f"{program} is not installed")


def free_port():
    """A loopback port that nothing listens on. For a minute the kernel gives it to nobody who asks for any port."""
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()):
        server.accept()[0].close()  # closing this side first leaves the port in TIME_WAIT
        return server.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def ascdump(*args, env=None, **options):
    """Runs the installed command to its end. `env` adds to the environment."""
    options = {"capture_output": True, "text": True, "timeout": PATIENCE_S, "env": _environment(env), **options}
    return subprocess.run([ASCDUMP, *map(str, args)], **options)


class Process:
    """Its output goes to files, so it never blocks on a pipe. Leaving the context kills it and its children."""

    def __init__(self, command, folder, env=None, **options):
        self.command = list(map(str, command))
        self._folder = Path(tempfile.mkdtemp(prefix="process-", dir=folder))
        self._records, self._parsed = [], 0
        with (self._folder / "out").open("wb") as out, (self._folder / "err").open("wb") as err:
            options = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": err, "cwd": ROOT, **options}
            self.popen = subprocess.Popen(self.command, env=_environment(env), start_new_session=True, **options)
        self.pid = self.popen.pid

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        print(f"--- {' '.join(self.command)}\n{self.stderr[-4000:]}")

    @property
    def stdout(self):
        return (self._folder / "out").read_text(errors="replace")

    @property
    def stderr(self):
        return (self._folder / "err").read_text(errors="replace")

    @property
    def running(self):
        return self.popen.poll() is None

    def records(self):
        """The whole lines of stdout so far, as JSON."""
        with (self._folder / "out").open("rb") as out:
            out.seek(self._parsed)
            *lines, _ = out.read().split(b"\n")
        self._parsed += sum(map(len, lines)) + len(lines)
        self._records += map(json.loads, lines)
        return self._records

    def wait_for(self, condition, what=None):
        """Like `wait_until`, but fails at once if the process has ended."""

        def check():
            running, value = self.running, condition()
            assert value or running, f"it ended with {self.popen.returncode}:\n{self.stderr}"
            return value

        return wait_until(check, what or condition)

    def wait_for_log(self, text, times=1):
        self.wait_for(lambda: self.stderr.count(text) >= times, f"{text!r} on stderr")

    def signal(self, number):
        self.popen.send_signal(number)

    def freeze(self):
        self.signal(signal.SIGSTOP)

    def thaw(self):
        self.signal(signal.SIGCONT)

    def wait(self):
        return self.popen.wait(PATIENCE_S)

    def stop(self):
        """SIGTERM; returns the exit status."""
        self.signal(signal.SIGTERM)
        return self.wait()

    def kill(self):
        if self.popen.returncode is None:  # not reaped, so the id is still its own
            with suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
        self.wait()


def _environment(additions):
    return os.environ | {name: str(value) for name, value in (additions or {}).items()}
