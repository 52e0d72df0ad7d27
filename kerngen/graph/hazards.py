"""The terms of a model that a step can pass over with no stage noticing: pulses, poles and tables' cells."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kerngen.graph.bounds import can_bound
from kerngen.graph.fluxes import signed_terms
from kerngen.graph.nodes import Node, as_made, ordered, rewrite
from kerngen.graph.shapes import TIME_DRIVER, Shapes, Trend, factors, is_polynomial, linear_form, state_driver

# Functions that go from one level to another while their argument passes 0.
_SIGMOIDS = frozenset({"tanh", "logistic", "erf", "erfc", "atan"})
_EXPONENTIALS = frozenset({"exp", "expm1", "exp2", "pow"})
# A step has seen a pulse if one of its ends is within this factor of the peak, or this far from a sigmoid's middle.
_FACTOR, _DISTANCE = 4.0, 2.0
_CELLS_IN_SIGHT, _MOST_STRIDES = {"linear": 2, "cubic": 8}, 1000


@dataclass(frozen=True)
class Pulse:
    """A step misses something if `height` rises, inside it, above `factor` times that at either end, plus `slack`."""

    height: Node
    factor: float = 1.0
    slack: float = 0.0
    divisor: Node | None = None  # If it is the dip of a denominator.


def _clocks(equations: Sequence[Node]) -> int:
    """The time, and the states that only count it, as drivers."""
    return TIME_DRIVER + sum(state_driver(i) for i, slope in enumerate(equations) if not slope.varies)


def has_transients(equations: Sequence[Node]) -> bool:
    """Whether an event could start an exponential of time. One of a state shows in the first stage."""
    shapes, clocks = Shapes(), _clocks(equations)
    return any(
        node.op in _EXPONENTIALS | _SIGMOIDS and shapes[node].drivers & clocks for node in ordered(equations)
    )


def find_pulses(equations: Sequence[Node]) -> list[Pulse]:
    shapes, nodes = Shapes(), [node for node in as_made(ordered(equations)) if node.varies and node.args]
    sigmoids = {node: node.args[0] for node in nodes if node.op in _SIGMOIDS}
    paired = shapes.paired(equations, sigmoids, twice=True)
    found = [
        Pulse(-abs(argument), slack=_DISTANCE)
        for argument in sigmoids.values()
        if argument in paired or shapes[argument].trend == Trend.TURNING
    ]
    found += [pulse for node in nodes for pulse in _peaks(node, shapes)]
    found += [
        Pulse(abs(node), _FACTOR) for node in _rises_and_falls(equations, nodes, shapes, _clocks(equations))
    ]
    return [
        pulse for pulse in dict.fromkeys(found) if shapes[pulse.height].drivers and can_bound(pulse.height)
    ]


def _peaks(node: Node, shapes: Shapes) -> Iterator[Pulse]:
    """Where an operation magnifies a turning point of its operand."""
    first, last = node.args[0], node.args[-1]
    if node.op in _EXPONENTIALS and shapes[last].trend == Trend.TURNING:
        yield Pulse(last * first.call("log") if node.op == "pow" else last, slack=math.log(_FACTOR))
    sharp = node.op == "power" and node.detail > 4
    if node.op == "pow" and not last.varies:
        sharp = last.op != "const" or last.detail > 4
    if sharp and shapes[first].trend == Trend.TURNING and not is_polynomial([first]):
        yield Pulse(abs(node), _FACTOR)
    # A power that is a parameter may be negative.
    divisors = (
        _divisors(last) if node.op == "div" else _divisors(first) if node.op == "pow" and last.depends else []
    )
    for divisor in divisors:
        if shapes[divisor].trend == Trend.TURNING and _has_width(divisor, shapes):
            yield Pulse(-abs(divisor), 1 / _FACTOR, divisor=divisor)
        for x, width in _hill_terms(divisor):
            yield Pulse(-(abs(x) + width), 1 / 2)
        # In 1/(1 + (k/x)**2), the quotient inside is the pulse, up to where it equals the rest.
        for term, rest in _inner_quotients(divisor):
            yield Pulse(abs(term).call("min", abs(rest)), _FACTOR)


def _hill_terms(divisor: Node) -> Iterator[tuple[Node, Node]]:
    """(x, k) if it is k**n + x**n or 1 + (k/x)**n, for an n that may be whole. These cost no power to watch."""
    if divisor.op not in ("add", "sub"):
        return
    [plain] = rewrite([divisor], lambda n, args: args[0] if (n.op, n.detail) == ("min", "smooth") else None)
    for node in ordered([plain], stop=lambda node: node.op == "pow"):
        if node.op != "pow" or not node.args[0].varies or node.args[1].varies:
            continue
        (base, n), form = node.args, linear_form(plain, node)
        if form and not (form[0].varies or form[1].varies or (n.op == "const" and n.detail % 1)):
            half = abs(form[1] / form[0]).call("pow", 1 / n)
            inverted = base.op == "div" and not base.args[0].varies
            yield (base.args[1], abs(base.args[0]) / half) if inverted else (base, half)


def _inner_quotients(divisor: Node) -> Iterator[tuple[Node, Node]]:
    """The terms of a sum that divide by something that varies, each with the other terms."""
    if divisor.op not in ("add", "sub"):
        return
    for term, rest in (divisor.args, divisor.args[::-1]):
        inner = term.args[0] if term.op == "power" else term
        if any(side < 0 for _, side in factors(inner)):
            yield term, rest


def _has_width(divisor: Node, shapes: Shapes) -> bool:
    """A bare distance has none: it looks the same at every scale, so the step control sees it coming."""
    if divisor.op not in ("add", "sub"):
        return divisor.op in ("cosh", "select", "hypot", "max")
    bare = (term.op in ("power", "abs") and shapes.folds(term) for _, term in signed_terms(divisor))
    return not all(bare)


def _rises_and_falls(
    equations: Sequence[Node], nodes: Sequence[Node], shapes: Shapes, clocks: int
) -> Iterator[Node]:
    """Products and differences of exponentials of time, such as t exp(-t), each of whose parts is monotone."""

    def is_timed(node: Node) -> bool:
        return bool(shapes[node].drivers) and not shapes[node].drivers & ~clocks

    def is_steep(node: Node) -> bool:
        return any(n.op in _EXPONENTIALS and shapes[n].trend == Trend.MONOTONE for n in ordered([node]))

    if not any(node.op in _EXPONENTIALS and is_timed(node) for node in nodes):
        return
    for kinds in (("mul", "div", "neg"), ("add", "sub", "neg")):
        outermost = [*equations, *(arg for node in nodes if node.op not in kinds for arg in node.args)]
        for whole in dict.fromkeys(node for node in outermost if node.op in kinds):
            if "mul" in kinds:
                parts = [node if side > 0 else 1 / node for node, side in factors(whole) if is_timed(node)]
                combined = math.prod(parts, start=whole.graph.one)
            else:
                parts = [
                    sign * node for sign, node in signed_terms(whole) if is_timed(node) and is_steep(node)
                ]
                combined = whole.graph.total(parts)
            if len(parts) > 1 and is_steep(combined):
                yield combined


def _divisors(denominator: Node) -> list[Node]:
    """Its factors, without their powers."""
    found = []
    for factor, side in factors(denominator):
        raised = factor.op == "power" or (factor.op == "pow" and not factor.args[1].varies)
        found += [] if side < 0 else _divisors(factor.args[0]) if raised else [factor]
    return found


def find_poles(equations: Sequence[Node]) -> list[Node]:
    """The denominators that may change their sign."""
    shapes, found = Shapes(), []
    for node in as_made(ordered(equations)):
        if node.varies and node.op in ("div", "tan"):
            found += _divisors(node.args[1]) if node.op == "div" else [node.args[0].call("cos")]
    found += [x + width for divisor in found for x, width in _hill_terms(divisor)]
    # k/x + 1 changes its sign at its zero and again at x = 0, so a step over both would show nothing.
    found += [
        divisor * math.prod(factor for factor, side in factors(term) if side < 0)
        for divisor in found
        for term, _ in _inner_quotients(divisor)
        if term.op != "power"
    ]
    return [node for node in dict.fromkeys(found) if shapes[node].drivers and not shapes[node].nonnegative]


def find_strides(equations: Sequence[Node]) -> list[Node]:
    """For each axis of a table whose cells are not switches: the place on it, in the most that a step may cover.

    A spike may stand at any point of a table. A spline rings for a few cells around it, and a line does not.
    """
    found = []
    for node in ordered(equations):
        if (
            node.op == "cell"
            and node.varies
            and node.detail.size > _CELLS_IN_SIGHT.get(node.detail.method, math.inf)
        ):
            cells = max(_CELLS_IN_SIGHT[node.detail.method], node.detail.size / _MOST_STRIDES)
            found.append(node.graph.make("position", node.args[0], detail=node.detail) / cells)
    return found
