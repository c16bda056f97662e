"""A daemon's store as its readers see it: its index, where to start, and what to say of parts that cannot be read."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from collector.model.messages import Gone, RunSummary
from collector.model.records import Origin, Record, loss, notice

#: How long a reader of history waits for a daemon that is still reading its input.
BACKLOG_S = 10.0
#: A run first seen this soon after a hole may have begun in it.
JUST_AFTER_US = 60_000_000

_CAUSES = {
    "retention": "the daemon's retention removed them",
    "oversize": "they are too large for the broker",
    "corrupt": "they are damaged",
    "unavailable": "the daemon does not answer",
}


@dataclass(frozen=True)
class Start:
    """Where to start in each collector's history: the earliest of these. By default, now."""

    beginning: bool = False
    since_s: float = 0
    last_records: int = 0
    #: For these epochs, instead: the seq that an earlier subscriber read last.
    after: Mapping[str, int] = field(default_factory=dict)
    #: For these epochs, instead: the messages that are the history.
    spans: Mapping[str, range] = field(default_factory=dict)


@dataclass(frozen=True)
class CaughtUp:
    """Comes once: the history of every collector that answers has been read."""


@dataclass
class Index:
    host: str
    collector: str
    epoch: str
    #: The `records` messages that are stored.
    oldest: int = 1
    last: int = 0
    runs: list[RunSummary] = field(default_factory=list)
    #: Why the daemon may hold more than this.
    remarks: list[Record] = field(default_factory=list)
    #: False if the daemon did not answer, or keeps none.
    is_known: bool = True
    #: The first message of the last so many seconds, as were asked for. The daemon knows when its clock was set.
    recent_from: int = 1

    @property
    def name(self) -> str:
        return f"{self.host}/{self.collector}"

    @property
    def origin(self) -> Origin:
        return {"host": self.host, "collector": self.collector, "epoch": self.epoch}

    def origin_of(self, run: RunSummary) -> Origin:
        origin = self.origin | {"source": run.source, "run": run.run, "time_us": run.first_us}
        if run.rank is not None:
            origin["rank"] = run.rank
        return origin


def key_in_index(origin: Origin) -> object:
    """Not its host and collector: a store may outlive those names, as in a container."""
    return origin.get("epoch"), origin.get("source"), origin.get("run")


def missing(gone: Gone, daemon: str) -> Record:
    which = f"message {gone.first} is" if gone.first == gone.last else f"messages {gone.first} to {gone.last} are"
    return loss(gone.reason, f"{which} missing from {daemon}: {_CAUSES[gone.reason]}")


def unanswered(daemon: str) -> Record:
    return loss("unavailable", f"the history of {daemon} cannot be read: {_CAUSES['unavailable']}")


def namesakes(daemon: str) -> Record:
    return notice(
        "namesake",
        f"two daemons on this broker are both {daemon}, so runs of one name are mixed, and the history of one that "
        "stops is left out; give each its own --name, or its own host in the configuration",
    )


def still_reading(daemon: str, *, stopped: bool = False) -> Record:
    if stopped:
        return notice("behind", f"{daemon} was still reading its input when it stopped; start it to collect the rest")
    return notice("behind", f"{daemon} is still reading its input; ask again in a while")
