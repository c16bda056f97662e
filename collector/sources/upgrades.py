"""Brings the cursors of earlier releases to today's form.

An upgrade changes a state in place, as plain maps and lists, so that it does not depend on today's structs. A field
at its default is absent. Add upgrades, each with a store migration so that older releases keep out; never edit one
that was released.
"""

from typing import Any


def _part_the_formats(state: dict[str, Any]) -> None:
    """Operator dumps and extracts were modes of the linear and the ring decoder."""
    decoder = state.get("decoder") or {}
    if decoder.pop("in_operator_dump", False):
        decoder["type"] = "operator"
    if "sender" in state and decoder.get("consuming"):
        decoder["type"] = "extracts"


#: Each takes a state to the next version, from 1 on.
UPGRADES = (_part_the_formats,)
VERSION = len(UPGRADES) + 1
