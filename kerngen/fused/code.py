"""Renders formulas as a kernel that maps arrays to arrays, in any dialect."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from kerngen.emit.context import base_context, printer_for
from kerngen.emit.dialect import Dialect
from kerngen.emit.formatting import tidy
from kerngen.emit.linker import Linker
from kerngen.emit.names import identifiers, stem
from kerngen.emit.printer import describe
from kerngen.emit.source import Argument, Lanes, Source
from kerngen.errors import InputError, ModelError, TargetError
from kerngen.graph.convert import Converter
from kerngen.graph.lower import expand, fuse
from kerngen.graph.nodes import Graph, Node, ordered
from kerngen.graph.tables import TableData
from kerngen.inputs.specify import dtype_named
from kerngen.model.expressions import name_of
from kerngen.model.formulas import Formulas
from kerngen.targets.catalogue import TARGETS
from kerngen.targets.dialects import dialect_for
from kerngen.version import __version__

_SECTIONS = ("The formulas",)


class ElementwiseCode:
    """Formulas in one precision, ready to be rendered for any target."""

    def __init__(self, function: Formulas, dtype: str) -> None:
        self.dtype, self.stem = dtype, stem(function.name)
        self.tables = TableData(function._tables, dtype)
        names, graph = [name_of(argument) for argument in function.arguments], Graph()
        variables = dict(zip(names, graph.inputs("x", len(names)), strict=True))
        convert = Converter(graph, variables, dtype, tables=self.tables)
        self._written = [node.as_number() for node in map(convert, function.expressions, function._titles)]
        self._roots = fuse(expand(self._written))
        self.operations = len(ordered(self._roots))
        self._inputs = identifiers(names, "in_")
        self._outputs = [f"out_{k}" for k in range(len(self._roots))]
        self._arguments = (
            Argument("settings", "settings_t", "value"),
            *(Argument(name, "scalar", "input") for name in self._inputs),
            *(Argument(name, "scalar", "output") for name in self._outputs),
            *([Argument("tables", "scalar", "input")] if self.tables.size else []),
        )
        self._settings = np.dtype([("count", "i4"), ("share", "i4"), ("step", "i4", (len(names),))])

    def settings(self, count: int, share: int, steps: list[int]) -> Any:
        """The kernel's first argument; see settings_t."""
        return np.array((count, share, steps), self._settings)

    def _linker(self, dialect: Dialect, lanes: Lanes) -> Linker:
        if dialect.most_arguments and len(self._arguments) > dialect.most_arguments:
            raise TargetError(
                f"A kernel for {dialect.name} takes at most {dialect.most_arguments - 1} arrays, and this one "
                f"would take {len(self._arguments) - 1}. Split the expressions over several functions."
            )

        def leaf(node: Node) -> tuple[str, str] | None:
            return (self._inputs[node.detail[1]], f"x[{node.detail[1]}]") if node.op == "input" else None

        printer = printer_for(dialect, self.dtype, lanes)
        segments, carried = printer.segments({f"out[{k}]": root for k, root in enumerate(self._roots)}, leaf)
        own = {
            "layout": SimpleNamespace(arguments=self._arguments),
            "name": self.stem,
            "scope": f"{self.stem}_detail",
            "version": __version__,
            "dtype": self.dtype,
            "inputs": self._inputs,
            "outputs": self._outputs,
            "formulas": describe(self._written, lambda node: self._inputs[node.detail[1]]),
            "tables": bool(self.tables.size),
            "segments": segments,
            "carried": carried,
        }
        entries = TARGETS[dialect.name].template("elementwise")
        templates = ["math/basics", "math/logarithm", *dialect.templates, "fused/kernel", entries]
        linker = Linker(dialect, dict.fromkeys(templates, own), base_context(dialect, self.dtype, lanes))
        linker.include(printer.called)
        return linker

    def source(self, target: str, lanes: Lanes) -> Source:
        """The kernel that launchers run."""
        linker = self._linker(dialect_for(target, self.dtype, simd=lanes.count > 1), lanes)
        text = linker.link(linker.render("heading"), ["launched_entry"], f"{self.stem}_detail", _SECTIONS)
        private = self.operations * np.dtype(self.dtype).itemsize * lanes.count
        return Source(f"{self.stem}_kernel", text, self._arguments, self.dtype, private, lanes)

    def files(self, dialect: Dialect) -> dict[str, str]:
        linker = self._linker(dialect, Lanes())
        text = linker.link(linker.render("heading"), ["vendored_entry"], f"{self.stem}_detail", _SECTIONS)
        return {
            f"{self.stem}.{dialect.extension}": text,
            f"{self.stem}.h": tidy(linker.render("header"), dialect),
        }


def files_for(function: Formulas, target: str, **options: Any) -> dict[str, str]:
    """The source and the C header of `function`, by file name. The one option is `dtype`."""
    for name, value in options.items():
        if name != "dtype" and value is not None and value is not False:
            raise InputError(f"{name} is for models: an elementwise function takes only dtype.")
    if function._tables:
        raise ModelError(
            "An elementwise function with a Table runs from Python, but cannot be written as source. "
            "Pass the table's value as an argument."
        )
    dtype = dtype_named(options.get("dtype") or getattr(function, "dtype", None))
    dialect = dialect_for(target, dtype)
    if not TARGETS[target].elementwise:
        able = sorted(name for name, record in TARGETS.items() if record.elementwise)
        raise TargetError(f"Elementwise functions are written for {', '.join(able)}; not for {target}.")
    return ElementwiseCode(function, dtype).files(dialect)
