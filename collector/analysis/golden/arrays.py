"""Golden arrays, in memory or in .npy, .npz, safetensors and raw files. Nothing is ever unpickled."""

import math
import mmap
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from operator import add
from pathlib import Path
from tokenize import TokenError
from typing import Annotated, NamedTuple

import msgspec
import numpy as np

from collector.common.errors import AscdumpError
from collector.model.cores import name_numbers, name_some
from collector.model.filters import Filter
from collector.model.labels import Labels, TensorLabel
from collector.tensors.dtypes import BY_NAME, UNKNOWN
from collector.tensors.values import Array, decode_values

#: A file or a folder of them, or arrays by their descs' names or numbers.
GoldenData = Path | Mapping[str | int, Array]

RAW_SUFFIXES = (".bin", ".raw")
GOLDEN_SUFFIXES = (".npy", ".npz", ".safetensors", *RAW_SUFFIXES)
#: The pages of a mapped file count as memory, so they are given back once this many bytes may have been touched.
_MOST_MAPPED, _PAGE, _PAGES_A_FAULT = 96 << 20, 4 << 10, 64 << 10
_MOST_NAMED = 8
_SAFETENSORS_TYPES = {
    "BOOL": "bool",
    "BF16": "bfloat16",
    "C64": "complex64",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
    "F8_E8M0": "float8_e8m0",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"{name[0].upper()}{bits}": f"{name}{bits}" for name in ("int", "uint") for bits in (8, 16, 32, 64)},
}
_Count = Annotated[int, msgspec.Meta(ge=0)]


class _Entry(msgspec.Struct):
    dtype: str
    shape: list[_Count]
    data_offsets: tuple[_Count, _Count]


