import re
from pathlib import Path

import pytest
from msgspec.structs import replace

from collector.common.errors import AscdumpError
from collector.settings import config
from collector.settings.config import Address, Broker, Config, StoreLimits
from tests.support.processes import ROOT, ascdump

EXAMPLE = ROOT / "config/ascdump.example.toml"


@pytest.fixture
def write(tmp_path):
    def write(text):
        (path := tmp_path / "ascdump.toml").write_text(text)
        return path

    return write


def test_values_have_units_and_paths_are_relative_to_the_file(write, tmp_path):
    loaded = config.load(write('store = {max_size = "2 GiB", max_age = "36h"}\n[[watch]]\npath = "dump/../jobs"'))
    assert (loaded.store.max_size, loaded.store.max_age) == (2 << 30, 36 * 3600)
    assert loaded.watch[0].path == tmp_path / "jobs"


def test_a_default_name_depends_on_the_path_alone():
    assert config.Watch(Path("/data/my dumps")).name == config.RingTable(Path("/data/my dumps")).name
    assert re.fullmatch("my_dumps-[0-9a-f]{6}", config.Watch(Path("/data/my dumps")).name)
    assert config.Watch(Path("/a/dump")).name != config.Watch(Path("/b/dump")).name


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("nmae = 'x'", "unknown key 'nmae'; did you mean 'name'?"),
        ("[broker]\nurl = 'x'", "broker: unknown key 'url'; did you mean 'urls'?"),
        ("[broker]\nsecret = 'x'", "the keys here are urls, username"),
        ("[[ring]]\npath = 'x'\nmod = 1", "ring[0]: unknown key 'mod'; did you mean 'mode'?"),
        ("[watch]\npath = 'x'", "write [[watch]], in double brackets"),
        ("[[watch]]\nname = 'x'", "watch[0]: the key 'path' is missing; add it"),
        ("[[watch]]\npath = ''", "watch[0].path: expected a string that is not empty"),
        ("[[ring]]\npath = 'x'\nmode = 'read'", "ring[0].mode: 'read' is not known; choose from consume, observe"),
        ("[[view]]\ntopic = 'x'\nformat = 'xml'", "choose from msgpack, json, text"),
        ("[[listen]]\npath = 'x'\nmode = 660", "as in 0o660"),
        ("[[watch]]\npath = 'x'\n[[ring]]\npath = 'x'\nname = 'r'", "two sources have the path"),
        ("name = 'a/b'", "'a/b' is not a name"),
        ("host = 'npu.example.com'", "host: 'npu.example.com' is not a name"),
        ("http = 9883", "http: expected a string, not a whole number"),
        ("http = 'localhost'", "write HOST:PORT"),
        ("store.max_size = 1000", 'as in "512 MiB"'),
        ("store.max_size = '4 KiB'", "max_size must be at least 1 MiB"),
        ("store.max_age = '1 week'", "as in 30s, 10m, 1h30m or 2d"),
        ("store.max_age = '0s'", "max_age must be at least 1s"),
        ("broker.urls = 'mqtt://a'", "broker.urls: expected a list in [ ], not a string"),
        ("broker.urls = ['http://a']", "write mqtt://HOST:PORT"),
        ("broker.urls = ['mqtt://a:0']", "write mqtt://HOST:PORT"),
        ("broker.urls = ['mqtt://a:70000']", "write mqtt://HOST:PORT"),
        ("broker = {urls = ['mqtt://a'], ca_file = 'ca.pem'}", "a URL without TLS"),
        ("name = ", "is not valid TOML"),
    ],
)
def test_a_mistake_is_named_in_one_line(write, text, expected):
    with pytest.raises(AscdumpError) as raised:
        config.load(write(text))
    assert expected in str(raised.value)
    assert "\n" not in str(raised.value)


def test_a_password_in_a_url_is_refused_and_not_repeated():
    with pytest.raises(AscdumpError, match="password_file") as raised:
        config.load(None, ["mqtt://me:hunter2@broker"])
    assert "hunter2" not in str(raised.value)


def test_addresses():
    assert config.broker_address("mqtt://a") == Address("a", 1883)
    assert config.broker_address("mqtts://[::1]/") == Address("::1", 8883, tls=True)
    assert str(config.http_address("[::1]:0")) == "[::1]:0"


def test_the_flag_is_over_the_variable_and_that_over_the_file(write, monkeypatch):
    monkeypatch.setenv("ASCDUMP_CONFIG", str(write("broker.urls = ['mqtt://file']")))
    assert config.load().broker.urls == ("mqtt://file",)
    monkeypatch.setenv("ASCDUMP_BROKER", "mqtt://one, mqtt://two")
    assert config.load().broker.urls == ("mqtt://one", "mqtt://two")
    assert config.load(None, ["mqtt://flag"]).broker.urls == ("mqtt://flag",)


def test_a_login_is_only_for_the_files_own_brokers(write):
    path = write("[broker]\nurls = ['mqtt://a', 'mqtt://b']\nusername = 'me'")
    assert config.load(path, ["mqtt://b:1883"]).broker.username == "me"
    assert config.load(path, ["mqtt://c"]).broker == Broker(urls=("mqtt://c",))


def test_the_example_is_valid_with_every_line_uncommented_and_shows_the_defaults(write):
    assert replace(config.load(EXAMPLE), watch=()) == Config()
    everything = config.load(write(re.sub(r"^#(?=\S)", "", EXAMPLE.read_text(), flags=re.MULTILINE)))
    assert (everything.store, everything.name, everything.http) == (StoreLimits(), "main", str(config.DEFAULT_HTTP))
    assert (len(everything.inputs), len(everything.view)) == (3, 6)


def test_the_manual_has_every_key():
    tables = (Config, Broker, StoreLimits, config.Watch, config.RingTable, config.Listen)
    manual = (ROOT / "docs/configuration.md").read_text()
    keys = {key for table in tables for key in table.__struct_encode_fields__}
    assert [key for key in keys if not re.search(rf"`\[*{key}\]*`", manual)] == []


def test_check_says_what_would_run():
    done = ascdump("config", "check", ROOT / "config/device.example.toml")
    assert (done.returncode, done.stderr) == (0, "")
    assert "broker  mqtt://127.0.0.1:1883" in done.stdout
    assert "socket: listening on unix:/run/ascdump-npu0/ascdump.sock" in done.stdout


def test_check_reads_the_files_that_are_named(write):
    done = ascdump("config", "check", "--config", write("[broker]\nusername = 'me'\npassword_file = 'missing'"))
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.endswith("No such file or directory; check broker.password_file\n")
