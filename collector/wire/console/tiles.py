"""The rows that TPRINT and tilelang print. Of a tile we keep the valid region, since the rest is padding.

  Shape: [3, 3], Valid Shape: [2, 2]
  1.0000   2.0000|   0.0000
  3.0000   4.0000|   0.0000
-------- --------| --------
  0.0000   0.0000|   0.0000
"""

import math
import re

from collector.common.patterns import lazy
from collector.wire.console.tensors import OpenTensor
from collector.wire.limits import MAX_DIMS, MAX_ELEMENTS, Malformed

_SIZES = rf"\[((?:\d{{1,9}}, ){{0,{MAX_DIMS - 1}}}\d{{1,9}})\]"
_SHAPE = lazy(rf" *(?:Logical |Source )?Shape: {_SIZES}(?:, Valid Shape: \[(\d{{1,9}}), (\d{{1,9}})\])? *\n")
_FRAME = lazy(r" *Batch \[[\d, ]*\]: *\n|--[-| ]*\n")
_ROW = lazy(r" *-?(?:\d|nan|inf)[-\d.| naif]*(?:\n|\Z)", re.ASCII)


class Tile(OpenTensor, tag="tile"):
    #: The values in a row, and those of them that are valid. 0 until the text has shown it.
    width: int = 0
    valid_width: int = 0
    #: How many values are printed, padding included, and how many of them were read.
    printed: int | None = None
    passed: int = 0
    #: For tilelang's tensors in GM, of which the text tells only that and the length of a row.
    rank: int = 0

    def take(self, text: str, at: int) -> int:
        if self.printed is None:
            return self._take_shape(text, at)
        numbers: list[str] = []
        while not self.ended:
            if frame := _FRAME.match(text, at):
                at = frame.end()
            elif (row := _ROW.match(text, at)) and self._shows_its_end(row[0]) and (cells := self._cells(row[0])):
                numbers += cells[: self.valid_width]
                self.passed, at = self.passed + len(cells), row.end()
                self.ended = self.passed >= self.printed
            else:
                break
        try:
            if not self.cut and (valid := numbers[: (self.expected or 0) - self.count]):
                self.add(",".join(valid))
        except Malformed as why:
            self.stop(str(why))
        return at

    def stop(self, why: str) -> None:
        self.count = 0  # rows have no numbers, so nothing tells which are missing
        super().stop(why)

    def _take_shape(self, text: str, at: int) -> int:
        if (
            not (line := _SHAPE.match(text, at))
            or math.prod(shape := list(map(int, line[1].split(",")))) > MAX_ELEMENTS
        ):
            return at
        valid = [min(int(size), whole) for size, whole in zip(line.groups()[1:], shape, strict=False) if size]
        self.tensor["shape"] = valid if len(valid) == len(shape) else shape
        self.width, self.valid_width = shape[-1], self.tensor["shape"][-1]
        self.printed, self.expected = math.prod(shape), math.prod(self.tensor["shape"])
        self.ended = not self.printed
        return line.end()

    def _shows_its_end(self, row: str) -> bool:
        """A file may lack its last newline. Only its decimals then tell whether the last number is whole."""
        return row.endswith("\n") or "decimals" in self.tensor

    def _cells(self, row: str) -> list[str]:
        """Empty, and the tile ends, if the row is not whole."""
        assert self.printed is not None
        cells = row.replace("|", " ").split()
        if self.is_float and (fraction := re.search(r"\.(\d+) *(?:\||$)|\.(\d+)[ -]", row)):
            decimals = self.tensor.setdefault("decimals", min(len(fraction[1] or fraction[2]), 17))
            # Numbers that fill their width have no space between them, and a row can end in mid-number.
            cells = re.findall(rf"-?(?:\d+\.\d{{{decimals}}}|nan|inf)", row)
        if not self.width:
            self.width = self.valid_width = len(cells)
            if self.rank in (1, 2) and cells and self.printed % len(cells) == 0:
                self.tensor["shape"] = [self.printed // len(cells), len(cells)] if self.rank == 2 else [self.printed]
        if not cells or len(cells) != min(self.width, self.printed - self.passed):
            self.stop("a row of them is cut short")
            return []
        return cells
