import pytest

from tests.support.publishing import Reading


@pytest.fixture
def reading(cleanup):
    """`reading(url, **options of Subscriber)` returns once it is subscribed."""
    return lambda *args, **options: cleanup.enter_context(Reading(*args, **options))
