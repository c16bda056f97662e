"""What a release stored goes on exactly.

`released/store-1.tar.gz` holds the store of a 45f6271 daemon that was stopped in mid-lap, and in `after/` its inputs as
they went on. Every core prints `step 0` to `step 89` through a small ring. At the stop, the files ended within a record
and a WAIT slot, the polled ring within a tensor's fragments, and a pushing and a hooked sender had three frames to go.
"""

import json
import os
import sqlite3
import tarfile
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from zlib import crc32

import msgspec
import pytest
from msgspec import inspect

from collector.sources.folder import FolderSource
from collector.sources.folder.access import birth_ns
from collector.sources.folder.state import Followed, Membership, ShelvedFolder, Stamp
from collector.sources.ring import Polled
from collector.sources.socket.senders import SenderWorkspace
from collector.sources.upgrades import VERSION
from tests.sources.folder.helpers import append, stream
from tests.support.collecting import Collecting
from tests.support.decoding import STREAM_NAME
from tests.support.processes import ascdump, wait_until
from tests.support.receiving import Sender

HERE = Path(__file__).parent


def change_cursors(state_dir, change):
    """`change` takes a cursor as plain data, and returns its new value."""
    with closing(sqlite3.connect(state_dir / "store.sqlite")) as database, database:
        for row, key, value in database.execute("SELECT rowid, key, value FROM cursors").fetchall():
            if not key.startswith(b"/piece/"):
                value = msgspec.msgpack.encode(change(msgspec.msgpack.decode(value)))
                crc = crc32(value, crc32(key))
                database.execute("UPDATE cursors SET value = ?, crc = ? WHERE rowid = ?", (value, crc, row))


def test_the_released_store_opens_whole_and_goes_on_exactly(scratch, broker, start_daemon):
    with tarfile.open(HERE / "released/store-1.tar.gz") as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            append(scratch / member.name, archive.extractfile(member).read())
    after = scratch / "after"

    def as_unpacked(state):
        """A file is known by its inode, which no archive keeps."""
        if state.get("type") == "file":
            with (after / "dumps" / os.fsdecode(state["path"])).open("rb") as file:
                state |= {"inode": os.fstat(file.fileno()).st_ino, "birth_ns": birth_ns(file.fileno())}
        return state

    change_cursors(scratch / "state", as_unpacked)
    (scratch / "ascdump.toml").write_text(f"""
        host = "node"
        state_dir = "state"
        http = "off"
        broker.urls = ["{broker.url}"]
        store.max_age = "36500d"
        watch = [{{ name = "files", path = "after/dumps" }}]
        ring = [{{ name = "ring", path = "after/ring.bin" }}]
        listen = [{{ name = "socket", path = "in.sock" }}]
    """)
    start_daemon("--config", scratch / "ascdump.toml").wait_connected()
    for name, waits, fields in (
        ("pusher", True, {"type": "workspace", "run": "pushed"}),
        ("hook", False, {"type": "extracts", "run": "hooked", "device": 2}),
    ):
        with closing(Sender(scratch / "in.sock", name, waits)) as sender:
            assert sender.last == 12
            for number in (13, 14, 15):
                sender.push((after / f"{fields['type']}-{number}.bin").read_bytes(), **fields)

    def all_records():
        lines = ascdump("tail", "--no-follow", "--format=jsonl", "--data=hex", "--broker", broker.url).stdout
        return lines.count("step 89") == 6 and list(map(json.loads, lines.splitlines()))

    cores = defaultdict(list)
    for record in wait_until(all_records):
        run = "ring" if record["source"] == "ring" else record["run"]  # named by its path, which has changed
        cores[run, record["core_type"]].append(record)
    runs = ("job", "linear.bin", "ring", "pushed", "hooked")
    assert cores.keys() == {("job", "simt"), *((run, "aiv") for run in runs)}
    for records in cores.values():
        assert [it["text"] for it in records if "text" in it] == [f"step {step}\n" for step in range(90)]
        assert [it["n"] for it in records] == list(range(len(records)))
    assert [it["data_hex"] for it in cores["ring", "aiv"] if it["kind"] == "tensor"] == [bytes(range(128)).hex()]


def renamed_field(cursor):
    if decoder := cursor[1].get("decoder"):
        decoder["core"]["count"] = decoder["core"].pop("n")
    return cursor


@pytest.mark.parametrize("damage", [renamed_field, lambda _: "nonsense", lambda cursor: [VERSION + 1, cursor[1]]])
async def test_a_cursor_that_cannot_be_read_is_announced_and_stops_nothing(tmp_path, damage):
    daemon = Collecting(tmp_path / "state", lambda store: FolderSource("dumps", tmp_path / "dumps", store))
    append(tmp_path / "dumps/job" / STREAM_NAME, stream("line"))
    async with daemon.running():
        await daemon.until_text("line")
    change_cursors(tmp_path / "state", lambda cursor: damage(cursor) if cursor[1]["type"] == "file" else cursor)
    async with daemon.running():
        await daemon.until(lambda: len(daemon.records) == 3)
    _, notice, again = daemon.records
    assert (notice["reason"], again["run"], again["text"]) == ("may_repeat", "job#2", "line\n")
    assert "cannot be read" in notice["text"]


def structs_in(node, found):
    if isinstance(node, inspect.StructType):
        found[node.cls.__name__] = node
        children = [field.type for field in node.fields]
    else:
        children = [*getattr(node, "types", ()), getattr(node, "item_type", None), getattr(node, "value_type", None)]
    for child in filter(None, children):
        structs_in(child, found)
    return found


def test_the_stored_structs_are_those_that_the_version_stands_for():
    """If this fails, see `Stored`. Once the change is safe or has its upgrade, copy the new lines to the file."""
    structs = {}
    for state in (Followed, Membership, ShelvedFolder, Stamp, Polled, SenderWorkspace):
        structs_in(inspect.type_info(state), structs)
    lines = [f"version {VERSION}"]
    for name, struct in sorted(structs.items()):
        assert struct.forbid_unknown_fields, f"a renamed field of {name} would silently take its default"
        fields = (
            it.encode_name + ("" if it.default is msgspec.NODEFAULT else f"={it.default!r}") for it in struct.fields
        )
        lines.append(f"{name} {struct.tag or ('array' if struct.array_like else 'map')}: {' '.join(fields)}")
    print(*lines, sep="\n")
    assert lines == (HERE / "cursor_format.txt").read_text().splitlines()
