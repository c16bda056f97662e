"""Generated kernels, right and with one planted fault. `python -m tests.analysis.golden.kernels` runs many more."""

import pytest

from tests.analysis.golden.kernels import FAULTS, verdicts


@pytest.mark.parametrize("seed", range(2 * len(FAULTS)))
def test_a_right_kernel_passes_and_a_wrong_one_fails(seed):
    faults = [FAULTS[seed % len(FAULTS)], FAULTS[(seed + 3) % len(FAULTS)]]
    assert {name: amiss for name, amiss in verdicts(seed, faults) if amiss} == {}
