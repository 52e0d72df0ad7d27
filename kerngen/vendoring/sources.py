"""Renders the files of one model for one target."""

from typing import Any

import numpy as np

from kerngen.emit.context import base_context
from kerngen.emit.linker import Linker
from kerngen.emit.names import identifiers
from kerngen.emit.prefixes import prefixed
from kerngen.emit.source import Lanes
from kerngen.emit.templates import environment
from kerngen.errors import InputError, ModelError, TargetError
from kerngen.inputs.options import MOST_STEPS
from kerngen.kernel.agenda import LEAF_ITEMS, MOST_NUMBERS
from kerngen.kernel.code import SECTIONS
from kerngen.kernel.layout import PROGRESS
from kerngen.run import rings
from kerngen.status import Status
from kerngen.targets.catalogue import target_named
from kerngen.targets.dialects import dialect_for
from kerngen.vendoring import literals
from kerngen.vendoring.cells import Cell
from kerngen.vendoring.defaults import Defaults
from kerngen.vendoring.equations import HostEquations
from kerngen.vendoring.fortran import text as fortran_text
from kerngen.vendoring.vectors import Vectors
from kerngen.version import __version__

# What the C functions return. The numbers are fixed.
RETURNS = (
    ("OK", 0, "done"),
    ("SOME_FAILED", 1, "some trajectories failed: see their status"),
    ("ERROR_ARGUMENT", -1, "a required array is missing, or a count, stride or value is out of range"),
    ("ERROR_OPTIONS", -2, "an option is out of range, or the options did not start from the defaults"),
    ("ERROR_TIMES", -3, "a span is not finite or too long for dt, or save times are out of it or of order"),
    ("ERROR_LISTS", -4, "an indexed parameter or the save times are missing, or have the wrong shape"),
    ("ERROR_ORIGIN", -5, "the model has events or noise, so the option origin must be set"),
    ("ERROR_MEMORY", -6, "the batch does not fit in memory: split it"),
    ("ERROR_DEVICE", -7, "there is no usable device, or its driver or compiler failed"),
)
_WITH_DATA = {
    "ERROR_LISTS": "a datum, an indexed parameter or the save times are missing, or have the wrong shape"
}
# Work-items with a tape or a history on a GPU: about as many as a large one holds at once, if those fit in this.
_MOST_WORKERS, _SCRATCH_BYTES = 2**16, 2**29
_SUFFIXES = """
    real options cell cells batch list device vertex memory_vertex solve advance kernel open close message
    status_name default_params pack_tables set_table init_cell advance_cell rhs jacobian solve_on
    """.split()


