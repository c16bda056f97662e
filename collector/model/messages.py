"""The topics, and the messages on them: their types, and how they are written and read.

Anyone can publish, so whatever arrives is checked against these types. A fleet may mix versions, so records of a kind
that we do not know, and fields that we do not know, are passed on.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from operator import itemgetter
from typing import Annotated, Any, Literal, cast

import msgspec
from msgspec import UNSET, Meta, Raw, Struct, UnsetType, field
from typing_extensions import NotRequired, TypedDict

from collector.model.packed import array_head
from collector.model.records import REQUIRED_FIELDS, CoreType, Kind, Origin, Record

Topic = Literal["records", "data"]
TOPICS: tuple[Topic, ...] = ("records", "data")
#: A connected daemon publishes `status` at least this often.
HEARTBEAT_S = 2.0

Count = Annotated[int, Meta(ge=0, le=1 << 62)]
Seq = Annotated[int, Meta(ge=1, le=1 << 62)]
#: Why messages are gone. Only a reader finds them `unavailable`.
Why = Literal["retention", "oversize", "corrupt", "unavailable"]

encode = msgspec.msgpack.Encoder().encode
#: What decoding someone else's bytes can raise.
MALFORMED = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


def topic_of(host: str, collector: str, leaf: str) -> str:
    return f"ascdump/{host}/{collector}/{leaf}"


class Extent(Struct):
    """The store holds `oldest` to `last`. What is missing up to `sent` will not come live: ask for it."""

    oldest: Seq
    last: Count
    sent: Count


class RingOffsets(TypedDict):
    core_type: CoreType
    core_id: int
    read_offset: int
    write_offset: int
    pack_idx: int


class Parent(Struct, frozen=True):
    """The epoch that a store had before, or that of the store that it replaced. Messages up to `kept` are in both."""

    epoch: str
    kept: Count


class Status(Struct, kw_only=True):
    """As a last will it is as old as the connection: only `online` is news."""

    v: Literal[1] = 1
    host: str
    collector: str
    online: bool
    epoch: str
    time_us: int
    records: Extent
    data: Extent
    #: The store can take no more.
    full: bool = False
    #: A retained `cores/<source>` of any other name is left over from an earlier configuration.
    sources: list[str] = []
    rings: dict[str, list[RingOffsets]] = {}
    parent: Parent | UnsetType = UNSET
    #: Another daemon on this broker has the same host and name.
    namesake: bool = False


class CoreStatus(TypedDict):
    """One row of the `cores` topic. A stream file's offsets are offsets in the file, and it has no packIdx."""

    run: str
    device: NotRequired[int]
    core_type: CoreType
    core_id: int
    read_offset: int
    write_offset: int
    pack_idx: NotRequired[int]
    ring_length: NotRequired[int]
    #: The share of the ring that was unread at the last look, 0 to 1.
    fill: NotRequired[float]
    laps: int
    records: int
    losses: int
    #: When its last record was collected.
    last_us: NotRequired[int]


#: Gives each source's rows as they are now, by the source's name.
CoresNow = Callable[[], Mapping[str, list[CoreStatus]]]


class Cores(Struct, kw_only=True):
    v: Literal[1] = 1
    host: str
    collector: str
    source: str
    time_us: int
    cores: list[CoreStatus]


class Request(Struct, kw_only=True, omit_defaults=True):
    """With `from`, asks for messages. Without, asks only where `age_s` ago or the last `records` records start."""

    client: Annotated[str, Meta(pattern=r"\A[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}\Z")]
    topic: Topic
    epoch: str | None = None
    first: Count | None = field(default=None, name="from")
    last: Annotated[int, Meta(ge=0)] | None = field(default=None, name="to")
    age_s: Annotated[float, Meta(ge=0, le=1e10)] | None = None
    records: Count | None = None
    #: Asks for the index of runs too: 0, and then the `more_runs` of each answer.
    runs: Count | None = None
    id: Count = 0


