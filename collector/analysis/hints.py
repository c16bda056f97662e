"""Mistakes in a kernel that its dumps give away."""

from collector.model.batch import Batch
from collector.model.cores import Writer, name_writers
from collector.model.labels import Labels

_MOST_DESCS = 10


class CubeDumps:
    """Finds dumps of UB by a cube core. A vector core passes for one until its first scalar write, which clears it."""

    def __init__(self, labels: Labels) -> None:
        self._labels = labels
        #: By core, the descs that it dumped. None for one that has shown itself to be a vector core.
        self._suspects: dict[Writer, set[int] | None] = {}

    def add(self, batch: Batch) -> None:
        if not (self._suspects or "tensor" in batch.kinds):
            return
        for writer, records, passage in batch.parts_by_writer:
            key = writer.key
            if writer.core_type != "aic":
                self._suspects[key] = None
            elif (descs := self._suspects.setdefault(key, set())) is not None:
                tensors = [it for it in records if it["kind"] == "tensor"]
                tensors += [it for it, _ in passage.forms] if passage else []
                if any(tensor["position"] == "REG" for tensor in tensors):
                    self._suspects[key] = None
                elif len(descs) < _MOST_DESCS:
                    descs.update(tensor["desc"] for tensor in tensors if tensor["position"] == "UB")

    def hints(self, only_desc: int | None = None) -> dict[int, str]:
        cubes: dict[int, list[Writer]] = {}
        for key, descs in self._suspects.items():
            for desc in descs or ():
                cubes.setdefault(desc, []).append(key._replace(core_type="aic"))
        return {
            desc: f"{self._labels.describe(desc, 'tensor')} was dumped from UB by a cube core "
            f"({name_writers(cubes[desc])}), which has none on A2 and A3, so those values mean nothing: dump it under "
            "`if ASCEND_IS_AIV`. A vector core that has written only from vector functions passes for a cube core too"
            for desc in [desc for desc in sorted(cubes) if only_desc in (None, desc)][:_MOST_DESCS]
        }
