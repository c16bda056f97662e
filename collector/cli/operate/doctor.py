"""`ascdump doctor`."""

from collections.abc import Iterator
from pathlib import Path

import click

from collector.cli.shared.options import broker_options
from collector.cli.shared.report import say
from collector.doctor.diagnosis import Diagnosis
from collector.model.cores import counted
from collector.settings import config
from collector.settings.watched import dump_path, watched_folders

_COLOURS = {"ok": None, "note": "yellow", "problem": "red"}


@click.command()
@click.option("--watch", metavar="DIR", help="The folder that the daemon should watch. Default: as for 'ascdump exec'.")
@broker_options
def command(watch: str | None, brokers: tuple[str, ...], config_path: Path | None) -> None:
    """Explain why no output arrives, and what to do about it.

    Run it on the job's host, as the job's user and in its environment. Exits with 1 if it finds a problem.
    """
    settings = config.load(config_path, brokers)
    problems = 0
    for level, text, remedy in _findings(settings, [config.absolute(watch)] if watch else watched_folders(settings)):
        say(f"{level:8}{text}", _COLOURS[level])
        if remedy:
            say(f"{'':8}Remedy: {remedy}")
        problems += level == "problem"
    say()
    say(f"{counted(problems, 'problem')} found." if problems else "No problem found.")
    if problems:
        raise SystemExit(1)


def _findings(settings: config.Config, watched: list[Path]) -> Iterator[Diagnosis]:
    from collector.doctor import files, host
    from collector.doctor.daemons import HostDaemons

    folders = watched or [*filter(None, [dump_path()])]
    logs = {watch.path: watch.logs for watch in settings.watch}
    surveys, daemons = [files.survey(folder, logs.get(folder, ())) for folder in folders], HostDaemons(settings)
    has_files, has_consoles = any(it.newest_first for it in surveys), any(it.consoles for it in surveys)
    silent = not (daemons.has_records or has_files or has_consoles)
    cann = host.find_cann()
    uses_files = has_files or (host.writes_files(cann) and not has_consoles)
    yield host.check_cann(cann, silent=silent)
    if uses_files:
        yield files.check_variable(watched, silent=silent)
        yield from host.check_kernels(cann, silent=silent)
    for found in surveys:
        yield from files.check_files(found, silent=silent, expected=uses_files)
        yield from daemons.check_reading(found)
    yield from daemons.check_daemons()
    yield daemons.check_broker()
    yield host.check_decoder()
    is_tapped = has_files and all(it.newest_first[0].is_tapped for it in surveys if it.newest_first)
    yield host.check_memory(uses_files=uses_files and not is_tapped)
    yield from host.check_disks([*folders, settings.state_folder])
