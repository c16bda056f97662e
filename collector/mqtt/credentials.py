"""The password and certificates. They are read for each connection, so a renewed one needs no restart."""

import os
import ssl
from pathlib import Path

from collector.common.errors import AscdumpError
from collector.settings.config import Broker


def check(broker: Broker) -> None:
    password(broker)
    if any(address.tls for address in broker.addresses):
        tls_context(broker)


def password(broker: Broker) -> str | None:
    path = broker.password_file or _systemd_credential("mqtt-password")
    if path is None:
        return None
    if broker.username is None:
        raise AscdumpError(f"there is a password in {path} but no user; set username under [broker]")
    try:
        return path.read_text(encoding="utf-8-sig").rstrip("\r\n")
    except (OSError, UnicodeDecodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
        raise AscdumpError(f"cannot read the password in {path}: {cause}; check broker.password_file") from None


def tls_context(broker: Broker) -> ssl.SSLContext:
    """The broker's certificate and name are always verified."""
    try:
        context = ssl.create_default_context(cafile=broker.ca_file)
    except OSError as error:
        raise AscdumpError(f"cannot load {broker.ca_file}: {error.strerror}; check broker.ca_file") from None
    try:
        if broker.cert_file:
            # With no password given, OpenSSL would wait for one on the terminal.
            context.load_cert_chain(broker.cert_file, broker.key_file or _systemd_credential("mqtt-key"), password="")
    except OSError as error:
        raise AscdumpError(
            f"cannot load {broker.cert_file} and its key: {error.strerror}; check that broker.cert_file and "
            "broker.key_file are PEM files that belong together, and that the key is not encrypted"
        ) from None
    return context


def _systemd_credential(name: str) -> Path | None:
    folder = os.environ.get("CREDENTIALS_DIRECTORY")
    return path if folder and (path := Path(folder, name)).exists() else None
