"""`ascdump status`."""

import asyncio
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from collector.cli.shared.options import broker_options
from collector.cli.shared.report import format_option, say, say_json
from collector.common.text import escape
from collector.model.filters import Filter
from collector.model.index import namesakes
from collector.model.messages import CoreStatus
from collector.output.reports.parts import ago, table_lines
from collector.settings import config

if TYPE_CHECKING:
    from collector.mqtt.subscribe.fleet import Fleet

_HEAD = ("core", "read", "write", "packIdx", "fill", "laps", "records", "losses", "last record")
_REFRESH_S = 1.0


@click.command()
@click.option("--watch", is_flag=True, help="Keep it up to date, until Ctrl-C.")
@click.option("--host", type=config.parse_name, metavar="NAME", help="Only the collectors of this host.")
@click.option("--run", "names", metavar="NAME", multiple=True, help="Only runs with this in their path, as for tail.")
@format_option
@broker_options
def command(
    watch: bool,
    host: str | None,
    names: tuple[str, ...],
    output_format: str,
    brokers: tuple[str, ...],
    config_path: Path | None,
) -> None:
    """Show each source and core: offsets, ring fill, counts and last activity.

    The most recently active runs come first. A stream file's offsets are offsets in the file, and it has no packIdx
    or fill. Exits with 1 if no daemon is online.
    """
    from collector.mqtt.subscribe.fleet import Fleet

    fleet = Fleet(config.load(config_path, brokers).broker, host)
    run = Filter.parse(run=names)
    if watch:
        with suppress(KeyboardInterrupt):
            asyncio.run(_watch(fleet, run, output_format))
        return
    asyncio.run(fleet.listen())
    _print(fleet, run, output_format)
    if not any(status.online for status in fleet.statuses):
        raise SystemExit(1)


async def _watch(fleet: "Fleet", run: Filter, output_format: str) -> None:
    if output_format == "json" or not sys.stdout.isatty():
        async for _ in _refreshes(fleet):
            _print(fleet, run, output_format)
        return
    from rich.live import Live
    from rich.text import Text

    with Live(auto_refresh=False) as live:
        async for _ in _refreshes(fleet):
            lines, room = [escape(line) for line in _lines(fleet, run)], max(live.console.height - 1, 2)
            if len(lines) > room:
                lines[room - 1 :] = [f"{len(lines) - room + 1} more lines; narrow it with --run, or drop --watch"]
            live.update(Text("\n".join(lines), no_wrap=True, overflow="ellipsis"), refresh=True)


async def _refreshes(fleet: "Fleet") -> AsyncIterator[None]:
    """Yields once the picture is complete, and then at intervals."""
    listening = asyncio.create_task(fleet.listen(follow=True))
    try:
        while not listening.done():
            if fleet.is_known:
                yield
            await asyncio.wait([listening], timeout=_REFRESH_S if fleet.is_known else _REFRESH_S / 10)
        listening.result()
    finally:
        listening.cancel()


def _print(fleet: "Fleet", run: Filter, output_format: str) -> None:
    if output_format == "text":
        for line in _lines(fleet, run):
            say(line)
        return
    collectors = [
        {"host": status.host, "collector": status.collector, "online": status.online, "full": status.full}
        | ({"namesake": True} if status.namesake and status.online else {})
        | {"sources": {name: _cores(rows, run) for name, rows in fleet.sources(status).items()}}
        for status in fleet.statuses
    ]
    say_json({"connected": fleet.connection.connected, "collectors": collectors})


def _lines(fleet: "Fleet", run: Filter) -> Iterator[str]:
    if not fleet.connection.connected:
        yield f"{fleet.connection.detail}; this is the last that was heard"
    if not fleet.statuses:
        yield "No daemon has reported to this broker; start 'ascdump run', or ask 'ascdump doctor'."
    for status in fleet.statuses:
        state = "online" if status.online else "offline, so this is its last report"
        yield f"{status.host}/{status.collector}: {state}{', and its store is full' if status.full else ''}"
        if status.namesake and status.online:
            yield f"{namesakes(f'{status.host}/{status.collector}')['text']}. This is one of them"
        for source, rows in fleet.sources(status).items():
            runs: dict[tuple[str, int | None], list[CoreStatus]] = {}
            for core in _cores(rows, run):
                runs.setdefault((core["run"], core.get("device")), []).append(core)
            if not runs:
                yield from ("", f"source {source}: {'no such run' if rows else 'nothing yet'}")
            for (name, device), cores in runs.items():
                yield from ("", f"source {source}, run {name}{'' if device is None else f', device {device}'}")
                cores.sort(key=lambda core: (core["core_type"], core["core_id"]))
                yield from table_lines(_HEAD, map(_row, cores), right=range(1, len(_HEAD)))
        yield ""


def _cores(rows: list[CoreStatus], run: Filter) -> list[CoreStatus]:
    return [core for core in rows if run.matches_origin({"run": core["run"]})]


def _row(core: CoreStatus) -> tuple[object, ...]:
    return (
        f"{core['core_type']} {core['core_id']}",
        core["read_offset"],
        core["write_offset"],
        core.get("pack_idx", "-"),
        f"{core['fill']:.0%}" if "fill" in core else "-",
        core["laps"],
        core["records"],
        core["losses"],
        ago(core["last_us"]) if "last_us" in core else "-",
    )
