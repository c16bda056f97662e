"""Seeded stream files of every kind, the ways in which a reader meets one, and how it then does."""

import random
from typing import NamedTuple

from collector.sim.runtime import RecordedStream
from collector.sim.tlv import Tlv
from collector.wire import Ending
from tests.support.decoding import STREAM_NAME, decode, decode_growing, reasons
from tests.support.readings import count_readings, judge, judge_simt
from tests.support.simt_workloads import SIMT_NAME, SIMT_WORKLOADS, simulate_simt
from tests.support.workloads import WORKLOADS, simulate

#: The verdicts that are not wrong. A file with "no trace" lacks records, but the runtime could have written it whole.
#: One that is "torn" has a gap, says so, and keeps as doubtful a record that was half written.
HONEST = "exact", "announced", "torn", "no trace"


class Case(NamedTuple):
    seed: int
    workload: str
    stream: RecordedStream
    written: list[Tlv]
    name: str = STREAM_NAME
    fault: str | None = None

    @property
    def kind(self):
        return ", ".join(filter(None, ["SIMT" if self.name == SIMT_NAME else "scalar", self.fault]))

    def verdict(self, read):
        records, stream = read(self), self.stream
        if self.name == SIMT_NAME:
            return judge_simt(records, self.written, stream.delivered, has_gap=bool(self.fault))
        verdict = judge(records, self.written, stream.delivered, has_gap=bool(self.fault))
        # A torn record whose second copy was dropped can pass for a whole one.
        is_silent = verdict == "a silent gap" or (
            self.fault and verdict == "a record invented" and not reasons(records)
        )
        return "no trace" if is_silent and count_readings(stream.data) else verdict


def case_of(seed):
    rng = random.Random(f"case {seed}")
    fault = rng.choices([None, "dropped append", "skipped lap"], [17, 2, 1])[0]
    if rng.random() < 0.15 and fault != "skipped lap":
        workload = rng.choice(list(SIMT_WORKLOADS))
        return Case(seed, workload, *simulate_simt(workload, seed, drops_append=bool(fault)), SIMT_NAME, fault)
    workload, resend = rng.choice(list(WORKLOADS)), fault == "skipped lap" or rng.random() < 0.8
    block_length, torn = rng.choice([None, None, None, 32 << 10]), rng.choice([0, 0, 0.02, 0.2])
    made = simulate(workload, seed, resend=resend, block_length=block_length, torn=torn, fault=fault)
    return Case(seed, workload, *made, fault=fault)


def whole(case):
    return decode(case.stream.data, case.name)


def live(case):
    """It sees each append, and is restarted after each."""
    return decode_growing(case.stream.data, case.stream.append_ends, case.name, restart=True)


def pausing(case):
    """After each append the job is silent for a few seconds, unless it is in the midst of a record."""
    return decode_growing(case.stream.data, case.stream.append_ends, case.name, idle=_rests(case), ending=Ending.IDLE)


def stalling(case):
    """The same, but for longer than any record waits."""
    return decode_growing(case.stream.data, case.stream.append_ends, case.name, idle=_rests(case))


def _rests(case):
    return {end for end in case.stream.append_ends if end not in case.stream.torn_ends}


def cut_anywhere(case):
    rng, data = random.Random(case.seed), case.stream.data
    return decode_growing(data, sorted(rng.randrange(len(data)) for _ in range(40)), case.name)


READERS = [whole, live, pausing, stalling, cut_anywhere]
