import pytest

from tests.support.receiving import Receiver


@pytest.fixture
def receiver(scratch, cleanup):
    return cleanup.enter_context(Receiver(scratch))
