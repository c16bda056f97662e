"""Copies a job's stdout to a file, on its way to where it was going.

    job ─ pipe or terminal ─ copier ─┬─ the stdout that we were given
                                     └─ console/TIME/ascdump_console.log

The copier is no child of the job and in no group of it, so the job's signals, `wait` and exit status are its own. It
ends when the last process that holds the job's stdout does.
"""

import fcntl
import os
import select
import shutil
import signal
import termios
import time
from contextlib import suppress
from pathlib import Path

from collector.injob import console_file, container

_STDOUT = 1
_CHUNK = 1 << 16


def create_file(folder: Path) -> int:
    """In a new folder below `folder`, and as private as the runtime's own files."""
    run = folder / "console" / time.strftime("%Y%m%d%H%M%S")
    if run.exists():
        run = run.with_name(f"{run.name}-{os.getpid()}")
    run.mkdir(mode=0o700, parents=True)
    return os.open(run / console_file.NAME, os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND, 0o600)


def redirect_stdout(file: int, environment: dict[str, str]) -> list[str]:
    """Starts the copier. Returns the words to put before the job's, so that it writes each line at once.

    A terminal stays a terminal, where C and Python do that by themselves, and anything else stays none.
    """
    stdbuf = None if os.isatty(_STDOUT) else shutil.which("stdbuf")
    ours, theirs = os.pipe() if stdbuf else _terminal()
    ready, until_ready = os.pipe()
    if (child := os.fork()) == 0:
        try:
            os.close(theirs)
            os.setsid()
            if os.fork() == 0:
                os.write(until_ready, b"%d" % os.getpid())
                _copy(ours, file)
        finally:
            os._exit(0)
    os.close(until_ready)
    with os.fdopen(ready, "rb") as told:
        copier = told.read()  # to its end, or a short job could end before the copier has started
    with suppress(ChildProcessError):  # if SIGCHLD is ignored
        os.waitpid(child, 0)
    if copier and os.getpid() == 1:
        container.continue_as_child(int(copier), unused=(ours, theirs))
    os.dup2(theirs, _STDOUT)
    if not stdbuf:
        return []
    environment.setdefault("PYTHONUNBUFFERED", "1")
    # stdbuf preloads a library, and a job built with AddressSanitizer would refuse to start behind one.
    environment["ASAN_OPTIONS"] = f"verify_asan_link_order=0:{environment.get('ASAN_OPTIONS', '')}"
    return [stdbuf, "-oL", "--"]


def _terminal() -> tuple[int, int]:
    ours, theirs = os.openpty()
    modes = termios.tcgetattr(theirs)
    modes[1] &= ~termios.OPOST  # or it would turn each newline into two bytes
    termios.tcsetattr(theirs, termios.TCSANOW, modes)
    _copy_size(ours)
    return ours, theirs


def _copy_size(terminal: int) -> None:
    with suppress(OSError):
        fcntl.ioctl(terminal, termios.TIOCSWINSZ, fcntl.ioctl(_STDOUT, termios.TIOCGWINSZ, bytes(8)))


def _copy(source: int, file: int) -> None:
    # A scheduler signals every process of a job, whose last words are still to come.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, signal.SIG_IGN)
    for fd in set(map(int, os.listdir("/proc/self/fd"))) - {source, file, _STDOUT}:  # noqa: PTH208
        with suppress(OSError):
            os.close(fd)
    unsaved, is_terminal = 0, os.isatty(source)
    # A terminal ends with EIO. If stdout's reader has left we end too, and the job gets the SIGPIPE that it would have.
    with suppress(OSError):
        while data := os.read(source, _CHUNK):
            try:
                _pass_on(data)
            finally:
                unsaved = save(file, data, unsaved)
            if is_terminal:
                _copy_size(source)
    save(file, console_file.END, unsaved)


def _pass_on(data: bytes) -> None:
    while data:
        try:
            data = data[os.write(_STDOUT, data) :]
        except BlockingIOError:
            select.select([], [_STDOUT], [])
        except BrokenPipeError:
            raise
        except OSError:  # a full disk or a terminal that has gone, neither of which would have ended the job
            return


def save(file: int, data: bytes, unsaved: int) -> int:
    """A full disk must not stop the job. Returns how many bytes the file lacks and does not yet say so."""
    note = console_file.UNSAVED % unsaved if unsaved else b""
    try:
        written = os.write(file, note + data) - len(note)
    except OSError:
        written = -1
    return unsaved + len(data) if written < 0 else len(data) - written
