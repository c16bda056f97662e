"""TLS, logins, failover, and both versions of MQTT."""

import asyncio
import logging
import random
import socket
import subprocess

import pytest
import trustme
from msgspec.structs import replace

from collector.common.errors import AscdumpError
from collector.mqtt import dialer, embedded
from collector.mqtt.embedded import embedded_broker
from collector.mqtt.link import LinkError
from collector.mqtt.subscribe.subscriber import BrokerState
from collector.settings.config import Broker, Config
from tests.support.processes import free_port, is_listening, needs, wait_until
from tests.support.publishing import history, numbered, printf, tensor

PASSWORD = "correct horse 马"


@pytest.fixture
def tls(start_broker, scratch):
    """The settings for a broker that wants a client certificate."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(scratch / "ca.pem")
    for name, identity in (("server", "127.0.0.1"), ("client", "node")):
        issued = authority.issue_cert(identity)
        issued.cert_chain_pems[0].write_to_path(scratch / f"{name}.pem")
        issued.private_key_pem.write_to_path(scratch / f"{name}.key")
    files = [f"cafile {scratch}/ca.pem", f"certfile {scratch}/server.pem", f"keyfile {scratch}/server.key"]
    broker = start_broker(*files, "require_certificate true")
    client = {"cert_file": scratch / "client.pem", "key_file": scratch / "client.key"}
    return Broker((f"mqtts://127.0.0.1:{broker.port}",), ca_file=scratch / "ca.pem", **client)


@pytest.fixture
def login(start_broker, scratch):
    """The settings for a broker that wants a password."""
    (scratch / "users").write_text(f"node:{PASSWORD}\n")
    subprocess.run([needs("mosquitto_passwd"), "-U", scratch / "users"], check=True)
    (scratch / "mqtt-password").write_text(f"{PASSWORD}\n")
    broker = start_broker("allow_anonymous false", f"password_file {scratch}/users")
    return Broker((broker.url,), username="node", password_file=scratch / "mqtt-password")


def test_tls_with_client_certificates(tls, collector):
    sent = [*numbered(range(3)), tensor(random.Random(0).randbytes(3 << 20), n=3)]
    collector(tls).commit(sent).wait_sent()
    whole = history(tls, data=True) == sent
    assert whole


def test_each_fault_of_tls_is_named(tls, scratch):
    for change, cause in [
        ({"ca_file": None}, "certificate verify failed"),
        ({"urls": (tls.urls[0].replace("127.0.0.1", "localhost"),)}, "Hostname mismatch"),
        ({"cert_file": None, "key_file": None}, "broker.cert_file"),
        ({"ca_file": scratch / "absent"}, "No such file or directory; check broker.ca_file"),
        ({"key_file": scratch / "server.key"}, "belong together"),
        ({"urls": (tls.urls[0].replace("mqtts", "mqtt"),)}, "mqtts://"),
    ]:
        with pytest.raises(AscdumpError, match=cause):
            history(replace(tls, **change))


@pytest.mark.parametrize("credential", [False, True])
def test_a_password_comes_from_a_file_or_a_credential(login, collector, scratch, monkeypatch, caplog, credential):
    caplog.set_level(logging.DEBUG)
    if credential:
        monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(scratch))
        login = replace(login, password_file=None)
    collector(login).commit(numbered([0])).wait_sent()
    assert history(login) == numbered([0])
    assert "(MQTT 5)" in caplog.text
    assert "horse" not in caplog.text


def test_a_wrong_password_is_reported_and_a_mended_one_needs_no_restart(login, collector, caplog):
    login.password_file.write_text("wrong horse")
    daemon = collector(login).commit(numbered([0]))
    wait_until(lambda: "it refused the connection (Not authorized)" in caplog.text)
    login.password_file.write_text(PASSWORD)
    daemon.wait_sent()
    assert "horse" not in caplog.text


def test_both_ends_fail_over(start_broker, collector, reading):
    first, second = start_broker(), start_broker()
    settings = Broker((f"mqtt://127.0.0.1:{free_port()}", first.url, second.url))
    reader = reading(settings)
    daemon = collector(settings).commit(numbered([0]))
    reader.first(1)
    first.kill()
    daemon.commit(numbered([1]), numbered([2]))
    assert reader.first(3) == numbered(range(3))
    assert daemon.publisher.address.port == second.port
    assert [event.connected for event in reader.events if isinstance(event, BrokerState)] == [True, False, True]


async def test_the_pause_grows_to_a_bound_with_jitter(monkeypatch):
    pauses = []

    async def sleep(seconds):
        pauses.append(seconds)

    monkeypatch.setattr(dialer.asyncio, "sleep", sleep)
    patient = dialer.Dialer(Broker(), "unused")
    for _ in range(12):
        await patient.pause()
    assert pauses[0] <= 0.1
    assert len({*pauses[6:]}) == 6
    assert all(2 <= pause <= 4 for pause in pauses[6:])


async def test_the_embedded_broker_carries_live_and_history_over_mqtt_3(collector, reading, caplog):
    caplog.set_level(logging.INFO, "collector")
    settings = Broker(embedded_port=free_port())
    sent = [*numbered(range(300)), tensor(random.Random(0).randbytes(3 << 20), n=300)]

    def exchange():
        with reading(settings, data=True) as reader:
            daemon = collector(settings).commit(*([record] for record in sent))
            whole = reader.first(len(sent)) == sent and history(settings, data=True) == sent
            daemon.stop()
        return whole

    async with embedded_broker(settings.embedded_port):
        assert await asyncio.to_thread(exchange)
    assert "(MQTT 3.1.1)" in caplog.text


async def test_the_embedded_broker_hangs_up_on_a_frozen_reader_who_misses_nothing(collector, reading, monkeypatch):
    monkeypatch.setattr(embedded, "_MAX_UNREAD", 4 << 20)
    settings = Broker(embedded_port=free_port())
    sent = [printf("x" * 200_000, n=n) for n in range(100)]

    def exchange():
        with reading(settings) as reader:
            daemon = collector(settings).commit(sent).wait_sent()
            whole = reader.first(len(sent)) == sent
            daemon.stop()
        return whole, [event.connected for event in reader.events if isinstance(event, BrokerState)][:3]

    async with embedded_broker(settings.embedded_port):
        assert await asyncio.to_thread(exchange) == (True, [True, False, True])


async def test_the_embedded_broker_lets_go_of_its_port_and_its_clients_whatever_they_do():
    async with embedded_broker(port := free_port()):
        silent, writer = await asyncio.open_connection("127.0.0.1", port)
        link = await dialer.Dialer(Broker(embedded_port=port), "just connected").connect()
    assert not is_listening(port)
    with pytest.raises(LinkError):
        await link.until_lost()
    assert await silent.read() == b""
    writer.close()


def test_a_default_host_name_has_no_dot_for_rabbitmq_to_split_at(monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "npu-17.example.com")
    assert Config().host == "npu-17_example_com"


async def test_a_taken_port_names_the_flag():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(AscdumpError, match=r"taken.*--embedded-port"):
        async with embedded_broker(taken.getsockname()[1]):
            pass
