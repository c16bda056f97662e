"""The store: the outbox, the history that replay reads, and the place where each source stopped."""

from collector.store.database import Message, Span
from collector.store.delivery import TOPICS, Batch, Delivery, Topic
from collector.store.files import StoreDamaged, StoreFull
from collector.store.store import Limits, Store

__all__ = ["TOPICS", "Batch", "Delivery", "Limits", "Message", "Span", "Store", "StoreDamaged", "StoreFull", "Topic"]
