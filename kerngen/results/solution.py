"""What solve returns."""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from kerngen.errors import InputError, suggest
from kerngen.inputs.arrays import Array
from kerngen.model.expressions import name_of
from kerngen.results.deferred import loaded
from kerngen.results.formats import convert, dataset, describe, files, table
from kerngen.results.formats.schema import Contents
from kerngen.results.named import MissingName, NamedArrays, elements_of
from kerngen.results.plots.figure import plot
from kerngen.results.record import LogRecord, MomentsRecord, Record
from kerngen.runtime.device_array import DeviceArray
from kerngen.status import Status


class EventLog:
    """One event's firings. ``log["x"]`` is the state just before each logged one, in the shape of `t`."""

    def __init__(self, record: LogRecord) -> None:
        self._record = record

    @property
    def count(self) -> Array:
        """How often it fired, logged or not: shape B."""
        return loaded(self._record.count)

    @property
    def t(self) -> Array:
        """The times of the logged firings: shape B + (k,), padded with NaN."""
        return loaded(self._record.t)

    def __getitem__(self, state: Any) -> Array:
        return NamedArrays(self._record.states, "state")[state]


class Solution:
    """The results of an ensemble with the batch shape B.

    ``sol["x"]`` is a state or observable, with shape B, or B + (T,) with `saveat`; or a summary, with shape
    B. Times never reached, and the end values and summaries of a failed trajectory, are NaN.
    """

    def __init__(self, record: Record) -> None:
        self._record = record

    @property
    def _trajectories(self) -> Record:
        if self._record.moments:
            raise InputError(
                "reduce='moments' keeps no single trajectories: use sol.mean, sol.var and sol.n."
            )
        return self._record

    @property
    def _moments(self) -> MomentsRecord:
        if self._record.moments is None:
            raise InputError("This solution has no moments: pass reduce='moments' to solve.")
        return self._record.moments

    def __getitem__(self, name: Any) -> Array:
        return NamedArrays(self._trajectories.saved | self._record.summaries, "saved value or summary")[name]

    def __contains__(self, name: Any) -> bool:
        return name in NamedArrays(self._record.saved | self._record.summaries, "")

    __iter__ = None  # Python would otherwise try sol[0], sol[1], ...

    @property
    def shape(self) -> tuple[int, ...]:
        """The batch shape B; for moments, without the axis of samples."""
        return self._record.shape

    @property
    def names(self) -> tuple[str, ...]:
        """The saved states and observables, in the order of the last axis of `y`."""
        if moments := self._record.moments:
            return tuple(name for name in moments.mean if name not in moments.summaries)
        return tuple(self._record.saved)

    @cached_property
    def y(self) -> Array:
        """All saved values, with a last axis in the order of `names`."""
        record = self._trajectories
        if record.stacked is not None:
            return record.stacked
        if record.saved:
            return np.stack(list(record.saved.values()), axis=-1)
        return np.empty((*record.shape, *([record.saves] if record.saves else []), 0), record.dtype)

    @cached_property
    def t(self) -> Array:
        """The saved times: (T,) if shared, else B + (T,). Without `saveat`, the end of the span."""
        times = self._record.times
        return np.asarray(times() if callable(times) else times)

    @property
    def status(self) -> Array:
        """How each trajectory ended, as the numbers of `Status`: shape B."""
        return loaded(self._trajectories.status)

    @cached_property
    def ok(self) -> Array:
        """Whether each trajectory reached its end or a terminal event: shape B."""
        return self.status <= int(Status.TERMINATED)

    @property
    def t_end(self) -> Array:
        """Where each trajectory stopped: shape B."""
        return loaded(self._trajectories.t_end)

    @property
    def final(self) -> Mapping[Any, Array]:
        """Each state's last good value, also of a trajectory that failed: shape B.

        Like `y`, it may share its memory with ``sol["x"]``.
        """
        return NamedArrays(self._trajectories.final, "state")

    @property
    def stats(self) -> Mapping[str, Array]:
        """Steps "accepted" and "rejected", and whether it proved "stiff": shape B.

        With no method named, the stiff ones are those that were solved again with Rodas5P. A named explicit
        method looks for stiffness only when it is about to run out of steps.
        """
        return NamedArrays(self._trajectories.stats, "statistic")

    @property
    def events(self) -> Mapping[str, EventLog]:
        """Each event's firings, by its name."""
        return {name: EventLog(log) for name, log in self._trajectories.events.items()}

    @property
    def mean(self) -> Mapping[Any, Array]:
        """With ``reduce="moments"``: the mean of each saved value and summary over the ok samples."""
        return NamedArrays(self._moments.mean, "saved value or summary")

    @property
    def var(self) -> Mapping[Any, Array]:
        """With ``reduce="moments"``: their variance, with ddof = 1."""
        return NamedArrays(self._moments.var, "saved value or summary")

    @property
    def n(self) -> Array:
        """With ``reduce="moments"``: how many of each member's samples were ok."""
        return loaded(self._moments.n)

    @property
    def seed(self) -> int | Array | None:
        """The seed that repeats this run's noise. None without noise."""
        seed = self._record.seed
        return np.asarray(seed) if isinstance(seed, DeviceArray) else seed

    def grad(self, name: Any, by: Any = None) -> Array:
        """The total derivative of ``sol[name]``, or of "t_end", by one of `sensitivities`, in its shape.

        Without `by`, all of them on a last axis. The name of a whole array adds that array's axes.
        """
        directions = self._record.directions
        if not directions:
            raise InputError("This solution has no derivatives: pass sensitivities=[...] to solve.")
        gradients = self._record.gradients
        stacked = NamedArrays(gradients, "saved value or summary")[name]
        if name_of(name) not in gradients:
            # The axes of an array of states came after that of the directions.
            stacked = np.moveaxis(stacked, len(self.shape) + (self._record.saves is not None), -1)
        if by is None:
            return stacked
        wanted = name_of(by)
        if wanted in directions:
            return stacked[..., directions.index(wanted)]
        elements = elements_of(wanted, directions)
        if elements is None:
            raise MissingName(f"{wanted!r} is not among the sensitivities. {suggest(wanted, directions)}")
        return stacked[..., np.vectorize(directions.index)(elements)]

    @cached_property
    def _contents(self) -> Contents:
        return convert.contents_of(self._record)

    def to_xarray(self) -> Any:
        """Everything as an xarray Dataset, with the swept inputs as its dimensions and coordinates."""
        return dataset.to_xarray(self._contents)

    def to_dataframe(self) -> Any:
        """A pandas row for each trajectory and saved time: varied inputs, t, saved values and status."""
        return table.to_dataframe(self._contents)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write ``.npz``, ``.nc`` or ``.zarr`` for `kg.open`, or a table as ``.csv`` or ``.parquet``."""
        files.save_contents(self._contents, path)

    def plot(self, *names: Any, phase: Sequence[Any] | None = None) -> Any:
        """A Matplotlib figure of these values, or of all; with ``phase=("x", "y")``, a phase portrait."""
        pair = None if phase is None else [name_of(name) for name in phase]
        return plot(self._contents, [name_of(name) for name in names], pair)

    def __repr__(self) -> str:
        return f"Solution of {describe.describe(self._contents)}"
