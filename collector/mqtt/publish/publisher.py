"""The daemon's side of MQTT: it keeps a connection, and on it runs the outbox, replay and the heartbeat.

Nothing waits for the publisher. While there is no broker the store is the only queue, so memory stays flat.
"""

import asyncio
import logging
from collections import Counter
from collections.abc import Collection
from contextlib import suppress

from collector.common.backports import ExceptionGroup, TaskGroup, timeout
from collector.model.messages import TOPICS, CoresNow, Topic, topic_of
from collector.mqtt.dialer import Dialer
from collector.mqtt.link import HungUp, Link, LinkError, SubscriptionRefused
from collector.mqtt.publish.outbox import Outbox
from collector.mqtt.publish.replay import Replay
from collector.mqtt.publish.reporter import Reporter
from collector.mqtt.publish.window import Window
from collector.settings.config import Address, Broker
from collector.store import Store

log = logging.getLogger(__name__)

_FLUSH_S = 3.0
_MAX_OFFERED = 1 << 20


class Session:
    """What lives as long as one connection."""

    def __init__(self, store: Store, link: Link, hang_ups: Counter[int | str]) -> None:
        self.link = link
        self.window = Window(link, hang_ups)
        self.outbox = Outbox(store, self.window)
        self.replay = Replay(store, self.window)
        self.offered_bytes = 0

    def counts(self) -> Counter[str]:
        return Counter(refused=self.window.refusals, oversize=self.outbox.oversize, replayed=self.replay.replayed)


class Publisher:
    def __init__(self, store: Store, broker: Broker, cores: CoresNow, rings: Collection[str]) -> None:
        """`rings` names the sources whose offsets belong in `status` too. It may change as we run."""
        self._store = store
        self._reporter = Reporter(store, cores, rings, self._sent)
        self._session: Session | None = None
        self._counts: Counter[str] = Counter()
        self.use(broker)

    def use(self, broker: Broker) -> None:
        """Moves to other brokers, or another login."""
        store = self._store
        self._hang_ups: Counter[int | str] = Counter()
        # With the epoch in it, two daemons that were given one name by mistake do not throw each other out.
        self._dialer = Dialer(broker, f"ascdump-{store.host}-{store.collector}-{store.epoch[:8]}")
        if self._session:
            self._session.link.abort(LinkError("the configuration changed"))

    @property
    def address(self) -> Address | None:
        """Where we are connected, if we are."""
        return self._session.link.address if self._session else None

    def counts(self) -> Counter[str]:
        """Of `connections`, and of messages `refused`, `oversize`, `replayed` and `shed` by `offer`."""
        return self._counts + self._session.counts() if self._session else self._counts

    def offer(self, leaf: str, payload: bytes, *, urgent: bool = False) -> bool:
        """Publishes under our topics at QoS 0, unless that could slow `records`: then it is dropped, and False.

        `urgent` is for the few small messages that must get through a backlog too.
        """
        session = self._session
        has_room = session and (session.window.fits if urgent else session.window.has_spare)(payload)
        if not session or not has_room or session.offered_bytes > _MAX_OFFERED * (2 if urgent else 1):
            self._counts["shed"] += 1
            return False
        cost = len(payload) + 1024  # which bounds their number too

        def written(_: str | None) -> None:
            session.offered_bytes -= cost

        session.offered_bytes += cost
        session.link.send(topic_of(self._store.host, self._store.collector, leaf), payload, written, qos=0)
        return True

    async def run(self) -> None:
        while True:
            dialer = self._dialer
            try:
                link = await dialer.connect(self._reporter.will())
            except LinkError as error:
                log.warning("%s; collection goes on, and messages wait in the store", str(error))
            else:
                await self._serve(link, dialer)
            if not self._reporter.online:  # a TaskGroup swallows a cancellation that arrives with the link's end
                return
            await dialer.pause()

    async def say_goodbye(self) -> None:
        """Gives the outbox a moment to empty, and leaves an offline `status` that is up to date."""
        with suppress(TimeoutError):
            async with timeout(_FLUSH_S):
                while self._session and any(self._sent(topic) < self._store.spans[topic].last for topic in TOPICS):
                    await asyncio.sleep(0.01)
        self._reporter.online = False
        with suppress(TimeoutError):
            async with timeout(1):
                if session := self._session:
                    await self._reporter.report(session.window)
                    await session.link.close()

    async def _serve(self, link: Link, dialer: Dialer) -> None:
        session = self._session = Session(self._store, link, self._hang_ups)
        self._store.broker_limit = session.window.limit
        self._counts["connections"] += 1
        link.on_message = session.replay.on_request
        try:
            if dialer is self._dialer:  # or the configuration changed while we connected
                log.info("connected to the broker at %s (MQTT %s)", str(link.address), link.version)
                await self._work(session)
        except ExceptionGroup as errors:
            if errors.split(LinkError)[1]:
                raise
            if errors.subgroup(HungUp):
                session.window.on_hang_up()
            if self._reporter.online:
                log.warning("lost the broker at %s: %s", str(link.address), str(errors.exceptions[0]))
        finally:
            self._session = None
            self._counts += session.counts()
            link.abort()

    async def _work(self, session: Session) -> None:
        async with TaskGroup() as tasks:
            tasks.create_task(session.link.until_lost())
            try:
                await session.link.listen(session.replay.topic)
            except SubscriptionRefused as error:
                log.error("readers cannot have what they miss replayed: %s; check the broker's access rules", error)
            # Readers learn from this first `status` where the live messages will start.
            await self._reporter.greet(session.window)
            for job in (session.outbox.run, session.outbox.retry_refused, session.replay.run):
                tasks.create_task(job())
            await self._reporter.run(session.window)

    def _sent(self, topic: Topic) -> int:
        return self._session.outbox.answered(topic) if self._session else self._store.sent[topic]
