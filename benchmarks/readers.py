"""Records a CPU second of the commands that read a job, each as a whole process."""

import json
import resource
import subprocess
from contextlib import contextmanager

from benchmarks.rig import receive, rig
from tests.support.processes import ASCDUMP


@contextmanager
def collected(work):
    """A daemon that has collected `work`."""
    with rig() as parts:
        reveal, _ = parts.reveal({"job": work}), parts.start_daemon()
        stream = parts.subscribe(data=True)
        reveal()
        receive(stream, {"job": work})
        stream.close()
        yield parts


def tail(work, parts, format_):
    """From the daemon's history into a pipe."""
    output, cpu_s = _run("tail", "--broker", parts.broker.url, "--no-follow", "--format", format_)
    assert output.count(b"[AIV Block") == work.records
    return work.records / cpu_s


def where(work, folder):
    output, cpu_s = _run("where", folder, "--format", "json")
    [run] = json.loads(output)["runs"]
    last = [member["n"] for group in run["groups"] for member in group["members"]]
    assert last == [len(stream.expected) - 1 for stream in work.streams]
    return work.records / cpu_s


def timing(work, folder):
    output, cpu_s = _run("timing", folder, "--format", "json")
    [job] = json.loads(output)["jobs"]
    stamps = sum(isinstance(content, int) for stream in work.streams for content in stream.expected)
    assert sum(stage["count"] for stage in job["stages"]) == stamps - len(work.streams)
    return work.records / cpu_s


def once_started(measure, work, idle_arguments):
    """Its rate without the CPU time that it takes on next to no input. The daemon's rate leaves that out too."""
    return work.records / (work.records / measure() - _run(*idle_arguments)[1])


def _run(*arguments):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    output = subprocess.check_output([ASCDUMP, *arguments])
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return output, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
