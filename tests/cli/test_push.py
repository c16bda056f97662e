"""`ascdump push`, through the daemon and a broker to a subscriber."""

import gzip
import json
import random
from collections import defaultdict

import pytest
from click.testing import CliRunner

import collector
from collector.cli.collect import push
from collector.sim import tlv
from collector.sim.ring import SimtRing, Workspace
from collector.sim.runtime import poll
from tests.support.containers import LinearWorkspace, linear_printf, linear_tensor
from tests.support.decoding import assert_same, from_kernel, missing, reasons
from tests.support.processes import ascdump
from tests.support.receiving import fill_disk
from tests.support.samples import snapshot


@pytest.fixture
def deliver(scratch, broker, start_daemon, start_ascdump):
    """Pushes each list of files as a run, once and with every file twice, and returns what a subscriber gets."""

    def deliver(cases):
        address = f"unix:{scratch}/in.sock"
        start_daemon("--listen", address, "--broker", broker.url).wait_connected()
        tail = start_ascdump("tail", "--broker", broker.url, "--from-start", "--format", "jsonl", "--data", "hex")
        last = save(scratch / "last", [snapshot("the end")])
        twice = {f"{name} twice": [file for file in files for _ in range(2)] for name, files in cases.items()}
        for run, files in (cases | twice | {"last": last}).items():
            result = CliRunner().invoke(push.command, ["--to", address, "--run", run, *map(str, files)])
            assert result.exit_code == 0, result.exception
        tail.wait_for(lambda: tail.records() and tail.records()[-1]["run"] == "last")
        runs = defaultdict(list)
        for record in tail.records():
            runs[record["run"].partition("#")[0]].append(record)
        for name in cases:
            assert content(runs[f"{name} twice"]) == content(runs[name])
        return runs

    return deliver


def content(records):
    return [{key: value for key, value in r.items() if key not in ("run", "seq", "time_us")} for r in records]


def by_core(records):
    cores = defaultdict(list)
    for record in from_kernel(records):
        cores[record.get("core_type") == "simt", record.get("core_id")].append(record)
    return cores


def assert_delivered(records, expected):
    got, wanted = by_core(records), by_core(expected)
    assert got.keys() == wanted.keys()
    for core in wanted:
        assert_same(got[core], wanted[core])


def as_json(fields, **more):
    return (
        {key: value for key, value in fields.items() if key != "data"}
        | more
        | ({"data_hex": fields["data"].hex()} if "data" in fields else {})
    )


def save(folder, snapshots):
    folder.mkdir()
    paths = [folder / f"{index}.bin" for index in range(len(snapshots))]
    for path, data in zip(paths, snapshots, strict=True):
        path.write_bytes(data)
    return paths


def scalar_job(lines):
    """Snapshots taken just before the host consumes, and the records in them."""
    workspace, chance = Workspace(bytearray(3 * 1024), 3, aic_cores=1), random.Random(lines)
    snapshots, expected = [], []
    for line in range(lines):
        ring = chance.choice(workspace.rings)
        record = chance.choice([tlv.printf("line %d", line), tlv.tensor(chance.randbytes(chance.randrange(1, 200)))])
        while not ring.try_write(record):
            snapshots.append(bytes(workspace.memory))
            for each in workspace.rings:
                poll(each)
        expected.append(as_json(record.expected, core_id=ring.core_id))
    return [*snapshots, bytes(workspace.memory)], expected


def simt_job(lines):
    ring, snapshots, expected = SimtRing.create(bytearray(1024)), [], []
    for line in range(lines):
        reservation = ring.reserve(tlv.simt_printf("line %d", line))
        while not ring.try_mark_wait(reservation):
            snapshots.append(bytes(ring.block))
            poll(ring)
        ring.finish(reservation)
        expected.append(as_json(reservation.tlv.expected, core_type="simt", core_id=0))
    return [*snapshots, bytes(ring.block)], expected


def linear_job():
    workspace, snapshots, expected = LinearWorkspace(), [], []
    for launch in range(2):
        slots = [workspace.launch(index) for index in (3, 60)]
        for record in (linear_printf("launch %d", launch), linear_tensor(bytes([launch]) * 32)):
            for slot in slots:
                slot.write(record)
            snapshots.append(bytes(workspace.memory))
        expected += [as_json(record) for slot in slots for record in slot.expected]
    return snapshots, expected


