"""Console text through the commands and the daemon."""

import gzip
import json
import os
import pty
import signal
import subprocess
import sys
import termios
import tty
from pathlib import Path

import pytest

from collector import read
from collector.injob import console_copy, console_file
from tests.support.console import head, tensor
from tests.support.processes import ascdump, needs, wait_until
from tests.support.samples import SAMPLES

LOG = f"host\n[default3]:[AIV Block 1/2] tile 1\n{tensor([1, 2])}"
HANGS = """
#include <stdio.h>
#include <unistd.h>
int main(void) { printf("[AIV Block 0/1] last line\\n"); pause(); }
"""


def decoded(*args, **options):
    result = ascdump("decode", "--format", "jsonl", *args, text=False, **options)
    assert result.returncode == 0, result.stderr
    return [
        (it["run"], it.get("rank"), it.get("text", it["kind"])) for it in map(json.loads, result.stdout.splitlines())
    ]


def of_run(run):
    return [(run, None, "host\n"), (run, None, "tensor"), (f"{run}/rank-3", 3, "[AIV Block 1/2] tile 1\n")]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_log_by_name_or_on_standard_input(tmp_path, pack):
    (tmp_path / "job.log").write_bytes(pack(LOG.encode()))
    assert decoded(tmp_path / "job.log") == of_run("job.log")
    assert decoded("-", input=pack(LOG.encode())) == of_run("stdin")
    assert decoded(tmp_path) == []


def test_a_dump_on_standard_input():
    assert len(decoded("-", input=SAMPLES["linear"].data)) == len(SAMPLES["linear"].expected)


def test_a_pipe_is_printed_as_it_arrives_and_half_a_line_waits(start_ascdump):
    decode = start_ascdump("decode", "-", "--format", "jsonl", stdin=subprocess.PIPE, bufsize=0)
    decode.popen.stdin.write(b"a\n[AIV Blo")
    decode.wait_for(decode.records)
    decode.popen.stdin.write(b"ck 0/1] b\n")
    decode.wait_for(lambda: len(decode.records()) == 2)
    decode.popen.stdin.close()
    assert (decode.wait(), [it["text"] for it in decode.records()]) == (0, ["a\n", "[AIV Block 0/1] b\n"])


def test_host_lines_after_a_launch_are_printed_although_the_pipe_never_rests(start_ascdump):
    decode = start_ascdump("decode", "-", stdin=subprocess.PIPE, bufsize=0)
    decode.popen.stdin.write(head("AIV-0", used=48).encode())
    decode.wait_for(lambda: decode.popen.stdin.write(b"step\n") and "step" in decode.stdout)


def test_text_with_no_kernel_output_says_so(tmp_path):
    (tmp_path / "job.log").write_text("epoch 1\n")
    named, piped = ascdump("decode", tmp_path / "job.log"), ascdump("decode", "-", input="epoch 1\n")
    assert (named.returncode, named.stdout, piped.returncode, "epoch 1" in piped.stdout) == (2, "", 0, True)
    assert "holds no kernel output" in named.stderr and "holds no kernel output" in piped.stderr
    (tmp_path / "job.log").write_text(LOG, "utf-16")
    assert "save it as UTF-8" in ascdump("decode", tmp_path / "job.log").stderr


def exec_console(folder, *command):
    return "exec", "--console", "--watch", folder, "--name", "job", "--", *command


def saved(folder):
    """The text of each line, once the copy has ended."""
    wait_until(lambda: any(it.read_bytes().endswith(console_file.END) for it in folder.rglob(console_file.NAME)))
    return [it["text"] for it in read(folder)]


def test_the_job_is_as_without_it(tmp_path):
    code = """if 1:
        import os, sys
        sys.stdout.buffer.write(sys.stdin.buffer.read())
        print(os.isatty(1), "ASCEND_DUMP_PATH" in os.environ, end="")
        try: os.wait()
        except ChildProcessError: print("no child", file=sys.stderr)
        sys.exit(7)
    """
    command = exec_console(tmp_path, sys.executable, "-c", code)
    result = ascdump(*command, input=b"a\r\n\xff\n", text=False, env={"ASCEND_DUMP_PATH": tmp_path})
    assert (result.returncode, result.stdout, result.stderr) == (7, b"a\r\n\xff\nFalse False", b"no child\n")
    assert saved(tmp_path) == ["a\n", "\\xff\n", "False False"]


def test_a_terminal_stays_one(tmp_path, start_ascdump):
    screen, terminal = pty.openpty()
    tty.setraw(terminal)
    subprocess.run(["stty", "cols", "97", "rows", "31"], stdin=terminal, check=True)
    code = "import os; print(*os.get_terminal_size(1))"
    assert start_ascdump(*exec_console(tmp_path, sys.executable, "-c", code), stdout=terminal).wait() == 0
    assert (saved(tmp_path), os.read(screen, 99)) == (["97 31\n"], b"97 31\n")
    assert not termios.tcgetattr(terminal)[1] & termios.OPOST
    os.close(screen), os.close(terminal)


