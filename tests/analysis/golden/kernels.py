"""Made-up kernels of many tilings, right or with one planted fault. They share no code with the placing.

`python -m tests.analysis.golden.kernels FIRST STOP` runs those seeds, and counts the verdicts.
"""

import itertools
import sys
from collections import Counter
from dataclasses import dataclass, field, replace

import ml_dtypes
import numpy as np

from collector.analysis.diff import Diff
from collector.model.batch import Batch
from collector.model.filters import Filter
from collector.model.labels import Labels

FAULTS = ["element", "nan", "stale", "swap", "zeros", "old tail", "factor", "shift", "transpose", "dropped", "silent"]


@dataclass
class Tile:
    rank: int
    launch: int
    block: int
    #: For each dumped value, its offset in the golden array; -1 for padding.
    offsets: np.ndarray
    values: np.ndarray = None


@dataclass
class Kernel:
    golden: np.ndarray
    dtype: str
    traits: dict
    tiles: list[Tile] = field(default_factory=list)
    #: The offset of the wrong element, for a fault that has one.
    wrong_at: int | None = None

    def batches(self):
        traits, blocks = self.traits, self.traits["blocks"]
        for rank, tiles in itertools.groupby(self.tiles, lambda tile: tile.rank):
            text = f"[AIV Block 0/{blocks}] go\n"
            records = [{"kind": "printf", "core_type": "aiv", "core_id": 0, "block_idx": 0, "text": text}]
            for n, tile in enumerate(tiles):
                record = {"kind": "tensor", "core_type": "aiv", "core_id": tile.block, "block_idx": tile.block, "n": n}
                record |= {"desc": 1, "dtype": self.dtype, "count": tile.values.size, "data": tile.values.tobytes()}
                record |= {"position": "L0C" if traits["stored"] == "NZ" else "UB", "addr": 0}
                if traits["gm"]:
                    address = 0xFFFFF000 + int(tile.offsets.flat[0]) * tile.values.itemsize
                    record |= {"position": "GM", "addr": address % 2**32}
                if traits["shaped"] and tile.values.ndim > 1:
                    record["shape"] = list(tile.values.shape)
                records.append(record | ({"launch": tile.launch} if traits["stamped"] else {}))
            yield Batch({"run": f"rank-{rank}", "rank": rank}, records)

    def diff(self, **hints):
        golden = self.golden.ravel() if self.traits["raw"] else self.golden
        with Diff(Labels().overridden(**hints), Filter(), {1: golden}) as question:
            for batch in self.batches():
                question.add(batch)
            return question.result()


def kernel(seed):
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    traits = {
        "family": pick("vector", "vector", "matmul", "matmul", "matmul", "batched", "heads", "causal"),
        "data": pick("normal", "normal", "uniform", "relu", "ramp", "small"),
        "launches": pick(1, 1, 1, 2, 3),
        "ranks": pick(1, 1, 1, 1, 2),
        "stacked": pick(False, True),
        "stamped": pick(False, True),
        "shaped": pick(False, True),
        "padded": pick(False, True),
        "dealing": pick("contiguous", "interleaved", "one each"),
        "stored": "rows",
        "gm": False,
        "raw": False,
    }
    shape, shares = (_vector if traits["family"] == "vector" else _matrix)(rng, pick, traits)
    traits["blocks"] = len(shares)
    copies = (traits["ranks"], traits["launches"]) if traits["stacked"] else (1, 1)
    dtype = pick("float32", "int32") if traits["data"] == "ramp" else pick("float32", "float16", "bfloat16", "int32")
    made = Kernel(_golden(rng, traits["data"], dtype, (*(n for n in copies if n > 1), *shape)), dtype, traits)
    for rank, launch, (block, share) in itertools.product(
        range(traits["ranks"]), range(traits["launches"]), enumerate(shares)
    ):
        start = (rank * traits["launches"] + launch) * np.prod(shape) * traits["stacked"]
        for offsets in share:
            offsets = np.where(offsets < 0, -1, offsets + start)
            noise = 1 + rng.uniform(-2e-6, 2e-6, offsets.shape) * (dtype != "int32")
            values = np.where(offsets < 0, rng.normal(0, 9, offsets.shape), made.golden.flat[offsets] * noise)
            made.tiles.append(Tile(rank, launch, block, offsets, values.astype(getattr(ml_dtypes, dtype, dtype))))
    return made


