import os
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from collector.cli.operate import doctor
from collector.doctor import host
from collector.injob import libraries
from collector.sim import tlv
from collector.sim.ring import Workspace
from collector.sim.runtime import StreamFolder
from tests.support.processes import free_port, wait_until
from tests.support.tapped import entries, stepped_aside

GIB = 1 << 30


@pytest.fixture
def dumps(tmp_path, scratch, monkeypatch):
    """A host on which nothing is wrong yet."""
    monkeypatch.setenv("ASCEND_DUMP_PATH", str(tmp_path / "dumps"))
    monkeypatch.setenv("ASCEND_HOME_PATH", str(tmp_path))
    monkeypatch.setenv("XDG_STATE_HOME", str(scratch / "state"))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: (100 * GIB, 50 * GIB, 50 * GIB))
    monkeypatch.setattr(host, "_CGROUP", tmp_path)
    set_memory(monkeypatch, free_percent=50)
    return tmp_path / "dumps"


def set_memory(monkeypatch, free_percent):
    pages, sysconf = {"SC_PAGE_SIZE": GIB, "SC_PHYS_PAGES": 100, "SC_AVPHYS_PAGES": free_percent}, os.sysconf
    monkeypatch.setattr(os, "sysconf", lambda name: pages.get(name) or sysconf(name))


def run_kernel(folder):
    [ring] = Workspace(bytearray(1024), 1).rings
    ring.try_write(tlv.printf("hello"))
    StreamFolder(folder / "printf/20260101000000").poll(ring)
    return next(folder.rglob("*.bin"))


def problems(url=None, *flags, level="problem"):
    """Each with its remedy."""
    result = CliRunner().invoke(
        doctor.command, ["--broker", url or f"mqtt://127.0.0.1:{free_port()}", *map(str, flags)], catch_exceptions=False
    )
    lines = result.stdout.splitlines()
    found = [f"{line} {lines[at + 1]}" for at, line in enumerate(lines) if line.startswith(level)]
    assert all("Remedy: " in problem for problem in found)
    assert result.exit_code == any(line.startswith("problem") for line in lines)
    return "\n".join(found)


def test_a_healthy_host_and_then_a_stopped_daemon(dumps, broker, start_daemon, monkeypatch):
    os.utime(run_kernel(dumps), (0, 0))
    daemon = start_daemon("--watch", dumps, "--broker", broker.url).wait_connected()
    wait_until(lambda: not problems(broker.url))
    assert "is not heard on this broker" in problems()
    assert "does not watch" in problems(broker.url, "--watch", dumps.with_name("other"))
    monkeypatch.setenv("ASCEND_DUMP_PATH", str(dumps.with_name("other")))
    assert "not in a watched folder" in problems(broker.url)
    monkeypatch.delenv("ASCEND_DUMP_PATH")  # as when jobs are started with `ascdump exec`
    assert not problems(broker.url)
    daemon.stop()
    assert "the daemon is not running" in problems(broker.url)


def test_a_daemon_that_has_not_read_the_newest_file(dumps, broker, start_daemon, plain_subscriber):
    subscriber = plain_subscriber(broker)
    daemon = start_daemon("--watch", dumps, "--broker", broker.url)
    wait_until(lambda: subscriber.messages("status"))
    daemon.freeze()
    os.utime(run_kernel(dumps), (0, 0))
    assert "the daemon has not read" in problems(broker.url)


def test_a_run_that_was_read_and_then_renamed_is_no_problem(dumps, broker, start_daemon):
    os.utime(file := run_kernel(dumps), (0, 0))
    start_daemon("--watch", dumps, "--broker", broker.url).wait_connected()
    wait_until(lambda: not problems(broker.url))
    file.parent.rename(dumps / "good")
    assert not problems(broker.url)


def test_plain_files_are_said_to_repeat_and_the_tap_to_cure_it(dumps, monkeypatch):
    run_kernel(dumps)
    assert "repeats are normal" in (notes := problems(level="note"))
    assert ("exec --tap" in notes, "compiler" in notes) == (True, False)
    monkeypatch.setattr(libraries, "TAP", dumps / "missing")
    assert "without a working C compiler" in problems(level="note")


def test_the_taps_files_and_how_they_end(dumps, broker, start_daemon, monkeypatch):
    set_memory(monkeypatch, free_percent=5)  # the tap does not use the runtime's queue
    (file := dumps / "tap/20260101000000-7/asc_tap_0.bin").parent.mkdir(parents=True)
    file.write_bytes(whole := b"".join(entries([["hello"]])))
    os.utime(file, (0, 0))
    start_daemon("--watch", dumps, "--broker", broker.url).wait_connected()
    wait_until(lambda: not problems(broker.url))
    assert "repeats" not in problems(level="note")
    file.write_bytes(whole + bytes(8))
    assert "the tap had no room" in problems()
    file.write_bytes(whole + stepped_aside())
    assert "the tap stepped aside, since this runtime" in problems(level="note")


def test_nothing_is_set_up(dumps, monkeypatch):
    assert "no stream files" in problems()
    monkeypatch.delenv("ASCEND_DUMP_PATH")
    found = problems()
    for text in ("ASCEND_DUMP_PATH is not set", "the daemon is not running", "cannot connect to the broker"):
        assert text in found


