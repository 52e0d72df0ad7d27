"""The operation graph: equal expressions are one node, simplified locally as they are made.

The leaves are const and truth, whose `detail` is the value, and input, whose `detail` is (array, index). Every
other node is one of operations.py. Signs are pulled outwards, so that a - b and b - a share a node.
"""

import functools
import math
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from fractions import Fraction
from typing import Any

from kerngen.errors import ModelError
from kerngen.graph.operations import compute

MAX_NODES = 3_000_000

# What a node depends on. FIXED inputs change only between steps.
FIXED, TIME, STATE, OTHER = 1, 2, 4, 8
_DEPENDS = {"p": FIXED, "side": FIXED, "fixed_item": FIXED, "t": TIME, "y": STATE}
_DEPENDS |= dict.fromkeys(("track", "initial", "recent", "bound"), FIXED)
COMPARISONS = frozenset({"lt", "le", "eq"})
CONDITIONS = COMPARISONS | {"and", "or", "not", "truth"}
VECTORS = frozenset({"row", "strip"})  # See loops.py.
# Only a kernel knows their values.
DATA = (
    frozenset(
        {"element", "entry", "cell", "position", "density", "call", "no_slope", "count", "loop", "past"}
    )
    | VECTORS
)


class Node:
    """One operation. Nodes of a graph are equal only if they are identical."""

    __slots__ = ("args", "depends", "detail", "graph", "op", "rank", "serial")

    def __init__(self, graph: "Graph", op: str, args: tuple["Node", ...], detail: Any) -> None:
        self.graph, self.op, self.args, self.detail = graph, op, args, detail
        self.serial = len(graph._nodes)
        self.depends: int = _DEPENDS.get(detail[0], OTHER) if op == "input" else FIXED if op in DATA else 0
        for arg in args:
            self.depends |= arg.depends
        # Orders operands by structure alone: what else the graph holds must not change a rounding.
        self.rank: int = zlib.crc32(f"{op}{detail!r}{[arg.rank for arg in args]}".encode())

    @property
    def varies(self) -> bool:
        """Whether it can change within a step."""
        return self.depends > FIXED

    def equals(self, value: float) -> bool:
        return self.op == "const" and self.detail == value

    def uses(self, op: str) -> bool:
        return any(node.op == op for node in ordered([self]))

    def __add__(self, other: "Operand") -> "Node":
        return self.graph.add(self, self.graph.node(other))

    def __sub__(self, other: "Operand") -> "Node":
        return self + -self.graph.node(other)

    def __rsub__(self, other: float) -> "Node":
        return -self + other

    def __mul__(self, other: "Operand") -> "Node":
        return self.graph.scale("mul", self, self.graph.node(other))

    def __truediv__(self, other: "Operand") -> "Node":
        return self.graph.scale("div", self, self.graph.node(other))

    def __rtruediv__(self, other: float) -> "Node":
        return self.graph.node(other) / self

    def __neg__(self) -> "Node":
        return self.args[0] if self.op == "neg" else self.graph.make("neg", self)

    def __pow__(self, exponent: int | Fraction) -> "Node":
        if exponent in (0, 1):
            return self if exponent else self.graph.one
        if self.op == "neg" and exponent.denominator == 1:
            return -(self.args[0] ** exponent) if exponent % 2 else self.args[0] ** exponent
        return self.graph.make("power", self, detail=Fraction(exponent))

    def __lt__(self, other: "Operand") -> "Node":
        return self.graph.make("lt", self, other)

    def __le__(self, other: "Operand") -> "Node":
        return self.graph.make("le", self, other)

    def __gt__(self, other: "Operand") -> "Node":
        return self.graph.make("lt", other, self)

    def __ge__(self, other: "Operand") -> "Node":
        return self.graph.make("le", other, self)

    def eq(self, other: "Operand") -> "Node":
        return self.graph.make("eq", self, other)

    def __and__(self, other: "Node") -> "Node":
        return self.graph.join("and", self, other)

    def __or__(self, other: "Node") -> "Node":
        return self.graph.join("or", self, other)

    def __invert__(self) -> "Node":
        return self.args[0] if self.op == "not" else self.graph.make("not", self)

    def __abs__(self) -> "Node":
        return self.graph.make("abs", unsigned(self))

    def __bool__(self) -> bool:
        raise TypeError("A node has no truth value until the kernel runs.")

    def select(self, then: "Operand", otherwise: "Operand") -> "Node":
        a, b = self.graph.node(then), self.graph.node(otherwise)
        if self.op == "truth" or a is b:
            return a if self.detail else b
        return self.graph.make("select", self, a, b)

    def as_number(self) -> "Node":
        return self.select(1, 0) if self.op in CONDITIONS else self

    def call(self, function: str, *others: "Operand") -> "Node":
        return self.graph.make(function, self, *others)

    def weak(self, tangent: "Node") -> "Node":
        """self * tangent, where a zero tangent wins over an infinite self."""
        if tangent.op == "const" or self.op == "const":
            return self * tangent
        return self.graph.make("weak", self, tangent)

    def or_zero(self, where: "Node") -> "Node":
        """0 in place of an infinity or NaN, `where` a condition holds."""
        return (
            self if self.equals(0) or where is self.graph.false else self.graph.make("or_zero", self, where)
        )

    __radd__, __rmul__ = __add__, __mul__


