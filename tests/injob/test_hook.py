"""The hook in a real process, under a runtime compiled from C."""

import socket
import subprocess
import sys
from textwrap import dedent

import pytest

from collector.injob.job import RANK_VARIABLES
from tests.support.decoding import grouped, reasons
from tests.support.processes import ROOT
from tests.support.receiving import Receiver
from tests.support.standin import build_cann

PRELUDE = """
import os, sys
from collector import hook
from collector.injob import forwarder, libraries
from collector.sim import tlv
from tests.support.hooked_job import Device, poll, runtime, runtime_with_gil, words
forwarder._QUIET_S, real_quiet_s = 0, forwarder._QUIET_S  # most jobs here poll for themselves
if os.environ["BUILD"] == "python":
    libraries.HOOK = libraries.HOOK.with_name("hook.c")  # it is there, and does not load
"""


@pytest.fixture
def absent(scratch):
    """A receiver that has not been started."""
    return Receiver(scratch)


@pytest.fixture
def receiver(absent, cleanup):
    return cleanup.enter_context(absent)


@pytest.fixture
def build():
    return "compiled"


with_and_without_c = pytest.mark.parametrize("build", ["compiled", "python"])


@pytest.fixture
def start_job(build, spawn, cann, absent, tmp_path):
    def start(code, **env):
        (script := tmp_path / "train.py").write_text(PRELUDE + dedent(code))
        base = {"LD_LIBRARY_PATH": cann, "PYTHONPATH": ROOT, "ASCDUMP_SOCKET": absent.address, "BUILD": build}
        return spawn(sys.executable, script, env=dict.fromkeys(RANK_VARIABLES, "") | base | env, stdin=subprocess.PIPE)

    return start


def go_on(job):
    job.popen.stdin.write(b"\n")
    job.popen.stdin.flush()


def finish(job, stderr=""):
    job.popen.stdin.close()
    assert job.wait() == 0
    assert stderr in job.stderr if stderr else not job.stderr


def test_it_imports_only_the_standard_library():
    code = "import sys; old = {*sys.modules}; import collector.hook; print(*{*sys.modules} - old)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True, cwd=ROOT).split()
    assert {name.partition(".")[0] for name in loaded} - sys.stdlib_module_names - {"__mp_main__"} == {"collector"}


@with_and_without_c
def test_several_devices_deliver_every_record_once_over_many_laps(receiver, start_job):
    job = start_job(
        """
        hook.attach()
        devices = [Device(number) for number in range(4)]
        for line in range(300):
            for device in devices:
                for core in range(2):
                    device.print(f"{device.number} {line}" + "." * (line * 7 % 40), core)
                device.print_simt(f"{device.number} {line}" + "." * (line * 7 % 40))
            if line % 5 == 4:
                poll(*devices)
        """,
        RANK=5,
    )
    finish(job)
    cores = grouped(receiver.records, "device", "core_type", "core_id")  # with no wait: the job has flushed
    assert len(cores) == 12
    for (device, *_), records in cores.items():
        wanted = [(line, f"{device} {line}" + "." * (line * 7 % 40)) for line in range(300)]
        assert [(record["n"], record["text"]) for record in records] == wanted
    assert {(record["run"], record["rank"]) for record in receiver.records} == {("train/rank-5", 5)}
    assert min(row["laps"] for row in receiver.source.cores()) >= 15


@with_and_without_c
def test_an_unfinished_simt_record_is_neither_sent_nor_released(receiver, start_job):
    job = start_job("""
        hook.attach(run="warps")
        device = Device(0)
        device.print_simt("first")
        slow = device.simt.reserve(tlv.simt_printf("second"))
        device.print_simt("third")
        for step in (device.simt.try_mark_wait, device.simt.finish):
            poll(device)
            assert device.simt.r == slow.offset
            step(slow)
        poll(device)
        assert device.simt.r == device.simt.w
    """)
    finish(job)
    assert [record["text"] for record in receiver.records] == ["first", "second", "third"]


@with_and_without_c
def test_overflow_is_counted_exactly_and_in_its_place(absent, start_job, cleanup):
    job = start_job("""
        hook.attach(queue_bytes=8000)
        device = Device(0)
        def write(lines):
            for line in lines:
                device.print(str(line))
                device.print_simt(str(line))
            poll(device)
        write(range(500))
        print("written", flush=True)
        input()
        write([500])
    """)
    job.wait_for(lambda: "written" in job.stdout)
    job.wait_for_log("queued until a daemon listens")
    receiver = cleanup.enter_context(absent)
    job.wait_for(lambda: sum(record.get("count", 1) for record in receiver.records) >= 1000)
    go_on(job)
    finish(job, "queued until")
    assert set(reasons(receiver.records)) == {"overflow"}
    cores = grouped(receiver.records, "device", "core_type", "core_id")
    assert len(cores) == 2
    for records in cores.values():
        line = 0
        for record in records:
            assert record["bytes"] > 0 if record["kind"] == "loss" else record["text"] == str(line)
            line += record.get("count", 1)
        assert (line, records[0]["text"]) == (501, "0")
        assert [record["n"] for record in records] == list(range(len(records)))


@with_and_without_c
@pytest.mark.parametrize("end", ["", "hook.detach(); os._exit(0)"], ids=["exit", "detach"])
def test_a_job_that_ends_before_the_next_poll_delivers_every_record(receiver, start_job, end):
    job = start_job(f"""
        forwarder._QUIET_S = real_quiet_s
        hook.attach()
        device = Device(0)
        for line in range(16):
            device.print(str(line))
        runtime.poll_soon(words(device.workspaces))
        {end}
    """)
    finish(job)
    assert [record["text"] for record in receiver.records] == list(map(str, range(16)))


