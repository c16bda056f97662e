import asyncio
import os
import shutil
import time
from pathlib import Path
from uuid import uuid4

from collector.sim import tlv
from collector.sim.runtime import record_stream
from tests.support import containers
from tests.support.decoding import STREAM_NAME
from tests.support.processes import PATIENCE_S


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


async def rest(daemon, root, days=0.1):
    """Returns once every folder is shelved as it now is, `days` later. No file may be among the recent ones."""
    deadline, source = time.monotonic() + PATIENCE_S, daemon.source
    daemon.ahead_s += days * 86400
    while True:
        daemon.ahead_s += daemon.patience.shelve_s
        source.scanned(0, None)  # or it would look at the clock only in a second
        await asyncio.sleep(0.01)
        await daemon.until(lambda: True)
        news = []
        for top, _, names in os.walk(root):
            files = {name: Path(top, name).stat() for name in names}
            news.append(await source.listed(top.removeprefix(str(root)).lstrip("/"), files))
        if not any(news) and not source._known.folders:
            return
        assert time.monotonic() < deadline, f"these stay awake: {list(source._known.folders)}"


def linear(*texts):
    workspace = containers.LinearWorkspace()
    for slot, text in enumerate(texts):
        workspace.launch(slot * 9).write(containers.linear_printf(f"{text}\n"))
    return bytes(workspace.memory)
