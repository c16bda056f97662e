"""Who is let in, wrong requests, and browsers that do not keep up."""

import io
import json
from http.client import HTTPConnection
from urllib.parse import urlsplit

import aiohttp
import numpy as np
import pytest

from collector.settings.config import Address
from collector.web.guard import is_loopback
from collector.web.server import serving
from tests.support.processes import PATIENCE_S, ascdump
from tests.support.publishing import Collector, numbered, printf, tensor
from tests.support.scenes import Shelves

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
async def shelves():
    return await Shelves().give([*numbered([0]), tensor(b"ab", n=1)])


@pytest.fixture
async def client(shelves):
    address = Address("127.0.0.1", 0)
    async with serving(shelves.library, address, None) as at, aiohttp.ClientSession(f"http://{at}") as client:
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
        ("tensor?tensor=1&desc=8", 404),
        ("tensor?record=aiv:0:0", 404),
        ("tensor?record=aiv", 400),
        ("lines?after=0&reading=other", 409),
        ("line?number=1", 404),
        ("compare", 400),
        ("compare?against=job", 400),
        ("compare?against=other", 404),
        ("compare?against=golden:y.npy", 404),
        ("baseline?against=other", 404),
        ("trace.json", 400),
        ("trace.json?soc=a2", 200),
    ],
)
async def test_wrong_requests_are_answered(client, path, status):
    async with client.get(f"/api/{path}") as response:
        assert response.status == status


async def test_nothing_queues_for_a_browser_that_does_not_draw(shelves, client):
    async def next_lines(socket):
        while "log" not in (frame := await socket.receive_json()):
            await socket.send_str("")
        return frame["log"]

    async with client.ws_connect("/api/feed") as slow, client.ws_connect("/api/feed") as quick:
        for socket in (slow, quick):
            await socket.send_json({"serial": 1, "query": {}})
            assert (await next_lines(socket))["fresh"]
        for first in (2, 152, 302):
            await shelves.give(numbered(range(first, first + 150)))
            await quick.send_str("")
            lines = await next_lines(quick)
            assert (len(lines["rows"]), lines["more"]) == (150, False)
        await slow.send_str("")
        lines = await next_lines(slow)
        assert (lines["rows"][-1][-1], lines["more"]) == ("line 451", True)

        await slow.send_str("[nonsense")
        assert all([list(message.json()) == ["serial"] async for message in slow])


async def test_the_first_releases_requests_get_their_answers(client):
    async def answer(path):
        async with client.get(f"/api/{path}") as response:
            return await response.read()

    assert json.loads(await answer("lines?before=9&run=job"))["rows"] == [[0, 1, "aiv", 0, "printf", "line 0"]]
    async with client.ws_connect("/api/feed") as socket:
        await socket.send_json({"serial": 1, "query": {"run": "job", "tab": "tensors", "desc": None}})
        frame = await socket.receive_json()
    assert [it["id"] for it in (frame["run"], *frame["fleet"]["runs"])] == ["job", "job"]
    [dump] = frame["tensors"]["dumps"]
    assert json.loads(await answer(f"tensor?tensor={dump['number']}"))["grid"]["values"] == [97, 98]
    assert np.load(io.BytesIO(await answer(f"tensor.npy?tensor={dump['number']}"))).tobytes() == b"ab"


async def test_the_page_and_where_agree_about_a_hole(start_broker, scratch, serve):
    broker = start_broker("max_packet_size 8192")
    with Collector(scratch, broker.url) as daemon:
        daemon.commit([printf("a\n", core, n=0) for core in range(3)], [printf("x" * 20_000, 1, n=1)])
        daemon.commit([printf("b\n", core, n=1 + (core == 1)) for core in range(3)]).wait_sent()
        [told] = json.loads(ascdump("where", "--broker", broker.url, "--format", "json").stdout)["runs"]
        url = serve("--broker", broker.url).url
        async with aiohttp.ClientSession() as client, client.ws_connect(f"{url}api/feed") as socket:
            await socket.send_json({"serial": 1, "query": {"tab": "where"}, "version": 2})
            shown = {}
            while not (shown.get("run") and shown["run"]["caught_up"]):
                shown |= await socket.receive_json()
                await socket.send_str("")
    assert told["warnings"][0] == "records were lost (oversize) on aiv 1"
    assert (shown["where"]["warnings"], shown["where"]["groups"]) == (told["warnings"], told["groups"])


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [(["absent"], "absent"), ([".", "--state-dir", "."], "give one or the other"), (["--state-dir", "."], "store")],
)
def test_wrong_arguments_are_refused_before_anything_is_served(tmp_path, arguments, complaint):
    result = ascdump("web", "--http", "127.0.0.1:0", *arguments, cwd=tmp_path)
    assert (result.returncode, result.stdout, complaint in result.stderr) == (2, "", True)


async def test_a_dump_has_no_occurrence_if_earlier_ones_were_not_read(shelves, client):
    async def occurrence():
        async with client.get("/api/tensor/place?record=aiv:0:1") as response:
            return (await response.json())["occurrence"]

    assert await occurrence() == 0
    shelves.library.source, (await shelves.scene()).run.is_partial = "broker", True
    assert await occurrence() is None
