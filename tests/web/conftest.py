import pytest


@pytest.fixture
def start_web(broker, start_ascdump):
    """`start_web(*flags)` gives the process, with the address that it printed as `url`."""

    def start(*flags, http="127.0.0.1:0", **options):
        web = start_ascdump("web", "--broker", broker.url, "--http", http, *flags, **options)
        web.wait_for(lambda: "\n" in web.stdout, "its address")
        web.url = web.stdout.splitlines()[0]
        return web

    return start
