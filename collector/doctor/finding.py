"""What a check says."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    #: A note is something that could not be checked, or that matters only to some routes.
    level: Literal["ok", "note", "problem"]
    text: str
    remedy: str = ""
