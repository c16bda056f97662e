"""What a browser is looking at. The same keys stand in the page's URL."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from collector.model.filters import Filter
from collector.model.records import CoreType, Record

_Short = Annotated[str, Meta(max_length=1000)]
Count = Annotated[int, Meta(ge=0, le=1 << 53)]
#: A core within one run. Neither is known for some losses and notices.
CoreId = tuple[CoreType | None, int | None]


class Query(Struct, frozen=True):
    #: Empty for the newest run.
    run: str = ""
    tab: Literal["log", "tensors", "where", "timing"] = "log"
    core: _Short = ""
    kind: _Short = ""
    #: Plain text: a regular expression could keep the server busy for everyone.
    search: _Short = ""
    desc: Count | None = None


class Cores:
    """Which cores a query chooses, asked once for each."""

    def __init__(self, query: Query) -> None:
        self._filter = Filter.parse(core=[query.core] if query.core else [])
        self._known: dict[CoreId, bool] = {}

    def __contains__(self, core: CoreId) -> bool:
        if core not in self._known:
            core_type, core_id = core
            record: Record = {"kind": "notice"}
            if core_type and core_id is not None:
                record |= {"core_type": core_type, "core_id": core_id}
            self._known[core] = self._filter.matches_core(record)
        return self._known[core]


def core_of(record: Record) -> CoreId:
    return record.get("core_type"), record.get("core_id")


def kinds_of(query: Query) -> frozenset[str] | None:
    """None for all. Losses and notices always show, as in `tail`."""
    return Filter.parse(kind=[query.kind]).kinds | {"loss", "notice"} if query.kind else None
