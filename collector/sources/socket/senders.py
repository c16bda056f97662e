"""What we remember of each sender, and how its frames reach the store.

Senders share one of two lanes, a commit at a time. When the store is full one lane waits and the other sheds, so a
waiting `push` never holds up a hook. A sender's id is its user's own: others who use the same are other senders.
"""

import asyncio
import json
import time
from collections import Counter
from collections.abc import Collection, Iterator
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

from msgspec import Struct, field

from collector.injob.protocol import Refused
from collector.model.messages import CoreStatus
from collector.model.packed import Packed
from collector.model.records import Origin, notice
from collector.model.runs import origin_of
from collector.sources.activity import Activity
from collector.sources.base import MAX_ROWS
from collector.sources.intake import Intake
from collector.sources.socket.bodies import decoder_for
from collector.sources.socket.frames import Data
from collector.store import Store
from collector.wire import AnyDecoder, CoreState, Decoded, Ending, Stored, View
from collector.wire.limits import MAX_BLOCKS

MAX_WORKSPACES = 1024
_MAX_PER_SENDER = 64


class Sender(NamedTuple):
    name: str
    waits: bool
    #: None for one that the first release knew, until a user says hello as it.
    uid: int | None


class SenderWorkspace(Stored):
    sender: str
    waits: bool
    run: str
    device: int | None
    decoder: AnyDecoder
    #: The last frame for this workspace. The highest of a sender's is what its hello is told.
    number: int = 0
    seen_s: float = 0
    activity: Activity = field(default_factory=Activity)
    uid: int | None = None

    @property
    def owner(self) -> Sender:
        return Sender(self.sender, self.waits, self.uid)

    @property
    def key(self) -> str:
        return _key(self.owner, self.run, self.device)

    def origin(self, part: str = "") -> Origin:
        return origin_of(self.run, self.decoder.generation, self.device)


class Receipt(Struct):
    """What a frame gave."""

    run: str
    records: int = 0
    losses: int = 0


