"""A bar on the terminal for work that takes long. It has a thread of its own, so the work need not call it."""

import math
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

#: Less input than this takes about a second.
_LONG_INPUT = 32 << 20
_PATIENCE_S, _TICK_S = 1.0, 0.1
_KEY = "ascdump.progress"

#: How many bytes have been read, and of how many. Both are 0 where that is not known.
Measure = Callable[[], tuple[int, int]]


class _Bar:
    def __init__(self, title: str) -> None:
        self.measures: list[Measure] = []
        self._title, self._lock, self._ended = title, threading.RLock(), threading.Event()
        self._show_at, self._is_wanted_early = time.monotonic() + _PATIENCE_S, True
        self._hide: Callable[[], None] = lambda: None
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    @contextmanager
    def away(self, for_s: float) -> Iterator[None]:
        with self._lock:
            self._hide()
            yield
            self._show_at, self._is_wanted_early = max(self._show_at, time.monotonic() + for_s), False

    def close(self) -> None:
        self._ended.set()
        self._thread.join()
        self._hide()

    def _measure(self) -> tuple[int, int]:
        sizes = [measure() for measure in self.measures]
        return sum(done for done, _ in sizes), sum(total for _, total in sizes)

    def _is_due(self) -> bool:
        return time.monotonic() >= self._show_at or (self._is_wanted_early and self._measure()[1] >= _LONG_INPUT)

    def _run(self) -> None:
        while not self._is_due():
            if self._ended.wait(_TICK_S / 10):
                return
        from rich import console, progress

        size = progress.DownloadColumn(binary_units=True)
        columns = [
            *progress.Progress.get_default_columns(),
            size if self._measure()[1] else progress.TimeElapsedColumn(),
        ]
        bar = progress.Progress(
            *columns,
            console=console.Console(file=sys.stderr),
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        task = bar.add_task(self._title, total=None)
        self._hide = lambda: bar.stop() if bar.live.is_started else None
        while True:
            with self._lock:
                if self._is_due():
                    done, total = self._measure()
                    bar.update(task, completed=done, total=total or None)
                    bar.start()
                    bar.refresh()
            if self._ended.wait(_TICK_S):
                return


def show_progress(title: str, measure: Measure) -> None:
    """Until the command ends. Several inputs share one bar."""
    if sys.stderr.isatty():
        context = click.get_current_context()
        if _KEY not in context.meta:
            context.call_on_close(context.meta.setdefault(_KEY, _Bar(title)).close)
        context.meta[_KEY].measures.append(measure)


@contextmanager
def without_bar(for_good: bool = False) -> Iterator[None]:
    """Around writing to its terminal. Output that scrolls past is progress enough, so the bar stays away a while."""
    context = click.get_current_context(silent=True)
    if bar := context and context.meta.get(_KEY):
        with bar.away(math.inf if for_good else _PATIENCE_S):
            yield
    else:
        yield
