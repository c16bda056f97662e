"""The compiled loop gives what Python gives, whatever the bytes. test_printf.py holds both to libc."""

import ctypes
import locale
import platform
import random
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from collector.sim import tlv
from collector.wire import CoreState, bodies
from collector.wire.parser import parse
from tests.support.loops import assert_loops_agree, needs_loop
from tests.support.processes import needs
from tests.support.samples import record_of

EDGES = [edge + step for edge in (0, *(1 << bit for bit in (5, 7, 8, 15, 16, 31, 32, 63))) for step in (-1, 0, 1)]
COMPILED_TYPES = ["float32", "float16", "bfloat16", "int8", "int16", "int32", "uint8", "uint16", "uint32"]


@pytest.fixture(autouse=True)
def _compiled():
    needs_loop()


def number(rng, bits=64):
    return rng.choice([rng.choice(EDGES), -rng.choice(EDGES), rng.getrandbits(rng.randrange(1, 65))]) % (1 << bits)


def real(rng):
    """Many lie just between two decimals, or round up to the next whole number."""
    value = rng.choice([rng.randrange(4000) / 2 ** rng.randrange(12), 10 ** rng.uniform(-25, 25), 9.9999996, 0.0])
    packed = struct.pack(rng.choice("fd"), rng.choice([value, -value]))
    return rng.choice([int.from_bytes(packed, "little")] * 5 + [number(rng), 0x7F800000, 0xFFC00000])


def string(rng):
    edges = [b"\xc0\x80", b"\xe0\x9f\xbf", b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"\xf0\x8f\xbf\xbf", b"\x80", b"\xe5"]
    valid = "".join(rng.choices("ab %]\n\x80\u07ff\u0800归\ud7ff\ue000\U00010000\U0010ffff", k=rng.randrange(6)))
    return valid.encode() + rng.choice([b"", b"x" * rng.choice([20, 250, 4090]), *[b""] * 20, rng.choice(edges)])


def printf(rng):
    format_, args = rng.choice([b"", b"[AIV Block 1/2] "] * 20 + [b"[ASSERT] ", b"[AIC Block 0/1] [ASSERT] "]), []
    for _ in range(rng.randrange(4)):
        flags = "".join(rng.choices("-+ 0#", k=rng.choice([0, 0, 1, 2, 3])))
        width = rng.choice([""] * 30 + ["1", "6", "12", "30", "255"] * 4 + ["256", "*"])
        precision = rng.choice([""] * 20 + [f".{places}" for places in ("", *range(22), "007", 255, 256, "*")])
        letter = rng.choice("diuoxXfffFeEgGcssp" * 3 + "aAn%")
        length = rng.choice([""] * 30 + ["hh", "h", "l", "ll", "z", "t", "j"] * 2 + ["L", "lll"])
        format_ += f"%{flags}{width}{precision}{length}{letter}".encode() + rng.choice([b"", b" ", b"%%", b"]"])
        args.append(string(rng) if letter == "s" else real(rng) if letter in "fFeEgGaA" else number(rng))
    return record_of(format_, *rng.choice([args] * 20 + [args[:-1], [*args, string(rng)]])).data


def tensor(rng):
    dtype = rng.choice([*tlv.DTYPE_CODES, *COMPILED_TYPES * 5])
    count, scale = rng.choice([1, 2, 31, 32, 33, 100, 1000]), 10 ** rng.uniform(-8, 4)
    values = np.random.default_rng(rng.getrandbits(32)).normal(size=count).astype(np.float32) * scale
    finite = {"float32": values, "float16": values.astype(np.float16), "bfloat16": values.view(np.uint16)[1::2]}
    data = finite[dtype].tobytes() if dtype in finite else rng.randbytes(4 * count)
    data = rng.choice([data] * 6 + [rng.randbytes(count), bytes(8) + data, b"\0\x80" * 4, b"\0\0\0\x80\0\0\0\0"])
    shapes = [[number(rng, rng.choice([4, 32])) for _ in range(rng.choice([0, 0, 1, 2, 3, 8]))] for _ in range(2)]
    fields = {"desc": number(rng, 32), "addr": number(rng, 32), "block_idx": number(rng, 16), "shape": shapes[0]}
    whole = tlv.tensor(data, dtype, position=rng.choice(tlv.POSITIONS), **fields)
    parts = tlv.tensor_fragments(whole, 512) if rng.random() < 0.05 else [whole]
    return b"".join(part.data for part in [tlv.shape(*shapes[1])] * rng.choice([0, 0, 1]) + parts)


def timestamp(rng):
    return tlv.timestamp(
        number(rng, 32), number(rng), pc=number(rng), entry=number(rng), block_idx=number(rng, 16)
    ).data


def pending(rng):
    """What leaves state behind for a later record."""
    return rng.choice([tlv.shape(3, 4), tlv.tensor_fragments(tlv.tensor(bytes(64)), 32)[0]]).data


def simt_printf(rng):
    scalar, place = printf(rng), struct.pack("<6I16x", *(number(rng, 32) for _ in range(6)))
    return struct.pack("<II", tlv.SIMT_PRINTF, len(scalar) + 24) + place + scalar[16:]