class Senders:
    def __init__(self, store: Store, source: str) -> None:
        self._max_age_s = store.limits.max_age
        self._intakes = {waits: Intake(store, source) for waits in (True, False)}
        self._locks = {waits: asyncio.Lock() for waits in self._intakes}
        self._workspaces: dict[str, SenderWorkspace] = {
            key: workspace
            for waits, intake in self._intakes.items()
            for key, workspace in intake.load(SenderWorkspace, partial(_is_in_lane, waits)).items()
        }

    def greet(self, sender: Sender) -> int:
        """Returns the number of its last frame."""
        intake = self._intakes[sender.waits]
        for workspace in self._of(sender._replace(uid=None)):
            intake.save(workspace.key, None)
            del self._workspaces[workspace.key]
            workspace.uid = sender.uid
            self._workspaces[workspace.key] = workspace
            intake.save(workspace.key, workspace)
        return max((workspace.number for workspace in self._of(sender)), default=0)

    def cores(self) -> list[CoreStatus]:
        newest_first = sorted(self._workspaces.values(), key=lambda workspace: -workspace.seen_s)
        rows = (workspace.activity.rows(workspace.origin, workspace.decoder) for workspace in newest_first)
        return list(islice(chain.from_iterable(rows), MAX_ROWS))

    async def take(self, sender: Sender, frame: Data, body: View) -> Receipt:
        """Returns once the frame is committed, or shed. If it raises Refused, nothing has changed."""
        receipt, lock = Receipt(frame.run), self._locks[sender.waits]
        if (decoder := decoder_for(frame, body)) is None:
            return receipt
        frame.device = decoder.device if frame.device is None else frame.device
        async with lock:
            workspace = self._workspaces.get(_key(sender, frame.run, frame.device))
            self._check_room(sender, workspace)
            workspace = self._place(sender, frame, workspace, decoder)
        pieces, is_whole = workspace.decoder.read(body, Ending.SNAPSHOT), False
        while not is_whole:
            async with lock:  # in turns, so that a large frame does not hold up the other senders
                if is_whole := await self._decode_some(workspace, pieces, receipt):
                    workspace.number = frame.number
                # After a crash before the end the frame comes again, and the decoder knows which part it has had.
                await self._save(workspace)
        receipt.run = workspace.origin()["run"]
        return receipt

    async def flush(self, waits: bool) -> None:
        """Commits what is left over in a lane: losses that had no room, and what was forgotten."""
        async with self._locks[waits]:
            await self._commit(waits)

    def forget(self, connected: Collection[tuple[str, int]]) -> None:
        """Senders whose records have aged out, and while there are too many, the oldest of the user who has most."""
        seen_s: dict[Sender, float] = {}
        for workspace in sorted(self._workspaces.values(), key=lambda workspace: workspace.seen_s):
            if (workspace.sender, workspace.uid) not in connected:
                seen_s[workspace.owner] = workspace.seen_s
        for sender in [sender for sender, at in seen_s.items() if at <= time.time() - self._max_age_s]:
            del seen_s[sender]
            self._forget(sender)
        while seen_s and len(self._workspaces) > MAX_WORKSPACES:
            held = Counter(workspace.uid for workspace in self._workspaces.values())
            sender = min(seen_s, key=lambda it: (-held[it.uid], seen_s[it]))
            del seen_s[sender]
            self._forget(sender)

    def close(self) -> None:
        for intake in self._intakes.values():
            intake.close()

    def _of(self, sender: Sender) -> list[SenderWorkspace]:
        return [workspace for workspace in self._workspaces.values() if workspace.owner == sender]

    def _forget(self, sender: Sender) -> None:
        for workspace in self._of(sender):
            self._finish(workspace)
            self._intakes[workspace.waits].save(workspace.key, None)
            del self._workspaces[workspace.key]

    async def _decode_some(self, workspace: SenderWorkspace, pieces: Iterator[Decoded], receipt: Receipt) -> bool:
        """Until a commit is due. Returns whether that was all."""
        intake, decoder = self._intakes[workspace.waits], workspace.decoder
        generation = decoder.generation
        for decoded in pieces:
            if decoder.generation != generation:
                generation = self._generation_after(generation, workspace.owner, workspace.run, workspace)
                decoder.generation = generation
            intake.add(workspace.origin(), decoded.items)
            for item in decoded.items:
                receipt.records += item.count if isinstance(item, Packed) else 1
                receipt.losses += not isinstance(item, Packed) and item["kind"] == "loss"
            await intake.turn()
            if decoded.resumable and intake.is_due:
                return False
        return True

    def _check_room(self, sender: Sender, workspace: SenderWorkspace | None) -> None:
        if workspace is None and len(self._of(sender)) >= _MAX_PER_SENDER:
            raise Refused("too_large", f"a sender may have {_MAX_PER_SENDER} runs and devices; use a new sender id")
        if workspace and len(workspace.decoder.cores) > 2 * MAX_BLOCKS:
            raise Refused("too_large", f"the run has more than {2 * MAX_BLOCKS} cores; send under another run's name")

    def _place(
        self, sender: Sender, frame: Data, workspace: SenderWorkspace | None, decoder: AnyDecoder
    ) -> SenderWorkspace:
        if workspace is None:
            decoder.generation = self._generation_after(0, sender, frame.run, None)
            workspace = SenderWorkspace(sender.name, sender.waits, frame.run, frame.device, decoder, uid=sender.uid)
            self._workspaces[workspace.key] = workspace
        elif not workspace.decoder.is_like(decoder):
            self._finish(workspace)
            decoder.generation = self._generation_after(workspace.decoder.generation, sender, frame.run, workspace)
            workspace.decoder, workspace.activity = decoder, Activity()
            text = "another kind of workspace was sent, so a new run begins"
            self._intakes[sender.waits].add(workspace.origin(), [notice("reset", text)])
            self._intakes[sender.waits].save(workspace.key, workspace)  # the next commit may be another sender's
        workspace.seen_s = time.time()
        return workspace

    def _generation_after(self, ended: int, sender: Sender, run: str, asking: SenderWorkspace | None) -> int:
        """The devices of one sender share a run. Two senders never do, or a core's `n` would repeat."""
        others = [other for other in self._workspaces.values() if other.run == run and other is not asking]
        own = max((other.decoder.generation for other in others if other.owner == sender), default=0)
        return own if own > ended else 1 + max([ended, *(other.decoder.generation for other in others)])

    def _finish(self, workspace: SenderWorkspace) -> None:
        for last in workspace.decoder.finish():
            self._intakes[workspace.waits].add(workspace.origin(), last.records)

    async def _save(self, workspace: SenderWorkspace) -> None:
        workspace.activity.note(workspace.decoder)
        self._intakes[workspace.waits].save(workspace.key, workspace)
        await self._commit(workspace.waits)

    async def _commit(self, waits: bool) -> None:
        intake = self._intakes[waits]
        if waits:
            await intake.flush()
        else:
            await intake.commit_or_shed(self._cores_of)

    def _cores_of(self, origin: Origin) -> list[CoreState]:
        for workspace in self._workspaces.values():
            if workspace.device == origin.get("device") and workspace.origin()["run"] == origin["run"]:
                return workspace.decoder.cores
        return []


def _key(sender: Sender, run: str, device: int | None) -> str:
    return json.dumps([sender.name, sender.waits, run, device, *[sender.uid] * (sender.uid is not None)])


def _is_in_lane(waits: bool, key: str) -> bool:
    return bool(json.loads(key)[1] == waits)
