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


def _follow_readings(planner: dict[str, Any]) -> None:
    """A scalar stream's planner knew of one lap, and of its re-send as ring positions."""
    old, length = dict(planner), planner["ring_length"]
    for name in old.keys() - {"type", "ring_length", "offset", "laps", "resends", "seen_size", "crossings"}:
        del planner[name]
    start, past = old["lap_start"], old.get("past", [])
    if old.get("adrift") or (old.get("was_adrift") and not old.get("resends")):
        several_writers, has_warned = old.get("several_writers", False), old.get("warned", False)
        planner["drift"] = {"repeats_from": length, "several_writers": several_writers, "has_warned": has_warned}
        return
    planner["paths"] = [{"start": start, "past": past, "resends": old.get("resends") if past else None}]
    planner["is_unfiltered"] = bool(past)
    if removed := old.get("removed") or old.get("cut"):
        planner["removed"] = [start + at for at in removed]
    if cut := old.get("cut"):
        planner["crossings"] = [start + cut[1]]


def _follow_appends(planner: dict[str, Any]) -> None:
    """A SIMT stream's planner remembered one stretch and one rest, and could stop within a repeat."""
    offset, rest = planner["offset"], planner.pop("shown_at", 0)
    planner["rests"] = [rest] if rest > offset else []
    planner["taken"] = [[planner.pop("taken_from", 0), planner.pop("taken_to", 0)]]
    planner["unsure_until"] = max(planner.get("unsure_until", 0), offset + planner.pop("sliding", 0))


def _from_first_release(state: dict[str, Any]) -> None:
    _part_the_formats(state)
    if planner := (state.get("decoder") or {}).get("planner"):
        (_follow_readings if planner["type"] == "scalar" else _follow_appends)(planner)


#: Each takes a state to the next version, from 1 on.
UPGRADES = (_from_first_release,)
VERSION = len(UPGRADES) + 1
