"""What a browser is looking at. The same keys stand in the page's URL."""

import re
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct

from collector.common.errors import AscdumpError
from collector.model.cores import NOBODY, Writer, run_of
from collector.model.filters import Filter
from collector.model.records import Origin

_Short = Annotated[str, Meta(max_length=1000)]
Count = Annotated[int, Meta(ge=0, le=1 << 53)]
#: The writers that a query chooses, by every name that they go by.
Chosen = dict[str, Writer]

_DEVICE = re.compile(r"device ([0-9]+) ")
_RECORD = re.compile(r"(?:(aic|aiv|simt|aicpu):([0-9]{1,10}):)?([0-9]{1,19})")


class Query(Struct, frozen=True):
    #: As from `run_id`. With neither, it is the newest job.
    run: str = ""
    #: Any run of a job, which leaves it open which rank to show.
    job: str = ""
    tab: _Short = "log"
    core: _Short = ""
    launch: Count | None = None
    kind: _Short = ""
    #: Plain text: a regular expression could keep the server busy for everyone.
    search: _Short = ""
    desc: Count | None = None
    #: As from `record_id`.
    record: _Short = ""
    stamps: Literal["", "built-in"] = ""
    #: Words that the listed jobs must have, and how many to list.
    jobs: _Short = ""
    listed: Count = 50
    #: The browser's, in minutes, since the list is searched for dates as it shows them.
    utc_offset: Annotated[int, Meta(ge=-1440, le=1440)] = 0

    @property
    def named(self) -> str:
        return self.run or self.job

    def filter(self) -> Filter:
        return Filter.parse(core=[self.core] if self.core else [], kind=[self.kind] if self.kind else [])


def run_id(origin: Origin) -> str:
    """The page shows one device of a run at a time."""
    return f"{run_of(origin)}@{origin['device']}" if "device" in origin else run_of(origin)


def place_of(run: str, core: str) -> dict[str, str]:
    """From a question's name of a core, such as `device 1 aiv 5`, the page's run and core."""
    device = _DEVICE.match(core)
    core = core[device.end() :] if device else core
    return {"run": f"{run}@{device[1]}" if device else run, "core": "" if core == str(NOBODY) else core}


def record_id(writer: Writer, n: int) -> str:
    """Such as `aiv:42:219`. With a run, it means one record, whoever reads that run and whenever."""
    return f"{writer.core_type}:{writer.core_id}:{n}" if writer.is_core else str(n)


class RecordId(NamedTuple):
    #: As from `counter_of`.
    core: Writer
    n: int

    @classmethod
    def parse(cls, text: str) -> "RecordId":
        if not (parts := _RECORD.fullmatch(text)):
            raise AscdumpError(f"{text!r} names no record; write its core and n, as in aiv:42:219")
        return cls(Writer(-1, parts[1], int(parts[2])).key if parts[1] else NOBODY, int(parts[3]))
