"""What a fit estimates: names, bounds and scales, and the points that it starts from."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kerngen.errors import InputError, suggest
from kerngen.inputs.arrays import Array, broadcasts_to, by_name, numbers
from kerngen.inputs.options import count
from kerngen.runtime.host import host_memory


@dataclass(frozen=True)
class Whole:
    """An estimated array. Its elements are the estimates `columns`, and lie at the flat `places` of its `shape`."""

    shape: tuple[int, ...]
    columns: Array
    places: Array


@dataclass(frozen=True)
class Estimates:
    """P numbers. All values are linear, and each array has shape (P,)."""

    names: Sequence[str]
    low: Array  # -inf for none.
    high: Array
    log: Array  # Whether it is searched on the scale of its logarithm.
    default: Array  # NaN for none. Where members are fits of their own, it may have shape (members, P).
    wholes: Mapping[str, Whole] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, low, high, log in zip(self.names, self.low, self.high, self.log, strict=True):
            if not low < high:
                remedy = " To fix a value, do not estimate it." * bool(low == high)
                raise InputError(f"The bounds of {name!r} must rise, and are ({low:g}, {high:g}).{remedy}")
            if log and (-math.inf < low < 0 or high <= 0):
                raise InputError(
                    f"The estimate {name!r} cannot have the log scale within ({low:g}, {high:g}). "
                    "Give it positive bounds, or the linear scale."
                )

    def scaled(self, x: Array) -> Array:
        """From linear values to the scales of the search."""
        with np.errstate(divide="ignore"):
            return np.where(self.log, np.log(np.maximum(x, 0)), x)

    def linear(self, u: Array) -> Array:
        """The way back. What lies on a bound gets the bound's own digits."""
        with np.errstate(over="ignore"):
            x = np.where(self.log, np.exp(u), u)
        np.copyto(x, self.low, where=(u <= self.scaled(self.low)) & np.isfinite(self.low))
        np.copyto(x, self.high, where=u >= self.scaled(self.high))
        return np.clip(x, self.low, self.high, out=x)

    def typical(self, starts: Array, members: Array) -> Array:
        """The size of each estimate. A start can be near 0 by chance, and so is no guide alone."""
        default, width = np.atleast_2d(self.default), self.high - self.low
        default = np.nan_to_num(abs(default), posinf=0)[members % len(default)]
        sizes, usual = np.maximum(abs(starts), default), np.minimum(width / 4, 1)
        for whole in self.wholes.values():
            own = sizes[:, whole.columns]
            sizes[:, whole.columns] = np.maximum(own, np.median(own, axis=1, keepdims=True))
        unknown = (sizes == 0) | ((default == 0) & (sizes > 1e-4 * usual))
        found: Array = np.minimum(np.where(unknown, np.maximum(sizes, usual), sizes), width)
        return found

    def part(self, name: str, what: str) -> Whole:
        """The estimates that the option `what` means by a name."""
        if name in self.wholes:
            return self.wholes[name]
        if name not in self.names:
            hint = suggest(name, [*self.wholes, *self.names])
            raise InputError(f"{what} names {name!r}, which is not estimated. {hint}")
        return Whole((), np.array([self.names.index(name)]), np.zeros(1, int))

    def named(self, values: Array, absent: float = 0.0) -> dict[str, Array]:
        """From a last axis of estimates to an array for each name. A sparse matrix's other entries are `absent`."""
        found, wholes = {}, {int(k): name for name, whole in self.wholes.items() for k in whole.columns}
        for k, name in enumerate(self.names):
            if k not in wholes:
                found[name] = values[..., k][()]
            elif wholes[k] not in found:
                whole = self.wholes[wholes[k]]
                flat = np.full((*values.shape[:-1], math.prod(whole.shape)), absent)
                flat[..., whole.places] = values[..., whole.columns]
                found[wholes[k]] = flat.reshape(values.shape[:-1] + whole.shape)
        return found

    def starts(self, given: Any, seed: int, shape: tuple[int, ...] = ()) -> Array:
        """Shape (members, S, P), or (1, S, P) if all members share them. `given` is a count or {name: array}."""
        if not (isinstance(given, Mapping) or hasattr(given, "columns")):
            if np.ndim(given):
                raise InputError("starts must be a count, or values by name, as in {'k': [0.1, 1, 10]}.")
            return self._drawn(count(given, "starts"), seed, np.ones(len(self.names), bool))
        parts = [self._given(name, values, shape) for name, values in by_name(given, "starts").items()]
        counts = {values.shape[1] for _, values in parts}
        if len(counts - {1}) > 1 or not counts or 0 in counts:
            raise InputError(
                f"starts must give each name as many values, 1 or more, not {sorted(counts) or 'none'}."
            )
        wanted = np.ones(len(self.names), bool)
        for columns, _ in parts:
            wanted[columns] = False
        drawn = self._drawn(max(counts), seed, wanted)
        rows = max(len(drawn), *(len(values) for _, values in parts))
        found = np.broadcast_to(drawn, (rows, *drawn.shape[1:])).copy()
        for columns, values in parts:
            found[..., columns] = values
        inside = np.isfinite(found) & (self.low <= found) & (found <= self.high) & ~(self.log & (found <= 0))
        for *at, k in np.argwhere(~inside)[:1]:
            raise InputError(
                f"starts gives {self.names[k]!r} the value {found[*at, k]:g}, which is not "
                f"{'positive and ' * bool(self.log[k])}within its bounds ({self.low[k]:g}, {self.high[k]:g})."
            )
        return found

    def _given(self, name: str, given: Any, shape: tuple[int, ...]) -> tuple[Array, Array]:
        """The columns of a name, and their starts."""
        part, values = self.part(name, "starts"), np.asarray(numbers(given, f"starts of {name!r}", "float64"))
        lead = values.shape[: max(values.ndim - len(part.shape), 0)]
        if (values.ndim and values.shape[len(lead) :] != part.shape) or not broadcasts_to(lead[:-1], shape):
            wanted = ", ".join(map(str, [*shape, "starts", *part.shape]))
            raise InputError(f"starts of {name!r} has shape {values.shape}, which does not fit ({wanted}).")
        members = shape if len(lead) > 1 else ()
        values = np.broadcast_to(values, (*members, *(lead[-1:] or (1,)), *part.shape))
        flat = values.reshape(math.prod(members), values.shape[len(members)], math.prod(part.shape))
        return part.columns, flat[..., part.places]

    def _drawn(self, starts: int, seed: int, wanted: Array) -> Array:
        """Uniform between two bounds, and else about the default. More starts only add to these."""
        low, high = self.scaled(self.low), self.scaled(self.high)
        free, default = wanted & ~np.isfinite(high - low), np.atleast_2d(self.default)
        for k in np.flatnonzero(free & ~(np.isfinite(default) & ~(self.log & (default <= 0))).all(0))[:1]:
            raise InputError(
                f"The estimate {self.names[k]!r} lacks a bound, and has no {'positive ' * bool(self.log[k])}default "
                "to start from. Give it both bounds, a default, or starts."
            )
        if 64 * starts * len(low) * len(default) > host_memory():
            raise InputError(f"{starts:,} starts do not fit in memory. Use fewer.")
        evenly, normally = np.random.default_rng(seed).spawn(2)
        scatter = normally.standard_normal((starts, len(low)))
        scatter[0] = 0
        with np.errstate(invalid="ignore"):
            u = (low + (high - low) * evenly.random(scatter.shape))[None]
            if free.any():
                centre = np.clip(self.scaled(default), low, high)[:, None]
                about = centre + scatter * np.where(self.log | (centre == 0), 1, abs(centre))
                # Reflected at the one bound that there may be.
                about = np.where(
                    about < low, 2 * low - about, np.where(about > high, 2 * high - about, about)
                )
                u = np.where(free, about, u)
        return self.linear(u)
