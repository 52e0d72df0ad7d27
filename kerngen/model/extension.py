"""Reads a model's own arguments again, together with further ones."""

import functools
from collections.abc import Mapping
from typing import Any

import sympy as sp
from sympy.core.function import AppliedUndef

from kerngen.errors import ModelError, suggest
from kerngen.model.arguments import (
    element_pairs,
    formulas_in,
    functions_in,
    listed_events,
    mass_matrix,
    nodes_in,
    pairs,
)
from kerngen.model.complexes.declared import listed_names
from kerngen.model.expressions import Loop, is_variable, name_of, parts_of, walk
from kerngen.model.kinetics import REAL_AND_EXPLICIT, driven_states, fluxes, new_species
from kerngen.model.observed import observed_element
from kerngen.model.ranges import Ranges, require_distinct
from kerngen.model.reaction import listed_reactions
from kerngen.model.reader import Reader
from kerngen.model.spelling import respelt
from kerngen.model.verbatim import as_written

Fields = Mapping[str, Any]  # Of a Model.

_MERGED = ("rhs", "algebraic", "params", "observables", "noise")
_ARGUMENTS = (
    *_MERGED,
    "initial",
    "history",
    "events",
    "reactions",
    "mass",
    "time",
    "calculus",
    "complex",
    "name",
)
_DEFINITIONS = {"rhs": "The equation of {!r}", "observables": "The observable {!r}"}
_ROLES = {"rhs": "a state with a derivative", "algebraic": "an algebraic state", "params": "a parameter"}


