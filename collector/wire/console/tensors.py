"""A tensor whose first line has been read, and whose values are still arriving."""

from collector.model.records import Record, loss, with_stand_ins
from collector.tensors.dtypes import BY_NAME
from collector.wire.core import Blob, Stored
from collector.wire.limits import MAX_TENSOR, Malformed

_ALIASES = {"float": "float32", "half": "float16", "bf16": "bfloat16", "double": "float64"}
#: The console prints no values of these, or wrong ones.
_UNPRINTED = ("string", "complex", "int4", "uint1 ", "float4", "float6")
_NOT_VALUES = "other text follows in their place; if every line has a prefix, remove it, as with cut or sed"


def dtype_named(text: str) -> str | None:
    """None for a type whose values cannot be read from text."""
    name = text.lower().removeprefix("dt_")
    name = _ALIASES.get(name, name)
    return name if name in BY_NAME and not f"{name} ".startswith(_UNPRINTED) else None


class OpenTensor(Stored, kw_only=True):
    #: Its record, so far without `count` and `data`.
    tensor: Record
    #: How many values the text has announced, if it has.
    expected: int | None = None
    count: int = 0
    blobs: list[Blob] = []
    #: Lines of something else that have come since its last values.
    strangers: int = 0
    ended: bool = False
    #: Why values are missing, if the text shows that some are.
    cut: str | None = None

    def take(self, text: str, at: int) -> int:
        """Reads those of its lines that start at `at`, and returns where they end."""
        raise NotImplementedError

    def add(self, numbers: str) -> int:
        """How many they are. Raises Malformed, and adds nothing, unless all are values of its type."""
        from collector.tensors.encoding import encode_values

        dtype = BY_NAME[self.tensor["dtype"]]
        if self.count * dtype.bits > 8 * MAX_TENSOR:
            raise Malformed(f"it is larger than the limit of {MAX_TENSOR >> 20} MiB")
        try:
            self.blobs.append(Blob(data := encode_values(numbers, dtype.name)))
        except (ValueError, OverflowError):
            raise Malformed(f"its text is not all {dtype.name} values") from None
        self.count += (count := dtype.count(len(data)))
        return count

    def stop(self, why: str) -> None:
        self.ended, self.cut = True, self.cut or why

    def close(self) -> list[Record]:
        """The tensor with the values that are surely its own, and the loss of any others."""
        if not self.ended:
            self.stop(_NOT_VALUES if self.strangers and not self.count else "its text breaks off")
        tensor, size = self.tensor, self.count * BY_NAME[self.tensor["dtype"]].bits // 8
        tensor["count"], tensor["data"] = self.count, b"".join([blob.data for blob in self.blobs])[:size]
        if not self.cut:
            return [with_stand_ins(tensor)]
        name = f"tensor {tensor['desc']}" if "desc" in tensor else "a tile"
        of = "" if self.expected is None else f" of its {self.expected}"
        return [with_stand_ins(tensor), loss("truncated", f"{name} has {self.count}{of} values here: {self.cut}")]

    @property
    def is_float(self) -> bool:
        return "float" in self.tensor["dtype"]
