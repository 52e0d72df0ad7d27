"""The result of a fit."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from kerngen.errors import InputError
from kerngen.extras import import_extra
from kerngen.fitting import plots
from kerngen.fitting.estimates import Estimates
from kerngen.fitting.method import Outcome
from kerngen.fitting.objective import Objective
from kerngen.fitting.search import Search
from kerngen.fitting.uncertainty import name_flat, standard_errors
from kerngen.inputs.arrays import Array, by_name
from kerngen.model.expressions import name_of
from kerngen.results.named import NamedArrays
from kerngen.status import Status
from kerngen.wording import MOST_ITEMS, listing

_BESIDE_ESTIMATES = ("loss", "status", "cause", "evaluations", "start")  # In the table of starts.
_MOST_LINES = 1000


class Fit:
    """What `fit` found. Its numbers are scalars, or with ``each=True`` arrays of the batch shape.

    Attributes:
        loss: The lowest loss of all starts.
        seed: The seed that repeats this fit.
    """

    def __init__(self, objective: Objective, estimates: Estimates, search: Search, seed: int) -> None:
        self._objective, self._estimates, self._search, self.seed = objective, estimates, search, seed
        losses = search.loss.reshape(search.members, search.each)
        lowest = np.where(np.isnan(losses), np.inf, losses).argmin(axis=1)
        self._rows = np.arange(search.members) * search.each + lowest
        self._x = np.where(np.isnan(search.loss[self._rows, None]), np.nan, search.x[self._rows])
        self._errors: Array | None = None
        self.loss: Any = search.loss[self._rows].reshape(objective.shape)[()]

    def _named(self, values: Array, absent: float) -> NamedArrays:
        shaped = values.reshape(*self._objective.shape, values.shape[-1])
        return _ByEstimate(self._estimates, shaped, absent)

    @cached_property
    def best(self) -> Mapping[Any, Array]:
        """The estimates of the best start, by name."""
        return self._named(self._x, 0.0)

    @cached_property
    def stderr(self) -> Mapping[Any, Array]:
        """The estimates' standard errors, from the Fisher information. NaN where the data do not determine one."""
        objective = self._objective
        if not objective.likelihood:
            raise InputError(
                "stderr needs a likelihood: a model without noise, and a loss of which every term is a kg.loss, "
                "such as kg.loss.normal(datum, mean, sd). If sd is not known, estimate it too."
            )
        if self._errors is None:
            errors, found = np.full(self._x.shape, np.nan), np.flatnonzero(np.isfinite(np.ravel(self.loss)))
            for members in np.split(found, range(objective.width, len(found), objective.width)):
                errors[members] = standard_errors(
                    objective.matrix(self._x[members], members), objective.options
                )
            self._errors = errors
            name_flat(np.isnan(errors) & np.isfinite(self._x), self._estimates)
        return self._named(self._errors, np.nan)

    @cached_property
    def starts(self) -> Any:
        """A data frame of every start's end, best first: its loss, its estimates, and how it ended."""
        pandas, search = import_extra("pandas", "tables", "The table of starts"), self._search
        order = np.argsort(search.loss.reshape(search.members, search.each), axis=1, kind="stable")
        rows = (order + search.each * np.arange(search.members)[:, None]).ravel()
        outcomes = np.array([outcome.name.lower() for outcome in Outcome], object)[search.outcome[rows]]
        causes = np.array(["LOSS_NOT_FINITE"] * 2 + [status.name for status in Status][2:], object)
        own = {
            "status": outcomes,
            "cause": np.where(outcomes == "failed", causes[search.status[rows]], ""),
            "evaluations": search.evaluations[rows],
            "start": rows % search.each,
        }
        columns = dict(zip(self._estimates.names, search.x[rows].T, strict=True))
        member = {"member": rows // search.each} if self._objective.shape else {}

        def clear(found: dict[str, Array]) -> dict[str, Array]:
            return {f"{name}_" if name in columns else name: values for name, values in found.items()}

        return pandas.DataFrame(clear(member | {"loss": search.loss[rows]}) | columns | clear(own))

    def plot(self, member: Any = None, ax: Any = None) -> Any:
        """A figure of the sorted losses, and of the best fit over the data.

        With ``each=True``, `member` is the index of the one to show; default: the first. `ax` are axes to draw into.
        """
        shape, search = self._objective.shape, self._search
        try:
            flat = int(np.arange(search.members).reshape(shape)[member]) if member is not None else 0
        except (IndexError, TypeError):
            raise InputError(
                f"member must be the index of one fit in the shape {shape}, not {member!r}."
            ) from None
        losses = search.loss.reshape(search.members, search.each)[flat]
        panels = self._objective.panels(self._x[flat], flat) if np.isfinite(self._x[flat]).all() else []
        if shape and search.each == 1:
            return plots.figure(search.loss, "member", panels, ax)
        return plots.figure(losses, "start", panels, ax)

    def __repr__(self) -> str:
        search, names = self._search, self._estimates.names
        counts = np.bincount(search.outcome, minlength=len(Outcome))
        ends = ", ".join(f"{n:,} {Outcome(k).name.lower()}" for k, n in enumerate(counts) if n)
        if self._objective.shape:
            found = f"{listing(names)} for each of shape {self._objective.shape}"
        else:
            values = listing(zip(names, self._x[0], strict=True), lambda pair: f"{pair[0]}={pair[1]:.4g}")
            found = f"loss {self.loss:.6g} at {values}"
        return f"<Fit: {found}; starts: {ends}>"


def as_starts(given: Any, estimates: Estimates, shape: tuple[int, ...]) -> Any:
    """An earlier fit's `best`, or rows of its `starts`, as starts by name. Anything else stays as it is."""
    if isinstance(given, _ByEstimate):
        return given.one_each(shape)
    return estimate_columns(given, estimates.names) if hasattr(given, "columns") else given


def estimate_columns(table: Any, names: Sequence[str]) -> dict[str, Any]:
    """Without the columns that a fit's `starts` has beside the estimates."""
    beside = {f"{name}_" if name in names else name for name in _BESIDE_ESTIMATES}
    return {name: column for name, column in by_name(table, "starts").items() if name not in beside}


class _ByEstimate(NamedArrays):
    """Lists whole arrays, so that it can be passed as `params` or `starts`, but knows their elements too."""

    def __init__(self, estimates: Estimates, values: Array, absent: float) -> None:
        super().__init__(estimates.named(values, absent), "estimate")
        self._estimates, self._names, self._values = estimates, estimates.names, values

    def one_each(self, shape: tuple[int, ...]) -> Mapping[Any, Array]:
        """With an axis of one start, if these are the members of that shape."""
        return self._estimates.named(self._values[..., None, :]) if self._values.shape[:-1] == shape else self

    def __getitem__(self, key: Any) -> Array:
        name = name_of(key)
        return (
            self._values[..., self._names.index(name)][()]
            if name in self._names
            else super().__getitem__(key)
        )

    def __repr__(self) -> str:
        if self._values.ndim > 1:
            return super().__repr__()
        pairs = zip(self._names, self._values, strict=True)
        return f"<{listing(pairs, lambda pair: f'{pair[0]}={pair[1]:.6g}')}>"

    def __str__(self) -> str:
        """A line for each estimate, if the repr would leave some out."""
        if self._values.ndim > 1 or not MOST_ITEMS < len(self._names) <= _MOST_LINES:
            return repr(self)
        width = max(map(len, self._names))
        return "\n".join(f"{n:<{width}}  {v:.6g}" for n, v in zip(self._names, self._values, strict=True))
