"""The list of jobs."""

from collector.model.batch import Batch
from collector.model.filters import EVERYTHING
from collector.model.labels import Labels
from collector.web import library as library_module
from collector.web.library import Library
from tests.support.publishing import numbered


async def test_history_that_is_being_read_makes_no_rate(monkeypatch):
    monkeypatch.setattr(library_module, "_RATE_OVER_S", 0)
    library = Library(Labels(), EVERYTHING)
    recording, rates = library.add_recording("a daemon with no index"), []
    for step in range(4):
        await recording.add(Batch({"run": "job"}, numbered([step])))
        if step == 2:
            recording.caught_up.set()
        library.list_jobs()
        rates.append(library.entries[0].rate > 0)
    assert rates == [False, False, False, True]
