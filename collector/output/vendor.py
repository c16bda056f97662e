"""What the CANN console prints, for scripts that read it. Losses and notices go to stderr, in our own words."""

import math
import sys
from collections.abc import Iterator
from itertools import pairwise

from collector.common.text import escape, escape_lines
from collector.model.batch import Batch
from collector.model.cores import Writer, block_of, writer_of
from collector.model.records import OVERFLOWED, STAND_INS, Record
from collector.output.base import Formatter
from collector.output.summary import summarise

_PER_LINE = 30
#: A shape can declare far more elements than were dumped, and the console prints a dash for each.
_MAX_DASHES = 1 << 16
_NO_ROOM = "Remain block space is not enough, printing information may be incomplete!\n"


class VendorConsole(Formatter):
    def __init__(self, *, at_terminal: bool) -> None:
        self._at_terminal = at_terminal
        #: Whose linear workspace's head came last.
        self._slot_of: Writer | None = None
        self._explained: set[str] = set()

    def format(self, batch: Batch, now: float) -> bytes:
        text = "".join(map(self._console_text, batch.records))
        return (escape_lines(text) if self._at_terminal else text).encode()

    def _console_text(self, record: Record) -> str:
        match record["kind"]:
            case "printf" | "assert":
                if record["kind"] == "assert" and writer_of(record).is_nobody:
                    return record["text"].removesuffix("\n") + "\n"
                return _thread_head(record) + record["text"] if "slot" in record else record["text"]
            case "tensor":
                for field in sorted(set(record.get("stand_ins", ())) - self._explained):
                    self._explained.add(field)
                    _tell(f"the input does not give some tensors' {field}, so {STAND_INS.get(field)} stands for it")
                return "".join(_tensor(record, in_slot=writer_of(record) == self._slot_of))
            case "timestamp":
                entry = f", entry is {record['entry']}" if "entry" in record else ""
                stamp = f"timeStamp is {record['cycle']}, pcPtr is {record['pc']}{entry}"
                return f"descId is {record['desc']}, rsv is 0, {stamp}.\n"
            case "meta":
                self._slot_of = writer_of(record)
                return (f"opType={record['op']}, " if "op" in record else "") + _slot_head(record)
        _tell(f"{writer_of(record).name} {summarise(record)}".lstrip())
        return ""


def _tell(message: str) -> None:
    print("ascdump:", escape(message), file=sys.stderr)


def _thread_head(record: Record) -> str:
    return f"blockId={record['block'][0]}, threadId={record['thread'][0]}\n"


def _slot_head(meta: Record) -> str:
    if "slot" not in meta or "core_type" not in meta:  # as the oldest readers print it
        return f"DumpHead: block_id={max(block_of(meta), 0)}, total_block_num={meta['block_num']}\n"
    slot, core_type = meta["slot"], meta.get("core_type", "").upper()
    return _NO_ROOM * (slot["flag"] == OVERFLOWED) + (
        f"DumpHead: {core_type}-{slot['index']}, CoreType={'MIX' if meta['mix'] else core_type}, "
        f"block dim={meta['block_num']}, total_block_num={slot['blocks']}, block_remain_len={slot['remaining']}, "
        f"block_initial_space={slot['length']}, rsv={slot['flag']}, magic=5aa5bccd\n"
    )


def _tensor(tensor: Record, in_slot: bool) -> Iterator[str]:
    from collector.tensors.values import to_array

    addr = f"{tensor['addr']:x}"
    if "block_idx" in tensor and not in_slot:  # a linear workspace's console has no block, and no 0x
        addr = "0x" + addr
        yield f"[{tensor.get('core_type', 'aic').upper()} Block {tensor['block_idx']}] "
    yield (
        f"DumpTensor: desc={tensor['desc']}, addr={addr}, data_type={tensor['dtype']}, "
        f"position={tensor['position']}, dump_size={tensor['count']}\n"
    )
    if "data" not in tensor:
        return
    cells = [_cell(value) for value in to_array(tensor).ravel().tolist()]
    if tensor["dtype"].startswith("float8"):  # the console's tables for these have one NaN, with no sign
        cells = ["nan" if cell == "-nan" else cell for cell in cells]
    shape = [] if tensor["dtype"] == "unknown" and "operand" in tensor else tensor.get("shape", [])
    wanted = math.prod(shape)
    if shape and wanted != len(cells):
        verdict = "data is not enough" if wanted > len(cells) else "dumpSize is greater than shapeSize"
        yield f"shape is {shape}, dumpSize is {len(cells)}, {verdict}.\n"
    if shape and 0 < wanted <= len(cells) + _MAX_DASHES:
        yield _nested(cells[:wanted] + ["-"] * (wanted - len(cells)), shape) + "\n"
    else:
        starts = [0, *range(_PER_LINE + 1, len(cells), _PER_LINE), len(cells)]
        yield "[" + ", \n".join(", ".join(cells[a:b]) for a, b in pairwise(starts)) + "]\n"


def _cell(value: complex) -> str:
    if isinstance(value, float):
        return "-nan" if math.isnan(value) and math.copysign(1, value) < 0 else f"{value:f}"
    return str(int(value)) if isinstance(value, int) else f"({value.real:f},{value.imag:f})"


def _nested(cells: list[str], shape: list[int]) -> str:
    for depth, size in enumerate(reversed(shape)):
        separator = ",\n" if depth else ","
        cells = [f"[{separator.join(cells[start : start + size])}]" for start in range(0, len(cells), size)]
    return cells[0]
