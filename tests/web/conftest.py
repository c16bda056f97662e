import pytest

from tests.support.pages import serving


@pytest.fixture
def serve(start_ascdump):
    """`serve(*arguments)` starts `ascdump web`."""
    return lambda *args, http="127.0.0.1:0", **options: serving(start_ascdump("web", "--http", http, *args, **options))


@pytest.fixture
def start_web(broker, serve):
    """The same, on the broker."""
    return lambda *flags, **options: serve("--broker", broker.url, *flags, **options)
