"""The configuration: one TOML file, with flags over it. `load` is how every command finds it.

An unknown key is an error. A relative path in the file is relative to the file.
"""

import hashlib
import os
import re
import socket
import stat
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, NamedTuple
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from collector.common.errors import AscdumpError
from collector.common.toml_file import explain, read_toml
from collector.model.filters import Filter
from collector.model.labels import Labels

SYSTEM_FILE = Path("/etc/ascdump/ascdump.toml")
#: What may stand as one level of a topic, or as a file name. RabbitMQ would take a dot for the end of the level.
NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_-]{0,63}")

_MAX_SOCKET_PATH = 107
_BYTES = {"B": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30, "TiB": 1 << 40}
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


class Name(str):
    """Matches NAME."""


class Size(int):
    """Bytes, written as in "256 KiB"."""


class Duration(int):
    """Seconds, written as in "7d"."""


class Address(NamedTuple):
    host: str
    port: int
    tls: bool = False

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


DEFAULT_HTTP = Address("127.0.0.1", 9883)


class _Table(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Broker(_Table, frozen=True):
    urls: tuple[str, ...] = ()
    username: str | None = None
    password_file: Path | None = None
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    embedded_port: Annotated[int, Meta(ge=1, le=65535)] = 1883
    max_packet: Size | None = None

    def __post_init__(self) -> None:
        if self.max_packet and self.max_packet < 4 << 10:
            raise ValueError("max_packet must be at least 4 KiB")

    @property
    def addresses(self) -> list[Address]:
        """With no URL, that of the embedded broker."""
        return [broker_address(url) for url in self.urls] or [Address("127.0.0.1", self.embedded_port)]


class StoreLimits(_Table, frozen=True):
    max_size: Size = Size(1 << 30)
    max_age: Duration = Duration(7 * 86400)
    max_message: Size = Size(256 << 10)

    def __post_init__(self) -> None:
        if self.max_age <= 0:
            raise ValueError("max_age must be at least 1s")
        if not 4 << 10 <= self.max_message <= 16 << 20:
            raise ValueError("max_message must be between 4 KiB and 16 MiB")
        if self.max_size < max(1 << 20, 4 * self.max_message):
            raise ValueError("max_size must be at least 1 MiB, and four times max_message")


class Prune(_Table, frozen=True):
    """For `ascdump prune`. The daemon itself removes no file."""

    max_age: Duration | None = None
    max_size: Size | None = None
    keep_failed: Duration | None = None
    assume_ended: Duration | None = None


class InputTable(_Table, frozen=True):
    """A source's table. `daemon/sources.py` says which class collects from it."""

    #: What its path must be if it exists, and what to say otherwise.
    file_type: ClassVar[int]
    wrong_type: ClassVar[str]
    #: Whether its cores' offsets go into `status`.
    polls_rings: ClassVar[bool] = False

    path: Path
    given_name: Name | None = msgspec.field(default=None, name="name")

    @property
    def name(self) -> str:
        """Cursors are kept under this name, so by default it depends on nothing but the path."""
        digest = hashlib.sha256(os.fsencode(self.path)).hexdigest()[:6]
        return str(self.given_name or f"{_as_name(self.path.name)[:40]}-{digest}")

    def describe(self) -> str:
        raise NotImplementedError

    def check(self) -> None:
        """A path that is missing or out of reach is fine: that may pass, and the source says so while it lasts."""
        try:
            with suppress(FileNotFoundError, PermissionError):
                if stat.S_IFMT(self.path.stat().st_mode) != self.file_type:
                    raise AscdumpError(f"{self.path} {self.wrong_type}")
        except OSError as error:
            raise AscdumpError(f"cannot use {self.path}: {error.strerror}; check the path") from None


class Watch(InputTable, frozen=True):
    file_type = stat.S_IFDIR
    wrong_type = "is not a folder; watch the job's ASCEND_DUMP_PATH, or use 'ascdump decode'"

    #: Shell patterns of the files that are jobs' console text.
    logs: tuple[Annotated[str, Meta(min_length=1)], ...] = ()

    def describe(self) -> str:
        return f"watching {self.path}" + (f", and the logs {', '.join(self.logs)} there" if self.logs else "")


class RingTable(InputTable, frozen=True):
    file_type = stat.S_IFREG
    wrong_type = "is not a workspace file; name the file itself, or use --watch for a folder"
    polls_rings = True

    mode: Literal["consume", "observe"] = "consume"

    def describe(self) -> str:
        return f"{'observing' if self.mode == 'observe' else 'consuming'} the rings in {self.path}"


class Listen(InputTable, frozen=True):
    file_type = stat.S_IFSOCK
    wrong_type = "exists and is not a socket; listen on another path"

    mode: int = 0o660

    def __post_init__(self) -> None:
        if self.mode & ~0o777 or self.mode & 0o600 != 0o600:
            raise ValueError("mode must be octal and let the owner in, as in 0o660")

    def describe(self) -> str:
        return f"listening on unix:{self.path}"

    def check(self) -> None:
        super().check()
        if len(bytes(self.path)) > _MAX_SOCKET_PATH:
            remedy = f"choose a path of at most {_MAX_SOCKET_PATH} bytes"
            raise AscdumpError(f"{self.path} is too long for a socket; {remedy}")


#: The fields of Config that hold inputs.
INPUT_TABLES = ("watch", "ring", "listen")
_Choices = str | int | tuple[str | int, ...]
_VIEW_LEVEL = r"(?:[A-Za-z0-9_.-]|\{(?:kind|core|desc)\})+"


class ViewTable(_Table, frozen=True):
    """Copies of the records that pass the filters of `tail`, on a topic below `view/`."""

    topic: Annotated[str, Meta(max_length=64)]
    format: Literal["msgpack", "json", "text"] = "msgpack"
    run: _Choices = ()
    core: _Choices = ()
    kind: _Choices = ()
    desc: _Choices = ()
    grep: str | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch(f"{_VIEW_LEVEL}(?:/{_VIEW_LEVEL})*", self.topic):
            raise ValueError(
                f"'{self.topic}' is not a topic; use letters, digits, '_', '.', '-', {{kind}}, {{core}} and {{desc}}, "
                'as in "printf/{core}"'
            )
        try:
            self.filter()
        except AscdumpError as error:
            raise ValueError(str(error)) from None

    def filter(self) -> Filter:
        given = self.run, self.core, self.kind, self.desc
        run, core, kind, desc = (list(map(str, it)) if isinstance(it, tuple) else [str(it)] for it in given)
        return Filter.parse(run=run, core=core, kind=kind, desc=desc, grep=self.grep)


class Config(_Table, frozen=True):
    name: Name = Name("main")
    host: Name = msgspec.field(default_factory=lambda: _as_name(socket.gethostname()))
    state_dir: Path | None = None
    #: HOST:PORT or "off". None is DEFAULT_HTTP, if that is free.
    http: str | None = None
    #: For alerts.
    labels: Path | None = None
    broker: Broker = Broker()
    store: StoreLimits = StoreLimits()
    prune: Prune = Prune()
    watch: tuple[Watch, ...] = ()
    ring: tuple[RingTable, ...] = ()
    listen: tuple[Listen, ...] = ()
    view: tuple[ViewTable, ...] = ()

    @property
    def inputs(self) -> tuple[InputTable, ...]:
        return tuple(given for table in INPUT_TABLES for given in getattr(self, table))

    def read_labels(self) -> Labels:
        return Labels.load(self.labels) if self.labels else Labels()

    @property
    def state_folder(self) -> Path:
        return self.state_dir or user_folder("XDG_STATE_HOME", ".local/state") / self.name


def find(flag: Path | None = None) -> Path | None:
    """The file in force: `--config`, $ASCDUMP_CONFIG, the user's, or the system's."""
    if named := flag or os.environ.get("ASCDUMP_CONFIG"):
        return Path(named)
    return next(filter(os.path.exists, (user_file(), SYSTEM_FILE)), None)


def user_file() -> Path:
    return user_folder("XDG_CONFIG_HOME", ".config") / "ascdump.toml"


def load(flag: Path | None = None, brokers: Sequence[str] = ()) -> Config:
    """The configuration in force, with its broker replaced by `brokers` (the flag) or else by $ASCDUMP_BROKER."""
    path = find(flag)
    config = _read(path) if path else Config()
    if urls := tuple(brokers or os.environ.get("ASCDUMP_BROKER", "").replace(",", " ").split()):
        # A login that the file gives for its own brokers is not shown to any other.
        foreign = config.broker.urls and not {*map(broker_address, urls)} <= {*config.broker.addresses}
        config = replace(config, broker=replace(Broker() if foreign else config.broker, urls=urls))
    check(config)
    return config


def check(config: Config) -> None:
    """What no single key shows."""
    addresses = config.broker.addresses
    if (config.broker.ca_file or config.broker.cert_file) and not all(address.tls for address in addresses):
        raise AscdumpError("the broker has certificates but a URL without TLS; write it as mqtts://HOST:PORT")
    if config.http not in (None, "off"):
        http_address(config.http)
    for what, values in (("name", [i.name for i in config.inputs]), ("path", [str(i.path) for i in config.inputs])):
        for value, count in Counter(values).items():
            if count > 1:
                raise AscdumpError(f"two sources have the {what} {value}; give each its own, or remove one")


def broker_address(url: str) -> Address:
    if "@" in url:  # not repeated in the message: it may hold a password
        raise AscdumpError("a broker URL takes no login; set username and password_file under [broker] in the config")
    scheme, _, rest = url.partition("://")
    tls = scheme == "mqtts"
    address = _address(rest.removesuffix("/"), 8883 if tls else 1883)
    if scheme in ("mqtt", "mqtts") and address and address.port:
        return address._replace(tls=tls)
    raise AscdumpError(f"'{url}' is not a broker URL; write mqtt://HOST:PORT, or mqtts://HOST:PORT for TLS")


def http_address(text: str) -> Address:
    """Port 0 stands for any free port."""
    if address := _address(text, None):
        return address
    raise AscdumpError(f"'{text}' is not an address to serve on; write HOST:PORT, as in 127.0.0.1:8080")


def parse_name(text: str) -> Name:
    if not NAME.fullmatch(text):
        raise ValueError(f"'{text}' is not a name; use up to 64 letters, digits, '_' and '-', and no dots")
    return Name(text)


def parse_seconds(text: str) -> float:
    if not re.fullmatch(r"([0-9]{1,9}(\.[0-9]+)? ?[smhd])+", text):
        raise ValueError(f"'{text}' is no length of time; write it as in 30s, 10m, 1h30m or 2d")
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(r"([0-9.]+) ?(.)", text))


