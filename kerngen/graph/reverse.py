"""Reverse differentiation of the graph: the transpose of derive.py, at a cost that does not grow with the inputs.

Three things need care. A branch that is not taken may have no finite slope, so each cotangent goes with the condition
under which it counts. An infinite slope counts as 0, which is right wherever the forward derivative is finite. And
where forward mode amends a derivative (limits.py, ties.py), a node's slopes by its few inputs are taken from there.
"""

import functools
import operator
from collections import defaultdict
from collections.abc import Callable, Sequence

from kerngen.graph.derive import is_flat, is_steep, local_tangent, tangents
from kerngen.graph.loops import Body, member
from kerngen.graph.nodes import CONDITIONS, VECTORS, Node, ordered, smooth

_FEW_INPUTS, _CHAIN = 16, 4
_FEWEST_TRANSPOSED = 8  # Loops over one vector, from which its members' cotangents are loops too.
# Finite operands give these finite slopes.
_TAME = frozenset("input const add sub mul neg sin cos tanh abs min max".split())
# Finite operands give these finite values.
_FINITE = _TAME | VECTORS | CONDITIONS | {"element", "entry", "select", "logistic", "loop"}
Term = tuple[Node, Node]  # A condition, and what counts where it holds.


def pullback(
    roots: Sequence[Node],
    cotangents: Sequence[Node],
    is_source: Callable[[Node], bool],
    *,
    sparse: bool = False,
    kinks: bool = True,
) -> dict[Node, Node]:
    """For each input or element that `is_source`, the roots' derivatives by it times their `cotangents`, summed.

    With `sparse`, a root whose cotangent is 0 adds nothing, even if it is not finite. `kinks` is that of `tangents`.
    """
    return _Pullback(roots, is_source, sparse, kinks).of(cotangents) if roots else {}


