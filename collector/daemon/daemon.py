"""The daemon's life: start, reload on SIGHUP, stop on SIGTERM.

Nothing here is needed for correctness: whatever is committed survives a kill at any line. Stopping cleanly only spares
readers a wait, by emptying the outbox and saying that we are offline.
"""

import asyncio
import logging
import signal
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, nullcontext, suppress
from itertools import count

from collector.common.backports import BaseExceptionGroup, ExceptionGroup, TaskGroup, timeout
from collector.common.errors import AscdumpError
from collector.common.ticks import until_tick
from collector.daemon import logs, systemd
from collector.daemon.dashboards import Dashboards
from collector.daemon.sources import Sources
from collector.daemon.vitals import Vitals
from collector.mqtt import credentials
from collector.mqtt.publish.publisher import Publisher
from collector.settings.config import Address, Broker, Config
from collector.store import Store, StoreChanged, StoreDamaged, StoreFull
from collector.store.witness import Testimony
from collector.wire import loop

log = logging.getLogger(__name__)

_TICK_S = 1.0
_NEED_A_RESTART = ("name", "host", "state_dir", "http")


async def serve(load: Callable[[], Config]) -> None:
    """Runs until SIGTERM or SIGINT. `load` gives the configuration, at the start and at each reload."""
    signals: asyncio.Queue[int] = asyncio.Queue()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, number)
    config = load()
    _check(config)
    before = None
    while store := await _open_store(config, signals, before):
        with store:
            daemon = Daemon(config, store)
            try:
                await daemon.run(load, signals)
            except ExceptionGroup as errors:
                if not errors.subgroup((StoreDamaged, StoreChanged)):
                    raise _user_error(errors) or errors from None
        if daemon.is_stopping:
            return
        config, before = daemon.config, store.testimony  # opening the folder again tells what became of the store


async def _open_store(config: Config, signals: asyncio.Queue[int], before: Testimony | None) -> Store | None:
    """Waits for room on a full disk, unless it is told to stop. To systemd that is running, as it would be later."""
    is_reload_due = False
    for attempt in count():
        try:
            store = Store(config.state_folder, str(config.host), str(config.name), config.store, before)
        except StoreFull as error:
            log.error(
                "there is no room for the store in %s (%s); free some space, and collection starts by itself",
                config.state_folder,
                str(error),
            )
        else:
            break
        if not attempt:
            systemd.status("waiting for room for the store")
            systemd.ready()
        systemd.feed_watchdog()
        with suppress(TimeoutError):
            async with timeout(_TICK_S):
                if await signals.get() != signal.SIGHUP:
                    return None
                is_reload_due = True
    if is_reload_due:
        signals.put_nowait(signal.SIGHUP)
    return store


