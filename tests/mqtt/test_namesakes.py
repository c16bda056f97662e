"""Two daemons with one name on one broker."""

import json

import pytest

from tests.support.processes import ascdump, wait_until
from tests.support.publishing import Collector, history, printf

WARNING = "two daemons on this broker are both node/main"


@pytest.fixture
def start_both(scratch, cleanup):
    def start(broker):
        both = [cleanup.enter_context(Collector(scratch / name, broker.url)) for name in ("one", "two")]
        return [it.commit([printf(name)], run=name).wait_sent() for it, name in zip(both, ("one", "two"), strict=True)]

    return start


def test_both_are_read_and_everyone_is_told(broker, start_both, caplog):
    both = start_both(broker)
    wait_until(lambda: all(it.publisher.has_namesake and it.store.sent["records"] == 2 for it in both))
    assert WARNING in caplog.text
    found = sorted(record.get("reason", record["text"]) for record in history(broker.url))
    assert found == ["namesake", "namesake", "one", "two"]
    listed = json.loads(ascdump("runs", "--broker", broker.url, "--format", "json").stdout)
    assert sorted(job["job"] for job in listed["jobs"]) == ["node/main/test/one", "node/main/test/two"]
    assert [WARNING in warning for warning in listed["warnings"]] == [True]
    assert WARNING in ascdump("status", "--broker", broker.url).stdout


def test_a_reader_finds_out_where_the_daemons_may_not_read_their_status(tmp_path, start_broker, start_both):
    (tmp_path / "acl").write_text(
        "topic write ascdump/#\ntopic read ascdump/+/+/replay\nuser reader\ntopic ascdump/#\n"
    )
    broker = start_broker(f"acl_file {tmp_path / 'acl'}")
    both = start_both(broker)
    (tmp_path / "reader.toml").write_text(f'[broker]\nurls = ["{broker.url}"]\nusername = "reader"\n')
    tail = ascdump("tail", "--config", tmp_path / "reader.toml", "--no-follow", "--format", "jsonl")
    assert sorted(json.loads(line)["text"] for line in tail.stdout.splitlines()) == ["one", "two"]
    assert WARNING in tail.stderr
    assert not any(it.publisher.has_namesake for it in both)
