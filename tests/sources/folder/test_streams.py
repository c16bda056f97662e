"""Stream files as they grow."""

import os
from itertools import pairwise

import collector
from collector.sim import tlv
from collector.sim.ring import Workspace
from collector.sim.runtime import StreamFolder, record_stream
from collector.sources.folder import follower, tree
from collector.sources.folder.pace import Patience
from collector.store import files
from tests.sources.folder.helpers import append, line, linear, settle, stream
from tests.support.collecting import without_data
from tests.support.decoding import STREAM_NAME, assert_same, from_kernel, reasons
from tests.support.workloads import simulate


async def test_a_folder_that_does_not_exist_yet_is_read_when_it_does(daemon, root, caplog):
    root.rmdir()
    async with daemon.running():
        await daemon.until(lambda: "as soon as it appears" in caplog.text)
        append(root / "job 一/rank-3/printf/20260101" / STREAM_NAME, stream("hello"))
        await daemon.until_text("hello")
    assert daemon.lines() == [("job 一/rank-3/printf/20260101", "hello")]
    assert daemon.records[0]["rank"] == 3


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


async def test_a_record_in_doubt_goes_out_when_it_has_waited_long_enough(daemon, root):
    daemon.patience = Patience(hold_s=0.01, max_hold_s=0.1)
    tlvs = [line("again")] * 60
    append(root / STREAM_NAME, record_stream(tlvs, 2048, {20}, resend=False).data)
    async with daemon.running():
        await daemon.until(lambda: len(from_kernel(daemon.records)) == len(tlvs))
    assert reasons(daemon.records, "notice") == ["may_repeat"]


async def test_one_core_shows_the_others_that_the_runtime_does_not_resend(daemon, root):
    steps, tlvs = [tlv.printf("step %d\n", n) for n in range(90)], [line("again")] * 60
    async with daemon.running():
        append(root / "asc_kernel_data_aiv_1.bin", record_stream(steps, 2048, {20}, resend=False).data)
        await daemon.until_text("step 89")
        append(root / STREAM_NAME, record_stream(tlvs, 2048, {20}, resend=False).data)
        await daemon.until(lambda: len(daemon.records) >= len(steps + tlvs))
    assert len(from_kernel(daemon.records)) == len(daemon.records)
    assert len(from_kernel(offline := list(collector.read(root)))) == len(offline) == len(steps + tlvs)


async def test_more_files_than_may_be_open_at_once(daemon, root, monkeypatch):
    monkeypatch.setattr("collector.sources.folder.turns._MAX_OPEN", 2)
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


async def test_only_regular_files_that_we_recognise_are_read(daemon, root, tmp_path, caplog):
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
    assert caplog.text.count(f"skipping the link {root / STREAM_NAME} and 1 more beside it") == 1


async def test_files_wait_while_the_store_is_full(daemon, root, monkeypatch):
    async with daemon.running():
        with monkeypatch.context() as disk:
            disk.setattr(files, "spare_bytes", lambda _: -(1 << 30))
            append(root / STREAM_NAME, stream("first"))
            await daemon.until(lambda: daemon.store.full)
            append(root / STREAM_NAME, line("second").data)
        await daemon.until_text("second")
    assert daemon.lines() == [(".", "first"), (".", "second")]


async def test_a_wrong_length_does_not_stall_a_file_that_is_never_idle(daemon, root):
    daemon.patience = Patience(hold_s=3600, max_hold_s=0.05)
    damaged = line("damaged").data
    append(root / STREAM_NAME, stream("before") + damaged[:4] + (20_000).to_bytes(4, "little") + damaged[8:])
    append(root / STREAM_NAME, b"".join(line(f"after {n}").data for n in range(3)))
    async with daemon.running():
        await daemon.until_text("after 2")
    assert [text for _, text in daemon.lines()] == ["before", "corrupt", "after 0", "after 1", "after 2"]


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


async def test_a_backlog_on_one_core_does_not_starve_another(daemon, root):
    append(root / STREAM_NAME, record_stream([tlv.printf("%d\n", n) for n in range(40_000)], resend=False).data)
    append(root / "asc_kernel_data_aiv_1.bin", stream("urgent"))
    async with daemon.running():
        await daemon.until(lambda: len(daemon.records) == 40_001)
    assert [record["core_id"] for record in daemon.records].index(1) < 10_000


async def test_a_sparse_terabyte_is_read_only_up_to_its_first_hole(daemon, root):
    for name, head in ((STREAM_NAME, stream("start")), ("asc_tap.bin", b""), ("dump.bin", linear("a")), ("other", b"")):
        append(path := root / name.partition(".")[0] / name, head)
        os.truncate(path, 1 << 40)
        os.utime(path, (0, 0))
    daemon.patience = Patience(hold_s=0, max_hold_s=0)
    async with daemon.running():
        await daemon.until(lambda: daemon.records and daemon.source.behind_since == float("inf"))
    assert {"start", "a"} <= {text for _, text in daemon.lines()}
    refused = {it["run"]: it["bytes"] >> 30 for it in daemon.records if it.get("reason") == "oversize"}
    assert refused == {"asc_kernel_data_aiv_0": 1023, "asc_tap": 1024, "dump/dump.bin": 1023}
