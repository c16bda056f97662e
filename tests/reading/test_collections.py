"""Files that hold whole runs: packs, our own jsonl, and archives."""

import gzip
import io
import json
import random
import shutil
import tarfile
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pytest

import collector
from collector.output.values import as_json
from collector.sources import archive, pack
from collector.tensors.dtypes import BY_NAME
from collector.tensors.encoding import encode_lists
from tests.analysis.runs import dump, write_run
from tests.reading.jobs import ASSERT, holding, write_job
from tests.support.processes import ascdump

KEPT = Path(__file__).parent / "version-1.ascdump"


def read(*paths):
    return list(collector.read(*paths))


@pytest.fixture
def job(cli, tmp_path, monkeypatch):
    """Whatever happens, nothing is left in the temporary folder."""
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    yield write_job("job", fault=ASSERT)
    assert not list((tmp_path / "tmp").iterdir())


def test_a_pack_answers_as_its_folder_does(cli, job):
    Path("labels.toml").write_text('[tensors]\n2 = "probs"')
    assert cli.json("pack", job, "--out", "bug.ascdump", "--labels", "labels.toml")["runs"] == 2
    assert read("bug.ascdump") == read(job)
    for question in (["where"], ["timing"], ["show", "--desc", "probs"]):
        assert cli.json(*question, "bug.ascdump") == cli.json(*question, job, "--labels", "labels.toml")
    assert "desc 2 (probs)" in cli.text("diff", job, "bug.ascdump")
    Path("other.toml").write_text('[tensors]\n2 = "mine"')
    assert "desc 2 (mine)" in cli.text("show", "bug.ascdump", "--labels", "other.toml")
    cli.text("pack", "bug.ascdump", "--rank", 1, "--out", "one.ascdump")
    assert read("one.ascdump") == [record for record in read(job) if record["rank"] == 1]
    assert [record["run"] for record in read("bug.ascdump", "one.ascdump")][-1] == "one.ascdump/rank-1"


def test_the_kept_pack_of_version_1(cli):
    assert pack.VERSION == 1, "keep a pack of the new version too"
    [tensor] = [it for it in read(KEPT) if it["kind"] == "tensor" and (it["rank"], it["launch"]) == (1, 1)]
    np.testing.assert_array_equal(collector.to_array(tensor), [1, np.nan])
    assert cli.text("check", KEPT, status=1).startswith("FAILED: NaN on rank 1, launch 1, aiv 0: desc 2 (probs)")


def test_a_later_pack_is_refused(cli):
    Path("later").write_bytes(KEPT.read_bytes().replace(pack.MAGIC + b"\0\0\0\1", pack.MAGIC + b"\0\0\0\2"))
    assert "is a pack of version 2 and this ascdump knows up to 1; upgrade" in cli.error("where", "later")


def test_pack_replaces_only_a_pack_and_only_when_done(cli, job):
    [dumped] = Path(job, "rank-0").rglob("*.bin")
    assert "exists and is not a file of this kind" in cli.error("pack", job, "--out", dumped)
    shutil.copy(KEPT, "bug.ascdump")
    cli.error("pack", job, "--run", "typo", "--out", "bug.ascdump")
    assert (Path("bug.ascdump").read_bytes(), list(Path().glob(".*"))) == (KEPT.read_bytes(), [])


def test_damage_to_a_pack_never_passes_unsaid(cli, job, monkeypatch):
    monkeypatch.setattr(pack, "_FRAME_BYTES", 200)
    cli.text("pack", job, "--out", "whole")
    whole, records, chance = Path("whole").read_bytes(), read("whole"), random.Random(0)
    for at in chance.sample(range(len(pack.MAGIC) + 4, len(whole)), 60):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 16]) + whole[at + 1 :]):
            Path("damaged").write_bytes(damaged)
            try:
                found = read("damaged")
            except collector.AscdumpError as error:
                assert "damaged at its start" in str(error)
            else:
                lossy = {it["run"] for it in found if it["kind"] == "loss"}
                assert found == records or lossy == {it["run"] for it in found} != set()
                assert all(it in records for it in found if it["kind"] != "loss")


@pytest.mark.parametrize("data", ["hex", "values"])
def test_our_jsonl_as_people_save_it(job, data):
    text = ascdump("decode", job, "--format", "jsonl", "--data", data).stdout
    sorted_keys = "\n".join(json.dumps(json.loads(line), sort_keys=True) for line in text.splitlines())
    windows = "\ufeff" + text.replace("\n", "\r\n\r\n")
    for content in (text.encode(), sorted_keys.encode(), windows.encode(), gzip.compress(text.encode())):
        Path("saved").write_bytes(content)
        assert read("saved") == read(job)
    assert ascdump("decode", "-", "--format", "jsonl", "--data", data, input=text).stdout == text