def _golden(rng, data, dtype, shape):
    values = {
        "normal": lambda: rng.normal(size=shape),
        "uniform": lambda: rng.uniform(1, 2, shape),
        "relu": lambda: rng.normal(size=shape).clip(0),
        "ramp": lambda: np.arange(np.prod(shape)).reshape(shape),
        "small": lambda: rng.integers(-3, 4, shape),
    }[data]()
    return (values * (1000 if dtype == "int32" and values.dtype.kind == "f" else 1)).astype(
        np.int32 if dtype == "int32" else np.float32
    )


def _deal(items, blocks, dealing):
    if dealing == "one each":
        return [[item] for item in items]
    if dealing == "interleaved":
        return [items[block::blocks] for block in range(min(blocks, len(items)))]
    return [[items[at] for at in part] for part in np.array_split(range(len(items)), blocks) if len(part)]


def _vector(rng, pick, traits):
    tile, blocks, turns = pick(32, 64, 100, 256), pick(4, 5, 8, 20), pick(1, 2, 3, 8)
    traits["cut"] = cut = pick("even", "one tail", "a tail each", "longer first", "first values")
    size = blocks * turns * tile - (cut == "one tail") * pick(8, 17)
    if cut in ("even", "one tail"):
        spans = _deal([(at, min(at + tile, size)) for at in range(0, size, tile)], blocks, traits["dealing"])
    else:
        lengths = [
            turns * tile + (cut == "a tail each") * 24 + (cut == "longer first") * 16 * (b < 2) for b in range(blocks)
        ]
        ends = np.cumsum(lengths).tolist()
        size = ends[-1]
        spans = [
            [(at, min(at + tile, end)) for at in range(end - n, end, tile)]
            for n, end in zip(lengths, ends, strict=True)
        ]
    if cut == "first values":
        tile, spans = (
            16,
            [
                [(at, at + 16) for at, _ in share[: pick(1, 99) if not block else None]]
                for block, share in enumerate(spans)
            ],
        )
        spans = [share[: len(spans[0])] for share in spans]
    traits["gm"] = pick(False, False, True) and not traits["padded"]

    def offsets(start, stop):
        return np.pad(np.arange(start, stop), (0, (tile - stop + start) * traits["padded"]), constant_values=-1)

    shape = (blocks, size // blocks) if size % blocks == 0 and pick(False, True) else (size,)
    return shape, [[offsets(*span) for span in share] for share in spans]


def _matrix(rng, pick, traits):
    family, (height, width) = traits["family"], pick((16, 16), (8, 32), (32, 16), (4, 16), (6, 10))
    rows, columns = pick(3, 4, 5, 8), pick(2, 3, 4, 6)
    if family == "causal":
        width, columns = height, rows
    ragged = traits["ragged"] = pick((0, 0), (0, 0), (3, 0), (0, 5), (1, 2)) if family != "causal" else (0, 0)
    size = rows * height - ragged[0], columns * width - ragged[1]
    batches = pick(2, 3) if family in ("batched", "heads") else pick(1, 2) if family == "causal" else 1
    if family == "heads":
        shape = (size[0], batches, size[1])
        planes = np.arange(np.prod(shape)).reshape(shape).swapaxes(0, 1)
    else:
        shape = (batches,) * (batches > 1) + size
        planes = np.arange(np.prod(shape)).reshape(batches, *size)
    traits["order"] = order = pick("rows", "columns", "bands", "serpentine") if family != "causal" else "rows"
    key = {
        "rows": lambda m, n: (m, n),
        "columns": lambda m, n: (n, m),
        "bands": lambda m, n: (m // 2, n, m),
        "serpentine": lambda m, n: (m // 3, -n if m // 3 % 2 else n, m),
    }[order]
    cells = sorted(itertools.product(range(rows), range(columns)), key=lambda cell: key(*cell))
    cells = [(batch, m, n) for batch in range(batches) for m, n in cells if family != "causal" or n <= m]
    if family == "causal" and pick(False, True):
        traits["dealing"] = "a row each"
        shares = [list(row) for _, row in itertools.groupby(cells, lambda cell: cell[:2])]
    else:
        shares = _deal(cells, pick(3, 4, 8), traits["dealing"])
    if ragged == (0, 0):
        traits["stored"] = pick("rows", "rows", "rows", "columns", "NZ" if width == 32 else "rows", "first rows")
        traits["raw"] = pick(False, False, True) and traits["stored"] == "rows" and family in ("matmul", "batched")
    traits["gm"] = pick(False, False, False, True) and traits["stored"] == "rows"

    def offsets(batch, m, n):
        tile = planes[batch, m * height : (m + 1) * height, n * width : (n + 1) * width]
        if traits["padded"]:
            tile = np.pad(tile, [(0, height - tile.shape[0]), (0, width - tile.shape[1])], constant_values=-1)
        return {
            "rows": lambda: tile,
            "columns": lambda: tile.T,
            "NZ": lambda: np.stack(np.hsplit(tile, 2)).ravel(),
            "first rows": lambda: tile[: height // 2],
        }[traits["stored"]]()

    return shape, [[offsets(*cell) for cell in share] for share in shares]


def with_fault(right, fault, seed):
    """None if the fault would change nothing, or has no meaning for this kernel."""
    rng = np.random.default_rng([seed, FAULTS.index(fault)])
    wrong = replace(right, tiles=[replace(tile, values=tile.values.copy()) for tile in right.tiles])
    at, other = rng.choice(len(wrong.tiles), 2, replace=False)
    tile, before, other = wrong.tiles[at], wrong.tiles[at - 1], wrong.tiles[other]
    values, valid = (
        tile.values.reshape(-1) if tile.values.flags.c_contiguous else tile.values.flat,
        np.flatnonzero(tile.offsets >= 0),
    )
    flat = tile.values.flatten()
    if fault in ("dropped", "silent"):
        wrong.tiles = [it for it in wrong.tiles if it is not tile and (fault == "dropped" or it.block != tile.block)]
        return wrong
    if fault in ("element", "nan"):
        if fault == "nan" and right.dtype == "int32":
            return None
        index = rng.choice(valid)
        values[index] = np.nan if fault == "nan" else flat[index] * 1.1 + 2
        wrong.wrong_at = int(tile.offsets.flat[index])
    elif fault in ("stale", "swap", "old tail"):
        source = other if fault == "swap" else before
        if source.values.shape != tile.values.shape:
            return None
        start = valid[-len(valid) // 4] if fault == "old tail" else 0
        values[start:] = source.values.flatten()[start:]
        if fault == "swap":
            source.values = flat.reshape(tile.values.shape)
    elif fault == "zeros":
        values[valid[-len(valid) // 4] :] = 0
    elif fault == "factor":
        values[:] = flat * 2
    elif fault == "shift":
        values[:] = right.golden.flat[(tile.offsets.flatten() + 1) % right.golden.size]
    elif tile.values.ndim == 2:
        values[:] = tile.values.T.flatten()
    changed = np.isclose(tile.values.flatten()[valid].astype(float), flat[valid].astype(float), 0.02, 0.01)
    return None if changed.all() else wrong


def verdicts(seed, faults=FAULTS):
    """For the right kernel and each fault: its name, and what is amiss with the answer, if anything."""
    right = kernel(seed)
    yield "right", "" if right.diff()["equal"] else "failed"
    for fault in faults:
        if wrong := with_fault(right, fault, seed):
            first = wrong.diff()["first"]
            if first and wrong.wrong_at is not None:
                shape = (right.golden.size,) if right.traits["raw"] else right.golden.shape
                is_named = first.get("golden_index") == list(np.unravel_index(wrong.wrong_at, shape))
                yield fault, "" if is_named else "another element named"
            else:
                yield fault, "" if first else "passed"


if __name__ == "__main__":
    counts = Counter()
    for seed in range(*map(int, sys.argv[1:])):
        for name, amiss in verdicts(seed):
            counts[name, amiss or "as it should"] += 1
            if amiss:
                print(seed, name, amiss, kernel(seed).traits, flush=True)
    for (name, verdict), count in sorted(counts.items()):
        print(f"{name:<10}{verdict:<24}{count:>7}")
