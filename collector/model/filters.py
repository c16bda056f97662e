"""Choosing records, the same way in every command."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from typing import NamedTuple, get_args

from collector.common.errors import AscdumpError
from collector.model.batch import Batch
from collector.model.cores import Writer, block_of, writer_of
from collector.model.labels import Labels
from collector.model.records import CoreType, Kind, Origin, Record


class CoreRange(NamedTuple):
    core_type: str | None
    #: None for every core or block of the type.
    ids: range | None
    #: Whether they are the numbers of blocks, for writers that name no core.
    of_blocks: bool = False

    def holds(self, writer: Writer) -> bool:
        number = writer.block if self.of_blocks else writer.core_id
        return self.core_type in (None, writer.core_type) and (self.ids is None or number in self.ids)


@dataclass(frozen=True)
class Filter:
    """A record must pass every test that is set, and passes one by matching any of its values.

    Losses and notices pass the tests on content (kind, desc, launch, pattern), since what was lost might have matched.
    So they do those on a core or block that they do not name.
    """

    hosts: tuple[str, ...] = ()
    runs: tuple[str, ...] = ()
    cores: tuple[CoreRange, ...] = ()
    kinds: frozenset[str] = frozenset()
    descs: tuple[range, ...] = ()
    pattern: re.Pattern[str] | None = None
    blocks: tuple[range, ...] = ()
    no_host_lines: bool = False
    ranks: tuple[range, ...] = ()
    launches: tuple[range, ...] = ()
    #: Tensors and timestamps number their descs apart, so a desc that was chosen by name is not the other kind's.
    other_kinds: frozenset[tuple[str, int]] = frozenset()
    #: No test, but what `launches` are numbered by where the data does not tell.
    launch_pattern: re.Pattern[str] | None = None

    @classmethod
    def parse(
        cls,
        *,
        host: Sequence[str] = (),
        run: Sequence[str] = (),
        core: Sequence[str] = (),
        kind: Sequence[str] = (),
        desc: Sequence[str] = (),
        grep: str | None = None,
        block: Sequence[str] = (),
        no_host_lines: bool = False,
        rank: Sequence[str] = (),
        launch: Sequence[str] = (),
        launch_pattern: str | None = None,
        labels: Labels | None = None,
    ) -> "Filter":
        """From what a user types. Hosts and runs are shell patterns; cores, kinds and descs may be lists."""
        if unknown := set(_items(kind)) - set(get_args(Kind)):
            raise AscdumpError(f"{min(unknown)!r} is no kind of record: choose from {', '.join(get_args(Kind))}")
        try:
            pattern = None if grep is None else re.compile(grep)
        except re.error as error:
            raise AscdumpError(f"{grep!r} is no regular expression ({error}): put \\ before special signs") from None
        cores = tuple(found for text in core for found in _cores(text))
        descs, other_kinds = _descs(_items(desc), labels := labels or Labels())
        runs = tuple(pattern for name in run for pattern in _generations(name))
        blocks = tuple(_numbers(item, "block", "2 or 0-7") for item in _items(block))
        ranks = tuple(_numbers(item, "rank", "13 or 0-7") for item in _items(rank))
        launches = tuple(_numbers(item, "launch", "37 or 30-40") for item in _items(launch))
        numbering = labels.launch if launch_pattern is None else launch_pattern
        within_runs = cores, frozenset(_items(kind)), descs, pattern, blocks, no_host_lines
        return cls(tuple(host), runs, *within_runs, ranks, launches, other_kinds, _launch_pattern(numbering))

    @cached_property
    def narrows_runs(self) -> bool:
        """Whether it leaves out a part of a run."""
        return self != Filter(self.hosts, self.runs, ranks=self.ranks, launch_pattern=self.launch_pattern)

    def matches(self, record: Record) -> bool:
        """For a record of a run that matches."""
        return self.matches_core(record) and self.matches_content(record)

    def select(self, origin: Origin, records: list[Record]) -> list[Record]:
        if not self.matches_origin(origin):
            return []
        return list(filter(self.matches, records)) if self.narrows_runs else records

    def narrow(self, batch: Batch) -> Batch:
        is_whole = not self.narrows_runs and self.matches_origin(batch.origin)
        return batch if is_whole else batch.narrowed(self.select(*batch))

    def matches_origin(self, origin: Origin) -> bool:
        host, run = origin.get("host"), origin.get("run")
        if self.hosts and host is not None and not any(fnmatchcase(host, pattern) for pattern in self.hosts):
            return False
        if self.ranks and run is not None and not any(origin.get("rank", -1) in ranks for ranks in self.ranks):
            return False
        # A run is a path, and any whole parts of it will do: `myjob` finds `myjob/rank-0/printf/20260101120000`.
        return not (self.runs and run) or any(fnmatchcase(f"/{run}/", f"*/{it.strip('/')}/*") for it in self.runs)

    def matches_core(self, record: Record) -> bool:
        if self.no_host_lines and record["kind"] == "printf" and "core_id" not in record and "block_idx" not in record:
            return False
        if not (self.cores or self.blocks):
            return True
        writer, block = writer_of(record), block_of(record)
        if record["kind"] in ("loss", "notice"):
            return (writer.is_nobody or self.matches_writer(writer)) and self._has_block(record.get("block_idx"))
        return self.matches_writer(writer) and self._has_block(block)

    def matches_writer(self, writer: Writer) -> bool:
        return not self.cores or any(cores.holds(writer) for cores in self.cores)

    def _has_block(self, block: int | None) -> bool:
        return block is None or not self.blocks or any(block in blocks for blocks in self.blocks)

    def matches_content(self, record: Record) -> bool:
        if record["kind"] in ("loss", "notice"):
            return True
        if self.kinds and record["kind"] not in self.kinds:
            return False
        if self.descs and not ("desc" in record and any(record["desc"] in descs for descs in self.descs)):
            return False
        if self.other_kinds and (record["kind"], record.get("desc")) in self.other_kinds:
            return False
        if self.launches and not any(record.get("launch", -1) in launches for launches in self.launches):
            return False
        return self.pattern is None or ("text" in record and self.pattern.search(record["text"]) is not None)


EVERYTHING = Filter()


def _items(texts: Iterable[str]) -> list[str]:
    return [item.strip() for text in texts for item in text.split(",")]


def _descs(items: list[str], labels: Labels) -> tuple[tuple[range, ...], frozenset[tuple[str, int]]]:
    named = {found for item in items for found in labels.descs_named(item)}
    examples = "7, 0x30 or 100-110, or as a name from --labels"
    numbers = [_numbers(item, "desc", examples) for item in items if not labels.descs_named(item)]
    only_named = sorted({desc for _, desc in named if not any(desc in it for it in numbers)})
    other_kinds = {(kind, desc) for kind in ("tensor", "timestamp") for desc in only_named} - named
    return (*numbers, *(range(desc, desc + 1) for desc in only_named)), frozenset(other_kinds)


def _launch_pattern(text: str | None) -> re.Pattern[str] | None:
    try:
        pattern = None if text is None else re.compile(text)
    except re.error as error:
        raise AscdumpError(f"the launch pattern '{text}' is no regular expression ({error})") from None
    if pattern and not pattern.groups:
        raise AscdumpError(rf"the launch pattern '{text}' has no group for the number; write it as in 'step (\d+)'")
    return pattern


def _generations(run: str) -> tuple[str, ...]:
    """`myjob` also finds `myjob#2`, which the job may become when run again. `myjob#1` is the first alone."""
    name = run.strip("/")
    return (name.removesuffix("#1"),) if name.endswith("#1") else (name, f"{name}#[0-9]*")


def _cores(text: str) -> Iterable[CoreRange]:
    """In `aiv:0-7,12`, the type holds for what follows it. A writer's name, such as `aiv block 1`, will do too."""
    core_type, of_blocks = None, False
    for item in _items([text.lower()]):
        words = re.split(r"[: ]+", item)
        if words[0] in (*get_args(CoreType), "block"):
            core_type = None if words[0] == "block" else words.pop(0)
            of_blocks = words[:1] == ["block"]
            if not words:
                yield CoreRange(core_type, None)
                continue
            item = " ".join(words[of_blocks:])
        yield CoreRange(core_type, _numbers(item, "core", "aiv:0-7, aic or 17"), of_blocks)


def _numbers(text: str, what: str, examples: str) -> range:
    """`5-` is 5 and all after it."""
    try:
        ends = [int(end, 16 if "x" in end.lower() else 10) for end in text.removesuffix("-").split("-")]
    except ValueError:
        ends = []
    ends += [1 << 62] * text.endswith("-")
    if len(ends) not in (1, 2) or ends[0] > ends[-1]:
        raise AscdumpError(f"{text!r} is no {what} or range of them: write it as in {examples}")
    return range(ends[0], ends[-1] + 1)