def damaged(rng, record):
    at = rng.randrange(min(len(record), rng.choice([8, 32, 80, len(record)])))
    longer = record[:4] + struct.pack("<I", len(record) - 8 + rng.choice([8, 16, 24, 32, 48])) + record[8:]
    new = bytes([rng.choice([0, 1, 8, 37, 255, record[at] ^ 1 << rng.randrange(8)])])
    return rng.choice([record[:at] + new + record[at + 1 :]] * 4 + [record[:at], longer, longer + bytes(32)])


KERNELS = {
    "printf": (bodies.SCALAR, [printf]),
    "tensors": (bodies.SCALAR, [tensor]),
    "mixed": (bodies.SCALAR, [printf, timestamp, tensor] * 4 + [pending]),
    "simt": (bodies.SIMT, [simt_printf] * 20 + [timestamp, printf]),
}


@pytest.mark.parametrize("damage", [0, 0.2], ids=["whole", "damaged"])
@pytest.mark.parametrize("kernel", KERNELS)
def test_both_loops_give_the_same_bytes(kernel, damage):
    (dialect, makers), taken = KERNELS[kernel], 0
    for seed in range(60):
        rng = random.Random(f"{kernel} {damage} {seed}")
        records = [rng.choice(makers)(rng) for _ in range(30)]
        records = [damaged(rng, record) if rng.random() < damage else record for record in records]
        cut = rng.randrange(30)
        taken += assert_loops_agree(
            dialect,
            b"".join(records[:cut]),
            b"".join(records[cut:]),
            core_type=rng.choice(["aic", "simt", None]),
            n=number(rng, 62),
            marks=rng.choice(
                [None, {"doubtful": True}, {"doubtful": True, "cycle": 1 << 50}][: 2 + (kernel == "simt")]
            ),
        )
    assert taken > 60 * 30 / 4  # or this would compare Python with itself


def test_every_16_bit_float_has_its_value():
    for dtype in "float16", "bfloat16":
        runs = [np.arange(start, start + 64, dtype=np.uint16).tobytes() for start in range(0, 1 << 16, 64)]
        taken = assert_loops_agree(bodies.SCALAR, b"".join(tlv.tensor(run, dtype).data for run in runs))
        assert taken == {"float16": 992, "bfloat16": 1020}[dtype]  # all that are finite


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it sets a bit of that CPU")
def test_float16_is_handed_back_while_the_cpu_takes_subnormals_for_zero():
    libm, usual = ctypes.CDLL("libm.so.6"), (ctypes.c_uint32 * 8)()
    libm.fegetenv(usual)
    libm.fesetenv((ctypes.c_uint32 * 8)(*usual[:7], usual[7] | 0x40))
    try:
        assert assert_loops_agree(bodies.SCALAR, tlv.tensor(b"\1\0\2\0", "float16").data) == 0
    finally:
        libm.fesetenv(usual)


@pytest.mark.parametrize(("size", "taken"), [(65532, 3), (65536, 3), (70000, 0)])
def test_a_long_tensor_is_summed_in_the_same_order(size, taken):
    values = np.random.default_rng(size).lognormal(sigma=9, size=size // 4).astype(np.float32)
    assert assert_loops_agree(bodies.SCALAR, tlv.tensor(values.tobytes(), "float32").data * 3) == taken


def test_ordinary_records_all_take_the_compiled_loop():
    records = [
        tlv.printf("%s %5d %08x %.3f %e %g %c 100%% 归\n", "tile", -3, 255, 0.5, 1e9, 1e-9, 65),
        tlv.timestamp(7, 1 << 40),
        tlv.shape(2, 4),
        *(tlv.tensor(bytes(32), dtype) for dtype in COMPILED_TYPES),
    ]
    assert assert_loops_agree(bodies.SCALAR, b"".join(record.data for record in records) * 300) == 11 * 300


def test_the_locale_changes_nothing(tmp_path, monkeypatch):
    definition = 'LC_NUMERIC\ndecimal_point ","\nthousands_sep "."\ngrouping 3\nEND LC_NUMERIC\n'
    (tmp_path / "source").write_text(definition)
    (tmp_path / "charmap").write_text("<code_set_name> ASCII\nCHARMAP\n<U0000>..<U007F> \\x00\nEND CHARMAP\n")
    command = [needs("localedef"), "-c", "-f", tmp_path / "charmap", "-i", tmp_path / "source", tmp_path / "comma"]
    subprocess.run(command, capture_output=True)  # it warns of the other categories
    monkeypatch.setenv("LOCPATH", str(tmp_path))
    record = tlv.printf("%f %.25f %e %G %f", 1234.5, 0.5, 1234.5, 1234.5, 2.0**60)
    before = locale.setlocale(locale.LC_NUMERIC)
    try:
        locale.setlocale(locale.LC_NUMERIC, "comma")
        assert assert_loops_agree(bodies.SCALAR, record.data) == 1
        assert locale.localeconv()["decimal_point"] == ","
    finally:
        locale.setlocale(locale.LC_NUMERIC, before)


def test_threads_share_nothing():
    def texts(step):
        buf = tlv.printf("%d %e\n", step, 0.5).data * 3000
        return {record["text"] for records in parse(CoreState("aiv"), bodies.SCALAR, buf) for record in records}

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(texts, range(8))) == [{f"[AIV Block 0/1] {step} 5.000000e-01\n"} for step in range(8)]
