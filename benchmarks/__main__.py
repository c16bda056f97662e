"""`python -m benchmarks [GROUP...]` prints medians, and their ratios to baselines from the same run.

With no group it runs the `MAIN` ones.
"""

import compileall
import os
import platform
import sys
from functools import partial
from statistics import median

from benchmarks import baselines, console, measures, page, readers
from benchmarks.golden import diff
from benchmarks.jobs import questions
from benchmarks.report import RUNS, beside_release, compare, head, medians, show, verdict
from benchmarks.rig import rig
from benchmarks.runs import full_store, listing
from benchmarks.workloads import file_name, job
from benchmarks.year import costs as year_costs
from tests.support.loops import python_alone
from tests.support.processes import ROOT

_A_CORE = 8000
_RATE = "/CPU s"


def compare_with_plain(what, measure, aim=None, runs=RUNS):
    plain = partial(baselines.plain_decoder, job(_A_CORE, cores=9))
    compare({what: measure}, plain, _RATE, "the plain decoder", aim, runs)


def daemon_rate(work, data=False):
    return work.records / measures.backlog({"job": work}, data).cpu_s


def compare_with_daemon(commands, work, idle, data=False):
    """`idle` has, for each command, the arguments with which it only starts."""
    daemon, pairs = partial(daemon_rate, work, data), zip(commands.items(), idle, strict=True)
    started = {f"{what}, once started": partial(readers.once_started, it, work, args) for (what, it), args in pairs}
    compare(commands, daemon, _RATE, "the daemon", aim=1, runs=2)
    compare(started, daemon, _RATE, "the daemon", None, runs=2)


def decoding():
    measure = partial(measures.decoding, job(_A_CORE, cores=24))
    compare_with_plain("Decoding printf, re-send removal included", measure, aim=12, runs=5)


def web():
    work, rates, peaks = page.mixed_job(seconds=4), [], []

    def rate(tab):
        figure, peak_mb = page.following(work, tab)
        rates.append(figure)
        peaks.append(peak_mb)
        return figure

    for tab in ("log", "tensors"):
        compare_with_plain(f"The page's server on a live mixed job: {tab}", partial(rate, tab))
    cores = page.RATE / median(rates)
    figure, memory = f"{cores:.1f} cores", f"peak memory {max(peaks):.0f} MB"
    show(f"    for {page.RATE:,} records a second", figure, memory, verdict("0.5", cores <= 0.5))


def slower():
    with python_alone():
        compare_with_plain("Decoding printf, with no compiled loop", partial(measures.decoding, job(_A_CORE, cores=3)))
    for kernel in "constant_lines", "training", "tile_loop":
        compare_with_plain(f"Decoding a kernel that repeats itself: `{kernel}`", partial(measures.repeating, kernel))


