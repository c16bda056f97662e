"""The socket's protocol, and a sender's end of it. docs/protocol.md is the reference.

    0: "ASCD"    4: u16 version    6: u16 header length    8: u64 body length    16: a JSON header, then the body

The hook runs this inside a job, so it imports only the standard library.
"""

import json
import socket
import struct
from collections.abc import Callable, Iterable
from typing import Any

from collector.common.errors import AscdumpError

MAGIC = b"ASCD"
VERSION = 1
PREFIX = struct.Struct("<4sHHQ")
MAX_HEADER = 4096
MAX_BODY = 1 << 30
#: The daemon holds a body up to this size in memory, and so takes it even when its disk is full.
IN_MEMORY = 1 << 20
MAX_NAME = 256
#: A frame's number may be anything up to the first, or up to the second above the sender's last.
MAX_NUMBER, MAX_STRIDE = 1 << 62, 1 << 20
MAX_DEVICE = (1 << 32) - 1

_HELLO_S = 30

Header = dict[str, Any]


class Refused(Exception):
    """The daemon ends the connection. The message names the cause and the remedy."""

    def __init__(self, reason: str, text: str) -> None:
        super().__init__(text)
        self.reason = reason

    @property
    def is_temporary(self) -> bool:
        """Whether the same frame may be taken later."""
        return self.reason in ("busy", "full", "slow")


def pack(header: Header, body_size: int = 0) -> bytes:
    """A frame up to its body."""
    encoded = json.dumps(header).encode()
    return PREFIX.pack(MAGIC, VERSION, len(encoded), body_size) + encoded


def hello(sender: str, *, wait: bool) -> Header:
    return {"type": "hello", "sender": sender, "wait": wait}


def socket_path(address: str) -> str:
    scheme, _, path = address.partition(":")
    if scheme != "unix" or not path or "\0" in path:
        raise AscdumpError(f"'{address}' is not a socket's address; write unix:PATH")
    return path


def check_run(run: str) -> str:
    """The daemon keeps `#` for its own numbering."""
    if not 0 < len(run) <= MAX_NAME or not run.isprintable() or "#" in run:
        raise AscdumpError(f"'{run}' cannot name a run; use 1 to {MAX_NAME} printable characters other than '#'")
    return run


class Connection:
    """One blocking connection. After OSError or Refused it is of no more use."""

    def __init__(self) -> None:
        self._socket = socket.socket(socket.AF_UNIX)

    def open(self, path: str, sender: str, *, wait: bool) -> int:
        """Returns the number of the sender's last committed frame."""
        self._socket.settimeout(_HELLO_S)
        self._socket.connect(path)
        last: int = self.send(hello(sender, wait=wait))["last"]
        self._socket.settimeout(None)
        return last

    def send(
        self,
        header: Header,
        body: Iterable[bytes] = (),
        size: int = 0,
        on_wait: Callable[[str], None] | None = None,
    ) -> Header:
        """Returns the answer. `on_wait` is told why, if that will take long."""
        try:
            self._socket.sendall(pack(header, size), socket.MSG_NOSIGNAL)
            for part in body:
                self._socket.sendall(part, socket.MSG_NOSIGNAL)
        except ConnectionError:
            pass  # the daemon may have said why before it closed
        while (answer := self._receive())["type"] == "waiting":
            if on_wait:
                on_wait(answer["text"])
        if answer["type"] == "error":
            raise Refused(answer["reason"], answer["text"])
        return answer

    def close(self) -> None:
        self._socket.close()

    def _receive(self) -> Header:
        magic, _, size, _ = PREFIX.unpack(self._read(PREFIX.size))
        if magic != MAGIC:
            raise Refused("malformed", "what answers there is not ascdump; check the socket's path")
        answer: Header = json.loads(self._read(size))
        return answer

    def _read(self, count: int) -> bytes:
        data = b""
        while len(data) < count:
            if not (more := self._socket.recv(count - len(data))):
                raise ConnectionResetError(0, "the daemon closed the connection")
            data += more
        return data
