"""The tap in a real process, under `ascdump exec --tap` and the stand-in runtime."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from textwrap import dedent

import click
import pytest

import hatch_build
from collector.cli.collect.exec import command as exec_command
from collector.common.errors import AscdumpError, stop
from collector.injob import libraries
from collector.injob.job import RANK_VARIABLES
from collector.model.records import with_origin
from collector.sim import tlv
from collector.sim.ring import Workspace
from collector.sources.offline import FileReader, list_inputs
from tests.support.decoding import assert_same, grouped, reasons
from tests.support.processes import ROOT, ascdump, needs
from tests.support.receiving import Receiver
from tests.support.standin import build_cann
from tests.support.tapped import entries

PRELUDE = """
import ctypes, os, random, resource, sys
from collector.sim import tlv
from tests.support.hooked_job import Device, poll, runtime, runtime_with_gil, set_option
"""


@pytest.fixture
def dumps(tmp_path):
    return tmp_path / "dumps"


@pytest.fixture
def run_job(cann, dumps, tmp_path):
    """Preloads the tap as `exec` does, without the time that `exec` takes to start."""

    def run(code, status=0, before=(), **env):
        dumps.mkdir(exist_ok=True)
        base = {"LD_LIBRARY_PATH": cann, "PYTHONPATH": ROOT, "ASCEND_DUMP_PATH": dumps, "LD_PRELOAD": libraries.TAP}
        command = [*before, sys.executable, "-c", PRELUDE + dedent(code)]
        done = subprocess.run(command, env=os.environ | base | env, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (status, "")
        return done.stdout

    return run


def decoded(folder):
    return [record for batch in FileReader(list_inputs([folder]), stop) for record in with_origin(*batch)]


def texts(records):
    return [record.get("reason", record["text"]) for record in records]


def test_a_job_under_exec_reaches_decode_and_the_daemon_alike(cann, dumps, broker, start_daemon, start_ascdump):
    start_daemon("--watch", dumps, "--broker", broker.url)
    code = """
        devices = [Device(3), Device(5)]
        for line in range(100):
            for device in devices:
                device.print("the same line")
        poll(*devices)
        print(devices[0].scalar.rings[0].w, devices[0].scalar.rings[0].pack_idx)
    """
    env = dict.fromkeys(RANK_VARIABLES, "") | {"LD_LIBRARY_PATH": cann, "PYTHONPATH": ROOT, "RANK": 2}
    began_us = time.time() * 1e6
    job = ascdump(
        "exec", "--tap", "--name", "j", "--watch", dumps, sys.executable, "-c", PRELUDE + dedent(code), env=env
    )
    assert (job.returncode, job.stderr) == (0, "")
    offline = decoded(dumps)
    assert [(it["device"], it["n"], it["text"]) for it in offline] == [
        (device, n, "the same line") for device in (3, 5) for n in range(100)
    ]
    assert all(began_us < it["poll_us"] < time.time() * 1e6 and it["rank"] == 2 for it in offline)
    assert offline[0]["poll_us"] == offline[1]["poll_us"] < offline[99]["poll_us"]

    tail = start_ascdump("tail", "--from-start", "--format", "jsonl", "--broker", broker.url)
    tail.wait_for(lambda: len(tail.records()) >= 200)
    live = sorted(tail.records(), key=lambda it: (it["device"], it["n"]))
    assert [{field: it[field] for field in offline[0]} for it in live] == offline

    def rows():
        shown = ascdump("status", "--format", "json", "--broker", broker.url).stdout
        found = [row for it in json.loads(shown)["collectors"] for source in it["sources"].values() for row in source]
        return found if sum(row["records"] for row in found) == 200 else None

    write, pack_idx = map(int, job.stdout.split())
    shown = {(row["device"], row["write_offset"], row["pack_idx"], row["laps"]) for row in tail.wait_for(rows)}
    assert shown == {(device, write, pack_idx, pack_idx - 100) for device in (3, 5)}  # each wrap is a step


@pytest.mark.parametrize("resends", [1, 0])
def test_every_record_comes_once_however_rings_wrap_and_polls_fall(run_job, dumps, resends):
    """Few sizes and few texts: laps repeat, fill the ring exactly or to within 8 bytes, and pass with no poll."""
    written = run_job(f"""
        import json
        set_option("resends", {resends})
        chance, written = random.Random(1), []
        for number in range(24):
            device = Device(number, cores=1, block_length=104 + chance.choice([240, 248, 256, 480]))
            lines = chance.sample(["a" * 10, "b" * 10, "c" * 20, "d" * 50], chance.randint(1, 3))
            polls, waiting = chance.choice([0, 0.1, 0.5]), []
            for _ in range(100):
                written.append([number, "aiv", text := chance.choice(lines)])
                while not device.scalar.rings[0].try_wrap(tlv.printf(text, head=None)) or chance.random() < polls:
                    poll(device)
                device.print(text)
                written.append([number, "simt", text])
                waiting.append(device.simt.reserve(tlv.simt_printf(text)))
                for warp in chance.sample(waiting, chance.randint(0, len(waiting))):
                    if device.simt.try_mark_wait(warp):
                        device.simt.finish(warp), waiting.remove(warp)
            for warp in waiting:
                while not device.simt.try_mark_wait(warp):
                    poll(device)
                device.simt.finish(warp)
            while device.simt.r < device.simt.w or device.scalar.rings[0].r != device.scalar.rings[0].w:
                poll(device)
        print(json.dumps(sorted(written, key=lambda it: it[:2])))
    """)
    got = [[it.get("device"), it.get("core_type"), it["text"]] for it in decoded(dumps)]
    assert sorted(got, key=lambda it: it[:2]) == json.loads(written)


def test_the_lap_that_the_runtime_skips_and_one_larger_than_an_entry(run_job, dumps):
    run_job("""
        device = Device(0, cores=1, block_length=104 + 8000 * len(tlv.printf("00000", head=None)))
        for line in range(8001):
            device.print(f"{line:05}")
        poll(device)
    """)
    assert texts(decoded(dumps)) == [f"{line:05}" for line in range(8001)]


def test_a_linked_program_gives_the_records_of_each_kind(cann, dumps, tmp_path):
    snapshots, expected = write_snapshots(tmp_path)
    job = ascdump("exec", "--tap", "--watch", dumps, cann / "job", *snapshots, env={"BLOCKS": 1})
    assert (job.returncode, job.stderr) == (0, "")
    assert_same(decoded(dumps), expected)


def test_on_aarch64(dumps, tmp_path, monkeypatch):
    compiler, qemu = "aarch64-linux-gnu-gcc", "qemu-aarch64"
    if not (shutil.which(compiler) and shutil.which(qemu)):
        pytest.skip("it needs Debian's gcc-aarch64-linux-gnu and qemu-user")
    monkeypatch.setenv("CC", compiler)
    [tap] = hatch_build.compile_into(tmp_path, [it for it in hatch_build.TARGETS if "_tap" in it.output], "-Werror")
    snapshots, expected = write_snapshots(tmp_path)
    job = build_cann(tmp_path, compiler=compiler) / "job"
    command = [qemu, "-L", "/usr/aarch64-linux-gnu", "-E", f"LD_PRELOAD={tmp_path / tap.output}", job, *snapshots]
    subprocess.run(command, env={"ASCEND_DUMP_PATH": dumps, "BLOCKS": "1"}, check=True)
    assert_same(decoded(dumps / "tap"), expected)


def write_snapshots(folder):
    """Of one ring, each just before a poll."""
    tensor = tlv.tensor(bytes(range(64)), "uint8", desc=7)
    tlvs = [tlv.printf("%d", 5), tlv.shape(8, 8), tensor, tlv.timestamp(3, 1000), tlv.assertion("k.cpp", 3, "no")] * 20
    [ring], paths = Workspace(bytearray(1024), 1).rings, []
    for record in [*tlvs, None]:
        while record is None or not ring.try_write(record):
            paths.append(folder / f"snapshot-{len(paths)}")
            paths[-1].write_bytes(ring.block)
            ring.r = ring.w
            if record is None:
                break
    return paths, tlv.expected_records(tlvs)


@pytest.mark.parametrize("again", ["device.initialise()", "device.initialise(upload=False)", "device = Device(0)"])
def test_rings_that_are_initialised_again_begin_a_run_even_with_the_same_output(run_job, dumps, again):
    run_job(f"""
        device = first = Device(0)
        for life in range(3):
            for core in range(2):
                device.print("line", core)
            device.print_simt("line")
            poll(device)
            {again}
    """)
    runs = grouped(decoded(dumps), "run")
    assert [run.partition("#")[2] for run in runs] == ["", "2", "3"]
    assert list(map(texts, runs.values())) == [["line"] * 3, ["reset", *["line"] * 3], ["reset", *["line"] * 3]]
    assert {record["n"] for run in runs.values() for record in run} == {0}


def test_a_core_that_is_new_after_a_reset_belongs_to_the_new_run(run_job, dumps):
    run_job(
        """
        device = Device(0)
        for say in (lambda: device.print("1", 1), lambda: device.print("0", 0), lambda: device.print_simt("2")):
            say()
            poll(device)
            device.initialise()
    """,
    )
    assert list(map(texts, grouped(decoded(dumps), "run").values())) == [["1"], ["reset", "0"], ["reset", "2"]]


def test_devices_are_told_apart_by_a_driver_that_does_not_name_them(run_job, dumps, tmp_path):
    code = """
        for device in (kept := [Device(6), Device(4)]) * 2:
            device.print(str(device.number)), device.print_simt(str(device.number))
            poll(device)
    """
    run_job(code, LD_LIBRARY_PATH=build_cann(tmp_path, "-DNO_ATTRIBUTES"))
    assert {key: texts(its) for key, its in grouped(decoded(dumps), "device").items()} == {0: ["6"] * 4, 1: ["4"] * 4}


def test_a_forked_worker_has_its_own_run_and_a_kill_or_the_gil_costs_nothing(run_job, dumps):
    code = """
        def say(text):
            (device := Device(0)).print(text)
            poll(device, through=runtime_with_gil)
        say("parent")
        if os.fork():
            os.wait()
        else:
            say("child")
        os.kill(os.getpid(), 9)
    """
    run_job(code, status=-signal.SIGKILL)
    assert sorted(map(texts, grouped(decoded(dumps), "run").values())) == [["child"], ["parent"]]


def test_a_warp_that_hangs_is_told_and_its_polls_write_nothing(run_job, dumps):
    """The ring is full, and the hang is at its first byte: each append looks like a first one."""
    run_job("""
        set_option("calls_in_vain", 1)
        device = Device(0, block_length=104 + 4 * len(line := tlv.simt_printf("line")))
        for _ in range(4):
            device.print_simt("line")
        for _ in range(5):
            device.simt.reserve(line)
        for _ in range(100):
            poll(device)
    """)
    assert texts(decoded(dumps)) == ["line"] * 4 + ["unfinished"]
    assert [path.stat().st_size for path in dumps.rglob("*.bin")] == [96 + 4 * len(tlv.simt_printf("line"))]


def test_idle_polls_write_nothing(run_job, dumps):
    run_job("""
        (device := Device(0, cores=75)).print("once")
        for _ in range(1000):
            poll(device)
    """)
    assert [path.stat().st_size for path in dumps.rglob("*.bin")] == [96 + len(tlv.printf("once", head=None))]


@pytest.mark.parametrize("lines", [3, 10], ids=["part of a lap", "a whole lap"])
def test_polls_that_the_tap_did_not_see_are_a_counted_loss(run_job, dumps, lines):
    run_job(f"""
        device = Device(0, block_length=104 + 10 * len(tlv.printf("a", head=None)))
        for skips, text, lines in ((0, "a", 2), (1, "b", {lines}), (0, "c", 2)):
            set_option("skips_writer", skips)
            for _ in range(lines):
                device.print(text), device.print_simt(text)
                poll(device)
    """)
    cores = grouped(decoded(dumps), "core_type")
    assert list(map(texts, cores.values())) == [["a", "a", "overrun", "c", "c"]] * 2
    assert (cores["aiv"][2]["count"], cores["simt"][2]["count"]) == (lines + (lines == 10), lines)  # and the wrap


FILLING = """
    device = Device(0, block_length=8192)
    def write(lines):
        for line in lines:
            device.print(f"{line:04}")
            line % 50 == 49 and poll(device)
    %s
    write(range(1000))
    %s
    write(range(1000, 1100))
