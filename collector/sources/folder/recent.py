"""The cores of the files that were active last, for the `cores` topic."""

from collections import OrderedDict
from collections.abc import Iterable
from heapq import nlargest

from collector.model.cores import core_key
from collector.model.messages import CoreStatus
from collector.sources.base import MAX_ROWS
from collector.sources.folder.follower import Follower
from collector.sources.folder.known import Known


class RecentCores:
    def __init__(self, followers: Iterable[Follower]) -> None:
        latest = nlargest(MAX_ROWS, followers, key=lambda follower: follower.state.activity.last_us)
        self._followers = OrderedDict.fromkeys(reversed(latest))
        self._rows: list[CoreStatus] | None = None

    def folders(self, known: Known) -> set[str]:
        """Those of the latest files, as far as they hold that many files in all."""
        folders, room = set(), MAX_ROWS
        for path in (follower.folder for follower in reversed(self._followers)):
            if room <= 0:
                break
            if path not in folders and path in known.folders:
                folders.add(path)
                room -= max(1, len(known.folders[path].files))
        return folders

    def note(self, follower: Follower) -> None:
        self._followers[follower] = self._rows = None
        self._followers.move_to_end(follower)
        if len(self._followers) > MAX_ROWS:
            self._followers.popitem(last=False)

    def rows(self) -> list[CoreStatus]:
        """The latest first. Of a core's two files, the later one speaks for it."""
        if self._rows is None:
            rows: dict[tuple[str, int | None, str], CoreStatus] = {}
            for follower in reversed(self._followers):
                if len(rows) < MAX_ROWS:
                    for row in _rows_of(follower):
                        core = core_key(row["core_type"], row["core_id"])
                        rows.setdefault((row["run"], row.get("device"), core), row)
            self._rows = list(rows.values())[:MAX_ROWS]
        return self._rows


def _rows_of(follower: Follower) -> list[CoreStatus]:
    state = follower.state
    return state.activity.rows(state.origin, state.decoder, state.size) if state.decoder else []
