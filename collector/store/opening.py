"""Opens whatever is found in the state folder, so that no `(epoch, seq)` ever stands for two messages.

A store that is damaged or gone gives way to a new one. One that went back in time keeps what it has, under a new epoch.
Either way its next message is a notice.
"""

import logging
import secrets
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from collector.model.messages import Parent
from collector.model.records import notice
from collector.store import files
from collector.store.database import Database
from collector.store.delivery import Delivery
from collector.store.files import StoreDamaged
from collector.store.witness import Testimony

log = logging.getLogger(__name__)

#: Makes an empty delivery of the store's own, for an epoch.
OwnDelivery = Callable[[str], Delivery]

_ANEW = "a new one starts, so what was not yet sent is missing and watched files are read again from their start"


def open_database(state_dir: Path, own: OwnDelivery, before: Testimony | None, damage: StoreDamaged | None) -> Database:
    """With `damage`, the one that is there is known to be unfit."""
    kept_in = damage and files.set_aside(state_dir)
    try:
        with files.disk_errors(), ExitStack() as on_failure:
            database = Database(state_dir)
            on_failure.callback(database.close)
            last = database.spans["records"].last
            if damage or (before and before.epoch != database.epoch and not last):
                fate = f"was damaged ({damage}) and is kept in {kept_in}" if damage else "was deleted or emptied"
                parent = Parent(before.epoch if before else "", 0)
                _begin(database, own(database.epoch), parent, f"the store {fate}; {_ANEW}")
            elif before and before.epoch == database.epoch and before.last > last:
                branch(database, own, last, f"went back in time, from message {before.last} to {last}")
            elif before and before.epoch and (before.is_copy or before.epoch != database.epoch):
                branch(database, own, last, "was restored, copied or given a new owner, and may have gone back in time")
            on_failure.pop_all()
            return database
    except StoreDamaged as found:
        if damage:
            raise files.unusable(state_dir, f"a new store is damaged at once ({found})") from None
        return open_database(state_dir, own, before, found)


def branch(database: Database, own: OwnDelivery, kept: int, what_happened: str) -> None:
    """The messages up to `kept` are the same in both epochs."""
    text = (
        f"the store {what_happened}. It goes on under a new epoch; whatever it had after message {kept} is read again "
        "if it came from watched files, and is otherwise gone from its history"
    )
    _begin(database, own(secrets.token_hex(8)), Parent(database.epoch, kept), text)


def _begin(database: Database, delivery: Delivery, parent: Parent, text: str) -> None:
    delivery.add({}, [notice("may_repeat", text)])
    database.write(delivery, parent)
    log.error("%s", text)