def test_a_signal_to_the_group_is_the_jobs_alone_and_its_last_words_are_kept(tmp_path, start_ascdump):
    script = "trap 'echo $$ stops; trap - TERM; kill $$' TERM; echo ready; while :; do sleep 0.05; done"
    job = start_ascdump(*exec_console(tmp_path, "sh", "-c", script))
    job.wait_for(lambda: job.stdout)
    os.killpg(job.pid, signal.SIGTERM)
    assert (job.wait(), saved(tmp_path)) == (-signal.SIGTERM, ["ready\n", f"{job.pid} stops\n"])


def test_a_reader_that_leaves_ends_the_job_as_it_would_have(tmp_path, start_ascdump):
    job = start_ascdump(*exec_console(tmp_path, "yes"), stdout=subprocess.PIPE)
    job.popen.stdout.read(10)
    job.popen.stdout.close()
    assert job.wait() == -signal.SIGPIPE


@pytest.fixture
def in_container(tmp_path, spawn):
    """Starts `exec --console` as the first process of a container."""
    unshare = needs("unshare"), "--map-root-user", "--pid", "--kill-child"
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("this host allows no user namespace")
    line = *unshare, sys.executable, "-m", "collector", *exec_console(tmp_path)
    return lambda *command, **options: spawn(*line, *command, **options)


def test_a_container_ends_only_when_a_slow_reader_has_the_last_line(tmp_path, in_container):
    job = in_container("sh", "-c", "seq 15000; echo ends >&2; exit 7", stdout=subprocess.PIPE)
    job.wait_for_log("ends")  # with more than a pipe's worth unread
    assert (job.popen.stdout.read().split()[-1], job.wait(), saved(tmp_path)[-1]) == (b"15000", 7, "15000\n")


def test_a_containers_job_has_no_strange_child_and_gets_its_signals(in_container):
    code = """if 1:
        import os, signal
        try: os.wait()
        except ChildProcessError: print("no child")
        signal.pause()
    """
    job = in_container(sys.executable, "-c", code)
    job.wait_for(lambda: job.stdout == "no child\n")
    os.kill(int(Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text()), signal.SIGTERM)
    assert job.wait() == 128 + signal.SIGTERM


def test_a_command_that_does_not_exist(tmp_path):
    result = ascdump(*exec_console(tmp_path, "no-such-program"))
    assert (result.returncode, "cannot run 'no-such-program'" in result.stderr) == (127, True)


def test_what_a_full_disk_refused_is_counted_once_there_is_room(tmp_path):
    with open("/dev/full", "wb") as full, (tmp_path / console_file.NAME).open("wb") as file:  # noqa: PTH123
        unsaved = console_copy.save(full.fileno(), b"lost\n", console_copy.save(full.fileno(), b"too\n", 0))
        assert console_copy.save(file.fileno(), b"kept\n", unsaved) == 0
    lost, kept = read(tmp_path)
    assert (lost["reason"], lost["bytes"], kept["text"]) == ("overflow", 9, "kept\n")


def test_the_last_line_before_a_hang_reaches_a_daemon_that_starts_late(
    tmp_path, broker, start_daemon, start_ascdump, plain_subscriber
):
    subprocess.run([needs("cc"), "-x", "c", "-o", tmp_path / "hangs", "-"], input=HANGS, text=True, check=True)
    job = start_ascdump(*exec_console(tmp_path / "dumps", tmp_path / "hangs"), env={"RANK": 5})
    job.wait_for(lambda: job.stdout == "[AIV Block 0/1] last line\n")
    subscriber = plain_subscriber(broker)
    start_daemon("--watch", tmp_path / "dumps", "--broker", broker.url)
    [message] = wait_until(lambda: subscriber.messages("records"))
    assert (message["rank"], message["run"].startswith("job/rank-5/console/")) == (5, True)
    assert [(it["text"], it["block_idx"]) for it in message["records"]] == [(job.stdout, 0)]


def test_the_daemon_reads_only_the_logs_that_it_is_told_of_and_resumes_in_mid_tensor(
    tmp_path, broker, start_daemon, start_ascdump
):
    (tmp_path / "dumps/train").mkdir(parents=True)
    text = head("AIV-2") + tensor(range(99), block=None)
    for name in ("private.log", "a.out", "train/b.txt"):
        (tmp_path / "dumps" / name).write_text(text[:-50])
    (tmp_path / "a.toml").write_text(f"""
        http = "off"
        broker.urls = ["{broker.url}"]
        watch = [{{ path = "dumps", logs = ["*.out", "train/*"] }}]
    """)
    tail = start_ascdump("tail", "--from-start", "--format=jsonl", "--data=values", "--broker", broker.url)
    daemon = start_daemon("--config", tmp_path / "a.toml")
    tail.wait_for(lambda: len(tail.records()) == 2)
    daemon.kill()
    for name in ("private.log", "a.out", "train/b.txt"):
        with (tmp_path / "dumps" / name).open("a") as log:
            log.write(text[-50:])
    start_daemon("--config", tmp_path / "a.toml")
    tail.wait_for(lambda: len(tail.records()) == 4)
    assert sorted((it["run"], it["n"], it.get("values")) for it in tail.records()) == [
        (run, n, values) for run in ("a.out", "train/b.txt") for n, values in enumerate([None, list(range(99))])
    ]
