"""`python -m benchmarks [GROUP...]` prints medians, and their ratios to baselines from the same run."""

import os
import platform
import sys
from contextlib import nullcontext
from functools import partial
from itertools import pairwise
from statistics import median

from benchmarks import baselines, console, measures
from benchmarks.jobs import questions
from benchmarks.runs import full_store, listing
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


def compare(what, measure, baseline, unit, against, runs=_RUNS):
    """A shared machine changes speed from minute to minute, so each run is held against the baseline around it."""
    bases, rates = [baseline()], []
    for _ in range(runs):
        rates.append(measure())
        bases.append(baseline())
    ratio = median(2 * rate / (before + after) for rate, (before, after) in zip(rates, pairwise(bases), strict=True))
    show(what, f"{median(rates):,.0f} {unit}", f"{ratio:.2f} x {against} ({median(bases):,.0f})")


def compare_with_plain(what, measure, runs=_RUNS):
    plain = partial(baselines.plain_decoder, job(_PRINTFS_A_CORE, cores=12))
    compare(what, measure, plain, "/CPU s", "the plain decoder", runs)


def daemon_rate(work, data=False):
    return work.records / measures.backlog({"job": work}, data).cpu_s


def decoding():
    compare_with_plain("Decoding printf", partial(measures.decoding, job(_PRINTFS_A_CORE, cores=24)), runs=7)


def printf(tapped=False):
    what = "The tap's files" if tapped else "Files"
    compare_with_plain(
        f"{what} to subscriber, printf backlog", partial(daemon_rate, job(_PRINTFS_A_CORE, tapped=tapped))
    )
    work, costs = job(_PRINTFS_A_CORE, full_rate=True, tapped=tapped), []

    def live_rate():
        costs.append(measures.live({"npu0": work, "npu1": work}))
        return 2 * work.records / costs[-1].cpu_s

    compare_with_plain(f"{what} to subscriber, two devices live", live_rate)
    written_s = measures.POLL_S * (len(work.polls()) - 1)
    lag_s = median(cost.wall_s for cost in costs) - written_s
    show(f"    behind at the end of {written_s:.1f} s of writing", f"{lag_s:.1f} s")


def tap():
    printf(tapped=True)


def mixed():
    measure = partial(daemon_rate, job(3000, tensor_bytes=128, mixed=True), data=True)
    released = baselines.as_released()(measure)
    compare("Files to subscriber, timestamps, tensors and printf", measure, released, "/CPU s", "the release")


def tail():
    work = job(_PRINTFS_A_CORE // 2)
    for format_ in ("text", "jsonl"):
        measure = partial(measures.tail, work, format_)
        compare(f"tail to a pipe, {format_}", measure, partial(daemon_rate, work), "/CPU s", "the daemon")


def tensors():
    def through_daemon(work):
        return work.payload_bytes / 1e6 / measures.backlog({"job": work}, data=True).wall_s

    def through_bare_pipe(work):
        return work.payload_bytes / 1e6 / baselines.bare_pipe(work)

    for name, work in (("4 KiB", job(500, tensor_bytes=4096)), ("256 B", job(2000, tensor_bytes=256))):
        measure, baseline = partial(through_daemon, work), partial(through_bare_pipe, work)
        compare(f"Files to subscriber, {name} tensors", measure, baseline, "MB/s", "the bare pipe")


def logs():
    for what, text, megabytes, *format_ in (
        ("host lines, 100 MB", console.host_lines(), 100),
        ("host lines, 1 GB", console.host_lines(), 1000),
        ("host lines, as jsonl", console.host_lines(), 100, "jsonl"),
        ("host lines of 8 ranks", console.host_lines("[default{}]:"), 100),
        ("one line of 1 GB", "word " * 200_000, 1000),
        ("tensors of 1,024 floats", console.tensors(1024), 100),
        ("tensors of 32 x 32 floats", console.tensors(32, 32), 100),
        ("tensors of 64 floats", console.tensors(64), 30),
        ("printf with block heads", console.printfs(), 20),
    ):
        rate, peak_mb = medians(console.decode, text, megabytes, *format_, runs=1 if megabytes > 100 else _RUNS)
        show(f"decode of a log: {what}", f"{rate:.0f} MB/CPU s", f"peak memory {peak_mb:.0f} MB")


def beside_release(what, template, measure, runs=_RUNS):
    figures = []
    for context in (nullcontext, baselines.as_released):
        with context():
            figure = medians(measure, runs=runs)
        figures.append(template.format(*figure if isinstance(figure, tuple) else [figure]))
    show(what, figures[0], f"the release: {figures[1]}")


def latency():
    beside_release("File append to subscriber", "p50 {:.1f}, p99 {:.1f} ms", measures.latency)
    flood = partial(measures.beside_a_flood, job(3 * _PRINTFS_A_CORE))
    show("The same, while another run floods", "p50 {:.2f}, most {:.2f} s".format(*medians(flood)))


def idle():
    beside_release("Idle, 864 files and 864 ring heads", "{:.2f}% of a core", measures.idle)


def memory():
    beside_release("Peak daemon memory, printf", "{2:.0f} MB", partial(measures.backlog, {"job": job(4000)}))


def scale():
    def tenfold(what, small, large):
        small, large = (medians(measures.backlog, jobs) for jobs in (small, large))
        memory = f"peak memory {small.peak_mb:.0f} -> {large.peak_mb:.0f} MB"
        show(f"Ten times the {what}", f"{large.wall_s / small.wall_s:.1f} x the time", memory)

    tenfold("data (0.3 -> 3 million records)", {"job": job(4000)}, {"job": job(40_000)})
    tenfold("cores (75 -> 750)", {"job": job(2000)}, {"job": job(2000, cores=750)})
    tenfold("finished runs (20 -> 200, of 75 files)", *({str(n): job(20) for n in range(runs)} for runs in (20, 200)))


def small():
    for name, size in (("printfs", 0), ("tensors", 256)):
        beside_release(f"decode of 100 {name}, whole process", "{:.2f} s", partial(measures.small_decode, size), runs=7)
    beside_release("The daemon's start, until it is connected", "{:.2f} s", measures.start_up, runs=7)


def index():
    for run_bytes in (1 << 20, 100 << 10):
        with full_store(run_bytes) as (runs, *routes):
            for flags in routes:
                wall_s, cpu_s = medians(listing, runs, flags, runs=5)
                show(f"runs {flags[0]}, 1 GiB in {runs:,} runs", f"{wall_s:.2f} s", f"{cpu_s:.2f} s of CPU")


def ranks():
    for count, steps in ((8, 4), (64, 4), (8, 40)):
        for name, cpu_s, peak_mb, lines in questions(count, steps):
            what = f"{name}, {count} ranks of 75 cores, {steps} steps"
            show(what, f"{cpu_s:.1f} CPU s", f"peak memory {peak_mb:.0f} MB, {lines} lines")


def eight():
    work = job(4000)
    compare_with_plain("Eight daemons, one a device", lambda: 8 * work.records / measures.eight_daemons(work).cpu_s)


GROUPS = {
    it.__name__: it
    for it in (
        decoding,
        printf,
        tap,
        mixed,
        tail,
        tensors,
        logs,
        latency,
        idle,
        memory,
        scale,
        small,
        index,
        ranks,
        eight,
    )
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(GROUPS):
        sys.exit(f"there is no benchmark {min(unknown)!r}; choose from {', '.join(GROUPS)}")
    print(f"{os.cpu_count()} CPUs, {platform.machine()}, Python {platform.python_version()}")
    for name in sys.argv[1:] or GROUPS:
        GROUPS[name]()
