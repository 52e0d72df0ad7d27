"""The bounded memory of reverse mode: a ring of the latest entries, and checkpoints from which to replay the others."""

import math
from collections.abc import Sequence
from typing import Any

from kerngen.emit.nests import nests_of
from kerngen.emit.source import Argument
from kerngen.kernel.assignments import ARGUMENTS
from kerngen.kernel.branches import BRANCH
from kerngen.kernel.families.family import Family
from kerngen.kernel.part import SEAT, Features, Field, Part, fields_of
from kerngen.kernel.reverse.adjoint import Adjoint

CHECKPOINTS = 48  # The first pass takes up to half, and each replay half of those that are then free.
_FEWEST_ENTRIES = 8
# A GPU has very many rings. A processor's should stay in its cache.
_MOST_ENTRIES, _RING_NUMBERS = {True: 64, False: 1024}, {True: 2**13, False: 2**16}
_HEAD = 4  # An entry's kind, its lanes, its time, and a step's length or the fraction of one.


class Tape(Part):
    """Each work-item has its own, in the buffer `tape`. A checkpoint has the fields of `parts`."""

    def __init__(self, family: Family, adjoint: Adjoint, parts: Sequence[Part], has: Features) -> None:
        equations = family.equations
        self._adjoint, self._states = adjoint, equations.model.size
        self._body = max(family.taped(has) + adjoint.step_context, 1 + ARGUMENTS + len(adjoint.context))
        self._entry = _HEAD + self._states + self._body
        # Of the parameters, only those that events set change.
        self._params = equations.sensitivities.changing
        self._saved = [f for f in fields_of((*parts, self), has, "run") if f.name not in ("p", "derived")]
        sizes = (math.prod(f.shape) * (1 if f.type == "real" else 2) for f in self._saved)
        self._checkpoint = 2 + len(self._params) + sum(sizes)

    def entries(self, gpu: bool) -> int:
        """In the ring: a power of two."""
        fitting = max(_RING_NUMBERS[gpu] // self._entry, _FEWEST_ENTRIES)
        return min(1 << fitting.bit_length() - 1, _MOST_ENTRIES[gpu])

    def numbers(self, gpu: bool) -> int:
        """For each lane of a work-item."""
        return self.entries(gpu) * self._entry + CHECKPOINTS * self._checkpoint

    def templates(self, has: Features) -> list[str]:
        return ["reverse/tape", "reverse/sweeps"]

    def variables(self, has: Features) -> dict[str, Any]:
        context, count = list(enumerate(self._adjoint.context)), self._adjoint.step_context
        return {
            "tape": self,
            "head": _HEAD,
            "entry_size": self._entry,
            "checkpoints": CHECKPOINTS,
            "checkpoint_size": self._checkpoint,
            "saved_fields": self._saved,
            "saved_params": nests_of(list(enumerate(self._params, 2))),
            "first_field": 2 + len(self._params),
            "step_context": _by_field(context[:count]),
            "other_context": _by_field(context[count:]),
        }

    def fields(self, has: Features) -> list[Field]:
        uniform = {
            "cursor": "entries so far",
            "needed": "entries that the sweep back has yet to take",
            "oldest": "the first of them that the ring holds",
            "top": "checkpoints",
            "spacing": "entries between those",
            "due": "the entry from which on the next is",
        }
        return [
            Field("run", "integer", "relevant", "entries up to the last that added to the loss"),
            Field("sweep", "integer", "wanted", "that number at the end, or -1 if there is no gradient"),
            *SEAT,
            *(Field("sweep", "int", name, meaning) for name, meaning in uniform.items()),
        ]

    def buffers(self) -> list[Argument]:
        return [Argument("tape", "scalar", "scratch")]


def _by_field(context: Sequence[tuple[int, tuple[str, Any]]]) -> dict[str, Any]:
    """Loops over pairs of a place in the context and an index of the field."""
    pairs: dict[str, list[tuple[int, int]]] = {}
    for place, (array, index) in context:
        pairs.setdefault("branch" if array == BRANCH else array, []).append((place, index))
    return {name: nests_of(each) for name, each in pairs.items()}