def test_jsonl_without_bytes_and_with_bad_lines(cli, job):
    text = ascdump("decode", job, "--format", "jsonl").stdout
    Path("bare").write_text(text)
    assert cli.json("check", "bare", status=1) == cli.json("check", job, status=1)
    for command in (["show"], ["diff", job]):
        assert "--data hex" in cli.error(*command, "bare")
    Path("bad").write_text(
        text + '[1]\n{"kind":"tensor"}\n{"kind":"printf","text":5}\n{"kind":"x","n":1%s}\n{"kind":"pri' % ("0" * 19)
    )
    first = text.count("\n") + 1
    losses = [it["text"] for it in read("bad") if it["kind"] == "loss"]
    assert [it.partition(" (")[0] for it in losses] == [f"line {first + n} of bad is no record" for n in range(5)]


@pytest.mark.parametrize("dtype", BY_NAME)
def test_values_in_json_give_back_the_same_values(dtype):
    data = random.Random(0).randbytes(512)
    data = bytes(byte & 63 for byte in data) if "float6_" in dtype else data
    tensor = {"kind": "tensor", "dtype": dtype, "count": BY_NAME[dtype].count(len(data)), "data": data}
    again = tensor | {"data": encode_lists(values := as_json(tensor), dtype)}
    assert (json.dumps(as_json(again)), len(again["data"])) == (json.dumps(values), len(data))


@pytest.mark.parametrize("kind", ["tar", "gztar", "bztar", "xztar", "zip"])
def test_an_archive_reads_as_its_folder(cli, job, kind):
    for inside in ({"base_dir": job}, {"root_dir": job}):
        assert read(shutil.make_archive("job", kind, **inside)) == read(job)


def test_a_pack_and_an_archive_through_a_pipe(job):
    for path in (KEPT, shutil.make_archive("job", "tar", base_dir=job)):
        assert ascdump("check", "-", input=Path(path).read_bytes(), text=False).stdout.startswith(b"FAILED")


@pytest.mark.parametrize("kind", ["tar", "gztar", "xztar"])
def test_an_archive_that_is_cut_short_says_so(cli, job, kind):
    write_run("job/rank-2", [dump(np.random.default_rng(0).random(1000)) for _ in range(3)])
    path = Path(shutil.make_archive("job", kind, base_dir=job))
    whole = path.read_bytes().rstrip(b"\0")
    for size in (len(whole) // 512 * 256, len(whole) - 9):
        path.write_bytes(whole[:size])
        assert {it["run"] for it in read(path) if "ends early" in it.get("text", "")} >= {"rank-0", "rank-1"}


def tar_of(*members):
    """The job, and then members that are a name with content, or with a link's type and target."""
    with tarfile.open("made.tar", "w") as tar:
        tar.add("job")
        for name, *what in members:
            info = tarfile.TarInfo(name)
            info.size, (info.type, info.linkname) = (len(what[0]), (info.type, "")) if len(what) == 1 else (0, what)
            tar.addfile(info, io.BytesIO(what[0]))
    return "made.tar"


def test_links_lead_only_within_an_archive(cli, job, tmp_path):
    outside = tmp_path / write_run("outside", [holding(np.nan)])
    [dumped] = Path(job, "rank-0").rglob("*.bin")
    before = sorted(outside.rglob("*"))
    records = read(
        tar_of(
            (f"job/rank-2/{dumped.name}", tarfile.LNKTYPE, str(dumped)),
            ("job/rank-3", tarfile.SYMTYPE, str(outside)),
            ("job/rank-3/written", b"through a link"),
            ("job/rank-4", tarfile.SYMTYPE, "../../../../outside"),
            ("job/loop", tarfile.SYMTYPE, "loop"),
        )
    )
    assert {it["run"] for it in records if it["kind"] == "printf"} == {"rank-0", "rank-1", "rank-2"}
    assert [it["run"] for it in records if it["kind"] == "loss"] == ["rank-3", "rank-4", "loop"]
    assert sorted(outside.rglob("*")) == before


def test_names_and_sizes_past_the_limits(cli, job, monkeypatch, tmp_path):
    assert "leads outside it" in cli.error("where", tar_of(("job/../../escaped", b"x")))
    read(tar_of((str(tmp_path / "absolute"), b"x")))
    assert not list(tmp_path.rglob("escaped")) + list(tmp_path.rglob("absolute"))
    with zipfile.ZipFile("bomb.zip", "w", zipfile.ZIP_DEFLATED) as bomb:
        bomb.writestr("zeros", bytes(4 << 20))
    monkeypatch.setattr("collector.sources.files._FREE_EXPANSION", 2 << 20)
    assert "expands past the limit of 2 MiB" in cli.error("where", "bomb.zip")
    monkeypatch.setattr(archive, "MAX_MEMBERS", 3)
    assert "expands past the limit of 3 files" in cli.error("where", tar_of())
