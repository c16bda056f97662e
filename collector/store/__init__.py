"""The store: the outbox, the history that replay reads, and the place where each source stopped."""

from collector.store.delivery import Delivery
from collector.store.files import StoreChanged, StoreDamaged, StoreFull
from collector.store.store import Store
from collector.store.tables import Message

__all__ = ["Delivery", "Message", "Store", "StoreChanged", "StoreDamaged", "StoreFull"]
