"""`ascdump service install` and `uninstall`"""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from collector.cli.shared.report import say, tell
from collector.common.errors import AscdumpError
from collector.service.files import ServiceFiles
from collector.service.layout import Installation, for_system, for_user
from collector.service.manager import Manager
from collector.settings.config import absolute

_user_option = click.option("--user", is_flag=True, help="Your own service, for your own jobs. It needs no root.")
_root_option = click.option("--root", metavar="DIR", help="Only change files, below DIR, and leave systemd alone.")


@click.group("service")
def command() -> None:
    """Set the daemon up under systemd, or undo that."""


@command.command()
@_user_option
@_root_option
@click.option("--no-start", is_flag=True, help="Enable, start and restart nothing.")
def install(user: bool, root: str | None, no_start: bool) -> None:
    """Write the units, a configuration and the watched folder, and start the service.

    The units run this installation of ascdump. An existing configuration is kept. It can be repeated, and restarts a
    running service only if a unit has changed.
    """
    with _service(user, root) as (layout, files, manager):
        replaced = files.install()
        if not user and root is None and layout.program.stat().st_uid:
            tell(f"warning: the service may read every file, and {layout.program} is not root's; install it as root")
        if manager:
            manager.load()
        if manager and not no_start:
            manager.start(restart=replaced)
            say("The service runs. Try 'ascdump exec -- python job.py', and 'ascdump tail --from-start'.")
        else:
            first = "" if user or manager else "systemd-sysusers && "
            say(f"Nothing was started. To start it: {first}systemctl {'--user ' * user}enable --now ascdump")
        if user:
            say("It stops when you log out, unless you run 'loginctl enable-linger'.")


@command.command()
@_user_option
@_root_option
def uninstall(user: bool, root: str | None) -> None:
    """Stop the service, and remove what 'install' wrote.

    The store, the jobs' files, the user 'ascdump' and a configuration that you have changed are kept.
    """
    with _service(user, root) as (_, files, manager):
        if not (units := files.installed_units()):
            other = shlex.join(["ascdump", "service", "uninstall", *["--user"] * (not user)])
            say(f"No unit is installed. For {'the system' if user else 'a user'}'s service, run '{other}'.")
        if manager:
            manager.stop(units)
        files.uninstall()
        if manager:
            manager.reload()


@contextmanager
def _service(user: bool, root: str | None) -> Iterator[tuple[Installation, ServiceFiles, Manager | None]]:
    if root == "":  # usually a shell variable that was not set
        raise click.UsageError("the path of --root is empty")
    layout = for_user() if user else for_system()
    try:
        files = ServiceFiles(layout, absolute(root) if root else Path("/"), say)
        yield layout, files, None if root else Manager(layout, say)
    except OSError as error:
        where = error.filename or "the service's files"
        raise AscdumpError(f"cannot change {where}: {error.strerror}; mend that, and repeat this command") from None
