"""`ascdump exec`."""

import os
import shutil
import signal
from contextlib import suppress
from pathlib import Path

import click

from collector.cli.collect.claim import claim, link_below
from collector.cli.shared.options import config_option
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
@config_option()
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
    name, _, rank = job.with_rank(name or job.name_of(words)).partition("/")
    folder = claim(root := _root(watch, config_path), name, rank)
    if not folder.is_relative_to(root / name):
        tell(f"{root / name} is another user's or holds a link, so this job writes in {folder}")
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
        raise AscdumpError(fault)
    return ":".join(filter(None, [preloaded, str(libraries.TAP)]))


def _copy_console(folder: Path, environment: dict[str, str]) -> list[str]:
    try:
        return console_copy.redirect_stdout(console_copy.create_file(folder), environment)
    except OSError as error:
        raise AscdumpError(f"cannot save the job's stdout in {folder}: {error.strerror}; check the folder") from None


def _root(flag: str | None, config_path: Path | None) -> Path:
    watched: list[Path] = []
    with suppress(*[AscdumpError] if flag else []):  # the flag needs no configuration
        watched = watched_folders(config.load(config_path))
    chosen = config.absolute(flag) if flag else dump_path()
    if chosen is None or not (flag or not watched or any(map(chosen.is_relative_to, watched))):
        if not watched:
            raise AscdumpError("no watched folder is known; start 'ascdump run --watch DIR' first, or give --watch DIR")
        return watched[0]
    nearest = max(filter(chosen.is_relative_to, watched), key=lambda it: len(it.parts), default=None)
    if nearest and (link := link_below(nearest, chosen)):
        tell(f"warning: the daemon would not follow the link {link}, so this job writes in {nearest} instead")
        return nearest
    return chosen


def _environment() -> dict[str, str]:
    """As we were given it: in the C locale, Python sets LC_CTYPE for itself."""
    with suppress(OSError):
        entries = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
        return {name: value for name, equals, value in (entry.partition("=") for entry in entries) if name and equals}
    return dict(os.environ)
