import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from collector.cli.options import filter_options
from collector.cli.printing import output_options, write
from collector.errors import AscdumpError
from collector.filters import Filter
from collector.output.base import Formatter
from collector.sources.offline import Reader, list_inputs
from collector.text import escape

#: Less than this takes about a second.
_LONG_INPUT = 32 << 20


@click.command("decode")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(path_type=Path, readable=False))
@output_options
@filter_options
def command(paths: tuple[Path, ...], formatter: Formatter, record_filter: Filter) -> None:
    """Print the records in dump files and folders, with no daemon.

    The format is found from the content: stream files, ring and linear workspaces, VF buffers and operator dumps,
    plain or gzip. Several ring files are successive snapshots of one workspace.
    """
    errors: list[AscdumpError] = []
    inputs = list_inputs(paths)
    reader = Reader(inputs, errors.append)
    with _progress_bar(sum(item.size for item in inputs)) as show_progress:
        for origin, records in reader:
            write(formatter.format(origin, record_filter.select(origin, records), now=0))
            show_progress(reader.bytes_done)
    write(formatter.flush())
    for error in errors:
        click.echo(f"ascdump: {escape(str(error))}", err=True)
    if errors:
        sys.exit(2)
    if not reader.recognised:
        hint = "was ASCEND_DUMP_PATH set before the job started? 'ascdump doctor' can tell"
        click.echo(f"ascdump: no dump files in {escape(', '.join(map(str, paths)))}: {hint}", err=True)


@contextmanager
def _progress_bar(total: int) -> Iterator[Callable[[int], None]]:
    """Records that scroll past on the terminal are progress enough, and a bar would garble them."""
    if not sys.stderr.isatty() or sys.stdout.isatty():
        yield lambda done: None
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
    task, started = progress.add_task("decoding", total=total), time.monotonic()

    def show(done: int) -> None:
        progress.update(task, completed=done)
        if total >= _LONG_INPUT or time.monotonic() - started > 1:
            progress.start()

    try:
        yield show
    finally:
        if progress.live.is_started:
            progress.stop()