class RunSummary(Struct, gc=False):
    """A row of a store's index. It counts all that was collected, whatever retention has taken since."""

    source: str
    run: str
    rank: int | None
    #: Its first `records` message; 0 if retention may have taken that before the store had an index.
    first_seq: Count
    last_seq: Seq
    first_us: Count
    last_us: Count
    records: Count = 0
    #: Of its messages on both topics.
    bytes: Count = 0
    asserts: Count = 0
    #: Tensors with a NaN, and with an Inf other than -inf.
    nan: Count = 0
    inf: Count = 0
    losses: Count = 0

    def count(self, kinds: Mapping[Kind, int], findings: Iterable[tuple[int, int]], size: int) -> None:
        """Adds a batch. `findings` are the NaN and the Inf that count in each of its tensors."""
        self.records += sum(kinds.values())
        self.bytes += size
        self.asserts += kinds.get("assert", 0)
        self.losses += kinds.get("loss", 0)
        for nan, inf in findings:
            self.nan += bool(nan)
            self.inf += bool(inf)


class Gone(Struct):
    first: Seq = field(name="from")
    last: Seq = field(name="to")
    reason: Why


class End(Struct, kw_only=True):
    """Ends an answer. Everything asked for before `next` was either sent or is named in `gone`."""

    v: Literal[1] = 1
    end: Literal[True] = True
    id: int
    topic: Topic
    epoch: str
    next: Seq
    last: Count
    #: When a start was located by `records`: so many records of message `next` come before it.
    skip: Count = 0
    gone: list[Gone] = []
    #: For so long, some input has been waiting to reach the store.
    behind_s: float | UnsetType = UNSET
    oldest: Seq | UnsetType = UNSET
    runs: list[RunSummary] | UnsetType = UNSET
    more_runs: Count | UnsetType = UNSET


class Envelope(Struct, kw_only=True):
    """A `records` or `data` message whose list is not decoded yet, so that holding or dropping it is cheap."""

    v: Literal[1]
    host: str
    collector: str
    source: str
    run: str | None = None
    device: int | None = None
    rank: int | None = None
    epoch: str
    seq: Seq
    time_us: int
    data_seq: tuple[Seq, Seq] | None = None
    records: Raw = Raw()
    pieces: Raw = Raw()
    #: Not on the wire: the fields above that belong to each record, and the plain values that a later version adds.
    origin: Origin = field(default_factory=Origin)

    @property
    def size(self) -> int:
        """Roughly what it costs to hold."""
        return len(self.records) + len(self.pieces) + 1024


class Piece(Struct, omit_defaults=True, gc=False):
    offset: Count
    total: Count
    data: bytes
    core_type: CoreType | None = None
    core_id: int | None = None
    n: int | None = None


def owner_of(tensor: Record) -> tuple[CoreType | None, int | None, int | None]:
    """What its pieces name it by."""
    return tensor.get("core_type"), tensor.get("core_id"), tensor.get("n")


def whole_tensors(pieces: Iterable[Piece]) -> dict[object, list[bytes]]:
    """The bytes of those whose pieces all came, by `owner_of`."""
    whole: defaultdict[object, list[bytes]] = defaultdict(list)
    parts: list[bytes] = []
    at: tuple[object, int] = (None, 0)  # the tensor that is being put together, and its bytes so far
    for piece in pieces:
        owner = (piece.core_type, piece.core_id, piece.n)
        if piece.offset == 0:
            parts, at = [], (owner, 0)
        if at == (owner, piece.offset):
            parts.append(piece.data)
            at = (owner, piece.offset + len(piece.data))
            if at[1] == piece.total:
                whole[owner].append(b"".join(parts))
    return whole


