import getpass
import os
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import pytest

from collector.cli.collect.claim import claim
from collector.injob import job
from tests.support.processes import ascdump, wait_until

SHOW = ("sh", "-c", "echo $ASCEND_DUMP_PATH")
KERNEL = """
import os, pathlib
from collector.sim import ring, runtime, tlv
[core] = ring.Workspace(bytearray(1024), 1).rings
core.try_write(tlv.printf("from " + os.environ["RANK"], head=None))
runtime.StreamFolder(pathlib.Path(os.environ["ASCEND_DUMP_PATH"], "printf/20260101000000")).poll(core)
"""


@pytest.fixture(autouse=True)
def _no_rank(monkeypatch):
    for variable in job.RANK_VARIABLES:
        monkeypatch.delenv(variable, raising=False)


@pytest.mark.parametrize(
    ("environment", "name"),
    [
        ({}, "job"),
        ({"RANK": "9", "LOCAL_RANK": "1", "SLURM_PROCID": "0"}, "job/rank-9"),
        ({"LOCAL_RANK": "1"}, "job/rank-1"),
        ({"OMPI_COMM_WORLD_RANK": "12", "OMPI_COMM_WORLD_LOCAL_RANK": "4"}, "job/rank-12"),
        ({"PMI_RANK": "03"}, "job/rank-3"),
        ({"SLURM_PROCID": "7", "SLURM_LOCALID": "3"}, "job/rank-7"),
        ({"RANK": "../x", "LOCAL_RANK": "-1"}, "job"),
    ],
)
def test_the_rank_comes_from_the_launcher(monkeypatch, environment, name):
    for variable, value in environment.items():
        monkeypatch.setenv(variable, value)
    assert job.with_rank("job") == name


@pytest.mark.parametrize(
    ("command", "name", "launcher"),
    [
        ("python -u src/train.py", "train", None),
        ("./build/add_custom", "add_custom", None),
        ("/opt/bin/torchrun job.py", "job", "torchrun"),
        ("python -m torch.distributed.run job.py", "torch.distributed.run", "torch.distributed.run"),
        ("python3 -m models.train --config a.py", "models.train", None),
        ("python train.py --backend deepspeed", "train", None),
        ("env A=1 mpirun -n 2 ./a", "env", "mpirun"),
        ("..", "job", None),
    ],
)
def test_a_command_gives_a_name_and_shows_a_launcher(command, name, launcher):
    assert (job.name_of(command.split()), job.launcher_in(command.split())) == (name, launcher)


def test_ranks_reach_the_records_of_the_running_daemon(tmp_path, scratch, broker, start_daemon, plain_subscriber):
    subscriber = plain_subscriber(broker)
    start_daemon("--watch", tmp_path / "dumps", "--broker", broker.url)
    for rank in (0, 1):
        env = {"RANK": rank, "XDG_STATE_HOME": scratch / "state"}
        assert ascdump("exec", "--name", "myjob", "--", sys.executable, "-c", KERNEL, env=env).returncode == 0
    wait_until(lambda: len(subscriber.records()) == 2)
    assert sorted((record["rank"], record["run"], record["text"]) for record in subscriber.records()) == [
        (rank, f"myjob/rank-{rank}/printf/20260101000000", f"from {rank}") for rank in (0, 1)
    ]


def test_the_folder_comes_from_the_flag_the_configuration_or_the_variable(tmp_path):
    (config := tmp_path / "ascdump.toml").write_text('[[watch]]\npath = "configured"\n')
    for flags, variable, root in [
        (("--watch", tmp_path / "flag", "--config", config), "", "flag"),
        (("--config", config), tmp_path / "unwatched", "configured"),
        (("--config", config), tmp_path / "configured/mine", "configured/mine"),
        ((), tmp_path / "variable", "variable"),
    ]:
        assert ascdump("exec", *flags, *SHOW, env={"ASCEND_DUMP_PATH": variable}).stdout == f"{tmp_path / root}/sh\n"
    result = ascdump("exec", *SHOW)
    assert (result.returncode, result.stdout) == (2, "")
    assert "give --watch DIR" in result.stderr


