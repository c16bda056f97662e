"""Puts one topic of one epoch back in order: each seq comes out once, as a message or as part of a gap.

No I/O and no clock. Memory is bounded: a message that finds no room is dropped, and later looks like any other hole.
"""

from dataclasses import dataclass

from collector.model.messages import Envelope, Gone


@dataclass
class Budget:
    """Shared by all the lanes of a subscriber. Part of it is kept for replays, which are needed sooner."""

    live: int = 32 << 20
    total: int = 48 << 20
    used: int = 0


class Lane:
    def __init__(self, budget: Budget) -> None:
        #: The seq that comes out next; 0 until the start is known.
        self.next = 0
        #: Whatever is missing up to here will not come by itself.
        self.due = 0
        self._held: dict[int, Envelope] = {}
        self._gaps: list[Gone] = []
        self._budget = budget

    @property
    def first_held(self) -> int | None:
        return min(self._held, default=None)

    @property
    def ready(self) -> bool:
        return self.next in self._held or any(gap.first <= self.next <= gap.last for gap in self._gaps)

    @property
    def hole(self) -> tuple[int, int]:
        """What to ask for, when nothing comes out."""
        return self.next, (self.first_held or max(self.due, self.next) + 1) - 1

    def hold(self, message: Envelope, replayed: bool) -> None:
        self.due = max(self.due, message.seq)
        room = (self._budget.total if replayed else self._budget.live) - self._budget.used
        wanted = message.seq >= self.next and message.seq not in self._held
        # The first is always kept, or a reader that others have crowded out could never go on.
        if wanted and (message.size <= room or message.seq == self.next or not self._held):
            self._held[message.seq] = message
            self._budget.used += message.size

    def mark_gone(self, gap: Gone) -> None:
        if gap.last >= self.next:
            self._gaps.append(gap)

    def take(self) -> Envelope | Gone | None:
        if self.next in self._held:
            self.next += 1
            return self._release(self.next - 1)
        self._gaps = [gap for gap in self._gaps if gap.last >= self.next]
        for gap in self._gaps:
            if gap.first <= self.next:
                # What the daemon no longer has may still have reached us.
                first, self.next = self.next, min(gap.last + 1, self.first_held or gap.last + 1)
                return Gone(first, self.next - 1, gap.reason)
        return None

    def seek(self, seq: int) -> None:
        if seq > self.next:
            for passed in [held for held in self._held if held < seq]:
                self._release(passed)
        self.next = seq

    def forget_after(self, last: int) -> None:
        for seq in [held for held in self._held if held > last]:
            self._release(seq)
        self.due = min(self.due, last)

    def _release(self, seq: int) -> Envelope:
        message = self._held.pop(seq)
        self._budget.used -= message.size
        return message
