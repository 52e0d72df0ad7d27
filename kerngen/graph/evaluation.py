"""Evaluating a graph: its values in Python, and about what it costs a kernel."""

from collections.abc import Callable, Iterable, Sequence

from kerngen.graph.nodes import DATA, Node, ordered
from kerngen.graph.operations import OPERATIONS, compute


def evaluate(order: Sequence[Node], leaf: Callable[[Node, list[float]], float]) -> dict[Node, float]:
    """The value of each of the `ordered` nodes; `leaf` gives those of inputs and data."""
    values: dict[Node, float] = {}
    for node in order:
        operands = [values[arg] for arg in node.args]
        if not node.depends:
            values[node] = node.detail
        elif node.op == "count":
            values[node] = operands[0]
        elif node.op == "input" or node.op in DATA:
            values[node] = leaf(node, operands)
        else:
            values[node] = compute(node.op, node.detail, operands)
    return values


def cost(roots: Iterable[Node], turns: bool = True) -> int:
    """About how many instructions `roots` take. Without `turns`, a loop's term counts once."""
    order = ordered(roots)
    loops = (node.detail for node in order if node.op == "loop")
    looped = sum((1 + cost([body.term])) * (body.length if turns else 1) for body in loops)
    return looped + sum(OPERATIONS[node.op].cost for node in order if node.args)
