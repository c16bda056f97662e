"""Builders for the containers that are not rings: linear workspaces, VF staging buffers and operator dumps."""

import struct
from dataclasses import replace
from types import SimpleNamespace

from collector.sim import tlv

_SLOT_HEAD_SIZE, _SLOT_MAGIC, _OVERFLOWED = 32, 0x5AA5BCCD, 7
_META, _LINEAR_SIMT_PRINTF = 5, 7
_FIRST_AIC_SLOT = {75: 50, 108: 72}
_SIMT_THREADS, _SIMT_SLOT_SIZE = 2048, 2048
_VF_MAGIC, _VF_SIZE = 0xF0A00B0F, 2048


def linear_printf(fmt, *args):
    return tlv.build(tlv.PRINTF, tlv.format_parts(fmt, args), {"kind": "printf", "text": tlv.render(fmt, args)})


def linear_assertion(file, line, expression):
    fmt, args = "[ASSERT] %s:%u: Assertion `%s' \n", (file, line, expression)
    fields = {"kind": "assert", "text": tlv.render(fmt, args), "file": file, "line": line}
    return tlv.build(tlv.ASSERT, tlv.format_parts(fmt, args), fields)


def linear_tensor(data, dtype="uint8", count=0, *, desc=0, position="UB", addr=0):
    """`count` is in elements. With 0 the whole payload is the tensor, so `data` should be a multiple of 32 bytes."""
    head = struct.pack("<6I", addr, tlv.DTYPE_CODES[dtype], desc, 0, tlv.POSITIONS.index(position), count)
    fields = {"kind": "tensor", "desc": desc, "dtype": dtype, "position": position, "addr": addr, "data": data}
    return tlv.build(tlv.TENSOR, [head + data, -len(data) % 32], fields)


def linear_timestamp(desc, cycle, pc=0):
    fields = {"kind": "timestamp", "desc": desc, "cycle": cycle, "pc": pc}
    return tlv.build(tlv.TIMESTAMP, [struct.pack("<I4xQQ", desc, cycle, pc)], fields)


class Slot:
    """One core's or SIMT thread's part of a linear workspace. Making one resets it, as a launch does."""

    def __init__(self, view, index, blocks, meta, identity):
        self._view, self._index, self._blocks, self._identity = view, index, blocks, identity
        self._used = _SLOT_HEAD_SIZE
        self._written = []
        self.overflowed = False
        self.write(meta)

    @property
    def expected(self):
        """The records that a decoder must report, but for the loss after an overflow."""
        return [self._identity | fields for fields in tlv.expected_records(self._written)]

    def write(self, *records):
        """One that does not fit is dropped and flagged. A smaller one may still fit after it."""
        for record in records:
            if self._used + len(record) > len(self._view):
                self.overflowed = True
            else:
                record.write_to(self._view, self._used)
                self._used += len(record)
                self._written.append(record)
            remaining, flag = len(self._view) - self._used, _OVERFLOWED * self.overflowed
            head = (len(self._view), self._index, self._blocks, remaining, _SLOT_MAGIC, flag, 0x12C0 << 32 | self._used)
            struct.pack_into("<6IQ", self._view, 0, *head)


class SimtSlot(Slot):
    def printf(self, fmt, *args):
        record = linear_printf(fmt, *args)
        self.write(replace(record, data=struct.pack("<I", _LINEAR_SIMT_PRINTF) + record.data[4:]))