def test_so_does_a_forked_worker(receiver, start_job):
    job = start_job(
        """
        import multiprocessing
        def child():
            forwarder._QUIET_S = real_quiet_s
            (device := Device(0)).print("child")
            runtime.poll_soon(words(device.workspaces))
        hook.attach()
        (worker := multiprocessing.get_context("fork").Process(target=child)).start()
        worker.join()
        """,
        PYTHONWARNINGS="ignore",
    )
    finish(job)
    assert [record["text"] for record in receiver.records] == ["child"]


RESET_AT_EXIT = """
    hook.attach(run='"reason": é')
    device = Device(2)
    device.print("early")
    %s
    device.print("late")
    runtime.poll_at_exit(words(device.workspaces))
"""


def test_a_poll_after_the_interpreter_has_ended_is_delivered(receiver, start_job):
    finish(start_job(RESET_AT_EXIT % "poll(device)"))
    got = [(record["run"], record["device"], record["n"], record["text"]) for record in receiver.records]
    assert got == [('"reason": é', 2, 0, "early"), ('"reason": é', 2, 1, "late")]


def test_with_no_daemon_that_poll_is_told_as_lost(start_job):
    finish(start_job(RESET_AT_EXIT % ""), "the last 80 bytes of kernel output are lost")


def test_rings_are_emptied_while_the_job_holds_the_gil(receiver, start_job):
    """The poll's threads are joined with the GIL held, so a callback that needed it would never return."""
    job = start_job("""
        hook.attach()
        device = Device(0)
        for line in range(31):
            device.print(str(line)), device.print_simt(str(line))
            poll(device, through=runtime_with_gil)
        assert device.simt.r == device.simt.w
    """)
    finish(job)
    cores = grouped(receiver.records, "device", "core_type", "core_id")
    assert [[it["text"] for it in core] for core in cores.values()] == [[*map(str, range(31))]] * 2


def test_a_missing_daemon_neither_blocks_nor_breaks_the_job(start_job):
    job = start_job("""
        hook.attach(queue_bytes=4096)
        device = Device(0)
        for line in range(500):
            device.print_simt("a ring that is not released would stall here")
    """)
    finish(job, "bytes of kernel output are lost")


def test_a_daemon_that_never_answers_does_not_keep_the_job(absent, start_job):
    with socket.socket(socket.AF_UNIX) as mute:
        mute.bind(str(absent.path))
        mute.listen()
        job = start_job("""
            forwarder._FLUSH_S = 0.1
            hook.attach()
            device = Device(0)
            for line in range(100):
                device.print("x")
        """)
        finish(job, "bytes of kernel output are lost")


def test_a_restart_of_the_daemon_loses_and_repeats_nothing(receiver, start_job):
    job = start_job("""
        hook.attach()
        device = Device(0)
        for text in "ab":
            device.print(text)
            poll(device)
            input()
    """)
    receiver.wait_for(1)
    receiver.restart()
    go_on(job)
    go_on(job)
    finish(job)
    assert [(record["run"], record["n"], record["text"]) for record in receiver.records] == [
        ("train", 0, "a"),
        ("train", 1, "b"),
    ]


@pytest.mark.parametrize(
    "fork",
    [
        "os.wait() if os.fork() else sys.exit(child())",
        "worker = multiprocessing.get_context('fork').Process(target=child); worker.start(); worker.join()",
    ],
    ids=["fork", "multiprocessing"],
)
@with_and_without_c
def test_a_forked_child_sends_its_own_output_and_none_of_its_parents(receiver, start_job, fork):
    job = start_job(
        f"""
        import multiprocessing
        def child():
            (own := Device(0)).print("child")
            poll(own)
        hook.attach()
        device = Device(0)
        device.print("before")
        poll(device)
        {fork}
        device.print("after")
        poll(device)
        """,
        PYTHONWARNINGS="ignore",
    )
    finish(job)
    runs = {record["text"]: record["run"] for record in receiver.records}
    assert sorted(record["text"] for record in receiver.records) == ["after", "before", "child"]
    assert runs["before"] == runs["after"] != runs["child"]


@with_and_without_c
def test_a_new_workspace_and_corrupt_offsets_are_reported(receiver, start_job):
    job = start_job("""
        hook.attach()
        for texts in ("ab", "c"):
            device = Device(0)
            for text in texts:
                device.print(text)
            poll(device)
        device.scalar.rings[1].r = 1 << 40
        poll(device)
    """)
    finish(job)
    assert [record.get("reason", record["text"]) for record in receiver.records] == ["a", "b", "reset", "c", "corrupt"]
    assert receiver.records[3]["run"] == "train#2"


@with_and_without_c
def test_detach_unregisters_and_exit_is_clean_while_the_runtime_keeps_calling(start_job):
    job = start_job("""
        runtime.keep_calling()
        hook.attach()
        hook.attach()
        assert runtime.is_registered()
        hook.detach()
        assert not runtime.is_registered()
        hook.attach()
    """)
    finish(job)


@pytest.mark.parametrize(
    ("call", "cause"),
    [("'/tmp/x'", "write unix:PATH"), ("run='a#b'", "cannot name a run"), ("queue_bytes=0", "must be positive")],
)
def test_wrong_arguments_are_explained(start_job, call, cause):
    job = start_job(f"hook.attach({call})")
    job.popen.stdin.close()
    assert job.wait() == 1
    assert cause in job.stderr


def test_a_runtime_without_the_interface_is_explained(start_job, tmp_path):
    job = start_job("hook.attach()", LD_LIBRARY_PATH=build_cann(tmp_path, "-DTOO_OLD"))
    job.popen.stdin.close()
    assert job.wait() == 1
    assert "AscdumpError: this runtime has no hook; use CANN 9.2.0-beta.2" in job.stderr