class _Pullback:
    def __init__(
        self, roots: Sequence[Node], is_source: Callable[[Node], bool], sparse: bool, kinks: bool
    ) -> None:
        self._roots, self._graph, self._sparse = roots, roots[0].graph, sparse
        self._is_source, self._order = is_source, ordered(roots)
        # The sources that each node moves with, or None if they are many.
        self._moving: dict[Node, frozenset[Node] | None] = {}
        for node in self._order:
            if node.op in ("input", "element") and is_source(node):
                self._moving[node] = frozenset([node])
            elif node.op == "strip" and node.detail.kind == "element":
                if any(is_source(member(node, k)) for k in range(node.detail.length)):
                    self._moving[node] = None
            elif not is_flat(node) and (below := [self._moving[a] for a in node.args if a in self._moving]):
                sources = None if None in below else frozenset().union(*filter(None, below))
                self._moving[node] = sources if sources and len(sources) <= _FEW_INPUTS else None
        self._amended = self._amended_slopes(kinks)
        self._wild: set[Node] = set()  # Those that may have no value where they do not count.
        for node in self._order:
            own = ordered([node.detail.term]) if node.op == "loop" else [node]
            if any(each.args and each.op not in _FINITE for each in own) or self._wild.intersection(
                node.args
            ):
                self._wild.add(node)
        self._terms: dict[Node, list[Term]] = defaultdict(list)
        # For a vector: the loops that read it, by their term and its place in that, with their cotangents.
        self._readers: dict[Node, dict[tuple[Body, int], dict[Node, Term]]] = defaultdict(
            lambda: defaultdict(dict)
        )

    def _amended_slopes(self, kinks: bool) -> dict[Node, dict[Node, Node]]:
        graph = self._graph
        small = [node for node, sources in self._moving.items() if sources and node.op not in VECTORS]
        sources = {node for node in small if is_flat(node) or not node.args}
        order = ordered(small)
        found = tangents(order, {n: {0: graph.input("move", n.serial)} for n in sources}.get, kinks)
        moves = {node: tangent.get(0, graph.zero) for node, tangent in zip(order, found, strict=True)}
        amended = [
            node
            for node in small
            if node not in sources
            and moves[node] is not local_tangent(node, [moves[arg] for arg in node.args])
        ]
        slopes = tangents(amended, {node: {node: graph.one} for node in sources}.get, kinks)
        return {node: dict(each) for node, each in zip(amended, slopes, strict=True)}

    def of(self, cotangents: Sequence[Node]) -> dict[Node, Node]:
        true, found = self._graph.true, dict[Node, Node]()
        for root, cotangent in zip(self._roots, cotangents, strict=True):
            self._add(root, ~smooth("eq", cotangent, 0) if self._sparse else true, cotangent)
        for node in reversed(self._order):
            if node.op in VECTORS:
                self._spread(node)
            elif node.args and not is_flat(node) and node in self._terms:
                self._pass_on(node, *self._joined(self._terms.pop(node)))
        for node, terms in self._terms.items():
            where, total = self._joined(terms)
            found[node] = where.select(total, 0)
        return found

    def _add(self, node: Node, where: Node, cotangent: Node) -> None:
        wanted = node in self._moving or (node.op == "element" and self._is_source(node))
        if wanted and not cotangent.equals(0) and where is not self._graph.false:
            self._terms[node].append((where, cotangent))

    def _joined(self, terms: Sequence[Term]) -> Term:
        graph, by_condition = self._graph, defaultdict(list)
        for where, cotangent in reversed(terms):
            by_condition[where].append(cotangent)
        sums = {where: _total(each) for where, each in by_condition.items()}
        if len(sums) == 1:
            return sums.popitem()
        return functools.reduce(operator.or_, sums), graph.total(w.select(c, 0) for w, c in sums.items())

    def _pass_on(self, node: Node, where: Node, cotangent: Node) -> None:
        graph = self._graph
        if node in self._amended:
            for source, slope in self._amended[node].items():
                self._add(source, where, cotangent * slope.or_zero(graph.true))
            return
        for place, arg in enumerate(node.args):
            if arg not in self._moving:
                continue
            if node.op == "select":
                self._add(arg, where & (node.args[0] if place == 1 else ~node.args[0]), cotangent)
            elif arg.op in VECTORS:
                self._readers[arg][node.detail, place][node] = where, cotangent
            elif node.op == "div":
                self._add(
                    arg, where, -(cotangent / node.args[1]) * node if place else cotangent / node.args[1]
                )
            else:
                slope = local_tangent(node, [graph.node(k == place) for k in range(len(node.args))])
                slope = slope.or_zero(graph.true) if is_steep(node) or _has_steep_term(node) else slope
                loses = node.op in ("min", "max", "weak")
                self._add(arg, where & ~smooth("eq", slope, 0) if loses else where, cotangent * slope)

    def _spread(self, vector: Node) -> None:
        """From the loops that read a vector to its members."""
        for (body, place), cotangents in self._readers.pop(vector, {}).items():
            slope, loops = body.slope(place), sorted(cotangents, key=lambda loop: loop.serial)
            nodes = ordered([slope])
            slope = slope.or_zero(self._graph.true) if _has_steep_term(loops[0]) else slope
            terms, true = [cotangents[loop] for loop in loops], self._graph.true
            # Conditions cost, and a network of finite functions needs none: its idle terms are 0 anyway.
            guarded = self._sparse or not self._wild.isdisjoint(loops)
            conditions = dict.fromkeys(where if guarded else true for where, _ in terms)
            counts = true if true in conditions else functools.reduce(operator.or_, conditions)
            weak = list(conditions) != [true] or self._sparse or any(node.op not in _TAME for node in nodes)
            operands, weights = [loop.args for loop in loops], [where.select(c, 0) for where, c in terms]
            found = body.transposed(slope, operands, weights, weak, len(loops) >= _FEWEST_TRANSPOSED)
            for k, cotangent in enumerate(found):
                self._add(member(vector, k), counts, cotangent)


def _total(terms: Sequence[Node]) -> Node:
    """In short chains, which a processor can overlap. Long ones may become loops."""
    graph = terms[0].graph
    if graph.has_loops:
        return graph.total(terms)
    return graph.total(graph.total(terms[k : k + _CHAIN]) for k in range(0, len(terms), _CHAIN))


def _has_steep_term(node: Node) -> bool:
    return node.op == "loop" and any(map(is_steep, ordered([node.detail.term])))
