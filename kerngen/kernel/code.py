"""Renders a program as a solver kernel in any dialect."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kerngen.emit.context import base_context, printer_for
from kerngen.emit.dialect import Dialect
from kerngen.emit.linker import Linker, environment
from kerngen.emit.names import identifiers, stem
from kerngen.emit.source import Lanes, Source
from kerngen.errors import ModelError, warn
from kerngen.kernel.families.tableau import method_named
from kerngen.kernel.layout import PACKING, PROGRESS, SETTINGS, Layout
from kerngen.kernel.parts.noise import require_suited
from kerngen.kernel.plan import Features
from kerngen.kernel.program import Program, Spec
from kerngen.kernel.routines import Outputs, Routines
from kerngen.model.model import Model
from kerngen.status import RUNNING, STIFF, Status
from kerngen.targets.dialects import dialect_for
from kerngen.version import __version__

MAX_WIDTH = 20_000  # States and their tangents.
_SLOW_COMPILE_OPERATIONS = 30_000
# Up to these sizes of a step, all of it is written out in one piece, so that it can stay in registers.
_INLINE_OPERATIONS = {"gpu": 8000, "cpu": 3000}
_TIGHT_OPERATIONS = 300
_UNROLLED_WIDTH = {"gpu": 32, "cpu": 32}


class SolverCode:
    """One model and Spec, ready to be rendered for any target."""

    def __init__(self, model: Model, spec: Spec) -> None:
        self.method = method = method_named(spec.method)
        self.program = program = Program(model, spec)
        if program.width > MAX_WIDTH:
            raise ModelError(
                f"States times sensitivities come to {program.width:,}; the limit is {MAX_WIDTH:,}."
            )
        if method.stochastic:
            require_suited(method.name, method.family, program.noise, program.states)
        self.stem = stem(model.name)
        hot: dict[str, Outputs] = {"rhs": program.rhs}
        if method.implicit:
            hot |= {"iteration_matrix": program.iteration_matrix, "time_slope": program.time_slope}
            hot["jacobian_diagonal"] = list(program.diagonal.values())
        if method.stochastic:
            hot["noise_term"] = program.noise_term
        self._routines = Routines(program, hot)
        self.features = Features(program, method, len(self._routines.derived))

        operations, stages = self._routines.operations, getattr(method, "stages", 3)
        if sum(operations.values()) > _SLOW_COMPILE_OPERATIONS:
            warn(
                f"The model takes {sum(operations.values()):,} operations, so its first compile will be slow."
            )
        entries = len(program.lu.places) if method.implicit else 0
        stage = operations["rhs"] + operations.get("noise_term", 0) + entries * (1 + program.directions.count)
        # About how much arithmetic one attempt is, and how many numbers it works on.
        self.cost = stages * (stage + program.width * (stages + 1) // 2) + operations.get(
            "iteration_matrix", 0
        )
        self.cost += (program.lu.updates if method.implicit else 0) + 40 * program.processes + 20
        self.live_values = program.width * (stages + 2) + entries + 4 * program.processes
        self.tight = (spec.fixed or method.implicit) and self.cost <= _TIGHT_OPERATIONS
        self.cruises = spec.fixed and not (
            method.implicit or self.features.watches or self.features.summaries
        )
        self.cruises &= self.cost <= _INLINE_OPERATIONS["cpu"]
        self.layout = Layout.of(program, method.stage_weights if self.cruises else ())
        self.fields = self.features.fields(self.cruises)
        self.run_values = sum(field.size or 1 for field in self.fields)
        work = program.width * (self.features.stages + self.features.degree + 24) + 3 * entries
        self.private_values = 4 * self.run_values + work + max(operations.values())

    def paused_bytes(self, lanes: Lanes) -> int:
        """At least the size of paused_t."""
        run = self.run_values * np.dtype(self.layout.dtype).itemsize * lanes.count
        return run if lanes.count == 1 else 3 * run + 128

    def linker(self, dialect: Dialect, lanes: Lanes, templates: Sequence[str] = (), **more: Any) -> Linker:
        """A linker with all of the solver's definitions. `templates` add to them, and see `more`."""
        features, program, kind = self.features, self.program, "gpu" if dialect.gpu else "cpu"
        unrolled = program.width <= _UNROLLED_WIDTH[kind] and program.summaries.size <= 32
        unrolled &= all((field.size or 1) <= 64 for field in self.fields)
        inline = unrolled and self.cost <= _INLINE_OPERATIONS[kind]
        context = base_context(dialect, self.layout.dtype, lanes) | vars(features) | more
        context |= {
            "layout": self.layout,
            "settings": SETTINGS,
            "fields": self.fields,
            "unrolled": unrolled,
            "cruises": self.cruises,
            "screens": features.cheap_curve and inline and lanes.count > 1,
            "event_names": identifiers((log.name for log in self.layout.logs), ""),
            "entry_name": f"{self.stem}_kernel",
            "scope": f"{self.stem}_detail",
        }
        # A call would put the whole trajectory in a GPU's slow local memory, however seldom it is made.
        qualifiers = {
            "HOT": "INLINE" if inline else "OUTLINE",
            "COLD": "INLINE" if inline and dialect.gpu else "OUTLINE",
        }
        linker = Linker(dialect, [*templates, *self._templates()], context, qualifiers)
        for name, value in [*Status.__members__.items(), ("RUNNING", RUNNING), ("STIFF", STIFF)]:
            linker.define(name, "#define {} ({:d})".format, name, value)
        self._define_routines(linker, dialect, lanes, inline)
        return linker

    def _templates(self) -> list[str]:
        features, method = self.features, self.method
        wanted = {
            "parts/constraints": not self.program.equations.explicit,
            "families/sde" if method.stochastic else f"families/{method.family}": True,
            "parts/random": method.stochastic,
            "families/implicit": method.implicit,
            "parts/linear": method.implicit,
            **dict.fromkeys(("parts/instants", "parts/sides", "parts/jumps"), features.instants),
            "parts/summaries": features.summaries,
            "parts/crossings": features.watches or features.summaries,
            "control/fixed" if features.fixed else "control/adaptive": True,
        }
        names = [*(name for name, needed in wanted.items() if needed), "loop", "buffers", "norm", "types"]
        return [f"kernel/{name}" for name in names]

    def _define_routines(self, linker: Linker, dialect: Dialect, lanes: Lanes, inline: bool) -> None:
        program, summaries = self.program, self.program.summaries
        printer = printer_for(dialect, self.layout.dtype, lanes)

        def define(name: str, outputs: Any = tuple, x: bool = False) -> None:
            linker.define(name, lambda: self._routines.function(printer, name, outputs(), x, inline))

        for name in ("rhs", "time_slope", "jacobian_diagonal"):
            define(name)
        for name in ("iteration_matrix", "noise_term"):
            define(name, x=True)
        define("derive_constants", lambda: self._routines.derived)
        define("initial_state", lambda: program.initial, x=True)
        define("observe", lambda: program.observed)
        define("coupling", lambda: program.coupling, x=True)
        define("mass_product", lambda: program.mass_product, x=True)
        define("clearance", lambda: program.clearance, x=True)
        define("conditions", lambda: program.conditions, x=True)
        define("read_locks", lambda: program.relock, x=True)
        define("closing_results", summaries.results)
        define("sample_tracks", summaries.samples)
        define("track_openings", lambda: [track.opens for track in summaries.tracks])
        define("next_cut", lambda: [summaries.next_cut()], x=True)
        for k, probe in enumerate(program.probes):
            define(f"probe_{k}", probe.copy, x=True)
        for k, trigger in enumerate(program.triggers):
            define(f"schedule_{k}", trigger.schedule.copy, x=True)
            define(f"assign_{k}", trigger.values.copy, x=True)
            linker.define(f"fire_{k}", linker.macros["firing"], k)

    def heading(self) -> str:
        """The comment that opens each file: the equations and the method."""
        program = self.program
        return (
            environment()
            .get_template("kernel/heading.j2")
            .render(
                name=self.stem,
                version=__version__,
                method=self.method,
                spec=program.spec,
                states=[name[2:] for name in identifiers(program.states, "y_")],
                formulas=self._routines.formulas(program.as_written),
                noise=[
                    zip(row, self._routines.formulas(list(row.values())), strict=True)
                    for row in program.noise
                ],
                model=program.model,
            )
            .strip()
        )

    def source(self, target: str, lanes: Lanes | None = None) -> Source:
        """The kernel that launchers run."""
        lanes = lanes or Lanes()
        dialect = dialect_for(target, self.layout.dtype, simd=lanes.count > 1)
        if dialect.gpu:
            dialect = replace(dialect, templates=("lanes/warps", *dialect.templates))
        linker = self.linker(dialect, lanes, packing=PACKING, progress=PROGRESS)
        text = linker.link(self.heading(), ["entry"], f"{self.stem}_detail")
        size = np.dtype(self.layout.dtype).itemsize * lanes.count
        private, live = size * self.private_values, size * (self.live_values + self.run_values)
        return Source(
            f"{self.stem}_kernel", text, self.layout.arguments, self.layout.dtype, private, lanes, live
        )
