"""Files as the tap writes them, without a job."""

from msgspec.structs import astuple, replace

from collector.sim import tlv
from collector.wire.tap import ENTRY, MAGIC, SEAL, TapEntry


def entries(polls, device=0, core=0, poll_us=1000, flag=1):
    """One entry for each poll, which is a list of TLVs or of lines."""
    made, first, write = [], 0, 0
    for index, poll in enumerate(polls):
        tlvs = [tlv.printf(it, head=None) if isinstance(it, str) else it for it in poll]
        data, count = b"".join(it.data for it in tlvs), sum(it.data[0] != tlv.SHAPE for it in tlvs)
        write += len(data)
        place = {"core_id": core, "device": device, "life": 0, "ring_length": 1 << 20, "poll_us": poll_us + index}
        offsets = {"read": write, "write": write, "pack_idx": first + count, "laps": 0, "unread": len(data)}
        entry = TapEntry(len(data), flag, 0, False, first=first, records=count, **place, **offsets)
        made.append(_pack(entry, data))
        first += count
    return made


def stepped_aside():
    return _pack(replace(TapEntry(*ENTRY.unpack(bytes(ENTRY.size))), cause=1), b"")


def _pack(entry, data):
    return MAGIC + ENTRY.pack(*astuple(entry))[len(MAGIC) :] + data + SEAL.pack(len(data), b"DONE")
