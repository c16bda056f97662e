"""One line of words for a record that is not text."""

import math

from collector.model.labels import Labels
from collector.model.records import Record

_NO_LABELS = Labels()


def summarise(record: Record, labels: Labels = _NO_LABELS) -> str:
    match record["kind"]:
        case "tensor":
            return _tensor(record, labels)
        case "timestamp":
            since = f" (+{record['cycle'] - record['entry']} in this launch)" if "entry" in record else ""
            return f"timestamp {labels.describe(record['desc'], 'timestamp')}  cycle {record['cycle']}{since}"
        case "meta":
            return f"launch of {record['block_num']} blocks{', mix kernel' if record['mix'] else ''}"
        case "loss":
            return _loss(record)
        case "notice":
            return f"notice ({record['reason']}): {record['text']}"
    return record["text"]


def _tensor(tensor: Record, labels: Labels) -> str:
    shape = tensor.get("shape", [tensor["count"]])
    block = f"  block {tensor['block_idx']}" if "block_idx" in tensor else ""
    parts = [
        f"tensor {labels.describe(tensor['desc'], 'tensor')}{block}",
        f"{tensor['dtype']}{shape} {tensor['position']}",
    ]
    if tensor["count"] != math.prod(shape):
        parts.append(f"{tensor['count']} dumped")
    if stats := tensor.get("stats"):
        if "min" in stats and "max" in stats and "mean" in stats:
            parts.append(f"min {_short(stats['min'])} max {_short(stats['max'])} mean {_short(stats['mean'])}")
        counts = {"NaN": stats["nan"], "Inf": stats["inf"], "zero": stats["zero"]}
        parts += [f"{count} {name}" for name, count in counts.items() if count]
    return "  ".join(parts)


def _loss(record: Record) -> str:
    amounts = []
    if "count" in record:
        bound = "up to " if record["reason"] == "overrun" else ""
        amounts.append(f"{bound}{record['count']} record{'s' * (record['count'] != 1)}")
    if "bytes" in record:
        amounts.append(f"{record['bytes']} bytes")
    why = f": {record['text']}" if "text" in record else ""
    return f"LOSS ({', '.join([record['reason'], *amounts])}){why}"


def _short(number: float) -> str:
    return str(number) if isinstance(number, int) else f"{number:.5g}"
