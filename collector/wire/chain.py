"""Follows records from head to head, and says what stopped it."""

from array import array
from enum import Enum, auto
from typing import NamedTuple

from collector.wire import tlv
from collector.wire.tlv import Bounds, Framing

_MAX_FALSE_HEADS = 64
_CONVINCING_RUN = 3


class Stop(Enum):
    #: The bytes ran out, perhaps within a record.
    END = auto()
    SKIP = auto()
    #: What follows is no record.
    BROKEN = auto()


class Chain(NamedTuple):
    bounds: Bounds
    stop: Stop
    #: Where the SKIP or the unfinished record after the last bound says that it ends.
    reach: int

    @property
    def last(self) -> int:
        return self.bounds[-1]


class Walker(NamedTuple):
    framing: Framing
    buf: bytes
    ring_length: int
    #: Whether to suspect the length of an unfinished record, rather than wait for the rest of it.
    impatient: bool

    def follow(self, at: int, *, strict: bool = False) -> Chain:
        """The chain from `at`, up to the first thing that is not a whole record."""
        bounds = self.framing.walk(self.buf, at)
        # Bytes from the middle of a record pass for a head now and then, but seldom twice in a row.
        whole = index = len(bounds) - 1
        while (index := index - 1) >= 0 and (strict or index >= whole - 2):
            if not self.framing.plausible(self.buf, bounds[index]):
                whole = index
        if whole < len(bounds) - 1:
            return Chain(bounds[: whole + 1], Stop.BROKEN, bounds[whole])
        last = bounds[-1]
        if last + 8 > len(self.buf):
            return Chain(bounds, Stop.END, last)
        code, length = tlv.HEAD.unpack_from(self.buf, last)
        reach = last + 8 + length
        if code == tlv.SKIP and self.framing is tlv.SCALAR and length % 8 == 0 and 8 <= length < self.ring_length - 8:
            return Chain(bounds, Stop.SKIP, reach)
        unfinished = reach > len(self.buf) and length < self.ring_length and code in self.framing.types
        if unfinished and self.framing.plausible(self.buf, last) and not (self.impatient and self._hides_more(last)):
            return Chain(bounds, Stop.END, reach)
        return Chain(bounds, Stop.BROKEN, last)

    def follow_past_damage(self, at: int) -> Chain:
        """As `follow`, but each damaged span counts as one record."""
        bounds = array("q")
        while True:
            chain = self.follow(at, strict=True)
            if chain.stop is not Stop.BROKEN:
                return chain._replace(bounds=bounds + chain.bounds)
            intact, resume = self.damage(chain)
            bounds += intact
            if resume == intact[-1]:
                return Chain(bounds, Stop.END, resume)
            at = resume

    def damage(self, chain: Chain) -> tuple[Bounds, int]:
        """For a broken chain: the bounds up to where the damage starts, and how far it is known to go."""
        bounds, size = chain.bounds, len(self.buf)
        # The fault may be the length of the record before; a head in its padding says nothing.
        if len(bounds) > 1 and not self._is_unknown_record(chain.last):
            inside = self.framing.find(self.buf, bounds[-2] + 8, chain.last - tlv.MAX_PADDING)
            # Nor does a SKIP, which has no fields to check, and of which old ones lie in the padding between strings.
            if inside is not None and self.buf[inside] != tlv.SKIP and self._carries_on(inside, chain.last):
                return bounds[:-1], inside
        found = self.framing.find(self.buf, chain.last + 1, size)
        if found is not None and (self.impatient or found + tlv.CHECKED_BYTES <= size or self._is_whole(found)):
            return bounds, found
        # A head that has not wholly arrived may be in the last bytes, or a SKIP that has not, anywhere.
        return bounds, size if self.impatient else chain.last

    def _is_whole(self, at: int) -> bool:
        return bool(at + 8 + tlv.HEAD.unpack_from(self.buf, at)[1] <= len(self.buf))

    def _carries_on(self, at: int, past: int) -> bool:
        """Whether records run from `at` to beyond `past`, and are followed by another or by nothing."""
        while at <= past and at + 8 <= len(self.buf) and self.framing.plausible(self.buf, at):
            at += 8 + tlv.HEAD.unpack_from(self.buf, at)[1]
        return past < at <= len(self.buf) and self.framing.plausible(self.buf, at)

    def _is_unknown_record(self, at: int) -> bool:
        """Whether a head of a type that we do not know leads from `at` to one that we do."""
        if at + 8 > len(self.buf):
            return False
        code, length = tlv.HEAD.unpack_from(self.buf, at)
        framed = code != 0 and code not in self.framing.types and length > 0 and length % 8 == 0
        return framed and at + 16 + length <= len(self.buf) and self.framing.plausible(self.buf, at + 8 + length)

    def _hides_more(self, at: int) -> bool:
        """Whether whole records stand where the record at `at` claims to have its body.

        Small integers in a tensor's data can pass for one, so it takes several, or ones that end with the bytes.
        """
        size, inside = len(self.buf), at + 7
        for _ in range(_MAX_FALSE_HEADS):
            if (found := self.framing.find(self.buf, inside + 1, size)) is None:
                break
            inside = end = found
            for count in range(1, _CONVINCING_RUN + 1):
                if end + 8 > size or not self.framing.plausible(self.buf, end) or not self._is_whole(end):
                    break
                end += 8 + tlv.HEAD.unpack_from(self.buf, end)[1]
                if end == size or count == _CONVINCING_RUN:
                    return True
        return False