def test_simulated_workspaces_reach_a_subscriber(deliver, tmp_path):
    (long, long_records), (short, short_records) = scalar_job(300), scalar_job(30)
    jobs = {
        "scalar": (long, long_records),
        "simt": simt_job(100),
        "linear": linear_job(),
        "reinit": (long + short, long_records + short_records),
    }
    files = {name: save(tmp_path / name, snapshots) for name, (snapshots, _) in jobs.items()}
    runs = deliver(files | {"lapped": files["scalar"][:3] + files["scalar"][12:]})
    for name, (_, expected) in jobs.items():
        assert_delivered(runs[name], expected)
        assert (reasons(runs[name]), reasons(runs[name], "notice")) == ([], ["reset"] * (name == "reinit"))
    assert set(reasons(runs["lapped"])) == {"overrun"}
    absent = len(long_records) - len(from_kernel(runs["lapped"]))
    assert 0 < absent <= sum(record["count"] for record in runs["lapped"] if record["kind"] == "loss")


def test_the_captures_reach_a_subscriber(shared, deliver):
    folders = [*(shared / "conformance").glob("ring-*"), *(shared / "conformance").glob("legacy-*")]
    cases = {folder: json.loads((folder / "case.json").read_text()) for folder in folders}
    runs = deliver({folder.name: [folder / name for name in case["inputs"]] for folder, case in cases.items()})
    assert cases
    for folder, case in cases.items():
        records = runs[folder.name]
        expected = [json.loads(line) for line in (folder / "expected.jsonl").read_bytes().splitlines()]
        if "lost_packets" in case:
            assert not any(missing(by_core(records)[core], wanted) for core, wanted in by_core(expected).items())
            counted = sum(record["count"] for record in records if record["kind"] == "loss")
            assert case["lost"] <= counted + len(from_kernel(records)) - len(expected) <= case["lost_packets"]
        else:
            assert_delivered(records, expected)
            assert reasons(records) == ["overflow"] * len(case.get("overflowed_cores", ()))


def test_successive_pushes_are_one_workspace_and_agree_with_decode(receiver, tmp_path):
    files = save(tmp_path / "job", [snapshot("a"), gzip.compress(snapshot("a", "b"))])
    results = [ascdump("push", "--to", receiver.address, "--device", 3, file) for file in (*files, files[1])]
    assert [result.stderr for result in results] == [
        f"pushed 1 file to run push; new records: {n}\n" for n in (1, 1, 0)
    ]
    assert receiver.texts() == [record["text"] for record in collector.read(*files)] == ["a", "b"]
    assert {(record["run"], record["device"]) for record in receiver.records} == {("push", 3)}


def test_an_empty_file_has_no_records_and_a_folder_is_refused(receiver, tmp_path):
    result = ascdump("push", "--to", receiver.address, *save(tmp_path / "job", [b"", snapshot("a")]))
    assert (result.returncode, receiver.texts()) == (0, ["a"])
    assert "is a folder: name the files" in ascdump("push", "--to", receiver.address, tmp_path / "job").stderr


def test_push_waits_for_a_full_store_and_through_a_restart(receiver, start_ascdump, tmp_path, monkeypatch):
    free_disk = fill_disk(monkeypatch)
    pusher = start_ascdump(
        "push", "--to", receiver.address, *save(tmp_path / "job", [snapshot("a"), snapshot("a", "b")])
    )
    pusher.wait_for_log("waiting: the daemon's store is full")
    receiver.restart()
    free_disk()
    assert pusher.wait() == 0
    assert [record["text"] for record in receiver.records] == ["a", "b"]


def test_the_socket_of_a_killed_daemon_is_taken_over(scratch, broker, start_daemon, tmp_path):
    flags = ("--listen", f"unix:{scratch}/in.sock", "--broker", broker.url)
    [file] = save(tmp_path / "job", [snapshot("a")])
    for new in (1, 0):
        daemon = start_daemon(*flags)
        assert f"new records: {new}" in ascdump("push", "--to", flags[1], file).stderr
        daemon.kill()


@pytest.mark.parametrize(
    ("to", "data", "cause"),
    [
        ("{path}", snapshot(), "write unix:PATH"),
        ("unix:{path}.other", snapshot(), "start one with 'ascdump run --listen"),
        ("unix:{path}", None, "check the path"),
        ("unix:{path}", b"some text", "it is no workspace"),
        ("unix:{path}", gzip.compress(snapshot(), mtime=0)[:-12], "damaged gzip file"),
    ],
    ids=["address", "no daemon", "no file", "text", "cut gzip"],
)
def test_a_failed_push_says_why_in_one_line(receiver, tmp_path, to, data, cause):
    if data:
        (tmp_path / "file").write_bytes(data)
    result = ascdump("push", "--to", to.format(path=receiver.path), tmp_path / "file")
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert cause in result.stderr
