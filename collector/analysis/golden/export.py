"""Writes each desc as one array: DIR/desc2_y.npy."""

from pathlib import Path

import numpy as np
from typing_extensions import TypedDict

from collector.analysis.diff import one_run_each
from collector.analysis.export import safe_name, staged
from collector.analysis.golden.arrays import GoldenData, golden_arrays
from collector.analysis.golden.assembly import assemble
from collector.analysis.golden.survey import LocatedDumps, open_references, surveys
from collector.common.errors import AscdumpError
from collector.model.cores import counted
from collector.model.filters import Filter
from collector.model.labels import Labels

_HINTS = "give --golden FILE to find them in, or --origin, --origin-printf or --tiling"


class WholeArray(TypedDict):
    desc: int
    file: str
    shape: list[int]
    how: str
    #: How many elements no dump has.
    unfilled: int


class WholeArrays(TypedDict):
    arrays: list[WholeArray]
    warnings: list[str]


class AssembledExport(LocatedDumps):
    """`golden` only tells where the tiles lie; every value that is written is a dump's."""

    def __init__(self, labels: Labels, chosen: Filter, out: Path, golden: GoldenData | None) -> None:
        super().__init__(labels, chosen)
        self._root, self._golden = self.enter_context(staged(out)), golden

    def result(self) -> WholeArrays:
        one_run_each(self, "the input")
        goldens = {} if self._golden is None else golden_arrays(self._golden, self.descs(), self.chosen, self.labels)[0]
        references = open_references(self, goldens)
        result: WholeArrays = {"arrays": [], "warnings": self.warnings()}
        unplaced = []
        for survey in surveys(self, self.descs()):
            if not any(entry.selected for entry in survey.entries):
                continue
            if not (assembly := assemble(survey, references.get(survey.desc))):
                unplaced.append(survey.title)
                continue
            values, how, unfilled, _ = assembly
            file = f"desc{survey.desc}" + (f"_{safe_name(survey.label.name)}" if survey.label.name else "") + ".npy"
            np.save(self._root / file, values, allow_pickle=False)
            result["arrays"].append(
                WholeArray(desc=survey.desc, file=file, shape=[*values.shape], how=how, unfilled=unfilled)
            )
            if unfilled:
                filler = "NaN" if values.dtype.kind in "fc" else "0"
                result["warnings"].append(f"{file} has {filler} for {counted(unfilled, 'element')} that no dump holds")
        if unplaced:
            result["warnings"].append(f"nothing places the tiles of {', '.join(unplaced)}; {_HINTS}")
            if not result["arrays"]:
                raise AscdumpError(result["warnings"][-1])
        return result
