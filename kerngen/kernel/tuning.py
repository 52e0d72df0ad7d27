"""Estimates of a solver's size, and what follows from them: inlining, unrolling and SIMD shapes."""

import math
from collections.abc import Sequence

from kerngen.kernel.families.family import Family
from kerngen.kernel.part import Features, Field, Load

# Up to these sizes of a step, all of it is written out in one piece, so that it can stay in registers.
_INLINE_OPERATIONS = {"gpu": 8000, "cpu": 3000}
# In SIMD lanes a longer step overflows the core's cache of decoded instructions, and calls and loops are then faster.
_DECODED_OPERATIONS = 1300
_TIGHT_OPERATIONS, _TIGHT_PLAIN_OPERATIONS = 300, 200
_UNROLLED_WIDTH, _UNROLLED_FIELD = 32, 64
_CONTROL_OPERATIONS, _WORKING_VECTORS = 20, 24


def is_plain(has: Features) -> bool:
    """Whether its loop is adaptive steps and no more, so that no call needs the trajectory in memory."""
    return not (has.fixed or has.multistep or has.reactions or has.dense_output or has.instants or has.steady)


class Tuning:
    """`longest` is the hot routine with the most operations. In a `looped` model, long sums take most of the time."""

    def __init__(self, family: Family, loads: Sequence[Load], longest: int, looped: bool) -> None:
        self._widest = _UNROLLED_WIDTH // 2 if looped else _UNROLLED_WIDTH
        self._family, self._loads, self._longest = family, loads, longest
        self._width, stages = family.equations.width, family.stages
        stage = sum(load.stage for load in loads) + self._width * (stages + 1) // 2
        # About how much arithmetic one attempt is, and how many numbers it works on.
        self.cost = stages * stage + sum(load.step for load in loads) + _CONTROL_OPERATIONS
        self.live_values = self._width * (stages + 2) + sum(load.live for load in loads)
        self.may_cruise = self.cost <= _INLINE_OPERATIONS["cpu"]
        self.fits_decoded_cache = self.cost <= _DECODED_OPERATIONS

    def is_tight(self, has: Features) -> bool:
        """Whether its loop is little more than one short chain of dependent operations."""
        if has.fixed or has.implicit or has.cruising:
            return self.cost <= _TIGHT_OPERATIONS
        return is_plain(has) and self.cost <= _TIGHT_PLAIN_OPERATIONS

    def is_straight(self, has: Features) -> bool:
        """Whether it is tight, and has no step control."""
        return (has.fixed or has.cruising) and self.is_tight(has)

    def private_values(self, has: Features, carried: int) -> int:
        """All that a trajectory may have in memory at once, if it carries that many between steps."""
        vectors = self._family.kept_stages(has) + self._family.degree + _WORKING_VECTORS
        return 4 * carried + self._width * vectors + sum(load.private for load in self._loads) + self._longest

    def unrolls(self, carried: Sequence[Field]) -> bool:
        limits = {"y": self._widest, "tally": _UNROLLED_WIDTH}
        return all(math.prod(field.shape) <= limits.get(field.name, _UNROLLED_FIELD) for field in carried)

    def is_small(self, carried: Sequence[Field], gpu: bool) -> bool:
        return self.unrolls(carried) and self.cost <= _INLINE_OPERATIONS["gpu" if gpu else "cpu"]
