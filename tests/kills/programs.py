"""What runs under `ascdump exec`: `programs.py tap|console`. It writes until its stdin ends, and then says how much."""

import os
import select
import sys
from itertools import count

from tests.daemon.jobs import CORES, kernel
from tests.support.console import tensor

PACE_S, STEPS_A_BURST = 0.1, 3


def console_steps():
    """Each as its text, and the fields of its record."""
    for step in count():
        block = step % CORES
        if step % 5 == 4:
            values = list(range(step, step + 2 + step % 70))
            data = b"".join(value.to_bytes(8, "little") for value in values)
            yield tensor(values, step, block), {"kind": "tensor", "desc": step, "data_hex": data.hex()}
        else:
            text = f"[AIV Block {block}/{CORES}] step {step} 算\n"
            yield text, {"kind": "printf", "block_idx": block, "text": text}


def _print():
    for text, _ in console_steps():
        os.write(sys.stdout.fileno(), text.encode())
        yield


def _write_to_rings():
    from tests.support.hooked_job import Device, poll  # it loads the stand-in runtime

    device = Device(0, CORES, 4096)
    for step, cores in enumerate(zip(*map(kernel, range(CORES)), strict=True), 1):
        for core, tlvs in enumerate(cores):
            for record in tlvs:
                device.write(record, core)
        if step % STEPS_A_BURST == 0:
            poll(device)
        yield


if __name__ == "__main__":
    for steps, _ in enumerate({"tap": _write_to_rings, "console": _print}[sys.argv[1]](), 1):
        if steps % STEPS_A_BURST == 0 and select.select([sys.stdin], [], [], PACE_S)[0]:
            sys.exit(print(steps, file=sys.stderr))
