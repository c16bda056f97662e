"""What a browser is looking at. The same keys stand in the page's URL."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from collector.model.cores import Writer
from collector.model.filters import Filter

_Short = Annotated[str, Meta(max_length=1000)]
Count = Annotated[int, Meta(ge=0, le=1 << 53)]
#: The writers that a query chooses, by name.
Chosen = dict[str, Writer]


class Query(Struct, frozen=True):
    #: Empty for the newest run.
    run: str = ""
    tab: _Short = "log"
    core: _Short = ""
    kind: _Short = ""
    #: Plain text: a regular expression could keep the server busy for everyone.
    search: _Short = ""
    desc: Count | None = None
    stamps: Literal["", "built-in"] = ""

    def filter(self) -> Filter:
        return Filter.parse(core=[self.core] if self.core else [], kind=[self.kind] if self.kind else [])
