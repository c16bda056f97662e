"""Who wrote a record, and naming many writers briefly."""

from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from collector.model.records import Origin, Record

#: No device has more, and a damaged count must not make a set grow for ever.
MOST_BLOCKS = 1 << 16


@lru_cache(4096)
def core_key(core_type: str, core_id: int) -> str:
    """What identifies a core within a run. Its flag can change from AIC to AIV, so those two are one family."""
    return f"{'scalar' if core_type in ('aic', 'aiv') else core_type} {core_id}"


class Writer(NamedTuple):
    """A core, or else a block, or else nobody. -1 stands for what the data does not say. Sorts as people list them."""

    device: int = -1
    core_type: str = ""
    core_id: int = -1
    block: int = -1
    sub_block: int = -1

    @property
    def is_core(self) -> bool:
        return self.core_id >= 0

    @property
    def is_nobody(self) -> bool:
        return self.core_id < 0 and self.block < 0

    @property
    def key(self) -> "Writer":
        """Stays the same when the device first calls a core `aic` and then `aiv`."""
        return Writer(self.device, "aiv", self.core_id) if self.core_type == "aic" and self.is_core else self

    @property
    @lru_cache(maxsize=4096)  # noqa: B019  Writers are values, and few.
    def name(self) -> str:
        """Such as `aiv 17` or `aiv block 1`; empty for nobody."""
        return "" if self.is_nobody else name_writers([self])

    def __str__(self) -> str:
        return self.name or name_writers([self])


NOBODY = Writer()
_writer = lru_cache(maxsize=4096)(Writer)  # twice as fast as making one


def writer_of(record: Record, device: int = -1) -> Writer:
    """`device` is for a record that does not have its origin's fields."""
    device = record.get("device", device)
    if "core_id" in record:
        return _writer(device, record.get("core_type", ""), record["core_id"])
    if "block_idx" in record:
        return _writer(device, record.get("core_type", ""), -1, record["block_idx"], record.get("sub_block", -1))
    return NOBODY if device < 0 else _writer(device)


def name_writers(writers: Iterable[Writer]) -> str:
    """Such as `aic block 0-3; aiv 4-16, 18-74`."""
    families = {((it.device, it.core_type, it.is_core, it.sub_block), max(it.core_id, it.block)) for it in writers}
    names = []
    for (device, core_type, is_core, sub_block), family in groupby(sorted(families), lambda pair: pair[0]):
        numbers = name_numbers(number for _, number in family)
        words = [core_type, "" if is_core else "block", numbers, "" if sub_block < 0 else f"sub {sub_block}"]
        name = "an unnamed core" if numbers == "-1" else " ".join(filter(None, words))
        names.append(name if device < 0 else f"device {device} {name}")
    return "; ".join(names)


def count_writers(writers: Collection[Writer]) -> str:
    """Such as `3 cores` or `1 block`."""
    return counted(len(writers), "block" if all(writer.block >= 0 for writer in writers) else "core")


def name_numbers(ascending: Iterable[int]) -> str:
    """Such as `4-16, 18`."""
    runs = ([number for _, number in run] for _, run in groupby(enumerate(ascending), lambda pair: pair[1] - pair[0]))
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def counted(count: int, noun: str) -> str:
    return f"{count} {plural(noun, count)}"


def plural(noun: str, count: int) -> str:
    return noun if count == 1 else f"{noun}es" if noun.endswith(("s", "ch")) else f"{noun}s"


def name_numbered(noun: str, ascending: Collection[int]) -> str:
    """Such as `blocks 4-16, 18`."""
    return f"{plural(noun, len(ascending))} {name_numbers(ascending)}"


def name_some(names: Sequence[str], most: int) -> str:
    """Such as `a, b, ...`."""
    return ", ".join(names[:most]) + ", ..." * (len(names) > most)


def name_and_count(names: Sequence[str], most: int) -> str:
    """Such as `a, b and 3 more`."""
    return ", ".join(names[:most]) + f" and {len(names) - most} more" * (len(names) > most)


def run_of(origin: Origin) -> str:
    """A name that tells a run from every other: its path, behind the daemon that collected it, if any."""
    return "/".join([origin[field] for field in ("host", "collector", "source", "run") if field in origin])


def block_of(record: Record) -> int:
    """The logical block, or -1. In a linear workspace that is the slot."""
    return record["block"][0] if record.get("block") else record.get("block_idx", record.get("core_id", -1))
