import json
import re
import struct

import numpy as np

from collector.sim import tlv
from collector.sim.ring import Workspace
from collector.sim.runtime import record_stream
from tests.support.decoding import STREAM_NAME
from tests.support.processes import ROOT, ascdump, wait_until


def test_metrics_follow_collection_an_outage_and_its_end(tmp_path, broker, start_daemon):
    unknown = tlv.Tlv(struct.pack("<II8x", 77, 8))
    for run in ("a", "b"):
        (folder := tmp_path / "dump" / run).mkdir(parents=True)
        tlvs = [tlv.printf("one\n"), tlv.tensor(bytes(1000)), unknown, tlv.printf("two\n")]
        (folder / STREAM_NAME).write_bytes(record_stream(tlvs).data)
    workspace = Workspace(bytearray(2 * 1104), 2)
    assert workspace.rings[1].try_write(stamp := tlv.timestamp(0x10000, 1))
    (tmp_path / "workspace").write_bytes(workspace.memory)
    broker.kill()
    sources = ("--watch", tmp_path / "dump", "--observe-ring", tmp_path / "workspace")
    daemon = start_daemon(*sources, "--broker", broker.url, "--http", "127.0.0.1:0")

    wait_until(lambda: daemon.metric("ascdump_records_total") == 9 and daemon.metric("ascdump_outbox_age_seconds"))
    kinds = {"printf": 4, "tensor": 2, "timestamp": 1, "loss": 2, "assert": 0}
    assert {kind: daemon.metric("ascdump_records_total", kind=kind) for kind in kinds} == kinds
    assert daemon.metric("ascdump_losses_total", reason="unknown_type") == 2
    assert daemon.metric("ascdump_losses_total", reason="overrun") == 0
    assert 2000 < daemon.metric("ascdump_collected_bytes_total") < 4000
    assert daemon.metric("ascdump_ring_fill_ratio") == len(stamp) / 1000
    assert daemon.metric("ascdump_outbox_messages", topic="data") == 2
    assert daemon.metric("ascdump_broker_connected") == 0
    assert daemon.health() == (200, {"ok": True, "problems": [], "connected": False})
    assert (tmp_path / "workspace").read_bytes() == workspace.memory

    broker.start()
    wait_until(lambda: daemon.metric("ascdump_outbox_messages") == daemon.metric("ascdump_outbox_age_seconds") == 0)
    assert daemon.metric("ascdump_broker_connected") == 1
    assert daemon.health() == (200, {"ok": True, "problems": [], "connected": True})
    assert daemon.get("/")[0] == 404

    ours = [sample for sample in daemon.samples() if sample.name.startswith("ascdump_")]
    assert {label for sample in ours for label in sample.labels} == {"source", "kind", "reason", "topic"}
    names = {sample.name for sample in ours}
    for file in ("alerts.yml", "grafana-dashboard.json"):
        assert set(re.findall(r"ascdump_\w+", (ROOT / "config" / file).read_text())) < names
    assert set(re.findall(r"ascdump_\w+", (ROOT / "docs/monitoring.md").read_text())) == names


def test_masks_and_padding_are_no_faults(tmp_path, broker, start_daemon):
    def dump(desc, at, value):
        values = np.where(np.arange(256) == at, value, 1).astype(np.float16)
        return tlv.tensor(values.tobytes(), "float16", desc=desc)

    harmless = [dump(1, 255, np.nan), dump(1, 255, np.inf), dump(2, 0, -np.inf)]
    faults = [dump(1, 0, np.nan), dump(1, 1, np.nan), dump(2, 255, np.nan), dump(2, 0, np.inf)]
    (tmp_path / "dump").mkdir()
    (tmp_path / "dump" / STREAM_NAME).write_bytes(
        record_stream([*harmless, *faults, tlv.assertion("k.cpp", 1, "false"), tlv.printf("end\n")]).data
    )
    (tmp_path / "labels.toml").write_text('[tensors]\n1 = { layout = "NZ", shape = [3, 16] }\n')
    (tmp_path / "ascdump.toml").write_text('labels = "labels.toml"\nhttp = "127.0.0.1:0"\n')
    daemon = start_daemon("--config", tmp_path / "ascdump.toml", "--watch", tmp_path / "dump", "--broker", broker.url)
    wait_until(lambda: daemon.metric("ascdump_records_total", kind="printf"))
    assert [daemon.metric(f"ascdump_{name}_total") for name in ("asserts", "nan_tensors", "inf_tensors")] == [1, 3, 1]
    for source in (["--broker", broker.url], [tmp_path / "dump", "--labels", tmp_path / "labels.toml"]):
        [job] = json.loads(ascdump("runs", *source, "--format", "json").stdout)["jobs"]
        assert (job["asserts"], job["nan"], job["inf"]) == (1, 3, 1)
