"""One run of each measure."""

import json
import random
import re
import subprocess
import threading
import time
from statistics import median, quantiles
from typing import NamedTuple

from benchmarks.rig import cpu_s, peak_mb, receive, rig
from benchmarks.workloads import RING, file_name, job
from collector.mqtt.subscribe.subscriber import Batch
from collector.sim import tlv
from collector.sim.ring import Workspace
from collector.sim.runtime import StreamFolder
from collector.wire import BytesView, Ending, detect
from tests.support.processes import ASCDUMP, ROOT, ascdump, wait_until
from tests.support.readings import judge
from tests.support.streams import HONEST
from tests.support.workloads import simulate

POLL_S = 0.2
_ANY_PORT = "127.0.0.1:0"
_DEVICES, _CORES_A_DEVICE = 8, 108


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float


def decoding(work):
    """Records a CPU second, from stream files in memory to packed records."""
    spent_s = 0
    for core, stream in enumerate(work.streams):
        view, started = BytesView(stream.data), time.process_time()
        batches = list(detect(view, file_name(core)).read(view, Ending.FINAL))
        spent_s += time.process_time() - started
        assert [record["text"] for batch in batches for record in batch.records] == stream.expected
    return work.records / spent_s


def repeating(kernel):
    """The same for one of the tests' hard kernels. Its repeats may be kept, but then with a notice."""
    count = spent_s = 0
    for seed in range(3):
        stream, written = simulate(kernel, seed, resend=True, block_length=RING, laps=12)
        view, started = BytesView(stream.data), time.process_time()
        batches = list(detect(view, file_name(0)).read(view, Ending.FINAL))
        count, spent_s = count + len(stream.delivered), spent_s + time.process_time() - started
        assert judge([record for batch in batches for record in batch.records], written, stream.delivered) in HONEST
    return count / spent_s


def backlog(jobs, data=False):
    """From finished runs appearing in the watched folder, to their last record being checked."""
    with rig() as parts:
        reveal, daemon = parts.reveal(jobs), parts.start_daemon()
        return _cost([daemon], _warmed_up(parts, data), jobs, reveal)


def live(jobs):
    """The runs are appended to as the runtime does, a poll every 200 ms."""
    with rig() as parts:
        polls = {name: work.polls() for name, work in jobs.items()}
        go = parts.fork(lambda go: _poll(parts.dumps, polls, go))
        return _cost([parts.start_daemon()], _warmed_up(parts), jobs, go.set)


def eight_daemons(work):
    """The cost of each of eight daemons, set up as the template unit does, that share a broker and nothing else."""
    template, jobs = (ROOT / "config/device.example.toml").read_text(), {f"npu{n}": work for n in range(_DEVICES)}
    with rig() as parts:
        daemons = []
        for name in jobs:
            text = re.sub(r'path = "/(var/tmp|run)/', f'path = "{parts.dumps}/', template.replace("npu0", name))
            (config := parts.folder / f"{name}.toml").write_text(text)
            (parts.dumps / f"ascdump-{name}").mkdir()
            (parts.dumps / f"ascend-dump-{name}").mkdir()
            flags = ("--config", config, "--state-dir", parts.folder / name, "--name", name, "--http", _ANY_PORT)
            daemons.append(parts.start_daemon(*flags))
        parts.reveal(jobs)

        def reveal():
            for name in jobs:
                (parts.folder / "staged" / name).rename(parts.dumps / f"ascend-dump-{name}" / name)

        return _cost(daemons, parts.subscribe(), jobs, reveal)


def _warmed_up(parts, data=False):
    """A subscriber, once the daemon has read a file that wraps, and so has loaded all of its code."""
    stream, first = parts.subscribe(data), job(400, cores=1)
    first.write(parts.dumps / "first")
    receive(stream, {"first": first})
    return stream


def _cost(daemons, stream, jobs, start):
    before_s, started = sum(map(cpu_s, daemons)), time.monotonic()
    start()
    receive(stream, jobs)
    return Cost(time.monotonic() - started, sum(map(cpu_s, daemons)) - before_s, max(map(peak_mb, daemons)))


