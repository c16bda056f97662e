import ctypes
import math
import platform
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from collector.sim import tlv
from collector.wire import BytesView, CoreState, Ending, bodies
from collector.wire.limits import BATCH_TEXT, MAX_ARGUMENTS, MAX_TEXT
from collector.wire.parser import parse, read_body
from collector.wire.stream.decoder import StreamDecoder
from tests.support.decoding import decode, reasons
from tests.support.samples import record_of, stream

needs_glibc = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="C libraries differ on %a and -nan")


def parsed(record):
    [[result]] = parse(CoreState("aiv"), bodies.SCALAR, record.data)
    return result


def rendered(format_, *args):
    """By the general renderer, and by the compiled loop wherever that applies."""
    record = record_of(format_, *args)
    text = read_body(bodies.SCALAR, record.data, 0)[0]["text"]
    assert parsed(record)["text"] == text
    return text


def by_libc(format_, *args):
    buffer = ctypes.create_string_buffer(4096)
    size = ctypes.CDLL(None).snprintf(buffer, len(buffer), format_.encode(), *args)
    return buffer.raw[:size].decode(errors="backslashreplace")


def single(value):
    return int.from_bytes(struct.pack("<f", value), "little")


def double(value):
    return int.from_bytes(struct.pack("<d", value), "little")


@st.composite
def openings(draw):
    """A conversion up to its length, and the arguments of its stars."""
    flags = draw(st.text("-+ #0", max_size=3))
    width = draw(st.sampled_from(["", "", "1", "7", "24", "130", "*"]))
    precision = draw(st.sampled_from(["", "", ".", ".0", ".1", ".3", ".07", ".13", ".30", ".*"]))
    # With a 0 flag and a negative width, glibc pads a float with zeros on the right, against the standard.
    widths = [draw(st.integers(0 if "0" in flags else -20, 20))] if width == "*" else []
    precisions = [draw(st.integers(-3, 20))] if precision == ".*" else []
    return f"%{flags}{width}{precision}", widths + precisions


@needs_glibc
@settings(max_examples=400)
@given(
    openings(),
    st.sampled_from(["", "hh", "h", "l", "ll", "z", "t", "j"]),
    st.sampled_from("diuoxX"),
    st.integers(-(2**63), 2**63 - 1) | st.integers(-300, 300),
)
def test_integers_are_as_in_c_at_64_bits(opening, length, letter, value):
    start, stars = opening
    wanted = by_libc(f"<{start}{length or 'll'}{letter}>", *stars, ctypes.c_int64(value))
    assert rendered(f"<{start}{length}{letter}>", *stars, value) == wanted


@needs_glibc
@settings(max_examples=700)
@given(openings(), st.sampled_from("feEgGaA"), st.booleans(), st.data())
def test_floats_are_as_in_c(opening, letter, is_double, data):
    start, stars = opening
    usual = st.sampled_from([0.5, 1.5, 2.5, -0.0, 99999.5, 2.0**-14, math.inf, math.nan, -math.nan])
    # A double with four zero bytes on top cannot be told from a float.
    value = data.draw(usual | (st.floats().filter(lambda it: double(it) >> 32) if is_double else st.floats(width=32)))
    slot = double(value) if is_double else single(value)
    assert rendered(f"<{start}{letter}>", *stars, slot) == by_libc(f"<{start}{letter}>", *stars, ctypes.c_double(value))


@needs_glibc
@settings(max_examples=200)
@given(openings(), st.text("ab %\n\t归é", max_size=12), st.integers(1, 255))
def test_strings_and_characters_are_as_in_c(opening, text, byte):
    start, stars = opening
    assert rendered(f"<{start}s>", *stars, text.encode()) == by_libc(f"<{start}s>", *stars, text.encode())
    assert rendered(f"<{start}c>", *stars, byte) == by_libc(f"<{start}c>", *stars, byte)


@pytest.mark.parametrize(
    ("format_", "args", "text"),
    [
        ("%x %hx %hhd", (-1, -1, 200), "ffffffffffffffff ffff -56"),
        ("%p %p [%8p]", (0xC0FFEE, 0, 255), "0xc0ffee 0 [    0xff]"),
        ("%F %F", (single(math.inf), single(1.5)), "inf 1.500000"),
        ("%f %f %E", (0xFFC00000, 0x7F800001, 0xFFC00000), "-nan nan -NAN"),
        ("%f %.10f", (double(0.1), single(0.1)), "0.100000 0.1000000015"),
        ("%d then %d and %s", (1,), "1 then %d and %s"),
        ("%y %n %Lf %d 5%", (7,), "%y %n %Lf 7 5%"),
        ("92%% of %%d", (), "92% of %d"),
        ("only %d", (1, 2, b"an extra string that is longer than any padding"), "only 1"),
        ("%s|%s|%s", (b"", "归一化".encode(), b"%d"), "|归一化|%d"),
        (b"\xff%s", (b"\xe5\xbd",), "\\xff\\xe5\\xbd"),
        ("", (), ""),
    ],
)
def test_where_the_device_departs_from_c(format_, args, text):
    assert rendered(format_, *args) == text


def test_one_format_with_different_numbers_of_arguments():
    assert [rendered("%d %d", *range(count)) for count in (2, 1, 3, 0)] == ["0 1", "0 %d", "0 1", "%d %d"]


@pytest.mark.parametrize("code", [tlv.PRINTF, tlv.ASSERT])
@pytest.mark.parametrize("head", ["", "[AIC Block 3/8] "])
def test_an_assert_is_known_by_its_format_too(code, head):
    record = parsed(record_of(f"{head}[ASSERT] %s:%u: f(): Assertion `a:1:' failed.\n", b"C:/a b.h", 12, code=code))
    assert (record["kind"], record["file"], record["line"]) == ("assert", "C:/a b.h", 12)


def test_a_printf_that_only_quotes_an_assert_is_a_printf():
    assert parsed(record_of("%s", b"[ASSERT] a.h:1: x"))["kind"] == "printf"
    assert parsed(record_of("saw [ASSERT] a.h:1: x"))["kind"] == "printf"


@pytest.mark.parametrize(
    ("record", "why"),
    [
        (record_of("%999999999d", 1), "limit"),
        (record_of("%.999999999f", 1), "limit"),
        (record_of(f"%{'9' * 5000}d", 1), "limit"),
        (record_of("%*d", -(2**31), 1), "limit"),
        (record_of("%100000d%100000d", 1, 2), "limit"),
        (record_of("%s", b"\xff" * (MAX_TEXT // 2)), "limit"),
        (record_of("x" * (MAX_TEXT + 1)), "limit"),
        (record_of("%d", *range(MAX_ARGUMENTS + 1)), "limit"),
        (record_of("%s", 1 << 40), "outside"),
        (record_of("%s", -8), "outside"),
        (record_of("%s", 0), "outside"),
    ],
)
def test_a_printf_past_a_limit_costs_itself_alone(record, why):
    first, lost, last = decode(stream([record_of("a"), record, record_of("b")], block_length=1 << 20))
    assert (first["text"], last["text"]) == ("a", "b")
    assert (reasons([lost]), lost["bytes"]) == (["corrupt"], len(record))
    assert why in lost["text"]


def test_wide_conversions_do_not_make_huge_batches():
    data = stream([record_of("%100000d", 1)] * 400)
    batches = StreamDecoder.start("aiv", 0, None).read(BytesView(data[56:]), Ending.FINAL)
    sizes = [sum(len(record["text"]) for record in batch.records) for batch in batches]
    assert sum(sizes) == 400 * 100000
    assert max(sizes) < 3 * BATCH_TEXT
