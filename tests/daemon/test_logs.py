import io
import logging
import os
import re

import pytest

from collector.daemon.logs import ALWAYS, LineFormatter, RateLimit


class Log(logging.Logger):
    def __init__(self, journal):
        super().__init__("test")
        self.now, self._stream = 0, io.StringIO()
        handler = logging.StreamHandler(self._stream)
        handler.setFormatter(LineFormatter(journal))
        handler.addFilter(RateLimit(lambda: self.now))
        self.addHandler(handler)

    @property
    def lines(self):
        return self._stream.getvalue().splitlines()


@pytest.fixture
def log():
    return Log(journal=True)


def test_a_name_cannot_forge_a_line_or_reach_the_terminal(log):
    log.warning("cannot read %s", "a\n<2>b\x1b[2J\udcff")
    assert log.lines == [r"<4>cannot read a\n<2>b\x1b[2J\udcff"]


def test_each_line_of_a_traceback_has_the_priority(log):
    log.error("failed", exc_info=ValueError("why"))
    assert log.lines == ["<3>failed", "<3>ValueError: why"]


def test_outside_the_journal_a_line_has_its_time_and_level():
    log = Log(journal=False)
    log.info("fine")
    log.error("not")
    assert [re.sub(r"\d\d", "00", line) for line in log.lines] == ["00:00:00 fine", "00:00:00 error: not"]


def test_a_repeated_error_is_shown_once_a_minute_with_a_count(log):
    for log.now in range(121):
        log.error("removed %d %s messages", log.now, "data")
    assert log.lines == [
        "<3>removed 0 data messages",
        "<3>removed 60 data messages (59 more like this were not shown)",
        "<3>removed 120 data messages (59 more like this were not shown)",
    ]


def test_a_flood_from_one_place_is_bounded_and_hides_nothing_else(log):
    for number in range(1000):
        log.warning("cannot read %s", f"file {number}")
    log.error("the disk is full")
    assert log.lines == [*(f"<4>cannot read file {number}" for number in range(20)), "<3>the disk is full"]


def test_an_answer_to_the_operator_is_never_held_back(log):
    for _ in range(30):
        log.error("refused", extra=ALWAYS)
    assert log.lines == ["<3>refused"] * 30


def test_the_daemon_knows_the_journal_by_its_stream(tmp_path, broker, start_daemon):
    with (tmp_path / "journal").open("wb") as journal:
        stream = os.fstat(journal.fileno())
        env = {"JOURNAL_STREAM": f"{stream.st_dev}:{stream.st_ino}"}
        flags = ("--watch", tmp_path / "dump", "--broker", broker.url)
        assert start_daemon(*flags, env=env, stderr=journal).stop() == 0
    assert (tmp_path / "journal").read_text().endswith("<6>stopped\n")
    assert "<6>" not in start_daemon(*flags, env=env).stderr