def absolute(path: str | Path, base: Path | None = None) -> Path:
    """Symlinks are left as they are, since a source's default name must not change with them."""
    return Path(os.path.abspath((base or Path()) / os.path.expanduser(path)))  # noqa: PTH100, PTH111


def _address(text: str, default_port: int | None) -> Address | None:
    try:
        parts = urlsplit(f"//{text}")
        port = default_port if parts.port is None else parts.port
        valid = parts.netloc == text and parts.hostname and parts.hostname.encode("idna")
    except ValueError:
        return None
    return Address(str(parts.hostname), port) if valid and port is not None else None


def _read(path: Path) -> Config:
    try:
        return msgspec.convert(read_toml(path, "configuration file"), Config, dec_hook=partial(_convert, path.parent))
    except msgspec.ValidationError as error:
        raise AscdumpError(f"{path}: {explain(error, Config)}") from None


def _convert(base: Path, kind: type, value: Any) -> object:
    if kind is Size:
        return parse_size(str(value))
    if kind is Duration:
        return Duration(parse_seconds(str(value)))
    if not isinstance(value, str) or not value or "\0" in value:
        raise ValueError("expected a string that is not empty")
    if kind is Name:
        return parse_name(value)
    try:
        os.fsencode(value)
    except UnicodeEncodeError:
        raise ValueError(f"the locale cannot name the path '{value}'; set LC_ALL=C.UTF-8") from None
    return absolute(value, base)


def parse_size(text: str) -> Size:
    match = re.fullmatch(r"([1-9][0-9]{0,8}) ?(\w+)", text)
    if not match or match[2] not in _BYTES:
        raise ValueError(f'expected a whole number and one of {", ".join(_BYTES)}, as in "512 MiB"')
    return Size(int(match[1]) * _BYTES[match[2]])


def _as_name(text: str) -> Name:
    return Name(re.sub(r"[^A-Za-z0-9_-]", "_", text.lstrip(".-"))[:64] or "_")


def user_folder(variable: str, default: str) -> Path:
    return absolute(os.environ.get(variable) or f"~/{default}") / "ascdump"
