"""The size of the buffer in which a kernel keeps unsorted event times in order (templates/kernel/parts/agenda.j2)."""

from dataclasses import dataclass

LEAF_ITEMS = 8  # Looking through so many costs no more than the way to them.
# Beyond this, a launch's leaves take more items each.
MOST_NUMBERS = 2**25


@dataclass(frozen=True)
class Agenda:
    """For each of `events` with items, each trajectory has a binary tree of 2 * leaves numbers."""

    events: int
    arrays: tuple[int, ...]  # The indexed parameters that give the numbers of items,
    listed: int  # and the most that are written in the model.

    def leaves(self, longest: int, count: int) -> int:
        """A power of two, or 0 for no trees. `choose_leaves` in templates/host/declarations.j2 does likewise."""
        leaves = 1
        while leaves * LEAF_ITEMS < longest and 4 * leaves * self.events * count <= MOST_NUMBERS:
            leaves *= 2
        return leaves if leaves > 2 else 0