def printf(tapped=False):
    what, aims = ("The tap's files", (7, None)) if tapped else ("Files", (6, 4))
    backlog = partial(daemon_rate, job(_A_CORE, tapped=tapped))
    compare_with_plain(f"{what} to subscriber, printf backlog", backlog, aims[0])
    work, costs = job(_A_CORE // 2, full_rate=True, tapped=tapped), []

    def live_rate():
        costs.append(measures.live({"npu0": work, "npu1": work}))
        return 2 * work.records / costs[-1].cpu_s

    compare_with_plain(f"{what} to subscriber, two devices live", live_rate, aims[1])
    written_s = measures.POLL_S * (len(work.polls()) - 1)
    lag_s = median(cost.wall_s for cost in costs) - written_s
    show(f"The last record, after {written_s:.1f} s of that", f"{lag_s:.1f} s later")


def tap():
    printf(tapped=True)


def mixed():
    measure = partial(daemon_rate, job(2000, tensor_bytes=128, mixed=True), data=True)
    released = baselines.as_released()(measure)
    compare({"Timestamps and small tensors, mixed with printf": measure}, released, _RATE, "the release", aim=3)


def tensors(size=4096, a_core=500, aim=0.85):
    work = job(a_core, tensor_bytes=size)
    megabytes, name = work.payload_bytes / 1e6, f"Tensors of {size:,} bytes, with statistics"
    through_daemon = {name: lambda: megabytes / measures.backlog({"job": work}, data=True).wall_s}
    compare(through_daemon, lambda: megabytes / baselines.bare_pipe(work), "MB/s", "the bare pipe", aim)


def tiles():
    tensors(256, 2000, aim=None)


def tail():
    work = job(_A_CORE)
    with readers.collected(work) as parts:
        tails = {f"`tail` to a pipe, {it}": partial(readers.tail, work, parts, it) for it in ("text", "jsonl")}
        idle = "tail", "--broker", parts.broker.url, "--no-follow", "-n", "1"
        compare_with_daemon(tails, work, [idle, idle])


def answers():
    for kinds, work, commands in (
        ("printf", job(_A_CORE), [readers.where]),
        ("mixed records", job(_A_CORE // 2, tensor_bytes=128, mixed=True), [readers.where, readers.timing]),
    ):
        with rig() as parts:
            work.write(folder := parts.folder / "job")
            asked = {f"`{it.__name__}`, on {kinds}": partial(it, work, folder) for it in commands}
            idle = [(it.__name__, folder / file_name(0)) for it in commands]
            compare_with_daemon(asked, work, idle, data=True)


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
        rate, peak_mb = medians(console.decode, text, megabytes, *format_, runs=1 if megabytes > 100 else RUNS)
        show(f"decode of a log: {what}", f"{rate:.0f} MB/CPU s", f"peak memory {peak_mb:.0f} MB")


def latency():
    beside_release("File append to subscriber", "p50 {:.1f}, p99 {:.1f} ms", measures.latency, runs=2)
    p50_s, most_s = measures.beside_a_flood(job(2 * _A_CORE))
    show("The same, while another run floods", f"p50 {p50_s:.2f}, most {most_s:.2f} s", aim=verdict("1 s", most_s <= 1))


def idle():
    beside_release("Idle, with 864 files and 864 ring heads", "{:.2f}% of a core", measures.idle, runs=1)


def memory():
    beside_release("Peak daemon memory, printf", "{2:.0f} MB", partial(measures.backlog, {"job": job(4000)}), runs=1)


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
        beside_release(
            f"`decode` of 100 {name}, whole process", "{:.2f} s", partial(measures.small_decode, size), runs=5
        )
    beside_release("The daemon's start, until it is connected", "{:.2f} s", measures.start_up, runs=5)


def year():
    sizes = (600, 4), (3650, 4)
    for (runs, cores), (start_s, peak_mb, idle, store_mb) in zip(sizes, year_costs(*sizes), strict=True):
        rest = f"peak memory {peak_mb:.0f} MB, idle {idle:.2f}% of a core, store {store_mb:.0f} MB"
        show(f"A start among {runs:,} finished runs of {cores} files", f"{start_s:.2f} CPU s", rest)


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


def golden():
    for rows, shuffled in ((4096, False), (4096, True), (40_960, False)):
        cpu_s, peak_mb = diff(rows, shuffled)
        what = f"`diff` with golden data, {4 * rows:,} tiles{' in no order' * shuffled}"
        show(what, f"{cpu_s:.1f} CPU s", f"peak memory {peak_mb:.0f} MiB")


def eight():
    work = job(4000)
    compare_with_plain("Eight daemons, one a device", lambda: 8 * work.records / measures.eight_daemons(work).cpu_s)


MAIN = decoding, printf, tap, mixed, tensors, tail, answers, latency, idle, memory, small
GROUPS = {it.__name__: it for it in (*MAIN, slower, tiles, scale, year, eight, web, logs, index, ranks, golden)}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(GROUPS):
        sys.exit(f"there is no benchmark {min(unknown)!r}; choose from {', '.join(GROUPS)}")
    print(f"{os.cpu_count()} CPUs, {platform.machine()}, Python {platform.python_version()}\n")
    compileall.compile_dir(ROOT / "collector", quiet=1)  # as pip has done for the release
    head()
    for group in [GROUPS[name] for name in sys.argv[1:]] or MAIN:
        group()
