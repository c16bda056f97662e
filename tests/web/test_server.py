"""Who is let in, wrong requests, and browsers that do not keep up."""

from http.client import HTTPConnection
from urllib.parse import urlsplit

import aiohttp
import pytest

from collector.model.labels import Labels
from collector.mqtt.subscribe.subscriber import Batch
from collector.settings.config import Address
from collector.web.fleet import Fleet
from collector.web.guard import is_loopback
from collector.web.server import serving
from tests.support.processes import PATIENCE_S, ascdump
from tests.support.publishing import numbered, tensor

ORIGIN = {"host": "node", "collector": "main", "source": "test", "run": "job", "epoch": "e", "seq": 1, "time_us": 1}
TOKEN = "a-token-of-enough-letters"


def get(web, path="/", **headers):
    connection = HTTPConnection("127.0.0.1", urlsplit(web.url).port, timeout=PATIENCE_S)
    connection.request("GET", path, headers=headers)
    response = connection.getresponse()
    connection.close()
    return response


def test_on_loopback_only_its_own_names_and_pages_are_let_in(start_web, broker):
    web = start_web()
    assert get(web).status == get(web, Host="localhost:1234").status == get(web, Host="[::1]:1").status == 200
    assert "default-src 'none'" in get(web).headers["Content-Security-Policy"]
    for host in ("other.example", "127.0.0.1.other.example", "[", ""):
        assert get(web, Host=host).status == 403
    for origin in ("http://other.example", "null", "http://127.0.0.1:1"):
        assert get(web, "/api/feed", Origin=origin).status == 403
    assert get(web, "/static/../server.py").status in (403, 404)

    second = ascdump("web", "--broker", broker.url, "--http", urlsplit(web.url).netloc)
    assert second.returncode == 2
    assert "Address already in use; choose another address with --http" in second.stderr


def test_a_token_guards_every_route_and_leaves_the_address_bar(start_web):
    web = start_web(env={"ASCDUMP_WEB_TOKEN": TOKEN})
    assert web.url.endswith(f"/?token={TOKEN}")
    for path in ("/", "/?token=wrong", "/?token=%C3%A9", "/static/app.js", "/api/feed", "/api/trace.json"):
        assert get(web, path).status == 401
    entry = get(web, f"/?tab=where&token={TOKEN}")
    assert (entry.status, entry.headers["Location"]) == (303, "./?tab=where")
    assert "HttpOnly" in entry.headers["Set-Cookie"]
    assert get(web, Cookie=entry.headers["Set-Cookie"].partition(";")[0]).status == 200
    assert get(web, Authorization=f"Bearer {TOKEN}", Host="npu.example").status == 200
    assert get(web, Authorization=f"Bearer {TOKEN}", Origin="http://other.example").status == 403


def test_an_address_that_is_not_plainly_loopback_gets_a_token(start_web):
    assert not any(map(is_loopback, ["0.0.0.0", "::", "192.0.2.1", "npu-host", ""]))
    web = start_web(http="127.1:0")  # it binds to loopback, which a test must, but does not say so
    assert (get(web).status, get(web, f"/?{urlsplit(web.url).query}").status) == (401, 303)


def test_a_weak_token_is_refused(broker):
    result = ascdump("web", "--broker", broker.url, "--http", "127.0.0.1:0", env={"ASCDUMP_WEB_TOKEN": "1234"})
    assert (result.returncode, result.stdout) == (2, "")
    assert "ASCDUMP_WEB_TOKEN must be" in result.stderr


@pytest.fixture
def fleet():
    fleet = Fleet(Labels())
    fleet.take(Batch(ORIGIN, [*numbered([0]), tensor(b"ab", n=1)]), 0)
    return fleet


@pytest.fixture
async def client(fleet):
    async with serving(fleet, Address("127.0.0.1", 0), None) as at, aiohttp.ClientSession(f"http://{at}") as client:
        yield client


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("lines", 400),
        ("lines?before=-1", 400),
        ("lines?before=5&core=x", 400),
        ("lines?before=5&run=other", 404),
        ("tensor?tensor=x", 400),
        ("tensor?tensor=2", 404),
        ("tensor?tensor=1&row=999999&column=999999", 200),
        ("trace.json", 400),
        ("trace.json?soc=a2", 200),
    ],
)
async def test_wrong_requests_are_answered(client, path, status):
    async with client.get(f"/api/{path}") as response:
        assert response.status == status


async def test_nothing_queues_for_a_browser_that_does_not_draw(fleet, client):
    async def next_lines(socket):
        while "log" not in (frame := await socket.receive_json()):
            await socket.send_str("")
        return frame["log"]

    async with client.ws_connect("/api/feed") as slow, client.ws_connect("/api/feed") as quick:
        for socket in (slow, quick):
            await socket.send_json({"serial": 1, "query": {}})
            assert (await next_lines(socket))["fresh"]
        for first in (2, 152, 302):
            fleet.take(Batch(ORIGIN, numbered(range(first, first + 150))), 0)
            await quick.send_str("")
            lines = await next_lines(quick)
            assert (len(lines["rows"]), lines["more"]) == (150, False)
        await slow.send_str("")
        lines = await next_lines(slow)
        assert (lines["rows"][-1][-1], lines["more"]) == ("line 451", True)

        await slow.send_str("[nonsense")
        assert (await slow.receive()).type == aiohttp.WSMsgType.CLOSE
