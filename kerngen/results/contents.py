"""What a solution holds: arrays by role and name, the same in memory, in files and in plots."""

import itertools
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kerngen.results.grids import ARRAYS, Grid, grids_in

# A role, followed by the user's names: ("value", "x"), ("event_value", "bounce", "x"), ("status",).
Key = tuple[str, ...]
DOUBTFUL: Key = ("stats", "doubtful")
ENDED_BY: Key = ("ended_by",)
# A fact of a part of a batch that would meet other noise if solved alone: the whole run's "seed".
WHOLE_SEED = "seed_of_the_whole"


@dataclass(frozen=True)
class Role:
    """How a kind of array is named, and which axes it has after those of the batch."""

    name: str
    # Whether it has the axis of saved times, if there are any.
    timed: bool = False
    last_axis: str | None = None
    # An input has only the batch axes along which it varies.
    is_input: bool = False
    # The kind of each of its names. One that is a whole array's adds that array's axes, after all the others.
    kinds: tuple[str, ...] = ()


# In the order in which they claim names: a later one that clashes gains an underscore.
ROLES = {
    "t": Role("t", timed=True, is_input=True),
    "status": Role("status"),
    "value": Role("{0}", timed=True, kinds=("saved",)),
    "summary": Role("{0}", kinds=("saved",)),
    "param": Role("{0}", is_input=True),
    # That of a matrix is its list of entries.
    "array_param": Role("{0}", last_axis="{0}_index", is_input=True),
    "initial": Role("initial_{0}", is_input=True),
    "array_initial": Role("initial_{0}", is_input=True, kinds=("state",)),
    "span": Role("span_{0}", is_input=True),
    "seed": Role("seed", is_input=True),
    "t_end": Role("t_end"),
    "final": Role("final_{0}", kinds=("state",)),
    "stats": Role("{0}"),
    "event_count": Role("{0}_count", kinds=("event",)),
    # A terminal event's firings since the start, where "event_count" has only those of one window.
    "event_total": Role("{0}_count_in_all", kinds=("event",)),
    "event_t": Role("{0}_t", last_axis="{0}_firing", kinds=("event",)),
    "event_value": Role("{0}_{1}", last_axis="{0}_firing", kinds=("event", "state")),
    "value_grad": Role("d{0}_d{1}", timed=True, kinds=("saved", "by")),
    "summary_grad": Role("d{0}_d{1}", kinds=("saved", "by")),
    "end_grad": Role("d{0}_d{1}", kinds=("saved", "by")),
    "value_mean": Role("mean_{0}", timed=True, kinds=("saved",)),
    "value_var": Role("var_{0}", timed=True, kinds=("saved",)),
    "summary_mean": Role("mean_{0}", kinds=("saved",)),
    "summary_var": Role("var_{0}", kinds=("saved",)),
    "n": Role("n"),
    "label": Role("{0}", is_input=True),
    # Worked out from the others when it is asked for, and so in no file.
    "ended_by": Role("ended_by"),
    # The values of an index, which files get from the facts.
    "index": Role("{0}", is_input=True),
}


@dataclass
class Contents:
    """All that a Solution holds, as plain arrays.

    An array's shape is `shape`, then the axes of its role. An input's has 1 wherever it does not vary.
    Each is anything with a shape and a dtype that ``np.asarray`` reads: it may still be on disk or on a GPU.
    """

    shape: tuple[int, ...]
    arrays: dict[Key, Any]
    # Whether the last axis of `shape` counts noise samples.
    sampled: bool = False
    # What is no array, such as the model's name and the seed; JSON must be able to hold it.
    facts: dict[str, Any] = field(default_factory=dict)
    # The same memory in the shapes that users ask for, where a solve has them at hand; files do not. With
    # a last axis of names, ("value",); of directions, ("value_grad", "x"); and ("seed",) as it was given.
    views: dict[Key, Any] = field(default_factory=dict)
    # Every parameter: the values that all trajectories share, or None if it is among `arrays`. Files of the
    # first release have no such list.
    params: dict[str, Any] | None = None
    # For a part of such a file: all of it, which may show what events are terminal.
    whole: "Contents | None" = None

    @property
    def timed(self) -> bool:
        return ("t",) in self.arrays

    def having(self, *roles: str) -> dict[Key, Any]:
        """The arrays of some roles, role by role."""
        return {key: array for role in roles for key, array in self.arrays.items() if key[0] == role}

    def named(self, *prefix: str) -> dict[str, Any]:
        """The arrays whose keys are `prefix` and one more name, by that name."""
        return {key[-1]: array for key, array in self.arrays.items() if key[:-1] == prefix}

    def grids(self, key: Key) -> list[Grid]:
        """The whole arrays that a key names."""
        if ARRAYS not in self.facts:
            return []
        return [grid for grid in self._grids(key) if grid]

    def _grids(self, key: Key) -> list[Grid | None]:
        kinds = itertools.zip_longest(key[1:], ROLES[key[0]].kinds)
        return [grids_in(self.facts, kind).get(name) for name, kind in kinds]

    def by_element(self, *roles: str) -> dict[Key, Any]:
        """As `having`, with each whole array read and cut into its elements."""
        found: dict[Key, Any] = {}
        for key, array in self.having(*roles).items():
            if not (grids := self.grids(key)):
                found[key] = array
                continue
            names = [g.elements() if g else [name] for name, g in zip(key[1:], self._grids(key), strict=True)]
            values, own = np.asarray(array), [length for grid in grids for length in grid.shape]
            for element, index in zip(itertools.product(*names), np.ndindex(*own), strict=True):
                found[key[0], *element] = values[..., *index]
        return found

    def batch_axes(self, key: Key) -> list[int]:
        """The batch axes that an array really has."""
        if not ROLES[key[0]].is_input:
            return list(range(len(self.shape)))
        axes = [axis for axis in range(len(self.shape)) if self.arrays[key].shape[axis] != 1]
        # A sweep of one value still names its axis.
        return axes or ([0] if key[0] != "t" and self.shape[:1] == (1,) else [])

    def swept(self, axis: int) -> list[Key]:
        """The numeric inputs that vary along this axis alone."""
        return [key for key in self.having("param", "initial", "span") if self.batch_axes(key) == [axis]]


def title(key: Key) -> str:
    """What an array is called, unless that clashes or does not suit a file."""
    return ROLES[key[0]].name.format(*key[1:])