def test_two_running_jobs_of_one_name_get_different_folders(tmp_path, start_ascdump):
    first = start_ascdump(
        "exec", "--watch", tmp_path, "sh", "-c", "echo $ASCEND_DUMP_PATH; read x", stdin=subprocess.PIPE
    )
    with first.popen.stdin:
        assert first.wait_for(lambda: first.stdout) == f"{tmp_path}/sh\n"
        assert ascdump("exec", "--watch", tmp_path, *SHOW).stdout.startswith(f"{tmp_path}/sh/pid-")
    first.wait()
    assert ascdump("exec", "--watch", tmp_path, *SHOW).stdout == f"{tmp_path}/sh\n"


def test_exit_status_and_signals_pass_through(tmp_path, start_ascdump):
    assert ascdump("exec", "--watch", tmp_path, "--", "sh", "-c", "exit 42").returncode == 42
    assert ascdump("exec", "--watch", tmp_path, "--", "sh", "-c", "kill -PIPE $$").returncode == -signal.SIGPIPE
    assert ascdump("exec", "--watch", tmp_path, "--", tmp_path / "bin/absent").returncode == 127
    running = start_ascdump("exec", "--watch", tmp_path, "--", "sh", "-c", "echo $$; exec sleep 600")
    assert int(running.wait_for(lambda: running.stdout)) == running.pid
    assert running.stop() == -signal.SIGTERM


def test_the_environment_gains_one_variable_and_nothing_else(tmp_path, monkeypatch):
    for variable in ("LANG", "LC_ALL", "LC_CTYPE"):
        monkeypatch.delenv(variable, raising=False)
    entries = ascdump("exec", "--watch", tmp_path, "--", "env", "-0").stdout.split("\0")[:-1]
    assert dict(entry.split("=", 1) for entry in entries) == os.environ | {"ASCEND_DUMP_PATH": f"{tmp_path}/env"}


def test_wrapping_a_launcher_warns_and_still_runs(tmp_path):
    (launcher := tmp_path / "torchrun").write_text("#!/bin/sh\necho ran\n")
    launcher.chmod(0o755)
    result = ascdump("exec", "--watch", tmp_path / "dumps", "--", launcher, "job.py")
    assert (result.returncode, result.stdout) == (0, "ran\n")
    assert "warning: torchrun starts several ranks" in result.stderr


@pytest.mark.parametrize("link", ["sh", "sh/rank-0", "sh/rank-0/printf"])
def test_a_link_left_in_the_watched_folder_does_not_redirect_a_job(tmp_path, link):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    (root := tmp_path / "dumps").joinpath(link).parent.mkdir(parents=True)
    (root / link).symlink_to(elsewhere)
    (root / f"sh-{getpass.getuser()}").touch()
    result = ascdump("exec", "--watch", root, *SHOW, env={"RANK": 0})
    assert result.stdout == f"{root}/sh-{getpass.getuser()}-2/rank-0\n"
    assert f"so this job writes in {result.stdout}" in result.stderr
    assert not list(elsewhere.iterdir())


def test_a_chosen_folder_behind_a_link_that_the_daemon_skips_is_not_used(tmp_path):
    (config := tmp_path / "ascdump.toml").write_text('[[watch]]\npath = "dumps"\n')
    (tmp_path / "disk").mkdir()
    (tmp_path / "dumps").symlink_to("disk")  # the watched folder itself may be one
    (tmp_path / "dumps/big").symlink_to(tmp_path)
    result = ascdump("exec", "--config", config, *SHOW, env={"ASCEND_DUMP_PATH": tmp_path / "dumps/big/mine"})
    assert result.stdout == f"{tmp_path}/dumps/sh\n"
    assert f"would not follow the link {tmp_path}/dumps/big" in result.stderr


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can be several users")
@pytest.mark.parametrize("mode", [0o755, 0o777])
def test_one_users_job_does_not_stop_anothers_of_the_same_name(mode):
    def claimed_by(user):
        with ProcessPoolExecutor(1, get_context("fork"), os.setuid, (user,)) as process:
            return process.submit(claim, root, "train", "rank-0").result()

    with tempfile.TemporaryDirectory() as name:
        (root := Path(name)).chmod(0o1777)
        assert claimed_by(60001) == root / "train/rank-0"
        (root / "train").chmod(mode)
        assert claimed_by(60002) == claimed_by(60002) == root / "train-60002/rank-0"
        assert claimed_by(60001) == root / "train/rank-0"
