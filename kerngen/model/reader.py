"""Turns the many forms of Model's arguments into one checked form."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import sympy as sp
from sympy.core.function import AppliedUndef

from kerngen.errors import ModelError, suggest
from kerngen.model.arguments import (
    MAX_STATES,
    element_pairs,
    flatten,
    formulas_in,
    functions_in,
    has_axes,
    listed_events,
    mass_matrix,
    nodes_in,
    pairs,
    read_default,
)
from kerngen.model.calls import Call
from kerngen.model.complexes.declared import complete_names, given_names
from kerngen.model.complexes.names import stem as stem_of
from kerngen.model.event import Event
from kerngen.model.expressions import as_expression, is_condition, is_variable, name_of
from kerngen.model.kinetics import REAL_AND_EXPLICIT, driven_states, fluxes, new_species, read_reactions
from kerngen.model.matrices import matrix_of
from kerngen.model.parse import parse
from kerngen.model.ranged_events import expanded_events
from kerngen.model.ranges import Pairs, Ranges, Share, split_name
from kerngen.model.reaction import Reaction, listed_reactions
from kerngen.model.scope import Scope, symbols_by_name
from kerngen.model.size import check_size
from kerngen.model.spelling import respelt
from kerngen.model.survey import Survey


class Reader:
    """Reads one model's arguments, declaring its names as it goes."""

    def __init__(self, arguments: Mapping[str, Any], ranges: Ranges | None = None) -> None:
        name, calculus = arguments["name"], arguments["calculus"]
        if not isinstance(name, str) or not name:
            raise ModelError(f"name must be some text, not {name!r}.")
        if str(calculus).lower() not in ("ito", "stratonovich"):
            raise ModelError(f"calculus must be 'ito' or 'stratonovich', not {calculus!r}.")
        self._whole, self._ranges = arguments, ranges or Ranges()
        self._given = element_pairs(arguments, self._ranges)
        self._given["params"] = pairs(arguments["params"], "params")
        self._slopes, self._complex = self._given["rhs"], given_names(arguments)
        self._reactions = listed_reactions(arguments.get("reactions"))
        declared = (key for what in ("rhs", "algebraic", "params") for key, _ in self._given[what])
        self._slopes += [(name, 0) for name in new_species(self._reactions, declared)]
        equations = self._slopes + self._given["algebraic"]
        if not (equations or arguments["observables"]):
            raise ModelError("rhs is empty: a model needs a state, or at least an observable.")
        others = [arguments[key] for key in ("initial", "observables", "noise", "events")]
        others += [arguments.get("history"), *self._ranges.formulas, *self._reactions]
        states = [state for state, _ in equations]
        self._declare(states, self._given["params"], arguments["time"], [equations, *others])
        self.scope.observables = [name_of(key) for key, _ in self._given["observables"]]
        self._compound = self.scope.has_compound_names()
        self._ranges.require_whole(self.scope.states, "equation")
        self._ranges.require_whole(self.scope.observables, "formula")

    def fields(self) -> dict[str, Any]:
        """The attributes of the Model."""
        arguments = self._whole
        fields: dict[str, Any] = {
            "name": arguments["name"],
            "time": self.scope.time,
            "states": tuple(self.scope.states.values()),
            "rhs": self.equations(self._slopes, "equation"),
            "algebraic": self.equations(self._given["algebraic"], "constraint"),
            "initial": self.initial(self._given["initial"]),
            "params": self.defaults,
            "observables": self.observables(self._given["observables"]),
            "mass": self.mass(arguments["mass"], len(self._slopes)),
            "calculus": arguments["calculus"].lower(),
            "events": self.events(arguments["events"]),
            "_scope": self.scope,
        }
        fields["noise"] = self.noise(self._given["noise"], fields["algebraic"])
        if fields["noise"] and (fields["algebraic"] or fields["mass"] is not None):
            raise ModelError("noise cannot be combined with algebraic or mass: no method here solves both.")
        fields |= self._reacted(fields["rhs"])
        if history := self.initial(self._given["history"], "history", "The history"):
            fields |= {"history": history, "initial": history | fields["initial"]}
        self.scope.close_shapes()
        if self._complex is not None:
            complete_names(self.scope, fields["initial"])
            fields["complex"] = tuple(sorted(self._complex))
        if self._ranges.formulas:
            check_size(formulas_in(fields))
        return fields | {"_axes": self._ranges.axes, "_matrices": dict(self.scope.matrices)}

    @functools.cached_property
    def reactions(self) -> tuple[Reaction, ...]:
        if self._reactions and (self._complex is not None or self._whole["mass"] is not None):
            raise ModelError(REAL_AND_EXPLICIT)
        slopes = {name_of(key) for key, _ in self._slopes}
        return read_reactions(self._reactions, self.expression, self.scope, slopes)

    def _reacted(self, rhs: Mapping[sp.Basic, sp.Basic]) -> dict[str, Any]:
        """The fields that reactions add or change."""
        if not self.reactions:
            return {}
        added = fluxes(self.reactions, self.scope)
        return {
            "rhs": {state: slope + added.get(name_of(state), 0) for state, slope in rhs.items()},
            "reactions": self.reactions,
            "_driven": driven_states(rhs.items()),
        }

    def _declare(self, states: list[Any], params: Pairs, time: Any, everything: list[Any]) -> None:
        if len(states) > MAX_STATES:
            raise ModelError(f"The model has {len(states):,} states; the limit is {MAX_STATES:,}.")
        self._survey = Survey(self._complex is not None)
        self._arguments = [states, params, everything]
        check_size(flatten(everything))
        # Its initial value may yet make a state complex.
        symbols = [self._symbol(state, real=self._complex is None) for state in states]
        keys = [self._symbol(key, has_axes(default), not self._is_complex(key)) for key, default in params]
        self.scope = Scope(self._time(time, symbols, keys), complex=self._complex)
        for state in symbols:
            if not is_variable(state) or (
                isinstance(state, AppliedUndef) and state.args != (self.scope.time,)
            ):
                raise ModelError(
                    f"{state!s:.60} cannot be a state: use a symbol, a function of {self.scope.time}, or an "
                    "element such as u[3]. For higher derivatives use Model.from_equations."
                )
            self.scope.declare(state, self.scope.states)
        self.defaults = {
            key: self._parameter(key, value) for key, (_, value) in zip(keys, params, strict=True)
        }

    @functools.cached_property
    def _known(self) -> dict[str, sp.Basic]:
        return symbols_by_name(flatten(self._arguments))

    @functools.cached_property
    def _functions(self) -> list[type[Call]]:
        return functions_in(self._arguments)

    def _is_complex(self, key: Any) -> bool:
        return self._complex is not None and stem_of(name_of(key)) in self._complex

    def _symbol(self, key: Any, array: bool = False, real: bool = True) -> Any:
        if not isinstance(key, str):
            return key
        made = sp.IndexedBase(key) if array else sp.Symbol(key, real=True) if real else sp.Symbol(key)
        return self._known.setdefault(key, made)

    def _time(self, time: Any, states: list[Any], params: list[Any]) -> sp.Symbol:
        if time is None:
            arguments = [state.args[0] for state in states if isinstance(state, AppliedUndef) and state.args]
            taken = "t" in map(name_of, states + params)
            time = arguments[0] if arguments else sp.Dummy("_time") if taken else "t"
        time = self._symbol(time)
        if not isinstance(time, sp.Symbol):
            raise ModelError(f"time must be a symbol, not {time!s:.60}.")
        return time

    def _parameter(self, key: Any, default: Any) -> Any:
        indexed = isinstance(key, sp.IndexedBase)
        if not (indexed or is_variable(key)):
            raise ModelError(f"{key!s:.60} cannot be a parameter: use a symbol or an IndexedBase.")
        self.scope.declare(key, self.scope.arrays if indexed else self.scope.params)
        value = read_default(name_of(key), default, indexed, complex if self._is_complex(key) else float)
        if indexed and (matrix := matrix_of(key, value)) is not None:
            self.scope.matrices[key.name] = matrix
        elif indexed and value is None:
            self.scope.open_shapes[key.name] = ()
        return value

    def _lookup(self, name: str) -> sp.Basic:
        symbol = self.scope.find(name)
        if symbol is None and name not in self.scope.observables:
            symbol = self.scope.find(respelt(name, self.scope.names()))
        if symbol is not None:
            return symbol
        # An event's free index may be a symbol in one of its formulas, and text in another.
        return sp.pi if name == "pi" else self._known.get(name, sp.Symbol(name))

    def _written_out(self, formula: sp.Basic) -> sp.Basic:
        """In terms of the declared names, for a reader that knows further ones."""
        return formula

    @functools.cached_property
    def _indices(self) -> list[sp.Idx]:
        """Those with limits that SymPy objects bring along, and whose name no other has."""
        found = {
            node for node in nodes_in(self._arguments) if isinstance(node, sp.Idx) and node.lower is not None
        }
        names = [index.name for index in found]
        return [
            index for index in found if names.count(index.name) == 1 and self.scope.find(index.name) is None
        ]

    def _read(self, value: Any, indices: Sequence[sp.Idx] = ()) -> Any:
        if not isinstance(value, str):
            return value
        named = {index.name: index for index in indices}
        return parse(
            value,
            lambda name: named[name] if name in named else self._lookup(name),
            self._compound,
            lambda: self._functions,
            lambda: self._indices,
            self._complex is not None,
        )

    def _formula(self, value: Any) -> Any:
        value = value.made(self._read) if isinstance(value, Share) else self._read(value)
        return self._written_out(value) if isinstance(value, sp.Basic) else value

    def expression(self, value: Any, where: str, equation: bool = False) -> sp.Basic:
        expression = self._formula(value if isinstance(value, str | Share) else as_expression(value, where))
        if equation and isinstance(expression, sp.Eq):
            expression = expression.lhs - expression.rhs
        if is_condition(expression):
            raise ModelError(f"{where} is a condition, not a number. Use Piecewise to give it values.")
        self.scope.check(expression, where, survey=self._survey)
        return expression

    def state(self, key: Any, where: str) -> sp.Basic:
        name = name_of(key)
        if name not in self.scope.states:
            raise ModelError(
                f"{where} names {name!r}, which is not a state. {suggest(name, self.scope.states)}"
            )
        return self.scope.states[name]

    def equations(self, equations: Pairs, what: str) -> dict[sp.Basic, sp.Basic]:
        return {
            self.state(key, what): self.expression(
                value, f"The {what} of {name_of(key)!r}", what != "equation"
            )
            for key, value in equations
        }

    def initial(
        self, values: Pairs, argument: str = "initial", what: str = "The initial value"
    ) -> dict[sp.Basic, sp.Basic]:
        arrays, initial = self.scope.state_arrays(), {}
        for key, value in values:
            elements: Iterable[tuple[Any, Any]] = [(key, value)]
            if name_of(key) in arrays:
                names = arrays[name_of(key)]
                try:
                    elements = zip(
                        names.flat, np.broadcast_to(np.array(value, object), names.shape).flat, strict=True
                    )
                except ValueError:
                    raise ModelError(f"{what} of {name_of(key)!r} needs shape {names.shape}.") from None
            for element, number in elements:
                where = f"{what} of {name_of(element)!r}"
                expression = self.expression(number, where)
                # The time is allowed, and means the start of the span.
                self.scope.check(
                    expression, where, index=self.scope.time, constant=True, survey=self._survey.anew()
                )
                initial[self.state(element, argument)] = expression
        return initial

    def observables(self, values: Pairs) -> dict[str, sp.Basic]:
        observables = {}
        for key, value in values:
            name = name_of(key)
            if name in self.scope.states or name in observables or name in self.scope.state_arrays():
                raise ModelError(f"The observable {name!r} has the name of a state or of another observable.")
            observables[name] = self.expression(value, f"The observable {name!r}")
        return observables

    def mass(self, matrix: Any, size: int) -> sp.ImmutableMatrix | None:
        if matrix is None:
            return None
        mass = mass_matrix(matrix)
        if mass.shape != (size, size):
            raise ModelError(f"mass has shape {mass.shape}, but rhs has {size} equations.")
        is_real = self._complex is None
        if not all(e.is_number and (e.is_real if is_real else e.is_finite) for e in mass.values()):
            raise ModelError(
                "mass must hold constant real numbers. Divide an equation by a parameter instead."
            )
        return mass

    def noise(self, values: Pairs, algebraic: Mapping[sp.Basic, Any]) -> dict[sp.Basic, Any]:
        noise: dict[sp.Basic, Any] = {}
        for key, value in values:
            state, where = self.state(key, "noise"), f"The noise of {name_of(key)!r}"
            if state in algebraic:
                raise ModelError(f"{name_of(key)!r} is an algebraic state, and cannot have noise.")
            if isinstance(value, list | tuple | np.ndarray | sp.MatrixBase):
                noise[state] = tuple(self.expression(entry, where) for entry in value)
            else:
                noise[state] = self.expression(value, where)
        lengths = {name_of(key): len(row) if isinstance(row, tuple) else None for key, row in noise.items()}
        if len(set(lengths.values())) > 1 or 0 in lengths.values():
            listed = ", ".join(f"{name}: {'no list' if n is None else n}" for name, n in lengths.items())
            raise ModelError(
                f"Rows of noise must be lists of one length, or all single expressions ({listed})."
            )
        return noise

    def events(self, events: Any) -> tuple[Event, ...]:
        named: list[Event] = []
        count, array = 0, None
        for event in listed_events(events):
            # The elements of a model that is being extended keep the position of their one event.
            stem = split_name(event.name or "")[0]
            count, array = count + (stem != array), stem if stem in self._ranges.axes else None
            name = event.name or f"event{count - 1}"
            known = self._indices if isinstance(event.when, str) else ()
            named += expanded_events(event, name, self._ranges, self._read, self._formula, known)
        positions: dict[str | None, int] = {}
        for position, event in enumerate(named):
            if positions.setdefault(event.name, position) != position:
                raise ModelError(f"Two events are named {event.name!r}.")
            self._check_event(event)
        return tuple(named)

    def _check_event(self, event: Event) -> None:
        where, scope = f"Event {event.name!r}", self.scope
        index = scope.free_index(event.at or (), where)
        if event.when is not None:
            scope.check(event.when, where, survey=self._survey)
        for part in (*(event.at or ()), event.every, event.times):
            if part is not None:
                scope.check(part, f"The schedule of event {event.name!r}", index=index, constant=True)
        for part in (event.delay, event.priority):
            if part is not None:
                scope.check(part, where, index=index, survey=self._survey.anew())
        for key, value in (event.set or {}).items():
            name = name_of(key)
            if name not in scope.states and name not in scope.params:
                raise ModelError(
                    f"{where} sets {name!r}, which is neither a state nor a scalar parameter. "
                    + suggest(name, [*scope.states, *scope.params])
                )
            scope.check(
                value, where, index=index, survey=self._survey if index is None else self._survey.anew()
            )
