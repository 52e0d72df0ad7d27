"""Turns lists of nodes into C functions of one shape: name(run, job, t, y[, x], out)."""

from collections.abc import Mapping, Sequence

from kerngen.emit.names import identifiers
from kerngen.emit.printer import Printer, describe
from kerngen.graph.lower import expand, fuse, share_reciprocals
from kerngen.graph.nodes import CONDITIONS, FIXED, Node, ordered
from kerngen.kernel.program import Program

Outputs = Sequence[Node] | Mapping[int, Node]
_INLINE_OPERATIONS = 60


def _by_place(outputs: Outputs) -> dict[int, Node]:
    return dict(outputs) if isinstance(outputs, Mapping) else dict(enumerate(outputs))


class Routines:
    """Prints one program's functions. Those in `hot` read what is fixed during a step from `run->derived`."""

    def __init__(self, program: Program, hot: Mapping[str, Outputs]) -> None:
        self._program = program
        self._names = {"y": identifiers(program.states, "y_"), "p": identifiers(program.params, "p_")}
        self._hot: dict[str, dict[int, Node]] = {}
        hoisted: dict[Node, None] = {}
        for name, outputs in hot.items():
            placed = _by_place(outputs)
            roots = share_reciprocals(expand(list(placed.values())))
            self._hot[name] = dict(zip(placed, roots, strict=True))
            fixed = (node for node in ordered(roots, stop=_worth_hoisting) if _worth_hoisting(node))
            hoisted |= dict.fromkeys(fixed)
        self.derived = list(hoisted)
        graph = program.graph
        slots = dict(zip(self.derived, graph.inputs("derived", len(hoisted)), strict=True))
        for placed in self._hot.values():
            placed.update(zip(placed, _replace(list(placed.values()), slots), strict=True))
        self.operations = {
            name: program.operations(list(placed.values())) for name, placed in self._hot.items()
        }

    def _leaf(self, node: Node) -> tuple[str, str] | None:
        if node.op != "input":
            return None
        array, index = node.detail
        source = array if array in ("t", "x", "y") else f"run->{array}"
        names = self._names.get(array, [])
        return names[index] if names and index < len(names) else "", source + (
            "" if index is None else f"[{index}]"
        )

    def formulas(self, roots: Sequence[Node]) -> list[str]:
        """For comments."""
        arrays = identifiers(self._program.arrays, "p_")

        def name(node: Node) -> str:
            found = (arrays[node.detail], "") if node.op == "element" else self._leaf(node) or ("", "")
            return found[0][2:] or found[1]

        return describe(roots, name)

    def function(self, printer: Printer, name: str, outputs: Outputs, x: bool, inline: bool) -> str:
        """The C function; a hot one needs no `outputs`. One that is short is inlined whatever `inline` says."""
        placed = self._hot.get(name)
        if placed is None:
            placed = _by_place(outputs)
            placed = dict(zip(placed, expand(list(placed.values())), strict=True))
        roots = fuse(list(placed.values()))
        segments, carried = printer.segments(dict(zip(placed, roots, strict=True)), self._leaf)
        parameters = "const THREAD run_t *run, const THREAD job_t *job, real t, const THREAD real *y, "
        parameters += ("const THREAD real *x, " if x else "") + "THREAD real *out"
        parts = []
        body = segments[0]
        if len(segments) > 1:
            passed = f"run, job, t, y, {'x, ' if x else ''}out, carry"
            body = [
                f"real carry[{max(carried, 1)}];",
                *(f"{name}_part{k}({passed});" for k in range(len(segments))),
            ]
            for k, lines in enumerate(segments):
                parts += [
                    f"OUTLINE void {name}_part{k}({parameters}, THREAD real *carry) {{",
                    *lines,
                    "}",
                    "",
                ]
        short = self._program.operations(roots) <= _INLINE_OPERATIONS
        qualifier = "INLINE" if short or (inline and len(segments) == 1) else "OUTLINE"
        return "\n".join([*parts, f"{qualifier} void {name}({parameters}) {{", *body, "}"])


def _worth_hoisting(node: Node) -> bool:
    free = not node.args or node.op in CONDITIONS or node.op == "neg"
    return node.depends == FIXED and not free


def _replace(roots: Sequence[Node], replacements: Mapping[Node, Node]) -> list[Node]:
    """`roots` with nodes replaced, and no operand reordered."""
    new = dict(replacements)
    for node in ordered(roots, stop=replacements.__contains__):
        if node not in new:
            new[node] = (
                node.graph.make(node.op, *(new[a] for a in node.args), detail=node.detail)
                if node.args
                else node
            )
    return [new[root] for root in roots]
