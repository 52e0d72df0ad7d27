"""What solve returns."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from kerngen.errors import InputError
from kerngen.inputs.arrays import Array
from kerngen.kernel.spec import LOSS
from kerngen.model.expressions import name_of
from kerngen.results.complexes import paired
from kerngen.results.contents import WHOLE_SEED, Contents
from kerngen.results.deferred import loaded
from kerngen.results.endings import ended_by
from kerngen.results.events import EventLog, event_logs
from kerngen.results.formats import dataset, describe, files, table
from kerngen.results.fresh import Fresh
from kerngen.results.gradients import Gradients
from kerngen.results.grids import grids_in
from kerngen.results.member import member
from kerngen.results.named import FinalStates, NamedArrays
from kerngen.results.parameters import parameters
from kerngen.results.plots.figure import plot
from kerngen.status import Status


class Solution:
    """The results of an ensemble with the batch shape B.

    ``sol["x"]`` is a state or observable, with shape B, or B + (T,) with `saveat`; or a summary, with shape
    B. Times never reached, and the end values and summaries of a failed trajectory, are NaN.
    """

    _fresh: Fresh | None = None

    def __init__(self, contents: Contents | Fresh) -> None:
        if isinstance(contents, Fresh):
            self._fresh = contents
        else:
            self._contents = contents

    @cached_property
    def _contents(self) -> Contents:
        assert self._fresh is not None
        return self._fresh.contents()

    @cached_property
    def _paired(self) -> Contents:
        return paired(self._contents)

    def __getstate__(self) -> dict[str, Any]:
        return {"_contents": self._contents}

    @property
    def _is_reduced(self) -> bool:
        return ("n",) in self._contents.arrays

    @property
    def _trajectories(self) -> Contents:
        if self._is_reduced:
            raise InputError(
                "reduce='moments' keeps no single trajectories: use sol.mean, sol.var and sol.n."
            )
        return self._paired

    @property
    def _moments(self) -> Contents:
        if not self._is_reduced:
            raise InputError("This solution has no moments: pass reduce='moments' to solve.")
        return self._paired

    def _moment(self, moment: str) -> NamedArrays:
        named = self._moments.named
        return self._saved(named(f"value_{moment}") | named(f"summary_{moment}"))

    def _saved(self, arrays: Mapping[str, Any]) -> NamedArrays:
        return NamedArrays(arrays, "saved value or summary", grids=grids_in(self._paired.facts, "saved"))

    @cached_property
    def _values(self) -> NamedArrays:
        # A complex value's parts go by their own names too.
        arrays = self._contents.arrays | self._trajectories.arrays
        values = {key[1]: array for key, array in arrays.items() if key[0] in ("value", "summary")}
        return self._saved(values)

    def __getitem__(self, name: Any) -> Array:
        """A saved state, an observable or a summary, by its name or its symbol."""
        found = self._fresh.saved(name) if self._fresh else None
        return self._values[name] if found is None else found

    def __contains__(self, name: Any) -> bool:
        """Whether ``sol[name]`` exists."""
        return not self._is_reduced and name in self._values

    __iter__ = None  # Python would otherwise try sol[0], sol[1], ...

    @property
    def shape(self) -> tuple[int, ...]:
        """The batch shape B; for moments, without the axis of samples."""
        return (self._fresh or self._contents).shape

    @property
    def names(self) -> tuple[str, ...]:
        """The saved states and observables, in the order of the last axis of `y`."""
        stored = self._contents.named("value_mean" if self._is_reduced else "value")
        return tuple(self._paired.facts.get("names", stored))

    @cached_property
    def y(self) -> Array:
        """All saved values, with a last axis in the order of `names`."""
        if self._fresh and (found := self._fresh.all_saved()) is not None:
            return found
        contents = self._trajectories
        if ("value",) in contents.views:
            return loaded(contents.views["value",])
        if self.names:
            return np.stack([self._values[name] for name in self.names], axis=-1)
        saves = contents.arrays["t",].shape[-1:] if contents.timed else ()
        return np.empty((*contents.shape, *saves, 0), contents.facts["dtype"])

    @cached_property
    def t(self) -> Array:
        """The saved times: (T,) if shared, else B + (T,). Without `saveat`, the end of the span."""
        contents = self._contents
        if not contents.facts["own_times"]:
            return np.ravel(contents.arrays["t",]) if contents.timed else np.array(contents.facts["end"])
        times = np.asarray(contents.arrays[("t",) if contents.timed else ("span", "end")])
        return np.broadcast_to(times, (*contents.shape, *times.shape[len(contents.shape) :]))

    @property
    def status(self) -> Array:
        """How each trajectory ended, as the numbers of `Status`: shape B."""
        found = self._fresh.status() if self._fresh else None
        return loaded(self._trajectories.arrays["status",]) if found is None else found

    @cached_property
    def ok(self) -> Array:
        """Whether each trajectory reached its end or a terminal event: shape B."""
        return self.status <= int(Status.TERMINATED)

    @cached_property
    def ended_by(self) -> Array:
        """The name of the terminal event that ended each trajectory, or "": shape B.

        Of several at one instant, it is the first in the model's list.
        """
        return ended_by(self._trajectories)

    @cached_property
    def params(self) -> Mapping[Any, Array]:
        """Each parameter's values at the start, read-only: shape B, then any axes of its own."""
        return parameters(self._contents)

    @property
    def loss(self) -> Array:
        """The sum of the `loss` over the saved times: shape B. It is NaN where the trajectory failed."""
        if self._fresh and (found := self._fresh.loss()) is not None:
            return found
        if ("summary", LOSS) not in self._trajectories.arrays:
            raise InputError("This solution has no loss: pass loss= to solve.")
        return self._values[LOSS]

    @property
    def t_end(self) -> Array:
        """Where each trajectory stopped: shape B."""
        return loaded(self._trajectories.arrays["t_end",])

    @property
    def final(self) -> Mapping[Any, Array]:
        """Each state's last good value, also of a trajectory that failed: shape B.

        Like `y`, it may share its memory with ``sol["x"]``. As the `initial` of a solve with as many
        `samples`, it starts each path from its own end. `Solver.start` carries on more than the states.
        """
        return FinalStates(self._trajectories)

    @property
    def stats(self) -> Mapping[str, Array]:
        """Steps "accepted" and "rejected", and whether it proved "stiff" or is "doubtful": shape B.

        With no method named, the stiff ones were solved again with Rodas5P or BDF. A named explicit method looks
        for stiffness only when it is about to run out of steps. The doubtful ones are `ok`, but may be wrong; the
        solve's warning says why.
        """
        return NamedArrays(self._trajectories.named("stats"), "statistic")

    @property
    def events(self) -> Mapping[str, EventLog]:
        """Each event's firings, by its name."""
        return event_logs(self._trajectories)

    @property
    def mean(self) -> Mapping[Any, Array]:
        """With ``reduce="moments"``: the mean of each saved value and summary over the ok samples."""
        return self._moment("mean")

    @property
    def var(self) -> Mapping[Any, Array]:
        """With ``reduce="moments"``: the variance of each saved value and summary, with ddof = 1."""
        return self._moment("var")

    @property
    def n(self) -> Array:
        """With ``reduce="moments"``: how many of each member's samples were ok."""
        return loaded(self._moments.arrays["n",])

    @property
    def seed(self) -> int | Array | None:
        """The seed that repeats this run's noise. None without noise."""
        contents = self._contents
        if WHOLE_SEED in contents.facts:
            raise InputError(
                "No seed repeats the noise of this part alone, since noise follows each trajectory's place in the "
                "batch. Repeat the whole run with its seed, and take the part again."
            )
        if ("seed",) in contents.views:
            return np.asarray(contents.views["seed",])
        if ("seed",) in contents.arrays:
            seeds = np.asarray(contents.arrays["seed",])
            return seeds[..., 0] if contents.sampled else seeds
        seed: int | None = contents.facts["seed"]
        return seed

    def grad(self, name: Any, by: Any = None) -> Array:
        """The total derivative of ``sol[name]``, or of "t_end" or "loss", by one of `sensitivities`, in its shape.

        Without `by`, all of them on a last axis. The name of a whole array adds that array's axes. By a
        matrix, it is NaN for the entries that are outside its sparse pattern or not among `sensitivities`.
        A complex parameter "g" has two derivatives, by "g.re" and by "g.im".
        """
        by = None if by is None else name_of(by)
        found = self._fresh.loss_gradient(by) if self._fresh and name_of(name) == LOSS else None
        return self._gradients.of(name, by) if found is None else found

    @cached_property
    def _gradients(self) -> Gradients:
        parts, wholes = self._contents, self._paired
        return Gradients(
            replace(wholes, arrays=parts.arrays | wholes.arrays, views=parts.views | wholes.views)
        )

    def member(self, index: Any) -> "Solution":
        """The Solution of part of the batch, by any NumPy index or mask into the shape B.

        As in NumPy, integers and slices share the memory, and masks and lists copy. What is on a GPU or on disk
        stays there.
        """
        return Solution(member(self._contents, index))

    def to_xarray(self) -> Any:
        """Everything as an xarray Dataset, with the swept inputs as its dimensions and coordinates."""
        return dataset.to_xarray(self._paired)

    def to_dataframe(self, *, events: bool = False) -> Any:
        """A pandas row for each trajectory and saved time: varied inputs, t, saved values and status.

        `events` adds "ended_by", and for an event "hit" its "hit_count" and logged times "hit_t[0]", ...
        """
        return table.to_dataframe(self._paired, events)

    def save(self, path: str | os.PathLike[str], *, events: bool = False) -> None:
        """Write ``.npz``, ``.nc`` or ``.zarr`` for `kg.open`, or a table as ``.csv`` or ``.parquet``.

        `events` adds to a table what it adds to `to_dataframe`. The other formats always hold the events.
        """
        files.save_contents(self._contents, path, events)

    def plot(self, *names: Any, phase: Sequence[Any] | None = None, ax: Any = None) -> Any:
        """A Matplotlib figure of these values, or of all; with ``phase=("x", "y")``, a phase portrait.

        An event's name draws its count, and "ended_by" the outcomes. `ax` is one Axes to draw everything
        into, or one for each panel.
        """
        pair = None if phase is None else [name_of(name) for name in phase]
        return plot(self._contents, [name_of(name) for name in names], pair, ax)

    def __repr__(self) -> str:
        try:
            return f"Solution of {describe.describe(self._contents)}"
        except InputError as error:
            return f"Solution of {describe.heading(self._contents)}\n  {error}"