def extended_fields(old: Fields, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of the Model that has both the `old` fields and `arguments`."""
    for key in sorted(arguments.keys() - set(_ARGUMENTS)):
        raise ModelError(f"extend takes no {key}=. {suggest(key, _ARGUMENTS)}")
    given = {key: value for key, value in arguments.items() if value is not None}
    ranges = Ranges(old.get("_axes"), old["_scope"].bases())
    new = element_pairs(given, ranges) | {"params": pairs(given.get("params"), "params")}
    for key, listed in new.items():
        require_distinct(listed, key)
    names = {key: {name_of(symbol) for symbol, _ in listed} for key, listed in new.items()}
    reactions = listed_reactions(given.get("reactions"))
    species = new_species(reactions, [*old["_scope"].names(), *(n for key in _ROLES for n in names[key])])
    new["rhs"] += [(name, 0) for name in species]
    _check_roles(old, names | {"rhs": names["rhs"].union(species)})
    merged = {key: _merge(old[key], new[key]) for key in _MERGED}
    # The rows of a mass matrix go by position.
    for key in ("algebraic", "observables", *["rhs"] * (old["mass"] is None and "mass" not in given)):
        merged[key] = dict(ranges.in_order(list(merged[key].items())))
    # The new go last, since a whole array's value overrides those of its elements.
    for key in ("initial", "history"):
        merged[key] = {k: v for k, v in old.get(key, {}).items() if name_of(k) not in names[key]} | dict(
            new[key]
        )
    # A state that started from its history starts from the new one.
    for key, formula in old.get("history", {}).items():
        if name_of(key) in names["history"] - names["initial"] and old["initial"].get(key) == formula:
            del merged["initial"][key]
    time = _time(old, given.get("time"))
    for key in _ROLES:
        merged[key] = {_at_time(symbol, time): value for symbol, value in merged[key].items()}
    whole = merged | {
        "events": [*old["events"], *listed_events(given.get("events"))],
        "reactions": reactions,
        "mass": _mass(old, given.get("mass"), len(merged["rhs"])),
        "time": time,
        "calculus": _calculus(old, given.get("calculus", old["calculus"]), names["noise"]),
        "complex": [*old.get("complex", ()), *listed_names(given.get("complex"))]
        if "complex" in {*old, *given}
        else None,
        "name": given.get("name", old["name"]),
    }
    fields = _Reader(old, whole, ranges, names["rhs"]).fields()
    if "complex" in fields and "_aliases" in old:
        raise ModelError("A model that was read from a file is real, and takes no complex names.")
    return fields


def _check_roles(old: Fields, names: Mapping[str, set[str]]) -> None:
    roles = dict.fromkeys(old["observables"], "an observable, which follows from its formula")
    roles |= {name_of(symbol): role for key, role in _ROLES.items() for symbol in old[key]}
    for event in old["events"]:
        if (index := old["_scope"].free_index(event.at or (), "An event")) is not None:
            roles[name_of(index)] = f"the index of the event {event.name!r}"
    for key, role in _ROLES.items():
        for name in sorted(names[key]):
            if roles.get(name, role) != role:
                raise ModelError(f"{key} names {name!r}, but in this model that is {roles[name]}.")


def _merge(old: Mapping[Any, Any], new: list[tuple[Any, Any]]) -> dict[Any, Any]:
    """A name that both have keeps its place and its symbol."""
    keys = {name_of(key): key for key in old}
    return {**old, **{keys.get(name_of(key), key): value for key, value in new}}


def _time(old: Fields, time: Any) -> Any:
    if time is None or name_of(time) == old["time"].name:
        return old["time"]
    if any(node == old["time"] for node in nodes_in(formulas_in(old))):
        raise ModelError(f"time is {time!s:.60}, but the model's formulas use {old['time']}.")
    return time


def _at_time(symbol: Any, time: Any) -> Any:
    """A model that was given no symbol for the time has made up its own."""
    if isinstance(symbol, AppliedUndef) and [*map(name_of, symbol.args)] == [name_of(time)]:
        return symbol.func(time) if isinstance(time, sp.Symbol) else symbol
    return symbol


def _calculus(old: Fields, calculus: Any, noisy: set[str]) -> Any:
    kept = [name for name in map(name_of, old["noise"]) if name not in noisy]
    if noisy and kept and str(calculus).lower() != old["calculus"]:
        raise ModelError(
            f"calculus={calculus!r} would also change the meaning of the noise of {kept[0]!r}, which is "
            f"{old['calculus']!r}. A model has one calculus."
        )
    return calculus


def _mass(old: Fields, given: Any, size: int) -> Any:
    """One that fits only the new equations goes on the diagonal, as the identity does without one."""
    added = size - len(old["rhs"])
    if given is None and (old["mass"] is None or not added):
        return old["mass"]
    block = sp.eye(added) if given is None else mass_matrix(given)
    if block.shape != (added, added) or added == size:
        return block
    return sp.diag(sp.eye(size - added) if old["mass"] is None else old["mass"], block)


class _Reader(Reader):
    """Writes out the observables, and the states' derivatives, where the new formulas use them.

    Each has its new formula if it gets one, except within that formula, where it has the old.
    """

    def __init__(
        self, old: Fields, arguments: Mapping[str, Any], ranges: Ranges, rewritten: set[str]
    ) -> None:
        super().__init__(arguments, ranges)
        self._old, self._rewritten = old, rewritten
        # A new equation adds to the rates of the old reactions, unless it is a file's or builds on the old equation.
        self._whole_equations = set(rewritten if "_aliases" in old else ())
        self._bases, self._observed = self.scope.bases(), self.scope.observable_arrays()
        self._unchanged = {id(formula) for formula in formulas_in(old)}
        self._before = {key: {name_of(k): v for k, v in old[key].items()} for key in _DEFINITIONS}
        self._functions = functions_in([formulas_in(old), self._arguments])
        self._has_mass = arguments["mass"] is not None
        self._formulas = {key: {name_of(k): v for k, v in arguments[key].items()} for key in _DEFINITIONS}
        self._done: dict[tuple[str, str], sp.Basic] = {}
        self._pending: list[tuple[str, str]] = []

    def _definition(self, key: str, name: str) -> sp.Basic:
        """The formula of an observable, or the right-hand side of a state."""
        entry = key, name
        if self._pending[-1:] == [entry] and name in self._before[key]:
            self._whole_equations |= {name} if key == "rhs" else set()
            return self._before[key][name]
        if entry in self._pending:
            circle = " -> ".join(name for _, name in [*self._pending[self._pending.index(entry) :], entry])
            raise ModelError(f"Formulas use each other in a circle: {circle:.300}.")
        if entry not in self._done:
            self._pending.append(entry)
            self._done[entry] = self.expression(self._formulas[key][name], _DEFINITIONS[key].format(name))
            self._pending.pop()
            if key == "rhs" and (self._reactions or self._old.get("reactions")):
                self._done[entry] = self._with_rates(name, self._done[entry])
        return self._done[entry]

    @functools.cached_property
    def _fluxes(self) -> list[dict[str, sp.Expr]]:
        """Of the old reactions where they are needed, and of the new."""
        old = self._old.get("reactions", ()) if self._rewritten else ()
        return [fluxes(reactions, self.scope) for reactions in (old, self.reactions)]

    def _with_rates(self, name: str, slope: sp.Basic) -> sp.Basic:
        old, new = self._fluxes
        lacks_old = name in self._rewritten and name not in self._whole_equations
        for flux in [old] * lacks_old + [new]:
            slope = slope + flux[name] if name in flux else slope
        return slope

    def _reacted(self, rhs: Mapping[sp.Basic, sp.Basic]) -> dict[str, Any]:
        old, own = self._old, self._formulas["rhs"]
        if not (reactions := (*old.get("reactions", ()), *self.reactions)):
            return {}
        if self._complex is not None:
            raise ModelError(REAL_AND_EXPLICIT)
        replaced = old.get("_replaced", frozenset()) - self._rewritten
        replaced |= self._whole_equations.intersection(self._fluxes[0])
        # Without reactions, every term was a state's own.
        kept = old["_driven"] if "_driven" in old else driven_states(old["rhs"].items())
        driven = (kept - self._rewritten) | driven_states((name, own[name]) for name in self._rewritten)
        return {"reactions": reactions, "_driven": driven | replaced, "_replaced": replaced}

    def _lookup(self, name: str) -> sp.Basic:
        if name in self._bases and self.scope.find(name) is None and not self._is_observable(name):
            return self._bases[name]
        known = [*self.scope.names(), *self.scope.observables]
        spelt = name if name in known else respelt(name, known)
        return self._definition("observables", spelt) if self._is_observable(spelt) else super()._lookup(name)

    def _is_observable(self, name: str) -> bool:
        return name in self._formulas["observables"] and self.scope.find(name) is None

    def _written_out(self, formula: sp.Basic) -> sp.Basic:
        if id(formula) in self._unchanged:
            return formula
        new: dict[int, sp.Basic] = {}
        for node, parts in walk([formula], {}, parts_of):
            operands = [new[id(part)] for part in parts]
            new[id(node)] = self._meaning(node, operands)
        return new[id(formula)]

    def _meaning(self, node: sp.Basic, operands: list[sp.Basic]) -> sp.Basic:
        time = self.scope.time
        if isinstance(node, sp.Symbol) and node.name == time.name:
            return node if node == time else time
        is_name = isinstance(node, sp.Symbol) or (isinstance(node, AppliedUndef) and operands == [time])
        if is_name and self._is_observable(node.name):
            return self._definition("observables", node.name)
        if isinstance(node, sp.Indexed) and self._is_observable(name_of(node)):
            return self._definition("observables", name_of(node))
        if isinstance(node, sp.Indexed) and node.base.name in self._observed and not is_variable(node):
            return observed_element(node, self._observed, functools.partial(self._definition, "observables"))
        if isinstance(node, sp.Derivative) and {name_of(v) for v in node.variables} == {time.name}:
            return functools.reduce(self._rate, node.variables, operands[0])
        if all(a is b for a, b in zip(operands, parts_of(node), strict=True)):
            return node
        return as_written(type(node), *operands) if isinstance(node, Loop) else node.func(*operands)

    def _rate(self, formula: sp.Basic, _: sp.Symbol) -> sp.Basic:
        name = name_of(formula) if formula in self.scope.states.values() else ""
        if name not in self._formulas["rhs"] or self._has_mass:
            raise ModelError(
                f"A formula uses the derivative of {formula!s:.60}, which no equation gives. Only states "
                "in rhs have one, in a model without mass."
            )
        return self._definition("rhs", name)

    def equations(self, equations: list[tuple[Any, Any]], what: str) -> dict[sp.Basic, sp.Basic]:
        if what == "equation":
            equations = [(key, self._final("rhs", key)) for key, _ in equations]
        return super().equations(equations, what)

    def observables(self, values: list[tuple[Any, Any]]) -> dict[str, sp.Basic]:
        return super().observables([(key, self._final("observables", key)) for key, _ in values])

    def _final(self, key: str, symbol: Any) -> sp.Basic:
        formula = self._definition(key, name_of(symbol))
        self._unchanged.add(id(formula))
        return formula
