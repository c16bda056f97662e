"""Console text as each generation of the runtime prints it, and ways to decode it."""

import numpy as np

from collector.wire import BytesView, Ending
from collector.wire.console.decoder import ConsoleDecoder
from tests.support.decoding import restarted

RULE = "-" * 77
BANNER = f"{RULE}\n{'HiIPU Print':-^77}\n{RULE}\n"


def head(label, used=4096, op="Scale", blocks=2, flag=0, core_type="AIV"):
    full = "Remain block space is not enough, printing information may be incomplete!\n" * (flag == 7)
    return (
        f"{f'opType={op}, ' if op else ''}{full}DumpHead: {label}, CoreType={core_type}, block dim={blocks}, "
        f"total_block_num={blocks}, block_remain_len={1048576 - used}, block_initial_space=1048576, rsv={flag}, "
        "magic=5aa5bccd\n"
    )


def tensor_line(desc, dtype, count, block=0):
    """With no block, as a linear workspace's."""
    start, addr = ("", "40") if block is None else (f"[AIV Block {block}] ", "0x40")
    return f"{start}DumpTensor: desc={desc}, addr={addr}, data_type={dtype}, position=UB, dump_size={count}\n"


def tensor(values, desc=3, block=0, shaped=False):
    values = np.asarray(values)
    return tensor_line(desc, values.dtype.name, values.size, block) + (_nested if shaped else _flat)(values) + "\n"


def _cell(value):
    return f"{value:f}" if isinstance(value, float) else str(int(value))


def _flat(values):
    cells = list(map(_cell, values.ravel().tolist()))
    ends = [", \n" if index and index % 30 == 0 else ", " for index in range(len(cells) - 1)]
    return "[" + "".join(map("".join, zip(cells, [*ends, "]"], strict=True)))


def _nested(values):
    inner = ",".join(map(_cell, values.tolist())) if values.ndim == 1 else ",\n".join(map(_nested, values))
    return f"[{inner}]"


def every_generation(seed):
    rng = np.random.default_rng(seed)
    return "".join(
        [
            head("AIV-0") + "CANN Version: 8.5.0, TimeStamp: 1\n  索引 0\n",
            tensor(rng.normal(size=70).astype(np.float32), 1, None),
            head("AIV-1") + tensor(rng.integers(-999, 999, (2, 3, 4), np.int32), 2, None, shaped=True),
            f"[AIV Block 1/2] seed {seed}\n" + tensor(rng.integers(0, 999, 65, np.uint16), 3, 1),
            "descId is 7, rsv is 0, timeStamp is 99, pcPtr is 1, entry is 90.\n",
            tensor(rng.normal(size=(4, 3)).astype(np.float16), 4, 1, shaped=True),
            f"{BANNER}=> Vec 0\n=== [TPRINT Tile] Data Type: float32, Layout: ND, TileType: Vec ===\n",
            "  Shape: [2, 2], Valid Shape: [2, 2]\n" + "%8.4f %8.4f\n" * 2 % tuple(rng.normal(size=4)) + "\ndone\n",
        ]
    )


def decode_text(text, sizes=(), *, idle=False, decoder=None):
    """The records, each with its `part` if it has one. At each of `sizes` the log is read, and the daemon restarted."""
    data, decoder, records = text if isinstance(text, bytes) else text.encode(), decoder or ConsoleDecoder(), []
    looks = [(size, ending) for size in sizes for ending in (Ending.OPEN, Ending.IDLE)[: 1 + idle]]
    for size, ending in [*looks, (len(data), Ending.FINAL)]:
        for some, _, part in decoder.read(BytesView(data[:size]), ending):
            records += [record | {"part": part} for record in some] if part else some
        decoder = restarted(decoder)
    return records