class LinearWorkspace:
    """`slots` is 75 or 108. The SIMT region, which needs 108, is cut after `simt_cores` cores of 4 MiB each."""

    def __init__(self, slots=75, slot_length=1024, simt_cores=0):
        self._slots, self._slot_length = slots, slot_length
        self.memory = bytearray(slots * slot_length + simt_cores * _SIMT_THREADS * _SIMT_SLOT_SIZE)

    def launch(self, index, blocks=1, mix=False):
        """Start a launch on one slot. Doing so again is a relaunch, which leaves the old records beyond the new."""
        is_aic = index >= _FIRST_AIC_SLOT[self._slots]
        body = struct.pack("<HBB4x", blocks, 1 if is_aic else 2, mix)
        meta = tlv.build(_META, [body], {"kind": "meta", "block_num": blocks, "mix": mix})
        identity = {"core_type": "aic" if is_aic else "aiv", "core_id": index}
        return Slot(self._view(index * self._slot_length, self._slot_length), index, self._slots, meta, identity)

    def launch_thread(self, block, thread):
        start = self._slots * self._slot_length + (block * _SIMT_THREADS + thread) * _SIMT_SLOT_SIZE
        meta = tlv.build(_META, [struct.pack("<I4x", thread)])
        identity = {"core_type": "simt", "core_id": block, "block": [block, 0, 0], "thread": [thread, 0, 0]}
        return SimtSlot(self._view(start, _SIMT_SLOT_SIZE), block, self._slots, meta, identity)

    def _view(self, start, size):
        return memoryview(self.memory)[start : start + size]


def vf_buffer(records, *, capacity=2028, block_idx=0, old=bytes(_VF_SIZE)):
    """A staging buffer written over the bytes `old`, and the records that it holds.

    With capacity 2028, the first record that does not fit sets the flag, and all later ones are dropped. With 2024, a
    full buffer is drained and starts again, and only a record larger than the capacity sets the flag.
    """
    memory, held, dropped = bytearray(old), [], False
    for record in records:
        full = sum(map(len, held)) + len(record) > capacity
        if len(record) > capacity or (capacity == 2028 and (full or dropped)):
            dropped = True
            continue
        if full:
            held.clear()
        record.write_to(memory, _VF_SIZE - capacity + sum(map(len, held)))
        held.append(record)
    head = (_VF_MAGIC, capacity, sum(map(len, held)))
    if capacity == 2028:
        struct.pack_into("<IIIHBxH2x", memory, 0, *head, len(held), dropped, block_idx)
    else:
        struct.pack_into("<III2xBBH2xI", memory, 0, *head, dropped, True, block_idx, 0)
    return bytes(memory), held


def operand(data, dtype=1, layout=2, shape=(), logical=(), raw=False):
    """An input or output, with the dump's own codes. A `raw` input is an argument that the kernel did not describe."""
    return SimpleNamespace(data=data, dtype=dtype, layout=layout, shape=shape, logical=logical, raw=raw)


def operator_dump(*, inputs=(), outputs=(), buffers=(), spaces=(), name="RowNormalise", failure="", time_us=1):
    """Each blob is bytes, or an `operand`."""
    inputs, outputs, buffers, spaces = (
        [it if isinstance(it, SimpleNamespace) else operand(bytes(it)) for it in group]
        for group in (inputs, outputs, buffers, spaces)
    )
    message = _length_delimited(1, b"2.0") + _number(2, time_us)
    for field, size_field, group in ((3, 6, outputs), (4, 5, inputs), (5, 3, buffers), (8, 3, spaces)):
        for blob in group:
            about = _number(1, blob.dtype) + _number(size_field, len(blob.data))
            if field in (3, 4):
                about += _number(2, blob.layout) + _shape(3, blob.shape) + _shape(size_field + 1, blob.logical)
            message += _length_delimited(field, about + _number(11, blob.raw))
    message += _length_delimited(6, name.encode()) + _length_delimited(9, failure.encode())
    described, raw = ([it for it in inputs if it.raw == is_raw] for is_raw in (False, True))
    blobs = [*described, *outputs, *([*spaces, *buffers, *raw] if failure else [*buffers, *spaces])]
    return struct.pack("<Q", len(message)) + message + b"".join(blob.data for blob in blobs)


def _number(field, number):
    return _varint(field << 3) + _varint(number) if number else b""


def _shape(field, dims):
    return _length_delimited(field, _length_delimited(1, b"".join(map(_varint, dims)))) if dims else b""


def _length_delimited(field, payload):
    return _varint(field << 3 | 2) + _varint(len(payload)) + payload


def _varint(number):
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)
