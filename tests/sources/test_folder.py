import gzip
import os
import shutil
import tarfile
from itertools import pairwise
from uuid import uuid4

import pytest

from collector.sim import tlv
from collector.sim.ring import Workspace
from collector.sim.runtime import StreamFolder, record_stream
from collector.sources.files import Unpacked
from collector.sources.folder import FolderSource, follower, tree
from collector.store import Limits, files
from tests.support import containers
from tests.support.collecting import Collecting, without_data
from tests.support.decoding import STREAM_NAME, assert_same, from_kernel, reasons
from tests.support.workloads import simulate


@pytest.fixture(autouse=True)
def _brisk(monkeypatch):
    monkeypatch.setattr(tree, "_SCAN_PAUSE_S", 0.05)
    monkeypatch.setattr(tree, "_SCAN_DUTY", 0.5)


@pytest.fixture
def root(tmp_path):
    (tmp_path / "dumps").mkdir()
    return tmp_path / "dumps"


@pytest.fixture
def daemon(tmp_path, root):
    return Collecting(tmp_path / "state", lambda store: FolderSource("dumps", root, store))


def line(text):
    return tlv.printf(f"{text}\n", head=None)


def stream(*texts):
    return record_stream(map(line, texts)).data


def append(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.write(data)


async def settle(daemon, root):
    """Returns once everything that changed before has had its turn."""
    name = uuid4().hex
    append(root / name / STREAM_NAME, stream(name))
    await daemon.until_text(name)
    daemon.records[:] = [record for record in daemon.records if record["run"] != name]
    shutil.rmtree(root / name)


def linear(*texts):
    workspace = containers.LinearWorkspace()
    for slot, text in enumerate(texts):
        workspace.launch(slot * 9).write(containers.linear_printf(f"{text}\n"))
    return bytes(workspace.memory)


async def test_a_folder_that_does_not_exist_yet_is_read_when_it_does(daemon, root, caplog):
    root.rmdir()
    async with daemon.running():
        await daemon.until(lambda: "as soon as it appears" in caplog.text)
        append(root / "job 一/rank-3/printf/20260101" / STREAM_NAME, stream("hello"))
        await daemon.until_text("hello")
    assert daemon.lines() == [("job 一/rank-3/printf/20260101", "hello")]
    assert daemon.records[0]["rank"] == 3


async def test_a_restart_between_any_two_appends_neither_drops_nor_repeats(daemon, root):
    file, _ = simulate("mixed", 3, resend=True, block_length=2048, laps=5)
    for start, end in pairwise([0, *file.append_ends]):
        append(root / "run" / STREAM_NAME, file.data[start:end])
        async with daemon.running():
            await settle(daemon, root)
    expected = tlv.expected_records(file.delivered)
    async with daemon.running():
        await daemon.until(lambda: len(from_kernel(daemon.records)) >= len(expected))
    assert_same(daemon.records, without_data(expected))
    assert [record["n"] for record in daemon.records] == list(range(len(daemon.records)))


async def test_half_a_record_waits_for_its_rest(daemon, root):
    data, path = stream("first", "second"), root / STREAM_NAME
    async with daemon.running():
        for part in (data[:30], data[30:-9]):
            append(path, part)
            await settle(daemon, root)
        assert daemon.lines() == [(".", "first")]
        append(path, data[-9:])
        await daemon.until_text("second")
    assert daemon.lines() == [(".", "first"), (".", "second")]


async def test_a_record_in_doubt_goes_out_when_the_file_is_idle(daemon, root):
    tlvs = [line("again")] * 60
    append(root / STREAM_NAME, record_stream(tlvs, 2048, {20}, resend=False).data)
    async with daemon.running():
        await daemon.until(lambda: len(from_kernel(daemon.records)) == len(tlvs))
    assert reasons(daemon.records, "notice") == ["may_repeat"]


def truncate(path, data):
    path.write_bytes(data)


def recreate(path, data):
    path.unlink()
    path.write_bytes(data)


def rename_over(path, data):
    (path.parents[2] / "new").write_bytes(data)
    (path.parents[2] / "new").replace(path)


def remake_folder(path, data):
    shutil.rmtree(path.parent)
    append(path.with_name("asc_kernel_data_aiv_7.bin"), data)


@pytest.mark.parametrize("while_down", [False, True])
@pytest.mark.parametrize("replace", [truncate, recreate, rename_over, remake_folder])
@pytest.mark.parametrize("texts", [["x"], ["other 1", "other 2", "x"]], ids=["shorter", "longer"])
async def test_a_replaced_file_is_the_next_generation(daemon, root, replace, texts, while_down):
    append(path := root / "run" / STREAM_NAME, stream("older 1", "older 2"))
    async with daemon.running():
        await daemon.until_text("older 2")
        if not while_down:
            replace(path, stream(*texts))
            await daemon.until_text("x")
    if while_down:
        replace(path, stream(*texts))
    async with daemon.running():
        await daemon.until_text("x")
        await settle(daemon, root)
    assert daemon.lines() == [("run", "older 1"), ("run", "older 2"), *(("run#2", text) for text in texts)]
    assert daemon.records[2]["n"] == 0


async def test_a_job_that_is_run_again_with_the_same_output_is_shown_again(daemon, root):
    append(path := root / "run" / STREAM_NAME, stream("same"))
    async with daemon.running():
        await daemon.until_text("same")
    recreate(path, stream("same"))
    async with daemon.running():
        await daemon.until(lambda: len(daemon.records) == 2)
    assert daemon.lines() == [("run", "same"), ("run#2", "same")]


async def test_the_files_of_a_replaced_run_share_a_generation(daemon, root):
    names = [f"asc_kernel_data_aiv_{core}.bin" for core in range(3)]
    async with daemon.running():
        for count, texts in enumerate([("first", "long"), ("2nd",)], 1):
            for name in names:
                append(root / "run" / name, b"")
                (root / "run" / name).write_bytes(stream(*texts))
            await daemon.until(lambda count=count: len(daemon.records) == 3 + 3 * count)
    assert daemon.lines()[6:] == [("run#2", "2nd")] * 3


@pytest.mark.parametrize("while_down", [False, True])
async def test_a_renamed_folder_is_not_read_again(daemon, root, while_down):
    data = stream("before", "after")
    append(root / "run" / STREAM_NAME, data[: -len(line("after"))])
    async with daemon.running():
        await daemon.until_text("before")
        if not while_down:
            (root / "run").rename(root / "kept")
            await settle(daemon, root)
    if while_down:
        (root / "run").rename(root / "kept")
    async with daemon.running():
        append(root / "kept" / STREAM_NAME, line("after").data)
        await daemon.until_text("after")
    assert daemon.lines() == [("run", "before"), ("run", "after")]


async def test_a_file_that_is_deleted_at_once_is_read_to_its_end(daemon, root):
    append(path := root / "run" / STREAM_NAME, stream("first"))
    async with daemon.running():
        await daemon.until_text("first")
        append(path, line("last").data + line("cut").data[:-8])
        shutil.rmtree(root / "run")
        await daemon.until(lambda: reasons(daemon.records))
    assert daemon.lines() == [("run", "first"), ("run", "last"), ("run", "truncated")]


async def test_unread_bytes_of_a_file_deleted_while_we_were_down_are_a_loss(daemon, root):
    append(path := root / STREAM_NAME, stream("first", "second")[:-8])
    async with daemon.running():
        await daemon.until_text("first")
    path.unlink()
    async with daemon.running():
        await daemon.until(lambda: reasons(daemon.records))
    assert daemon.lines() == [(".", "first"), (".", "truncated")]
    assert daemon.records[1]["bytes"] == len(line("second")) - 8


async def test_cursors_of_files_that_are_gone_are_forgotten(tmp_path, root):
    daemon = Collecting(tmp_path / "state", lambda store: FolderSource("dumps", root, store), Limits(max_age_s=0.1))
    append(root / "run" / STREAM_NAME, stream("first"))
    async with daemon.running():
        await daemon.until(lambda: daemon.store.cursors("dumps"))
        shutil.rmtree(root / "run")
        await daemon.until(lambda: not daemon.store.cursors("dumps"))
    assert daemon.lines() == [("run", "first")]


async def test_a_root_that_is_away_for_a_while_is_not_read_again(tmp_path, root, caplog):
    daemon = Collecting(tmp_path / "state", lambda store: FolderSource("dumps", root, store), Limits(max_age_s=0.01))
    append(root / STREAM_NAME, stream("first"))
    async with daemon.running():
        await daemon.until_text("first")
    root.rename(tmp_path / "unmounted")
    async with daemon.running():
        await daemon.until(lambda: "as soon as it appears" in caplog.text)
        (tmp_path / "unmounted").rename(root)
        append(root / STREAM_NAME, line("second").data)
        await daemon.until_text("second")
    assert daemon.lines() == [(".", "first"), (".", "second")]


async def test_a_backlog_on_one_core_does_not_starve_another(daemon, root):
    append(root / STREAM_NAME, record_stream([tlv.printf("%d\n", n) for n in range(40_000)], resend=False).data)
    append(root / "asc_kernel_data_aiv_1.bin", stream("urgent"))
    async with daemon.running():
        await daemon.until(lambda: len(daemon.records) == 40_001)
    assert [record["core_id"] for record in daemon.records].index(1) < 10_000


async def test_more_files_than_may_be_open_at_once(daemon, root, monkeypatch):
    monkeypatch.setattr("collector.sources.folder.source._MAX_OPEN", 2)
    monkeypatch.setattr(follower, "_TURN_BYTES", 1)
    file, _ = simulate("counter", 1, resend=True, block_length=1024, laps=4)
    for run in range(6):
        append(root / str(run) / STREAM_NAME, file.data)
        append(root / f"{run}.bin", linear("a", "b"))
    expected = tlv.expected_records(file.delivered)
    async with daemon.running():
        await daemon.until(lambda: len(from_kernel(daemon.records)) >= 6 * (len(expected) + 4))
    for run in range(6):
        assert_same([record for record in daemon.records if record["run"] == str(run)], expected)
        assert [text for name, text in daemon.lines() if name == f"{run}.bin"] == ["a", "b"]


async def test_a_core_keeps_its_order_and_numbering_across_its_aic_and_aiv_files(daemon, root):
    [ring] = Workspace(bytearray(1024), 1, aic_cores=1).rings
    folder, tlvs = StreamFolder(root / "run"), [tlv.printf("step %d\n", n) for n in range(60)]
    for step, record in enumerate(tlvs):
        folder.write(ring, record)
        if step % 4 == 2:
            folder.poll(ring)
            ring.core_type = "aiv"
    folder.poll(ring)
    async with daemon.running():
        await daemon.until_text("step 59")
        [row] = daemon.source.cores()
    assert_same(daemon.records, tlv.expected_records(tlvs))
    assert [(it["n"], it["core_type"]) for it in daemon.records] == [(n, "aiv" if n > 2 else "aic") for n in range(60)]
    size = (root / "run" / STREAM_NAME).stat().st_size
    assert (row["records"], row["read_offset"], row["write_offset"]) == (60, size, size)


async def test_without_inotify_scanning_finds_everything(daemon, root, monkeypatch, caplog):
    def exhausted(**_):
        raise OSError(24, "Too many open files")

    monkeypatch.setattr(tree, "Inotify", exhausted)
    async with daemon.running():
        append(root / "run" / STREAM_NAME, stream("first"))
        await daemon.until_text("first")
        append(root / "run" / STREAM_NAME, line("second").data)
        await daemon.until_text("second")
    assert "fs.inotify" in caplog.text


async def test_only_regular_files_that_we_recognise_are_read(daemon, root, tmp_path):
    append(secret := tmp_path / "private" / STREAM_NAME, stream("secret"))
    (root / STREAM_NAME).symlink_to(secret)
    (root / "linked").symlink_to(secret.parent)
    os.mkfifo(root / "asc_kernel_data_aiv_1.bin")
    (root / "asc_kernel_data_aiv_2.bin").touch()
    (root / "notes.txt").write_text("secret " * 100)
    os.utime(root / "notes.txt", (0, 0))
    async with daemon.running():
        await settle(daemon, root)
        append(root / os.fsdecode(b"caf\xe9") / STREAM_NAME, stream("ordinary"))
        await daemon.until_text("ordinary")
    assert daemon.lines() == [("caf\\xe9", "ordinary")]


async def test_a_workspace_copied_in_slowly_and_renamed_is_read_once(daemon, root, monkeypatch):
    monkeypatch.setattr(follower, "HOLD_S", 0.01)
    data = linear("a", "b", "c")
    async with daemon.running():
        append(root / "dump.new", data[: 9 * 1024 + 60])
        await daemon.until_text("a")
        append(root / "dump.new", data[9 * 1024 + 60 :])
        (root / "dump.new").rename(root / "dump.bin")
        await daemon.until_text("c")
    async with daemon.running():
        await settle(daemon, root)
    assert [text for _, text in daemon.lines()] == ["a", "b", "c"]


@pytest.mark.parametrize("name", [".dump.bin.Xy12ab", "dump.bin.part"])
async def test_a_copy_that_pauses_under_a_provisional_name_gets_its_last_one(daemon, root, monkeypatch, name):
    monkeypatch.setattr(follower, "HOLD_S", 0)
    monkeypatch.setattr(follower, "GIVE_UP_S", 1000)
    async with daemon.running():
        append(root / name, linear("a"))
        await settle(daemon, root)
        (root / name).rename(root / "dump.bin")
        await daemon.until_text("a")
    assert daemon.lines() == [("dump.bin", "a")]


async def test_a_file_that_keeps_its_provisional_name_is_read_in_the_end(daemon, root, monkeypatch):
    monkeypatch.setattr(follower, "GIVE_UP_S", 0.1)
    async with daemon.running():
        append(root / "dump.tmp", linear("a"))
        await daemon.until_text("a")


@pytest.fixture
def unpacked_names(monkeypatch):
    names, fill = [], Unpacked.fill
    monkeypatch.setattr(Unpacked, "fill", lambda self, view, name: names.append(name) or fill(self, view, name))
    return names


async def test_a_live_file_is_read_while_another_is_unpacked_and_a_stop_is_clean(daemon, root, monkeypatch):
    steps = []

    def endless(*_):
        while True:
            yield steps.append(None)

    monkeypatch.setattr(Unpacked, "fill", endless)
    append(root / "huge.gz", gzip.compress(b"x"))
    async with daemon.running():
        await daemon.until(lambda: steps)
        append(root / STREAM_NAME, stream("live"))
        await daemon.until_text("live")
    assert daemon.lines() == [(".", "live")]


async def test_a_large_gzip_file_is_unpacked_over_many_turns(daemon, root):
    append(root / "dump.gz", gzip.compress(containers.operator_dump(inputs=[bytes(5 << 20)], spaces=[linear("a")])))
    async with daemon.running():
        await daemon.until_text("a")
    assert daemon.lines() == [("dump.gz", "a")]


async def test_an_unrelated_gzip_file_is_unpacked_once_and_an_archive_never(daemon, root, unpacked_names, monkeypatch):
    monkeypatch.setattr(follower, "HOLD_S", 0)
    append(root / "log.gz", gzip.compress(b"some text"))
    with tarfile.open(root / "old.tgz", "w:gz") as archive:
        archive.add(root / "log.gz")
    for _ in range(2):
        async with daemon.running():
            await daemon.until(lambda: unpacked_names)
            await settle(daemon, root)
    assert (unpacked_names, daemon.records) == (["log.gz"], [])


@pytest.mark.parametrize("remove", [shutil.rmtree, lambda root: root.rename(root.with_name("old"))], ids=["rm", "mv"])
@pytest.mark.parametrize("linger_s", [0, 1000])
async def test_a_root_that_is_made_anew_is_noticed_between_scans(daemon, root, monkeypatch, remove, linger_s):
    monkeypatch.setattr(tree, "_SCAN_PAUSE_S", 1000)
    monkeypatch.setattr(tree, "_ROOT_CHECK_S", 0.02)
    monkeypatch.setattr("collector.sources.folder.source._LINGER_S", linger_s)
    append(root / "1" / STREAM_NAME, stream("first"))
    async with daemon.running():
        await daemon.until_text("first")
        remove(root)
        append(root / "2" / STREAM_NAME, stream("second"))
        await daemon.until_text("second")
    assert daemon.lines() == [("1", "first"), ("2", "second")]


async def test_a_workspace_that_stays_cut_short_is_a_loss(daemon, root, monkeypatch):
    monkeypatch.setattr(follower, "GIVE_UP_S", 0.1)
    append(root / "dump.bin", linear("a", "b")[: 9 * 1024 + 60])
    async with daemon.running():
        await daemon.until(lambda: reasons(daemon.records))
    assert daemon.lines() == [("dump.bin", "a"), ("dump.bin", "truncated")]


async def test_operator_dumps_and_gzip_files_are_read_once(daemon, root, monkeypatch):
    monkeypatch.setattr(follower, "HOLD_S", 0.01)
    packed = gzip.compress(linear("packed"))
    append(root / "Add.1", containers.operator_dump(inputs=[b"x" * 64], spaces=[linear("operator")]))
    append(root / "dump.bin.gz", packed[:-20])
    async with daemon.running():
        await daemon.until_text("operator")
        append(root / "dump.bin.gz", packed[-20:])
        await daemon.until_text("packed")
    async with daemon.running():
        await settle(daemon, root)
    assert daemon.lines() == [("Add.1", "operator"), ("dump.bin.gz", "packed")]


async def test_packing_a_finished_run_does_not_repeat_it(daemon, root):
    append(path := root / "run" / STREAM_NAME, stream("once"))
    async with daemon.running():
        await daemon.until_text("once")
    path.with_suffix(".bin.gz").write_bytes(gzip.compress(path.read_bytes()))
    (root / "zz.gz").write_bytes(gzip.compress(linear("later")))
    path.unlink()
    async with daemon.running():
        await daemon.until_text("later")
        await daemon.until(lambda: len(daemon.store.cursors("dumps")) == 5)  # three files and two runs
    assert daemon.lines() == [("run", "once"), ("zz.gz", "later")]


async def test_files_wait_while_the_store_is_full(daemon, root, monkeypatch):
    async with daemon.running():
        with monkeypatch.context() as disk:
            disk.setattr(files, "spare_bytes", lambda _: -(1 << 30))
            append(root / STREAM_NAME, stream("first"))
            await daemon.until(lambda: daemon.store.full)
            append(root / STREAM_NAME, line("second").data)
        await daemon.until_text("second")
    assert daemon.lines() == [(".", "first"), (".", "second")]


async def test_a_pause_in_a_copy_into_a_preallocated_file_is_no_damage(daemon, root, monkeypatch):
    monkeypatch.setattr(follower, "HOLD_S", 0.01)
    workspace = Workspace(bytearray(2048), 2)
    for ring, text in zip(workspace.rings, "ab", strict=True):
        ring.try_write(line(text))
    append(root / "rings.bin", bytes(workspace.memory[:1500]).ljust(2048, b"\0"))
    async with daemon.running():
        await daemon.until_text("a")
        with (root / "rings.bin").open("r+b") as file:
            file.write(workspace.memory)
        await daemon.until(lambda: len(daemon.records) >= 2)
    assert daemon.lines() == [("rings.bin", "a"), ("rings.bin", "b")]


async def test_a_wrong_length_does_not_stall_a_file_that_is_never_idle(daemon, root, monkeypatch):
    monkeypatch.setattr(follower, "HOLD_S", 3600)
    monkeypatch.setattr(follower, "_MAX_HOLD_S", 0.05)
    damaged = line("damaged").data
    append(root / STREAM_NAME, stream("before") + damaged[:4] + (20_000).to_bytes(4, "little") + damaged[8:])
    append(root / STREAM_NAME, b"".join(line(f"after {n}").data for n in range(3)))
    async with daemon.running():
        await daemon.until_text("after 2")
    assert [text for _, text in daemon.lines()] == ["before", "corrupt", "after 0", "after 1", "after 2"]
