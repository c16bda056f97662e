"""Reads one process's lines, and says what each marker means."""

from collections.abc import Callable
from typing import cast

from collector.common.patterns import lazy
from collector.model.records import OVERFLOWED, CoreType, Record, loss, with_stand_ins
from collector.tensors.dtypes import BY_NAME
from collector.wire.bodies import POSITIONS
from collector.wire.console import markers
from collector.wire.console.process import DROPPED, Process, owner_of
from collector.wire.console.section import SLOT_BYTES, Section
from collector.wire.console.tensors import dtype_named
from collector.wire.console.tiles import Tile
from collector.wire.console.values import OpenValues
from collector.wire.limits import MAX_BLOCKS, Malformed

_SLOT_OVERHEAD, _THREAD_SLOT = 48, 2048
_TILE_POSITIONS = {"Vec": "UB", "Mat": "L1", "Left": "L0A", "Right": "L0B", "Acc": "L0C", "Bias": "BIAS"}
_LOGGED = lazy(
    r"(?:PrintInfo: |DumpTensor: (?!desc=))(.*\n?)|((?:\[AI[CV] Block \d+\] )?DumpTensor: .*\n?|descId .*\n?)"
)
_Field = str | None


def read(process: Process, text: str, marked: list[tuple[int, int]]) -> None:
    at = 0
    for start, end in marked:
        process.read_plain(text[at:start])
        _read_marked(process, text[start:end])
        at = end
    process.read_plain(text[at:])


def _read_marked(process: Process, line: str) -> None:
    if not markers.CANN_LOG.match(line) and not line.startswith(markers.HOST_LINE):
        _read_markers(process, line, is_logged=False)
    elif not process.on_console and (logged := _LOGGED.search(line)):
        _read_markers(process, logged[1] or logged[2] or "", is_logged=True)
    else:  # beside the console, CANN's log only repeats it
        process.keep(line.removeprefix(markers.HOST_LINE))


def _read_markers(process: Process, line: str, *, is_logged: bool) -> None:
    at = end = 0
    while marker := markers.find(line, end):
        if (before := line[at : marker.start()]).strip(" ") or process.line:
            process.read_plain(before)
        process.lacks_values |= bool(process.tensor and not process.tensor.count and marker.lastgroup == "tensor")
        process.close_tensor()
        process.line, process.on_console = None, process.on_console or not is_logged
        try:
            _READERS[marker.lastgroup or ""](process, *markers.fields(marker))
        except Malformed:
            _on_cut(process, None, marker["head"])
        end = marker.end()
        at = marker.start() if process.line else end
    process.read_plain(line[at:])


def _on_printf(process: Process, core_type: str, block: str, is_assert: _Field) -> None:
    process.line = process.owner(in_section=False) | _block(core_type, block)
    process.line["kind"] = "assert" if is_assert else "printf"


def _on_assertion(process: Process) -> None:
    section = process.section
    in_section = section is not None and (section.is_cce or section.may_be_asserts or not section.held)
    process.line = process.owner(in_section=in_section) | {"kind": "assert"}
    if section and section.may_be_asserts:
        section.end()


