"""Tells a record that was re-sent from one that the kernel really wrote again.

A record that equals the one a lap earlier proves a re-send only if the kernel cannot be expected to repeat it: it has
values of its own, it stands once in the laps that we know, and its call site hardly ever says the same thing twice.
"""

from collections import Counter
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from collector.wire import printf, tlv
from collector.wire.bodies import SCALAR
from collector.wire.chain import Walker
from collector.wire.limits import Malformed
from collector.wire.parser import read_body

_LEAST_DISTINCT_SHARE = 0.9
_LEAST_SAMPLES = 3


class Content(NamedTuple):
    """What a record says, without its padding."""

    #: None for a constant line, or for damage.
    site: Hashable
    value: Hashable


def content(buf: bytes, at: int) -> Content:
    code, length = tlv.HEAD.unpack_from(buf, at)
    try:
        if code in (tlv.PRINTF, tlv.ASSERT) and 24 <= length <= len(buf) - at - 8:
            format_, arguments, text, _ = printf.render(buf, at + 16, at + 8 + length)
            has_values = arguments > (2 if format_.startswith((b"[AIC Block ", b"[AIV Block ")) else 0)
            return Content(format_ if has_values else None, (code, buf[at + 8 : at + 12], text))
        body, _ = read_body(SCALAR, buf, at)
    except Malformed:
        return Content(None, object())
    if isinstance(body, dict):
        return Content((code, body.get("desc")), (body.get("data"), repr({**body, "data": None})))
    return Content(code, repr(body))


def contents(versions: list[bytes]) -> list[Content]:
    """A lap's records, each as often as any version of the lap has it."""
    most: Counter[Content] = Counter()
    for lap in versions:
        chain = Walker(tlv.SCALAR, lap, len(lap), impatient=True).follow_past_damage(0)
        most |= Counter(content(lap, at) for at in chain.bounds[:-1] if at + 8 <= len(lap))
    return list(most.elements())


def same_records(buf: bytes, these: list[int], those: list[int]) -> bool:
    return len(these) == len(those) and all(
        content(buf, this) == content(buf, that) for this, that in zip(these, those, strict=True)
    )


class History:
    def __init__(self, lap_before: list[Content], witnesses: list[Content]) -> None:
        """`witnesses` are real records from outside the lap before. Without any, a kernel whose output repeats with
        the ring's own period would look as if it never repeated."""
        self._times = Counter(lap_before) + Counter(witnesses)
        self._witnessed = {witness.site for witness in witnesses}
        written: Counter[Hashable] = Counter()
        distinct: Counter[Hashable] = Counter()
        for (site, _), times in self._times.items():
            written[site] += times
            distinct[site] += 1
        self._varied = {site for site in written if distinct[site] >= _LEAST_DISTINCT_SHARE * written[site]} - {None}
        self._sampled = {site for site in written if written[site] >= _LEAST_SAMPLES}

    def proves(self, suspect: Content) -> bool:
        return bool(self._witnessed) and self._times[suspect] == 1 and suspect.site in self._varied

    def has_sampled(self, suspects: Iterable[Content]) -> bool:
        """Whether one of their call sites has spoken often. One that speaks once a launch only seems not to repeat."""
        return any(suspect.site in self._sampled for suspect in suspects)

    def has_seen_change(self, suspects: Iterable[Content]) -> bool:
        """Whether one of their call sites has said something new outside the lap before."""
        return any(suspect.site in self._witnessed for suspect in suspects)
