"""The values that follow a `DumpTensor:` line, in one of three forms:

    [1, 2, 3,        [[1,2],       1,2,3,4
    4]               [3,-]]

Other text can break in between two lines, or two values. Wherever that leaves a doubt which value comes next, the
tensor ends there.
"""

import math
import re
from contextlib import suppress
from itertools import pairwise

from collector.common.patterns import lazy
from collector.model.records import Record
from collector.wire.console.tensors import OpenTensor
from collector.wire.limits import MAX_DIMS, MAX_ELEMENTS, Malformed

_MISMATCH = lazy(rf"shape is \[((?:\d{{1,10}}, ){{0,{MAX_DIMS - 1}}}\d{{1,10}})\], dumpSize is (\d{{1,10}}), .*\n")
_TOO_LARGE = lazy(r"Warning: the tensor data is too large.*\n?")
_CHARACTERS = r"[-+\d.,\[\] naife]"
#: Whole lines, or the start of a very long one. Converting the numbers checks them, so this need not.
_LINES = lazy(rf"(?:{_CHARACTERS}*(?:[,\]] *\n|,\Z|\]\Z))+", re.ASCII)
_NUMBER = r"-?(?:\d+(?:\.\d+)?(?:e[-+]\d+)?|nan|inf)"
#: The values that are surely whole at the start of a line: those before a comma, and one with all of its decimals.
_WHOLE = lazy(rf",? *(?:\[*{_NUMBER}\]*, ?)*(?:\[*-?\d+\.\d{{6}}(?![\d\]]))?", re.ASCII)
_BARE_LINE = lazy(rf" *(?:{_NUMBER}, ?)*{_NUMBER} *\n", re.ASCII)
#: It may be ours, with a stranger's line in its middle. A date or a time of day is the start of such a line.
_HALF_A_NUMBER = lazy(r"(?!\d{4}[-/]\d\d[-/]|\d\d:\d\d:)[-\d]", re.ASCII)
_NO_BRACKETS = str.maketrans("[]", "  ")
_NOT_DUMPED = lazy(r"-\s*(?:,|\Z)")
_ALL_DECIMALS = lazy(r"\.\d{6}")
_SPACED = lazy(r", [^ \n]")
_DECIMALS = 6


class OpenValues(OpenTensor, tag="values"):
    #: How many brackets opened it; None before its first value.
    depth: int | None = None
    #: For each depth from the innermost, how often that many brackets have closed before a comma.
    closed: list[int] = []
    in_row: bool = False
    #: Only values without a shape have a space after the comma.
    spaced: bool = False
    #: The count when other text first broke in. Unless the total comes out right, only these values are kept.
    sure: int | None = None

    def take(self, text: str, at: int) -> int:
        if (end := self._take(text, at)) == at:
            self._doubt(self.count)
            if self.in_row and _HALF_A_NUMBER.match(text, at):
                self.stop("a line of them is broken into")
        return end

    def stop(self, why: str) -> None:
        self.count = min(self.count, self.count if self.sure is None else self.sure)
        super().stop(why)

    def close(self) -> list[Record]:
        if not self.ended and self.depth == 0:  # these may as well be later lines of values whose bracket is lost
            self.sure = 0
        return super().close()

    def _doubt(self, sure: int) -> None:
        self.sure = sure if self.sure is None else self.sure

    def _take(self, text: str, at: int) -> int:
        if self.depth is None and (mismatch := _MISMATCH.match(text, at)):
            if math.prod(shape := list(map(int, mismatch[1].split(",")))) <= MAX_ELEMENTS:
                self.tensor["shape"], self.expected = shape, int(mismatch[2])
                if not math.prod(shape):
                    self._end()
            return mismatch.end()
        if warning := _TOO_LARGE.match(text, at):
            self.stop("the console prints no more than 32,768 bytes")
            return warning.end()
        if not self._is_next(text, at):
            return at
        if lines := _LINES.match(text, at):
            for end in (lines.end(), text.find("\n", at) + 1):  # all at once, unless a stranger's line is among them
                with suppress(Malformed):
                    if end > at:
                        return self._take_lines(text, at, end)
        try:
            return self._take_odd_line(text, at)
        except Malformed as why:
            self.stop(str(why))
            return at

    def _is_next(self, text: str, at: int) -> bool:
        """A row starts with a bracket, and the rest of a row does not."""
        opens = text[at : at + 8].lstrip(" ").startswith("[")
        return opens != self.in_row if self.depth else not opens or self.depth is None

    def _take_lines(self, text: str, at: int, end: int) -> int:
        depth = self._depth_of(text, at)
        if depth and (last := text.find("]" * depth, at, end)) >= 0:
            self._add(text[at : last + depth], depth)
            self._end()
            return min(end, text.find("\n", last) + 1 or end)
        self._add(text[at:end], depth)
        if text.find("]\n", at, end) >= 0:
            self.sure = 0
            self.stop("its brackets do not pair up")
        return end

    def _take_odd_line(self, text: str, at: int) -> int:
        depth = self._depth_of(text, at)
        if (
            not depth
            and (line := _BARE_LINE.match(text, at))
            and ("," in line[0] or self.depth == 0 or self.expected == 1)
        ):
            self._add(line[0], 0)
            if self.expected is None or self.count >= self.expected:
                self._end()
            return line.end()
        whole = _WHOLE.match(text, at)
        assert whole
        if "," not in whole[0] or not whole[0].strip(", ") or (self.is_float and self.expected and "." not in whole[0]):
            return at
        self._add(whole[0], depth)
        self._doubt(self.count - whole[0][-1].isdigit())
        if re.match(r"[-\d.\[\]\n]", text[whole.end() : whole.end() + 1]) or self.expected is None:
            self.stop("a line of them is cut short")
        return whole.end()

    def _depth_of(self, text: str, at: int) -> int:
        if self.depth is not None:
            return self.depth
        start = text[at : at + MAX_DIMS + 8].lstrip(" ")
        return min(len(start) - len(start.lstrip("[")), MAX_DIMS)

    def _add(self, text: str, depth: int) -> None:
        numbers = text.translate(_NO_BRACKETS)
        count = self.add((_NOT_DUMPED.sub("", numbers) if "shape" in self.tensor else numbers).strip(", \n"))
        if self.depth is None:
            self.depth, self.closed, self.spaced = depth, [0] * depth, bool(_SPACED.search(text))
        if not self.spaced:
            self.closed = [before + text.count("]" * level + ",") for level, before in enumerate(self.closed, 1)]
        self.in_row = not text[-8:].rstrip().endswith("],")
        if self.is_float:
            self.tensor["decimals"] = _DECIMALS
            finite = count - (text.count("nan") + text.count("inf") if "n" in text else 0)
            # The oldest readers print as C++ streams do.
            if "e" in text or text.count(".") < finite or (finite and not _ALL_DECIMALS.search(text)):
                self.tensor["digits"] = _DECIMALS

    def _end(self) -> None:
        self.ended = True
        shape, expected = self.tensor.get("shape"), self.expected
        shown = expected if expected is None or shape is None else min(expected, math.prod(shape))
        if shown not in (None, self.count):
            self.sure = min(self.sure or 0, shown)
            self.stop("the text holds another number of values than it announces")
        elif shown != expected:
            self.cut = "the console leaves out those beyond the shape"
        elif shape is None and self.depth and not self.spaced and (self.depth > 1 or self.count > 1):
            parts = [self.count, *(count + 1 for count in self.closed)]
            sizes = [whole // part for whole, part in pairwise(parts)][::-1]
            if math.prod(sizes) == self.count:
                self.tensor["shape"] = sizes
