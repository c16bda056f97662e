"""`ascdump web`"""

import asyncio
import os
import re
import secrets
import signal
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from collector.cli.shared.hints import coverage_option, hint_options
from collector.cli.shared.options import labels_option, no_host_lines_option
from collector.cli.shared.report import tell
from collector.cli.shared.sources import storage_options
from collector.common.errors import AscdumpError
from collector.model.filters import Filter
from collector.model.labels import Labels
from collector.reading.inputs import Storage, open_reader, split_sources
from collector.settings import config

if TYPE_CHECKING:
    from collector.web.library import Library


@click.command()
@click.argument("sources", metavar="[PATH]...", nargs=-1)
@storage_options
@click.option(
    "--http",
    default="127.0.0.1:9884",
    show_default=True,
    metavar="HOST:PORT",
    help="Where to serve the page. Port 0 takes any free one.",
)
@click.option(
    "--golden",
    type=click.Path(exists=True, path_type=Path),
    metavar="PATH",
    multiple=True,
    help="Golden data to offer under Compare, as 'diff' takes it. May be repeated.",
)
@click.option(
    "--from-start", is_flag=True, help="Of a daemon that is too old to have an index, read all and not just the latest."
)
@hint_options
@coverage_option
@no_host_lines_option
@labels_option
def command(
    sources: tuple[str, ...],
    storage: Storage,
    http: str,
    golden: tuple[Path, ...],
    from_start: bool,
    no_host_lines: bool,
    labels: Labels,
    **hints: object,
) -> None:
    """Serve a page of every job, rank and core, live or saved.

    PATH is a dump file or folder, a log, a pack, jsonl or an archive; or golden data. With none, the page lists
    the stored jobs.

    It prints the page's address. Anywhere but on loopback the page needs a token, which is part of that address:
    $ASCDUMP_WEB_TOKEN, or else a new one at each start.
    """
    from collector.answers.diff import is_golden
    from collector.web.library import Library

    golden += tuple(Path(source) for source in sources if is_golden(source))
    if sources and not (sources := tuple(source for source in sources if Path(source) not in golden)):
        raise click.UsageError("that is golden data; give a run too, or give it as --golden to compare stored runs")
    chosen = Filter.parse(no_host_lines=no_host_lines, labels=labels)
    library = Library(labels.overridden(**hints), chosen, golden, from_start=from_start)
    with suppress(asyncio.CancelledError):
        asyncio.run(_serve(library, _filling(library, sources, storage), config.http_address(http)))


def _filling(library: "Library", sources: tuple[str, ...], storage: Storage) -> Callable[[], Awaitable[None]]:
    """What is wrong with the arguments is said before anything is served."""
    from collector.reading.store import StateFolder
    from collector.sources.offline import list_inputs

    paths, names = split_sources(sources, wants_stored=bool(storage.state_dir or storage.brokers))
    if names:
        raise click.UsageError("the page lists every stored run; leave out run:NAME, and search for it there")
    if paths:
        list_inputs([path for path in paths if not path.exists()])
        return partial(library.read_files, open_reader(sources))
    if storage.state_dir:
        return partial(library.watch_folder, StateFolder(storage.state_dir))
    return partial(library.watch_broker, config.load(storage.config_path, storage.brokers).broker)


async def _serve(library: "Library", fill: Callable[[], Awaitable[None]], address: config.Address) -> None:
    from collector.web.guard import is_loopback
    from collector.web.server import serving

    if task := asyncio.current_task():
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
    token = _given_token() or (None if is_loopback(address.host) else secrets.token_urlsafe(24))
    async with serving(library, address, token) as bound:
        if bound.host in ("0.0.0.0", "::"):
            bound = bound._replace(host=socket.gethostname())
        click.echo(f"http://{bound}/{f'?token={token}' if token else ''}")
        await fill()
        for warning in library.warnings:
            tell(warning)
        await asyncio.Future()


def _given_token() -> str | None:
    token = os.environ.get("ASCDUMP_WEB_TOKEN")
    if token and not re.fullmatch(r"[A-Za-z0-9_-]{16,256}", token):
        raise AscdumpError(
            "ASCDUMP_WEB_TOKEN must be 16 to 256 letters, digits, '_' and '-'; make one with 'openssl rand -hex 16'"
        )
    return token