def _on_tensor(
    process: Process,
    core_type: _Field,
    block: str,
    desc: str,
    ring: _Field,
    addr: str,
    dtype: str,
    position: str,
    count: _Field,
) -> None:
    _check_bits(32, desc)
    expected, name = None if count is None else int(count), dtype_named(dtype)
    size = 32 + -(-(expected or 0) * (BY_NAME[name].bits if name else 8) // 256) * 32
    owner = process.owner(in_section=process.in_slot and not (core_type or ring), size=size)
    if core_type:
        owner |= _block(core_type, block)
    about: Record = {"kind": "tensor", "desc": int(desc), "addr": int(addr, 16)}
    about["position"] = position if position in POSITIONS else "unknown"
    _open(process, OpenValues(tensor=owner | about, expected=expected), dtype)


def _open(process: Process, tensor: OpenValues | Tile, dtype: str) -> None:
    if name := dtype_named(dtype):
        tensor.tensor["dtype"], process.tensor = name, tensor
        tensor.ended = tensor.expected == 0
    else:
        text = f"a tensor of the type {dtype} cannot be read from text; any values follow as lines"
        process.add(owner_of(tensor.tensor) | loss("unknown_type", text, count=1))


def _on_timestamp(process: Process, desc: str, cycle: str, pc: str, entry: _Field) -> None:
    _check_bits(32, desc)
    _check_bits(64, cycle, pc, entry)
    is_rings = entry is not None and process.section is not None and process.section.room < 32
    stamp = process.owner(in_section=process.in_slot and not is_rings, size=32)
    stamp |= {"kind": "timestamp", "desc": int(desc), "cycle": int(cycle), "pc": int(pc)}
    if entry and int(entry):  # some linear readers print 0 there
        stamp["entry"] = int(entry)
    process.add(stamp)


def _on_head(process: Process, op: _Field, label: str, number: str, rest: str) -> None:
    about = dict(item.split("=") for item in rest.split(", ")[1:])
    sizes = {name: int(value) for name, value in about.items() if value.isdigit()}
    op, process.next_op, index = op or process.next_op, None, int(number)
    if index >= MAX_BLOCKS:
        raise Malformed("no device has so many cores")
    before, first_op = process.heads.get(label + number, (None, None))
    is_again = not op and before == rest and label != "block_id="
    op = first_op if is_again else op
    process.heads[label + number] = rest, op

    owner: Record = {"kind": "printf", "op": op} if op else {"kind": "printf"}
    if label == "AIV-":
        owner |= {"kind": "printf", "core_type": "aiv", "core_id": index}
    elif core_type := "AIC" if label == "AIC-" else {"AIC": "AIC", "AIV": "AIV"}.get(about.get("CoreType", "")):
        owner |= _block(core_type, number)  # a cube core's slot is 50 or 72 further on, which the text does not tell
    else:
        owner["block_idx"] = index
    used = sizes.get("block_initial_space", SLOT_BYTES) - sizes.get("block_remain_len", 0)
    process.enter(
        Section(owner, used - _SLOT_OVERHEAD, [int(label == "AIC-"), index], may_be_asserts=is_again or not op)
    )
    if is_again:
        return
    meta = owner | {"kind": "meta"}
    if "block dim" in sizes:
        meta |= {"kind": "meta", "block_num": sizes["block dim"], "mix": about.get("CoreType") == "MIX"}
    if sizes.keys() >= {"block_initial_space", "block_remain_len", "total_block_num"}:
        meta["slot"] = {
            "index": index,
            "length": sizes["block_initial_space"],
            "remaining": sizes["block_remain_len"],
            "blocks": sizes["total_block_num"],
            "flag": sizes.get("rsv", 0),
        }
    process.add(with_stand_ins(meta))
    if sizes.get("rsv") == OVERFLOWED:
        process.add(owner | loss("overflow", DROPPED))


def _on_thread(process: Process, op: str, block: str, thread: str) -> None:
    owner: Record = {"kind": "printf", "op": op, "block": [int(block), 0, 0], "thread": [int(thread), 0, 0]}
    if int(block) < MAX_BLOCKS:
        owner |= {"kind": "printf", "core_type": "simt", "core_id": int(block)}
    process.enter(Section(owner, _THREAD_SLOT - _SLOT_OVERHEAD, [2, int(block), int(thread)]))


def _on_full(process: Process, op: _Field) -> None:
    """It comes after a thread's head, but within a core's, which has the flag too."""
    process.next_op = op
    if not op and process.section and process.section.is_empty and "thread" in process.section.owner:
        process.add(owner_of(process.section.owner) | loss("overflow", DROPPED))


def _on_banner(process: Process) -> None:
    process.drop_rule()
    process.enter(None)
    process.logical_block = None
    process.enter(Section({"kind": "printf"}))


def _on_cce_block(process: Process, block: str) -> None:
    process.logical_block, process.sub_blocks = int(block), 0
    process.enter(Section({"kind": "printf", "block_idx": int(block)}))


def _on_cce_part(process: Process, unit: _Field, part: _Field, vector_block: _Field) -> None:
    owner: Record = _block("AIV", vector_block) if vector_block else {"kind": "printf"}
    if not vector_block and process.logical_block is not None:
        owner["block_idx"] = process.logical_block
        if unit:
            owner["core_type"] = "aic" if unit == "Cube " else "aiv"
        if unit != "Cube ":
            owner["sub_block"] = int(part) if part else process.sub_blocks
            process.sub_blocks += 1
    process.enter(Section(owner))


def _on_tile(process: Process, is_global: _Field, dtype: str, tile_type: _Field) -> None:
    tensor = process.owner(in_section=not process.in_slot) | {"kind": "tensor"}
    if position := "GM" if is_global else _TILE_POSITIONS.get(tile_type or ""):
        tensor["position"] = position
    if process.next_desc is not None:
        tensor["desc"], process.next_desc = process.next_desc, None
    _open(process, Tile(tensor=tensor), dtype)


def _on_tile_desc(process: Process, desc: str, dtype: _Field, count: str, rank: _Field) -> None:
    _check_bits(32, desc)
    if not dtype:
        process.next_desc = int(desc)
        return
    tensor = process.owner(in_section=not process.in_slot) | {"kind": "tensor", "desc": int(desc), "position": "GM"}
    _open(process, Tile(tensor=tensor, expected=int(count), printed=int(count), rank=int(rank or 0)), dtype)


def _on_unsaved(process: Process, size: str) -> None:
    process.enter(None)
    process.add(loss("overflow", "the job's disk had no room for this part of its output", size=int(size)))


def _on_cut(process: Process, _op: _Field, is_head: _Field) -> None:
    """Its text is kept as a line. After a head that cannot be read, the lines are not the last core's."""
    process.line = process.owner(in_section=not is_head)
    process.add(process.line | loss("truncated", "the next line is the runtime's, and is cut short or damaged"))


def _check_bits(bits: int, *numbers: _Field) -> None:
    if any(int(number or 0) >> bits for number in numbers):
        raise Malformed("a number is larger than its field")


def _block(core_type: str, block: str) -> Record:
    return {"kind": "printf", "core_type": cast(CoreType, core_type.lower()), "block_idx": int(block)}


_READERS: dict[str, Callable[..., None]] = {
    "printf": _on_printf,
    "assertion": _on_assertion,
    "tensor": _on_tensor,
    "timestamp": _on_timestamp,
    "head": _on_head,
    "thread": _on_thread,
    "full": _on_full,
    "banner": _on_banner,
    "cce_block": _on_cce_block,
    "cce_part": _on_cce_part,
    "tile": _on_tile,
    "tile_desc": _on_tile_desc,
    "unsaved": _on_unsaved,
    "cut": _on_cut,
}
