"""Places a desc of which some dumps are doubtful, and so left out.

Any of them may fill a gap, and may shift the turns of the dumps after it. Those later dumps are therefore wrong only if
their values are right nowhere.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from msgspec import structs

from collector.analysis.golden.arrays import Reference
from collector.analysis.golden.gaps import Uncovered
from collector.analysis.golden.placing import Placed, padded_tails, place
from collector.analysis.golden.survey import Survey
from collector.tensors.values import Array

_MOST_TRIED = 4096


def place_despite_doubt(survey: Survey, reference: Reference, is_sure: Array) -> Placed:
    """`is_sure` tells the dumps that come before their block's first doubtful one."""
    label = structs.replace(survey.label, coverage="part")
    placed = place(survey.tiles, reference, label, survey.hinted(reference.shape))
    placed.gaps = Uncovered([], {}, "as they may be among the doubtful ones") if placed.by != "whole" else placed.gaps
    if placed.by in ("whole", "address") or is_sure.all():
        return placed
    board, origins, found = placed.board, placed.origins.copy(), placed.found.origins
    free = np.arange(len(origins))
    if is_sure.any():
        sure = survey.only(is_sure)
        first = place(sure.tiles, reference, label, sure.hinted(reference.shape))
        if first.board.form == board.form:
            origins[is_sure], free = first.origins, free[~is_sure]
    moved = [index for index in free.tolist() if not board.fits(index, int(origins[index]))]
    places = np.unique(origins[origins >= 0])[: _MOST_TRIED // max(len(moved), 1)].tolist()
    for index in moved:
        choices = [int(found[index])] if found[index] >= 0 else [int(origins[index]), *places]
        origins[index] = max(choices, key=partial(board.likeness, index))
    caveat = "after a doubtful dump, a tile that is stale or swapped could pass"
    return replace(placed, origins=origins, limits=padded_tails(board, origins), caveat=caveat)
