"""Turns graphs into C functions of one shape: name(run, job, t, y, its own arguments[, out])."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from kerngen.emit.printer import Leaf, Printer
from kerngen.emit.rolling import Rolled
from kerngen.emit.statements import Statements
from kerngen.graph.evaluation import cost
from kerngen.graph.lower import expand, fuse
from kerngen.graph.nodes import CONDITIONS, Node

Vector = Sequence[Node] | Mapping[int, Node]  # A mapping leaves the other places as they are.
Members = Mapping[str, Node | Sequence[Node]]
_INLINE_OPERATIONS = 60


@dataclass(frozen=True)
class _Printed:
    """A routine's statements. Its `segments` pass values in an `array` of this `length`, and may read `tables`."""

    segments: list[list[str]]
    array: str
    length: int
    tables: list[str]
    cost: int


@dataclass
class Routine:
    """A C function of the model. Its graphs are built only if a template calls it.

    It fills the array `out` with a vector; or, if it `returns` a type, gives a `real` or a struct of members.
    `arguments` name the graph's inputs x[0], x[1], ... in order, with each array's length, or None for a number.
    """

    name: str
    meaning: str
    build: Callable[[], Vector | Members | Node]
    arguments: Mapping[str, int | None] = field(default_factory=dict)
    returns: str | None = None
    # Whether each step runs it. What it computes from parameters alone is then computed beforehand.
    hot: bool = False
    # Whether `out` never overlaps what it reads. Otherwise all of that is read first, and a long routine spills it.
    apart: bool = False

    @cached_property
    def _built(self) -> Vector | Members | Node:
        return self.build()

    @cached_property
    def outputs(self) -> dict[str, Node]:
        """Each node in operations that C has, by what follows `out` in its assignment."""
        built, placed = self._built, dict[str, Node]()
        if isinstance(built, Node):
            built = {"": built}
        for key, value in built.items() if isinstance(built, Mapping) else enumerate(built):
            place = f"[{key}]" if isinstance(key, int) else key and f".{key}"
            placed |= (
                {place: value}
                if isinstance(value, Node)
                else {f"{place}[{k}]": v for k, v in enumerate(value)}
            )
        return dict(zip(placed, expand(list(placed.values())), strict=True))

    def struct(self) -> str:
        """The definition of the type that it returns."""
        assert isinstance(self._built, Mapping)
        members = [
            f"{'mask' if value.op in CONDITIONS else 'real'} {name};"
            if isinstance(value, Node)
            else f"real {name}[{len(value)}];"
            for name, value in self._built.items()
            if isinstance(value, Node) or value
        ]
        return "\n".join(["typedef struct {", *members, f"}} {self.returns};"])

    def _printed(self, out: str, printer: Printer, leaf: Leaf, constant: str, inline: bool) -> _Printed:
        nodes = list(self.outputs.values())
        places = [out + place for place in self.outputs]
        if nodes and nodes[0].graph.has_loops:
            statements = Statements(dict(zip(places, nodes, strict=True)), printer, leaf)
            if statements.repeat:
                rolled = Rolled(self.name, statements, printer)
                return _Printed(
                    rolled.segments, "held", statements.held, rolled.tables(constant), cost(nodes)
                )
        fused = fuse(nodes)
        late = self.apart and not inline
        segments, carried = printer.segments(dict(zip(places, fused, strict=True)), leaf, late)
        return _Printed(segments, "carry", carried, [], cost(fused))

    def function(self, printer: Printer, leaf: Leaf, qualifiers: Mapping[str, str], inline: bool) -> str:
        """Its definition. One that is short is inlined whatever `inline` says."""
        own = [
            f"{n}[{k}]" if size else n
            for n, size in self.arguments.items()
            for k in range(1 if size is None else size)
        ]

        def read(node: Node) -> tuple[str, str] | None:
            return ("", own[node.detail[1]]) if node.op == "input" and node.detail[0] == "x" else leaf(node)

        thread, constant, result = qualifiers["THREAD"], qualifiers["CONSTANT"], self.returns
        arguments = {"run": "run_t", "job": "job_t", "t": None, "y": "real"}
        arguments |= {name: None if size is None else "real" for name, size in self.arguments.items()}
        parameters = ", ".join(
            f"const {thread}{kind} *{n}" if kind else f"real {n}" for n, kind in arguments.items()
        )
        printed = self._printed("out", printer, read, constant, inline)
        lines, body = (
            printed.tables,
            [f"real {printed.array}[{printed.length}];"] * bool(printed.length) + printed.segments[0],
        )
        if len(printed.segments) > 1:
            printed = self._printed("(*out)" if result else "out", printer, read, constant, inline)
            passed = ", ".join([*arguments, "&out" if result else "out", printed.array])
            lines, body = printed.tables, [f"real {printed.array}[{max(printed.length, 1)}];"]
            for k, statements in enumerate(printed.segments):
                ends = f"{thread}{result or 'real'} *out, {thread}real *{printed.array}"
                lines += [
                    f"{qualifiers['OUTLINE']}void {self.name}_part{k}({parameters}, {ends}) {{",
                    *statements,
                    "}",
                    "",
                ]
                body.append(f"{self.name}_part{k}({passed});")
        short = printed.cost <= _INLINE_OPERATIONS
        qualifier = qualifiers["INLINE" if short or (inline and len(printed.segments) == 1) else "OUTLINE"]
        if result:
            body = [f"{result} out;", *body, "return out;"]
        else:
            parameters += f", {thread}real *out"
        head = [f"/* {self.meaning} */", f"{qualifier}{result or 'void'} {self.name}({parameters}) {{"]
        return "\n".join([*lines, *head, *body, "}"])
