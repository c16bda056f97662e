import time

import pytest

from collector.sources.folder import FolderSource, tree
from collector.sources.folder.pace import Patience
from tests.support.collecting import Collecting


@pytest.fixture(autouse=True)
def _brisk(monkeypatch):
    monkeypatch.setattr(tree, "_SCAN_PAUSE_S", 0.05)
    monkeypatch.setattr(tree, "_SCAN_DUTY", 0.5)


@pytest.fixture
def root(tmp_path):
    (tmp_path / "dumps").mkdir()
    return tmp_path / "dumps"


@pytest.fixture
def daemon(tmp_path, root):
    """Its `patience` may be set before it runs, and its clock put forward by `ahead_s`."""

    def source(store):
        return FolderSource("dumps", root, store, daemon.patience, clock=lambda: time.time() + daemon.ahead_s)

    daemon = Collecting(tmp_path / "state", source)
    daemon.patience, daemon.ahead_s = Patience(), 0
    return daemon
