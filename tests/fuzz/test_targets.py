import pytest

from tests.fuzz.targets import TARGETS


@pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
def test_a_targets_checks_hold_on_its_seeds(target):
    assert target.seeds
    for seed in (*target.seeds, b""):
        target.run(seed)
