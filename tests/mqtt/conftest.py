import pytest

from tests.support.publishing import Collector, Reading


@pytest.fixture
def collector(scratch, cleanup):
    """`collector(url, host=..., limits=...)`. Another of the same host is a restart."""
    return lambda *args, **options: cleanup.enter_context(Collector(scratch, *args, **options))


@pytest.fixture
def reading(cleanup):
    """`reading(url, **options of Subscriber)` returns once it is subscribed."""
    return lambda *args, **options: cleanup.enter_context(Reading(*args, **options))
