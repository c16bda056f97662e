"""`ascdump pack`"""

from itertools import compress
from pathlib import Path

import click

from collector.analysis.gaps import DataGaps
from collector.cli.shared.files import replacing
from collector.cli.shared.options import path_option
from collector.cli.shared.report import answer
from collector.cli.shared.sources import question_options
from collector.model.batch import Batch
from collector.model.cores import counted, run_of
from collector.model.filters import Filter
from collector.model.labels import Labels
from collector.model.records import notice
from collector.output.reports.parts import in_bytes, warnings
from collector.reading.selection import Selection
from collector.sources.pack import MAGIC, PackWriter


@click.command()
@path_option("--out", required=True, help="Such as bug.ascdump.")
@question_options(data=True)
def command(selection: Selection, labels: Labels, output_format: str, out: Path) -> None:
    """Put runs in one compressed file, to keep or to send.

    It holds the records, the tensors' bytes, their origins and the labels. Commands read it as they do a dump folder.
    """
    with replacing(out, MAGIC, "--out") as file:
        packing = _Packing(writer := PackWriter(file, labels.document), selection.filter)
        selection.feed(packing)
        selection.require_match()
        writer.finish([it for it in selection.reader.last_writes() if it[0] in packing.runs])
        size = file.tell()
    runs, records, doubts = len(packing.runs), packing.records, packing.gaps.warnings()
    wrote = f"Wrote {counted(records, 'record')} of {counted(runs, 'run')} to {out} ({in_bytes(size)})"
    document = {"out": str(out), "bytes": size, "runs": runs, "records": records, "warnings": doubts}
    answer(output_format, document, [wrote, *warnings(doubts)])


class _Packing:
    def __init__(self, writer: PackWriter, chosen: Filter) -> None:
        self._writer, self._chosen = writer, chosen
        within_runs = chosen.launches, chosen.cores, chosen.blocks, chosen.kinds, chosen.descs, chosen.pattern
        self._flags = " ".join(compress(("--launch", "--core", "--block", "--kind", "--desc", "--grep"), within_runs))
        self.runs: set[str] = set()
        self.records, self.gaps = 0, DataGaps(chosen)

    def add(self, batch: Batch) -> None:
        self.gaps.add(batch)
        if records := self._chosen.select(*batch):
            self.records += len(records)
            # Whoever is sent the pack must not take its first NaN, or its lack of one, for the run's.
            if self._flags and run_of(batch.origin) not in self.runs:
                text = f"this is only a part of the run, which was packed with {self._flags}"
                records = [notice("filtered", text), *records]
            self._writer.add(Batch(batch.origin, records))
            self.runs.add(run_of(batch.origin))
