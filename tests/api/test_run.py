"""`collector.open` gives the commands' answers."""

import doctest
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import collector
from collector.sim import tlv
from collector.sim.training import Training
from tests.analysis.runs import dump, launch, write_blocks, write_run
from tests.support.processes import ROOT
from tests.support.publishing import Collector, tensor

LABELS = {"tensors": {1: "x", 2: "y"}}
VALUES = np.random.default_rng(0).normal(size=(4, 3, 2, 8)).astype(np.float32)


def write_job(folder, cycles=100):
    """Two ranks of two blocks, in three launches. `y` is `VALUES[2 * rank + block, launch]`."""

    def core(rank, block):
        for number in range(3):
            yield from launch(10**6 * (number + 1), (0x10001, cycles + number), block=block)
            yield tlv.printf("step %d <b>\x1b\n", number, block_idx=block, blocks=2)
            yield dump(VALUES[2 * rank + block, number], 2, block)

    for rank in range(2):
        write_run(f"{folder}/rank-{rank}", core(rank, 0), core(rank, 1))
    return folder


@pytest.fixture
def run(cli):
    Path("labels.toml").write_text('[tensors]\n1 = "x"\n2 = "y"')
    return collector.open(write_job("job"), labels=LABELS)


@pytest.mark.parametrize(
    ("ask", "command"),
    [
        (lambda run: run.filter(rank=1, launch=range(2)).where(), "where job --rank 1 --launch 0-1"),
        (lambda run: run.check("+inf"), "check job --fail-on +inf"),
        (lambda run: run.timing(soc="A2"), "timing job --soc a2"),
        (lambda run: run.timing(baseline="old", fail_over=0.05), "timing job --baseline old --fail-over 5%"),
        (lambda run: run.filter(block=1).diff(collector.open("old"), atol=1), "diff job old --block 1 --atol 1"),
        (lambda run: run.filter(rank=0).diff(Path("y.npy"), tile=(2, 8)), "diff job y.npy --rank 0 --tile 2,8"),
    ],
)
def test_answers_are_the_commands(cli, run, ask, command, monkeypatch):
    write_job("old", cycles=50)
    np.save("y.npy", VALUES[:2] * [1, 1, 1, 1, 1, 1, 1, 2])
    monkeypatch.setattr("time.time", lambda: 0)
    words, answer = [*command.split(), "--labels", "labels.toml"], ask(run)
    assert dict(answer) == json.loads(cli(*words, "--format", "json").out)
    assert repr(answer) == cli(*words).out.removesuffix("For microseconds, give --soc or --hz.\n").rstrip("\n")
    with pytest.raises(TypeError, match="neither true nor false"):
        bool(answer)


def test_records_are_those_of_read(run):
    assert list(run) == list(collector.read("job"))
    chosen = run.filter(grep="step 1", rank=np.int64(1))
    assert [(it["rank"], it["launch"], it["kind"]) for it in chosen] == [(1, 1, "printf")] * 2


def test_tensors_by_name_launch_and_rank(run):
    np.testing.assert_array_equal(run.tensors("y", rank=1, launch=2), VALUES[2:, 2])
    np.testing.assert_array_equal(run.tensors(2), VALUES.reshape(-1, 2, 8))
    np.testing.assert_array_equal(run.tensor("y", rank=0, block=1, occurrence=1), VALUES[1, 1])
    with pytest.raises(collector.AscdumpError, match=r"4 dumps of y match; choose by rank \(0-1\), block \(0-1\)"):
        run.tensor("y", launch=0)
    with pytest.raises(collector.AscdumpError, match="is occurrence 7; choose from 0-2"):
        run.tensor("y", occurrence=7)
    with pytest.raises(collector.AscdumpError, match="no tensor matches"):
        run.tensors("x")


def test_tensors_take_their_labels_shape_and_tell_of_losses(cli):
    write_blocks("a", [VALUES[0, 0].ravel()] * 2)
    [file] = Path("a").iterdir()
    file.write_bytes(file.read_bytes()[:-8])
    with pytest.warns(UserWarning, match="records were lost"):
        values = collector.open("a", labels={"tensors": {1: {"shape": [4, 4]}}}).tensor(1)
    np.testing.assert_array_equal(values, VALUES[0, 0].reshape(4, 4))


