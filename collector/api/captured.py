"""The kernel output that each test of a session adds to the dump folders.

A runtime takes its folder once, when it starts. A child process therefore writes to its own test's folder, while the
test process goes on appending to the files that an earlier test began.
"""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from collector.api.snapshot import Snapshot
from collector.model.batch import Batch
from collector.model.cores import run_of, writer_of
from collector.reading.reader import Files
from collector.sources.offline import Input, list_inputs

#: The runtime empties the rings every 200 ms, and not when a stream is synchronised.
_POLL_S, _MOST_POLLS = 0.3, 30


class Captured:
    """`since` is when the session began: a folder that was last written before is no test's."""

    def __init__(self, roots: list[Path], since: float) -> None:
        self._roots = roots
        self._sizes = {it.path: it.size for it in self._inputs() if it.path.stat().st_mtime < since}
        #: How many records of each writer were there before this test.
        self._counts: Counter[object] = Counter()
        self._latest: tuple[list[Input], _Added, Snapshot] | None = None

    def begin_test(self) -> None:
        self.snapshot()
        assert self._latest
        inputs, added, _ = self._latest
        self._sizes |= {it.path: it.size for it in inputs}
        self._counts |= added.counts
        self._latest = None

    def snapshot(self) -> Snapshot:
        """What has been added since `begin_test`."""
        inputs = self._settled_inputs()
        changed = {it.path.parent for it in inputs if self._sizes.get(it.path) != it.size}
        inputs = [it for it in inputs if it.path.parent in changed]
        if not self._latest or self._latest[0] != inputs:
            self._latest = inputs, (added := _Added(inputs, self._counts.copy())), Snapshot(added)
        return self._latest[2]

    def _inputs(self) -> list[Input]:
        return [it for root in self._roots if root.is_dir() for it in list_inputs([root])]

    def _settled_inputs(self) -> list[Input]:
        inputs = self._inputs()
        for _ in range(_MOST_POLLS if _has_runtime() else 0):
            time.sleep(_POLL_S)
            if inputs == (inputs := self._inputs()):
                break
        return inputs


def _has_runtime() -> bool:
    with suppress(OSError):
        return b"/libruntime.so" in Path("/proc/self/maps").read_bytes()
    return False


class _Added(Files):
    """A stream file can be decoded only from its start, so the records that were there `before` are counted off."""

    def __init__(self, inputs: list[Input], before: Counter[object]) -> None:
        super().__init__([])
        self.name, self._inputs, self._before = "the test's output", inputs, before
        self.why_empty = (
            "did its kernels print? If the NPU starts before the first test does, set ASCEND_DUMP_PATH before pytest"
        )
        self.counts: Counter[object] = Counter()

    def inputs(self) -> list[Input]:
        return self._inputs

    def __iter__(self) -> Iterator[Batch]:
        for origin, records in super().__iter__():
            added = []
            for record in records:
                # A loss at a file's end may be gone once the rest has come, so it must not count as a record.
                own = (record["reason"], record.get("text")) if record["kind"] in ("loss", "notice") else None
                self.counts[key := (run_of(origin), writer_of(record, origin.get("device", -1)).key, own)] += 1
                if self.counts[key] > self._before[key]:
                    added.append(record)
            if added:
                yield Batch(origin, added)
