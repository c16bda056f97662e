"""Where each core was last seen. Silence proves no hang: the core may have finished, or its output be on the way."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from typing_extensions import NotRequired, TypedDict

from collector.analysis.gaps import Gaps
from collector.model.batch import Batch
from collector.model.cores import MOST_BLOCKS, Writer, name_numbers, name_writers
from collector.model.filters import EVERYTHING, Filter
from collector.model.labels import Labels
from collector.model.records import BLOCK_HEAD, Kind, Origin, Record, is_nonfinite, launched_blocks

_NUMBER = re.compile(r"[-+]?(?:0[xX][0-9a-fA-F]+|\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)")
_LONGEST_LINE = 1000
_SIGHTED = frozenset({"printf", "assert", "tensor", "timestamp", "meta"})


class Sighting(TypedDict):
    core: str
    kind: Kind
    #: The line or assert without its block head, or a description of any other record.
    text: str
    #: The last line before a record that is no line.
    printed: NotRequired[str]
    block: NotRequired[int]
    thread: NotRequired[list[int]]
    #: What tells one tensor, timestamp or assert from another.
    desc: NotRequired[int]
    file: NotRequired[str]
    line: NotRequired[int]
    n: NotRequired[int]
    time_us: NotRequired[int]


class Group(TypedDict):
    """Cores whose last records are alike."""

    cores: str
    count: int
    #: Whether more cores of the same type were last seen somewhere else.
    odd: bool
    kind: Kind
    #: The commonest text. `varies` tells whether the numbers in it, or in `printed`, differ between cores.
    text: str
    varies: bool
    #: The few cores whose numbers differ, where most agree.
    exceptions: list[Sighting]
    printed: NotRequired[str]
    #: When the latest of these cores was seen.
    time_us: NotRequired[int]
    members: list[Sighting]


class WhereResult(TypedDict):
    #: Each core's first assert, and its first tensor with a NaN or an infinity.
    asserts: list[Sighting]
    nonfinite: list[Sighting]
    #: Odd ones first.
    groups: list[Group]
    #: Blocks that were launched and wrote nothing though most did, such as `aiv block 17 of 75`.
    silent: list[str]
    warnings: list[str]


@dataclass
class _CoreState:
    writer: Writer
    last: Record
    #: The latest line that is not blank, and what the core has printed since its last newline.
    line: str = ""
    unfinished: str = ""
    first_assert: Record | None = None
    first_nonfinite: Record | None = None

    def add(self, writer: Writer, records: list[Record], origin: Origin) -> None:
        self.writer, self.last = writer, _kept(records[-1], origin)
        self._add_text([record["text"] for record in records if record["kind"] == "printf"])
        for record in [record for record in records if record["kind"] in ("assert", "tensor")]:
            if record["kind"] == "assert":
                self.first_assert = self.first_assert or _kept(record, origin)
            elif is_nonfinite(record):
                self.first_nonfinite = self.first_nonfinite or _kept(record, origin)

    def _add_text(self, texts: list[str]) -> None:
        """From the end, and only as far back as the last line that is not blank."""
        parts, has_words = [], False
        for text in reversed(texts):
            if has_words and text.endswith("\n"):
                break
            parts.append(BLOCK_HEAD.sub("", text))
            has_words = has_words or bool(parts[-1].strip())
        else:
            parts.append(self.unfinished)
        lines = "".join(reversed(parts)).split("\n")
        self.unfinished = lines[-1][-_LONGEST_LINE:]
        self.line = next((line for line in reversed(lines) if line.strip()), self.line)[-_LONGEST_LINE:]


class Where:
    """Takes the records of one run, in bounded memory."""

    def __init__(self, labels: Labels, chosen: Filter = EVERYTHING) -> None:
        self._labels, self._chosen = labels, chosen
        self._cores: dict[Writer, _CoreState] = {}
        self._gaps = Gaps(chosen)
        #: By core type: the blocks that wrote, and how many the latest line says were launched.
        self._blocks: defaultdict[str, set[int]] = defaultdict(set)
        self._launched: dict[str, int] = {}

    def add(self, batch: Batch) -> None:
        self._gaps.add(batch)
        for writer, records in batch.by_writer.items():
            if records := [it for it in self._chosen.select({}, records) if it["kind"] in _SIGHTED]:
                self._cores.setdefault(writer.key, _CoreState(writer, records[-1])).add(writer, records, batch.origin)
                blocks = {record["block_idx"] for record in records if "block_idx" in record}
                self._blocks[writer.core_type].update(min(block, MOST_BLOCKS) for block in blocks)
                if blocks and (launched := next(filter(None, map(launched_blocks, reversed(records))), None)):
                    self._launched[writer.core_type] = launched

    def note_time(self, core: Writer, time_us: int) -> None:
        """When the core last wrote, for records that do not say when they were collected."""
        if state := self._cores.get(core.key):
            state.last["time_us"] = time_us

    def result(self) -> WhereResult:
        states = sorted(self._cores.values(), key=lambda state: state.writer)
        groups_of: defaultdict[tuple[object, ...], list[_CoreState]] = defaultdict(list)
        for state in states:
            groups_of[_likeness(state)].append(state)
        largest: Counter[str] = Counter()
        for members in groups_of.values():
            largest |= _core_types(members)
        groups = [self._group(members, largest) for members in groups_of.values()]
        return {
            "asserts": [self._sighting(state.writer, state.first_assert) for state in states if state.first_assert],
            "nonfinite": [
                self._sighting(state.writer, state.first_nonfinite) for state in states if state.first_nonfinite
            ],
            "groups": sorted(groups, key=lambda group: (not group["odd"], group["count"])),
            # A block that the filters hide is not silent.
            "silent": [] if self._chosen.narrows_runs else list(self._silent()),
            "warnings": self._gaps.warnings(),
        }

    def _silent(self) -> Iterator[str]:
        """Where most blocks are silent, the kernel prints from chosen ones only."""
        for core_type, launched in sorted(self._launched.items()):
            seen = self._blocks[core_type]
            if launched < 2 * len(seen) and (silent := [block for block in range(launched) if block not in seen]):
                yield f"{core_type} block{'s' * (len(silent) > 1)} {name_numbers(silent)} of {launched}"

    def _group(self, states: list[_CoreState], largest: Counter[str]) -> Group:
        members = [self._sighting(state.writer, state.last, state.line) for state in states]
        [((text, printed), agreeing)] = Counter(map(words_of, members)).most_common(1)
        most_agree = agreeing > 1 and len(members) - agreeing <= max(1, len(members) // 4)
        group: Group = {
            "cores": name_writers(state.writer for state in states),
            "count": len(members),
            "odd": any(count < largest[core_type] for core_type, count in _core_types(states).items()),
            "kind": members[0]["kind"],
            "text": text,
            "varies": agreeing < len(members),
            "exceptions": [member for member in members if most_agree and words_of(member) != (text, printed)],
            "members": members,
        }
        if printed:
            group["printed"] = printed
        if times := [member["time_us"] for member in members if "time_us" in member]:
            group["time_us"] = max(times)
        return group

    def _sighting(self, writer: Writer, record: Record, line: str = "") -> Sighting:
        text = line if record["kind"] == "printf" else self._describe(record)
        sighting: Sighting = {"core": str(writer), "kind": record["kind"], "text": text}
        if line and record["kind"] != "printf":
            sighting["printed"] = line
        if "block_idx" in record:
            sighting["block"] = record["block_idx"]
        for field in ("thread", "desc", "file", "line", "n", "time_us"):
            if field in record:
                sighting[field] = record[field]
        return sighting

    def _describe(self, record: Record) -> str:
        if "desc" not in record:
            return BLOCK_HEAD.sub("", record.get("text", "the start of a launch")).strip()
        text = self._labels.describe(record["desc"], record["kind"])
        if is_nonfinite(record):
            stats = record["stats"]
            text += f" with {stats['nan']} NaN and {stats['inf']} Inf in {record['count']} values"
        return text


def alike(sightings: Iterable[Sighting]) -> list[list[Sighting]]:
    """Those of each assert or desc together. The rarest comes first, as it is the likely cause of the rest."""
    places = defaultdict(list)
    for sighting in sightings:
        places[sighting.get("desc"), sighting.get("file"), sighting.get("line")].append(sighting)
    return sorted(places.values(), key=len)


def _kept(record: Record, origin: Origin) -> Record:
    kept = record | {"time_us": origin["time_us"]} if "time_us" in origin else record.copy()
    kept.pop("data", None)
    return kept


def words_of(sighting: Sighting) -> tuple[str, str | None]:
    return sighting["text"], sighting.get("printed")


def _likeness(state: _CoreState) -> tuple[object, ...]:
    last = state.last
    return last["kind"], last.get("desc"), last.get("file"), last.get("line"), _NUMBER.sub("#", state.line)


def _core_types(states: list[_CoreState]) -> Counter[str]:
    return Counter(state.writer.core_type for state in states)
