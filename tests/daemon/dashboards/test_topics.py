"""`summary`, `alert` and `view/...`, from the real daemon."""

import json
import re

import pytest

from collector.common.errors import AscdumpError
from collector.daemon.dashboards.flat import flat_json
from collector.settings import config
from collector.sim.job import run_job
from tests.support.processes import ROOT, wait_until


def write_config(folder, broker, views=""):
    path = folder / "ascdump.toml"
    path.write_text(f'http = "off"\nbroker.urls = ["{broker.url}"]\n[[watch]]\npath = "dump"\n{views}')
    (folder / "dump").mkdir(exist_ok=True)
    return path


def as_json(seen, leaf):
    return list(map(json.loads, seen.payloads(leaf)))


def test_a_faulty_job_raises_two_alerts_and_shows_in_the_summary(broker, start_daemon, plain_subscriber, tmp_path):
    seen = plain_subscriber(broker)
    start_daemon("--config", write_config(tmp_path, broker)).wait_connected()
    run_job(tmp_path / "dump", "demo")

    wait_until(lambda: len(seen.payloads("alert")) == 2)
    nan, failed = as_json(seen, "alert")
    assert (nan["alert"], nan["core_id"], nan["desc"], nan["nan"]) == ("nan", 2, 2, 32)
    assert (failed["alert"], failed["core_id"], failed["file"], failed["line"]) == (
        "assert",
        2,
        "row_normalise.cpp",
        87,
    )

    [summary, *_] = wait_until(lambda: [it for it in as_json(seen, "summary") if it["records"] == 169])
    totals = {"asserts": 1, "losses": 0, "nan_tensors": 1, "nan_values": 32, "inf_tensors": 0}
    assert totals.items() <= summary.items()
    assert not any(isinstance(value, dict | list) for message in (nan, failed, summary) for value in message.values())
    assert not seen.payloads("view/#")


def test_the_summary_counts_cores_that_become_active_after_a_rest(broker, start_daemon, plain_subscriber, tmp_path):
    seen = plain_subscriber(broker)
    start_daemon("--config", write_config(tmp_path, broker)).wait_connected()
    assert wait_until(lambda: as_json(seen, "summary"))[0]["active_cores"] == 0
    run_job(tmp_path / "dump", "demo")
    [summary, *_] = wait_until(lambda: [it for it in as_json(seen, "summary") if it["records"] == 169])
    assert summary["active_cores"] == len({(it["core_type"], it["core_id"]) for it in seen.records()})


def test_the_example_views_copy_each_kind_and_nothing_else(broker, start_daemon, plain_subscriber, tmp_path):
    example = (ROOT / "config/ascdump.example.toml").read_text().replace("\n#", "\n")
    seen = plain_subscriber(broker)
    start_daemon("--config", write_config(tmp_path, broker, example[example.index("[[view]]") :])).wait_connected()
    run_job(tmp_path / "dump", "demo")
    wait_until(lambda: len(seen.records()) == 169)

    def of_kind(kind):
        return [record for record in seen.records() if record["kind"] == kind]

    def stamps():
        return [record["cycle"] for message in seen.messages("view/timestamp") for record in message["records"]]

    def lines(leaf):
        return re.findall(r"^aiv +\d+ \| (.*)$", b"\n".join(seen.payloads(leaf)).decode(), re.MULTILINE)

    wait_until(
        lambda: (len(stamps()), len(seen.payloads("view/tensor/+")), len(lines("view/printf/+"))) == (70, 32, 66)
    )
    assert stamps() == [record["cycle"] for record in of_kind("timestamp")]
    version, *headed = (it for it in of_kind("printf") if it["core_id"] == 2)
    texts = [f"[block {version['block_idx']}] {version['text']}", *(it["text"] for it in headed)]
    assert lines("view/printf/aiv2") == [text.strip() for text in texts]
    outputs = [(it["n"], it["max"], it["shape"]) for it in as_json(seen, "view/tensor/2")]
    assert outputs == [(it["n"], it["stats"]["max"], "8x32") for it in of_kind("tensor") if it["desc"] == 2]
    assert [it["line"] for it in wait_until(lambda: as_json(seen, "view/assert"))] == [87]
    assert not seen.payloads("view/meta")


def test_a_reload_adds_a_view(broker, start_daemon, plain_subscriber, tmp_path):
    seen = plain_subscriber(broker)
    daemon = start_daemon("--config", write_config(tmp_path, broker)).wait_connected()
    write_config(tmp_path, broker, '[[view]]\ntopic = "{kind}-{desc}"\ncore = 2\ngrep = "nan"\nformat = "json"')
    daemon.reload()
    run_job(tmp_path / "dump", "demo")
    assert wait_until(lambda: as_json(seen, "view/printf-none"))[0]["text"].endswith("nan\n")


@pytest.mark.parametrize(
    ("table", "complaint"),
    [
        ('topic = "a/#"', "is not a topic"),
        ('topic = "a//b"', "is not a topic"),
        ('topic = "{run}"', "is not a topic"),
        ('topic = "{kind.__class__}"', "is not a topic"),
        ('topic = "a"\nkind = "print"', "no kind of record"),
        ('topic = "a"\ncore = "aiv:x"', "no core"),
        ('topic = "a"\ngrep = "("', "no regular expression"),
        ('topic = "a"\nformat = "xml"', "format"),
        ('topic = "a"\nkinds = "printf"', "did you mean 'kind'"),
    ],
)
def test_a_wrong_view_is_refused(tmp_path, table, complaint):
    (path := tmp_path / "ascdump.toml").write_text(f"[[view]]\n{table}")
    with pytest.raises(AscdumpError, match=rf"view\[0\].*{complaint}"):
        config.load(path)


def test_flat_json_has_no_number_that_a_double_would_round():
    record = {"kind": "timestamp", "cycle": 2**63 + 1, "entry": 2**53 - 1, "pc": 16, "thread": [1, 2, 3]}
    flat = json.loads(flat_json({"host": "h"}, record))
    assert flat == record | {"host": "h", "cycle": "9223372036854775809", "pc": "0x10", "thread": "1,2,3"}
