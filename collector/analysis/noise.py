"""Confidence intervals for the ratio of two means, from a few independent samples of each."""

import math
from collections.abc import Sequence
from statistics import fmean, variance
from typing import NamedTuple

import numpy as np

#: With fewer pairs, pairing costs more in degrees of freedom than it is likely to gain.
_FEWEST_PAIRS = 5


class Noise(NamedTuple):
    """The standard error of the ratio's logarithm, and its degrees of freedom."""

    error: float
    freedom: float

    def margin(self, risk: float) -> float:
        """How far off the logarithm is at most, but for this chance."""
        return self.error * t_quantile(risk, self.freedom)


def noise_of(new: Sequence[float], old: Sequence[float], paired: bool = False) -> Noise | None:
    """Welch's, or that of the pairs' differences. A lone sample is taken to be as noisy as those of the other side."""
    new, old = _relative(new), _relative(old)
    if paired and len(new) >= _FEWEST_PAIRS:
        differences = [one - other for one, other in zip(new, old, strict=True)]
        return Noise(math.sqrt(variance(differences) / len(new)), len(new) - 1)
    few, many = sorted((new, old), key=len)
    if len(many) < 2:
        return None
    if len(few) < 2:
        return Noise(math.sqrt(variance(many) * (1 + 1 / len(many))), len(many) - 1)
    parts = [(variance(side) / len(side), len(side) - 1) for side in (few, many)]
    total = sum(part for part, _ in parts)
    freedom = 1 / sum((part / total) ** 2 / its for part, its in parts) if total else 1
    # Welch's degrees of freedom are too many when a few samples happen to agree.
    return Noise(math.sqrt(total), min(freedom, 2 * (len(few) - 1)))


def _relative(samples: Sequence[float]) -> list[float]:
    mean = max(fmean(samples), 1)
    return [sample / mean for sample in samples]


def t_quantile(risk: float, freedom: float) -> float:
    """What Student's |t| exceeds with this chance. As t = sqrt(freedom) / tan(a), a's density is sin(a)^(freedom-1)."""
    angles = np.geomspace(1e-9, math.pi / 2, 8192)
    mass = np.cumsum(np.sin((angles[1:] + angles[:-1]) / 2) ** (freedom - 1) * np.diff(angles))
    return math.sqrt(freedom) / math.tan(np.interp(risk * mass[-1], mass, angles[1:]))
