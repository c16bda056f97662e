"""`ascdump run`"""

from pathlib import Path
from typing import Any

import click
from msgspec.structs import replace

from collector.cli.shared.options import Decorator, broker_option, config_option
from collector.common.errors import AscdumpError
from collector.injob import protocol
from collector.settings import config
from collector.settings.config import Config, Listen, RingTable, Watch, absolute


def _path(_: click.Context, __: click.Parameter, value: Any) -> Any:
    """An empty path is usually a shell variable that was not set, and must not become the current folder."""
    if value == "" or (isinstance(value, tuple) and "" in value):
        raise click.BadParameter("the path is empty")
    return tuple(map(absolute, value)) if isinstance(value, tuple) else value and absolute(value)


def _source_option(name: str, metavar: str, help_: str) -> Decorator:
    return click.option(name, metavar=metavar, multiple=True, callback=_path, help=help_)


@click.command()
@config_option("Default: $ASCDUMP_CONFIG, ~/.config/ascdump/ascdump.toml or /etc/ascdump/ascdump.toml.")
@_source_option("--watch", "DIR", "Follow the stream files under a job's ASCEND_DUMP_PATH.")
@_source_option("--ring", "FILE", "Poll a workspace, and hand its space back to the device.")
@_source_option("--observe-ring", "FILE", "Poll a workspace that something else consumes, and never write to it.")
@click.option("--listen", metavar="unix:PATH", multiple=True, help="Take what 'ascdump push' and the hook send.")
@broker_option("an embedded broker on loopback")
@click.option(
    "--embedded-port", type=click.IntRange(1, 65535), metavar="PORT", help="The embedded broker's port. Default: 1883."
)
@click.option(
    "--state-dir", metavar="DIR", callback=_path, help="Where the store is kept. Default: ~/.local/state/ascdump/NAME."
)
@click.option(
    "--http", metavar="HOST:PORT", help="Where to serve /metrics and /healthz, or 'off'. Default: 127.0.0.1:9883."
)
@click.option(
    "--name", type=config.parse_name, metavar="NAME", help="Tells this daemon from others on the host. Default: main."
)
def command(
    config_path: Path | None,
    watch: tuple[Path, ...],
    ring: tuple[Path, ...],
    observe_ring: tuple[Path, ...],
    listen: tuple[str, ...],
    brokers: tuple[str, ...],
    embedded_port: int | None,
    **settings: object,
) -> None:
    """Run the daemon: collect, store and publish.

    Flags override the configuration file. The four source flags can be repeated, and any of them replaces all of the
    file's sources. SIGHUP reloads the file; SIGTERM or Ctrl-C stops.
    """
    import asyncio

    from collector.daemon import heap, logs
    from collector.daemon.daemon import serve

    sources = {
        "watch": tuple(map(Watch, watch)),
        "ring": (*map(RingTable, ring), *(RingTable(path, mode="observe") for path in observe_ring)),
        "listen": tuple(Listen(absolute(protocol.socket_path(address))) for address in listen),
    }
    flags = {key: value for key, value in settings.items() if value is not None}
    if any(sources.values()):
        flags |= dict.fromkeys(config.INPUT_TABLES, ()) | sources

    def load() -> Config:
        loaded = replace(config.load(config_path, brokers), **flags)
        if embedded_port:
            if loaded.broker.urls:
                raise AscdumpError(f"--embedded-port has no use with the broker {loaded.broker.urls[0]}; drop either")
            loaded = replace(loaded, broker=replace(loaded.broker, embedded_port=embedded_port))
        config.check(loaded)
        return loaded

    logs.set_up()
    heap.set_up()
    asyncio.run(serve(load))
