"""One line of words for a record that is not text."""

import math

from collector.model.cores import counted
from collector.model.labels import Labels
from collector.model.records import Record, is_told

_NO_LABELS = Labels()
_SHOWN_ELSEWHERE = {"kind", "core_type", "core_id", "n", "data"}
_LONGEST_UNKNOWN = 1000


def summarise(record: Record, labels: Labels = _NO_LABELS) -> str:
    match record["kind"]:
        case "tensor":
            return _tensor(record, labels)
        case "timestamp":
            launch = f"launch {record['launch']}" if "launch" in record else "this launch"
            since = f" (+{record['cycle'] - record['entry']} in {launch})" if "entry" in record else ""
            return f"timestamp {labels.describe(record['desc'], 'timestamp')}  cycle {record['cycle']}{since}"
        case "meta":
            of = [
                record.get("op"),
                f"{record['block_num']} blocks" * is_told(record, "block_num"),
                "mix kernel" * record["mix"],
            ]
            return f"launch of {', '.join(filter(None, of)) or 'a kernel'}"
        case "loss":
            return _loss(record)
        case "notice":
            return f"notice ({record['reason']}): {record['text']}"
        case "printf" | "assert":
            return record["text"]
    fields = {name: value for name, value in record.items() if name not in _SHOWN_ELSEWHERE}
    return f"{record['kind']} (a kind of record from a newer ascdump): {fields}"[:_LONGEST_UNKNOWN]


def _tensor(tensor: Record, labels: Labels) -> str:
    shape = tensor.get("shape", [tensor["count"]])
    parts = [f"tensor {labels.describe(tensor['desc'], 'tensor', tensor)}"]
    if "block_idx" in tensor and "core_id" in tensor:
        parts.append(f"block {tensor['block_idx']}")
    if "launch" in tensor:
        parts.append(f"launch {tensor['launch']}")
    if "operand" in tensor and "op" in tensor:
        parts.append(f"of {tensor['op']}")
    form = [f"{tensor['dtype']}{shape}", tensor.get("layout"), tensor["position"] * is_told(tensor, "position")]
    parts.append(" ".join(filter(None, form)))
    if tensor.get("logical_shape", shape) != shape:
        parts.append(f"logically {tensor['logical_shape']}")
    if tensor["dtype"] == "unknown" and "operand" in tensor:
        parts.append(counted(tensor["count"], "byte"))
    elif tensor["count"] != math.prod(shape):
        parts.append(f"{tensor['count']} dumped")
    if stats := tensor.get("stats"):
        if "min" in stats and "max" in stats and "mean" in stats:
            parts.append(f"min {_short(stats['min'])} max {_short(stats['max'])} mean {_short(stats['mean'])}")
        negative = tensor.get("neg_inf", 0)
        counts = {"NaN": stats["nan"], "Inf": stats["inf"] - negative, "-Inf": negative, "zero": stats["zero"]}
        parts += [f"{count} {name}" for name, count in counts.items() if count]
    return "  ".join(parts)


def _loss(record: Record) -> str:
    amounts = []
    if "count" in record:
        bound = "up to " if record["reason"] == "overrun" else ""
        amounts.append(f"{bound}{counted(record['count'], 'record')}")
    if "bytes" in record:
        amounts.append(f"{record['bytes']} bytes")
    why = f": {record['text']}" if "text" in record else ""
    return f"LOSS ({', '.join([record['reason'], *amounts])}){why}"


def _short(number: float) -> str:
    return str(number) if isinstance(number, int) else f"{number:.5g}"
