"""Names for the numbers that kernels tag tensors and timestamps with, and how to read each tensor."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from typing_extensions import Self

from collector.common.errors import AscdumpError
from collector.common.toml_file import explain, read_toml
from collector.model.records import LAUNCH_STAMP, Kind, is_told

LayoutName = Literal["NC1HWC0", "FRACTAL_Z", "NZ", "FRACTAL_NZ", "ZZ", "ZN"]
RecordView = Literal["proposals", "score-index"]
Shape = Annotated[tuple[Annotated[int, msgspec.Meta(gt=0)], ...], msgspec.Meta(min_length=1, max_length=8)]
#: Each block takes a stretch of consecutive tiles, or the blocks take one tile each in turn.
Tiling = Literal["contiguous", "interleaved"]
#: Whether a kernel dumps all of an array, so that any gap is a finding, or leaves some out, so that none is.
Coverage = Literal["whole", "part"]
_Tolerance = Annotated[float, msgspec.Meta(ge=0, le=sys.float_info.max)]
_Value = TypeVar("_Value")

_BUILT_IN_TIMESTAMPS = {
    desc: f"TIME_STAMP_{name}"
    for first, names in {
        0x00: "WRAP_FIRST WRAP_MC2_CTX WRAP_WK_SPACE WRAP_INIT_DUMP WRAP_FFTS_ADDR WRAP_CLEAR_WK_SPAC",
        0x30: "TPIPE BUFFER MTE2_DATACOPY",
        0x60: "MATMUL_SERVER MATMUL_SERVER_INIT MATMUL_SERVER_OBJ MATMUL_MATRIX_KFC MATMUL_CLIENT_KFC"
        " MATMUL_WAIT_EVE MATMUL_OBJ",
        0x90: "TILING_DATA TILING_DATA_STRUCT TILING_DATA_MEMBER",
    }.items()
    for desc, name in enumerate(names.split(), first)
}


class TensorLabel(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str | None = None
    layout: LayoutName | None = None
    #: The logical shape.
    shape: Shape | None = None
    #: `shape` as stored, where that is not `shape` rounded up to whole fractals.
    padded: Shape | None = None
    records: RecordView | None = None
    #: How many records each sorted run holds; 0 for all of them.
    run_length: Annotated[int, msgspec.Meta(ge=0)] | None = None
    #: Whether its -inf are a mask's, and so no finding. They are taken to be, unless this is false.
    mask: bool | None = None

    rtol: _Tolerance | None = None
    atol: _Tolerance | None = None
    #: The share of its values that may be out of tolerance.
    mismatch_share: Annotated[float, msgspec.Meta(ge=0, le=1)] | None = None

    # Hints on where its dumps lie in a golden array.
    golden_shape: Shape | None = None
    golden_dtype: str | None = None
    tile: Shape | None = None
    origin: str | None = None
    origin_printf: str | None = None
    tiling: Tiling | None = None
    coverage: Coverage | None = None


class _File(msgspec.Struct, forbid_unknown_fields=True):
    tensors: dict[str, object] = {}
    timestamps: dict[str, object] = {}
    launch: str | None = None


@dataclass(frozen=True)
class Labels:
    """`Labels()` knows the built-in timestamps and nothing else."""

    tensors: dict[int, TensorLabel] = field(default_factory=dict)
    timestamps: dict[int, str] = field(default_factory=dict)
    #: Fields that every tensor's label takes instead of its own.
    overrides: dict[str, object] = field(default_factory=dict)
    #: A pattern for the user's own line that numbers the launches.
    launch: str | None = None
    #: What the file held.
    document: dict[str, Any] = field(default_factory=dict, compare=False)

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls.parse(read_toml(path, "labels file"), f"labels file {path}")

    @classmethod
    def parse(cls, document: dict[str, Any], name: str) -> Self:
        try:
            file = msgspec.convert(document, _File)
            tensors = {key: {"name": value} if isinstance(value, str) else value for key, value in file.tensors.items()}
            timestamps = _by_desc("timestamps", file.timestamps, str)
            return cls(_by_desc("tensors", tensors, TensorLabel), timestamps, launch=file.launch, document=document)
        except msgspec.ValidationError as error:
            usage = 'write 1 = "x" under [tensors] or [timestamps], or 1 = { layout = "NZ", shape = [4, 8] }'
            raise AscdumpError(f"{name}: {explain(error, _File)}; {usage}") from error

    def name(self, desc: int, kind: Kind) -> str | None:
        """Tensors and timestamps number their descs apart, so the record's kind is needed too."""
        if kind == "timestamp":
            return self.timestamps.get(desc) or _BUILT_IN_TIMESTAMPS.get(desc)
        return self.tensor(desc).name

    def describe(self, desc: int, kind: Kind, about: Mapping[str, Any] | None = None) -> str:
        """Such as `desc 2 (y)`. `about` is a record, or whatever else has its `operand` and `stand_ins`."""
        name, about = self.name(desc, kind), about or {}
        if kind == "timestamp":
            return f"desc {desc:#x} ({name})" if name else f"desc {in_both_bases(desc)}"
        if not is_told(about, "desc"):
            return name or "(no desc)"
        names = ", ".join(filter(None, [about.get("operand"), name]))
        return f"desc {desc} ({names})" if names else f"desc {desc}"

    def is_built_in(self, stamp: int) -> bool:
        """Whether CANN's libraries write this stamp within a launch. One that the labels name is the user's."""
        return stamp in _BUILT_IN_TIMESTAMPS and stamp != LAUNCH_STAMP and stamp not in self.timestamps

    def tensor(self, desc: int) -> TensorLabel:
        label = self.tensors.get(desc) or TensorLabel()
        return msgspec.structs.replace(label, **self.overrides) if self.overrides else label

    def desc_named(self, text: str) -> int | None:
        """The tensor desc that `text` stands for, as a label's name or as a number."""
        return next((desc for desc, label in self.tensors.items() if label.name == text), _parse_desc(text))

    def descs_named(self, name: str) -> list[tuple[Kind, int]]:
        """Every tensor and timestamp that has this name."""
        tensors: list[tuple[Kind, int]] = [("tensor", desc) for desc, it in self.tensors.items() if it.name == name]
        return tensors + [
            ("timestamp", desc) for desc, it in (_BUILT_IN_TIMESTAMPS | self.timestamps).items() if it == name
        ]

    def overridden(self, **fields: object) -> Self:
        """With those of `fields` that are not None in every tensor's label, as flags go over a file."""
        overrides = {name: value for name, value in fields.items() if value is not None}
        if overrides.keys() & {"layout", "shape"}:
            overrides |= {"padded": None, "records": overrides.get("records")}
        return replace(self, overrides=overrides)

    def without_shapes(self) -> Self:
        shapeless = {"layout": None, "shape": None, "padded": None}
        return replace(
            self, tensors={desc: msgspec.structs.replace(label, **shapeless) for desc, label in self.tensors.items()}
        )


def in_both_bases(desc: int) -> str:
    """Kernels write a timestamp's id in hex or in decimal."""
    return f"{desc:#x} ({desc})" if desc > 9 else f"{desc:#x}"


def _by_desc(table: str, entries: dict[str, object], value_type: type[_Value]) -> dict[int, _Value]:
    values: dict[int, _Value] = {}
    for key, value in entries.items():
        desc = _parse_desc(key)
        try:
            if desc is None:
                raise ValueError("a desc is a 32-bit number, in decimal or as 0x hex")
            if desc in values:
                raise ValueError(f"desc {desc} is labelled twice")
            values[desc] = msgspec.convert(value, value_type)
        except (ValueError, msgspec.ValidationError) as error:
            raise msgspec.ValidationError(f"[{table}] {key}: {explain(error, value_type)}") from error
    return values


def _parse_desc(text: str) -> int | None:
    try:
        desc = int(text, 16 if text.lower().startswith("0x") else 10)
    except ValueError:
        return None
    return desc if 0 <= desc < 1 << 32 else None
