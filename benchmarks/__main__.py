"""`python -m benchmarks [GROUP...]` prints medians, and their ratios to two baselines from the same run."""

import os
import platform
import sys
from functools import cache
from statistics import median

from benchmarks import baselines, measures
from benchmarks.workloads import job

_RUNS = 3
_PRINTFS_A_CORE = 8000


def medians(measure, *arguments, runs=_RUNS):
    results = [measure(*arguments) for _ in range(runs)]
    if not isinstance(results[0], tuple):
        return median(results)
    columns = map(median, zip(*results, strict=True))
    return measures.Cost(*columns) if isinstance(results[0], measures.Cost) else tuple(columns)


def show(what, figure, comparison=""):
    print(f"{what:<58}{figure:>22}   {comparison}", flush=True)


@cache
def plain():
    rate = medians(baselines.plain_decoder, job(_PRINTFS_A_CORE, cores=15), runs=5)
    show("Baseline: the plain decoder", f"{rate:,.0f}/CPU s")
    return rate


def show_rate(what, rate, note=""):
    show(what, f"{rate:,.0f}/CPU s", f"{rate / plain():.2f} x the plain decoder{note}")


@cache
def printf_backlog():
    return medians(measures.backlog, {"job": job(_PRINTFS_A_CORE)})


def decoding():
    plain()
    show_rate("Decoding printf", medians(measures.decoding, job(_PRINTFS_A_CORE, cores=15), runs=5))


def printf():
    plain()
    cost = printf_backlog()
    show_rate("Files to subscriber, printf backlog", job(_PRINTFS_A_CORE).records / cost.cpu_s)
    work = job(_PRINTFS_A_CORE, full_rate=True)
    cost, written_s = medians(measures.live, {"npu0": work, "npu1": work}), 0.2 * (len(list(work.polls())) - 1)
    lag = f"; done {cost.wall_s - written_s:.2f} s after the last poll"
    show_rate("Files to subscriber, two devices live at full rate", 2 * work.records / cost.cpu_s, lag)


def tail():
    work = job(_PRINTFS_A_CORE)
    daemon_rate = work.records / printf_backlog().cpu_s
    for format_ in ("text", "jsonl"):
        rate = medians(measures.tail, work, format_)
        show(f"tail to a pipe, {format_}", f"{rate:,.0f}/CPU s", f"{rate / daemon_rate:.2f} x the daemon")


def tensors():
    for size, name, per_core in ((4096, "4 KiB", 500), (256, "256 B", 3000)):
        work = job(per_core, tensor_bytes=size)
        megabytes = work.payload_bytes / 1e6
        bare = megabytes / medians(baselines.bare_pipe, work)
        show(f"Baseline: the bare pipe, {name} tensors", f"{bare:.1f} MB/s")
        rate = megabytes / medians(measures.backlog, {"job": work}, True).wall_s
        show(f"Files to subscriber, {name} tensors", f"{rate:.1f} MB/s", f"{rate / bare:.0%} of the bare pipe")


def latency():
    show("File append to subscriber", "p50 {:.1f}, p99 {:.1f} ms".format(*medians(measures.latency)))


def idle():
    show("Idle, 864 files and 864 ring heads", f"{medians(measures.idle):.2f}% of a core")


def scale():
    def compare(what, small, large):
        small, large = (medians(measures.backlog, jobs) for jobs in (small, large))
        memory = f"peak memory {small.peak_mb:.0f} -> {large.peak_mb:.0f} MB"
        show(f"Ten times the {what}", f"{large.wall_s / small.wall_s:.1f} x the time", memory)

    compare("data (0.3 -> 3 million records)", {"job": job(4000)}, {"job": job(40_000)})
    compare("cores (75 -> 750)", {"job": job(2000)}, {"job": job(2000, cores=750)})
    compare("finished runs (20 -> 200, of 75 files)", *({str(n): job(20) for n in range(runs)} for runs in (20, 200)))


def small():
    show("decode of 100 printfs, whole process", f"{medians(measures.small_decode, runs=7):.2f} s")
    show("decode of 100 tensors, whole process", f"{medians(measures.small_decode, 256, runs=7):.2f} s")


def eight():
    plain()
    work = job(2000)
    cost = medians(measures.eight_daemons, work)
    show_rate("Eight daemons, one a device", 8 * work.records / cost.cpu_s, f"; {cost.peak_mb:.0f} MB each at most")


GROUPS = {it.__name__: it for it in (decoding, printf, tail, tensors, latency, idle, scale, small, eight)}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(GROUPS):
        sys.exit(f"there is no benchmark {min(unknown)!r}; choose from {', '.join(GROUPS)}")
    print(f"{os.cpu_count()} CPUs, {platform.machine()}, Python {platform.python_version()}")
    for name in sys.argv[1:] or GROUPS:
        GROUPS[name]()
