"""Both ends of MQTT in the test's own process: the real store and publisher, and the real subscriber."""

import time

from collector.model.messages import TOPICS
from collector.mqtt.publish.publisher import Publisher
from collector.mqtt.subscribe.subscriber import Batch, CaughtUp, Start, Subscriber
from collector.reading.broker import events
from collector.settings.config import Broker
from collector.store import Store
from tests.support.processes import PATIENCE_S, wait_until
from tests.support.threaded import Threaded


def printf(text, core_id=0, **fields):
    return {"kind": "printf", "core_type": "aiv", "core_id": core_id, "text": text, **fields}


def numbered(numbers):
    return [printf(f"line {n}\n", n=n) for n in numbers]


def tensor(data, desc=7, core_id=0, n=0, **fields):
    where = {"core_type": "aiv", "core_id": core_id, "n": n, "position": "UB", "addr": 0}
    return {"kind": "tensor", **where, "desc": desc, "dtype": "uint8", "count": len(data), "data": data, **fields}


class Collector(Threaded):
    """A daemon without sources, on a thread. Leaving the context is a crash, unless `stop` came first."""

    def __init__(self, folder, broker, host="node", limits=None, cores=dict):
        self.store = Store(folder / host, host, "main", limits)
        self._broker, self._cores = _settings(broker), cores

    def stop(self):
        self.call(self.publisher.say_goodbye())
        self.__exit__()

    def commit(self, *record_lists, **origin):
        """Each list commits by itself."""
        for records in record_lists:
            delivery = self.store.delivery("test")
            delivery.add({"run": "job", **origin}, records)
            self.call(self.store.commit(delivery))
        return self

    def upkeep(self):
        self.call(self.store.upkeep())

    def wait_connected(self):
        wait_until(lambda: self.publisher.address, "the publisher to connect")
        return self

    def wait_sent(self):
        wait_until(lambda: not any(map(self.store.unsent, TOPICS)), "the outbox to empty")
        return self

    async def _run(self):
        self.publisher = Publisher(self.store, self._broker, self._cores, ())
        await self.publisher.run()


class Reading:
    """A subscriber that is frozen, except while the test waits on it."""

    def __init__(self, broker, **options):
        self.subscriber = Subscriber(_settings(broker), **options)
        self.events, self.records = [], []
        self._stream = events(self.subscriber)

    def __enter__(self):
        self.until(lambda: self.events)
        return self

    def __exit__(self, *_):
        self._stream.close()

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE_S
        while not condition():
            assert time.monotonic() < deadline, f"stuck after {len(self.records)} records: {self.records[-3:]}"
            if event := next(self._stream):
                self.events.append(event)
                self.records += event.records if isinstance(event, Batch) else []

    def caught_up(self):
        self.until(lambda: CaughtUp() in self.events)
        return self

    def first(self, count):
        self.until(lambda: len(self.records) >= count)
        return self.records


def history(broker, start=None, **options):
    with Reading(broker, start=start or Start(beginning=True), follow=False, **options) as reading:
        return reading.caught_up().records


def _settings(broker):
    """From a URL, unless it is settings already."""
    return Broker((broker,)) if isinstance(broker, str) else broker
