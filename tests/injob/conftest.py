import pytest

from tests.support.standin import build_cann


@pytest.fixture(scope="session")
def cann(tmp_path_factory):
    """The folder of the stand-in libraries."""
    return build_cann(tmp_path_factory.mktemp("cann"))
