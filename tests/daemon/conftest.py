import pytest


@pytest.fixture
def start_tail(start_ascdump):
    """`start_tail(broker)` returns once it is connected."""

    def start(broker):
        tail = start_ascdump("tail", "--broker", broker.url, "--from-start", "--format", "jsonl", "--data", "hex")
        tail.wait_for_log("connected to the broker")
        return tail

    return start
