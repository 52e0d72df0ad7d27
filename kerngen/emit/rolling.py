"""Prints groups of statements as loops, so that a model of ranges takes no more code as those grow."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from kerngen.emit import loop_forms
from kerngen.emit.loop_forms import Sum
from kerngen.emit.nests import COUNTERS, bracketed, nests_of, plus, times
from kerngen.emit.printer import SEGMENT_OPERATIONS, Printer
from kerngen.emit.statements import Group, Statements
from kerngen.graph.lower import fuse
from kerngen.graph.nodes import Graph, Node

# An index or a constant; or C for one that changes from turn to turn.
Filled = int | float | str
_MOST_NESTS = 12  # For one group. More would take more room than a table of its indices.
_FEWEST_MEMBERS, _SHORTEST_NEST = 3, 4  # Any two members lie on a line, which is no pattern.
_STARTS = {"add": "ZERO", "mul": "ONE", "larger": "-UNBOUNDED"}


class Rolled:
    """The `statements` of the routine `name`, as `segments` of C that share the array `held`."""

    def __init__(self, name: str, statements: Statements, printer: Printer) -> None:
        self._forms, self._printer = statements.forms, printer
        self._names = {int: f"{name}_places", float: f"{name}_numbers"}
        self._sums, self._operations = itertools.count(), 0
        self.segments: list[list[str]] = [[]]
        for group in statements.groups:
            for lines in self._group(group):
                self.segments[-1] += lines
                if self._operations >= SEGMENT_OPERATIONS:
                    self._operations = 0
                    self.segments.append([])
        self.segments = [segment for segment in self.segments if segment]

    def tables(self, qualifier: str) -> list[str]:
        """The definitions of those that the segments read."""
        lines = []
        for kind, values in self._forms.tables.items():
            texts = list(map(str if kind is int else self._printer.number, values))
            rows = [", ".join(texts[k : k + 16]) + "," for k in range(0, len(texts), 16)]
            head = f"{qualifier} {'int' if kind is int else 'scalar'} {self._names[kind]}[{len(texts)}] = {{"
            lines += [head, *rows, "};", ""] if texts else []
        return lines

    def _group(self, group: Group) -> Iterator[list[str]]:
        """A loop nest, or a single statement, at a time."""
        if len(group.holes) < _FEWEST_MEMBERS:
            yield from (self._statement(group, [], holes) for holes in group.holes)
            return
        columns = [np.array(column) for column in zip(*group.holes, strict=True)]
        indexed = [column.dtype.kind == "i" or np.any(column != column[0]) for column in columns]
        # A constant that differs is found by its member's number.
        numbers = [
            c if c.dtype.kind == "i" else np.arange(len(c)) for c in itertools.compress(columns, indexed)
        ]
        nests = nests_of(list(zip(*(column.tolist() for column in numbers), strict=True)), group.recurrent)
        if len(nests) > min(_MOST_NESTS, max(1, len(group.holes) // _SHORTEST_NEST)):
            modes, holes = self._forms.modes(columns)
            yield self._statement(group, [len(group.holes)], self._filled(modes, iter(holes), 0))
            return
        for nest in nests:
            indices = iter(nest.indices())
            filled = [
                column[0].item() if not changes else self._looked_up(column, next(indices))
                for column, changes in zip(columns, indexed, strict=True)
            ]
            yield self._statement(group, [count for count, _ in nest.loops], filled)

    def _looked_up(self, column: np.ndarray, index: int | str) -> Filled:
        if column.dtype.kind == "i":
            return index
        if isinstance(index, int):
            return float(column[index])
        return f"{self._names[float]}[{plus(self._forms.stored(column), index)}]"

    def _filled(self, modes: Sequence[str], holes: Iterator[Filled], depth: int) -> list[Filled]:
        """The holes of a term, within a loop at this depth."""
        turn, filled = COUNTERS[depth], list[Filled]()
        for mode in modes:
            first = next(holes)
            if mode == "step":
                first = plus(first, times(next(holes), turn))
            elif mode == "wrap":
                stride, modulus, least = itertools.islice(holes, 3)
                first = plus(least, f"({plus(first, times(stride, turn))}) % {bracketed(modulus)}")
            elif mode != "same":
                first = f"{self._names[int if mode == 'places' else float]}[{plus(first, turn)}]"
            filled.append(first)
        return filled

    def _statement(self, group: Group, counts: Sequence[int], holes: Sequence[Filled]) -> list[str]:
        place, *rest = holes
        sums, lines = self._block(group.target.format(place), group.program, rest, len(counts))
        return loop_forms.nest(counts, sums, lines, self._printer.simd, independent=not group.recurrent)

    def _block(
        self,
        target: str,
        program: Sequence[int],
        holes: Sequence[Filled],
        depth: int,
        op: tuple[str, object] | None = None,
    ) -> tuple[list[Sum], list[str]]:
        """The sums that a program needs, and the lines that assign it to `target`; or with `op`, combine the two."""
        graph, texts, exact = Graph(), dict[str, Node](), set[Node]()
        sums, stack, rest = list[Sum](), list[Node](), iter(holes)

        def leaf(text: str) -> Node:
            return texts.setdefault(text, graph.input("hole", len(texts)))

        for kind, *token in map(self._forms.tokens.__getitem__, program):
            if kind == "op":
                name, detail, count, is_exact = token
                stack[-count:] = [graph.make(name, *stack[-count:], detail=detail)]
                exact.update(stack[-1:] * is_exact)
            elif kind == "number":
                number = next(rest)
                stack.append(leaf(f"spread({number})") if isinstance(number, str) else graph.node(number))
            elif kind == "loop":
                (inner, term, modes), total, count = token, f"total{next(self._sums)}", next(rest)
                nested, body = self._block(total, term, self._filled(modes, rest, depth), depth + 1, inner)
                body = [*(line for each in nested for line in each.lines()), *body]
                sums.append(Sum(total, _STARTS[inner[0]], depth, count, body))
                stack.append(leaf(total))
            else:
                stack.append(leaf(token[0].format(next(rest)) if kind == "read" else token[0]))
        [value] = stack
        value = value if op is None else graph.make(op[0], leaf(target), value, detail=op[1])
        sources = {node: ("", text) for text, node in texts.items()}
        segments, carried = self._printer.segments({target: fuse([value], exact)[0]}, sources.get)
        self._operations += graph.size
        if len(segments) == 1:
            return sums, segments[0]
        return sums, [
            f"real carry[{max(carried, 1)}];",
            *(line for part in segments for line in ("{", *part, "}")),
        ]
