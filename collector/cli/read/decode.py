import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import starmap
from pathlib import Path
from typing import NamedTuple

import click

from collector.cli.shared.options import filter_options
from collector.cli.shared.printing import output_options, write
from collector.cli.shared.report import tell
from collector.cli.shared.sources import select, storage_options
from collector.common.errors import AscdumpError
from collector.model.batch import Batch
from collector.model.cores import run_of
from collector.model.filters import Filter
from collector.model.launches import PrintedLaunches
from collector.output.base import Formatter
from collector.reading.inputs import Storage, split_sources
from collector.reading.launches import with_launches
from collector.reading.reader import Files
from collector.reading.selection import no_run
from collector.sources.offline import NO_KERNEL_OUTPUT, STDIN, FileReader, list_inputs

#: Less than this takes about a second.
_LONG_INPUT = 32 << 20
_PATIENCE_S = 1.0
#: A small record can declare a large shape, which takes far more to print.
_TENSORS_AT_ONCE = 256


@click.command("decode")
@click.argument("sources", metavar="PATH...", nargs=-1)
@output_options
@filter_options
@storage_options
def command(sources: tuple[str, ...], formatter: Formatter, record_filter: Filter, storage: Storage) -> None:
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
    if paths := split_sources(sources)[0]:
        _print_files(paths, formatter, record_filter)
    else:
        selection = select(sources, record_filter, storage, formatter.needs_data)
        selection.feed(_Printing(formatter, record_filter))
        write(formatter.flush())
        selection.require_run()


class _Printing(NamedTuple):
    formatter: Formatter
    record_filter: Filter

    def add(self, batch: Batch) -> None:
        write(self.formatter.format(batch.origin, self.record_filter.select(*batch), 0))


def _print_files(paths: list[Path], formatter: Formatter, record_filter: Filter) -> None:
    errors: list[AscdumpError] = []
    runs: dict[str, bool] = {}
    inputs = list_inputs(paths, errors.append)
    reader = FileReader(inputs, errors.append)
    is_live, printed = STDIN in paths, PrintedLaunches(record_filter.launch_pattern)
    with _progress_bar(None if is_live else sum(item.size for item in inputs)) as show:
        for origin, records in with_launches(starmap(Batch, reader)):
            runs[run_of(origin)] = record_filter.matches_origin(origin)
            printed.number(Batch(origin, records))
            now = time.monotonic() if is_live else 0
            selected = record_filter.select(origin, records)
            step = _TENSORS_AT_ONCE if formatter.needs_data else len(records)
            for start in range(0, len(selected) or 1, step or 1):
                show(reader.bytes_done, formatter.format(origin, selected[start : start + step], now))
            if is_live:
                write(formatter.flush(now))
    write(formatter.flush())
    for error in errors:
        tell(str(error))
    if errors:
        sys.exit(2)
    if runs and not any(runs.values()):
        raise no_run(Files(paths), list(runs))
    if not reader.recognised and is_live:
        tell(f"standard input {NO_KERNEL_OUTPUT}")
    elif not reader.recognised:
        hint = "was ASCEND_DUMP_PATH set before the job started? 'ascdump doctor' can tell. Name a log to read it"
        tell(f"no dump files in {', '.join(map(str, paths))}: {hint}")


@contextmanager
def _progress_bar(total: int | None) -> Iterator[Callable[[int, bytes], None]]:
    """Gives a function that takes the bytes done and the output to write.

    Records that scroll past on the terminal are progress enough, so there the bar shows only while none do.
    """
    if total is None or not sys.stderr.isatty():
        yield lambda done, output: write(output)
        return
    from rich.console import Console
    from rich.progress import DownloadColumn, Progress

    progress = Progress(
        *Progress.get_default_columns(),
        DownloadColumn(binary_units=True),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    task, shares_terminal = progress.add_task("decoding", total=total), sys.stdout.isatty()
    show_at = time.monotonic() + (_PATIENCE_S if total < _LONG_INPUT else 0)

    def hide() -> None:
        if progress.live.is_started:
            progress.stop()

    def show(done: int, output: bytes) -> None:
        nonlocal show_at
        progress.update(task, completed=done)
        if output and shares_terminal:
            hide()
            show_at = time.monotonic() + _PATIENCE_S
        elif time.monotonic() >= show_at:
            progress.start()
        write(output)

    try:
        yield show
    finally:
        hide()
