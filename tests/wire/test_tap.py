"""The decoder of the tap's files. tests/injob/test_tap.py gives it the real tap's."""

import random
import time
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from collector.sim import tlv
from collector.wire import BytesView, Ending, detect
from collector.wire.tap import ENTRY, SEAL, TapDecoder
from tests.support import samples
from tests.support.decoding import decode, decode_growing, drain, from_kernel, reasons
from tests.support.loops import assert_taps_agree, needs_loop
from tests.support.processes import ascdump
from tests.support.tapped import entries

NAME = "asc_tap_3.bin"
ENTRIES = entries([[str(line), str(line + 1)] for line in range(0, 12, 2)], device=3)
WHOLE, LINES = b"".join(ENTRIES), list(map(str, range(12)))


def texts(records):
    return [record["text"] for record in from_kernel(records)]


def test_it_is_known_by_its_content_and_names_its_device():
    assert detect(BytesView(WHOLE), "copy").device == 3
    assert [(it["n"], it["text"], it["poll_us"]) for it in decode(WHOLE, "copy")] == [
        (n, str(n), 1000 + n // 2) for n in range(12)
    ]


def test_a_file_that_grows_by_the_byte_gives_the_same_over_restarts():
    assert decode_growing(WHOLE, range(ENTRY.size, len(WHOLE) + 1), NAME, restart=True) == decode(WHOLE, NAME)


@pytest.mark.parametrize("cut", [1, SEAL.size + 8, len(ENTRIES[-1]) - 3])
def test_a_job_that_is_killed_in_a_write_costs_that_entry(cut):
    records = decode(WHOLE[:-cut], NAME)
    assert (texts(records), reasons(records)) == (LINES[:-2], ["truncated"])


@pytest.mark.parametrize("written", [0, 8, 48, ENTRY.size, ENTRY.size + 16])
def test_a_write_that_failed_is_told_at_once_and_counted_later(written):
    failed = ENTRIES[0][:written].ljust(len(ENTRIES[0]) if written else 8, b"\0")
    decoder = detect(BytesView(failed), NAME)
    assert (decoder.device, reasons(drain(decoder, failed, Ending.OPEN))) == (3, ["overflow"])
    later = drain(decoder, failed + b"".join(ENTRIES[2:]))
    assert (reasons(later), later[0]["count"], texts(later)) == (["overflow"], 4, LINES[4:])


def test_a_damaged_size_hides_no_later_entry():
    spoiled = bytearray(ENTRIES[1])
    spoiled[9] = spoiled[81] = 0x70  # its size, and what the poll found
    records = decode(ENTRIES[0] + spoiled + b"".join(ENTRIES[2:]), NAME)
    assert (texts(records), reasons(records)) == (LINES[:2] + LINES[4:], ["corrupt", "overrun"])


@given(st.integers(0, len(WHOLE) - 1), st.binary(max_size=40), st.integers(0, 40))
def test_damage_costs_no_record_without_a_word(at, junk, removed):
    records = decode(WHOLE[:at] + junk + WHOLE[at + removed :], NAME)
    assert len(from_kernel(records)) == 12 or reasons(records)
    assert len(set(texts(records)) & set(LINES)) >= 8


def test_files_that_were_joined_are_announced():
    assert reasons(decode(WHOLE * 2, NAME), "notice") == ["may_repeat"]


def test_a_shape_reaches_its_tensor_in_the_next_entry():
    [tensor] = decode(b"".join(entries([[tlv.shape(2, 16)], [tlv.tensor(bytes(32))]])), NAME)
    assert tensor["shape"] == [2, 16]


@pytest.mark.parametrize("seed", range(12))
def test_the_shortcut_over_ordinary_entries_changes_no_record_and_no_state(seed):
    rng = random.Random(seed)
    rare = [tlv.shape(2, 16), tlv.printf("%*d", 3, 4), tlv.tensor(b"\0\x7e" * 16, "float16")]
    kinds = ["line", tlv.timestamp(7, 9), tlv.tensor(bytes(32))] * 30 + rare
    cores = [entries([rng.choices(kinds, k=rng.randrange(3)) for _ in range(150)], core=core) for core in range(2)]
    data = bytearray(b"".join(entry for poll in zip(*cores, strict=True) for entry in poll if rng.random() < 0.99))
    for _ in range(seed):
        data[rng.randrange(ENTRY.size, len(data))] ^= 1 << rng.randrange(8)
    assert_taps_agree(data, step=3001)


@pytest.mark.parametrize("lines", [["b"], []])
def test_the_shortcut_judges_each_field_of_an_entry_as_python_does(lines):
    first, second, third = entries([["a"], lines, ["c"]])
    for at in [*range(ENTRY.size), *range(len(second) - SEAL.size, len(second))]:
        for byte in 0, 1, 2, 3, 8, 0x80:
            assert_taps_agree(first + second[:at] + bytes([byte]) + second[at + 1 :] + third)


def test_the_shortcut_takes_each_kind_of_core_and_leaves_an_entry_that_it_has_no_room_for():
    polls = [["a", tlv.timestamp(7, 9)], [], [tlv.tensor(bytes(32))], ["b"] * 600]
    cores = [entries(polls * 2, core=core, flag=flag) for flag, core in [(1, 4095), (0, 200), (1, 3)]]
    cores.append(entries([samples.simt_tlvs()[:1]] * 8, core=3, flag=2))
    data = b"".join(entry for poll in zip(*cores, strict=True) for entry in poll)
    too_long = entries([*polls * 2, ["c"] * 2000], core=3)[-1]
    assert_taps_agree(data + too_long, step=9001)

    begun, decoder = sum(len(core[0]) for core in cores), TapDecoder()
    drain(decoder, data[:begun], Ending.OPEN)
    with patch.object(needs_loop(), "pack", side_effect=AssertionError("an entry was left to Python")):
        assert len(drain(decoder, data, Ending.OPEN)) == 3 * (2 * 603 - 2) + 7


def test_where_ages_a_core_by_its_last_poll(tmp_path):
    (tmp_path / NAME).write_bytes(b"".join(entries([["a"], ["b"]], poll_us=int(time.time() - 7300) * 10**6)))
    assert "2 h" in ascdump("where", tmp_path).stdout