Operand = Node | float


class Graph:
    """Makes and shares nodes."""

    def __init__(self) -> None:
        self._nodes: dict[tuple[Any, ...], Node] = {}
        self.zero, self.one, self.nan = self.node(0), self.node(1), self.node(math.nan)
        self.false, self.true = self._share("truth", (), False), self._share("truth", (), True)
        self.time = self.input("t")
        self.has_calls = False  # Of users' C functions.
        self.has_loops = False  # Long ranges or sums, whose like-shaped parts are printed as loops.
        # Repeated multiplication loses about an ulp for every two factors; higher powers call pow.
        self.largest_product = 8
        self.memory: dict[Any, Any] = {}  # What loops have worked out.

    def _share(self, op: str, args: tuple[Node, ...], detail: Any) -> Node:
        key = (op, args, repr(detail) if op == "const" else detail)
        if key not in self._nodes:
            if len(self._nodes) >= MAX_NODES:
                raise ModelError(f"The model and its derivatives take more than {MAX_NODES:,} operations.")
            self._nodes[key] = Node(self, op, args, detail)
        return self._nodes[key]

    @property
    def size(self) -> int:
        return len(self._nodes)

    def nodes(self) -> list[Node]:
        return list(self._nodes.values())

    def node(self, value: Operand) -> Node:
        return value if isinstance(value, Node) else self._share("const", (), float(value) + 0.0)

    def input(self, array: str, index: int | None = None) -> Node:
        return self._share("input", (), (array, index))

    def inputs(self, array: str, count: int, start: int = 0) -> list[Node]:
        return [self.input(array, index) for index in range(start, start + count)]

    def make(self, op: str, *operands: Operand, detail: Any = None) -> Node:
        """The operation as it stands, or its value if it is constant."""
        args = tuple(self.node(operand) for operand in operands)
        if op in DATA or any(arg.depends for arg in args):
            return self._share(op, args, detail)
        value = compute(op, detail, [arg.detail for arg in args])
        return self._share("truth", (), bool(value)) if op in CONDITIONS else self.node(value)

    def _split_sign(self, node: Node) -> tuple[bool, Node]:
        negative = node.op == "neg" or (node.op == "const" and node.detail < 0)
        return negative, -node if negative else node

    def add(self, a: Node, b: Node) -> Node:
        if a.equals(0) or b.equals(0):
            return b if a.equals(0) else a
        (negative, a), (other_negative, b) = sorted(map(self._split_sign, (a, b)), key=lambda x: _order(x[1]))
        result = self.make("add" if negative == other_negative else "sub", a, b)
        return -result if negative else result

    def scale(self, op: str, a: Node, b: Node) -> Node:
        """a * b or a / b."""
        (negative, a), (other_negative, b) = self._split_sign(a), self._split_sign(b)
        if op == "mul":
            b, a = sorted((a, b), key=_order)
        if a.equals(0) and not b.equals(0):
            return a
        result = a if b.equals(1) else b if op == "mul" and a.equals(1) else self.make(op, a, b)
        return -result if negative != other_negative else result

    def join(self, op: str, a: Node, b: Node) -> Node:
        for one, other in ((a, b), (b, a)):
            if one.op == "truth":
                return other if one.detail == (op == "and") else one
            # Compilers warn of a value that is joined to its own negation.
            if one.op == "not" and one.args[0] is other:
                return self.false if op == "and" else self.true
        return self.make(op, a, b)

    def total(self, terms: Iterable[Node]) -> Node:
        return sum(terms, self.zero)

    def largest(self, nodes: Sequence[Node]) -> Node:
        """Of numbers that need no derivative. Unlike a chain of max, it can be printed as a loop."""
        return functools.reduce(lambda a, b: self.make("larger", a, b), nodes)

    def remake(self, node: Node, args: Sequence[Node]) -> Node:
        """The operation of `node` on other operands, simplified anew."""
        if all(new is old for new, old in zip(args, node.args, strict=True)):
            return node
        if node.op in _SIMPLIFYING:
            return _SIMPLIFYING[node.op](*args)
        return self.make(node.op, *args, detail=node.detail)


