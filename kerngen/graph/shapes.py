"""What can be told of an expression's shape from its form alone: its sign, its terms, and whether it turns."""

import functools
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum

from kerngen.graph.nodes import CONDITIONS, Node, ordered
from kerngen.graph.operations import OPERATIONS

_NEVER_NEGATIVE = frozenset(
    {"abs", "exp", "exp2", "pow", "sqrt", "cosh", "hypot", "logistic", "bernoulli", "erfc"}
)
_EVEN = frozenset({"abs", "cosh", "hypot"})
_PERIODIC = frozenset({"sin", "cos", "tan", "zigzag", "tgamma", "lgamma"})
KINKS = frozenset({"abs", "min", "max"})


class Trend(IntEnum):
    """How a node follows each of its drivers, were that to move alone."""

    FLAT = 0
    LINEAR = 1
    MONOTONE = 2
    TURNING = 3


@dataclass(frozen=True)
class Shape:
    trend: Trend
    drivers: int  # A bit for the time, and one for each state, that it follows smoothly.
    nonnegative: bool
    positive_for_positive_parameters: bool


TIME_DRIVER = 1


def state_driver(index: int) -> int:
    return 2 << index


class Shapes:
    """The shape of any node, found when it is first asked for."""

    def __init__(self) -> None:
        self._found: dict[Node, Shape] = {}

    def __getitem__(self, root: Node) -> Shape:
        for node in () if root in self._found else ordered([root], stop=self._found.__contains__):
            if node not in self._found:
                operands = [self._found[arg] for arg in node.args]
                self._found[node] = Shape(
                    *self._trend(node, operands),
                    _keeps_sign(node, [shape.nonnegative for shape in operands]),
                    (node.op in ("input", "element", "strip") and not node.varies)
                    or _keeps_sign(node, [shape.positive_for_positive_parameters for shape in operands]),
                )
        return self._found[root]

    def folds(self, node: Node) -> bool:
        """Whether it is an even function of something that can change its sign."""
        even = node.op in _EVEN or (node.op == "power" and node.detail % 2 == 0)
        even |= node.op == "pow" and node.args[1].op == "const" and node.args[1].detail % 2 == 0
        return even and not all(self._found[arg].nonnegative for arg in node.args if arg.varies)

    def _trend(self, node: Node, operands: Sequence[Shape]) -> tuple[Trend, int]:
        if node.op == "input":
            array, index = node.detail
            drivers = TIME_DRIVER if array == "t" else state_driver(index) if array == "y" else 0
            return Trend.LINEAR if drivers else Trend.FLAT, drivers
        moving = [shape for shape in operands if shape.drivers]
        if not moving or node.op in CONDITIONS or OPERATIONS[node.op].flat:
            return Trend.FLAT, 0
        if node.op in ("call", "no_slope", "row", "loop", "past"):
            return Trend.TURNING, functools.reduce(operator.or_, (shape.drivers for shape in moving))
        trend, drivers = max(shape.trend for shape in moving), moving[0].drivers | moving[-1].drivers
        shared = len(moving) > 1 and moving[0].drivers & moving[-1].drivers
        if node.op == "select" or (node.op in ("add", "sub") and (trend == Trend.LINEAR or not shared)):
            return trend, drivers
        if shared or node.op in _PERIODIC or self.folds(node):
            return Trend.TURNING, drivers
        scaled = node.op in ("neg", "plus_zero", "mul") or (node.op == "div" and not operands[1].drivers)
        return trend if scaled and len(moving) == 1 else max(trend, Trend.MONOTONE), drivers

    def paired(self, equations: Sequence[Node], marked: Mapping[Node, Node], twice: bool) -> set[Node]:
        """The arguments of `marked` nodes that share a driver with another's in one equation.

        Each node may be monotone, and yet two together make a window. With `twice`, so may one with itself.
        """
        bits = {argument: 1 << k for k, argument in enumerate(dict.fromkeys(marked.values()))}
        under: dict[Node, int] = {}
        found = 0
        for node in ordered(equations if bits else []):
            under[node] = 0
            for arg in node.args:
                found |= under[node] & under[arg] if twice and node.op != "select" else 0
                under[node] |= under[arg]
            if twice and self[node].drivers and self.folds(node):
                found |= under[node]
            under[node] |= bits[marked[node]] if node in marked else 0
        for equation in equations if bits else []:
            inside = [argument for argument, bit in bits.items() if under[equation] & bit]
            once = again = 0
            for argument in inside:
                again |= once & self[argument].drivers
                once |= self[argument].drivers
            found |= sum(bits[argument] for argument in inside if self[argument].drivers & again)
        return {argument for argument, bit in bits.items() if found & bit}


def _keeps_sign(node: Node, operands: Sequence[bool]) -> bool:
    """Whether `node` is never negative, given which of its operands are."""
    if node.op == "const":
        return bool(node.detail >= 0)
    if node.op == "power":
        return bool(node.detail % 2 != 1) or operands[0]
    if node.op == "pow" and node.args[1].op == "const" and node.args[1].detail % 2 == 1:
        return operands[0]
    if node.op in ("add", "mul", "div", "min", "plus_zero", "count"):
        return all(operands)
    if node.op == "select":
        return all(operands[1:])
    return any(operands) if node.op == "max" else node.op in _NEVER_NEGATIVE


def factors(root: Node) -> list[tuple[Node, int]]:
    """The factors that vary in a product or quotient, each with 1 if it is above the line, or -1."""
    found: dict[tuple[Node, int], None] = {}
    seen: set[tuple[Node, int]] = set()
    stack = [(root, 1)]
    while stack:
        node, side = item = stack.pop()
        if item in seen or not node.varies:
            continue
        seen.add(item)
        if node.op in ("mul", "div", "neg", "plus_zero"):
            stack += [(arg, -side if k and node.op == "div" else side) for k, arg in enumerate(node.args)]
        else:
            found[item] = None
    return list(found)


def is_polynomial(roots: Sequence[Node]) -> bool:
    """Whether they are polynomials in the time and the states, which hide nothing and are never singular."""
    return all(
        node.op in ("input", "add", "sub", "mul", "neg", "plus_zero")
        or (node.op == "power" and node.detail.denominator == 1)
        or (node.op == "div" and not node.args[1].varies)
        or (node.op == "select" and not node.args[0].varies)
        for node in ordered(roots)
        if node.varies
    )


def linear_form(root: Node, variable: Node) -> tuple[Node, Node] | None:
    """(a, b) such that root = a * variable + b, if it has that form."""
    graph = root.graph
    forms: dict[Node, tuple[Node, Node]] = {variable: (graph.one, graph.zero)}
    for node in ordered([root], stop=lambda node: node is variable or not node.depends & variable.depends):
        moving = [arg in forms for arg in node.args]
        if node is variable or not any(moving):
            continue
        a, b = zip(*(forms.get(arg, (graph.zero, arg)) for arg in node.args), strict=True)
        if node.op in ("add", "sub", "neg"):
            forms[node] = graph.remake(node, a), graph.remake(node, b)
        elif node.op == "mul" and not all(moving):
            forms[node] = a[0] * b[1] + b[0] * a[1], b[0] * b[1]
        elif node.op == "div" and not moving[1]:
            forms[node] = a[0] / b[1], b[0] / b[1]
        elif node.op == "select" and not moving[0]:
            forms[node] = b[0].select(a[1], a[2]), b[0].select(b[1], b[2])
        else:
            return None
    return forms.get(root, (graph.zero, root))
