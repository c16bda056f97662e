"""`ascdump push`."""

import random
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import click

from collector.common.errors import AscdumpError
from collector.common.text import escape
from collector.injob import protocol
from collector.injob.protocol import Connection, Header, Refused
from collector.model.cores import counted
from collector.sources.files import Shrank
from collector.sources.offline import open_path, unreadable
from collector.wire import View

#: How long to keep trying when the daemon goes away in mid-push, or is busy.
_PATIENCE_S = 30
_RETRY_S = 0.2
_CHUNK = 1 << 20


@click.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...", type=click.Path(path_type=Path))
@click.option("--to", "address", required=True, metavar="unix:PATH", help="The socket of 'ascdump run --listen'.")
@click.option("--run", default="push", metavar="NAME", help="The run that the files belong to. Default: push.")
@click.option("--device", type=click.IntRange(0, protocol.MAX_DEVICE), metavar="N", help="The device they came from.")
def command(files: tuple[Path, ...], address: str, run: str, device: int | None) -> None:
    """Send workspace files, or the tap's, to a running daemon.

    Your files of a run and device, in this push and in later ones, are successive snapshots of one workspace: one
    that repeats or overlaps the last gives only what is new, and an older one starts a new run. Give an unrelated
    workspace its own --run. Files may be gzipped. When the command succeeds, their records are on the daemon's disk.
    """
    pusher = _Pusher(protocol.socket_path(address), protocol.check_run(run), device)
    for path in files:  # a mistyped name should not leave a push half done
        try:
            path.stat()
        except OSError as error:
            raise unreadable(path, error) from None
    totals: Counter[str] = Counter()
    with closing(pusher):
        for path in files:
            ack = _push_file(pusher, path)
            totals.update({name: ack.get(name, 0) for name in ("records", "losses")})
            run = ack.get("run", run)
    losses = f", losses among them: {totals['losses']}" if totals["losses"] else ""
    _tell(f"pushed {counted(len(files), 'file')} to run {run}; new records: {totals['records']}{losses}")


class _Pusher:
    def __init__(self, path: str, run: str, device: int | None) -> None:
        self._path = path
        self._sender = f"push {run}"
        self._header: Header = {"type": "workspace", "run": run, "device": device}
        self._connection: Connection | None = None
        self._reached = False
        self._last = 0
        self._waiting_for = ""

    def push(self, view: View) -> Header:
        """The acknowledgement. It has no counts if the daemon died between the commit and the answer."""
        number, give_up_at = None, None
        while True:
            try:
                connection = self._connection or self._connect()
                if number == self._last:
                    return {}
                if number and number < self._last:
                    raise AscdumpError("another push sent to this run meanwhile; give each its own --run")
                # By the clock or by chance, so that no other push of this run comes to use the same number.
                number = number or max(self._last + random.randint(1, protocol.MAX_STRIDE), time.time_ns() // 1000)
                ack = connection.send(self._header | {"number": number}, _chunks(view), view.size, self._on_wait)
                self._last = number
                return ack
            except (OSError, Refused) as error:
                self.close()
                if isinstance(error, Refused) and error.reason == "full":
                    self._on_wait(str(error))
                    give_up_at = None
                give_up_at = give_up_at or time.monotonic() + _PATIENCE_S
                may_pass = error.is_temporary if isinstance(error, Refused) else self._reached
                if not may_pass or time.monotonic() > give_up_at:
                    raise error if isinstance(error, Refused) else self._unreachable(error) from None
            time.sleep(5 * _RETRY_S if self._waiting_for else _RETRY_S)

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def _connect(self) -> Connection:
        self._connection = Connection()
        self._last = self._connection.open(self._path, self._sender, wait=True)
        self._reached = True
        return self._connection

    def _on_wait(self, why: str) -> None:
        if why != self._waiting_for:
            self._waiting_for = why
            _tell(f"waiting: {why}")

    def _unreachable(self, error: OSError) -> AscdumpError:
        remedy = f"start one with 'ascdump run --listen unix:{self._path}'"
        if isinstance(error, PermissionError):
            remedy = "join the group that owns the socket, or set its mode under [[listen]] in the daemon's config"
        return AscdumpError(f"cannot reach a daemon at {self._path} ({error.strerror or error}); {remedy}")


def _push_file(pusher: _Pusher, path: Path) -> Header:
    try:
        with open_path(path) as opened:
            view = opened.content
            if not opened.whole:
                raise AscdumpError(f"{path} is a damaged gzip file; 'ascdump decode' shows what is left of it")
            if view.size > protocol.MAX_BODY:
                raise AscdumpError(f"{path} is past the limit of {protocol.MAX_BODY >> 20} MiB; use 'ascdump decode'")
            return pusher.push(view) if view.size else {}
    except (OSError, Shrank) as error:
        raise unreadable(path, error) from None
    except Refused as refusal:
        raise AscdumpError(f"the daemon refused {path}: {refusal}") from None


def _chunks(view: View) -> Iterator[bytes]:
    return (view.read(offset, _CHUNK) for offset in range(0, view.size, _CHUNK))


def _tell(message: str) -> None:
    click.echo(escape(message), err=True)