_SIMPLIFYING: dict[str, Callable[..., Node]] = {
    "add": Node.__add__,
    "sub": Node.__sub__,
    "mul": Node.__mul__,
    "div": Node.__truediv__,
    "neg": Node.__neg__,
    "and": Node.__and__,
    "or": Node.__or__,
    "not": Node.__invert__,
    "select": Node.select,
    "weak": Node.weak,
    "or_zero": Node.or_zero,
}


def smooth(op: str, *operands: Operand) -> Node:
    """A comparison, abs, min or max that is no switch of the model: it is not located, and its last bit is free."""
    graph = next(operand.graph for operand in operands if isinstance(operand, Node))
    return graph.make(op, *operands, detail="smooth")


def unsigned(node: Node) -> Node:
    """x, of x or -x."""
    return node.args[0] if node.op == "neg" else node


def magnitude(x: Node) -> Node:
    return smooth("abs", unsigned(x))


def _order(node: Node) -> tuple[bool, bool, int]:
    return node.op == "const", not node.varies, node.rank


def ordered(roots: Iterable[Node], stop: Callable[[Node], bool] | None = None) -> list[Node]:
    """All that `roots` need, operands first. The operands of a `stop` node are left out."""
    done: dict[Node, None] = {}
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        node, expanded = stack.pop()
        if node in done:
            continue
        if expanded or not node.args or (stop and stop(node)):
            done[node] = None
        else:
            stack.append((node, True))
            stack.extend((arg, False) for arg in reversed(node.args))
    return list(done)


def states_in(roots: Iterable[Node]) -> list[int]:
    """The places in y that `roots` read."""
    return [node.detail[1] for node in ordered(roots) if node.op == "input" and node.depends == STATE]


def as_made(nodes: Iterable[Node]) -> list[Node]:
    """Where they are to be printed as loops, in the order of their making, which follows that of a range."""
    listed = list(nodes)
    return sorted(listed, key=lambda node: node.serial) if listed and listed[0].graph.has_loops else listed


def rewrite(roots: Sequence[Node], rule: Callable[[Node, list[Node]], Node | None]) -> list[Node]:
    """`roots` with each node replaced by `rule(node, new operands)`, where that is not None."""
    new: dict[Node, Node] = {}
    for node in as_made(ordered(roots)):
        args = [new[arg] for arg in node.args]
        replacement = rule(node, args)
        new[node] = node.graph.remake(node, args) if replacement is None else replacement
    return [new[root] for root in roots]


def substitute(roots: Sequence[Node], replacements: Mapping[Node, Node]) -> list[Node]:
    return rewrite(roots, lambda node, _: replacements.get(node))
