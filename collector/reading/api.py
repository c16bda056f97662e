"""The functions behind `import collector`."""

import os
from collections.abc import AsyncGenerator, Iterator
from pathlib import Path

from collector.model.batch import Batch
from collector.model.records import Record, with_origin
from collector.reading.reader import Files


def read(*paths: str | os.PathLike[str]) -> Iterator[Record]:
    """The records in these files and folders, in order within each core, as `ascdump decode` finds them.

    Damage in a file is a `loss` record. A file that cannot be read at all raises `AscdumpError`.
    """
    for origin, records in Files([Path(path) for path in paths]):
        yield from with_origin(origin, records)


async def subscribe(
    *brokers: str,
    config: str | os.PathLike[str] | None = None,
    from_start: bool = False,
    follow: bool = True,
    data: bool = True,
) -> AsyncGenerator[Record, None]:
    """Every collector's records, once each and in order within each core, as `ascdump tail` gets them.

    `brokers` are URLs and `config` is a configuration file; without them the broker is found as the commands find it.
    With `from_start`, what is stored comes first; without `follow`, only that comes. Without `data`, tensors have no
    bytes. What cannot be fetched any more is a `loss` record. If no broker answers at first, it raises `AscdumpError`.
    """
    from collector.mqtt.subscribe.subscriber import Start
    from collector.reading.broker import BrokerReader
    from collector.settings.config import load

    broker = load(None if config is None else Path(config), brokers).broker
    start = Start(beginning=from_start or not follow)
    async with BrokerReader(broker, start=start, follow=follow, data=data) as reader:
        async for event in reader:
            if isinstance(event, Batch):
                for record in with_origin(*event):
                    yield record
