"""Telling the cores of one run apart, and naming many of them briefly."""

from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

from collector.model.records import CoreType, Record

#: No device has more, and a damaged count must not make a set grow for ever.
MOST_BLOCKS = 1 << 16
#: A device, if the data names one, and the decoder's key for a core on it.
Writer = tuple[int | None, str]


def core_key(core_type: CoreType, core_id: int) -> str:
    """What identifies a core within a run. Its flag can change from AIC to AIV, so those two are one family."""
    return f"{'scalar' if core_type in ('aic', 'aiv') else core_type} {core_id}"


def writer_of(record: Record) -> Writer:
    """Unlike a `Core`, it stays the same when the device first calls a core `aic` and then `aiv`."""
    return record.get("device"), core_key(record["core_type"], record["core_id"]) if "core_id" in record else ""


class Core(NamedTuple):
    """Sorts in the order in which people list cores. -1 stands for what the data does not say."""

    device: int
    core_type: str
    core_id: int

    @classmethod
    def of(cls, record: Record) -> "Core":
        return cls(record.get("device", -1), record.get("core_type", ""), record.get("core_id", -1))

    def __str__(self) -> str:
        return name_cores([self])


def name_cores(cores: Iterable[Core]) -> str:
    """Such as `aic 0-3; aiv 4-16, 18-74`."""
    names = []
    for (device, core_type), group in groupby(sorted(set(cores)), lambda core: core[:2]):
        name = f"{core_type} {name_numbers(core.core_id for core in group)}" if core_type else "an unnamed core"
        names.append(name if device < 0 else f"device {device} {name}")
    return "; ".join(names)


def name_numbers(ascending: Iterable[int]) -> str:
    """Such as `4-16, 18`."""
    runs = ([number for _, number in run] for _, run in groupby(enumerate(ascending), lambda pair: pair[1] - pair[0]))
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def run_of(record: Record) -> str:
    """A name that tells the record's run from every other: its path, behind the daemon that collected it, if any."""
    return "/".join(record[field] for field in ("host", "collector", "source", "run") if field in record)


def block_of(record: Record) -> int:
    """The logical block. In a linear workspace that is the slot."""
    return record.get("block_idx", record.get("core_id", 0))
