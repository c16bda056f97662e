"""Writes records as files that other tools read.

index.csv, timestamps.csv
<run>/aiv17.txt
<run>/aiv17_block42_desc2_y_0005.npy
"""

import csv
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypedDict

import numpy as np
from numpy.lib.recfunctions import repack_fields

from collector.analysis.arrange import arrange, caveats, label_for, sort_records, without_padding
from collector.analysis.dumps import Dump, Dumps
from collector.common.errors import AscdumpError
from collector.common.text import escape, escape_lines
from collector.model.batch import Batch
from collector.model.cores import Writer, run_of, writer_of
from collector.model.filters import Filter
from collector.model.labels import Labels
from collector.model.records import Record, is_told, with_origin

_INDEX, _TIMESTAMPS = "index.csv", "timestamps.csv"
_ORIGIN_COLUMNS = "run rank device core_type core_id block_idx n desc name"
_INDEX_COLUMNS = f"file {_ORIGIN_COLUMNS} occurrence dtype position addr count shape layout min max mean nan inf zero"
#: Only an index with a tensor that has one of these has them.
_FURTHER_COLUMNS = "op operand decimals digits"
_TIMESTAMP_COLUMNS = f"{_ORIGIN_COLUMNS} cycle pc entry launch"
_MOST_CAVEATS = 10
_MOST_BUFFERED_TEXT = 1 << 20
_WriteRow = Callable[[dict[str, object]], None]


class ExportResult(TypedDict):
    tensors: int
    texts: int
    timestamps: int
    warnings: list[str]


@contextmanager
def staged(out: Path) -> Iterator[Path]:
    """Files appear in `out` only once all are written, and never in place of others."""
    try:
        _refuse_to_overwrite(out, [_INDEX, _TIMESTAMPS])
        out.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".partial-", dir=out) as staging:
            yield Path(staging)
            names = [path.name for path in Path(staging).iterdir()]
            _refuse_to_overwrite(out, names)
            for name in names:
                Path(staging, name).rename(out / name)
    except OSError as error:
        raise AscdumpError(f"cannot write to {out}: {error.strerror or error}; choose another --out") from error


def _refuse_to_overwrite(out: Path, names: list[str]) -> None:
    for path in (out / name for name in names):
        if path.exists() or path.is_symlink():
            raise AscdumpError(f"{path} already exists, and export does not overwrite; choose another --out")