class Daemon:
    def __init__(self, config: Config, store: Store) -> None:
        self.config = config
        self.is_stopping = False
        self._store = store
        self._sources = Sources(store)
        self._publisher = Publisher(store, config.broker, self._sources.cores, self._sources.rings)
        self._vitals = Vitals(store, self._sources, self._publisher)
        self._dashboards = Dashboards(self._vitals, config.view)
        self._vitals.labels = config.read_labels()
        self._embedded = AsyncExitStack()
        self._tasks = TaskGroup()
        #: What runs beside the sources, from the start until the outbox is flushed.
        self._jobs = [self._publisher.run, self._keep_house, self._dashboards.run]

    async def run(self, load: Callable[[], Config], signals: asyncio.Queue[int]) -> None:
        async with self._embedded, AsyncExitStack() as endpoint, self._tasks:
            await self._embed(self.config.broker)
            http = await endpoint.enter_async_context(self._endpoint())
            await self._sources.use(self.config.inputs, self._tasks)
            jobs = [self._tasks.create_task(job()) for job in self._jobs]
            # Said only now, so that a start that fails says one line.
            _log_changes(None, self.config)
            if not loop.compiled:
                log.warning("%s; %s", loop.MISSING, loop.REMEDY)
            if http:
                log.info("serving /metrics and /healthz on http://%s", http)
            log.info("ready as %s/%s, with its store in %s", self.config.host, self.config.name, self._store.state_dir)
            systemd.ready()

            while await signals.get() == signal.SIGHUP:
                await self._reload(load)

            self.is_stopping = True
            systemd.stopping()
            await self._sources.stop()
            await self._publisher.say_goodbye()
            for job in jobs:
                job.cancel()
        log.info("stopped")

    def _endpoint(self) -> AbstractAsyncContextManager[Address | None]:
        if self.config.http == "off":
            return nullcontext()
        from collector.daemon.endpoint import serving

        return serving(self.config.http, self._vitals)

    async def _reload(self, load: Callable[[], Config]) -> None:
        systemd.reloading()
        try:
            await self._change_to(load())
        except AscdumpError as error:
            self._vitals.reload_error = str(error)
            log.error("the old configuration stays in force: %s", error, extra=logs.ALWAYS)
        else:
            self._vitals.reload_error = None
            log.info("reloaded the configuration", extra=logs.ALWAYS)
        systemd.status(self._vitals.summary())
        systemd.ready()

    async def _change_to(self, new: Config) -> None:
        """All or nothing."""
        old = self.config
        _check(new)
        labels = new.read_labels()
        if fixed := [key for key in _NEED_A_RESTART if getattr(new, key) != getattr(old, key)]:
            raise AscdumpError(f"a reload cannot change {' or '.join(fixed)}; restart the daemon instead")
        try:
            await self._sources.use(new.inputs, self._tasks)
            if _embedded_port(new.broker) != _embedded_port(old.broker):
                await self._embed(new.broker)
        except AscdumpError:
            await self._sources.use(old.inputs, self._tasks)
            raise
        if new.broker != old.broker:
            self._publisher.use(new.broker)
        self._dashboards.views.use(new.view)
        self._vitals.labels = labels
        self._store.limits = new.store
        self.config = new
        _log_changes(old, new)

    async def _embed(self, broker: Broker) -> None:
        """Starts the embedded broker if `broker` calls for it, and only then stops the one before."""
        fresh = AsyncExitStack()
        if port := _embedded_port(broker):
            from collector.mqtt.embedded import embedded_broker

            await fresh.enter_async_context(embedded_broker(port))
        await self._embedded.aclose()
        self._embedded.push_async_exit(fresh)

    async def _keep_house(self) -> None:
        """The watchdog is fed only when the store has answered and every source has come round since the last time."""
        fed_at, told = 0.0, ""
        while True:
            await self._store.upkeep()
            await self._vitals.refresh()
            if not self._sources.idle_since(fed_at):
                fed_at = time.monotonic()
                systemd.feed_watchdog()
            for name in self._vitals.stalled():
                log.error("source %s is stuck; check the file system that it reads", name)
            if (summary := self._vitals.summary()) != told:
                systemd.status(told := summary)
            await asyncio.sleep(until_tick(_TICK_S))


def _check(config: Config) -> None:
    if not config.inputs:
        raise AscdumpError(
            "there is nothing to collect; give --watch DIR, --ring FILE or --listen unix:PATH, or add a [[watch]], "
            "[[ring]] or [[listen]] table to the configuration file"
        )
    for given in config.inputs:
        given.check()
    credentials.check(config.broker)


def _log_changes(old: Config | None, new: Config) -> None:
    before = old.inputs if old else ()
    for given in (*before, *new.inputs):
        if (given in before) != (given in new.inputs):
            log.info("%s: %s%s", given.name, "no longer " * (given in before), given.describe(), extra=logs.ALWAYS)
    if (port := _embedded_port(new.broker)) and port != (old and _embedded_port(old.broker)):
        log.info("no broker is set, so the embedded one runs on mqtt://127.0.0.1:%d", port)


def _embedded_port(broker: Broker) -> int | None:
    return None if broker.urls else broker.embedded_port


def _user_error(error: BaseException) -> AscdumpError | None:
    if isinstance(error, BaseExceptionGroup):
        return next(filter(None, map(_user_error, error.exceptions)), None)
    return error if isinstance(error, AscdumpError) else None
