"""Sorts what a subscriber receives to the stream that it belongs to. What makes no sense is counted and skipped."""

from collector.model.messages import (
    MALFORMED,
    Cores,
    End,
    Envelope,
    Status,
    Topic,
    decode_answer,
    decode_cores,
    decode_envelope,
    decode_records,
    decode_status,
)
from collector.mqtt.link import Incoming
from collector.mqtt.subscribe.stream import Stream, Subscription

Collector = tuple[str, str]


class Router:
    def __init__(self, subscription: Subscription, records: bool, data: bool) -> None:
        self._subscription = subscription
        self._records, self._data = records, data
        self.streams: dict[tuple[Collector, str], Stream] = {}
        #: The streams that may have something to give or to ask, in the order of their turns.
        self.active: dict[Stream, None] = {}
        #: Those that wait for an answer, and since when.
        self.fetching: dict[Stream, float] = {}
        #: When the newest retained `status` came.
        self.found_at: float | None = None
        #: The names that two daemons share, and when that was found.
        self.namesakes: dict[Collector, float] = {}
        self._sources: dict[Collector, list[str]] = {}
        self._speakers: dict[Collector, str] = {}
        # Only the newest of each is kept for the caller, so a slow one costs no memory.
        self._reports: dict[tuple[Collector, str | None], Status | Cores] = {}
        self._early: dict[Collector, dict[str, Cores]] = {}

    def route(self, message: Incoming, now: float) -> None:
        if not message.payload:  # someone cleared a retained message
            return
        try:
            match message.topic.split("/"):
                case [_, host, name, "status"]:
                    self._on_status((host, name), decode_status(message.payload), message.retained, now)
                case [_, host, name, "cores", _]:
                    self._on_cores((host, name), decode_cores(message.payload))
                case [_, host, name, "records" | "data"] if not message.retained:
                    self._on_message((host, name), decode_envelope(message.payload), now, replayed=False)
                case [_, host, name, "replay", client] if client == self._subscription.client:
                    self._on_answer((host, name), decode_answer(message.payload), now)
                case _:
                    self._subscription.skipped += 1
        except MALFORMED:
            self._subscription.skipped += 1

    def next_report(self) -> Status | Cores | None:
        return self._reports.pop(next(iter(self._reports))) if self._reports else None

    def _on_status(self, collector: Collector, status: Status, retained: bool, now: float) -> None:
        if retained:
            self.found_at = now
        if self._records:
            status.namesake |= status.online and self._speaks_again(collector, status.epoch, now)
            stream = self._stream(collector, status.epoch, is_explained=bool(status.parent or status.namesake))
            if status.parent and (parent := self.streams.get((collector, status.parent.epoch))):
                stream.take_over(parent, status.parent.kept)
            stream.on_status(status, retained, now)
            if status.namesake and status.online:
                self.namesakes.setdefault(collector, now)
        self._reports[collector, None] = status
        self._sources[collector] = status.sources
        for cores in self._early.pop(collector, {}).values():
            self._on_cores(collector, cores)

    def _speaks_again(self, collector: Collector, epoch: str, now: float) -> bool:
        """After another store of its name did. A daemon cannot tell us if the broker keeps `status` from it."""
        before, self._speakers[collector] = self._speakers.get(collector, epoch), epoch
        streams = (self.streams.get((collector, it)) for it in (before, epoch))
        return before != epoch and all(stream and stream.is_online(now) for stream in streams)

    def _on_cores(self, collector: Collector, cores: Cores) -> None:
        """They count only once `status` names their source: a broker retains those of removed sources for ever."""
        if cores.source in self._sources.get(collector, ()):
            self._reports[collector, cores.source] = cores
        else:
            self._early.setdefault(collector, {})[cores.source] = cores

    def _on_message(self, collector: Collector, message: Envelope, now: float, replayed: bool) -> None:
        topic: Topic = "data" if message.pieces else "records"
        if topic == "records" and (collector, message.epoch) not in self.streams:
            decode_records(message.records)  # nonsense must not start a stream
        if topic == "records" or self._data:
            self._stream(collector, message.epoch).on_message(topic, message, replayed, now)

    def _on_answer(self, collector: Collector, answer: Envelope | End, now: float) -> None:
        if isinstance(answer, Envelope):
            self._on_message(collector, answer, now, replayed=True)
        elif (collector, answer.epoch) in self.streams:
            stream = self._stream(collector, answer.epoch)
            stream.on_end(answer, now)
            self.fetching.pop(stream, None)

    def _stream(self, collector: Collector, epoch: str, is_explained: bool = False) -> Stream:
        stream = self.streams.get((collector, epoch))
        if stream is None:
            earlier = [it for (name, _), it in self.streams.items() if name == collector]
            stream = self.streams[collector, epoch] = Stream(self._subscription, *collector, epoch, self._data)
            for replaced in earlier:
                replaced.on_replaced()
            if self._subscription.follow and not is_explained and any(it.has_given for it in earlier):
                stream.tell_of_other_store()
        self.active[stream] = None
        return stream
