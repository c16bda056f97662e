"""What is the user's to fix gives one line, with the remedy."""

import socket

import pytest

from tests.support.processes import ascdump, free_port


@pytest.fixture
def run(tmp_path):
    def refused(*args):
        defaults = [] if {"--broker", "--embedded-port"} & {*args} else ["--embedded-port", free_port()]
        done = ascdump("run", "--http", "off", "--state-dir", "state", *defaults, *args, cwd=tmp_path)
        assert (done.returncode, done.stdout) == (2, "")
        [line] = done.stderr.splitlines()
        return line

    (tmp_path / "file").touch()
    return refused


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        ([], "nothing to collect; give --watch DIR"),
        (["--watch", ""], "the path is empty"),
        (["--watch", "file"], "is not a folder; watch the job's ASCEND_DUMP_PATH"),
        (["--watch", "file/below"], "Not a directory; check the path"),
        (["--ring", "."], "use --watch for a folder"),
        (["--ring", "w", "--observe-ring", "w"], "two sources have"),
        (["--listen", "tcp:1"], "write unix:PATH"),
        (["--listen", "unix:file"], "is not a socket; listen on another path"),
        (["--listen", "unix:" + "x" * 110], "too long for a socket"),
        (["--watch", ".", "--broker", "127.0.0.1:1"], "write mqtt://HOST:PORT"),
        (["--watch", ".", "--broker", "mqtt://127.0.0.1:1", "--embedded-port", "1"], "drop either"),
        (["--watch", ".", "--http", "8080"], "write HOST:PORT"),
        (["--watch", ".", "--name", "a/\x1b"], r"'a/\x1b' is not a name"),
        (["--watch", ".", "--state-dir", "file"], "choose another --state-dir"),
        (["--config", "missing.toml"], "No such file or directory; check the path"),
    ],
    ids=lambda value: " ".join(value)[:40] if isinstance(value, list) else "",
)
def test_a_wrong_call(run, args, expected):
    assert expected in run(*args)


def test_a_taken_port_names_its_flag(run, broker):
    assert "choose another port with --embedded-port" in run("--watch", ".", "--embedded-port", str(broker.port))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        line = run("--watch", ".", "--http", f"127.0.0.1:{taken.getsockname()[1]}")
    assert "Address already in use; choose another address with --http" in line


def test_a_running_daemon_keeps_its_state_folder_and_socket(run, tmp_path, scratch, broker, start_daemon):
    listen = ("--listen", f"unix:{scratch}/socket")
    start_daemon(*listen, "--broker", broker.url, "--state-dir", tmp_path / "state")
    assert "another daemon is using the state folder" in run("--watch", ".")
    assert "cannot listen on" in run(*listen, "--state-dir", "other")
    assert (scratch / "socket").is_socket()
