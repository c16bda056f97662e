"""What a message and a record cost the cluster and a reader, in CPU time: the figures behind docs/fleet.md."""

import os
from pathlib import Path
from subprocess import DEVNULL, PIPE

from tests.support.processes import ASCDUMP, Process
from tests.support.publishing import Collector, printf

#: Records in a message, and messages.
_LOADS = ((1, 4000), (100, 2000), (1000, 1000))


def measure(cluster, folder):
    """The publisher and the reader are on different nodes, so every message crosses the cluster."""
    table = ["format  records/message   record bytes  cluster CPU us/message  tail CPU us/message  records/tail CPU s"]
    for format_ in ("text", "jsonl"):
        for size, count in _LOADS:
            record_bytes, broker_s, tail_s = _flood(cluster, folder, format_, size, count)
            costs = f"{broker_s / count * 1e6:22.0f}  {tail_s / count * 1e6:19.0f}  {size * count / tail_s:18,.0f}"
            table.append(f"{format_:6}  {size:15}  {record_bytes:13}  {costs}")
    return "\n".join(table)


def _flood(cluster, folder, format_, size, count):
    host = f"{format_}-{size}"
    records = [
        printf(f"[AIV Block {n % 48}/48] tile {n} of 1024: sum = {n / 7:.6f}\n", n % 48, n=n, block_idx=n % 48)
        for n in range(size)
    ]
    command = [ASCDUMP, "tail", "--broker", cluster.urls(1)[0], "--host", host, "--format", format_]
    with Collector(folder, cluster.urls(0)[0], host) as collector, Process(command, folder, stdout=PIPE) as tail:
        tail.wait_for_log("connected to the broker")
        before = _cpu_s(*cluster.nodes), _cpu_s(tail)
        wanted = size * count + (format_ == "text")  # with the run's heading
        with Process(["head", "-n", wanted], folder, stdin=tail.popen.stdout, stdout=DEVNULL) as head:
            collector.commit(*[records] * count)
            assert head.wait() == 0
            assert tail.running, tail.stderr
        delivery = collector.store.delivery("test")
        delivery.add({}, records)
        return delivery.size // size, _cpu_s(*cluster.nodes) - before[0], _cpu_s(tail) - before[1]


def _cpu_s(*processes):
    stats = (Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split() for process in processes)
    return sum(int(fields[11]) + int(fields[12]) for fields in stats) / os.sysconf("SC_CLK_TCK")