def test_filters_only_ever_narrow(run):
    assert {it["launch"] for it in run.filter(launch="1-").filter(launch=[0, 1.0])} == {1}
    assert not list(run.filter(rank=0).filter(rank=1))
    assert not list(run.filter(kind="tensor").filter(kind="printf"))
    for wrong in (lambda: run.filter(rank=[]), lambda: run.filter(core=0).filter(core=1)):
        with pytest.raises(collector.AscdumpError):
            wrong()
    with pytest.raises(TypeError, match="'ranks'"):
        run.filter(ranks=1)


def test_two_ranks_can_be_compared_but_not_two_launches(run):
    assert run.filter(rank=0).diff(run)["equal"]
    assert not run.filter(rank=0).diff(run.filter(rank=1))["equal"]
    with pytest.raises(collector.AscdumpError, match="filter both runs alike"):
        run.filter(launch=0).diff(run.filter(launch=1))


def test_it_is_read_once_and_can_be_closed(run):
    Path("job").rename("gone")
    with run:
        assert run.check()["passed"]
    assert repr(run) == "job: closed"
    with pytest.raises(collector.AscdumpError, match="closed"):
        run.where()


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("nowhere", {}, "check the path"),
        ("job", {"run": "typo"}, "no run matches"),
        ("y.npy", {}, "holds no dumps"),
        ("job", {"labels": {2: "y"}}, "write it as"),
    ],
)
def test_wrong_input_fails_at_once(run, source, options, message):
    np.save("y.npy", VALUES)
    with pytest.raises(collector.AscdumpError, match=message):
        collector.open(source, **options)


def test_a_notebook_gets_the_kernels_text_as_text(run):
    assert "step 2 &lt;b&gt;\\x1b" in run.where()._repr_html_()
    assert "ranks 0-1; launches 0-2" in run._repr_html_()


async def test_stored_runs_open_inside_an_event_loop(broker, scratch):
    with Collector(scratch, broker.url) as daemon:
        daemon.commit([tensor(bytes(range(6)), shape=[2, 3], desc=2)], rank=4).wait_sent()
        run = collector.open("run:latest", broker=broker.url, labels=LABELS)
    assert run.tensor("y", rank=4).tolist() == [[0, 1, 2], [3, 4, 5]]
    assert "run:latest is" in repr(run)


def test_rows_of_pandas_give_arrays(run):
    pandas = pytest.importorskip("pandas")
    for frame in (run.to_pandas(), pandas.DataFrame(run.table()), pandas.DataFrame(collector.read("job"))):
        rows = frame[frame.kind == "tensor"]
        for row in (rows.iloc[0], next(rows.itertuples()), rows.head(1), rows.to_dict("records")[0]):
            np.testing.assert_array_equal(collector.to_array(row), VALUES[0, 0])
        with pytest.raises(collector.AscdumpError, match="a timestamp record has no values"):
            collector.to_array(frame.iloc[0])
    assert run.to_pandas().dtypes.equals(run.filter(rank=9).to_pandas().dtypes)


def test_rows_of_polars_give_arrays(run):
    pytest.importorskip("polars")
    rows = run.to_polars().filter(name="y", rank=1, launch=2, core="aiv 1")
    for row in (rows, rows.row(0, named=True)):
        np.testing.assert_array_equal(collector.to_array(row), VALUES[3, 2])
    assert rows.schema == run.filter(rank=9).to_polars().schema


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_tables_keep_every_bit_of_a_cycle(cli, library):
    pytest.importorskip(library)
    run = collector.open(write_run("a", [dump(VALUES[0, 0]), *launch(2**64 - 9, (0x10001, 1))]))
    assert int(getattr(run, f"to_{library}")()["cycle"][2]) == 2**64 - 8


def test_the_manuals_session(cli):
    pytest.importorskip("pandas")
    Training("nan", cores=6).run(Path("runs/train"))
    result = doctest.testfile(str(ROOT / "docs/api.md"), module_relative=False)
    assert (result.failed, bool(result.attempted)) == (0, True)


def test_imports_stay_light():
    code = """if True:
        import collector, sys
        assert "numpy" not in sys.modules
        collector.open, collector.assert_close
        assert not sys.modules.keys() & {"pandas", "polars", "torch", "pytest", "paho", "click"}
    """
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
