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
from collector.mqtt.link import HungUp, Incoming, Link, LinkError, SubscriptionRefused
from collector.mqtt.publish.echo import Echo
from collector.mqtt.publish.outbox import Outbox
from collector.mqtt.publish.replay import Replay
from collector.mqtt.publish.reporter import Reporter
from collector.mqtt.publish.window import SendWindow
from collector.settings.config import Address, Broker
from collector.store import Store

log = logging.getLogger(__name__)

_FLUSH_S = 3.0


class Publisher:
    def __init__(self, store: Store, broker: Broker, cores: CoresNow, rings: Collection[str]) -> None:
        """`rings` names the sources whose offsets belong in `status` too. It may change as we run."""
        self._store = store
        self._reporter = Reporter(store, cores, rings, self._sent)
        self._echo = Echo(store, self._reporter)
        #: That of the connection, while there is one.
        self._outbox: Outbox | None = None
        #: Of `connections`, and of messages `refused`, `oversize`, `replayed` and `shed` by `offer`.
        self.counts: Counter[str] = Counter()
        self.use(broker)

    def use(self, broker: Broker) -> None:
        """Moves to other brokers, or another login."""
        store = self._store
        self._hang_ups: Counter[int | str] = Counter()
        self._may_read_status = True
        # With the epoch in it, two daemons that were given one name by mistake do not throw each other out.
        self._dialer = Dialer(broker, f"ascdump-{store.host}-{store.collector}-{store.epoch[:8]}")
        if self._outbox:
            self._outbox.window.link.abort(LinkError("the configuration changed"))

    @property
    def address(self) -> Address | None:
        """Where we are connected, if we are."""
        return self._outbox.window.link.address if self._outbox else None

    @property
    def has_namesake(self) -> bool:
        """Whether another daemon on the broker has our host and name."""
        return self._reporter.has_namesake

    def offer(self, leaf: str, payload: bytes, *, urgent: bool = False) -> bool:
        """Publishes under our topics at QoS 0, unless that could slow `records`: then it is dropped, and False.

        `urgent` is for the few small messages that must get through a backlog too.
        """
        topic = topic_of(self._store.host, self._store.collector, leaf)
        taken = self._outbox is not None and self._outbox.window.offer(topic, payload, urgent)
        self.counts["shed"] += not taken
        return taken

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
                while self._outbox and any(self._sent(topic) < self._store.spans[topic].last for topic in TOPICS):
                    await asyncio.sleep(0.01)
        self._reporter.online = False
        with suppress(TimeoutError):
            async with timeout(1):
                if outbox := self._outbox:
                    await self._reporter.report(outbox.window)
                    await outbox.window.link.close()

    async def _serve(self, link: Link, dialer: Dialer) -> None:
        window = SendWindow(link, self._hang_ups, self.counts)
        self._outbox = Outbox(self._store, window)
        self._store.broker_limit = window.limit
        self.counts["connections"] += 1
        try:
            if dialer is self._dialer:  # or the configuration changed while we connected
                log.info("connected to the broker at %s (MQTT %s)", str(link.address), link.version)
                await self._work(self._outbox, Replay(self._store, window, self._reporter.repeat))
        except ExceptionGroup as errors:
            if errors.split(LinkError)[1]:
                raise
            if errors.subgroup(HungUp):
                window.on_hang_up()
            if self._reporter.online:
                log.warning("lost the broker at %s: %s", str(link.address), str(errors.exceptions[0]))
        finally:
            self._outbox = None
            link.abort()

    async def _work(self, outbox: Outbox, replay: Replay) -> None:
        link = outbox.window.link

        def on_message(message: Incoming) -> None:
            (self._echo.on_status if message.topic == self._reporter.status_topic else replay.on_request)(message)

        link.on_message = on_message
        async with TaskGroup() as tasks:
            tasks.create_task(link.until_lost())
            await self._listen_to_status(link)  # first, so that what is retained there comes before the next answer
            try:
                await link.listen(replay.topic)
            except SubscriptionRefused as error:
                log.error("readers cannot have what they miss replayed: %s; check the broker's access rules", error)
            await self._echo.act()
            # Readers learn from this first `status` where the live messages will start.
            await self._reporter.greet(outbox.window)
            for job in (outbox.run, outbox.retry_refused, replay.run, self._echo.run):
                tasks.create_task(job())
            await self._reporter.run(outbox.window)

    async def _listen_to_status(self, link: Link) -> None:
        """Access rules need not allow it, and some brokers hang up on what they refuse."""
        if not self._may_read_status:
            self._may_read_status = True
            return
        self._may_read_status = False
        try:
            await link.listen(self._reporter.status_topic)
        except SubscriptionRefused as error:
            log.warning("a second daemon of this name would go unnoticed: %s; check the broker's access rules", error)
        else:
            self._may_read_status = True

    def _sent(self, topic: Topic) -> int:
        return self._outbox.answered(topic) if self._outbox else self._store.sent[topic]
