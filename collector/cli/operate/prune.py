"""`ascdump prune`"""

import os
import time
from pathlib import Path

import click
from msgspec.structs import replace

from collector.cli.shared.options import Decorator, config_option
from collector.cli.shared.report import answer, format_option
from collector.common.errors import AscdumpError
from collector.model.cores import counted
from collector.output.reports.parts import Report, in_bytes, table_lines, warnings
from collector.settings import config
from collector.settings.watched import watched_folders
from collector.sources.prune.plan import JobFiles, due, jobs_in
from collector.sources.prune.remove import remove
from collector.sources.prune.survey import Inventory
from collector.sources.prune.writers import Writers
from collector.store import progress
from collector.store.visitor import Visitor

_SERVICE_STORE = Path("/var/lib/ascdump")


def _age_option(name: str, help_: str) -> Decorator:
    return click.option(name, metavar="AGE", type=config.parse_seconds, help=help_)


@click.command()
@_age_option("--max-age", "Remove jobs that last wrote longer ago, such as 14d.")
@click.option("--max-size", metavar="SIZE", type=config.parse_size, help="Remove the oldest above this, such as 50GiB.")
@_age_option("--keep-failed", "Spare jobs with an assert, NaN or loss for this long, whatever the size.")
@_age_option("--assume-ended", "Where it cannot be told whether a job runs, as on NFS: after this long a silence.")
@click.option("--dry-run", "-n", is_flag=True, help="Only say what would be removed.")
@click.option("--watch", metavar="DIR", multiple=True, help="A watched folder. Default: all of the daemon's.")
@click.option("--state-dir", metavar="DIR", help="The daemon's store. Default: your own, or the system service's.")
@config_option()
@format_option
def command(
    dry_run: bool,
    watch: tuple[str, ...],
    state_dir: str | None,
    config_path: Path | None,
    output_format: str,
    **limits: float | None,
) -> None:
    """Remove old jobs' dump files from the watched folders.

    A job goes only if its processes are gone and all of it was collected. The flags override [prune] in the
    configuration file. It exits with 1 if something could not be removed.
    """
    settings = config.load(config_path)
    policy = replace(settings.prune, **{name: value for name, value in limits.items() if value is not None})
    if policy.max_age is None and policy.max_size is None:
        raise AscdumpError("no limit is set; give --max-age 14d or --max-size 50GiB, or set them under [prune]")
    settings = replace(settings, state_dir=config.absolute(state_dir) if state_dir else _store_of(settings))
    visitor = Visitor(settings.state_folder)
    surveys = [Inventory(it, visitor) for it in _watches(settings, watch)]
    jobs = jobs_in(run for survey in surveys for run in survey.runs())
    writers = Writers(settings.state_folder / progress.FILE)  # afterwards, so that each run's writer had begun
    removed, kept, errors = list[JobFiles](), list[JobFiles](), list[str]()
    for job in due(jobs, policy, writers.of, time.time()):
        try:
            if not (job.hold or dry_run or remove(job, writers.is_named)):
                job.hold, job.why = "running", "it has just changed"
            (kept if job.hold else removed).append(job)
        except OSError as error:
            errors.append(f"cannot remove {job.name}: {error.strerror}; run this as its owner, or with sudo")
    left = sum(job.size for job in jobs) - sum(job.size for job in removed)
    doubts = errors + _doubts(surveys, kept, left, policy)
    document = {"dry_run": dry_run, "removed": _rows(removed), "kept": _rows(kept), "bytes_left": left}
    answer(output_format, document | {"warnings": doubts}, _report(removed, kept, left, dry_run, doubts))
    raise SystemExit(bool(errors))


def _store_of(settings: config.Config) -> Path:
    is_the_services = not (settings.state_dir or settings.state_folder.exists()) and _SERVICE_STORE.exists()
    return _SERVICE_STORE if is_the_services else settings.state_folder


def _watches(settings: config.Config, given: tuple[str, ...]) -> list[config.Watch]:
    """What a daemon noted is not trusted by another user, who might be root."""
    configured = {watch.path: watch for watch in settings.watch}
    is_ours = settings.state_folder.exists() and settings.state_folder.stat().st_uid == os.geteuid()
    paths = list(map(config.absolute, given)) or (watched_folders(settings) if is_ours else list(configured))
    if not paths:
        raise AscdumpError("no watched folder is known; give --watch DIR, as the daemon has it")
    if absent := [path for path in paths if given and not path.is_dir()]:
        raise AscdumpError(f"{absent[0]} is not a folder; give --watch DIR, as the daemon has it")
    return [configured.get(path) or config.Watch(path) for path in dict.fromkeys(paths)]


def _doubts(surveys: list[Inventory], kept: list[JobFiles], left: int, policy: config.Prune) -> list[str]:
    doubts = []
    if unreadable := [error for survey in surveys for error in survey.unreadable]:
        first = f"{unreadable[0].filename}: {unreadable[0].strerror}"
        doubts.append(f"{counted(len(unreadable), 'folder')} could not be read and did not count, such as {first}")
    if any(job.hold == "unknown" for job in kept):
        doubts.append("some jobs may still be running; if none is silent for, say, 30 days, give --assume-ended 30d")
    if policy.max_size is not None and left > policy.max_size:
        doubts.append(f"{in_bytes(left)} must stay, which is over the limit of {in_bytes(policy.max_size)}")
    return doubts


def _rows(jobs: list[JobFiles]) -> list[dict[str, object]]:
    return [
        {"job": job.name, "bytes": job.size, "last_us": int(job.written_at * 1e6)}
        | ({"reason": job.hold, "text": job.why} if job.hold else {})
        for job in jobs
    ]


def _report(removed: list[JobFiles], kept: list[JobFiles], left: int, dry_run: bool, doubts: list[str]) -> Report:
    verb = "would remove" if dry_run else "removed"
    rows = [
        [
            "kept" if job.hold else verb,
            time.strftime("%Y-%m-%d %H:%M", time.localtime(job.written_at)),
            in_bytes(job.size),
            f"{job.name}  ({job.why})" if job.hold else job.name,
        ]
        for job in (*removed, *kept)
    ]
    if rows:
        yield from table_lines(["", "last wrote", "size", "job"], rows, right=(2,))
    freed = in_bytes(sum(job.size for job in removed))
    yield f"{verb.capitalize()} {counted(len(removed), 'job')} and {freed}, leaving {in_bytes(left)}."
    yield from warnings(doubts)
