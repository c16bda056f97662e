"""Tells a record that was re-sent from one that the kernel really wrote again.

A record that equals the one a lap earlier proves a re-send only if the kernel cannot be expected to repeat it: it has
values of its own, it stands once in the laps that we know, and its call site hardly ever says the same thing twice.

Reading values is slow, so they are read only for the sites in question.
"""

import struct
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Hashable
from functools import cached_property
from typing import NamedTuple

from collector.model.records import Record
from collector.wire import tlv
from collector.wire.bodies import SCALAR
from collector.wire.chain import Stop, Walker
from collector.wire.core import CoreState
from collector.wire.hot import take_printfs
from collector.wire.limits import Malformed
from collector.wire.parser import read_body

_LEAST_DISTINCT_SHARE = 0.9
_LEAST_SAMPLES = 3
_START = struct.Struct("<IIIIQ")
#: How a format starts if its first two arguments are the device's own.
_BLOCK_HEADS = (b"[AIC Block ", b"[AIV Block ")


def site_of(buf: bytes, at: int) -> Hashable:
    """What wrote the record. None if it has no values of its own, as a constant line or a shape, or is damaged."""
    if at + _START.size > len(buf):
        return None
    code, length, stamp_desc, _, offset = _START.unpack_from(buf, at)
    if code in (tlv.PRINTF, tlv.ASSERT):
        format_ = buf[at + 16 + offset : at + 8 + length].partition(b"\0")[0]
        return format_ if format_ and offset > (24 if format_.startswith(_BLOCK_HEADS) else 8) else None
    if code == tlv.TENSOR:
        return code, offset & 0xFFFF_FFFF
    return (code, stamp_desc) if code == tlv.TIMESTAMP else None


def value_of(buf: bytes, at: int) -> Hashable:
    """What the record says, without its padding. Damage equals nothing."""
    common: list[Record] = []
    if take_printfs(CoreState("aiv"), buf, at, at + 1, common) > at:
        return common[0]["block_idx"], common[0]["text"]
    try:
        body, _ = read_body(SCALAR, buf, at)
    except Malformed:
        return object()
    return (body.get("data"), repr({**body, "data": None})) if isinstance(body, dict) else repr(body)


def same_records(buf: bytes, these: list[int], those: list[int]) -> bool:
    return len(these) == len(those) and all(
        value_of(buf, this) == value_of(buf, that) for this, that in zip(these, those, strict=True)
    )


class Sample:
    """Some records of one buffer."""

    def __init__(self, buf: bytes, starts: list[int]) -> None:
        self._buf, self.starts = buf, starts

    @classmethod
    def of_lap(cls, lap: bytes) -> "Sample":
        walker = Walker(tlv.SCALAR, lap, len(lap), impatient=True)
        chain = walker.follow(0)
        if chain.stop is Stop.BROKEN and chain.last + 8 < len(lap):
            chain = walker.follow_past_damage(0)
        return cls(lap, chain.bounds[:-1])

    def values(self, site: Hashable) -> Counter[Hashable]:
        return Counter(value_of(self._buf, at) for at in self.starts_of(site))

    def starts_of(self, site: Hashable) -> list[int]:
        if not isinstance(site, bytes):
            return self._by_site.get(site, [])
        near, at = set(), -1  # searching for a format is far quicker than reading every record's
        while (at := self._buf.find(site, at + 1)) >= 0:
            near.add(bisect_right(self.starts, at) - 1)
        return [self.starts[index] for index in near - {-1} if site_of(self._buf, self.starts[index]) == site]

    @cached_property
    def _by_site(self) -> dict[Hashable, list[int]]:
        by_site = defaultdict(list)
        for at in self.starts:
            by_site[site_of(self._buf, at)].append(at)
        return by_site


class _Habit(NamedTuple):
    times: Counter[Hashable]
    is_varied: bool


class History:
    def __init__(self, lap_before: list[Sample], witnesses: list[list[Sample]]) -> None:
        """Each list holds the versions of one stretch of output. `witnesses` are from outside the lap before: without
        any, a kernel whose output repeats with the ring's own period would look as if it never repeated."""
        self._stretches = [lap_before, *witnesses]
        self._witnesses = [sample for versions in witnesses for sample in versions if sample.starts]
        self._habits: dict[Hashable, _Habit] = {}

    def proves(self, buf: bytes, at: int) -> bool:
        if not self._witnesses or (site := site_of(buf, at)) is None:
            return False
        habit = self._habit(site)
        return habit.is_varied and habit.times[value_of(buf, at)] == 1

    def has_repeated(self, buf: bytes, at: int) -> bool:
        """Whether the kernel has written this record, values and all, more than once."""
        return (site := site_of(buf, at)) is not None and self._habit(site).times[value_of(buf, at)] > 1

    def has_sampled(self, site: Hashable) -> bool:
        """Whether it has spoken often. Among identical launches, one that speaks once only seems not to repeat."""
        return self._habit(site).times.total() >= _LEAST_SAMPLES

    def has_witnessed(self, site: Hashable) -> bool:
        """Whether it has spoken outside the lap before."""
        return any(sample.starts_of(site) for sample in self._witnesses)

    def _habit(self, site: Hashable) -> _Habit:
        if site not in self._habits:
            times: Counter[Hashable] = Counter()
            for first, *others in self._stretches:
                most = first.values(site)
                for version in others:
                    most |= version.values(site)
                times.update(most)
            self._habits[site] = _Habit(times, len(times) >= _LEAST_DISTINCT_SHARE * times.total())
        return self._habits[site]
