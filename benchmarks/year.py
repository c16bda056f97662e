"""What finished runs cost a daemon that is started among them."""

import os
import time
from contextlib import ExitStack

from benchmarks.rig import Rig, cpu_s, peak_mb
from collector.sim import tlv
from collector.sim.runtime import record_stream
from collector.store import progress
from collector.store.visitor import Visitor
from tests.support.processes import wait_until

_NAMES = 20
_COLLECTING_S = 1800
#: Long enough to take in the sweep, which begins after a minute.
_IDLE_S = 120


def _write(folder, run, cores, age_s):
    folder = folder / f"job-{run % _NAMES}/rank-0/printf/{run:014}"
    folder.mkdir(parents=True)
    data, then = record_stream([tlv.printf("run %d\n", run)]).data, time.time() - age_s
    for core in range(cores):
        (path := folder / f"asc_kernel_data_aiv_{core}.bin").write_bytes(data)
        os.utime(path, (then, then))


def _has_caught_up(state, since):
    noted = progress.read(state)
    return noted.at - noted.behind_s > since


def _records(state):
    return Visitor(state).look(lambda tables: sum(run.records for _, run in tables.runs()))


def _is_shelved(state):
    """All but the latest 1,024 files, which are kept for `status`."""
    return Visitor(state).look(lambda tables: len(tables.cursors(tables.runs(0, 1)[0][1].source))) < 2048


def _restarted(rig, runs, cores):
    """The daemon, once it has collected a run that was written while it was down; and the CPU time that took."""
    state = rig.folder / "state/ascdump/main"
    for run in range(runs):
        _write(rig.dumps, run, cores, 365 * 86400 * (runs - run) / runs)
    daemon, since = rig.start_daemon(), time.time()
    wait_until(lambda: _has_caught_up(state, since) and _is_shelved(state), "the runs", _COLLECTING_S)
    time.sleep(12)  # the last files are held open for ten seconds
    daemon.stop()
    _write(rig.dumps, runs, cores, 0)
    daemon, since = rig.start_daemon(), time.time()
    wait_until(lambda: _has_caught_up(state, since), "the new run", _COLLECTING_S)
    start_s = cpu_s(daemon)
    assert _records(state) == (runs + 1) * cores, "records are missing or repeated"
    return daemon, start_s, (state / "store.sqlite").stat().st_size


def costs(*sizes):
    """For each (runs, cores): CPU seconds to start, peak MB, idle share of a core in percent, and the store's MB."""
    with ExitStack() as stack:
        started = [_restarted(Rig(stack), runs, cores) for runs, cores in sizes]
        before = [cpu_s(daemon) for daemon, *_ in started]
        time.sleep(_IDLE_S)
        return [
            (start_s, peak_mb(daemon), 100 * (cpu_s(daemon) - was) / _IDLE_S, size / 1e6)
            for (daemon, start_s, size), was in zip(started, before, strict=True)
        ]