"""


def assert_gap_is_counted(records):
    assert set(reasons(records)) == {"overflow"}
    line = 0
    for record in records:
        assert record["kind"] == "loss" or record["text"] == f"{line:04}"
        line += record.get("count", record["kind"] != "loss")
    assert (line, records[0]["text"], records[-100]["text"]) == (1100, "0000", "1000")


def test_a_limit_on_file_size_does_not_kill_the_job(run_job, dumps):
    limit = "resource.setrlimit(resource.RLIMIT_FSIZE, ({}, -1))"
    default = "import signal; signal.signal(signal.SIGXFSZ, signal.SIG_DFL); "
    run_job(FILLING.replace("%s", default + limit.format(10_000), 1).replace("%s", limit.format(-1)))
    assert_gap_is_counted(decoded(dumps))


def test_a_full_disk_is_told_at_once_and_counted_when_there_is_room(run_job, dumps, tmp_path):
    unshare = [needs("unshare"), "--map-root-user", "--mount"]
    if subprocess.run([*unshare, "mount", "-t", "tmpfs", "none", tmp_path], capture_output=True).returncode:
        pytest.skip("this user cannot mount a small disk")
    mount = ["sh", "-c", 'mount -t tmpfs -o size=32k none "$ASCEND_DUMP_PATH" && exec "$@"', "sh"]
    fill = f"open('{dumps}/other', 'w').write('x' * 16384)"
    free = f"import shutil; shutil.copytree('{dumps}/tap', '{tmp_path}/full'); os.remove('{dumps}/other')"
    code = FILLING.replace("%s", fill, 1).replace("%s", free) + f"    shutil.copytree('{dumps}', '{tmp_path}/later')"
    run_job(code, before=[*unshare, *mount])
    assert texts(decoded(tmp_path / "full"))[-1] == "overflow"
    assert_gap_is_counted(decoded(tmp_path / "later"))


def test_it_writes_into_no_file_of_the_jobs_and_outlives_its_own(run_job, dumps, tmp_path):
    run_job(f"""
        import shutil
        device = Device(0)
        for text, step in zip("abc", (lambda: None, lambda: shutil.rmtree("{dumps}"), lambda: os.closerange(3, 99))):
            step()
            own = [os.open("{tmp_path}/own", os.O_WRONLY | os.O_CREAT) for _ in range(9)]
            device.print(text)
            poll(device)
    """)
    assert (tmp_path / "own").read_bytes() == b""
    assert [(record.get("count"), *texts([record])) for record in decoded(dumps)] == [
        (1, "overrun"),
        (None, "b"),
        (None, "c"),
    ]


@pytest.mark.parametrize(
    ("option", "value", "why"),
    [("copies_otherwise", 1, "the calls"), ("spoils_head", 1, "block"), ("spoils_append", 4, "block")],
)
def test_on_what_it_does_not_know_it_leaves_the_output_to_the_vendor(run_job, dumps, option, value, why):
    """With `copies_otherwise`, the thread's last copy is from the device: to read there would crash."""
    run_job(f"""
        device = Device(0)
        for text, value in zip("abc", (0, {value}, 0)):
            set_option("{option}", value)
            device.print(text)
            poll(device)
    """)
    tapped = decoded(dumps / "tap")
    assert texts(tapped) == ["a", "stepped_aside"]
    assert why in tapped[1]["text"]
    plain = (dumps / "asc_kernel_data_aiv_0.bin").read_bytes()
    assert len(plain) == 2 * len(tlv.printf("b", head=None)) - value * (option == "spoils_append")


