import shutil
from uuid import uuid4

from collector.sim import tlv
from collector.sim.runtime import record_stream
from tests.support import containers
from tests.support.decoding import STREAM_NAME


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
