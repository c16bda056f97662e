"""A run's dumps as a table of numbers: enough to list its descs, chart one of them, and name each dump."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from collector.analysis.arrange import label_for
from collector.analysis.nonfinite import finding_in
from collector.common.errors import AscdumpError
from collector.model.batch import Batch
from collector.model.cores import Writer
from collector.model.labels import Labels
from collector.model.passages import Passage
from collector.model.records import Record
from collector.tensors.values import Array
from collector.web.query import Chosen, Query, RecordId, record_id
from collector.web.shelf import counter_of

_MOST_DESCS, _MOST_FORMS = 500, 3
_MOST_DUMPS, _MOST_POINTS = 1 << 19, 2000
_DESC, _WRITER, _N, _LAUNCH, _STATE, _MIN, _MAX, _MEAN = range(_COLUMNS := 8)
_STATES = ("", "finding", "doubtful")
_FINDING, _DOUBTFUL = 1, 2


class Tensors:
    """Takes the records of one run and device. When the table is full, its older half goes."""

    def __init__(self, labels: Labels) -> None:
        self._labels = labels
        self._table = np.empty((64, _COLUMNS))
        self._length = self._dropped = self._unlisted = 0
        self._writers: dict[Writer, int] = {}
        #: For each desc: its number in the table, and a dump of each of its first few forms, without the bytes.
        self._descs: dict[int, tuple[int, dict[object, Record]]] = {}

    def add(self, batch: Batch) -> None:
        found = {id(it) for it in batch.nonfinite if finding_in(it, self._labels)}
        rows: list[tuple[float, ...]] = []
        for writer, records, passage in batch.parts if "tensor" in batch.kinds else ():
            who = self._writers.setdefault(writer, len(self._writers))
            for it in [it for it in records if it["kind"] == "tensor"]:
                stats: Mapping[str, Any] = it.get("stats", {})
                state = _DOUBTFUL if "doubtful" in it else _FINDING if id(it) in found else 0
                figures = stats.get("min", math.nan), stats.get("max", math.nan), stats.get("mean", math.nan)
                rows.append((self._number(it), who, it.get("n", -1), it.get("launch", -1), state, *figures))
            if passage and passage.figures:
                self._append(np.array(rows, np.float64))
                self._append(self._rows_of(passage, who))
                rows = []
        self._append(np.array(rows, np.float64))

    def _rows_of(self, passage: Passage, who: int) -> Array:
        figures = np.frombuffer(passage.figures).reshape(-1, 5)
        rows = np.zeros((len(figures), _COLUMNS))
        rows[:, _DESC] = np.array([self._number(*form) for form in passage.forms])[figures[:, 0].astype(np.intp)]
        rows[:, _WRITER], rows[:, _LAUNCH] = who, -1 if passage.launch is None else passage.launch
        rows[:, _N], rows[:, _MIN:] = figures[:, 1], figures[:, 2:]
        return rows

    def _number(self, tensor: Record, dumps: int = 1) -> int:
        if not (known := self._descs.get(tensor["desc"])):
            if len(self._descs) >= _MOST_DESCS:
                self._unlisted += dumps
                return _MOST_DESCS
            known = self._descs[tensor["desc"]] = len(self._descs), {}
        form = tensor["dtype"], *(tensor.get("shape") or [tensor["count"]])
        if form not in known[1] and len(known[1]) < _MOST_FORMS:
            known[1][form] = tensor | {"data": b""}
        return known[0]

    def _append(self, rows: Array) -> None:
        if not len(rows):
            return
        if self._length + len(rows) > len(self._table):
            gone = self._length // 2 if self._length + len(rows) > _MOST_DUMPS else 0
            kept, self._dropped = self._table[gone : self._length], self._dropped + gone
            self._table = np.empty((max(min(2 * len(self._table), _MOST_DUMPS), len(kept) + len(rows)), _COLUMNS))
            self._table[: len(kept)], self._length = kept, len(kept)
        self._table[self._length : self._length + len(rows)] = rows
        self._length += len(rows)

    def numbered(self, number: int) -> str | None:
        """The record of the run's dump of this number, counted from 1."""
        at = number - 1 - self._dropped
        return self._dumps(np.array([at]))[0]["record"] if 0 <= at < self._length else None

    def panel(self, query: Query, cores: Chosen, wanted: Record | None) -> dict[str, object]:
        """The descs, and the dumps of one around the one to show.

        That is the `wanted` one, or else the first with a NaN or an infinity, or else the latest.
        """
        table = self._table[: self._length]
        chosen = self._written_by(cores)
        if query.launch is not None:
            chosen &= table[:, _LAUNCH] == query.launch
        numbers, is_finding = table[:, _DESC].astype(np.intp), table[:, _STATE] == _FINDING
        dumps, findings = (np.bincount(numbers[it], minlength=_MOST_DESCS) for it in (chosen, chosen & is_finding))
        descs = {desc: number for desc, (number, _) in sorted(self._descs.items()) if dumps[number]}
        desc = wanted["desc"] if wanted else query.desc
        if not wanted and desc not in descs:
            first = numbers[chosen & is_finding][:1].tolist()
            desc = min(descs, key=lambda it: [descs[it]] != first, default=None)
        rows = table[places := np.flatnonzero(chosen & (numbers == (-1 if desc is None else descs.get(desc, -1))))]
        found = np.flatnonzero(rows[:, _STATE] == _FINDING)
        at = self._place_of(query.record, rows) if query.record else int(found[0]) if len(found) else len(rows) - 1
        # The window moves in steps, so that the chart stands still while one walks through it.
        middle = len(rows) if at is None else at - at % (_MOST_POINTS // 2) + _MOST_POINTS // 4
        start = max(0, min(middle - _MOST_POINTS // 2, len(rows) - _MOST_POINTS))
        shown = self._dumps(places[start : start + _MOST_POINTS])
        return {
            "descs": [self._entry(it, int(dumps[number]), int(findings[number])) for it, number in descs.items()],
            "unlisted": self._unlisted,
            "desc": desc,
            "with_padding": desc is not None and bool(self._labels.tensor(desc).layout),
            "partial": self._dropped > 0,
            "dumps": shown,
            "start": start,
            "total": len(rows),
            "at": None if at is None or not shown else at - start,
            "record": query.record or (shown[(at or 0) - start]["record"] if shown else None),
            "is_latest": not query.record and not len(found),
            "can_follow": not len(found),
            "asked": {"desc": query.desc, "record": query.record},
        }

    def _written_by(self, cores: Chosen) -> Array:
        is_chosen = np.array([str(writer) in cores for writer in self._writers], bool)
        return is_chosen[self._table[: self._length, _WRITER].astype(np.intp)]

    def titles(self) -> list[dict[str, object]]:
        return [{key: self._entry(it, 0, 0)[key] for key in ("desc", "title")} for it in sorted(self._descs)]

    def _place_of(self, record: str, rows: Array) -> int | None:
        with suppress(AscdumpError, IndexError):
            core, n = RecordId.parse(record)
            own = [at for writer, at in self._writers.items() if counter_of(writer) == core]
            return int(np.flatnonzero((rows[:, _N] == n) & np.isin(rows[:, _WRITER], own))[0])
        return None

    def _dumps(self, places: Array) -> list[dict[str, Any]]:
        dumps, writers = [], list(self._writers)
        for at, row in zip(places.tolist(), self._table[places].tolist(), strict=True):
            writer, state = writers[int(row[_WRITER])], _STATES[int(row[_STATE])]
            dump = {"number": at + 1 + self._dropped, "record": record_id(writer, int(row[_N])), "core": writer.name}
            figures = {"min": row[_MIN], "max": row[_MAX], "mean": row[_MEAN]} if math.isfinite(row[_MEAN]) else {}
            dumps.append({**dump, **figures, "state": state})
        return dumps

    def _entry(self, desc: int, dumps: int, nonfinite: int) -> dict[str, object]:
        examples, label = list(self._descs[desc][1].values()), self._labels.tensor(desc)
        shapes = [label_for(it, label).shape or it.get("shape") or [it["count"]] for it in examples]
        return {
            "desc": desc,
            "name": label.name,
            "dtype": examples[0]["dtype"],
            "shape": shapes[0],
            "title": self._labels.describe(desc, "tensor", examples[0]),
            "forms": list(
                dict.fromkeys(f"{it['dtype']} {list(shape)}" for it, shape in zip(examples, shapes, strict=True))
            ),
            "dumps": dumps,
            "nonfinite": nonfinite,
        }
