"""`ascdump config check`"""

import os
import stat
from collections.abc import Iterator
from pathlib import Path

import click

from collector.cli.shared.options import path_option
from collector.common.errors import AscdumpError
from collector.common.text import escape
from collector.mqtt import credentials
from collector.settings import config
from collector.settings.config import Config


@click.group("config")
def command() -> None:
    """Check the configuration."""


@command.command()
@click.argument("file", required=False, type=click.Path(path_type=Path))
@path_option("--config", "flag", help="The same as FILE.")
def check(file: Path | None, flag: Path | None) -> None:
    """Check a configuration file, and say what a daemon would do with it.

    Without FILE, it checks the one that 'ascdump run' would read. It reads the password and certificates too, but
    connects to nothing and changes nothing.
    """
    if file and flag:
        raise click.UsageError("give FILE or --config, not both")
    if not (path := config.find(file or flag)):
        raise AscdumpError(f"there is no ~/.config/ascdump/ascdump.toml or {config.SYSTEM_FILE}; name a file to check")
    loaded = config.load(path)
    for given in loaded.inputs:
        given.check()
    credentials.check(loaded.broker)
    loaded.read_labels()
    click.echo(escape(f"{path} is valid"))
    for label, text in _summary(loaded):
        click.echo(escape(f"  {label:<8}{text}"))


def _summary(loaded: Config) -> Iterator[tuple[str, str]]:
    yield "topics", f"ascdump/{loaded.host}/{loaded.name}/"
    yield "broker", ", ".join(loaded.broker.urls) or f"embedded, on {loaded.broker.addresses[0]}"
    yield "http", loaded.http or f"{config.DEFAULT_HTTP}, if that is free"
    for given in loaded.inputs:
        missing = given.file_type != stat.S_IFSOCK and not os.path.exists(given.path)  # noqa: PTH110 (never raises)
        yield "source", f"{given.name}: {given.describe()}{' (not there yet)' * missing}"
    if not loaded.inputs:
        yield "source", "none, so 'ascdump run' will need --watch, --ring or --listen"
