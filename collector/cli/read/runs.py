"""`ascdump runs`"""

import time
from collections.abc import Sequence

import click

from collector.cli.shared.options import labels_option
from collector.cli.shared.progress import show_progress
from collector.cli.shared.report import answer, format_option
from collector.cli.shared.sources import storage_options
from collector.model.cores import name_numbers
from collector.model.filters import Filter
from collector.model.labels import Labels
from collector.output.reports.parts import Report, in_bytes, table_lines, warnings
from collector.reading.inputs import Storage, open_reader, split_sources
from collector.reading.listing import Choice, JobSummary, ListedJob, ListedRun, Listing, jobs_in
from collector.settings.config import parse_seconds

#: Enough to tell a backlog from a live job.
_BACKLOG_S = 0.2
_MOST_HOSTS, _LONGEST_RANKS = 2, 20


@click.command()
@click.argument("sources", metavar="[SOURCE]...", nargs=-1)
@click.option("--since", metavar="AGE", type=parse_seconds, help="Only jobs that wrote since then, such as 12h or 2d.")
@click.option("--failed", is_flag=True, help="Only jobs with an assert, NaN or loss.")
@click.option("--host", metavar="NAME", multiple=True, help="Only this host; * matches anything.")
@click.option("--run", metavar="NAME", multiple=True, help="Only runs with this in their path, such as myjob.")
@storage_options
@labels_option
@format_option
def command(
    sources: tuple[str, ...],
    since: float | None,
    failed: bool,
    host: tuple[str, ...],
    run: tuple[str, ...],
    storage: Storage,
    labels: Labels,
    output_format: str,
) -> None:
    """List the stored jobs, with their asserts, NaN and losses.

    The latest comes last. Other commands take a job as run:JOB, or as run:latest, run:myjob/latest or run:latest~1.
    With a SOURCE, it lists the jobs in those files, or those of that name.
    """
    chosen, (paths, names) = Filter.parse(host=host, run=run), split_sources(sources)
    doubts: list[str] = []
    if paths:
        jobs, after_us = _in_files(sources, labels), 0 if since is None else (time.time() - since) * 1e6
    else:
        indexes = storage.open(host).indexes(_BACKLOG_S, since or 0)
        jobs, doubts = jobs_in(indexes), [remark["text"] for index in indexes for remark in index.remarks]
        recent_from = {index.epoch: index.recent_from if since else index.last + 1 for index in indexes}

    def is_recent(run: ListedRun) -> bool:
        if paths:
            return run.summary.last_us >= after_us
        return since is None or run.summary.last_seq >= recent_from[run.origin["epoch"]]

    stored = [job for job in Choice(names, chosen, jobs).jobs if job.stored != "nothing"]
    recent = [job.summary() for job in stored if any(map(is_recent, job.runs))]
    listed = [job for job in recent if job["failed"] or not failed]
    answer(output_format, {"jobs": listed, "warnings": doubts}, _report(listed, bool(jobs), doubts))


def _in_files(sources: Sequence[str], labels: Labels) -> list[ListedJob]:
    reader, listing = open_reader(sources), Listing(labels)
    if "-" not in sources:
        show_progress("reading", reader.progress)
    for batch in reader.by_run():
        listing.add(batch)
    for run, _, time_us in reader.last_writes():
        listing.note_time(run, time_us)
    return listing.result()


def _report(jobs: list[JobSummary], has_others: bool, doubts: list[str]) -> Report:
    if jobs:
        head = ["began", "lasted", "hosts", "ranks", "records", "size", "asserts", "NaN", "losses", "job"]
        lines = table_lines(head, map(_row, jobs), right=(1, 4, 5, 6, 7, 8))
        yield next(lines)
        yield from ((line, "red") if job["failed"] else line for job, line in zip(jobs, lines, strict=True))
    else:
        yield "No stored job matches." if has_others else "No job was found."
    yield from warnings(doubts)


def _row(job: JobSummary) -> list[object]:
    hosts, ranks = job["hosts"], name_numbers(job["ranks"])
    minutes, seconds = divmod((job["last_us"] - job["began_us"]) // 10**6, 60)
    # The host has its column, and a name need not begin with it.
    name = job["job"].split("/", 3)[-1] if hosts and len(job["runs"]) == 1 else job["job"]
    return [
        time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(job["began_us"] // 10**6)) if job["began_us"] else "-",
        f"{max(minutes, 0) // 60}:{minutes % 60:02}:{seconds:02}",
        f"{len(hosts)} hosts" if len(hosts) > _MOST_HOSTS else ", ".join(hosts) or "-",
        f"{len(job['ranks'])} ranks" if len(ranks) > _LONGEST_RANKS else ranks or "-",
        f"{job['records']:,}",
        in_bytes(job["bytes"]),
        job["asserts"],
        job["nan"],
        job["losses"],
        name + (f"  (retention removed {job['removed']})" if job["removed"] else ""),
    ]
