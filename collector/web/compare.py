"""One `ascdump diff`, kept open so that any of its tiles can be looked at. Its databases want a thread of their own."""

import asyncio
import secrets
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple, TypeVar

from collector.analysis.check import Check
from collector.analysis.diff_tiles import TiledDiff
from collector.analysis.golden.arrays import golden_candidates
from collector.analysis.golden.survey import LocatedDumps
from collector.analysis.question import Consumer
from collector.common.errors import AscdumpError
from collector.model.batch import Batch
from collector.model.filters import EVERYTHING, Filter
from collector.model.labels import Labels
from collector.output.reports.check import failed_asserts
from collector.output.reports.diff import headline
from collector.web.recording import Recording
from collector.web.scene import Absent
from collector.web.tiles import Mosaic, TilePicture

T = TypeVar("T")


class Runs(NamedTuple):
    recording: Recording
    ids: list[str]


class Compared:
    def __init__(self, labels: Labels, chosen: Filter, a: Runs, b: Runs | Path) -> None:
        self._labels, self._chosen, self._a, self._b = labels, chosen, a, b
        self._thread, self._resources = ThreadPoolExecutor(1), ExitStack()
        self._made_of = self._inputs()
        self._boards: dict[int, Mosaic] = {}
        self._latest: TilePicture | None = None
        self._is_closed = False
        #: The result, with a map for each desc.
        self.summary = asyncio.create_task(self._compare())

    def is_outdated(self) -> bool:
        return self._inputs() != self._made_of

    def close(self) -> None:
        """Whoever waits for the summary still gets it."""

        def release(summary: asyncio.Task[dict[str, object]]) -> None:
            self._is_closed, _ = True, summary.cancelled() or summary.exception()
            self._thread.submit(self._resources.close)
            self._thread.shutdown(wait=False)

        self.summary.add_done_callback(release)

    async def about(self, desc: int, name: str, cell: int | None, question: Callable[[TilePicture], T]) -> T:
        def answer() -> T:
            if not (tile := desc in self._boards and self._boards[desc].find(name, cell)):
                raise Absent("this comparison has no such tile")
            if not self._latest or self._latest.tile is not tile.tile:
                self._latest = TilePicture(tile, *self._diff.look_at(tile.tile))
            return question(self._latest)

        await asyncio.shield(self.summary)
        if self._is_closed:
            raise Absent("this comparison has given way to a newer one; compare again")
        return await self._on_thread(answer)

    def _inputs(self) -> list[object]:
        if not isinstance(self._b, Path):
            return [self._a.recording.records, self._b.recording.records]
        files = golden_candidates(self._b) if self._b.is_dir() else [self._b]
        return [self._a.recording.records, *((it, it.stat().st_mtime_ns) for it in files if it.exists())]

    async def _compare(self) -> dict[str, object]:
        reference, self._diff = await self._on_thread(self._open)
        warnings = await self._feed("A", self._a, self._diff)
        if isinstance(self._b, Runs) and not isinstance(reference, Path):
            warnings += await self._feed("B", self._b, reference)
        return await self._on_thread(self._summarise, warnings)

    def _open(self) -> tuple[LocatedDumps | Path, TiledDiff]:
        enter = self._resources.enter_context
        reference = self._b if isinstance(self._b, Path) else enter(LocatedDumps(self._labels, self._chosen))
        return reference, enter(TiledDiff(self._labels, self._chosen, reference))

    async def _feed(self, side: str, runs: Runs, dumps: Consumer) -> list[str]:
        """Returns warnings."""
        asserts = Check(self._labels, EVERYTHING)

        def add(packed: bytes) -> None:
            asserts.add(batch := Batch.loads(packed))
            dumps.add(batch)

        async for packed in runs.recording.packed(runs.ids):
            await self._on_thread(add, packed)
        cut = [] if runs.recording.is_whole else [f"the start of {side} is no longer kept here; 'ascdump diff' has it"]
        return failed_asserts(asserts.result(), side) + cut + ([runs.recording.error] if runs.recording.error else [])

    def _summarise(self, warnings: list[str]) -> dict[str, object]:
        if not self._diff.descs() and isinstance(self._b, Path):
            raise AscdumpError("this run has no tensor, with its bytes, to compare")
        result = self._diff.result()
        if not result["descs"]:
            raise AscdumpError("; ".join(["there is no tensor to compare", *result["warnings"][:1]]))
        self._boards = {it["desc"]: Mosaic(it, self._diff.tiles(it["desc"])) for it in result["descs"]}
        return {
            "records": self._made_of[0],
            "made": secrets.token_hex(4),
            "equal": result["equal"],
            "headline": headline(result, self._labels),
            "desc": (result["first"] or result["descs"][0])["desc"],
            "golden": result["golden"],
            "warnings": warnings + result["warnings"],
            "descs": [
                {
                    **{key: it.get(key) for key in ("desc", "compared", "different")},
                    "title": self._labels.describe(it["desc"], "tensor", it),
                    **self._boards[it["desc"]].panel(),
                }
                for it in result["descs"]
            ],
        }

    async def _on_thread(self, work: Callable[..., T], *arguments: object) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work, *arguments)