def test_an_unknown_runtime_gives_whole_stream_files_and_a_forked_worker_a_loss(run_job, dumps):
    run_job("""
        set_option("copies_otherwise", 1)
        child = os.fork()
        (device := Device(0)).print("line")
        poll(device)
        child and os.wait()
    """)
    assert sorted(texts(decoded(dumps))) == ["line", "stepped_aside", "truncated"]


def test_a_library_that_reads_the_rings_itself_goes_on_and_is_named(run_job, dumps):
    shown = run_job("""
        parser = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)(lambda *_: print("parsed"))
        assert ctypes.CDLL(None).rtRegisterParseDfxInfoFunc(parser) == 0
        (device := Device(0)).print("line")
        poll(device)
    """)
    [said] = decoded(dumps)
    assert (shown, reasons([said], "notice")) == ("parsed\n", ["stepped_aside"])
    assert "another library" in said["text"]


@pytest.mark.parametrize(
    ("name", "flags", "said"),
    [
        ("missing", [], "without a working C compiler"),
        ("a b", [], "no space or colon"),
        ("empty", [], "does not load on this host"),
        ("a", ["--console"], "choose one"),
    ],
)
def test_a_tap_that_cannot_be_used_is_explained_before_the_job_starts(dumps, monkeypatch, name, flags, said):
    monkeypatch.setattr(libraries, "TAP", dumps.with_name(name))
    if name != "missing":
        libraries.TAP.touch()
    with pytest.raises((AscdumpError, click.UsageError), match=said):
        exec_command.main(["--tap", "--watch", str(dumps), *flags, "no-such-job"], standalone_mode=False)
    assert not dumps.exists()


