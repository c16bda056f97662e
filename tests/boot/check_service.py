"""`make test-boot`: the service under a real systemd. The tests share one guest, and run in this order."""

import json
import shlex

import pytest

from tests.boot import image
from tests.boot.guest import Guest
from tests.boot.image import USER

ASCDUMP, PYTHON = (shlex.quote(f"{image.VENV}/bin/{name}") for name in ("ascdump", "python"))
CONFIG, WATCHED = "/etc/ascdump/ascdump.toml", "/var/tmp/ascend-dump"
#: Writes numbered lines as the runtime does, and has the first `synced` of them put on the disk.
JOB = """
import itertools, os, pathlib, sys, time
from collector.sim import ring, runtime, tlv
folder, synced = pathlib.Path(sys.argv[1]), int(sys.argv[2])
[core], files = ring.Workspace(bytearray(1 << 20), 1).rings, runtime.StreamFolder(folder)
for step in itertools.count():
    files.write(core, tlv.printf("step %d\\n", step, head=None))
    files.poll(core)
    if step + 1 == synced:
        os.sync()
    time.sleep(0.1)
"""


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    kernel, disk = image.build(tmp_path_factory.mktemp("guest"))
    guest = Guest(kernel, disk)
    guest.boot()
    try:
        guest.run("systemctl --version | head -1")
        yield guest
    finally:
        guest.cut_power()
        disk.unlink()


def shown(guest, name, unit="ascdump"):
    return guest.run(f"systemctl show --value --property={name} {unit}").strip()


def history(guest, flags="", user="root"):
    output = guest.run(f"{ASCDUMP} tail --from-start --no-follow --format jsonl {flags} 2>/dev/null", user)
    return [json.loads(line) for line in output.splitlines()]


def asserts(guest, user="root"):
    """With any loss or notice, which no filter hides."""
    return [record["kind"] for record in history(guest, "--kind assert --run first", user)]


def test_it_starts_and_installing_again_leaves_it_alone(guest):
    guest.run(f"umask 077; {ASCDUMP} service install")
    assert (shown(guest, "ActiveState"), shown(guest, "UnitFileState")) == ("active", "enabled")
    pid = shown(guest, "MainPID")
    assert "wrote" not in guest.run("ascdump service install")
    assert shown(guest, "MainPID") == pid
    guest.wait_until("systemctl status ascdump | grep -q 'connected to 127.0.0.1:1883'")
    assert guest.run("journalctl --quiet --unit=ascdump --priority=warning") == ""


def test_its_one_capability_reads_a_users_private_folder(guest):
    status = guest.run(f"cat /proc/{shown(guest, 'MainPID')}/status")
    assert "CapEff:\t0000000000000004" in status and "Uid:\t0" not in status and "Seccomp:\t2" in status
    guest.run(f"umask 077; ascdump exec --name first -- {PYTHON} -m collector.sim demo", USER)
    assert "Permission denied" in guest.attempt(f"runuser -u ascdump -- ls {WATCHED}/first")[1]
    assert asserts(guest, USER) == ["assert"]


def test_a_reload_adds_a_source_and_a_bad_one_changes_nothing(guest):
    pid = shown(guest, "MainPID")
    guest.run(f"printf '[[listen]]\\npath = \"/run/ascdump/ascdump.sock\"\\n' >>{CONFIG}; systemctl reload ascdump")
    guest.wait_until("test -S /run/ascdump/ascdump.sock")
    assert guest.run("stat -c '%G %a' /run/ascdump/ascdump.sock") == "ascdump 660\n"
    guest.run(f"echo 'nonsense = 1' >>{CONFIG}")
    assert guest.attempt("systemctl reload ascdump")[0] != 0
    guest.wait_until("journalctl --unit=ascdump | grep -q nonsense")
    guest.run(f"sed -i /nonsense/d {CONFIG}")
    assert (shown(guest, "MainPID"), shown(guest, "ActiveState")) == (pid, "active")


