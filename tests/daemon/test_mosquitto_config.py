"""config/mosquitto.conf and its access rules, as shipped but for paths and ports."""

import getpass
import subprocess
from types import SimpleNamespace

import pytest
import trustme

from collector.sim.job import run_job
from tests.support.processes import ROOT, ascdump, free_port, is_listening, needs, wait_until

PASSWORD = "correct horse"


@pytest.fixture
def site(tmp_path, spawn):
    plain, tls, authority = free_port(), free_port(), trustme.CA()
    certificate = authority.issue_cert("127.0.0.1")
    (tmp_path / "certs").mkdir()
    certificate.cert_chain_pems[0].write_to_path(tmp_path / "certs/ascdump.pem")
    certificate.private_key_pem.write_to_path(tmp_path / "certs/ascdump.key")
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    (tmp_path / "ascdump.acl").write_text((ROOT / "config/mosquitto.acl").read_text())
    (tmp_path / "ascdump.passwd").touch(0o600)
    (tmp_path / "mqtt-password").write_text(f"{PASSWORD}\n")
    for user in ("npu-1", "npu-2", "reader"):
        subprocess.run([needs("mosquitto_passwd"), "-b", tmp_path / "ascdump.passwd", user, PASSWORD], check=True)
    shipped = (ROOT / "config/mosquitto.conf").read_text()
    shipped = shipped.replace("listener 1883", f"listener {plain}").replace(
        "listener 8883", f"listener {tls} 127.0.0.1"
    )
    shipped = shipped.replace("/etc/mosquitto", str(tmp_path))
    (tmp_path / "mosquitto.conf").write_text(f"user {getpass.getuser()}\n{shipped}")
    spawn(needs("mosquitto"), "-c", tmp_path / "mosquitto.conf").wait_for(lambda: is_listening(tls))

    def config(user, host):
        path = tmp_path / f"{user}-as-{host}.toml"
        broker = f'urls = ["mqtts://127.0.0.1:{tls}"]\nca_file = "ca.pem"\nusername = "{user}"'
        path.write_text(f'host = "{host}"\nhttp = "127.0.0.1:0"\n[broker]\n{broker}\n')
        return path

    # The password is passed as systemd's LoadCredential= would.
    return SimpleNamespace(port=plain, config=config, env={"CREDENTIALS_DIRECTORY": tmp_path})


def test_a_reader_gets_a_hosts_history_and_another_host_does_not(site, tmp_path, start_daemon, plain_subscriber):
    neighbour = plain_subscriber(site, login=("npu-2", PASSWORD))
    job = run_job(tmp_path / "dump", "demo")
    expected = len(ascdump("decode", job.folder, "--format", "jsonl").stdout.splitlines())
    daemon = start_daemon("--config", site.config("npu-1", "npu-1"), "--watch", tmp_path / "dump", env=site.env)
    wait_until(lambda: f"records: {expected}; losses: 0; messages unsent: 0" in daemon.status)

    tail = ascdump("tail", "--config", site.config("reader", "desk"), "--no-follow", "--format", "jsonl", env=site.env)
    assert (tail.returncode, len(tail.stdout.splitlines())) == (0, expected)
    assert daemon.metric("ascdump_refused_messages_total") == 0
    assert neighbour.received == []
    assert PASSWORD not in daemon.stderr


def test_a_host_cannot_publish_as_another(site, tmp_path, start_daemon, plain_subscriber):
    reader = plain_subscriber(site, login=("reader", PASSWORD))
    run_job(tmp_path / "dump", "demo")
    daemon = start_daemon("--config", site.config("npu-2", "npu-1"), "--watch", tmp_path / "dump", env=site.env)
    daemon.wait_for_log("Not authorized")
    wait_until(lambda: daemon.metric("ascdump_outbox_messages"))
    assert reader.received == []


def test_nobody_reads_without_a_login(site):
    done = ascdump("tail", "--broker", f"mqtt://127.0.0.1:{site.port}", "--no-follow")
    assert done.returncode == 2
    assert "Not authorized" in done.stderr