class Sources:
    """The files of a solver, by name."""

    def __init__(self, defaults: Defaults, target: str, simd: bool = False) -> None:
        self._defaults, self._code = defaults, defaults.code
        code, plan = self._code, self._code.plan
        self._vectors = vectors = Vectors(code) if simd else None
        self._dialect = dialect = vectors.dialect if vectors else dialect_for(target, code.layout.dtype)
        self.lanes = vectors.widest if vectors else Lanes()
        self._name = name = code.stem
        self._target = target_named(target)
        host = self._target.host
        separate = host.extension if host else ""
        self._source_name = f"{name}.{dialect.extension}"
        self._host_name = f"{name}_host.{separate}" if separate else self._source_name
        self._cell = cell = Cell(defaults)
        self._equations = HostEquations(defaults)
        self._own_constant_space = cell.built_in_tables and bool(dialect.device)
        # A cell has nowhere to keep its past from one call to the next.
        self._advances = not code.has.delays
        if not (host or self._advances):
            raise InputError(
                f"The {target} codelet advances states in place, and so cannot keep the past of delays."
            )
        self._context: dict[str, Any] = {
            "n": name,
            "N": name.upper(),
            "target": self._target,
            "hosted": host is not None,
            "advances": self._advances,
            "opens": bool(separate),
            "device_parameter": f"{name}_device *device, " if separate else "",
            "stream_parameter": f", void *{host.stream_name}" if host and host.streams else "",
            "source_name": self._source_name,
            "host_name": self._host_name,
            "defaults": defaults,
            "continues": defaults.continues,
            "size": plan.model.size,
            "tables": plan.model.tables,
            "triggers": plan.events.triggers,
            "counted": cell.counted,
            "repeats": plan.events.repeats,
            "queue": plan.queue,
            "memory_size": cell.memory_size,
            "agenda": plan.events.agenda,
            "agenda_limits": (LEAF_ITEMS, MOST_NUMBERS),
            "given_tables": cell.given_tables,
            "own_constant_space": self._own_constant_space,
            "tangent_states": plan.directions.states,
            "stepped_layers": plan.sensitivities.layers,
            "gradients": bool(code.layout.directions) and not code.layout.reverse,
            "has_lists": bool(code.layout.arrays or code.layout.saveat or code.layout.data),
            "required_lengths": plan.lists.required_lengths,
            "sets_params": cell.sets_params,
            "carries_gradients": cell.carries_gradients,
            "cell_buffers": cell.buffers,
            "statuses": list(Status),
            "returns": [(n, k, _WITH_DATA.get(n, text) if code.has.data else text) for n, k, text in RETURNS],
            "most_steps": MOST_STEPS,
            "straight": code.straight,
            "progress_items": len(PROGRESS),
        }
        environment().filters.update(
            identifiers=lambda names: identifiers(names, ""),
            number=literals.number,
            array=literals.array,
            string_literal=literals.string_literal,
            prefixed=prefixed,
        )

    def _linker(self) -> Linker:
        layout = self._code.layout
        needed = {
            "seating": True,
            "job": layout.arrays or layout.data or self._own_constant_space or self._vectors,
            "lists": layout.arrays or layout.data,
            "logs": any(log.length for log in layout.logs) and not self._vectors,
            "seams": True,
            "vector_cells": self._vectors,
        }
        templates = ["host/cells"]
        if self._advances:
            templates += [f"host/{name}" for name, wanted in needed.items() if wanted]
            templates += [self._target.template("cells")] if self._target.host else []
        linker = self._code.linker(self._dialect, self.lanes, templates, **self._context)
        if self._vectors:
            self._vectors.vary(linker)
        most, buffers = self._dialect.most_arguments, len(self._cell.buffers) * self._advances
        if most and buffers >= most:
            raise TargetError(
                f"A kernel for {self._target.name} takes at most {most - 1} arrays, and with this model's "
                f"indexed parameters it would take {buffers}. Join some of those into one."
            )
        for symbol in (f"{self._name}_{suffix}" for suffix in _SUFFIXES):
            if symbol in linker or self._name == "host":
                raise ModelError(
                    f"The model's name gives the symbol {symbol}, which is taken. Rename the model."
                )
        return linker

    def _workers(self) -> dict[str, Any]:
        """What the host needs to know of work-items that have memory of their own."""
        code = self._code
        if code.plan.tape:
            numbers = code.plan.tape.numbers(self._dialect.gpu)
        elif code.plan.delays:
            numbers = code.plan.delays.ring_numbers(rings.FEWEST_PIECES)
        else:
            return {}
        each = numbers * np.dtype(code.layout.dtype).itemsize
        fitting = max(1, _SCRATCH_BYTES // (each + code.paused_bytes(Lanes())))
        most = min(1 << fitting.bit_length() - 1, _MOST_WORKERS)
        return {"seat_bytes": each, "most_workers": most, "scratch_bytes": _SCRATCH_BYTES, "rings": rings}

    def _render(self, template: str, **more: Any) -> str:
        code = self._code
        context = base_context(self._dialect, code.layout.dtype, self.lanes) | self._context
        context |= {
            "layout": code.layout,
            "scope": f"{self._name}_detail",
            "cost": code.cost,
            "paused_bytes": code.paused_bytes(Lanes()),
            "has": code.has,
            "equations": self._equations,
            "version": __version__,
            "whole_number": str,
            "exact": lambda value: repr(float(value)),
        }
        return environment().get_template(f"{template}.j2").render(context | more).strip() + "\n"

    def _entries(self) -> list[str]:
        """The definitions that the linker starts from, in the file's order."""
        if not self._advances:
            return ["entry"]
        if self._vectors:
            return ["init_cell", "advance_cell", "entry", "advance_entry"]
        kernels = ["advance_item", "entry", *["advance_entry"] * bool(self._target.host)]
        return ["init_cell", "advance_cell", "open_kernels", *kernels, "close_kernels"]

    def solver(self) -> dict[str, str]:
        linker, heading = self._linker(), self._code.heading()
        entries = [*self._entries(), *["restore_options"] * bool(self._vectors)]
        public = [f"{self._name.upper()}_{name}" for name in ("DECLARATIONS", "DEFAULT_OPTIONS")]
        source = linker.link(
            heading, entries, f"{self._name}_detail", SECTIONS, linker.render("declarations"), public
        )
        files = {f"{self._name}.h": self._render("host/header", heading=heading), self._source_name: source}
        if self._target.host:
            files[self._host_name] = self._render(
                "host/source", source=source, settings_type=linker.render("settings_t"), **self._workers()
            )
        return files

    def example(self, fortran: bool = False) -> dict[str, str]:
        if not self._target.host:
            raise InputError(
                f"The {self._target.name} target is a codelet with no host code, so it has no example."
            )
        lacking = {"--param or --initial": self._defaults.missing, "--data": self._defaults.missing_data}
        for flags, names in lacking.items():
            if names:
                raise InputError(
                    f"The example solves the default trajectory, and there is no default for "
                    f"{', '.join(names)}. Give one with {flags}."
                )
        files = {f"{self._name}_example.c": self._render("host/example")}
        if fortran:
            program = self._render("fortran/example", fortran_string=fortran_text.string_literal)
            files[f"{self._name}_example.f90"] = fortran_text.fitted(program)
        return files | {"Makefile": self._render(self._target.template("makefile"), fortran=fortran)}
