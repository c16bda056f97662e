"""When messages were collected, by the clock as it stands now.

A message has the time of day of its commit, and that clock can be set. The time since boot cannot. So the store notes
each stretch of messages in which the two clocks kept their distance. Within a stretch times rise, and the
change of that distance since is what they are off by.
"""

import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

from collector.model.messages import Topic

#: Less than this is no step, but the time between reading one clock and the other.
STEP_US = 1_000_000
_MOST_STRETCHES = 256


class Stretch(NamedTuple):
    #: Of `records`. It lasts until the next one's, and the first also stands for all before it.
    first: int
    #: Empty where it is not known.
    boot: str
    #: The time of day at which that boot would have been.
    booted_us: int
    first_data: int = 1

    def first_of(self, topic: Topic) -> int:
        return self.first if topic == "records" else self.first_data


def stretch_from(seq: int, data_seq: int, now_us: int) -> Stretch:
    return Stretch(seq, _boot(), now_us - time.clock_gettime_ns(time.CLOCK_BOOTTIME) // 1000, data_seq)


def continued(stretches: list[Stretch], new: Stretch, went_back: bool, oldest: int) -> list[Stretch]:
    """The same list if `new` only goes on with the last. Otherwise one without those that retention has passed."""
    last = stretches[-1]
    if last.boot == new.boot and not _step(last, new) and not (went_back and last.first < new.first):
        return stretches
    ends_a_boot = last.boot != new.boot and any(it.boot == last.boot for it in stretches[:-1])
    kept = stretches if last.first < new.first or ends_a_boot else stretches[:-1]  # else the last is empty, and no use
    passed = sum(it.first < oldest for it in kept)
    return [*kept[max(passed - 1, 0) :], new][-_MOST_STRETCHES:]


def errors_us(stretches: Sequence[Stretch], now: Stretch) -> list[int]:
    """What to add to the times of each. An earlier boot's clock is taken to have been right at its end."""
    latest = {it.boot: it for it in (*stretches, now)}
    return [_step(it, latest[it.boot]) for it in stretches]


def _step(before: Stretch, after: Stretch) -> int:
    step_us = after.booted_us - before.booted_us
    return step_us if abs(step_us) >= STEP_US else 0


@cache
def _boot() -> str:
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return uuid4().hex  # where /proc is hidden, each start counts as a boot
