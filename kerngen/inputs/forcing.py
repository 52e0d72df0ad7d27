"""Checks that what reads the time can repeat with a period. Each period starts again at time 0."""

import math
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from kerngen.errors import InputError, warn
from kerngen.graph.evaluation import evaluate
from kerngen.graph.nodes import COMPARISONS, DATA, TIME, Node, ordered
from kerngen.graph.shapes import linear_form
from kerngen.inputs.arrays import Array, Input
from kerngen.kernel.model_graph import ModelGraph
from kerngen.model.expressions import name_of

_WAVES = ("sin", "cos", "tan", "floor")
_GATES = COMPARISONS | {"min", "max", "exp", "tanh", "logistic", "erf", "erfc"}
_FLAT = 1e-3
_PHASES = (0.1372, 0.4181, 0.6529, 0.8713)  # Of a period, away from where switches usually are.
_MOST_FORMULAS, _MOST_MEMBERS = 16, 4
_MISMATCH = 0.01  # Of a formula's range, which lets a period be rounded to a few digits.


def check_forcing(
    graphs: ModelGraph,
    params: Mapping[str, Input],
    period: Array,
    accumulators: tuple[str, ...],
    out_of_step: Callable[[Node], set[str]],
) -> None:
    """`out_of_step` names the sensitivities that only one of a formula and the period reads."""
    stamps, counters = _clocks(graphs)
    for where, formula, is_condition in list(_timed(graphs, accumulators))[:_MOST_FORMULAS]:
        order = ordered([formula])
        sides = [a - b for a, b in (node.args for node in order if node.op in COMPARISONS)]
        for name in sorted(stamps | counters if is_condition else stamps):
            reading = (part for part in (*sides, formula) if graphs.variables[name] in ordered([part]))
            if not all(_repeats(graphs, part, params, period) for part in reading):
                raise InputError(
                    f"{where} compares the time with {name!r}, which an event moves on, but each period starts "
                    "again at time 0. Give the times with at= and every=, or with Mod(t, period)."
                )
        waves = [node.args[0] for node in order if node.op in _WAVES and node.depends & TIME]
        if not waves or _is_opaque(order):
            continue
        if not (repeats := _repeats(graphs, formula, params, period, _gates(order))):
            warn(f"{where} does not repeat with the period. Its first period is taken to be repeated.")
        for form in (linear_form(wave, graphs.graph.time) for wave in waves if repeats):
            for name in sorted(out_of_step(form[0])) if form else ():
                raise InputError(
                    f"sensitivities names {name!r}, which would move {where[0].lower()}{where[1:]} out of step "
                    "with the period. Give period= as a formula of what sets the forcing's frequency."
                )


def _timed(graphs: ModelGraph, accumulators: tuple[str, ...]) -> Iterator[tuple[str, Node, bool]]:
    """The conditions and equations that read the time, and whether each is a condition."""
    model = graphs.model
    for event in model.events:
        if event.when is not None and event.when.has(model.time):
            where = f"The condition of event {event.name!r}"
            yield where, graphs.of_event(event)(event.when, where), True
    for state, formula in {**model.rhs, **model.algebraic}.items():
        where = f"The equation of {name_of(state)!r}"
        if name_of(state) not in accumulators and (node := graphs.convert(formula, where)).depends & TIME:
            yield where, node, False


def _clocks(graphs: ModelGraph) -> tuple[set[str], set[str]]:
    """Of what only events change: those set to a time, and those set from their own values."""
    model, stamps, counters = graphs.model, set[str](), set[str]()
    still = {*graphs.params, *(name_of(state) for state, slope in model.rhs.items() if slope == 0)}
    for event in model.events:
        for key, formula in (event.set or {}).items():
            if (name := name_of(key)) in still:
                value = graphs.of_event(event)(formula, f"Event {event.name!r}")
                if value.depends & TIME and linear_form(value, graphs.graph.time):
                    if list(event.at or ()) != [0] or event.delay:  # Else each period sets it afresh.
                        stamps.add(name)
                elif graphs.variables[name] in ordered([value]):
                    counters.add(name)
    return stamps, counters


def _is_opaque(order: list[Node]) -> bool:
    """Whether the time goes into a table, a loop or C, of which only a kernel knows the values."""
    return any(node.op in DATA and node.depends & TIME for node in order)


def _gates(order: list[Node]) -> dict[Node, Node]:
    """The operations that can lie flat for most of a period, each with the wave that decides when it does not."""
    found = {}
    for node in order:
        if node.op in _GATES and node.depends & TIME:
            inner = node.args[0] - node.args[1] if len(node.args) == 2 else node.args[0]
            if any(each.op in _WAVES and each.depends & TIME for each in ordered([inner])):
                found[node] = inner
    return found


def _repeats(
    graphs: ModelGraph,
    formula: Node,
    params: Mapping[str, Input],
    period: Array,
    gates: Mapping[Node, Node] | None = None,
) -> bool:
    """For a few members of the batch, at a few times and arbitrary states.

    Those times may all miss a short pulse. So where one of the `gates` stays flat, its wave must repeat.
    """
    gates = gates or {}
    order = ordered([formula, *gates.values()])
    names = [graphs.params[node.detail[1]] for node in order if node.op == "input" and node.detail[0] == "p"]
    arrays = [graphs.arrays[node.detail] for node in order if node.op == "element"]
    values = {name: np.asarray(params[name].values, float) for name in (*names, *arrays) if name in params}
    shapes = (value.shape[: -1 if name in arrays else None] for name, value in values.items())
    batch = np.broadcast_shapes(period.shape, *shapes)

    def values_at(member: tuple[np.intp, ...], time: float) -> dict[Node, float]:
        def leaf(node: Node, operands: list[float]) -> float:
            if node is graphs.graph.time:
                return time
            if node.op == "input" and node.detail[0] == "p":
                return float(np.broadcast_to(values[graphs.params[node.detail[1]]], batch)[member])
            items = values.get(graphs.arrays[node.detail]) if node.op == "element" else None
            if items is not None and 0 <= operands[0] < items.shape[-1]:
                return float(np.broadcast_to(items[..., int(operands[0])], batch)[member])
            # Any number will do for a state, and any rising function for a look-up.
            return 0.6 + math.atan(sum(operands) + node.rank % 97 / 97) / 4

        return evaluate(order, leaf)

    size = math.prod(batch)
    for flat in np.unique(np.linspace(0, size - 1, min(size, _MOST_MEMBERS)).astype(int)):
        member = np.unravel_index(flat, batch)
        length = float(np.broadcast_to(period, batch)[member])
        trials = [values_at(member, (n + x) * length) for n in (0, 1) for x in _PHASES]
        with np.errstate(invalid="ignore"):
            hidden = [wave for gate, wave in gates.items() if np.ptp([each[gate] for each in trials]) < _FLAT]
            for node in (formula, *hidden):
                first, second = np.reshape([each[node] for each in trials], (2, -1))
                if (abs(second - first) > _MISMATCH * np.ptp(first) + 1e-9 * abs(first)).any():
                    return False
    return True
