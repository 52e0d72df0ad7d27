"""`<name>_rhs` and `<name>_jacobian`: the equations as they are written, in plain C for the host's processor.

The kernel's own routines would not do. They read locked branches, carry tangents, and live on the device.
"""

import functools
from typing import Any

from kerngen.emit.context import base_context, printer_for
from kerngen.emit.linker import Linker
from kerngen.emit.names import identifiers
from kerngen.emit.prefixes import prefixed
from kerngen.emit.routines import Routine
from kerngen.emit.source import Lanes
from kerngen.emit.templates import QUALIFIERS
from kerngen.graph.derive import tangents
from kerngen.graph.nodes import Node, ordered
from kerngen.targets.dialects import dialect_for
from kerngen.vendoring.defaults import Defaults

_SECTION = "The equations"
_MOST_ENTRIES = 2**31 - 1  # The printer's indices are ints.


class HostEquations:
    """`functions` are those that the header declares, and `absent` says why any other is not."""

    def __init__(self, defaults: Defaults) -> None:
        self._defaults, self._code = defaults, defaults.code
        self._model = model = self._code.plan.model
        self._slopes = self._code.plan.equations.dynamics.as_written
        self._names = {"y": identifiers(model.states, "y_"), "p": identifiers(model.params, "p_")}
        self.has_mass, self.constraints = model.model.mass is not None, len(model.model.algebraic)
        nodes = ordered(self._slopes)
        self._lists = sorted({a for a in map(_list_read_by, nodes) if a is not None})
        lacking = [identifiers(model.arrays, "")[a] for a in self._lists if defaults.lists[a] is None]
        wanted = ["rhs", *["jacobian"] * self._code.has.implicit]
        if any(node.op == "past" for node in nodes):
            self.functions, self.reason = list[str](), "the equations have delays, which need the past"
        elif lacking:
            self.functions, self.reason = [], f"the equations read {lacking[0]}, a list without a default"
        elif len(self._slopes) ** 2 > _MOST_ENTRIES:
            self.functions, self.reason = wanted[:1], "the matrix is too large to be dense"
        else:
            self.functions, self.reason = wanted, ""
        self.absent = wanted[len(self.functions) :]

    def _jacobian(self) -> dict[int, Node]:
        states = self._model.y
        rows = tangents(self._slopes, {y: {j: y.graph.one} for j, y in enumerate(states)}.get)
        return {i * len(states) + j: row[j] for i, row in enumerate(rows) for j in sorted(row)}

    def _leaf(self, node: Node) -> tuple[str, str] | None:
        if node.op != "input":
            return None
        array, index = node.detail
        if array == "t":
            return "", "t"
        return self._names[array][index], f"{'y' if array == 'y' else 'run->p'}[{index}]"

    def source(self) -> str:
        """It goes into the host's code, after the built-in defaults."""
        code, dtype = self._code, self._code.layout.dtype
        dialect = dialect_for("cpu", dtype)
        shared = base_context(dialect, dtype, Lanes()) | {"unrolled": False}
        own: dict[str, Any] = {"n": code.stem, "N": code.stem.upper(), "layout": code.layout}
        own |= {"defaults": self._defaults, "read_lists": self._lists}
        templates = ["math/basics", "math/logarithm", *dialect.templates, "host/equations"]
        linker = Linker(dialect, dict.fromkeys(templates, own), shared)
        printer = printer_for(dialect, dtype, Lanes())
        linker.include(printer.called)
        qualifiers = {name: str(shared.get(name, "")) for name in QUALIFIERS}
        for routine in (
            Routine("slopes", "The right-hand side.", self._slopes.copy),
            Routine("partials", "The Jacobian's entries that are not always 0.", self._jacobian),
        ):
            write = functools.partial(routine.function, printer, self._leaf, qualifiers, False)
            linker.define(routine.name, write, _SECTION)
        entries = [f"{name}_entry" for name in self.functions]
        text = linker.link(linker.render("heading"), entries, "", [_SECTION])
        return prefixed(text, code.stem, "point", [f"{code.stem}_{name}" for name in self.functions]).strip()


def _list_read_by(node: Node) -> int | None:
    if node.op == "strip" and node.detail.kind == "element":
        return int(node.detail.source)
    return int(node.detail) if node.op == "element" else None