class Export(Dumps):
    def __init__(self, labels: Labels, chosen: Filter, out: Path, raw: bool) -> None:
        super().__init__(labels, chosen)
        self._root, self._raw = self.enter_context(staged(out)), raw
        self._write_stamp = self.enter_context(_csv(self._root / _TIMESTAMPS, _TIMESTAMP_COLUMNS))
        self._folders: dict[str, Path] = {}
        self._counts: Counter[str] = Counter()
        # Buffered, as a file for each core of each run is more than a process may have open.
        self._text: defaultdict[tuple[Path, Writer], list[str]] = defaultdict(list)
        self._text_size = 0
        self._caveats: dict[int, list[str]] = {}
        self._columns, self._has_launches = _INDEX_COLUMNS, False

    def add(self, batch: Batch) -> None:
        super().add(batch)
        for record in with_origin(*batch):
            if record["kind"] in ("loss", "notice") or ("doubtful" not in record and self.chosen.matches(record)):
                self._counts[record["kind"]] += 1
                if record["kind"] == "timestamp":
                    self._write_stamp({**record, "name": self.labels.name(record["desc"], "timestamp")})
                elif record["kind"] in ("printf", "assert", "loss", "notice"):
                    self._add_text(record)
                elif record["kind"] == "tensor":
                    self._has_launches |= "launch" in record
                    if record.keys() & _FURTHER_COLUMNS.split():
                        self._columns = f"{_INDEX_COLUMNS} {_FURTHER_COLUMNS}"

    def result(self) -> ExportResult:
        self._flush_text()
        tensors, counts = 0, self._counts
        jobs = {run: job.name for job in self.jobs() for run in job.runs}
        columns = self._columns + " launch" * self._has_launches + " job" * (len(set(jobs.values())) > 1)
        with _csv(self._root / _INDEX, columns) as write_row:
            for dump in self:
                if dump.selected:
                    write_row(self._write_tensor(dump) | {"job": jobs[run_of(dump.record)]})
                    tensors += 1
        texts = counts["printf"] + counts["assert"]
        warnings = self.warnings() + [text for texts in self._caveats.values() for text in texts][:_MOST_CAVEATS]
        return {"tensors": tensors, "texts": texts, "timestamps": counts["timestamp"], "warnings": warnings}

    def _add_text(self, record: Record) -> None:
        text = record.get("text", "")
        if "reason" in record:
            text = f"[ascdump {record['kind']}: {record['reason']}] {text}\n"
        elif record["kind"] == "assert" and not text.endswith("\n") and "core_id" not in record:
            text += "\n"
        elif "thread" in record:
            text = f"[block {record['block']} thread {record['thread']}] {text}"
        self._text[self._folder(record), writer_of(record)].append(text)
        self._text_size += len(text)
        if self._text_size > _MOST_BUFFERED_TEXT:
            self._flush_text()

    def _flush_text(self) -> None:
        for (folder, core), texts in self._text.items():
            with (folder / f"{_stem(core)}.txt").open("ab") as file:
                file.write(escape_lines("".join(texts)).encode())
        self._text.clear()
        self._text_size = 0

    def _write_tensor(self, dump: Dump) -> dict[str, object]:
        record, place = dump.record, dump.place
        label = label_for(record, self.labels.tensor(place.desc))
        if record.keys() & {"operand", "decimals"} and place.desc not in self._caveats:
            title = self.labels.describe(place.desc, "tensor", record)
            self._caveats[place.desc] = [f"{title}: {text}" for text in caveats(record, label)]
        writer, names = writer_of(record), [record.get("operand", "").replace(" ", ""), label.name]
        parts = [
            "" if "operand" in record else _stem(writer),
            f"block{place.block}" if writer.is_core else "",
            f"desc{place.desc}" if is_told(record, "desc") else "",
            *map(safe_name, filter(None, names)),
            f"{place.occurrence:04}",
        ]
        stem = "_".join(filter(None, parts))
        path = self._folder(record) / (stem + (".bin" if self._raw else ".npy"))
        if self._raw:
            shape = record.get("shape", [])
            path.write_bytes(record["data"])
        else:
            view = label.records
            values = repack_fields(sort_records(record, view)) if view else arrange(record, label).values
            shape = list(values.shape)
            np.save(path, values, allow_pickle=False)
            record = record if view else without_padding(record, label)
        return {
            **record,
            **record.get("stats", {}),
            **dict.fromkeys(record.get("stand_ins", ())),
            "file": str(path.relative_to(self._root)),
            "name": label.name,
            "block_idx": place.told_block,
            "occurrence": place.occurrence,
            "shape": "x".join(map(str, shape)),
            "layout": None if self._raw else label.layout,
        }

    def _folder(self, record: Record) -> Path:
        run = run_of(record)
        if run not in self._folders:
            folder = self._root / safe_name(record.get("run", ""))
            if folder.exists():
                folder = folder.with_name(f"{folder.name}.{len(self._folders) + 1}")
            folder.mkdir()
            self._folders[run] = folder
        return self._folders[run]


def _stem(core: Writer) -> str:
    """Such as `aiv17` or `aiv_block1`."""
    name = safe_name(re.sub(r" (?=\d)", "", core._replace(device=-1).name) or "core")
    return name if core.device < 0 else f"device{core.device}_{name}"


def safe_name(text: str) -> str:
    """One path part that no shell or tool takes for anything else. On the disk it is UTF-8, as in the index."""
    letters = re.UNICODE if sys.getfilesystemencoding() == "utf-8" else re.ASCII
    return re.sub(r"[^\w-]+", "_", text, flags=letters)[-48:].strip("_-") or "run"


@contextmanager
def _csv(path: Path, columns: str) -> Iterator[_WriteRow]:
    names = columns.split()
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(names)
        yield lambda row: writer.writerow([_inert(row.get(name)) for name in names])


def _inert(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula, and a terminal its escapes."""
    if not isinstance(cell, str):
        return cell
    return "'" * bool(re.match(r"[\t\r]|\s*[=+\-@]", cell)) + escape(cell)
