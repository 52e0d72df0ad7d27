"""One model for many experiments: what differs between them becomes its inputs."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import sympy as sp

from kerngen.errors import ModelError
from kerngen.model.event import Event
from kerngen.model.model import Model
from kerngen.petab.experiments import BEGUN, Experiment, at_the_end
from kerngen.petab.initial import as_given, lacks_value
from kerngen.petab.sources import Kind, Sources
from kerngen.petab.syntax import applied, named, number, rewritten
from kerngen.readers.sbml.build import build_model
from kerngen.readers.sbml.meanings import Running
from kerngen.readers.sbml.network import Formula, Network, Quantity, Species
from kerngen.readers.sbml.operators import times

# No id of SBML has a dot after "petab", short of a reaction of that name.
TIMES = "petab.times"
_TURN = sp.Symbol("petab.turn")


@dataclass(frozen=True)
class Input:
    """A parameter of the kernel, with a formula of the sources for each experiment.

    One that later periods read is indexed, and has a formula for each experiment and period.
    """

    name: str
    formulas: list[Formula]
    is_indexed: bool


def saved_name(position: int) -> str:
    return f"petab.saved{position}"


def weight_name(given: Input, handle: str) -> str:
    return f"{given.name}.by.{handle}"


def base_name(handle: str) -> str:
    return f"petab.base.{handle}"


class Blueprint:
    """The network of a `kind` of simulation, with a lane for each of the `experiments`, that saves the ids `saved`."""

    def __init__(self, kind: Kind, experiments: Sequence[Experiment], saved: Sequence[str], sources: Sources):
        self._kind, self._sources, names = kind, sources, kind.names
        self.inputs: list[Input] = []
        self.periods = max(len(experiment.later) for experiment in experiments)
        starts = [self._start_of(experiment) for experiment in experiments]
        later = [
            dict(experiment.later[k][1]) if k < len(experiment.later) else {}
            for experiment in experiments
            for k in range(self.periods)
        ]
        replaced = names.table.keys() | set.intersection(*map(set, starts))
        self.network = network = replace(
            names.network,
            quantities=dict(names.network.quantities),
            initial_assignments={
                k: f for k, f in names.network.initial_assignments.items() if k not in replaced
            },
            assignment_rules=dict(names.network.assignment_rules),
        )
        if kind.is_carried:
            self._carry_triggers()
        read = (name for changes in (*starts, *later) for value in changes.values() for name in value.names())
        needed = _needed(network, [*saved, *read])
        # The estimates that are parameters of the model as they stand.
        self.own: dict[str, int] = {}
        for key in sorted(needed & names.table.keys() - set(names.states)):
            if (value := names.table[key]).operator == "source":
                self.own[key] = int(value.number)
            else:
                network.quantities[key] = replace(network.quantities[key], value=value.number)
        for key in sorted(needed & set().union(*starts)):
            network.initial_assignments[key] = self._choice(
                [start.get(key) for start in starts], as_given(network, key)
            )
        self._changes = {
            key: self._choice([changes.get(key) for changes in later], named(key), is_indexed=True)
            for key in sorted(needed & set().union(*later))
        }
        network.assigned_later = set(self._changes)
        self._complete_values(needed)
        for position, key in enumerate(saved):
            network.quantities[saved_name(position)] = Quantity(None, constant=False)
            network.assignment_rules[saved_name(position)] = named(key)
        if kind.is_steady and any(experiment.start for experiment in experiments) and network.uses("time"):
            # The way to a steady state starts at 0 on the kernel's clock.
            start = self._add_input([number(experiment.start) for experiment in experiments], False)
            later_time = applied("plus", Formula("time"), start)
            network.rewrite(
                lambda f: rewritten(f, lambda part: later_time if part.operator == "time" else None)
            )

    def _carry_triggers(self) -> None:
        """One that stayed true through the pre-equilibration does not fire again. One that expired in it may."""
        events = []
        for event in self.network.events:
            trigger = event.trigger
            if (before := at_the_end(trigger, self.network)) != trigger:
                self.network.quantities[BEGUN] = Quantity(0.0, constant=False)
                begun = applied("gt", named(BEGUN), number(0.5))
                trigger = applied(
                    "or", applied("and", begun, trigger), applied("and", applied("not", begun), before)
                )
            events.append(replace(event, trigger=trigger, true_before_start=True))
        self.network.events = events

    def _start_of(self, experiment: Experiment) -> dict[str, Formula]:
        names, changes = self._kind.names, dict(experiment.initial)
        rest = [key for key in names.states if key not in changes]
        if experiment.before is None:
            return changes | {key: names.table[key] for key in rest if key in names.table}
        return changes | {key: self._sources.reading(names, experiment.before, math.inf, key) for key in rest}

    def _complete_values(self, needed: set[str]) -> None:
        network, names = self.network, self._kind.names
        for key in network.quantities.keys() - names.ruled - self.own.keys():
            if key not in needed and lacks_value(network, key):
                # No result depends on it, but a Model wants a value.
                network.quantities[key] = replace(network.quantities[key], value=1.0)
        for key in sorted(needed - names.ruled - self.own.keys()):
            if lacks_value(network, key):
                raise ModelError(
                    f"{names.file}: {key!r} has no value at the start. Give it one in the model, in the parameter "
                    "table, or in each experiment's first condition."
                )

    def _choice(self, values: Sequence[Formula | None], usual: Formula, is_indexed: bool = False) -> Formula:
        """A formula of new inputs that is each of the `values` in its lane, and `usual` for None."""
        first, shapes, picks = len(self.inputs), dict[Formula, int](), []
        parts: list[list[Formula]] = []

        def as_input(part: Formula) -> Formula | None:
            is_infinite = part.operator == "number" and not math.isfinite(part.number)
            if any(part.names()) or part.has("call") or is_infinite:
                return None
            parts[-1].append(part)
            return named(f"petab.input{first + len(parts[-1]) - 1}")

        for value in values:
            parts.append([])
            is_models_own = value is None and usual.operator != "number"
            shape = usual if is_models_own else rewritten(value or usual, as_input)
            picks.append(shapes.setdefault(shape, len(shapes)))
        for k in range(max(map(len, parts))):
            self._add_input([own[k] if k < len(own) else number(1) for own in parts], is_indexed)
        *others, last = shapes
        if not others:
            return last
        pick = self._add_input(list(map(number, picks)), is_indexed)
        cases = (part for k, shape in enumerate(others) for part in (shape, applied("eq", pick, number(k))))
        return applied("piecewise", *cases, last)

    def _add_input(self, formulas: list[Formula], is_indexed: bool) -> Formula:
        name = f"petab.input{len(self.inputs)}"
        self.inputs.append(Input(name, list(map(self._sources.with_constants, formulas)), is_indexed))
        return named(name)

    def model(self, defaults: Mapping[str, float], handles: Mapping[str, Sequence[str]]) -> Model:
        """With each input moved by the `handles` listed under its name: it is value + sum of weight (handle - base).

        Every handle equals its base, so this changes no value, and gives the derivatives by the handles.
        """
        network = replace(
            self.network,
            quantities=dict(self.network.quantities),
            assignment_rules=dict(self.network.assignment_rules),
        )
        moving = {handle for own in handles.values() for handle in own}
        plain = dict.fromkeys([*sorted(moving), *map(base_name, sorted(moving))], 1.0)
        indexed, meanings = [TIMES], {}
        for given in self.inputs:
            own = handles.get(given.name, ())
            weights = [weight_name(given, handle) for handle in own]
            if given.is_indexed:
                indexed += [given.name, *weights]
            else:
                plain |= {given.name: 1.0} | dict.fromkeys(weights, 0.0)
            shifts = [applied("minus", named(handle), named(base_name(handle))) for handle in own]
            terms = [applied("times", named(w), shift) for w, shift in zip(weights, shifts, strict=True)]
            meanings[given.name] = applied("plus", named(given.name), *terms)
        for name, value in (plain | dict(defaults)).items():
            network.quantities[name] = replace(
                network.quantities.get(name, Quantity(None, True)), value=value
            )
        for handle in moving:
            network.quantities[base_name(handle)] = Quantity(network.quantities[handle].value, constant=True)
        network.unsaved = {*network.unsaved, *plain}

        def moved(formulas: Mapping[str, Formula]) -> dict[str, Formula]:
            return {
                key: rewritten(value, lambda part: meanings.get(part.name)) for key, value in formulas.items()
            }

        network.initial_assignments = moved(network.initial_assignments)
        model = build_model(network, "petab")
        if not self._changes:
            return model
        event = _Changing(network, model.time, indexed).event(moved(self._changes))
        return model.extend(params=dict.fromkeys(map(sp.IndexedBase, indexed)), events=[event])


class _Changing(Running):
    """Also knows the `indexed` inputs, of which each later period reads its own item."""

    def __init__(self, network: Network, time: sp.Symbol, indexed: Iterable[str]) -> None:
        self._items = {name: sp.IndexedBase(name)[_TURN] for name in indexed}
        super().__init__(network, time)

    def value(self, name: str) -> sp.Basic:
        return self._items[name] if name in self._items else super().value(name)

    def event(self, changes: Mapping[str, Formula]) -> Event:
        """Unlike an event of SBML, a new size keeps the concentrations, and a new concentration refers to it."""
        values = {key: self.number(formula) for key, formula in changes.items()}
        assignments: dict[Any, Any] = {
            self.symbol(key): times(value, self.scale(key)) for key, value in values.items()
        }
        # A size that follows a rule is not set, so its species keep their amounts.
        for key in (key for key in self.network.quantities if key in self.states):
            if (home := self._divisor(key)) and home in values:
                assignments[self.symbol(key)] = times(values.get(key, self.value(key)), values[home])
        return Event(at=self._items[TIMES], set=assignments, name="petab.period")


def _needed(network: Network, ids: Iterable[str]) -> set[str]:
    """The `ids` and the states, with all that these depend on."""
    pending = [*ids, *network.kinetic_laws, *network.rate_rules, *network.event_targets()]
    pending += [name for formula in network.other_formulas() for name in formula.names()]
    for key, quantity in network.quantities.items():
        if isinstance(quantity, Species):
            pending += [key, quantity.compartment, quantity.conversion_factor]
    groups = network.formulas_by_id()
    needed: set[str] = set()
    while pending:
        if (key := pending.pop()) not in needed:
            needed.add(key)
            pending += [name for group in groups if key in group for name in group[key].names()]
    return needed & network.quantities.keys()
