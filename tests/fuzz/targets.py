"""Each parser as a function of bytes, with valid inputs to start from."""

import gzip
import struct
import tempfile
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from collector.common.errors import AscdumpError
from collector.injob import console_file
from collector.model.batch import Batch
from collector.model.packed import array_head
from collector.output.values import as_lines
from collector.output.vendor import VendorConsole
from collector.sim import tlv
from collector.sim.ring import Workspace
from collector.sources.files import FileView
from collector.sources.opener import Opened
from collector.wire import BytesView, CoreState, Ending, bodies
from collector.wire.parser import parse
from collector.wire.ring.decoder import RingDecoder
from collector.wire.stream.lap import Limits
from tests.fuzz.checks import check_records
from tests.support import console, plain, samples, tapped, workloads
from tests.support.decoding import STREAM_NAME, decode, decode_growing, drain, restarted
from tests.support.loops import Question, assert_loops_agree, assert_searches_agree, assert_taps_agree, questions

_BLOCK = 512
_LAP = struct.Struct("<B4H")


class Target(NamedTuple):
    run: Callable[[bytes], None]
    seeds: list[bytes]


def _loop(data):
    """The compiled loop must agree with Python. The first byte chooses what it is asked, as in loop.c."""
    if data < b"\xfa":
        assert_loops_agree(bodies.SIMT if data and data[0] & 1 else bodies.SCALAR, data[1:])
    elif data < b"\xfc":
        assert_taps_agree(b"".join(entry for core in range(2) for entry in tapped.entries([[]], core=core)) + data[1:])
    elif data < b"\xfe":
        size = int.from_bytes(data[1:3], "little")
        records, pieces = data[3:][:size], data[3 + size :]
        heads = array_head(records.count(b"\xa4kind")), array_head(pieces.count(b"\xa6offset"))
        plain.assert_passages_agree(heads[0] + records, heads[1] + pieces)
    elif len(data) >= _LAP.size:
        options, length, *limits = _LAP.unpack_from(data)
        old, buf = data[_LAP.size :][:length], data[_LAP.size + length :]
        if buf and max(limits) <= length:
            assert_searches_agree(Question(buf, old, Limits(*limits), resends=bool(options & 1)))


def _lap_seeds():
    streams = (workloads.simulate(name, 1, resend=True, block_length=1024, laps=4)[0] for name in workloads.WORKLOADS)
    asked = dict.fromkeys(question for stream in streams for question in questions(stream))
    return [_LAP.pack(0xFE | resends, len(old), *limits) + old + buf for buf, old, limits, resends in asked]


def _passage_seeds():
    lists = (plain.with_pieces(records[:14]) for seed in range(6) for records in plain.messages(seed))
    return [b"\xfd" + (len(records) - 5).to_bytes(2, "little") + records[5:] + pieces[5:] for records, pieces in lists]


def _records(data):
    records = [record for batch in parse(CoreState("aiv"), bodies.SCALAR, data) for record in batch]
    check_records(records)
    tensors = [record for record in records if record["kind"] == "tensor"]
    VendorConsole(at_terminal=True).format(Batch({}, tensors), 0)
    for tensor in tensors:
        list(as_lines(tensor))


def _file(name):
    def run(data):
        check_records(decode(data, name))
        sizes = range(0, len(data), max(64, len(data) // 5))
        check_records(decode_growing(data, sizes, name, idle=sizes[::2], restart=True))

    return run


def _snapshots(data):
    """One block over time, to an observer and to its consumer."""
    for consuming in False, True:
        decoder = RingDecoder(block_length=_BLOCK, consuming=consuming)
        for at in range(0, len(data), _BLOCK):
            snapshot = data[at : at + _BLOCK]
            check_records(drain(decoder, snapshot, Ending.IDLE))
            decoder = restarted(decoder)
            assert all(offset + len(new) <= len(snapshot) for offset, new in decoder.release(BytesView(snapshot)))
        check_records([record for last in decoder.finish() for record in last.records])


def _gzip(data):
    with tempfile.TemporaryFile() as file, suppress(AscdumpError):
        file.write(data)
        file.flush()
        with Opened(FileView.of(file.fileno()), "input") as opened:
            list(opened.unpack())


def _laps():
    workspace, snapshots = Workspace(bytearray(_BLOCK), 1), b""
    [ring] = workspace.rings
    for record in samples.scalar_tlvs():
        while not ring.try_write(record):
            snapshots += workspace.memory
            ring.r = ring.w
    return snapshots


def _seeds(*names):
    return [samples.SAMPLES[name].data for name in names]


def _simt_laps():
    block = bytearray(samples.SAMPLES["simt-ring"].data)
    small = samples.ring_head("simt", _BLOCK) + block[56 : _BLOCK - 24]
    return b"".join(small + struct.pack("<IIQQ", 8, 16, 88 * count, count) for count in (1, 3, 6))


_FORMATS = [
    tlv.printf("%d %5s %-8.3f %#x %c", 1, "a", 0.5, 9, 65),
    tlv.printf("%*d", 3, 4),
    tlv.printf("%s=%08.2e %u", "x", 1.0, 2),
]
_TENSORS = [tlv.tensor(bytes(range(224, 256)), dtype, shape=(2, 4)).data for dtype in tlv.DTYPE_CODES]
_RESENT = [
    workloads.simulate(name, 1, resend=True, block_length=_BLOCK, laps=4)[0].data for name in workloads.WORKLOADS
]
_WAITING = samples.stream([], "simt") + struct.pack("<I", tlv.WAIT) + 2 * _seeds("simt-stream")[0][56:]
_PREFIXED = b"".join(b"03:04:05 1: " + line for line in console.every_generation(2).encode().splitlines(True))

TARGETS = {
    "loop": Target(
        _loop,
        [
            *(b"\0" + record.data for record in [*_FORMATS, *samples.scalar_tlvs()]),
            *(b"\0" + tlv.shape(4, 2).data + tensor for tensor in _TENSORS),
            b"\1" + samples.simt_tlvs()[0].data,
            b"\xfa" + b"".join(tapped.entries([_FORMATS[:1], [], samples.scalar_tlvs()[:4], ["a"]])),
            b"\xfb" + b"".join(tapped.entries([[tlv.tensor(bytes(32)), tlv.timestamp(7, 9)]] * 3, core=1)),
            *_lap_seeds(),
            *_passage_seeds(),
        ],
    ),
    "records": Target(_records, [_seeds("stream")[0][56:], *_TENSORS]),
    "stream": Target(_file(STREAM_NAME), [*_seeds("stream", "wrapped-stream"), *_RESENT, _RESENT[0][56:]]),
    "simt-stream": Target(
        _file("asc_kernel_data_simt_0.bin"), [*_seeds("simt-stream", "aicpu-stream"), _WAITING[:60] + _WAITING[64:]]
    ),
    "ring": Target(_snapshots, [_laps(), _simt_laps()]),
    "linear": Target(_file("linear"), _seeds("linear")),
    "operator-dump": Target(_file("dump"), _seeds("operator-dump")),
    "console": Target(_file(console_file.NAME), [console.every_generation(1).encode(), _PREFIXED]),
    "tap": Target(_file("asc_tap_0.bin"), [b"".join(tapped.entries([_FORMATS, [], ["a"]])) + tapped.stepped_aside()]),
    "vf": Target(_file("vf"), _seeds("vf")),
    "gzip": Target(_gzip, [gzip.compress(seed, mtime=0) * 2 for seed in _seeds("vf")]),
}
