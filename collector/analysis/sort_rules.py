"""The rules that the sort APIs set for their operands, and which of them a call breaks."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Literal, NamedTuple, TypedDict

from collector.analysis.dumps import Dumps
from collector.analysis.sort_call import CallFile, Operand, SortCall, Unit, find_operands, resolve_call
from collector.model.filters import Filter
from collector.model.labels import Labels

Rule = Literal["position", "alignment", "fits_ub", "size", "valid_bit", "repeat", "lists"]

_UB_KIB = {1001: 256, 2002: 256, 3102: 256, 2201: 192, 3002: 248, 3510: 248, 5102: 248}
_OLD_ARCHS = (1001, 2002)
_LISTS_BY_VALID_BIT = {3: 2, 7: 3, 15: 4}


class Breach(TypedDict):
    operand: str
    rule: Rule
    #: `unproven` where the description or the dump says too little to tell.
    verdict: Literal["broken", "unproven"]
    text: str


class _Least(NamedTuple):
    amount: int
    unit: Unit = "elements"


class SortResult(TypedDict):
    api: str
    arch: int
    broken: int
    rules: list[Breach]
    warnings: list[str]


class CheckSort(Dumps):
    def __init__(self, labels: Labels, chosen: Filter, file: CallFile, arch: int) -> None:
        super().__init__(labels, chosen)
        self._file, self._arch = file, arch

    def result(self) -> SortResult:
        call = resolve_call(self._file, self._arch, find_operands(self._file, self) if self._file.dumps_needed else {})
        rules = list(_check_merge(call) if call.api.startswith("MrgSort") else _check_plain(call))
        broken = sum(rule["verdict"] == "broken" for rule in rules)
        return {"api": call.api, "arch": call.arch, "broken": broken, "rules": rules, "warnings": self.warnings()}


def _least_sizes(call: SortCall) -> dict[str, _Least | None]:
    """The operands that the API checks, with the size that each needs for one repeat."""
    old = call.arch in _OLD_ARCHS
    few, run, proposals, pairs = _Least(16), _Least(32), _Least(128), _Least(256, "bytes")
    sizes: dict[str, tuple[_Least | None, ...]] = {
        "ProposalConcat": (proposals, few),
        "ProposalExtract": (few, proposals),
        "RpSort16": (proposals, proposals),
        "Sort32": (pairs, run, run),
        "Concat": (proposals, few, proposals) if old else (few, few, None),
        "Extract": (few, proposals, few) if old else (run, pairs, run),
    }
    return dict(zip(("dst", "src0", "src1"), sizes[call.api], strict=False))


def _check_plain(call: SortCall) -> Iterator[Breach]:
    for name, least in _least_sizes(call).items():
        operand = call.operands[name]
        yield from _check_placement(name, operand, 32)
        if name != "src1" or call.api == "Sort32":
            yield from _check_fit(name, operand, call.arch)
        if least:
            yield from _check_size(name, operand, least._replace(amount=least.amount * call.repeat))


def _check_merge(call: SortCall) -> Iterator[Breach]:
    half_proposals = call.api == "MrgSort4" and call.operands["dst"].dtype == "float16"
    for name, operand in call.operands.items():
        alignment = 16 if half_proposals else 8 if call.api == "MrgSort" and name != "dst" else 32
        yield from _check_placement(name, operand, alignment)
    yield from _check_fit("dst", call.operands["dst"], call.arch)
    lists = [operand for name, operand in call.operands.items() if name != "dst"]
    valid = _LISTS_BY_VALID_BIT.get(call.valid_bit or 0)
    if valid is None:
        yield _breach("call", "valid_bit", f"valid_bit is {call.valid_bit}; it must be 3, 7 or 15")
    elif valid > len(lists):
        yield _breach("call", "lists", f"valid_bit {call.valid_bit} merges {valid} lists; there are {len(lists)}")
    else:
        yield from _check_merge_sizes(call, lists[:valid])


def _check_merge_sizes(call: SortCall, lists: list[Operand]) -> Iterator[Breach]:
    unit: Unit = "bytes" if call.api == "MrgSort" else "elements"
    lengths, repeats = [operand.length for operand in lists], 1
    if len(lists) == 4 and len(set(lengths)) == 1 and not call.stop_on_exhaustion and _contiguous(lists, unit):
        repeats = call.repeat
        if not 1 <= repeats <= 255:
            yield _breach("call", "repeat", f"repeat is {repeats}; with four equal, contiguous lists it must be 1..255")
    if not call.stop_on_exhaustion:
        yield from _check_size("dst", call.operands["dst"], _Least(8 * sum(lengths) * call.repeat, unit))
    for index, (operand, length) in enumerate(zip(lists, lengths, strict=True)):
        yield from _check_fit(f"lists[{index}]", operand, call.arch)
        yield from _check_size(f"lists[{index}]", operand, _Least(8 * ((repeats - 1) * sum(lengths) + length), unit))


def _contiguous(lists: list[Operand], unit: Unit) -> bool:
    return all(
        one.addr is not None and following.addr == one.addr + 8 * one.length * (1 if unit == "bytes" else one.bits // 8)
        for one, following in pairwise(lists)
    )


def _check_placement(name: str, operand: Operand, alignment: int) -> Iterator[Breach]:
    if operand.position is None:
        yield _breach(name, "position", "no position given; it must lie in UB", proven=False)
    elif operand.position != "UB":
        yield _breach(name, "position", f"lies in {operand.position}; it must lie in UB")
    if operand.addr is None:
        yield _breach(name, "alignment", f"no addr given; it must be {alignment}-byte aligned", proven=False)
    elif excess := operand.addr % alignment:
        yield _breach(name, "alignment", f"address {operand.addr:#x} is {excess} past a multiple of {alignment} bytes")


def _check_fit(name: str, operand: Operand, arch: int) -> Iterator[Breach]:
    if (size := operand.size("bytes") or 0) > (room := _UB_KIB[arch] * 1024):
        yield _breach(name, "fits_ub", f"holds {size} bytes; UB on arch {arch} has {room}")


def _check_size(name: str, operand: Operand, least: _Least) -> Iterator[Breach]:
    size, needs = operand.size(least.unit), f"the call needs {least.amount} {least.unit}"
    if size is None:
        yield _breach(name, "size", f"no count given; {needs}", proven=False)
    elif size < least.amount and operand.count is None:
        yield _breach(name, "size", f"{size} {least.unit} were dumped, and it may hold more; {needs}", proven=False)
    elif size < least.amount:
        yield _breach(name, "size", f"holds {size} {least.unit}; {needs}")


def _breach(operand: str, rule: Rule, text: str, proven: bool = True) -> Breach:
    return {"operand": operand, "rule": rule, "verdict": "broken" if proven else "unproven", "text": text}
