"""Finds the states that multiply themselves, such as the infected of an epidemic or the predators of a prey.

A population is a smallest set of states that stays at 0 once it is there, but for a steady source, and that can
grow from next to nothing. However small it gets, an error in it grows with it, so no absolute tolerance is safe.
"""

import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kerngen.graph.calls import estimated
from kerngen.graph.derive import tangents
from kerngen.graph.evaluation import evaluate
from kerngen.graph.fluxes import signed_terms
from kerngen.graph.nodes import DATA, Node, ordered, substitute
from kerngen.graph.operations import OPERATIONS, compute
from kerngen.graph.shapes import linear_form

_TRIALS = 24
_DECADES = (1, 3, 8)  # Over which the trials draw their values.
# The same for further trials. A constant such as 1e-10 gives way only to large values, and a pulse wants modest ones.
_SEARCH_DECADES = (1, 12, 1, 30)
_BUDGET = 60_000  # States times operations, beyond which only single states are tried.
_LARGEST = 48


@dataclass(frozen=True)
class Population:
    members: tuple[int, ...]
    growth: Node  # The fastest rate at which one of them grows by itself.


def find_populations(
    equations: Sequence[Node], states: Sequence[Node], negative: set[Node], sources: bool
) -> list[Population]:
    """Other states, the time, and the parameters that are not `negative` are taken to be positive."""
    terms = [
        [term for _, term in _terms_and_offsets(f) if term.varies or not (sources or term.equals(0))]
        for f in equations
    ]
    found = (_grown(members, equations, states, negative) for members in _closed_sets(terms, states))
    return [population for population in found if population]


def _terms_and_offsets(root: Node) -> list[tuple[int, Node]]:
    found = []
    for sign, term in signed_terms(root):
        offset = term.op in ("add", "sub") and term.varies and not all(arg.varies for arg in term.args)
        found += [each for arg in term.args for each in _terms_and_offsets(arg)] if offset else [(sign, term)]
    return found


def _closed_sets(terms: list[list[Node]], states: Sequence[Node]) -> list[tuple[int, ...]]:
    """For each state, a smallest set with it in which every term has a factor from the set, if there is one.

    All are searched for at once: bit i of a mask is the answer for the set that must hold state i.
    """
    order = ordered((term for row in terms for term in row), stop=lambda node: not node.varies)
    through_zero = {node for node in order if node.varies and _keeps_zero(node)}

    def closed(held: list[int]) -> list[int]:
        while True:
            zero = _vanishing(order, dict(zip(states, held, strict=True)), through_zero)
            kept = [_all(mask, row, zero) for mask, row in zip(held, terms, strict=True)]
            if kept == held:
                return held
            held = kept

    size = len(states)
    if size * len(order) > _BUDGET:
        held = closed([1 << i for i in range(size)])
    else:
        held = closed([2**size - 1] * size)
        # What is used up, as the susceptible are, would close the set of those that feed on it, and hide them.
        alone = _vanishing(order, {y: 1 << i for i, y in enumerate(states)}, through_zero)
        used_up = [
            any(alone[term] >> j & 1 and alone[term] != 1 << j for term in terms[j]) for j in range(size)
        ]
        for j in sorted(range(size), key=lambda j: not used_up[j]):
            if held[j] & ~(1 << j):
                without = closed([mask & (1 << j) if i == j else mask for i, mask in enumerate(held)])
                better = sum(without[i] & (1 << i) for i in range(size))
                held = [new & better | old & ~better for new, old in zip(without, held, strict=True)]
    sets = (tuple(j for j in range(size) if held[j] >> i & 1) for i in range(size) if held[i] >> i & 1)
    distinct = [members for members in dict.fromkeys(sets) if len(members) <= _LARGEST]
    # One that holds another only adds what that one feeds.
    return [members for members in distinct if not any(set(other) < set(members) for other in distinct)]


def _all(mask: int, row: Sequence[Node], zero: Mapping[Node, int]) -> int:
    for term in row:
        mask &= zero[term]
    return mask


def _keeps_zero(node: Node) -> bool:
    """Whether it vanishes with its first operand."""
    if node.op in ("div", "pow", "power", "neg"):
        return True
    return (
        len(node.args) == 1 and OPERATIONS[node.op].value is not None and compute(node.op, None, [0.0]) == 0
    )


def _vanishing(order: Sequence[Node], held: Mapping[Node, int], through_zero: set[Node]) -> dict[Node, int]:
    zero: dict[Node, int] = {}
    infinite: dict[Node, int] = {}  # For Hill terms that are written 1/(1 + (k/x)**2).
    for node in order:
        first, last = (node.args[0], node.args[-1]) if node.varies and node.args else (node, node)
        if first is node:
            zero[node] = -1 if node.equals(0) else held.get(node, 0)
        elif node.op in ("mul", "min"):
            zero[node] = zero[first] | zero[last]
        elif node.op in ("add", "sub", "max", "select"):
            zero[node] = zero[node.args[-2]] & zero[last]
        elif node.op == "div":
            zero[node] = zero[first] | infinite.get(last, 0)
        else:
            zero[node] = zero[first] if node in through_zero else 0
        if node.varies and node.op == "div":
            infinite[node] = (infinite.get(first, 0) | zero[last]) & ~zero[node]
        elif node.op in ("add", "sub", "mul", "neg", "plus_zero", "power", "pow"):
            other = first if node.op == "pow" else last
            infinite[node] = (infinite.get(first, 0) | infinite.get(other, 0)) & ~zero[node]
    return zero


