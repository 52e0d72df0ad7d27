"""The forms that Model's arguments may take, and the formulas within them. No name is resolved here."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import sympy as sp

from kerngen.errors import ModelError
from kerngen.model.arrays import Matrix
from kerngen.model.calls import Call
from kerngen.model.event import Event
from kerngen.model.expressions import parts_of, walk
from kerngen.model.matrices import Entries, is_sparse, sparse_entries
from kerngen.model.ranges import Pairs, Ranges
from kerngen.model.reaction import Reaction

MAX_STATES = 10_000
# The arguments whose keys may be ranges, and whether they define an array.
RANGED = {
    "rhs": True,
    "algebraic": True,
    "observables": True,
    "initial": False,
    "noise": False,
    "history": False,
}


def pairs(argument: Any, what: str) -> Pairs:
    if argument is None:
        return []
    if not isinstance(argument, Mapping):
        raise ModelError(f"{what} must be a dict, not a {type(argument).__name__}.")
    return list(argument.items())


def equation_pairs(rhs: Any) -> Pairs:
    if rhs is None or isinstance(rhs, Mapping):
        return pairs(rhs, "rhs")
    try:
        states, slopes = (list(part) for part in rhs)
    except (TypeError, ValueError):
        raise ModelError("rhs must be {state: derivative} or a pair (states, derivatives).") from None
    if len(states) != len(slopes):
        raise ModelError(f"rhs has {len(states)} states but {len(slopes)} expressions.")
    return list(zip(states, slopes, strict=True))


def element_pairs(arguments: Mapping[str, Any], ranges: Ranges) -> dict[str, Pairs]:
    """The arguments in `RANGED`, with a pair for each element."""
    given = {key: pairs(arguments.get(key), key) for key in RANGED if key != "rhs"}
    given["rhs"] = equation_pairs(arguments.get("rhs", {}))
    return {key: ranges.expanded(given[key], key, defines) for key, defines in RANGED.items()}


def listed_events(events: Any) -> list[Event]:
    listed = [events] if isinstance(events, Event) else events or []
    if not isinstance(listed, list | tuple) or not all(isinstance(event, Event) for event in listed):
        raise ModelError("events must be a list of kg.Event.")
    return list(listed)


def mass_matrix(matrix: Any) -> sp.ImmutableMatrix:
    try:
        return sp.ImmutableMatrix(matrix.toarray() if hasattr(matrix, "toarray") else np.array(matrix))
    except (TypeError, ValueError, NotImplementedError):
        raise ModelError("mass must be a square matrix of numbers.") from None


def mass_entries(mass: sp.ImmutableMatrix | None) -> dict[tuple[int, int], sp.Expr]:
    """Without the 0.0 that SymPy keeps as an entry, which would seem to tie two states together."""
    return {} if mass is None else {at: entry for at, entry in mass.todok().items() if not entry.is_zero}


def flatten(value: Any) -> Iterator[Any]:
    if isinstance(value, Mapping):
        value = list(value.items())
    if isinstance(value, Event):
        value = [value.when, value.at, value.every, value.times, value.set, value.delay, value.priority]
    if isinstance(value, Reaction):
        value = [value.k, value.rate]
    if isinstance(value, list | tuple | sp.MatrixBase):
        for item in value:
            yield from flatten(item)
    else:
        yield value


def formulas_in(fields: Mapping[str, Any]) -> list[sp.Basic]:
    """All SymPy objects among a Model's fields."""
    keys = "rhs", "algebraic", "params", "initial", "observables", "noise", "events", "reactions", "history"
    holders = [fields.get(key) for key in keys]
    return [value for value in flatten(holders) if isinstance(value, sp.Basic)]


def nodes_in(arguments: Any) -> Iterator[sp.Basic]:
    """Each part of each SymPy object among them, once."""
    roots = (value for value in flatten(arguments) if isinstance(value, sp.Basic))
    return (node for node, _ in walk(roots, {}, parts_of))


def functions_in(arguments: Any) -> list[type[Call]]:
    """The C functions that SymPy objects bring along, so that text can call them."""
    return list(dict.fromkeys(type(node) for node in nodes_in(arguments) if isinstance(node, Call)))


def has_axes(default: Any) -> bool:
    return isinstance(default, list | tuple) or np.ndim(default) > 0


def read_default(name: str, default: Any, indexed: bool, dtype: type) -> Any:
    if default is None or (indexed and isinstance(default, Entries)):
        return default
    try:
        if isinstance(default, str):
            raise TypeError
        if indexed and is_sparse(default) and default.ndim == 2:
            return sparse_entries(default)
        value: Any = np.array(default.tolist() if isinstance(default, sp.MatrixBase) else default, dtype)
    except (TypeError, ValueError):
        value = None
    except OverflowError:
        raise ModelError(f"The default of {name!r} is too large for float64.") from None
    if value is None or value.ndim not in ((1, 2) if indexed else (0,)) or (not indexed and np.isnan(value)):
        kind = "a list of numbers, a matrix of them," if indexed else "a number"
        raise ModelError(f"The default of {name!r} must be {kind} or None. Sweeps go to solve().")
    if value.ndim == 2:
        return Entries(Matrix((len(value), value.shape[1])), value.ravel())
    return tuple(value.tolist()) if indexed else value.item()
