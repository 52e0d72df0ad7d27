"""Renders a plan as a solver kernel in any dialect."""

import functools
import hashlib
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kerngen.emit.context import base_context, printer_for
from kerngen.emit.dialect import Dialect
from kerngen.emit.linker import HELPERS, Linker, define_constant
from kerngen.emit.names import identifiers, stem
from kerngen.emit.printer import describe
from kerngen.emit.source import Lanes, Source
from kerngen.emit.templates import QUALIFIERS, environment
from kerngen.emit.workspace import Workspace
from kerngen.graph.nodes import Node
from kerngen.kernel.branches import BRANCH
from kerngen.kernel.layout import PACKING, PROGRESS, SLOT_FIELDS
from kerngen.kernel.part import Field
from kerngen.kernel.plan import Plan
from kerngen.kernel.spec import Spec
from kerngen.kernel.tuning import is_plain
from kerngen.model.model import Model
from kerngen.status import RUNNING, STIFF, Status
from kerngen.targets.dialects import dialect_for
from kerngen.version import __version__

# The headings of the emitted code, in order. Each template names its own.
SECTIONS = (
    "The model",
    "The method",
    "Step control",
    "Saving",
    "Following expressions along a step",
    "Summaries",
    "Events and switches",
    "Delays",
    "Reverse mode",
    "Steady states",
    "The loop",
    "Trajectories and their buffers",
)
_STACK_BESIDE_WORKSPACE = 2**13  # For spills, and for the small arrays that stay.
# A lane that has ended is stepped while it waits for its neighbours, which changes its own h.
_NEXT_STEP = Field("run", "real", "next_h", "the step for a caller's next call to try")
_MOST_SHOWN = 6  # Of a model of ranges, the equations in a file's heading.


