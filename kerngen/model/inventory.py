"""What the rest of kerngen may ask of a Model, beyond its public attributes."""

import copy
import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import sympy as sp
from numpy.typing import NDArray

from kerngen.model.arguments import formulas_in, functions_in
from kerngen.model.expressions import is_variable, name_of, parts_of, walk
from kerngen.model.functions import delay
from kerngen.model.kinetics import Channel, pinned_channels
from kerngen.model.lifetime import ModelCache, detached
from kerngen.model.matrices import Entries
from kerngen.model.model import Model
from kerngen.model.observed import observed_element
from kerngen.model.parse import parse
from kerngen.model.size import check_size
from kerngen.model.spelling import respelt
from kerngen.model.table import Table


class Inventory:
    """A model's names, by what they stand for. The mappings keep the user's order."""

    def __init__(self, model: Model) -> None:
        self._model, self._scope = model, model._scope
        self.states: Mapping[str, sp.Basic] = self._scope.states
        self.params: Mapping[str, sp.Basic] = self._scope.params
        self.arrays: Mapping[str, sp.Basic] = self._scope.arrays  # The indexed parameters.
        self.tables: Sequence[Table] = self._scope.tables
        # {name: state}: other forms in which `solve` takes an initial value, such as a species' concentration.
        self.aliases = model._aliases
        # The typical size of each state that is known to be below 1. Its atol follows that.
        self.scales = model._scales
        # For each array of states or observables that was defined as a whole: the name of each of its axes.
        self.axes = model._axes
        # Those of `arrays` that have two indices.
        self.matrices = model._matrices
        # Those of `arrays` that must keep their length, and that length.
        self.lengths = model._lengths
        # With reactions: the states whose equations have other terms too.
        self.driven = model._driven
        # For a complex model's real form: that model, and the names of which this one has the parts.
        self.written, self.wholes = model._written, model._wholes

    @functools.cached_property
    def state_arrays(self) -> Mapping[str, NDArray[np.str_]]:
        """For states u[0], u[1], ... that fill a grid: "u", and their names in that grid's shape."""
        return self._scope.state_arrays()

    @functools.cached_property
    def observable_arrays(self) -> Mapping[str, NDArray[np.str_]]:
        """The same for observables flux[0], flux[1], ..."""
        return self._scope.observable_arrays()

    @functools.cached_property
    def edited(self) -> frozenset[str]:
        """The states and parameters that events set."""
        return frozenset(name_of(key) for event in self._model.events for key in event.set or ())

    @functools.cached_property
    def channels(self) -> Sequence[Channel]:
        """Each direction of each reaction that changes a state."""
        return pinned_channels(self._model.reactions, self._scope, self.stoichiometric)

    @functools.cached_property
    def stoichiometric(self) -> Mapping[sp.Basic, float]:
        """The constant parameters in the reactions' counts, and their defaults, which a jump process compiles in."""
        model = self._model
        counts = (n for each in model.reactions for n in (*each.reactants.values(), *each.products.values()))
        used = set().union(*(count.free_symbols for count in counts))
        return {
            symbol: value
            for symbol, value in model.params.items()
            if symbol in used
            and name_of(symbol) not in self.edited
            and isinstance(value, float)
            and np.isfinite(value)
        }

    @functools.cached_property
    def delayed(self) -> Sequence[sp.Basic]:
        """The formulas that have a delay."""
        if not self._scope.has_delays:
            return []
        formulas = formulas_in(vars(self._model))
        return [f for f in formulas if any(isinstance(node, delay) for node, _ in walk([f], {}, parts_of))]

    def flat_default(self, name: str) -> NDArray[np.float64] | None:
        """An indexed parameter's default, as the list that a kernel gets."""
        default = self._model.params[self.arrays[name]]
        if default is None:
            return None
        return default.values if isinstance(default, Entries) else np.array(default, np.float64)

    @functools.cached_property
    def _bases(self) -> Mapping[str, sp.IndexedBase]:
        return self._scope.bases()

    @functools.cached_property
    def _functions(self) -> Sequence[Any]:
        return functions_in(formulas_in(vars(self._model)))

    def declares(self, name: str) -> bool:
        """Whether it is the time, a state or a parameter."""
        return self._scope.find(name) is not None

    def initial_given(self, names: frozenset[str]) -> Mapping[sp.Basic, sp.Basic]:
        """`initial` when `solve` is given `names`. A symbol of such a name stands for the given value."""
        return self._model._initial_given(names)

    def others_follow(self, names: frozenset[str]) -> bool:
        """Whether giving `names` changes the initial value of a state that is not among them."""
        initial, usual = self.initial_given(names), self._model.initial
        return initial is not usual and any(
            value != usual.get(state) for state, value in initial.items() if state.name not in names
        )

    def free_index(self, times: Sequence[sp.Basic], where: str) -> str | None:
        """The k of an event's times such as td[k]."""
        index = self._scope.free_index(times, where)
        return None if index is None else name_of(index)

    def with_symbols(self, symbols: Mapping[str, sp.Basic]) -> "Inventory":
        """One whose formulas may read these too."""
        other = copy.copy(self)
        other._scope = dataclasses.replace(self._scope, params={**self._scope.params, **symbols}, _found={})
        vars(other).pop("_bases", None)
        return other

    def parsed(self, formula: Any, indices: Sequence[sp.Idx] = (), functions: Sequence[Any] = ()) -> sp.Basic:
        """Text as an expression, in which `indices` and `functions` are known by name."""
        if not isinstance(formula, str):
            return formula
        scope, observables = self._scope, self._model.observables
        named = {index.name: index for index in indices}

        def symbol(name: str) -> sp.Basic:
            if name in named:
                return named[name]
            if not self.declares(name) and name not in observables:
                if name in self._bases:
                    return self._bases[name]
                name = respelt(name, [*scope.names(), *observables])
            unknown = sp.pi if name == "pi" else sp.Symbol(name)
            return scope.find(name) if self.declares(name) else observables.get(name, unknown)

        if formula in observables or (self.declares(formula) and formula not in self.arrays):
            return symbol(formula)
        return parse(
            formula,
            symbol,
            scope.has_compound_names(),
            lambda: [*self._functions, *functions],
            imaginary=scope.complex is not None,
        )

    def _meanings(self, expression: sp.Basic, is_text: bool) -> dict[sp.Basic, sp.Basic]:
        """What its observables and derivatives stand for, and its time. Text has only elements left to look up."""
        scope, observables = self._scope, self._model.observables
        meanings = {}
        for node, _ in walk([expression], {}, parts_of):
            if isinstance(node, sp.Indexed) or (isinstance(node, sp.Symbol) and not is_text):
                name = name_of(node)
                if name in observables and not self.declares(name):
                    meanings[node] = observables[name]
                # A model that never mentions the time has made up its own symbol for it.
                elif name == scope.time.name:
                    meanings[node] = scope.time
                elif not is_variable(node) and node.base.name in self.observable_arrays:
                    meanings[node] = observed_element(node, self.observable_arrays, observables.__getitem__)
            elif isinstance(node, sp.Derivative) and (state := self._state_for(node)):
                meanings[node] = state
        return meanings

    def _state_for(self, derivative: sp.Derivative) -> sp.Basic | None:
        """The state x_t that Model.from_equations has made of it, if any."""
        state = self.states.get(name_of(derivative))
        lower = self.states.get(name_of(derivative).removesuffix(self._scope.time.name).removesuffix("_"))
        return state if lower is not None and self._model.rhs.get(lower) == state else None

    def formula(self, expression: Any, where: str, constant: bool) -> tuple[sp.Basic, Sequence[Table]]:
        """An option of `solve`, which may be text and may name observables, and the tables with its own."""
        scope, is_text = self._scope, isinstance(expression, str)
        check_size([expression])
        expression = self.parsed(expression)
        expression = expression.xreplace(self._meanings(expression, is_text))
        # A copy, so that a table of this expression is not added to the model.
        scope = dataclasses.replace(scope, tables=list(scope.tables))
        scope.check(expression, where, constant=constant)
        return expression, scope.tables


@ModelCache
def inventory(model: Model) -> Inventory:
    return Inventory(detached(model))
