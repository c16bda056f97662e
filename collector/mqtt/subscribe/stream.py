"""What a subscriber knows of one epoch of one collector: where to start, what comes next, and what to ask for.

No I/O; time is an argument. Patience is counted in unanswered requests rather than seconds, so that a reader that
was itself frozen or cut off does not blame the daemon.

Every start is located by the daemon, as an age: even "live" means "since the reader started". So a collector that is
found late is read from the right place, and no clocks are compared.
"""

from collections.abc import Callable
from dataclasses import dataclass

from msgspec import UNSET

from collector.model.batch import Batch
from collector.model.index import Index, Start, missing, still_reading, unanswered
from collector.model.messages import (
    HEARTBEAT_S,
    MALFORMED,
    TOPICS,
    End,
    Envelope,
    Gone,
    Request,
    Status,
    Topic,
)
from collector.model.records import Origin, Record, loss, notice
from collector.mqtt.subscribe.join import Join
from collector.mqtt.subscribe.lane import Budget, Lane

ASK_EVERY_S = 1.0
PATIENCE = 30
_SHORT_PATIENCE, _PATIENCE_FOR_INDEX = 2, 5
_ASK_IF_BEHIND_EVERY_S = 0.1


@dataclass
class Subscription:
    """What the streams of one subscriber share."""

    client: str
    start: Start
    follow: bool
    started_at: float
    budget: Budget
    #: How long to wait for a daemon that is still reading what it had when we came, before saying so.
    wait_s: float | None = None
    #: Whether to fetch each daemon's index, and no records.
    wants_index: bool = False
    wanted: Callable[[Origin], bool] = bool
    #: Messages that were not ours, or made no sense.
    skipped: int = 0
    requests: int = 0


