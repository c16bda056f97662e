"""The sd_notify protocol. Outside systemd it does nothing."""

import logging
import os
import socket
import time

from collector.common.text import escape

log = logging.getLogger(__name__)

_MAX_STATUS = 900  # characters; systemd drops a datagram of more than 4096 bytes


def ready() -> None:
    _notify("READY=1")


def reloading() -> None:
    _notify(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")


def stopping() -> None:
    _notify("STOPPING=1")


def feed_watchdog() -> None:
    _notify("WATCHDOG=1")


def status(text: str) -> None:
    _notify(f"STATUS={escape(text)[:_MAX_STATUS]}")


def _notify(message: str) -> None:
    if not (path := os.environ.get("NOTIFY_SOCKET")):
        return
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            sender.settimeout(0.1)  # a busy systemd must not hold up the rings
            sender.sendto(message.encode(), "\0" + path[1:] if path.startswith("@") else path)
    except OSError as error:
        log.warning("cannot notify systemd at %s: %s", path, str(error))
