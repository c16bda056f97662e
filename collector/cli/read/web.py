"""`ascdump web`"""

import asyncio
import gc
import os
import re
import secrets
import signal
import socket
from contextlib import suppress
from pathlib import Path

import click

from collector.cli.shared.options import broker_options, labels_option, no_host_lines_option
from collector.common.errors import AscdumpError
from collector.model.filters import Filter
from collector.model.labels import Labels
from collector.settings import config

_HISTORY_RECORDS = 100_000


@click.command()
@broker_options
@click.option(
    "--http",
    default="127.0.0.1:9884",
    show_default=True,
    metavar="HOST:PORT",
    help="Where to serve the page. Port 0 takes any free one.",
)
@click.option(
    "--from-start",
    is_flag=True,
    help=f"Read all that the collectors hold, not just the last {_HISTORY_RECORDS:,} records of each.",
)
@no_host_lines_option
@labels_option
def command(
    brokers: tuple[str, ...], config_path: Path | None, http: str, from_start: bool, no_host_lines: bool, labels: Labels
) -> None:
    """Serve a live page of every host, run and core.

    It prints the page's address. Anywhere but on loopback the page needs a token, which is part of that address:
    $ASCDUMP_WEB_TOKEN, or else a new one at each start.
    """
    broker = config.load(config_path, brokers).broker
    with suppress(asyncio.CancelledError):
        asyncio.run(_serve(broker, config.http_address(http), from_start, labels, Filter(no_host_lines=no_host_lines)))


async def _serve(
    broker: config.Broker, address: config.Address, from_start: bool, labels: Labels, chosen: Filter
) -> None:
    from collector.mqtt.subscribe.subscriber import Start
    from collector.reading.broker import BrokerReader
    from collector.web.fleet import Fleet
    from collector.web.guard import is_loopback
    from collector.web.server import serving

    if task := asyncio.current_task():
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
    gc.set_threshold(50_000)  # a message is thousands of objects without cycles; let it die before looking for any
    token = _given_token() or (None if is_loopback(address.host) else secrets.token_urlsafe(24))
    fleet, start = Fleet(labels, chosen), Start(beginning=from_start, last_records=_HISTORY_RECORDS)
    async with (
        serving(fleet, address, token) as bound,
        BrokerReader(broker, start=start, data=True, cores=True, wait=True) as reader,
    ):
        if bound.host in ("0.0.0.0", "::"):
            bound = bound._replace(host=socket.gethostname())
        click.echo(f"http://{bound}/{f'?token={token}' if token else ''}")
        await fleet.follow(reader)


def _given_token() -> str | None:
    token = os.environ.get("ASCDUMP_WEB_TOKEN")
    if token and not re.fullmatch(r"[A-Za-z0-9_-]{16,256}", token):
        raise AscdumpError(
            "ASCDUMP_WEB_TOKEN must be 16 to 256 letters, digits, '_' and '-'; make one with 'openssl rand -hex 16'"
        )
    return token