class Stream:
    def __init__(self, subscription: Subscription, host: str, collector: str, epoch: str, data: bool) -> None:
        self.host, self.collector, self.epoch = host, collector, epoch
        self._subscription = subscription
        self._data = data
        self._lanes = {topic: Lane(subscription.budget) for topic in TOPICS}
        self._records = self._lanes["records"]
        #: With the seq of its last `data` message.
        self._joining: tuple[Join, int] | None = None
        self._remarks: list[Record] = []
        self._first_live: int | None = None  # the first seq that was published while we listened
        self._history_end: int | None = None
        self._skip = 0
        self._rejected = 0
        self._online: bool | None = None
        self._heard_at = self._online_until = 0.0
        #: Whether any of its records were passed on.
        self.has_given = False
        self._stuck_at: tuple[Topic, int] | None = None
        self._asked = 0  # requests for the place where we are stuck
        self._asked_at = self._ask_at = 0.0
        self._request_id = -1
        self._requested: tuple[Topic, int] = ("records", 0)  # where we were when we last asked
        self._unanswered = False  # asking has failed, and nothing has changed since
        self._answered_at: float | None = None
        #: Filled in if the subscription wants it.
        self.index = Index(host, collector, epoch, is_known=False)
        self._more_runs = 0
        if (span := subscription.start.spans.get(epoch)) is not None:
            self._begin(span.start, 0, span.stop - 1)
        elif read_to := subscription.start.after.get(epoch):
            self._begin(read_to + 1, 0, read_to)

    @property
    def caught_up(self) -> bool:
        """History has been read, or cannot be for now."""
        if self._remarks:
            return False
        read = self._history_end is not None and self._records.next > self._history_end and not self._joining
        return read or (self._unanswered and self._subscription.follow)

    @property
    def answers(self) -> bool:
        """Whether a request is likely to be answered."""
        return bool(self._online) and not self._asked

    def on_message(self, topic: Topic, message: Envelope, replayed: bool, now: float) -> None:
        self._lanes[topic].hold(message, replayed)
        if replayed:  # on a slow link, asking again while the answer still comes would only clog it
            self._ask_at = now + ASK_EVERY_S
        elif topic == "records":
            self._saw_live(message.seq)

    def on_status(self, status: Status, retained: bool, now: float) -> None:
        if status.online and (not self._online or now - self._heard_at > 3 * HEARTBEAT_S):
            self.on_reachable()
        self._online, self._heard_at = status.online, now
        self._online_until = now + 3 * HEARTBEAT_S * status.online
        for lane, extent in zip(self._lanes.values(), (status.records, status.data), strict=True):
            lane.due = max(lane.due, extent.sent)
        if status.online and not retained:
            self._saw_live(status.records.sent + 1)

    def on_end(self, end: End, now: float) -> None:
        lane = self._lanes[end.topic]
        for gone in end.gone:
            lane.mark_gone(gone)
        if end.id != self._request_id:
            return
        self._unanswered = False
        if not self._records.next:
            self._on_located(end, now)
            return
        if self._requested[1] > end.last:
            # Only a message that the daemon never wrote can have made us wait for this.
            self._subscription.skipped += 1
            lane.forget_after(end.last)
        elif end.topic == "data":
            lane.due = max(lane.due, end.last)
        if self._requested != self._place() or lane.ready:  # an answer that did not help is no reason to hurry
            self._ask_at = 0

    def on_reachable(self) -> None:
        """The daemon or the broker is back: whatever failed before may work now."""
        self._asked, self._ask_at, self._unanswered = 0, 0, False

    def on_request_refused(self) -> None:
        """The broker refuses our requests."""
        self._unanswered = True

    def on_replaced(self) -> None:
        """The collector has a new store, so unless this one is heard of again, nobody answers for it."""
        self._online = None

    def is_online(self, now: float) -> bool:
        """By its own word, whatever other stores have spoken under its name."""
        return now < self._online_until

    def tell_of_other_store(self) -> None:
        text = f"{self._name} now publishes from another store; if that is new, watched files are read again"
        self._remarks.append(notice("may_repeat", text))

    def take_over(self, parent: "Stream", kept: int) -> None:
        """Goes on where the reading of the store's earlier epoch stands, or where the two part."""
        if self._records.next or not parent._records.next:
            return
        seq, skip = parent._records.next - bool(parent._joining), parent._skip
        if seq <= kept:
            parent._joining = None
            parent._records.seek(kept + 1)
        self._begin(*min((seq, skip), (kept + 1, 0)), min(parent._history_end or 0, kept))

    def take(self) -> Batch | None:
        if self._remarks:
            remarks, self._remarks = self._remarks, []
            return Batch({"host": self.host, "collector": self.collector, "epoch": self.epoch}, remarks)
        if self._joining:
            return self._join(*self._joining)
        if not self._records.next or (self.caught_up and not self._subscription.follow):
            return None
        match self._records.take():
            case Gone() as gone:
                self._remarks.append(missing(gone, self._name))
                self._skip = 0
                return self.take()
            case Envelope() as message:
                return self._open(message)
        return None

    def wants_to_ask(self, now: float) -> bool:
        """Call this when `take` gives nothing. It may give up instead, and then `take` has something."""
        place = topic, seq = self._place()
        if place != self._stuck_at:
            self._stuck_at, self._asked = place, 0
            live = self._records.next > (self._history_end or 0) + 1
            if topic == "data" and live and seq > self._lanes[topic].due:  # bytes follow their records: wait a moment
                self._ask_at = now + ASK_EVERY_S
        idle = topic == "records" and seq > self._records.due
        if idle or now < self._ask_at or (self.caught_up and not self._subscription.follow):
            return False
        if self._asked >= self._patience():
            self._give_up(topic)
            still_stuck = place == self._place() and not (self._remarks or self._lanes[topic].ready)
            return still_stuck and bool(self._online)
        return True

    def ask(self, now: float) -> Request:
        self._requested = topic, seq = self._place()
        self._asked += 1
        self._asked_at, self._ask_at = now, now + ASK_EVERY_S
        self._request_id = self._subscription.requests = self._subscription.requests + 1
        request = Request(client=self._subscription.client, topic=topic, epoch=self.epoch, id=self._request_id)
        if seq:
            request.first, request.last = self._lanes[topic].hole
        else:
            start = self._subscription.start
            age_s = 1e10 if start.beginning else start.since_s + now - self._subscription.started_at
            request.age_s, request.records = min(age_s, 1e10), start.last_records
            request.runs = self._more_runs if self._subscription.wants_index else None
        return request

    @property
    def _name(self) -> str:
        return f"{self.host}/{self.collector}"

    def _place(self) -> tuple[Topic, int]:
        topic: Topic = "data" if self._joining else "records"
        return topic, self._lanes[topic].next

    def _on_located(self, end: End, now: float) -> None:
        self._asked, self._ask_at = 0, 0
        self._answered_at = self._answered_at or now
        # Up to our request, and not to its answer: the daemon measured at some time between the two.
        waited_s, wait_s = max(self._asked_at - self._answered_at, 0), self._subscription.wait_s
        is_behind = wait_s is not None and (end.behind_s or 0) > waited_s and not self._more_runs
        if is_behind and waited_s < (wait_s or 0):
            self._ask_at = now + _ASK_IF_BEHIND_EVERY_S
        elif not self._subscription.wants_index:
            self._remarks += [still_reading(self._name)] if is_behind else []
            self._begin(end.next, end.skip, end.last)
        else:
            self._add_to_index(end, is_behind)

    def _add_to_index(self, end: End, is_behind: bool) -> None:
        if end.runs is not UNSET:
            self.index.is_known = True
            self.index.runs += end.runs
            self.index.oldest, self.index.last = end.oldest or 1, end.last
            self.index.recent_from = end.next
            self.index.remarks += [still_reading(self._name)] if is_behind else []
        else:
            self.index.remarks = [loss("unavailable", f"{self._name} keeps no index of its runs; upgrade it")]
        if end.more_runs is not UNSET and end.more_runs > self._more_runs:
            self._more_runs = end.more_runs
        else:
            self._begin_at_end(end.last)

    def _begin_at_end(self, last: int) -> None:
        self._records.seek(last + 1)
        self._history_end = last

    def _saw_live(self, seq: int) -> None:
        self._first_live = min(seq, self._first_live or seq)
        if seq == 1 and not self._records.next and self._subscription.follow:
            self._begin(1, 0, 0)  # nothing can be earlier, so there is nothing to ask

    def _begin(self, seq: int, skip: int, history_end: int) -> None:
        first, self._skip = min((seq, skip), (self._first_live or seq + 1, 0))
        self._records.seek(first)
        self._records.due = max(self._records.due, history_end)
        self._history_end = history_end

    def _open(self, message: Envelope) -> Batch | None:
        if not self._subscription.wanted(message.origin):
            self._skip, self.has_given = 0, True
            if self._data and message.data_seq:
                self._lanes["data"].seek(message.data_seq[1] + 1)
            return Batch(message.origin, [])
        batch = None
        try:
            if self._data and message.data_seq:
                self._joining = Join(message, self._skip), message.data_seq[1]
                self._lanes["data"].seek(message.data_seq[0])
            else:
                batch = Batch.decode(message.origin, message.records, self._skip)
        except MALFORMED:
            # It may be a stranger's under a seq of ours: leave a hole, unless the daemon has sent the same.
            self._subscription.skipped += 1
            self._records.seek(message.seq)
            if self._rejected == message.seq:
                self._records.mark_gone(Gone(message.seq, message.seq, "corrupt"))
            self._rejected = message.seq
            return self.take()
        self._skip, self.has_given = 0, True
        return batch or self.take()

    def _join(self, join: Join, last_seq: int) -> Batch | None:
        lane = self._lanes["data"]
        while lane.next <= last_seq:
            match lane.take():
                case None:
                    return None
                case Gone(reason=reason):
                    join.reason = reason
                case Envelope(pieces=pieces):
                    join.add(pieces)
        lane.seek(last_seq + 1)  # a gap may reach into the next message's bytes, which must meet it too
        self._joining, batch = None, join.finish()
        self._subscription.skipped += join.malformed
        return batch

    def _patience(self) -> int:
        """Long, where a daemon that is restarting could still fill the hole."""
        if self._unanswered:
            return 1
        if self._subscription.wants_index:
            return _PATIENCE_FOR_INDEX if self._online else 0
        only_locating = not self._records.next and (not self._online or self._subscription.start == Start())
        no_answer_expected = self._online is None or (not self._online and not self._subscription.follow)
        return _SHORT_PATIENCE if only_locating or no_answer_expected else PATIENCE

    def _give_up(self, topic: Topic) -> None:
        """Only what holds up something else is given up. The rest is asked for again when the daemon is back."""
        if self._subscription.wants_index:
            self.index = Index(self.host, self.collector, self.epoch, remarks=[unanswered(self._name)], is_known=False)
            self._begin_at_end(0)
            return
        was_unanswered, self._unanswered = self._unanswered, True
        lane, wants_history = self._lanes[topic], self._subscription.start != Start()
        blocking = not self._subscription.follow or self._records.first_held is not None
        if not lane.next and blocking:
            start = self._first_live or lane.due + 1
            self._begin(start, 0, start - 1)
            if wants_history and (start > 1 or not self._online):
                self._remarks.append(unanswered(self._name))
        elif blocking:
            lane.mark_gone(Gone(*lane.hole, "unavailable"))
            self._ask_at = 0
        elif not was_unanswered and (lane.next or wants_history):
            text = f"{self._name} does not answer; what it still holds will follow when it is back"
            self._remarks.append(notice("delayed", text))