class PackedList(Struct):
    """The records or pieces of a message that is being filled."""

    parts: list[bytes] = []
    count: int = 0
    size: int = 0

    def add(self, packed: bytes, count: int) -> None:
        self.parts.append(packed)
        self.count += count
        self.size += len(packed)

    def raw(self) -> Raw:
        return Raw(b"".join([array_head(self.count), *self.parts]))


def pack(records: list[Record]) -> bytes:
    """Fewer than 65,536, as msgpack without the array's head, so that they can be joined to others."""
    return encode(records)[1 if len(records) < 16 else 3 :]


def encode_message(
    topic: Topic, origin: Origin, items: PackedList | list[Record], data_seq: tuple[int, int] | None = None
) -> bytes:
    link = {"data_seq": data_seq} if data_seq else {}
    # The list comes last, so what is packed can be joined on, and is copied only once.
    listed, parts = (Raw(array_head(items.count)), items.parts) if isinstance(items, PackedList) else (items, [])
    return b"".join([encode({"v": 1, **origin, **link, "records" if topic == "records" else "pieces": listed}), *parts])


class _RecordOfAnyKind(Record):
    kind: str  # type: ignore[misc]


_REQUIRE = {kind: itemgetter(*sorted(fields)) for kind, fields in REQUIRED_FIELDS.items()}
_NOT_OF_AN_ORIGIN = {"v", *Record.__annotations__} - {*Origin.__annotations__}


decode_status = msgspec.msgpack.Decoder(Status).decode
decode_cores = msgspec.msgpack.Decoder(Cores).decode
decode_pieces = msgspec.msgpack.Decoder(list[Piece]).decode
_decode_map = msgspec.msgpack.Decoder(dict[str, object]).decode
_decode_end = msgspec.msgpack.Decoder(End).decode
_decode_fields = msgspec.msgpack.Decoder(dict[str, Raw]).decode
_decode_known_fields = msgspec.msgpack.Decoder(list[_RecordOfAnyKind]).decode


def decode_request(payload: bytes, prefix: str) -> Request:
    """Its `topic` may be written in full, with `prefix` in front."""
    fields = _decode_map(payload)
    if isinstance(topic := fields.get("topic"), str):
        fields["topic"] = topic.removeprefix(prefix)
    return msgspec.convert(fields, Request)


def decode_envelope(payload: bytes) -> Envelope:
    return _envelope_of(_decode_fields(payload))


def _envelope_of(fields: dict[str, Raw]) -> Envelope:
    lists = {key: fields.pop(key) for key in ("records", "pieces") if key in fields}
    head = {key: _decode_json_value(raw) for key, raw in fields.items()}
    message = msgspec.convert(head | lists | {"origin": {}}, Envelope)
    plain = {key: value for key, value in head.items() if isinstance(value, str | int | float)}
    message.origin = cast(Origin, {key: value for key, value in plain.items() if key not in _NOT_OF_AN_ORIGIN})
    return message


def decode_answer(payload: bytes) -> Envelope | End:
    return _decode_end(payload) if "end" in (fields := _decode_fields(payload)) else _envelope_of(fields)


def decode_records(raw: Raw) -> list[Record]:
    records = cast("list[Record]", _decode_known_fields(raw))
    try:
        for record in records:
            if (kind := record["kind"]) in _REQUIRE:
                _REQUIRE[kind](record)
    except KeyError as error:
        raise msgspec.ValidationError(f"a {kind} has no {error.args[0]}") from None
    # Encoding them again shows whether a field was left out, in a quarter of the time of a second decoding.
    is_whole = encode(records).endswith(memoryview(raw)[len(PackedList().raw()) :])
    return records if is_whole else list(_decode_json_value(raw))


def _decode_json_value(raw: Raw) -> Any:
    """What we know nothing about must at least be fit for `--format jsonl`."""
    try:
        msgspec.json.encode(value := msgspec.msgpack.decode(raw))
    except (TypeError, ValueError) as error:
        raise msgspec.ValidationError(str(error)) from None
    return value
