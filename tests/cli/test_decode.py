"""`ascdump decode` and `collector.read`, on files."""

import gzip
import json
import os
import pty
import subprocess
from contextlib import suppress

import pytest

import collector
from collector.sim import tlv
from collector.sim.ring import Workspace
from tests.support.decoding import STREAM_NAME, assert_same, from_kernel, reasons
from tests.support.processes import ASCDUMP, ascdump
from tests.support.samples import SAMPLES, stream

HELLO = stream([tlv.printf("hello %s\n", "世界"), tlv.tensor(bytes(range(6)), "int8", desc=3, shape=(2, 3))])


def saved(folder, data, name=STREAM_NAME):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(data)
    return folder / name


def test_a_folder_with_other_files_in_it(tmp_path):
    run = tmp_path / "转储 dir" / "rank-3" / "20260101"
    saved(run, HELLO)
    saved(run, b"", "asc_kernel_data_aiv_1.bin")
    saved(run, b"some notes\n", "notes.txt")
    saved(run, gzip.compress(b"a log"), "job.log.gz")
    os.mkfifo(run / "pipe")
    done = ascdump("decode", "--format", "jsonl", "--data", "hex", tmp_path / "转储 dir")
    line, tensor = map(json.loads, done.stdout.splitlines())
    assert (done.returncode, done.stderr) == (0, "")
    assert (line["text"], line["run"], line["rank"]) == ("[AIV Block 0/1] hello 世界\n", "rank-3/20260101", 3)
    assert tensor["data_hex"] == "000102030405"


def test_text_with_values(tmp_path):
    line, summary, *values = ascdump("decode", "--data", "values", saved(tmp_path, HELLO)).stdout.splitlines()
    assert line.endswith("hello 世界") and "int8[2, 3]" in summary
    assert [row.split("|")[1].strip() for row in values] == ["[0, 0] 0 1 2", "[1, 0] 3 4 5"]


def test_a_loss_is_output_and_no_failure(tmp_path):
    done = ascdump("decode", "--format", "vendor", saved(tmp_path, HELLO[:-9]))
    assert (done.returncode, done.stdout) == (0, "[AIV Block 0/1] hello 世界\n")
    assert "LOSS (truncated" in done.stderr


def test_an_empty_file_is_ordinary(tmp_path):
    done = ascdump("decode", saved(tmp_path, b"", "empty"))
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_a_folder_with_no_dumps_says_so(tmp_path):
    done = ascdump("decode", tmp_path)
    assert done.returncode == 0 and "ASCEND_DUMP_PATH" in done.stderr


def test_a_missing_path_is_one_line(tmp_path):
    done = ascdump("decode", tmp_path / "absent")
    [line] = done.stderr.splitlines()
    assert done.returncode == 2 and "absent" in line and "check the path" in line


def test_a_named_file_that_is_no_dump_does_not_stop_the_others(tmp_path):
    done = ascdump("decode", saved(tmp_path, b"some notes", "notes.txt"), saved(tmp_path, HELLO))
    [line] = done.stderr.splitlines()
    assert done.returncode == 2 and "notes.txt" in line and "hello" in done.stdout


def test_a_reader_that_leaves_ends_it_quietly(tmp_path):
    path = saved(tmp_path, stream([tlv.printf("line %d\n", 1)] * 20_000, block_length=4 << 20))
    with subprocess.Popen([ASCDUMP, "decode", path], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.fixture
def long_input(tmp_path):
    path = saved(tmp_path, SAMPLES["linear"].data, "workspace")
    os.truncate(path, 40 << 20)
    return path


def on_terminal(*args, command="decode", stdout):
    """What the terminal that is the command's stderr, and its stdout if none is given, received."""
    ours, theirs = pty.openpty()
    environment, seen = os.environ | {"TERM": "xterm"}, b""
    with subprocess.Popen([ASCDUMP, command, *args], stdout=stdout or theirs, stderr=theirs, env=environment):
        os.close(theirs)
        with suppress(OSError):  # how a terminal says that its last writer has gone
            while chunk := os.read(ours, 4096):
                seen += chunk
    os.close(ours)
    return seen.decode()


def test_a_long_decode_shows_progress_at_a_terminal_only(long_input, tmp_path):
    with (tmp_path / "out").open("wb") as out:
        seen = on_terminal(long_input, stdout=out)
    assert "decoding" in seen and "40.0 MiB" in seen
    plain = ascdump("decode", long_input)
    assert (plain.stdout, plain.stderr) == ((tmp_path / "out").read_text(), "")


def test_progress_shares_a_terminal_while_nothing_is_printed(long_input):
    assert "decoding" in on_terminal(long_input, "--kind", "assert", stdout=None)


def test_a_question_shows_progress_and_takes_it_away_before_its_answer(long_input):
    seen = on_terminal(long_input, command="where", stdout=None)
    assert 0 <= seen.rfind("reading") < seen.index("Last seen")


def test_read_gives_records_with_arrays(tmp_path):
    line, tensor = collector.read(str(saved(tmp_path / "run", HELLO).parent.parent))
    assert (line["run"], line["core_id"], line["n"]) == ("run", 0, 0)
    assert collector.to_array(tensor).tolist() == [[0, 1, 2], [3, 4, 5]]


def test_read_raises_for_a_file_that_it_cannot_read(tmp_path):
    with pytest.raises(collector.AscdumpError, match="holds no kernel output"):
        list(collector.read(saved(tmp_path, b"some notes", "notes.txt")))


def test_ring_files_are_one_workspace_over_time(tmp_path):
    memory, paths = bytearray(2048), []
    for run, numbers in enumerate([[1, 2, 3], [4]]):
        ring = Workspace(memory, 2).rings[1]
        for number in numbers:
            ring.try_write(tlv.printf("%d", number, head=None))
            paths.append(saved(tmp_path, memory, f"snapshot-{run * 8 + number}"))
    for records in list(collector.read(*paths)), list(collector.read(tmp_path)):
        runs = [(record["run"], record.get("reason") or record["text"]) for record in records]
        assert runs == [*(("snapshot-1", text) for text in "123"), ("snapshot-1#2", "reset"), ("snapshot-1#2", "4")]


@pytest.mark.parametrize("sample", SAMPLES.values(), ids=SAMPLES)
def test_gzip_is_known_by_its_content(tmp_path, sample):
    members = gzip.compress(sample.data[:100]) + gzip.compress(sample.data[100:])
    records = list(collector.read(saved(tmp_path, members, "input")))
    assert_same(records, sample.expected)
    assert records == from_kernel(records)


@pytest.mark.parametrize("damage", [lambda data: data[:-8], lambda data: data[:-8] + bytes(8)], ids=["cut", "checksum"])
def test_a_damaged_gzip_file_keeps_what_lies_before_the_damage(tmp_path, damage):
    records = list(collector.read(saved(tmp_path, damage(gzip.compress(SAMPLES["stream"].data)), "input")))
    assert_same(records, SAMPLES["stream"].expected)
    assert reasons(records) == ["truncated"]


def test_a_gzip_bomb_is_refused(tmp_path):
    member = gzip.compress(bytes(16 << 20))
    done = ascdump("decode", saved(tmp_path, member * 640, "bomb.gz"))
    [line] = done.stderr.splitlines()
    assert done.returncode == 2 and "limit of 1024 MiB" in line
