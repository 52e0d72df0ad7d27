"""Calls of users' C functions. All that is known of one is the derivatives that came with it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from kerngen.graph.nodes import Node, rewrite, substitute
from kerngen.model.calls import Call


@dataclass(frozen=True, repr=False)
class Callee:
    """The `detail` of a call. `convert` gives the node of an expression, from those of its variables."""

    function: type[Call]
    convert: Callable[[Any, dict[str, Node], str], Node] = field(compare=False)
    _slopes: dict[int, Node | None] = field(default_factory=dict, compare=False)

    def __repr__(self) -> str:
        # It orders operands, so giving derivatives changes no rounding.
        return self.function.definition.body.digest

    def slope(self, position: int, arguments: Sequence[Node]) -> Node:
        """A missing one is refused only if it is printed: many derivatives are made and never used."""
        graph, body = arguments[0].graph, self.function.definition.body
        stand_ins = graph.inputs("argument", len(arguments))
        if position not in self._slopes:
            given, variables = (
                self.function.slope(position),
                dict(zip(body.arguments, stand_ins, strict=True)),
            )
            where = f"The derivative of {body.name!r} by {body.arguments[position]!r}"
            self._slopes[position] = None if given is None else self.convert(given, variables, where)
        if (slope := self._slopes[position]) is None:
            return graph.make("no_slope", *arguments, detail=(body.name, body.arguments[position]))
        return substitute([slope], dict(zip(stand_ins, arguments, strict=True)))[0]


def estimated(roots: Sequence[Node]) -> list[Node]:
    """With 0 for each missing derivative: for allowances and scales, which then err on the strict side."""
    if not (roots and roots[0].graph.has_calls):
        return list(roots)
    return rewrite(roots, lambda node, _: node.graph.zero if node.op == "no_slope" else None)
