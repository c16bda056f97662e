"""Percentiles in bounded memory."""

from collections import Counter

_MOST_EXACT_VALUES = 8192
_KEPT_BITS = 10


class Histogram:
    """Exact until it has seen too many distinct values; from then on, percentiles are within 0.1%."""

    def __init__(self) -> None:
        self.count = self.max = 0
        self.exact = True
        self._counts: Counter[int] = Counter()

    def add(self, values: list[int]) -> None:
        self.count += len(values)
        self.max = max(self.max, max(values))
        self._counts.update(values if self.exact else map(_rounded, values))
        self._bound(self.exact and len(self._counts) > _MOST_EXACT_VALUES)

    def merge(self, other: "Histogram") -> None:
        self.count, self.max = self.count + other.count, max(self.max, other.max)
        self._counts.update(other._counts)
        self._bound(not (self.exact and other.exact) or len(self._counts) > _MOST_EXACT_VALUES)

    def _bound(self, needed: bool) -> None:
        if needed:
            self.exact = False
            precise, self._counts = self._counts, Counter()
            for seen, times in precise.items():
                self._counts[_rounded(seen)] += times

    def percentile(self, percent: int) -> int:
        """The least value that this share of all values does not exceed."""
        below = 0
        for value in sorted(self._counts):
            below += self._counts[value]
            if below * 100 >= self.count * percent:
                return min(value, self.max)
        return self.max


def _rounded(value: int) -> int:
    step = 1 << max(0, value.bit_length() - _KEPT_BITS)
    return value - value % step + step // 2