def _grown(
    members: tuple[int, ...], equations: Sequence[Node], states: Sequence[Node], negative: set[Node]
) -> Population | None:
    """The population, if its linearisation about 0 is unstable for some values of everything else."""
    graph, size = states[0].graph, len(members)
    seeds = {states[j]: {k: graph.one} for k, j in enumerate(members)}
    rows = tangents([equations[i] for i in members], seeds.get)
    entries = [row.get(k, graph.zero) for row in rows for k in range(size)]
    # A C function keeps its arguments: it need not be defined at 0. Nor is a state's past 0 when the state is.
    calls = {node: node for node in ordered(entries) if node.op in ("call", "past")}
    entries = substitute(estimated(entries), dict.fromkeys(seeds, graph.zero) | calls)
    jacobians = _tried(entries, negative, _DECADES * (_TRIALS // len(_DECADES)), {})
    # A slope that is infinite at 0 gets there in a finite time, which no relative tolerance can follow.
    if len(jacobians) < _TRIALS / 4:
        return None
    is_flat = len(jacobians) == _TRIALS and not jacobians.any()  # On every branch.
    if size == 1 and is_flat and equations[members[0]].varies and not entries[0].uses("pow"):
        # As in x' = -x**2, it nears 0 for ever, and would run away from just below.
        return Population(members, graph.zero)
    if not _any_unstable(jacobians) and (size > 1 or entries[0].uses("sub")):
        more = _tried(entries, negative, _SEARCH_DECADES * (_TRIALS // 2), _landmarks(entries))
        jacobians = np.concatenate([jacobians, more])
    # Otherwise the members swing through 0, as in the Lorenz system, and do not linger near it.
    lingers = (jacobians[:, ~np.eye(size, dtype=bool)] >= 0).all() or (jacobians.diagonal(0, 1, 2) > 0).any()
    if not (_any_unstable(jacobians) and lingers):
        return None
    return Population(members, graph.largest(entries[:: size + 1]))


def _any_unstable(jacobians: NDArray[np.float64]) -> bool:
    fastest = np.linalg.eigvals(jacobians).real.max(axis=1)
    return bool((fastest > 1e-6 * np.abs(jacobians).max(axis=(1, 2))).any())


def _landmarks(entries: Sequence[Node]) -> dict[Node, list[Node]]:
    """For the time and each state, the values at which an offset such as t - 200 vanishes. A pulse may stand there."""
    found: dict[Node, list[Node]] = {}
    for node in ordered(entries):
        if node.op == "sub" and node.args[0].varies and not node.args[1].varies:
            inputs = [each for each in ordered([node]) if each.op == "input" and each.varies]
            if len(inputs) == 1 and (form := linear_form(node, inputs[0])):
                found.setdefault(inputs[0], []).append(-form[1] / form[0])
    return found


def _tried(
    entries: Sequence[Node], negative: set[Node], decades: Sequence[int], landmarks: Mapping[Node, list[Node]]
) -> NDArray[np.float64]:
    """The finite matrices, from a trial for each of `decades`."""
    order, chance = ordered(entries), random.Random(0)

    def trial(reach: int) -> list[float]:
        drawn: dict[Node, float] = {}

        def draw(node: Node, _: list[float]) -> float:
            if node.op == "input" and node.detail[0] == "side":
                return drawn.setdefault(node, chance.choice((-1, 1)))
            size: float = 10 ** chance.uniform(-reach, reach)
            flipped = node in negative or (node.op in DATA and chance.random() < 0.2)
            return drawn.setdefault(node, -size if flipped else size)

        for variable, marks in landmarks.items() if reach == min(decades) else ():
            mark = chance.choice(marks)
            if (value := evaluate(ordered([mark]), draw)[mark]) > 0:
                drawn[variable] = value * (1 + chance.choice((-1, 1)) * 10 ** chance.uniform(-5, 0))
        values = evaluate(order, draw)
        # In a y/(b + y) - a, a huge y leaves only rounding, of either sign.
        lost = any(
            0 < abs(values[n]) < 1e-13 * abs(values[n.args[0]]) for n in order if n.op in ("add", "sub")
        )
        return [math.nan if lost else values[entry] for entry in entries]

    size = math.isqrt(len(entries))
    matrices = np.reshape([trial(reach) for reach in decades], (-1, size, size))
    finite: NDArray[np.float64] = matrices[np.isfinite(matrices).all(axis=(1, 2))]
    return finite
