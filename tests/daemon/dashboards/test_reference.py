"""docs/topics.md, held against what the daemon publishes."""

import json
import re
import sys
from typing import get_args

import pytest

from collector.model import messages
from collector.model.messages import CoreStatus
from collector.model.records import REQUIRED_FIELDS, CoreType, Kind, Origin, Record, Slot, Stats
from collector.settings.config import ViewTable
from tests.support.processes import ROOT, wait_until
from tests.support.publishing import Collector, printf

TEXT = (ROOT / "docs/topics.md").read_text()


def rows(heading):
    section = re.search(rf"^#+ {heading}\n(.*?)(?=^#+ |\Z)", TEXT, re.DOTALL | re.MULTILINE)[1]
    return [line.split(" | ") for line in section.splitlines() if line.startswith("| `")]


def documented(heading):
    return {name for row in rows(heading) for name in re.findall(r"`(\w+)`", row[0])}


def fields(*types):
    return {name for it in types for name in getattr(it, "__struct_encode_fields__", it.__annotations__)}


@pytest.mark.parametrize(
    ("heading", "names"),
    {
        "Message": fields(messages.Envelope, Origin) - {"origin"},
        "Record": fields(Record) - fields(Origin),
        "Statistics": fields(Stats),
        "Slot": fields(Slot),
        "Data": fields(messages.Piece),
        "Status": fields(messages.Status, messages.Extent, messages.RingOffsets, messages.Parent),
        "Cores": fields(messages.Cores, CoreStatus),
        "Request": fields(messages.Request),
        "End": fields(messages.End, messages.Gone),
        "Run": fields(messages.RunSummary),
        "Views": fields(ViewTable),
    }.items(),
)
def test_each_table_names_exactly_the_fields_of_its_type(heading, names):
    assert documented(heading) == names


@pytest.mark.parametrize("kind", get_args(Kind))
def test_the_fields_in_bold_are_the_required_ones(kind):
    assert {row[0].strip("|` ") for row in rows("Record") if f"**{kind}**" in row[1]} == REQUIRED_FIELDS[kind]


def test_every_kind_and_core_type_is_listed():
    listed = {row[0].strip("|` "): re.findall(r"`(\w+)`", row[3]) for row in rows("Record")}
    assert (listed["kind"], listed["core_type"]) == (list(get_args(Kind)), list(get_args(CoreType)))


def test_every_reason_in_the_source_is_listed():
    source = "".join(path.read_text() for path in (ROOT / "collector").rglob("*.py"))
    given = set(re.findall(r'\b(loss|notice)\(\s*"(\w+)"', source)) | {("loss", it) for it in get_args(messages.Why)}
    assert given == {(row[1], row[0].strip("|` ")) for row in rows("Reasons")}


def test_the_summary_has_exactly_the_keys_listed(broker, start_daemon, plain_subscriber, tmp_path):
    seen = plain_subscriber(broker)
    start_daemon("--watch", tmp_path, "--broker", broker.url)
    assert json.loads(wait_until(lambda: seen.payloads("summary"))[0]).keys() == documented("Summary")


def test_the_example_subscriber_prints_lines(broker, spawn, tmp_path):
    script = spawn(
        sys.executable, "-c", re.search(r"```python\n(.*?)```", TEXT, re.DOTALL)[1], "127.0.0.1", broker.port
    )
    with Collector(tmp_path, broker.url) as collector:
        # It does not say when it has subscribed, so go on writing until it prints.
        script.wait_for(lambda: collector.commit([printf("hello\n", 17)]) and "\n" in script.stdout)
    assert script.stdout.splitlines()[0] == "node 17 hello"
