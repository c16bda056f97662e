"""The files in systemd/."""

import os
import re
import shlex
import subprocess

import pytest

from collector.cli.collect import run as run_command
from collector.cli.operate import config as config_command
from collector.sim.job import run_job
from tests.support.processes import ASCDUMP, ROOT, needs, wait_until
from tests.support.units import analyze, assert_loads

UNITS = ROOT / "systemd"
SYSTEM_UNITS = ["ascdump.service", "ascdump@.service"]
USER_UNIT = "user/ascdump.service"
PRUNE_UNITS = [f"{scope}ascdump-prune.{kind}" for scope in ("", "user/") for kind in ("service", "timer")]


def settings(unit):
    return re.findall(r"^(\w+)=(.*)$", (UNITS / unit).read_text(), re.MULTILINE)


@pytest.mark.parametrize("unit", [*SYSTEM_UNITS, USER_UNIT, *PRUNE_UNITS])
def test_verify_has_nothing_to_say(unit):
    assert_loads(UNITS / unit)


@pytest.mark.parametrize("unit", SYSTEM_UNITS)
def test_exposure_is_at_most_two(unit):
    if int(analyze("--version").stdout.split()[1]) < 250:
        pytest.skip("this systemd rates only the units that it has loaded")
    report = analyze("security", "--offline=true", UNITS / unit).stdout
    assert float(re.search(r"Overall exposure level for \S+: ([\d.]+)", report)[1]) <= 2.0


def test_the_template_differs_only_in_its_names():
    differing = {key for key, _ in set(settings(SYSTEM_UNITS[0])) ^ set(settings(SYSTEM_UNITS[1]))}
    names = {"Description", "SyslogIdentifier", "StateDirectory", "RuntimeDirectory"}
    assert differing == names | {"ExecStart", "ExecReload"}


@pytest.mark.parametrize("unit", [*SYSTEM_UNITS, USER_UNIT])
def test_its_command_lines_are_ours(unit):
    start, check, _ = (shlex.split(value.replace("%i", "npu0")) for key, value in settings(unit) if "Exec" in key[:4])
    assert (start[1:3], check[1:4]) == (["ascdump", "run"], ["ascdump", "config", "check"])
    started = run_command.command.make_context("run", start[3:]).params
    assert config_command.check.make_context("check", check[4:]).params["flag"] == started["config_path"]
    if unit != USER_UNIT:
        assert str(started["state_dir"]) == "/var/lib/" + dict(settings(unit))["StateDirectory"].replace("%i", "npu0")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can hand a capability to another user")
def test_the_units_capability_alone_reads_another_users_private_folder(scratch, broker, start_daemon, plain_subscriber):
    unit = dict(settings("ascdump.service"))
    assert unit["AmbientCapabilities"] == unit["CapabilityBoundingSet"] == "CAP_DAC_READ_SEARCH"
    service, developer = 61001, 61002
    state, dump = scratch / "store", scratch / "dump"
    scratch.chmod(0o755)
    for folder, owner in ((state, service), (dump, developer)):
        folder.mkdir(mode=0o700)
        os.chown(folder, owner, owner)

    def as_service(capabilities):
        sets = [f"--{name}=-all{capabilities}" for name in ("inh-caps", "ambient-caps", "bounding-set")]
        return [needs("setpriv"), f"--reuid={service}", f"--regid={service}", "--clear-groups", "--no-new-privs", *sets]

    with_capability = as_service(",+dac_read_search")
    if subprocess.run([*with_capability, "true"], capture_output=True).returncode:
        pytest.skip("this container does not have the capability to hand on")
    assert subprocess.run([*as_service(""), "ls", dump], capture_output=True).returncode != 0

    subscriber = plain_subscriber(broker)
    flags = ("--watch", dump, "--broker", broker.url, "--state-dir", state)
    daemon = start_daemon(*flags, through=[*with_capability, ASCDUMP])
    job = run_job(scratch / "made", "demo")
    subprocess.run(["chown", "-R", f"{developer}:{developer}", job.folder], check=True)
    job.folder.rename(dump / "job")
    wait_until(lambda: any(record["kind"] == "assert" for record in subscriber.records()))
    assert (state / "store.sqlite").stat().st_uid == service
    assert daemon.stop() == 0
    assert "warning" not in daemon.stderr
