"""The verdict of `check` with its evidence, as one file. It has no script, since CI servers run none in an artefact."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from xml.etree.ElementTree import Element, tostring

import msgspec

from collector.analysis.check import CheckResult
from collector.analysis.culprit import First
from collector.analysis.job_where import JobResult
from collector.analysis.nonfinite import finding_in
from collector.common.text import escape
from collector.model.batch import Batch
from collector.model.cores import Writer, counted, run_of
from collector.model.filters import Filter
from collector.model.labels import Labels
from collector.model.records import Origin, Record
from collector.output.lines import Lines
from collector.output.reports import check, job_where, timing
from collector.output.reports.parts import Report, told, with_colours
from collector.web.answers import Answers
from collector.web.picture import Picture, Sheet, Viewport
from collector.web.query import run_id
from collector.web.shelf import Shelf

HTML_HEAD = b"<!doctype html>\n<!-- ascdump check -->"
_STYLES = ("page.css", "maps.css", "report.css")
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_MOST_JOBS, _MOST_CELLS, _RECORDS_BEFORE, _LONGEST_LINE = 8, 512, 20, 1000
_EVIDENCE_BYTES = 1 << 30
_ROWS, _COLUMNS = 12, 12
_SIGNS = {"asserts": ("assert", "✕"), "nonfinite": ("nan", "◆"), "losses": ("loss", "▲")}
_TITLES = {"nan": "The first NaN", "inf": "The first Inf", "assert": "The first assert"}


class HtmlReport:
    """A question: it takes the same batches as the check."""

    def __init__(self, labels: Labels, chosen: Filter) -> None:
        self._labels, self._chosen, self._answers = labels, chosen, Answers(labels, chosen)
        self._origins: dict[str, Origin] = {}
        self._latest = defaultdict[tuple[str, Writer], deque[Record]](lambda: deque(maxlen=_RECORDS_BEFORE))
        #: For each core's first trouble of each kind: the key of that record, behind those that led up to it.
        self._evidence: dict[tuple[str, Writer, str], int] = {}
        self._shelf = Shelf(_EVIDENCE_BYTES)

    def add(self, batch: Batch) -> None:
        self._answers.add(batch)
        self._origins.setdefault(run_id(batch.origin), batch.origin)
        for writer, records in self._chosen.narrow(batch).by_writer.items():
            latest = self._latest[core := (run_of(batch.origin), writer.key)]
            for record in records:
                if (kind := self._trouble(record)) and (*core, kind) not in self._evidence:
                    self._evidence[(*core, kind)] = self._shelf.put(msgspec.msgpack.encode([*latest, record]))
                latest.append(record | {"data": b""} if "data" in record else record)

    def _trouble(self, record: Record) -> str | None:
        if record["kind"] == "tensor":
            return found.kind if (found := finding_in(record, self._labels)) else None
        return "assert" if record["kind"] == "assert" and "doubtful" not in record else None

    def file(self, result: CheckResult) -> bytes:
        runs = list(dict.fromkeys(map(run_of, self._origins.values())))
        failed = {job["job"] for job in result["jobs"] if not job["passed"]}
        jobs = sorted(self._answers.where(runs, at_once=True)["jobs"], key=lambda job: job["job"] not in failed)
        (verdict, _), *rest = with_colours(check.report(result))
        parts = [
            _card("What was checked", _text([f"It fails on: {', '.join(result['fail_on']) or 'nothing'}.", *rest]))
        ]
        parts += [part for job in jobs[:_MOST_JOBS] for part in self._job(job)]
        if unshown := jobs[_MOST_JOBS:]:
            parts.append(_tag("p.note", f"{counted(len(unshown), 'more job')}; 'ascdump web' shows them all."))
        return _document(verdict, "good" if result["passed"] else "bad", parts)

    def _job(self, job: JobResult) -> Iterator[Element]:
        if job["job"] != ".":
            yield _tag("h2.job", job["job"])
        if maps := list(self._maps(job)):
            yield _tag("section.card", *maps)
        for first in job["firsts"]:
            yield from self._first(first)
        yield _card("Where", _text(job_where.report(self._answers.where(job["runs"], at_once=True))))
        if (times := self._answers.timing(job["runs"], at_once=True))["jobs"][0]["stages"]:
            yield _card("Timing", _text(timing.report(times)))

    def _maps(self, job: JobResult) -> Iterator[Element]:
        own = {name: origin for name, origin in self._origins.items() if run_of(origin) in job["runs"]}
        cores = {name: sorted(self._answers.cores[name].values(), key=lambda it: it.writer[2:]) for name in own}
        totals = {name: sum((core.counts for core in its), Counter[str]()) for name, its in cores.items()}
        telling = job["firsts"][0]["run"] if job["firsts"] else job["ranks"][0]["run"] if job["ranks"] else None
        shown = max(own, key=lambda name: (run_of(own[name]) == telling, [totals[name][it] for it in _SIGNS]))
        names = {name: ", ".join(told(rank=it.get("rank"), device=it.get("device"))) for name, it in own.items()}
        if len(own) > 1:
            ordered = sorted(own, key=lambda name: (own[name].get("rank", 0), own[name].get("device", 0)))
            title = "Ranks" if len(job["runs"]) > 1 else "Devices"
            yield _map(title, (_cell(names[it], totals[it], it == shown, it != shown) for it in ordered))
        named = [core for core in cores[shown] if not core.writer.is_nobody][:_MOST_CELLS]
        title = f"Cores of {names[shown]}" if len(own) > 1 else "Cores"
        device, firsts = own[shown].get("device", -1), [it["core"] for it in job["firsts"] if it["run"] == telling]
        later = {it.writer: str(it.writer._replace(device=device)) not in firsts for it in named}
        if named:
            yield _map(title, (_cell(it.writer.name, it.counts, False, later[it.writer]) for it in named))

    def _first(self, first: First) -> Iterator[Element]:
        for (run, writer, kind), key in self._evidence.items():
            if (run, kind) == (first["run"], first["kind"]) and (packed := self._shelf.get(key)):
                records: list[Record] = msgspec.msgpack.decode(packed)
                if records[-1].get("n") == first["n"] and _is_named(writer, first["core"]):
                    place = ", ".join([*told(rank=first["rank"], launch=first["launch"]), first["core"]])
                    picture = [] if kind == "assert" else _picture(Picture(records[-1], self._labels))
                    yield _card(
                        f"{_TITLES[kind]}: {place}", *picture, _tag("h3", "What led up to it"), self._log(records)
                    )

    def _log(self, records: list[Record]) -> Element:
        joiner = Lines("none", self._labels)
        lines = joiner.add(Batch({}, records), 0) + joiner.flush(None)
        colours = {"assert": "red", "tensor": "red", "loss": "yellow"}
        return _text((text[:_LONGEST_LINE], colours.get(style, "")) for *_, style, text in lines)


def error_report(message: str) -> bytes:
    """For a check that could not be made, so that no earlier verdict stands."""
    return _document(f"ERROR: {message}", "bad", [])


def _is_named(key: Writer, name: str) -> bool:
    return name in (str(key), str(key._replace(core_type="aic")) if key.is_core and key.core_type == "aiv" else None)


def _picture(picture: Picture) -> Iterator[Element]:
    about, sheet = picture.about, picture.sheet
    shape = list(sheet.grid(Viewport(rows=1, columns=1))["shape"]) if sheet else [about["count"]]
    yield _tag("p", _tag("strong", str(about["title"])), f" {about['dtype']} {shape}")
    yield from (_tag("p.warning", text) for text in [about.get("warning"), *about.get("caveats", [])] if text)
    if sheet and (mark := sheet.next_mark(-1, backwards=False)):
        near = Viewport(max(mark["row"] - _ROWS // 3, 0), max(mark["column"] - _COLUMNS // 3, 0), _ROWS, _COLUMNS)
        yield _tag("div.evidence", _overview(sheet), _values(sheet, near))


def _overview(sheet: Sheet) -> Element:
    grid, strokes = sheet.grid(Viewport()), []
    rows, columns = grid["rows"], grid["columns"]
    for row in range(rows):
        for is_marked, stretch in groupby(range(columns), lambda it: bool(grid["marks"][row * columns + it])):  # noqa: B023
            if is_marked:
                cells = list(stretch)
                strokes.append(f"M{cells[0]} {row}h{len(cells)}v1h-{len(cells)}z")
    drawing = _tag("svg", _tag("path", d="".join(strokes)), viewBox=f"0 0 {columns} {rows}", preserveAspectRatio="none")
    return _tag("figure", drawing, _tag("figcaption", "Its NaN and Inf, in the whole tensor"))


def _values(sheet: Sheet, window: Viewport) -> Element:
    grid = sheet.grid(window)
    (top, left), columns = grid["corner"], grid["columns"]
    rows = [_tag("tr", _tag("th"), *(_tag("th", str(left + column)) for column in range(columns)))]
    for row in range(grid["rows"]):
        first = (top + row) * grid["width"]
        places = range(row * columns, row * columns + min(columns, grid["size"] - first - left))
        cells = (_tag("td.special" if grid["marks"][at] else "td", grid["texts"][at]) for at in places)
        rows.append(_tag("tr", _tag("th", str(top + row if len(grid["shape"]) > 1 else first)), *cells))
    return _tag("table.values", *rows)


def _map(title: str, cells: Iterable[Element]) -> Element:
    return _tag("div.row", _tag("h3", title), _tag("div.cells", *cells))


def _cell(name: str, counts: Counter[str], is_shown: bool, is_later: bool) -> Element:
    mark, sign = next((it for what, it in _SIGNS.items() if counts[what]), (None, ""))
    words = ", ".join(f"{what} {counts[what]}" for what in ("records", *_SIGNS))
    state = {"data-state": "quiet", "data-mark": mark, "aria-current": "true" if is_shown else None}
    return _tag(
        "span.core", f"{name} {sign}".strip(), title=words, **state, **{"data-later": "true" if is_later else None}
    )


def _card(title: str, *content: Element) -> Element:
    return _tag("section.card", _tag("h3", title), *content)


def _text(report: Report) -> Element:
    return _tag("pre", *(_tag(f"div.{colour or 'plain'}", text or " ") for text, colour in with_colours(report)))


def _tag(selector: str, /, *children: Element | str, **attributes: str | None) -> Element:
    """Such as `_tag("td.special", "nan")`. Strings only ever become text."""
    name, _, style = selector.partition(".")
    element = Element(name, {key: escape(it) for key, it in {"class": style, **attributes}.items() if it})
    for child in children:
        if isinstance(child, Element):
            element.append(child)
        elif len(element):
            element[-1].tail = escape(child)
        else:
            element.text = escape(child)
    return element


def _document(verdict: str, level: str, parts: list[Element]) -> bytes:
    style = Element("style")
    style.text = "".join((Path(__file__).with_name("static") / name).read_text("utf-8") for name in _STYLES)
    head = [
        _tag("meta", charset="utf-8"),
        _tag("meta", content=_POLICY, **{"http-equiv": "Content-Security-Policy"}),
        _tag("meta", content="width=device-width, initial-scale=1", name="viewport"),
        _tag("title", f"{verdict.partition(':')[0]} · ascdump check"),
        style,
    ]
    body = _tag("body", _tag("main", _tag(f"h1.banner {level}", verdict), *parts))
    page = tostring(_tag("html", _tag("head", *head), body, lang="en"), "unicode", method="html")
    return HTML_HEAD + b"\n" + page.encode(errors="backslashreplace") + b"\n"
