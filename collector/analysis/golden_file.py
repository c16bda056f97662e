"""A golden `.npy` or raw file, read a tile at a time and never unpickled."""

import math
from pathlib import Path
from tokenize import TokenError

import numpy as np

from collector.common.errors import AscdumpError
from collector.model.cores import name_numbers
from collector.model.filters import Filter
from collector.model.labels import Labels
from collector.tensors.dtypes import BY_NAME, UNKNOWN
from collector.tensors.values import Array, decode_values

GOLDEN_SUFFIXES = (".npy", ".bin", ".raw")
#: The pages of a mapped file stay in memory, so it is mapped anew after this many tiles or bytes.
_TILES_A_MAP, _BYTES_A_MAP = 64, 4 << 20


def golden_candidates(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*") if path.suffix in GOLDEN_SUFFIXES)


def golden_files(path: Path, descs: list[int], wanted: Filter, labels: Labels) -> tuple[dict[int, Path], list[str]]:
    """The file for each wanted desc, and warnings about whatever is left out of the comparison."""
    if not path.is_dir():
        desc = descs[0] if len(descs) == 1 else labels.desc_named(path.stem)
        if desc is None or desc not in descs:
            raise AscdumpError(f"A has descs {name_numbers(descs)}; say with --desc which one {path} is for")
        return {desc: path}, []
    named = _named_files(path, labels)
    files = {desc: file for desc, file in named.items() if wanted.matches_content({"kind": "tensor", "desc": desc})}
    if not files:
        raise AscdumpError(
            f"{path} has no golden file for desc {name_numbers(descs)}; name each after its desc, as in "
            f"{descs[0]}.npy, or after its name in --labels"
        )
    warnings = []
    if uncovered := [desc for desc in descs if desc not in files]:
        warnings.append(f"not compared, for lack of a golden file: desc {name_numbers(uncovered)}")
    if unused := [file.name for file in golden_candidates(path) if file not in named.values()]:
        warnings.append(f"not compared, as no desc or label has that name: {', '.join(unused)}")
    return files, warnings


def _named_files(folder: Path, labels: Labels) -> dict[int, Path]:
    """The files in `folder` that are named after a desc, by its number or its label."""
    files: dict[int, Path] = {}
    for path in golden_candidates(folder):
        desc = labels.desc_named(path.stem)
        if desc is not None and files.setdefault(desc, path) != path:
            raise AscdumpError(f"both {files[desc]} and {path} are golden data for desc {desc}; keep one")
    return files


class GoldenFile:
    """Raw bytes are taken to be of `dtype`, the dump's. So are those of a `.npy` whose type numpy does not know."""

    def __init__(self, path: Path, dtype: str) -> None:
        self.path, self._dtype = path, BY_NAME.get(dtype, UNKNOWN)
        self._is_npy = path.suffix == ".npy"
        mapped = self._mapped = self._map()
        self._tiles_read = self._bytes_read = 0
        if not self._is_npy and mapped[:6].tobytes() == np.lib.format.MAGIC_PREFIX:
            raise AscdumpError(f"the golden file {path} is not raw, but in numpy's format; rename it to .npy")
        self.shape = mapped.shape if self._is_npy else (self._dtype.count(mapped.size),)
        self.size = math.prod(self.shape)
        self.npy_dtype = str(mapped.dtype) if self._is_npy else None
        is_opaque = mapped.dtype == np.dtype(f"V{self._dtype.bits // 8}")
        if mapped.dtype.kind not in "biufc" and not is_opaque:
            raise AscdumpError(f"the golden file {path} holds {mapped.dtype}, not numbers; save it as {dtype} or wider")
        if not self._is_npy and self.size * self._dtype.bits != mapped.size * 8:
            raise AscdumpError(
                f"the golden file {path} has {mapped.size} bytes, not whole {dtype} values; check its type"
            )

    def __str__(self) -> str:
        return f"{self.path.name}, {self.npy_dtype or f'raw {self._dtype.name}'} {list(self.shape)},"

    def flat(self, start: int, stop: int) -> Array:
        if self._is_npy:
            return self._values(self._note_read(self._mapped.flat[start:stop]))
        bits = self._dtype.bits
        first_byte, skipped_bits = divmod(start * bits, 8)
        data = self._note_read(self._mapped[first_byte : (stop * bits + 7) // 8]).tobytes()
        return decode_values(data, self._dtype.name)[skipped_bits // bits :][: stop - start]

    def box(self, slices: tuple[slice, ...]) -> Array:
        return self._values(self._note_read(np.array(self._mapped[slices])))

    def _values(self, part: Array) -> Array:
        return decode_values(part.tobytes(), self._dtype.name).reshape(part.shape) if part.dtype.kind == "V" else part

    def _note_read(self, part: Array) -> Array:
        self._tiles_read += 1
        self._bytes_read += part.nbytes
        if self._tiles_read >= _TILES_A_MAP or self._bytes_read >= _BYTES_A_MAP:
            self._mapped, self._tiles_read, self._bytes_read = self._map(), 0, 0
        return part

    def _map(self) -> Array:
        try:
            mapped = np.lib.format.open_memmap(self.path, "r") if self._is_npy else np.memmap(self.path, mode="r")
        except (OSError, ValueError, SyntaxError, TokenError, OverflowError, TypeError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            remedy = "give a .npy of plain numbers, or a raw .bin"
            raise AscdumpError(f"cannot read the golden file {self.path} ({cause}); {remedy}") from error
        return np.asarray(mapped)
