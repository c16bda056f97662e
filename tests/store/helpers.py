import msgpack

from collector.store import Store


def open_store(folder, limits=None):
    return Store(folder, "node", "main", limits)


async def commit(store, records, cursors=None, origin=None):
    delivery = store.delivery("files")
    delivery.add(origin or {"run": "job"}, records)
    delivery.cursors.update(cursors or {})
    await store.commit(delivery)


async def stored(store, topic="records"):
    messages, _ = await store.read(topic, 1, 1 << 62, 1 << 62)
    return [msgpack.unpackb(message.payload) for message in messages]
