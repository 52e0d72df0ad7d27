"""Cuts a routine's graph into statements, and groups those of one shape, which a loop can then run.

What several statements need is a statement of its own, whose value waits in the array `held`.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from kerngen.emit.forms import Form, Forms
from kerngen.emit.printer import Leaf, Printer
from kerngen.graph.lower import exact_nodes, expand
from kerngen.graph.nodes import CONDITIONS, VECTORS, Node, ordered, unsigned

HELD = "held[{}]"
FEWEST_TURNS = 8
# A statement is a tree, in which what it uses twice is spelt twice. Anything larger than this is held instead.
_MOST_REPEATED = 40
_CHAINS = {"add": "add", "sub": "add", "mul": "mul", "larger": "larger"}
_INDEXED = re.compile(r"([^{}]*\[)(\d+)(\][^][{}]*)")
_ITEM, _ENTRY, _COUNT = (
    "list_item(run, job, ARRAY_SLOT + {}, {{}})",
    "spread(job->tables[{}])",
    "spread((scalar)({}))",
)


@dataclass
class Group:
    """Statements of one shape. The first hole of each says where its value goes."""

    target: str
    program: tuple[int, ...]
    holes: list[tuple[int | float, ...]]
    recurrent: bool = False  # Each may need those before it, as in a running maximum.


@dataclass
class _Chain:
    """One associative operation on term after term, which may turn out to be a loop."""

    op: tuple[str, object, bool]
    terms: list[Form]
    negative: bool = False


class Statements:
    """`groups` assign each of `outputs` to its key, in an order in which they can run."""

    def __init__(self, outputs: Mapping[str, Node], printer: Printer, leaf: Leaf) -> None:
        self.forms, self.groups, self.held = Forms(), list[Group](), 0
        self._printer, self._leaf = printer, leaf
        self._leaves: dict[Node, Form | None] = {}
        self._known: dict[Node, Form] = {}  # How to read what is held, and vectors.
        self._exact = exact_nodes(list(outputs.values()))
        order = ordered(outputs.values(), stop=self._is_leaf)
        apart, levels = self._apart(order, list(outputs.values())), defaultdict(list)
        depth: dict[Node, int] = {}
        for node in order:
            below = (depth[arg] + (arg in apart) for arg in ([] if self._is_leaf(node) else node.args))
            depth[node] = max(below, default=0)
            if node in apart:
                levels[depth[node]].append(node)
        for level in sorted(levels):
            self._hold([node for node in levels[level] if node.op != "row"])
            for node in (node for node in levels[level] if node.op == "row"):
                self._line_up(node)
        self._assign(outputs)

    @property
    def repeat(self) -> bool:
        """Whether there is anything for a loop to do."""
        looped = any(token[0] == "loop" for token in self.forms.tokens)
        return looped or any(len(group.holes) >= FEWEST_TURNS for group in self.groups)

    def _is_leaf(self, node: Node) -> bool:
        if node not in self._leaves:
            self._leaves[node] = self._read(node)
        return self._leaves[node] is not None

    def _read(self, node: Node) -> Form | None:
        forms, detail = self.forms, node.detail
        if found := self._leaf(node):
            indexed = _split_index(found[1])
            return forms.read(*indexed) if indexed else forms.text(found[1])
        if node.op == "const" and math.isfinite(detail):
            return forms.number(detail)
        if not node.args:
            return forms.text(self._printer.expression(node, [])[0])
        if node.op == "strip":
            text = {"element": _ITEM.format(detail.source), "entry": _ENTRY, "count": _COUNT}[detail.kind]
            return forms.read(text, np.array(detail.places) + detail.source * (detail.kind == "entry"))
        if node.op not in ("element", "entry", "count") or any(arg.op != "const" for arg in node.args):
            return None
        places = [int(arg.detail) for arg in node.args]
        if node.op == "entry":
            return forms.read(_ENTRY, detail[0] + int(np.dot(places, detail[1])))
        return forms.read(_ITEM.format(detail) if node.op == "element" else _COUNT, places[0])

    def _apart(self, order: Sequence[Node], roots: Sequence[Node]) -> set[Node]:
        """The nodes that are statements of their own, besides the outputs. A sign is never one."""
        inner = [node for node in order if not self._is_leaf(node) and node.op != "neg"]
        uses = Counter(map(unsigned, (*roots, *(arg for node in inner for arg in node.args))))
        apart = {node for node in inner if node.op == "row"}
        apart |= {unsigned(arg) for node in inner if node.op in ("row", "loop") for arg in node.args}
        sizes: dict[Node, int] = {}
        for node in inner:
            size = 1 + sum(sizes.get(unsigned(arg), 1) for arg in node.args)
            if uses[node] > 1 and (size > _MOST_REPEATED or node.op == "loop"):
                apart.add(node)
            sizes[node] = 1 if node in apart else size
        owners: dict[Node, object] = {}
        for number, root in enumerate(map(unsigned, roots)):
            if owners.setdefault(root, number) != number:
                apart.add(root)
        for node in reversed(inner):
            owner = node if node in apart else owners[node]
            for arg in map(unsigned, node.args):
                if owners.setdefault(arg, owner) != owner:
                    apart.add(arg)
        self._uses = uses
        return {node for node in apart if not self._is_leaf(node)}

    def _form(self, root: Node, given: Mapping[Node, Form], exact: set[Node]) -> Form:
        """Of a statement, or of a loop's term. `given` says how to read all that it does not compute itself."""
        found: dict[Node, Form | _Chain] = {}

        def whole(node: Node) -> Form:
            if isinstance(form := found[node], _Chain):
                form = found[node] = self._closed(form)
            return form

        for node in ordered([root], stop=lambda node: node in given or self._is_leaf(node)):
            if node in given or self._is_leaf(node):
                found[node] = given.get(node) or self._leaves[node]  # type: ignore[assignment]
            elif node.op == "loop":
                [term] = expand([node.detail.term])
                items = dict(zip(node.detail.items, map(whole, node.args), strict=True))
                form = self._form(term, items, exact_nodes([term]))
                found[node] = self.forms.loop("add", None, form, node.detail.length)
            elif (link := self._linked(node, found, whole, node in exact)) is not None:
                found[node] = link
            else:
                found[node] = self.forms.apply(
                    node.op, node.detail, list(map(whole, node.args)), node in exact
                )
        return whole(root)

    def _linked(
        self, node: Node, found: Mapping[Node, Form | _Chain], whole: Callable[[Node], Form], exact: bool
    ) -> _Chain | None:
        """The chain that ends at `node`. It takes over the longest among its operands that nothing else uses."""
        op = ("add" if node.op == "neg" else _CHAINS.get(node.op, ""), node.detail, exact)
        open_ = [
            (len(chain.terms), -k, chain)
            for k, arg in enumerate(node.args)
            if isinstance(chain := found[arg], _Chain)
            and (chain.op == op or (node.op == "neg" and chain.op[0] == "add"))
            and self._uses[unsigned(arg)] == 1
        ]
        if not op[0] or (node.op == "neg" and not open_):
            return None
        _, place, chain = (
            max(open_, key=lambda each: each[:2]) if open_ else (0, 0, _Chain(op, [whole(node.args[0])]))
        )
        if node.op == "neg":
            chain.negative = not chain.negative
            return chain
        chain.negative ^= node.op == "sub" and place != 0
        chain.terms.append(
            whole(node.args[1 + place]).negated(chain.negative != (node.op == "sub" and place == 0))
        )
        return chain

    def _closed(self, chain: _Chain) -> Form:
        (op, detail, exact), forms = chain.op, self.forms
        terms = [term.negated(chain.negative) for term in chain.terms]
        alike = defaultdict(list)
        for term in terms if len(terms) >= FEWEST_TURNS else ():
            if not any(isinstance(hole, np.ndarray) for hole in term.holes):
                alike[term.shape].append(term)
        long = {shape: each for shape, each in alike.items() if len(each) >= FEWEST_TURNS}
        looped = {id(term) for each in long.values() for term in each}
        terms = [term for term in terms if id(term) not in looped]
        for each in long.values():
            terms.append(forms.loop(op, detail, forms.stacked(sorted(each, key=Form.order)), len(each)))
        total = terms[0]
        for term in terms[1:]:
            total = forms.apply(op, detail, [total, term], exact)
        return total

    def _hold(self, nodes: Sequence[Node]) -> None:
        forms, values = self.forms, []
        for node in nodes:
            form = self._form(node, self._known, self._exact)
            if node.op in CONDITIONS:
                form = forms.apply("select", None, [form, forms.number(1.0), forms.number(0.0)])
            values.append(form.unsigned())
        for node, (negative, _), slot in zip(nodes, values, self._slots([v for _, v in values]), strict=True):
            form = forms.read(HELD, slot).negated(negative)
            is_mask = node.op in CONDITIONS
            self._known[node] = forms.apply("lt", "smooth", [forms.number(0.0), form]) if is_mask else form

    def _slots(self, values: Sequence[Form]) -> list[int]:
        """Adds the statements that hold these values. Those of one shape lie side by side, in the order they read."""
        slots, alike = [0] * len(values), defaultdict(list)
        for k, value in enumerate(values):
            alike[self.forms.signed(value)].append(k)
        for program, members in alike.items():
            members = [members[k] for k in _by_stencil([values[k].holes for k in members])]
            for k in members:
                slots[k], self.held = self.held, self.held + 1
            self._add(Group(HELD, program, [(slots[k], *values[k].holes) for k in members]))
        return slots

    def _add(self, group: Group) -> None:
        last = self.groups[-1] if self.groups else None
        if (
            last
            and last.program == group.program
            and len(group.holes) == 1
            and (last.recurrent or len(last.holes) == 1)
        ):
            last.holes += group.holes
            last.recurrent = True
        else:
            self.groups.append(group)

    def _line_up(self, row: Node) -> None:
        """Members that are not all read in one way are copied first."""
        members = [self._form(arg, self._known, self._exact) for arg in row.args]
        if len({member.shape for member in members}) > 1:
            members = [self.forms.read(HELD, slot) for slot in self._slots(members)]
        self._known[row] = self.forms.stacked(members)

    def _assign(self, outputs: Mapping[str, Node]) -> None:
        alike: dict[tuple[str, tuple[int, ...]], list[tuple[int | float, ...]]] = defaultdict(list)
        for place, node in outputs.items():
            assert node.op not in VECTORS
            form = self._form(node, self._known, self._exact)
            target, index = _split_index(place) or (place, 0)
            alike[target, self.forms.signed(form)].append((index, *form.holes))
        self.groups += [Group(*key, [holes[k] for k in _by_stencil(holes)]) for key, holes in alike.items()]


def _split_index(text: str) -> tuple[str, int] | None:
    """("y[{}]", 3) for "y[3]"."""
    found = _INDEXED.fullmatch(text)
    return (f"{found[1]}{{}}{found[3]}", int(found[2])) if found else None


def _by_stencil(members: Sequence[Sequence[int | float]]) -> list[int]:
    """An order in which those that read at the same distances come together, as the edges of a grid do."""
    columns = [np.array(c) for c in zip(*members, strict=True) if isinstance(c[0], int) and len(set(c)) > 1]
    if not columns:
        return list(range(len(members)))
    keys = [columns[0], *(column - columns[0] for column in reversed(columns[1:]))]
    order: list[int] = np.lexsort(keys).tolist()
    return order if columns[0][order[0]] <= columns[0][order[-1]] else order[::-1]