def test_an_unreadable_folder(dumps, monkeypatch):
    private, scandir = run_kernel(dumps).parent, os.scandir

    def as_another_user(path):  # root, who may be running the tests, can read anything
        if not isinstance(path, int) and Path(path) == private:
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", as_another_user)
    found = problems()
    assert f"cannot read {private}" in found
    assert "0700" in found
    assert "no stream files" not in found


@pytest.mark.parametrize(
    ("file", "text", "old"),
    [
        ("version.cfg", "# version: 1.0\nruntime_running_version=[7.3.0.1.231:8.0.RC2]\n", "8.0.RC2"),
        ("aarch64-linux/ascend_toolkit_install.info", "package_name=Ascend-cann-toolkit\nversion=8.5.0\n", "8.5.0"),
        ("share/info/runtime/version.info", "Version=9.0.0-beta.1\n", None),
        ("version.info", "Version=10.0\n", None),
        ("version.info", "nonsense", None),
    ],
)
def test_the_version_of_cann(dumps, tmp_path, file, text, old):
    (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / file).write_text(text)
    assert f"CANN {old} (from" in problems() if old else "too old" not in problems()


def test_cann_8_is_sent_to_the_console_and_is_healthy_with_it(dumps, tmp_path, broker, start_daemon, monkeypatch):
    (tmp_path / "version.info").write_text("Version=8.5.0\n")
    monkeypatch.delenv("ASCEND_DUMP_PATH")
    start_daemon("--watch", dumps, "--broker", broker.url).wait_connected()
    wait_until(lambda: "daemon" not in problems(broker.url))
    (problem,) = problems(broker.url).splitlines()
    assert "'ascdump exec --console -- COMMAND'" in problem
    (log := dumps / "job/console/20260101000000/ascdump_console.log").parent.mkdir(parents=True)
    log.write_text("hello\n")
    assert not problems(broker.url)


def test_a_log_that_the_configuration_names_counts_as_output(dumps, tmp_path):
    (config := tmp_path / "ascdump.toml").write_text('[[watch]]\npath = "dumps"\nlogs = ["*.log"]\n')
    (dumps / "job").mkdir(parents=True)
    (dumps / "job/notes.txt").write_text("hello\n")
    assert "no stream files" in problems(None, "--config", config)
    (dumps / "job/out.log").write_text("hello\n")
    assert "no stream files" not in problems(None, "--config", config)


def test_the_work_path_counts_when_the_dump_path_is_not_set(dumps, tmp_path, monkeypatch):
    monkeypatch.setenv("ASCEND_WORK_PATH", str(work := tmp_path / "work"))
    assert "ASCEND_WORK_PATH" not in problems(None, "--watch", dumps)
    monkeypatch.delenv("ASCEND_DUMP_PATH")
    assert f"ASCEND_WORK_PATH is {work}, which is not in a watched folder" in problems(None, "--watch", dumps)
    run_kernel(work)
    assert "stream files" not in problems()


@pytest.mark.parametrize(("version", "linear"), [("9.0.1", True), ("9.0.0-beta.1", True), ("9.1.0", False)])
def test_silence_brings_up_the_causes_that_cannot_be_seen(dumps, tmp_path, monkeypatch, version, linear):
    (tmp_path / "version.info").write_text(f"Version={version}\n")
    notes = problems(level="note")
    assert ("linear workspace" in notes, "cce::printf" in notes, "'spawn'" in notes) == (linear, True, True)
    run_kernel(dumps)
    [only] = problems(level="note").splitlines()
    assert "repeats are normal" in only
    monkeypatch.setenv("TRITON_DEVICE_PRINT", "1")
    assert "TRITON_DEVICE_PRINT prints through cce::printf" in problems(level="note")


@pytest.mark.parametrize(
    ("free_percent", "cgroup", "said"),
    [
        (15, {}, None),
        (14, {}, "86% of this host's memory"),
        (14, {"memory.current": GIB, "memory.max": "max"}, "86% of this host's memory"),
        (14, {"memory.current": GIB, "memory.max": 10 * GIB}, None),
        (50, {"memory.current": 9 * GIB, "memory.max": 10 * GIB}, "90% of this container's memory"),
        (50, {"memory/memory.usage_in_bytes": 9 * GIB, "memory/memory.limit_in_bytes": 10 * GIB}, "90% of this con"),
        (50, {"memory/memory.usage_in_bytes": 99 * GIB, "memory/memory.limit_in_bytes": 1 << 62}, None),
    ],
)
def test_memory_is_judged_as_the_runtime_judges_it(dumps, tmp_path, monkeypatch, free_percent, cgroup, said):
    set_memory(monkeypatch, free_percent)
    (tmp_path / "memory").mkdir()
    for name, value in cgroup.items():
        (tmp_path / name).write_text(f"{value}\n")
    assert said in problems() if said else "memory is in use" not in problems()


def test_ranks_that_share_files(dumps):
    run_kernel(dumps)
    os.mkfifo(dumps / "asc_kernel_data_aiv_1.bin")
    assert "share files" not in problems()
    run_kernel(dumps)
    assert "several ranks or devices share files" in problems()


def test_a_broker_that_refuses(dumps, start_broker):
    assert "check username and password_file" in problems(start_broker("allow_anonymous false").url)


def test_a_disk_that_is_nearly_full(dumps, monkeypatch):
    assert "nearly full" not in problems()
    monkeypatch.setattr(shutil, "disk_usage", lambda _: (100 * GIB, 99 * GIB, GIB))
    assert "nearly full: 1024 MiB are free" in problems()