def _poll(folder, jobs, go):
    go.wait()
    for name in jobs:
        (folder / name).mkdir()
    due = time.monotonic()
    for polls in zip(*jobs.values(), strict=True):
        for name, appends in zip(jobs, polls, strict=True):
            for path, data in appends:
                with (folder / name / path).open("ab") as file:
                    file.write(data)
        due += POLL_S
        time.sleep(max(0, due - time.monotonic()))


def latency(count=300):
    """Milliseconds from an append to the subscriber having the record: the median and the 99th percentile."""
    rng, delays = random.Random(0), []
    with rig() as parts:
        parts.start_daemon()
        stream, files = parts.subscribe(), StreamFolder(parts.dumps / "job")
        rings = Workspace(bytearray(4 * RING), 4).rings
        for step in range(count):
            time.sleep(rng.uniform(0.005, 0.02))
            files.write(ring := rng.choice(rings), record := tlv.printf("step %d\n", step))
            started = time.monotonic()
            files.poll(ring)
            batch = next(event for event in stream if isinstance(event, Batch))
            delays.append(1000 * (time.monotonic() - started))
            assert [it["text"] for it in batch.records] == [record.expected["text"]]
    percentiles = quantiles(delays, n=100)
    return percentiles[49], percentiles[98]


def beside_a_flood(work):
    """Seconds until `tail --run` prints a quiet run's lines while a backlog is read: the median and the longest."""
    written_at, lines = [], []
    with rig() as parts:
        reveal, daemon = parts.reveal({"flood": work}), parts.start_daemon("--watch", parts.dumps, "--http", _ANY_PORT)
        command = [ASCDUMP, "tail", "--broker", parts.broker.url, "--from-start", "--run", "quiet", "--format", "jsonl"]
        tail = parts.stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL))
        parts.stack.callback(tail.kill)
        threading.Thread(target=lambda: lines.extend((time.monotonic(), line) for line in tail.stdout)).start()
        files, [ring] = StreamFolder(parts.dumps / "quiet"), Workspace(bytearray(RING), 1).rings

        def write():
            files.write(ring, tlv.printf("%d\n", len(written_at), head=None))
            written_at.append(time.monotonic())
            files.poll(ring)

        write()
        wait_until(lambda: lines, "tail to start")
        reveal()
        while daemon.metric("ascdump_records_total") < work.records + len(written_at) - 1:
            write()
            time.sleep(0.1)
        wait_until(lambda: len(lines) == len(written_at), "the quiet run's lines")
        assert [json.loads(line)["text"] for _, line in lines] == [f"{n}\n" for n in range(len(lines))]
        stream = parts.subscribe(from_history=True)
        receive((it for it in stream if not isinstance(it, Batch) or it.origin["run"] != "quiet"), {"flood": work})
    delays = [came_at - at for at, (came_at, _) in zip(written_at, lines, strict=True)][1:]
    return median(delays), max(delays)


def idle(seconds=10):
    """The share of a core, in percent, with a host's files watched and its rings polled."""
    jobs = {f"npu{n}": job(10, cores=_CORES_A_DEVICE) for n in range(_DEVICES)}
    with rig() as parts:
        flags = ["--watch", parts.dumps]
        for name in jobs:
            memory = bytearray(_CORES_A_DEVICE * RING)
            Workspace(memory, _CORES_A_DEVICE)
            (parts.folder / name).write_bytes(memory)
            flags += ["--ring", parts.folder / name]
        reveal, daemon = parts.reveal(jobs), parts.start_daemon(*flags)
        _cost([daemon], parts.subscribe(), jobs, reveal)
        time.sleep(3)  # for the polling to back off
        before_s = cpu_s(daemon)
        time.sleep(seconds)
        return 100 * (cpu_s(daemon) - before_s) / seconds


def start_up():
    with rig() as parts:
        started = time.monotonic()
        parts.start_daemon()
        return time.monotonic() - started


def small_decode(tensor_bytes=0):
    """Seconds for the whole process, on a file of 100 records."""
    with rig() as parts:
        job(100, cores=1, tensor_bytes=tensor_bytes).write(parts.folder / "small")
        started = time.monotonic()
        output = ascdump("decode", parts.folder / "small" / file_name(0), check=True).stdout
        elapsed_s = time.monotonic() - started
    assert output.count("\n") >= 100
    return elapsed_s