class SolverCode:
    """One model and Spec, ready to be rendered for any target."""

    def __init__(self, model: Model, spec: Spec) -> None:
        self.plan = plan = Plan(model, spec)
        self.stem, self.has, self.layout = stem(model.name), plan.has, plan.layout()
        self._records = {record: plan.fields(record) for record in ("run", "sweep", "step", "instant")}
        self._carried = sum(math.prod(field.shape) for field in self._records["run"])
        self._swept = sum(math.prod(field.shape) for field in self._records["sweep"])
        self._names = {"y": identifiers(plan.model.states, "y_"), "p": identifiers(plan.model.params, "p_")}
        self.cost, self.live_values = plan.tuning.cost, plan.tuning.live_values
        self.tight = plan.tuning.is_tight(plan.has)
        self.straight = plan.tuning.is_straight(plan.has)
        self.private_values = plan.tuning.private_values(plan.has, self._carried) + 3 * self._swept

    def paused_bytes(self, lanes: Lanes) -> int:
        """At least the size of paused_t."""
        run = (self._carried + self._swept) * np.dtype(self.layout.dtype).itemsize * lanes.count
        return run if lanes.count == 1 else 3 * run + 128

    def linker(self, dialect: Dialect, lanes: Lanes, templates: Sequence[str] = (), **more: Any) -> Linker:
        """A linker with all of the solver's definitions. `templates` add to them, and see `more`."""
        plan, has, layout = self.plan, self.has, self.layout
        small = plan.tuning.is_small(self._records["run"], dialect.gpu) and not lanes.neighbours
        inline = small and (lanes.count == 1 or plan.tuning.fits_decoded_cache)
        # Whether a caller's own cells go through the loop of SIMD lanes, as a batch does.
        vector_cells = "host/vector_cells" in templates
        keeps_step = vector_cells and not (has.fixed or has.seated)
        records = self._records | {"run": [*self._records["run"], *[_NEXT_STEP] * keeps_step]}
        shared = base_context(dialect, layout.dtype, lanes)
        shared |= {
            "has": has,
            "SHIFTS": "DIRECTIONS + 1" if has.adjoint else "DIRECTIONS",
            "tallies": "lanes/warps" in templates,
            "vector_cells": vector_cells,
            "keeps_step": keeps_step,
            "keeps_own_run": lanes.vectors > 1 and inline and is_plain(has),
            "rolled": lanes.count > 1 and not inline,
            "unrolled": plan.tuning.unrolls(self._records["run"]),
            # Whether a step's root functions are bounded before its dense output is kept, or more is evaluated.
            "screens": has.roots
            and not has.summaries
            and (has.implicit or has.fsal)
            and small
            and lanes.count > 1,
            "HOT": shared["INLINE" if inline else "OUTLINE"],
            # A call would put the whole trajectory in a GPU's slow local memory, however seldom it is made.
            # With delays it is there already, and the whole in one piece takes minutes to compile.
            "COLD": shared["INLINE" if inline and dialect.gpu and not has.delays else "OUTLINE"],
        }
        outer = {"layout": layout, "entry_name": f"{self.stem}_kernel", "scope": f"{self.stem}_detail"}
        outer |= {"packing": PACKING, "slot_fields": SLOT_FIELDS, **more}
        loaded: dict[str, Mapping[str, Any]] = {"math/basics": {}, "math/logarithm": {}}
        loaded |= {"lanes/workspace": {}} if lanes.neighbours else {}
        loaded |= {"lanes/seats": {}} if has.seated else {}
        loaded["kernel/records"] = outer | {"records": records}
        for part in plan.parts:
            loaded |= dict.fromkeys((f"kernel/{name}" for name in part.templates(has)), part.variables(has))
        linker = Linker(dialect, loaded | dict.fromkeys([*dialect.templates, *templates], outer), shared)
        for name, value in self._constants().items():
            linker.define(name, functools.partial(define_constant, name, int(value)), HELPERS)
        printer = printer_for(dialect, layout.dtype, lanes)
        linker.include(printer.called, lanes="run->status != VACANT")
        qualifiers = {name: shared[name] for name in QUALIFIERS}
        for routine in plan.routines:
            write = functools.partial(routine.function, printer, self._leaf, qualifiers, inline)
            linker.define(routine.name, write, SECTIONS[0])
            if routine.returns not in (None, "real") and routine.returns not in linker:
                linker.define(routine.returns, routine.struct)
        return linker

    def _constants(self) -> dict[str, int]:
        layout = self.layout
        return {
            **Status.__members__,
            "RUNNING": RUNNING,
            "STIFF": STIFF,
            **{f"{name.upper()}_SLOT": slot for name, slot in layout.slots.items()},
            **{f"{block.name.upper()}_ROW": layout.row(block.name) for block in layout.blocks},
            **{f"{note.cause.name}_NOTE": n for n, note in reversed(list(enumerate(layout.notes, start=1)))},
            **{f"PROGRESS_{name.upper()}": item for item, name in enumerate((*PROGRESS, "tallies"))},
        }

    def _leaf(self, node: Node) -> tuple[str, str] | None:
        """A name to give an input, or "", and where C finds it."""
        if node.op != "input":
            return None
        array, index = node.detail
        if array == "track":
            assert self.plan.delays is not None
            return "", str(self.plan.delays.columns.index(index))
        if array == "rtol" or (array == "atol" and not self.has.tolerances):
            return "", "spread(job->settings.rtol)" if index is None else f"spread(job->atol[{index}])"
        source = array if array in ("t", "y") else "run->branch" if array == BRANCH else f"run->{array}"
        names = self._names.get(array, [])
        name = names[index] if names and index < len(names) else ""
        return name, source if index is None else f"{source}[{index}]"

    def _formulas(self, roots: Sequence[Node]) -> list[str]:
        arrays = identifiers(self.plan.model.arrays, "p_")

        def name(node: Node) -> str:
            found = (arrays[node.detail], "") if node.op == "element" else self._leaf(node) or ("", "")
            return found[0][2:] or found[1]

        return describe(roots, name)

    def heading(self) -> str:
        """The comment that opens each file: the equations and the method."""
        plan, dynamics = self.plan, self.plan.equations.dynamics
        shown = _MOST_SHOWN if plan.model.graph.has_loops else len(plan.model.states)
        variables = {
            "name": self.stem,
            "version": __version__,
            "method": plan.family.method,
            "spec": plan.spec,
            "model": plan.model.model,
            "states": [name[2:] for name in self._names["y"][:shown]],
            "more": len(plan.model.states[shown:]),
            "formulas": self._formulas(dynamics.as_written[:shown]),
            "noise": [
                zip(row, self._formulas(list(row.values())), strict=True) for row in dynamics.noise[:shown]
            ],
        }
        return environment().get_template("kernel/heading.j2").render(variables).strip()

    @functools.cached_property
    def digest(self) -> str:
        """It changes with anything that could change what the kernel's fields mean."""
        return hashlib.sha256(self.source("cpu").text.encode()).hexdigest()

    def source(self, target: str, lanes: Lanes | None = None) -> Source:
        """The kernel that launchers run."""
        lanes = lanes or Lanes()
        dialect = dialect_for(target, self.layout.dtype, simd=lanes.count > 1)
        linker = self.linker(dialect, lanes, ["lanes/warps"] * dialect.gpu)
        workspace = Workspace(dialect)
        rewrite = workspace if lanes.neighbours else str
        text = linker.link(self.heading(), ["entry"], f"{self.stem}_detail", SECTIONS, rewrite=rewrite)
        size = np.dtype(self.layout.dtype).itemsize * lanes.count
        # What a routine passes between its parts is known only once it is printed.
        passed = max(map(int, re.findall(r"real (?:held|carry)\[(\d+)\]", text)), default=0)
        private, live = size * (self.private_values + passed), size * (self.live_values + self._carried)
        if lanes.neighbours:
            private = live = _STACK_BESIDE_WORKSPACE
        entry, layout = f"{self.stem}_kernel", self.layout
        tape = size * self.plan.tape.numbers(dialect.gpu) if self.plan.tape else 0
        return Source(
            entry,
            text,
            layout.arguments,
            layout.dtype,
            private_bytes=private,
            lanes=lanes,
            live_bytes=live,
            workspace_bytes=size * workspace.cells,
            tape_bytes=tape,
            straight=self.straight,
        )
