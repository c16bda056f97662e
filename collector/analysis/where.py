"""Where each core was last seen. Silence proves no hang: the core may have finished, or its output be on the way."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import compress, groupby

from typing_extensions import NotRequired, TypedDict

from collector.analysis.culprit import Onset, Trouble
from collector.analysis.gaps import DataGaps
from collector.analysis.hints import CubeDumps
from collector.analysis.nonfinite import Nonfinite, finding_in
from collector.model.batch import Batch
from collector.model.cores import MOST_BLOCKS, Writer, counted, name_numbered, name_writers
from collector.model.filters import EVERYTHING, Filter
from collector.model.labels import Labels
from collector.model.passages import Passage
from collector.model.records import Kind, Origin, Record, is_told, launched_blocks, without_head

NUMBER = re.compile(r"[-+]?(?:0[xX][0-9a-fA-F]+|\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)")
_LONGEST_LINE = 1000
#: Different asserts that are kept, of one core or block, and of all that the data does not name.
_MOST_ASSERTS, _MOST_UNNAMED_ASSERTS = 16, 256
_MOST_SPELLED_OUT = 4
_SIGHTED = frozenset({"printf", "assert", "tensor", "timestamp", "meta"})


class Sighting(TypedDict):
    core: str
    kind: Kind
    #: The line or assert without its block head, or a description of any other record.
    text: str
    #: The last line before a record that is no line.
    printed: NotRequired[str]
    block: NotRequired[int]
    launch: NotRequired[int]
    thread: NotRequired[list[int]]
    #: What tells one tensor, timestamp or assert from another.
    desc: NotRequired[int]
    file: NotRequired[str]
    line: NotRequired[int]
    n: NotRequired[int]
    time_us: NotRequired[int]
    op: NotRequired[str]
    #: How often the core printed this assert.
    times: NotRequired[int]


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
    #: Each core's first assert, and its first tensor with a NaN or an infinity that is a finding.
    asserts: list[Sighting]
    nonfinite: list[Sighting]
    #: Those whose text differs from that of their core's first.
    later_asserts: list[Sighting]
    #: The first NaN of each core whose first was an infinity.
    later_nans: list[Sighting]
    #: Odd ones first.
    groups: list[Group]
    #: Blocks that were launched and wrote nothing though most did, such as `aiv block 17 of 75`.
    silent: list[str]
    #: The last record that names no core and no block. It may be the host's, so it is in no group.
    unnamed: list[Sighting]
    warnings: list[str]


class ListedFinding(TypedDict):
    """One line of a list of asserts or NaNs."""

    first: Sighting
    #: Other cores that say the same.
    likewise: list[Sighting]
    #: Where too many differ to be spelled out: each further core, and the numbers in which its text differs.
    numbers: list[tuple[str, str]]


@dataclass
class _CoreState:
    writer: Writer
    last: Record
    #: The latest line that is not blank, and what the core has printed since its last newline.
    line: str = ""
    unfinished: str = ""
    #: By text: the first such assert, and how often it came.
    asserts: dict[str, Record] = field(default_factory=dict)
    times: Counter[str] = field(default_factory=Counter)
    unlisted_asserts: int = 0
    #: In the order in which they came.
    onsets: dict[Trouble, Onset] = field(default_factory=dict)
    records: int = 0
    #: How many tensors it has dumped, in all and in `launch`.
    dumps: int = 0
    launch: int | None = None
    dumps_in_launch: int = 0
    is_whole: bool = True
    #: Doubtful records follow `last`, so the core may have got further.
    ends_in_doubt: bool = False

    def add_problems(self, records: list[Record], origin: Origin, labels: Labels) -> None:
        for record in records:
            if record["kind"] not in ("tensor", "assert"):
                continue
            if record.get("launch") != self.launch:
                self.launch, self.dumps_in_launch = record.get("launch"), 0
            if record["kind"] == "assert":
                self._add_assert(record, origin)
                self._note("assert", record, origin)
                continue
            if self._may_be_first("nan", record) and (found := finding_in(record, labels)):
                self._note(found.kind, record, origin, found)
            self.dumps, self.dumps_in_launch = self.dumps + 1, self.dumps_in_launch + 1

    def count_dumps(self, launch: int | None, count: int) -> None:
        """For those that have no problem."""
        before = self.dumps_in_launch if launch == self.launch else 0
        self.launch, self.dumps, self.dumps_in_launch = launch, self.dumps + count, before + count

    def _may_be_first(self, kind: Trouble, record: Record) -> bool:
        """A console prints a core at a time, so the launches of a block that changes core come in any order."""
        if kind not in self.onsets:
            return True
        return not self.writer.is_core and record.get("launch", math.inf) < self.onsets[kind].record.get("launch", 0)

    def _note(self, kind: Trouble, record: Record, origin: Origin, found: Nonfinite | None = None) -> None:
        if self._may_be_first(kind, record):
            dumps, values = self.dumps if self.is_whole else None, found.nan or found.inf if found else 0
            self.onsets[kind] = Onset(
                kind, self.writer, _kept(record, origin, found), dumps, self.dumps_in_launch, values
            )

    def _add_assert(self, record: Record, origin: Origin) -> None:
        text = without_head(record["text"]).strip()
        if text in self.asserts or len(self.asserts) < (
            _MOST_UNNAMED_ASSERTS if self.writer.is_nobody else _MOST_ASSERTS
        ):
            self.asserts.setdefault(text, _kept(record, origin))
            self.times[text] += 1
        else:
            self.unlisted_asserts += 1

    def add_text(self, texts_backwards: Iterable[str]) -> None:
        """From the end, and only as far back as the last line that is not blank."""
        parts, has_words = [], False
        for text in texts_backwards:
            if has_words and text.endswith("\n"):
                break
            parts.append(without_head(text))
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
        self._gaps, self._cube_dumps = DataGaps(chosen), CubeDumps(labels)
        #: By core type: the blocks that wrote, and how many the latest line says were launched.
        self._blocks: defaultdict[str, set[int]] = defaultdict(set)
        self._launched: dict[str, int] = {}
        #: Whether each core was seen from its first record on.
        self._whole: dict[Writer, bool] = {}

    def add(self, batch: Batch) -> None:
        self._gaps.add(batch)
        self._cube_dumps.add(batch)
        is_plain = not self._chosen.narrows_runs and batch.kinds <= _SIGHTED and not batch.doubtful
        for writer, records, passage in (batch if is_plain else batch.expanded()).parts_by_writer:
            if writer.is_core and writer.key not in self._whole:
                self._whole[writer.key] = not records[0].get("n")
            ends_in_doubt = "doubtful" in records[-1]
            if not is_plain:
                records = [
                    record
                    for record in records
                    if "doubtful" not in record and record["kind"] in _SIGHTED and self._chosen.matches(record)
                ]
            if records:
                self._add(writer, records, batch)
            if passage:
                self._add_passage(writer, passage)
            if (records or ends_in_doubt) and (state := self._cores.get(writer.key)):
                state.ends_in_doubt = ends_in_doubt

    def _add(self, writer: Writer, records: list[Record], batch: Batch) -> None:
        if not (state := self._cores.get(writer.key)):
            state = self._cores[writer.key] = _CoreState(
                writer, records[-1], is_whole=self._whole.get(writer.key, True)
            )
        state.writer, state.records = writer, state.records + len(records)
        state.last = _kept(records[-1], batch.origin, finding_in(records[-1], self._labels))
        state.add_text(it["text"] for it in reversed(records) if it["kind"] == "printf")
        if "assert" in batch.kinds or batch.nonfinite:
            state.add_problems(records, batch.origin, self._labels)
        elif "tensor" in batch.kinds:
            for launch, dumps in groupby([it.get("launch") for it in records if it["kind"] == "tensor"]):
                state.count_dumps(launch, len(list(dumps)))
        blocks = self._blocks[writer.core_type]
        if len(blocks) < MOST_BLOCKS:
            blocks.update({record["block_idx"] for record in records if "block_idx" in record})
        if "block_idx" in state.last and (launched := launched_blocks(it.get("text", "") for it in reversed(records))):
            self._launched[writer.core_type] = launched

    def _add_passage(self, writer: Writer, passage: Passage) -> None:
        state = self._cores[writer.key]
        state.add_text(passage.texts_backwards())
        if passage.packed.tensors:
            state.count_dumps(passage.launch, passage.packed.tensors)
        if passage.has_heads and (launched := launched_blocks(passage.texts_backwards())):
            self._launched[writer.core_type] = launched

    def note_time(self, core: Writer, time_us: int) -> None:
        """When the core last wrote, for records that do not say when they were collected."""
        if state := self._cores.get(core.key):
            state.last["time_us"] = time_us

    def onsets(self) -> list[Onset]:
        states = sorted(self._cores.values(), key=lambda state: state.writer)
        return [it._replace(writer=state.writer) for state in states for it in state.onsets.values()]

    def written(self) -> int:
        """How many records its cores and blocks have written, as far as their last."""
        return sum(
            it.last.get("n", 0) + 1 if it.writer.is_core else it.records
            for it in self._cores.values()
            if not it.writer.is_nobody
        )

    def result(self) -> WhereResult:
        states = sorted(self._cores.values(), key=lambda state: state.writer)
        groups_of: defaultdict[tuple[object, ...], list[_CoreState]] = defaultdict(list)
        for state in states:
            if not state.writer.is_nobody:
                groups_of[_likeness(state)].append(state)
        largest: Counter[str] = Counter()
        for members in groups_of.values():
            largest |= _core_types(members)
        groups = [self._group(members, largest) for members in groups_of.values()]
        asserts = [self._asserts(state) for state in states if state.asserts]
        tensors = ((state, [it for it in state.onsets.values() if it.kind != "assert"]) for state in states)
        nonfinite = [[self._sighting(state.writer, it.record) for it in onsets] for state, onsets in tensors if onsets]
        warnings = self._gaps.warnings() + list(self._cube_dumps.hints().values())
        if unlisted := sum(state.unlisted_asserts for state in states):
            warnings.append(f"{counted(unlisted, 'more assert')} with other texts left out; tail --kind assert has all")
        return {
            "asserts": [first for first, *_ in asserts],
            "later_asserts": [sighting for _, *later in asserts for sighting in later],
            "nonfinite": [first for first, *_ in nonfinite],
            "later_nans": [sighting for _, *later in nonfinite for sighting in later],
            "groups": sorted(groups, key=lambda group: (not group["odd"], group["count"])),
            "silent": list(self._silent()),
            "unnamed": [self._sighting(it.writer, it.last, it.line) for it in states if it.writer.is_nobody],
            "warnings": warnings,
        }

    def _asserts(self, state: _CoreState) -> list[Sighting]:
        return [self._sighting(state.writer, it) | {"times": state.times[text]} for text, it in state.asserts.items()]

    def _silent(self) -> Iterator[str]:
        """Where most blocks are silent, the kernel prints from chosen ones only. A filter may hide the rest too."""
        if replace(self._chosen, no_host_lines=False).narrows_runs:
            return
        for core_type, launched in sorted(self._launched.items()):
            seen = self._blocks[core_type]
            if launched < 2 * len(seen) and (silent := [block for block in range(launched) if block not in seen]):
                yield f"{core_type} {name_numbered('block', silent)} of {launched}"

    def _group(self, states: list[_CoreState], largest: Counter[str]) -> Group:
        members = [self._sighting(state.writer, state.last, state.line) for state in states]
        [((text, printed), agreeing)] = Counter(map(words_of, members)).most_common(1)
        most_agree = agreeing > 1 and len(members) - agreeing <= max(1, len(members) // 4)
        sure = [not state.ends_in_doubt for state in states]
        group: Group = {
            "cores": name_writers(state.writer for state in states),
            "count": len(members),
            "odd": any(sure) and any(count < largest[core_type] for core_type, count in _core_types(states).items()),
            "kind": members[0]["kind"],
            "text": text,
            "varies": agreeing < len(members),
            "exceptions": [it for it in compress(members, sure) if most_agree and words_of(it) != (text, printed)],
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
        for name in ("thread", "launch", "desc", "file", "line", "n", "time_us", "op"):
            if name in record and is_told(record, name):
                sighting[name] = record[name]
        return sighting

    def _describe(self, record: Record) -> str:
        if "desc" not in record:
            return without_head(record.get("text", "the start of a launch")).strip()
        text = self._labels.describe(record["desc"], record["kind"], record)
        text = text if is_told(record, "desc") else f"a tensor {text}"
        if found := finding_in(record, self._labels):
            text += f" with {found.nan} NaN and {found.inf} Inf in {record['count']} values"
        return text


def findings(sightings: Iterable[Sighting]) -> list[ListedFinding]:
    """The rarest first, as it is the likely cause of the rest. Asserts are alike only if their numbers are too."""
    places: defaultdict[object, defaultdict[str, list[Sighting]]] = defaultdict(lambda: defaultdict(list))
    for it in sightings:
        text = it["text"] if it["kind"] == "assert" else ""
        places[it.get("desc"), it.get("file"), it.get("line"), NUMBER.sub("#", text)][text].append(it)
    found: list[ListedFinding] = []
    for by_text in sorted(places.values(), key=lambda by_text: sum(map(len, by_text.values()))):
        variants = sorted(by_text.values(), key=len)
        differing = [len(set(column)) > 1 for column in zip(*map(NUMBER.findall, by_text), strict=False)]
        found += [{"first": first, "likewise": rest, "numbers": []} for first, *rest in variants[:_MOST_SPELLED_OUT]]
        found[-1]["numbers"] = [
            (it["core"], " ".join(compress(NUMBER.findall(it["text"]), differing)))
            for variant in variants[_MOST_SPELLED_OUT:]
            for it in variant
        ]
    return found


def _kept(record: Record, origin: Origin, found: Nonfinite | None = None) -> Record:
    """Without its bytes, so a tensor's statistics are cut down to what was `found`."""
    kept = record.copy()
    if (time_us := record.get("poll_us", origin.get("time_us"))) is not None:  # a backlog is collected long after
        kept["time_us"] = time_us
    kept.pop("data", None)
    kept.pop("neg_inf", None)
    if "stats" in kept:
        kept["stats"] = {"nan": found.nan, "inf": found.inf, "zero": 0} if found else {"nan": 0, "inf": 0, "zero": 0}
    return kept


def words_of(sighting: Sighting) -> tuple[str, str | None]:
    return sighting["text"], sighting.get("printed")


def _likeness(state: _CoreState) -> tuple[object, ...]:
    last = state.last
    return last["kind"], *map(last.get, ("op", "desc", "file", "line")), NUMBER.sub("#", state.line)


def _core_types(states: list[_CoreState]) -> Counter[str]:
    return Counter(state.writer.core_type for state in states)
