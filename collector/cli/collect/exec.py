"""`ascdump exec`."""

import fcntl
import os
import shutil
import signal
from contextlib import suppress
from pathlib import Path

import click

from collector.cli.shared.report import tell
from collector.common.errors import AscdumpError
from collector.injob import console_copy, job, libraries
from collector.settings import config
from collector.settings.watched import VARIABLE, dump_path, watched_folders


@click.command(context_settings={"allow_interspersed_args": False})
@click.option(
    "--name", type=config.parse_name, metavar="NAME", help="What to call the run. Default: the script's name."
)
@click.option(
    "--watch",
    metavar="DIR",
    help="The folder that the daemon watches. Default: that of your running daemon, the configuration file's, or "
    "$ASCEND_DUMP_PATH.",
)
@click.option(
    "--console",
    is_flag=True,
    help="Collect the job's stdout in place of stream files: for CANN 8, cce::printf and kernels that write none.",
)
@click.option(
    "--tap",
    is_flag=True,
    help="Preload a library that saves each record exactly once, with its device and time. CANN 9.0 or later; "
    "untried on an NPU.",
)
@click.option("--config", "config_path", type=click.Path(path_type=Path), metavar="FILE", help="A configuration file.")
@click.argument("words", nargs=-1, required=True, metavar="-- COMMAND...")
def command(
    name: str | None, watch: str | None, console: bool, tap: bool, config_path: Path | None, words: tuple[str, ...]
) -> None:
    """Run a job so that its kernels' output is collected.

    The job gets its own ASCEND_DUMP_PATH, NAME/rank-N under the watched folder. It then takes this process's place,
    so its signals and exit status are its own. With several ranks, put this inside the launcher:

    \b
        torchrun --nproc-per-node 8 --no-python ascdump exec -- python job.py
    """
    if tap and console:
        raise click.UsageError("--tap and --console would each collect the same output; choose one")
    preload = {"LD_PRELOAD": _with_tap(os.environ.get("LD_PRELOAD"))} if tap else {}
    root = config.absolute(watch) if watch else _root(config.load(config_path))
    folder = _claim(root / job.with_rank(name or job.name_of(words)))
    if launcher := job.launcher_in(words):
        fault = "their runs will have no rank" if tap else "they will share files"
        tell(
            f"warning: {launcher} starts several ranks, and {fault}; put 'ascdump exec --' inside it, "
            "as in 'torchrun --no-python ascdump exec -- python job.py'"
        )
    environment, before = _environment() | {VARIABLE: str(folder)} | preload, []
    if console:
        del environment[VARIABLE]
        before = _copy_console(folder, environment)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the job would inherit that
        signal.signal(number, signal.SIG_DFL)
    try:
        # What cannot be run is tried directly, for the error.
        line = [*before, *words] if shutil.which(words[0]) else words
        os.execvpe(line[0], line, environment)
    except (OSError, ValueError) as error:
        tell(f"cannot run '{words[0]}': {getattr(error, 'strerror', 'it is empty')}; check the command")
        raise SystemExit(127 if isinstance(error, FileNotFoundError) else 126) from None


def _with_tap(preloaded: str | None) -> str:
    """The tap comes last, since a sanitizer's library must come first."""
    if fault := libraries.why_no_tap():
        raise AscdumpError("; ".join(fault))
    return ":".join(filter(None, [preloaded, str(libraries.TAP)]))


def _copy_console(folder: Path, environment: dict[str, str]) -> list[str]:
    try:
        return console_copy.redirect_stdout(console_copy.create_file(folder), environment)
    except OSError as error:
        raise AscdumpError(f"cannot save the job's stdout in {folder}: {error.strerror}; check the folder") from None


def _root(settings: config.Config) -> Path:
    watched, chosen = watched_folders(settings), dump_path()
    if chosen and (not watched or any(map(chosen.is_relative_to, watched))):
        return chosen
    if not watched:
        raise AscdumpError("no watched folder is known; start 'ascdump run --watch DIR' first, or give --watch DIR")
    return watched[0]


def _claim(folder: Path) -> Path:
    """`folder`, or one below it if a running job has it. The job inherits the lock, and holds it until it ends."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if not os.access(folder, os.W_OK | os.X_OK):
            raise PermissionError(0, "Permission denied")
        fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except OSError as error:
        raise AscdumpError(
            f"cannot write in {folder}: {error.strerror}; check the folder's permissions, or give another --name"
        ) from None
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return _claim(folder / f"pid-{os.getpid()}")
    except OSError:  # a file system without locks
        return folder
    fcntl.fcntl(fd, fcntl.F_DUPFD, 10)  # inherited, and clear of the numbers that a shell script uses
    return folder


def _environment() -> dict[str, str]:
    """As we were given it: in the C locale, Python sets LC_CTYPE for itself."""
    with suppress(OSError):
        entries = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
        return {name: value for name, equals, value in (entry.partition("=") for entry in entries) if name and equals}
    return dict(os.environ)