class Reference:
    """The array that a desc's dumps are compared with."""

    def __init__(self, name: str, dtype: str, values: Array, mapped: mmap.mmap | None = None) -> None:
        self.name, self.dtype = name, dtype
        self.shape: tuple[int, ...] = values.shape or (1,)
        self.size = values.size
        #: Whether the dumps have no recorded dtype, and are read as this one.
        self.lends_dtype = False
        #: The first bytes of a raw file, whose dtype is only assumed.
        self.raw_head = b""
        self._flat = values.reshape(-1)
        self._mapped, self._touched = mapped if values.nbytes > _MOST_MAPPED else None, 0

    def __str__(self) -> str:
        return f"{self.name}, {self.dtype} {list(self.shape)},"

    def box(self, view: tuple[int, ...], corner: Sequence[int], extent: tuple[int, ...]) -> Array:
        part = self._flat.reshape(view)[tuple(map(slice, corner, map(add, corner, extent)))]
        if self._mapped:
            self._touch(part.nbytes + part.size // part.shape[-1] * _PAGE)
        return part

    def take(self, origins: Array, offsets: Array) -> Array:
        """A row for each origin."""
        rows, span = [], int(offsets.max()) * self._flat.itemsize
        step = _MOST_MAPPED // _PAGES_A_FAULT // len(offsets) if self._mapped else len(origins) + 1
        for some in np.split(origins, range(step, len(origins), step)):
            rows.append(self._flat[some[:, None] + offsets])
            self._touch(int(np.ptp(some)) * self._flat.itemsize + span if self._mapped and len(some) else 0)
        return np.concatenate(rows)

    def _touch(self, size: int) -> None:
        self._touched += size
        if self._mapped and self._touched > _MOST_MAPPED:
            self._mapped.madvise(mmap.MADV_DONTNEED)
            self._touched = 0


class Golden(NamedTuple):
    """An array that is not read yet."""

    #: Says which desc it is for.
    key: str
    name: str
    #: Takes the dtype of bytes that name none.
    read: Callable[[str], Reference]

    def open(self, dtype: str, label: TensorLabel) -> Reference:
        if label.golden_dtype and label.golden_dtype not in BY_NAME:
            raise AscdumpError(f"{label.golden_dtype!r} is no dtype; choose from {', '.join(BY_NAME)}")
        with _reading(self.name):
            reference = self.read(label.golden_dtype or dtype)
        if not reference.size:
            raise AscdumpError(f"the golden array {self.name} is empty; check how it was saved")
        if label.golden_shape:
            if math.prod(label.golden_shape) != reference.size:
                raise AscdumpError(
                    f"{reference} does not have the {math.prod(label.golden_shape)} values of the golden shape "
                    f"{list(label.golden_shape)}; correct --golden-shape or --golden-dtype"
                )
            reference.shape = label.golden_shape
        return reference


def golden_candidates(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*") if path.suffix.lower() in GOLDEN_SUFFIXES)


def golden_arrays(
    data: GoldenData, descs: list[int], wanted: Filter, labels: Labels
) -> tuple[dict[int, Golden], list[str]]:
    """The array for each wanted desc, and warnings about whatever is left out of the comparison."""
    if isinstance(data, Path):
        title, is_folder = str(data), data.is_dir()
        arrays = [array for path in (golden_candidates(data) if is_folder else [data]) for array in _arrays_in(path)]
    else:
        title, is_folder = "the golden data", False
        names = {key: key if isinstance(key, str) else f"golden[{key}]" for key in data}
        arrays = [Golden(str(key), name, partial(_in_memory, name, data[key])) for key, name in names.items()]
    named: dict[int, Golden] = {}
    for array in arrays:
        desc = desc_named(array.key, labels)
        if desc is not None and named.setdefault(desc, array) is not array:
            raise AscdumpError(f"both {named[desc].name} and {array.name} are golden data for desc {desc}; keep one")
    if len(arrays) == 1 and not is_folder and (isinstance(data, Path) or not named):
        if len(descs) != 1 and not named.keys() & descs:
            raise AscdumpError(f"A has descs {name_numbers(descs)}; say with --desc which one {arrays[0].name} is for")
        return {descs[0]: arrays[0]} if len(descs) == 1 else named, []
    chosen = {desc: it for desc, it in named.items() if not wanted.descs or any(desc in some for some in wanted.descs)}
    if not chosen:
        keys = name_some([array.key for array in arrays], _MOST_NAMED)
        raise AscdumpError(
            f"{title} has no golden {'file' if is_folder else 'array'} for desc {name_numbers(descs)}"
            f"{f', only {keys}' * bool(keys)}; name each after its desc, as in {descs[0]}{'.npy' * is_folder}, or "
            "give the desc its name in --labels"
        )
    warnings = []
    if uncovered := [desc for desc in descs if desc not in chosen]:
        warnings.append(f"not compared, for lack of a golden file: desc {name_numbers(uncovered)}")
    if unused := [array.name for array in arrays if array not in named.values()]:
        warnings.append(f"not compared, as no desc or label has that name: {', '.join(unused)}")
    return chosen, warnings


def desc_named(key: str, labels: Labels) -> int | None:
    if (desc := labels.desc_named(key)) is not None:
        return desc
    return next((desc for desc, it in labels.tensors.items() if it.name and it.name.lower() == key.lower()), None)


def _arrays_in(path: Path) -> list[Golden]:
    with _reading(str(path)):
        match path.suffix.lower():
            case ".npz":
                with zipfile.ZipFile(path) as archive:
                    keys = {Path(member).stem: partial(_npz, path, member) for member in archive.namelist()}
            case ".safetensors":
                keys = {key: partial(_safetensor, path, key, *entry) for key, entry in _safetensors_head(path).items()}
            case suffix:
                return [Golden(path.stem, path.name, partial(_npy if suffix == ".npy" else _raw, path))]
    if len(keys) == 1 and next(iter(keys)).startswith("arr_"):  # numpy's name for an array that was given none
        return [Golden(path.stem, path.name, *keys.values())]
    return [Golden(key, f"{path.name}:{key}", read) for key, read in keys.items()]


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (
        *(OSError, ValueError, SyntaxError, TokenError, OverflowError, TypeError, EOFError, MemoryError, RuntimeError),
        *(zipfile.BadZipFile, zlib.error, msgspec.DecodeError),
    ) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        remedy = "give a .npy, .npz or .safetensors of plain numbers, or a raw .bin"
        raise AscdumpError(f"cannot read the golden file {name} ({cause}); {remedy}") from error


def _map(path: Path) -> mmap.mmap:
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def _npy(path: Path, dtype: str) -> Reference:
    head, mapped = np.lib.format.open_memmap(path, "r"), _map(path)
    values = np.ndarray(head.shape, head.dtype, mapped, head.offset, head.strides)
    return _in_memory(path.name, values, dtype, mapped)


def _npz(path: Path, member: str, dtype: str) -> Reference:
    with zipfile.ZipFile(path) as archive, archive.open(member) as file:
        values = np.lib.format.read_array(file, allow_pickle=False)
    return _in_memory(f"{path.name}:{Path(member).stem}", values, dtype)


def _in_memory(name: str, values: Array, dtype: str, mapped: mmap.mmap | None = None) -> Reference:
    """numpy saves the types that it does not know as plain bytes."""
    values = np.asarray(values)
    if values.dtype.kind in "biufc" and values.dtype.isbuiltin != 2:
        return Reference(name, str(values.dtype), values, mapped)
    dtype = values.dtype.name if values.dtype.name in BY_NAME else dtype
    if values.dtype.kind not in "Vf" or values.dtype.names or 8 * values.itemsize != BY_NAME.get(dtype, UNKNOWN).bits:
        raise AscdumpError(f"the golden array {name} holds {values.dtype}, not numbers; save it as {dtype} or wider")
    return Reference(name, dtype, decode_values(values.tobytes(), dtype).reshape(values.shape))


def _raw(path: Path, dtype: str) -> Reference:
    mapped, known = _map(path), BY_NAME.get(dtype, UNKNOWN)
    if mapped[:6] == np.lib.format.MAGIC_PREFIX:
        raise AscdumpError(f"the golden file {path} is not raw, but in numpy's format; rename it to .npy")
    if len(mapped) * 8 % known.bits:
        raise AscdumpError(
            f"the golden file {path} has {len(mapped)} bytes, not whole {dtype} values; give its --golden-dtype"
        )
    reference = Reference(path.name, f"raw {known.name}", decode_values(memoryview(mapped), dtype), mapped)
    reference.raw_head = mapped[:64]
    return reference


def _safetensors_head(path: Path) -> dict[str, tuple[int, _Entry]]:
    """Its own library gives no bfloat16 or float8 without torch. The file is a length, that much JSON, and the data."""
    mapped = _map(path)
    start = 8 + int.from_bytes(mapped[:8], "little")
    if start > len(mapped):
        raise ValueError("its header is longer than the file")
    entries = msgspec.json.decode(mapped[8:start], type=dict[str, msgspec.Raw])
    return {
        key: (start, msgspec.json.decode(raw, type=_Entry)) for key, raw in entries.items() if key != "__metadata__"
    }


def _safetensor(path: Path, key: str, start: int, entry: _Entry, _dtype: str) -> Reference:
    if not (dtype := _SAFETENSORS_TYPES.get(entry.dtype.upper())):
        raise ValueError(f"its type {entry.dtype} is unknown")
    mapped, (first, stop) = _map(path), entry.data_offsets
    values = decode_values(memoryview(mapped)[start + first : start + stop], dtype).reshape(entry.shape)
    return Reference(f"{path.name}:{key}", dtype, values, mapped)
