import numpy as np
import pytest


@pytest.fixture
def matrix(cli):
    """64 x 96, saved as C.npy."""
    values = np.random.default_rng(0).standard_normal((64, 96), np.float32)
    np.save("C.npy", values)
    return values
