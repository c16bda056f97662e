"""Runs a job to its end, with its output in a folder of its own."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from collector.cli.shared.report import tell
from collector.common.errors import AscdumpError
from collector.injob import console_file, container, libraries

#: With -m, a `collector` in the job's own folder would be taken for us.
_ASCDUMP = f"import sys; sys.path[0] = {str(Path(__file__).parents[3])!r}; from collector.cli import main; main()"


@contextmanager
def run_job(words: Sequence[str], flags: list[str], keep: Path | None, quiet: bool) -> Iterator[tuple[Path, int]]:
    """Gives the folder and the job's exit status. `flags` are for `exec`. If `quiet`, its stdout goes to our stderr."""
    if not shutil.which(words[0]):
        raise AscdumpError(f"cannot run '{words[0]}': it is no program, or may not be run; check the command")
    if "--tap" in flags and (fault := libraries.why_no_tap()):
        raise AscdumpError(fault)
    with ExitStack() as stack:
        try:
            own = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ascdump-", ignore_cleanup_errors=True)))
            (keep or own).mkdir(parents=True, exist_ok=True)
            folder = Path(tempfile.mkdtemp(prefix=time.strftime("check-%Y%m%d-%H%M%S-"), dir=keep or own)).absolute()
            # An `ascdump exec` within the job, as under a launcher, must come here and not to the user's daemon.
            (own / "ascdump.toml").write_text(f'state_dir = "."\nwatch = [{{ path = {_in_toml(folder)} }}]\n', "utf-8")
        except (OSError, UnicodeError) as error:
            raise AscdumpError(
                f"cannot make a folder for the job's dumps ({error}); check --keep and $TMPDIR"
            ) from None
        line = [sys.executable, "-c", _ASCDUMP, "exec", *flags, "--", *words]
        status = _run(line, os.environ | {"ASCDUMP_CONFIG": str(own / "ascdump.toml")}, quiet)
        _wait_for_copiers(folder)
        if keep:
            tell(f"the job's dumps are in {folder}")
        yield folder, status


def _in_toml(path: Path) -> str:
    return json.dumps(str(path), ensure_ascii=False)


def _run(line: list[str], environment: dict[str, str], quiet: bool) -> int:
    """A job that hangs is ended from outside, and what it wrote until then is still judged."""
    with subprocess.Popen(line, env=environment, stdout=sys.stderr if quiet else None, close_fds=False) as job:
        before = {
            signal.SIGTERM: signal.signal(signal.SIGTERM, lambda number, _: job.send_signal(number)),
            signal.SIGINT: signal.signal(signal.SIGINT, lambda number, _: _interrupt(job)),
        }
        try:
            return job.wait()
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)


def _interrupt(job: "subprocess.Popen[bytes]") -> None:
    """Ctrl-C at a terminal has reached the job already."""
    if not any(map(os.isatty, range(3))):
        job.send_signal(signal.SIGINT)


def _wait_for_copiers(folder: Path) -> None:
    until = time.monotonic() + container.COPIER_S
    for path in folder.rglob(console_file.NAME):
        with path.open("rb") as file:
            while not _has_ended(file.fileno()) and time.monotonic() < until:
                time.sleep(0.02)


def _has_ended(fd: int) -> bool:
    end = console_file.END
    return os.pread(fd, len(end), max(os.fstat(fd).st_size - len(end), 0)) == end