def test_the_watchdog_is_fed_and_replaces_a_frozen_daemon(guest):
    fed = shown(guest, "WatchdogTimestampMonotonic")
    guest.wait_until(f"test $(systemctl show --value -p WatchdogTimestampMonotonic ascdump) -gt {fed}")
    assert shown(guest, "NRestarts") == "0"
    guest.run(f"kill -STOP {shown(guest, 'MainPID')}")
    guest.wait_until("test $(systemctl show --value -p NRestarts ascdump) = 1 && systemctl -q is-active ascdump")
    assert "Watchdog timeout" in guest.run("journalctl --unit=ascdump")
    assert asserts(guest) == ["assert"]


def test_after_a_power_cut_in_mid_job_what_a_reader_saw_is_there_once(guest):
    guest.run("sync; mkdir /run/seen; ascdump tail --format jsonl --grep step >/run/seen/out 2>/run/seen/err &")
    guest.wait_until("grep -q connected /run/seen/err")
    for name, synced in (("synced", 10), ("unsynced", 0)):
        guest.run(f"{PYTHON} -c {shlex.quote(JOB)} {WATCHED}/{name} {synced} >/dev/null 2>&1 &", USER)
    guest.wait_until("test $(grep -c 'step 60' /run/seen/out) -ge 2")
    seen = [json.loads(line) for line in guest.run("cat /run/seen/out").split("\n")[:-1]]
    guest.cut_power()

    guest.boot()
    guest.wait_until("systemctl -q is-active ascdump")
    guest.run(f"ls -lR {WATCHED}/*synced; journalctl -b --unit=ascdump")
    kept = [record for record in history(guest) if "synced" in record.get("run", "")]

    def identities(records):
        return [(it["epoch"], it["seq"], it["run"], it["text"]) for it in records if it["kind"] == "printf"]

    assert set(identities(seen)) <= set(identities(kept))
    for name in ("synced", "unsynced"):
        texts = [text for *_, run, text in identities(kept) if run.partition("#")[0] == name]
        assert texts == [f"step {step}\n" for step in range(len(texts))]
    assert asserts(guest) == ["assert"]


def test_a_mistake_in_the_configuration_is_not_restarted(guest):
    guest.run("echo 'nonsense = 1' >/etc/ascdump/npu0.toml")
    assert guest.attempt("systemctl start ascdump@npu0")[0] != 0
    assert (shown(guest, "ActiveState", "ascdump@npu0"), shown(guest, "NRestarts", "ascdump@npu0")) == ("failed", "0")


def test_a_devices_instance_runs_and_uninstalling_stops_everything(guest):
    guest.run("cp /usr/local/share/ascdump/device.example.toml /etc/ascdump/npu0.toml")
    guest.run("systemctl enable --now ascdump@npu0; test -S /run/ascdump-npu0/ascdump.sock")
    guest.run("ascdump service uninstall")
    assert "ascdump" not in guest.run("systemctl list-units --type=service,timer; find /etc/systemd /usr/local/bin")
    guest.run(f"test -s /var/lib/ascdump/store.sqlite; test -s {CONFIG}")


def test_a_users_own_service(guest):
    assert "needs root" in guest.attempt(f"{ASCDUMP} service install", USER)[1]
    guest.run(f"loginctl enable-linger {USER}")
    guest.wait_until("systemctl --user -q is-active default.target", USER)
    guest.run(f"{ASCDUMP} service install --user; systemctl --user reload ascdump", USER)
    guest.run(f"{ASCDUMP} exec --name first -- {PYTHON} -m collector.sim demo", USER)
    assert asserts(guest, USER) == ["assert"]
    guest.run(f"{ASCDUMP} service uninstall --user", USER)
    assert "ascdump" not in guest.run("systemctl --user list-units --no-legend; find ~/.config", USER)
