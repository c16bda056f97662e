"""The log: one line an event on stderr, safe to show on a terminal, and quiet when an error repeats."""

import logging
import os
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from collector.common.text import escape

#: As `extra`, for the answer to something that the operator has just done: it is never held back.
ALWAYS = {"always": True}

_PERIOD_S = 60
_LINES_A_PERIOD = 20
_SYSLOG_PRIORITY = {logging.CRITICAL: 2, logging.ERROR: 3, logging.WARNING: 4, logging.INFO: 6}


def set_up() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(LineFormatter(journal=_stderr_is_the_journal()))
    handler.addFilter(RateLimit())
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("collector").setLevel(logging.INFO)


class LineFormatter(logging.Formatter):
    """The journal adds the time itself, and reads the priority from a prefix."""

    def __init__(self, journal: bool) -> None:
        super().__init__()
        self._journal = journal

    def format(self, record: logging.LogRecord) -> str:
        if self._journal:
            prefix = f"<{_SYSLOG_PRIORITY.get(record.levelno, 7)}>"
        else:
            level = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
            prefix = f"{self.formatTime(record, '%H:%M:%S')} {level}"
        lines = [record.getMessage()]
        if held_back := getattr(record, "held_back", 0):
            lines[0] += f" ({held_back} more like this were not shown)"
        if record.exc_info:
            lines += self.formatException(record.exc_info).splitlines()
        return "\n".join(prefix + escape(line) for line in lines)


@dataclass
class _Period:
    start: float
    shown: list[tuple[str, ...]] = field(default_factory=list)
    held_back: int = 0


class RateLimit(logging.Filter):
    """Each place in the code gets so many lines a minute, and a warning that differs only in its numbers gets one."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        super().__init__()
        self._clock = clock
        self._periods: dict[tuple[str, int], _Period] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if getattr(record, "always", False):
            return True
        now, place = self._clock(), (record.pathname, record.lineno)
        period = self._periods.setdefault(place, _Period(now))
        if now - period.start >= _PERIOD_S:
            record.held_back = period.held_back
            period = self._periods[place] = _Period(now)
        words = tuple(str(part) for part in (record.msg, *(record.args or ())) if not isinstance(part, int | float))
        if len(period.shown) >= _LINES_A_PERIOD or (record.levelno >= logging.WARNING and words in period.shown):
            period.held_back += 1
            return False
        period.shown.append(words)
        return True


def _stderr_is_the_journal() -> bool:
    """The variable alone does not tell: a child inherits it when its stderr goes elsewhere."""
    stderr = os.fstat(sys.stderr.fileno())
    return os.environ.get("JOURNAL_STREAM") == f"{stderr.st_dev}:{stderr.st_ino}"
