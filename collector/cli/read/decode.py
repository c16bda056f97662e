import sys
import time
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

import click

from collector.cli.shared.options import search_options
from collector.cli.shared.printing import output_options, write
from collector.cli.shared.progress import show_progress, without_bar
from collector.cli.shared.report import tell
from collector.cli.shared.sources import select, storage_options
from collector.common.errors import AscdumpError
from collector.model.batch import Batch
from collector.model.cores import run_of
from collector.model.search import Search
from collector.output.base import Formatter
from collector.reading.inputs import Storage, split_sources, with_jobs
from collector.reading.reader import Files
from collector.reading.selection import no_run
from collector.sources.offline import NO_KERNEL_OUTPUT, STDIN

#: A small record can declare a large shape, which takes far more to print.
_TENSORS_AT_ONCE = 256


@click.command("decode")
@click.argument("sources", metavar="PATH...", nargs=-1)
@output_options
@search_options
@storage_options
def command(sources: tuple[str, ...], formatter: Formatter, search: Search, storage: Storage) -> None:
    """Print the records in logs, dump files and folders, with no daemon.

    The format is found from the content: console text, stream files, ring and linear workspaces, VF buffers and
    operator dumps, plain or gzip; packs, our own jsonl, and tar and zip archives. Several ring files are successive
    snapshots of one workspace. A log is read only if you name it. run:NAME is a stored run. With -, standard input is
    read, and printed as it arrives:

    \b
        python job.py | ascdump decode -
    """
    if not (sources or storage.state_dir):
        raise click.UsageError("Missing argument 'PATH...'")
    printing = _Printing(formatter, search.afresh(with_jobs(search.chosen, sources)))
    if paths := split_sources(sources)[0]:
        _print_files(paths, printing)
    else:
        selection = select(sources, search.chosen, storage, formatter.needs_data)
        selection.feed(printing)
        _write(formatter.flush())
        selection.require_run()
    if advice := printing.search.launches.advice():
        tell(advice)


class _Printing(NamedTuple):
    formatter: Formatter
    search: Search

    def add(self, batch: Batch, now: float = 0) -> None:
        for chosen in self.search.select(batch):
            if not (self.formatter.needs_data and "tensor" in chosen.kinds):
                _write(self.formatter.format(chosen, now))
                continue
            for start in range(0, chosen.size, _TENSORS_AT_ONCE):
                _write(self.formatter.format(chosen.narrowed(chosen.records[start : start + _TENSORS_AT_ONCE]), now))


def _write(output: bytes) -> None:
    with without_bar() if output and sys.stdout.isatty() else nullcontext():
        write(output)


def _print_files(paths: list[Path], printing: _Printing) -> None:
    errors: list[AscdumpError] = []
    runs: dict[str, bool] = {}
    reader = Files(paths, errors.append)
    if not (is_live := STDIN in paths):
        show_progress("decoding", reader.progress)
    for batch in reader:
        runs[run_of(batch.origin)] = printing.search.chosen.matches_origin(batch.origin)
        printing.add(batch, now := time.monotonic() if is_live else 0)
        if is_live:
            _write(printing.formatter.flush(now))
    _write(printing.formatter.flush())
    for error in errors:
        tell(str(error))
    if errors:
        sys.exit(2)
    if runs and not any(runs.values()):
        raise no_run(reader, list(runs), printing.search.chosen)
    if not reader.found_dumps and is_live:
        tell(f"standard input {NO_KERNEL_OUTPUT}")
    elif not reader.found_dumps:
        hint = "was ASCEND_DUMP_PATH set before the job started? 'ascdump doctor' can tell. Name a log to read it"
        tell(f"no dump files in {reader.name}: {hint}")