def test_behind_another_library_that_wraps_the_same_calls(run_job, dumps, tmp_path):
    other = shutil.copy(libraries.TAP, tmp_path)
    run_job("(device := Device(0)).print('line'); poll(device)", LD_PRELOAD=f"{other}:{libraries.TAP}")
    assert texts(decoded(dumps)) == ["line"]


@pytest.mark.parametrize("mode", ["RTLD_LOCAL", "RTLD_GLOBAL"])
def test_a_job_may_unload_cann_and_load_it_again(cann, dumps, mode):
    code = f"""
        import ctypes, pathlib
        for other in ("ssl", "sqlite3"):
            cann = ctypes.CDLL("libascend_dump.so", ctypes.{mode})
            cann.upload((ctypes.c_uint64 * 4)())
            ctypes.CDLL("libdl.so.2").dlclose(ctypes.c_void_p(cann._handle))
            assert "libruntime" not in pathlib.Path("/proc/self/maps").read_text()
            __import__(other)  # into the addresses that are now free
    """
    env = {"LD_LIBRARY_PATH": cann, "ASCEND_DUMP_PATH": dumps, "LD_PRELOAD": libraries.TAP}
    assert subprocess.run([sys.executable, "-c", dedent(code)], env=os.environ | env).returncode == 0


def test_a_program_without_cann_is_left_alone(dumps):
    job = ascdump(
        "exec", "--tap", "--watch", dumps, "sh", "-c", 'echo "$LD_PRELOAD"; exit 7', env={"LD_PRELOAD": "libm.so.6"}
    )
    assert (job.returncode, job.stdout, job.stderr) == (7, f"libm.so.6:{libraries.TAP}\n", "")
    assert list((dumps / "sh").iterdir()) == []


def test_push_keeps_devices_apart_and_sends_only_what_a_file_has_gained(scratch, cleanup):
    receiver = cleanup.enter_context(Receiver(scratch))
    files = {device: scratch / f"{device}.bin" for device in (1, 4)}
    for polls in (["ab"], ["ab", "c"]):
        for device, path in files.items():
            path.write_bytes(b"".join(entries(polls, device)))
        assert ascdump("push", "--to", receiver.address, *files.values()).returncode == 0
    got = {key: texts(records) for key, records in grouped(receiver.records, "run", "device").items()}
    assert got == {("push", 1): ["a", "b", "c"], ("push", 4): ["a", "b", "c"]}
