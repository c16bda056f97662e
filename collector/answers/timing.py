"""How long each stage takes, and how that has changed."""

import math
from contextlib import suppress
from typing import TYPE_CHECKING

from collector.analysis.intervals import SOC_HZ
from collector.analysis.launch_times import LaunchTimes
from collector.analysis.question import Consumer, EachRun
from collector.analysis.timing import Timing
from collector.analysis.trace import Trace
from collector.common.errors import AscdumpError
from collector.model.labels import Labels
from collector.reading.selection import Selection

if TYPE_CHECKING:
    from collector.analysis.timing_change import ChangeResult


def clock_rate(soc: str | None, hz: float | None) -> float | None:
    if soc and hz is not None:
        raise AscdumpError("--soc and --hz both give the clock's rate; keep one")
    if soc and soc.lower() not in SOC_HZ:
        raise AscdumpError(f"{soc!r} is no chip that we know; choose from {', '.join(SOC_HZ)}, or give --hz")
    if hz is not None and not 1 <= hz <= 1e12:
        raise AscdumpError(f"--hz {hz:g} is no clock rate; write 50 MHz as 50e6")
    return SOC_HZ[soc.lower()] if soc else hz


def slowdown_limit(text: str | None, has_baseline: bool) -> float | None:
    """From `5%` or `0.05`. A bare 5 could be either 5% or 500%."""
    if text is None:
        return None
    if not has_baseline:
        raise AscdumpError("--fail-over needs a run to compare with; give --baseline")
    is_percent = text.strip().endswith("%")
    with suppress(ValueError):
        if 0 <= (limit := float(text.strip().removesuffix("%"))) < (math.inf if is_percent else 1):
            return limit / 100 if is_percent else limit
    raise AscdumpError(f"--fail-over {text!r} is no slowdown; write it as 5% or 0.05")


def time_runs(selection: Selection, labels: Labels, hz: float | None, trace: Trace | None = None) -> EachRun[Timing]:
    _feed(selection, each := EachRun(lambda: Timing(labels, selection.filter, hz, trace)), launches=False)
    return each


def timing_change(
    new: Selection, old: Selection, labels: Labels, hz: float | None, built_in: bool, fail_over: float | None
) -> "ChangeResult":
    from collector.analysis.timing_change import TimingChange

    _feed(new, after := EachRun(lambda: LaunchTimes(labels, new.filter)))
    _feed(old, before := EachRun(lambda: LaunchTimes(labels, old.filter)))
    return TimingChange(after, before, labels, hz=hz, built_in=built_in, fail_over=fail_over).result()


def _feed(selection: Selection, question: Consumer, launches: bool = True) -> None:
    selection.feed(question, launches=launches)
    selection.require_match("timestamp", "kernels write timestamps only if built with ASCENDC_TIME_STAMP_ON")
