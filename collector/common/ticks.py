"""Periodic jobs wake together, since waking costs an idle process more than most of them do."""

import time


def until_tick(period_s: float) -> float:
    """The seconds until the next multiple of `period_s`."""
    return period_s - time.monotonic() % period_s
