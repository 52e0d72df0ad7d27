"""Which parts of the solver a program needs, and what a trajectory must carry for them."""

from dataclasses import dataclass

from kerngen.graph.nodes import TIME
from kerngen.kernel.families.tableau import Method
from kerngen.kernel.program import Program


@dataclass(frozen=True)
class Field:
    """A member of run_t. A size of None makes it a single value."""

    type: str
    name: str
    size: int | None
    meaning: str


class Features:
    """The templates see these attributes as variables. A feature that is off emits no code."""

    def __init__(self, program: Program, method: Method, derived: int) -> None:
        self.program, self.method, self.derived = program, method, derived
        self.fixed = program.spec.fixed
        self.single = program.spec.dtype == "float32"
        self.directions = program.directions.count
        self.summaries = bool(program.summaries.tracks)
        self.constraints = bool(program.equations.constraints)
        self.timed = any(node.depends & TIME for node in program.rhs)
        # The slots of `side` that locks and watches have.
        self.locks = list(program.switches.locks.values())
        self.watches = list(program.switches.watches.values())
        self.stops = bool(self.locks) or any(trigger.schedule for trigger in program.triggers)
        self.instants = bool(self.locks or self.watches or program.triggers)
        self.terminal = any(trigger.event.terminal for trigger in program.triggers)
        self.target = "run->stop" if self.stops else "run->t1"
        self.interpolates = bool(program.spec.saveat or self.watches or self.summaries)
        self.degree = 1 if method.stochastic else len(method.b_theta[0])
        explicit = method.family == "explicit_rk"
        # With fixed explicit steps, evaluating the first stage costs no more than carrying the last.
        self.carries_slope = method.fsal and not (explicit and self.fixed)
        self.detects_stiffness = explicit and not self.fixed
        # Whether a step's watches can be bounded without keeping its interpolant, or evaluating anything more.
        self.cheap_curve = (
            bool(self.watches) and not self.summaries and (method.implicit or self.carries_slope)
        )
        self.growth = 6 if method.implicit else 10
        self.stages = method.stages if not method.stochastic else 0
        if explicit and self.interpolates:
            self.stages += len(method.extra_c)

    def fields(self, cruises: bool) -> list[Field]:
        """Reals come first, so that none is padded."""
        program, method, noise = self.program, self.method, self.method.stochastic
        adaptive, watches, processes = not self.fixed, len(self.watches), program.processes
        conditions = sum(trigger.condition is not None for trigger in program.triggers)
        parameters = len(program.params) + len(program.directions.starts)
        normals = 4 * processes * (2 if method.family in ("sri", "sra") else 1)
        splits, saveat = noise and self.stops, program.spec.saveat
        # A bool stands for a single value, and a number for an array of that size.
        members: list[tuple[str, str, bool | int, str]] = [
            ("real", "y", program.width, "the last good state"),
            ("real", "slope", self.carries_slope * program.width, "y' there"),
            ("real", "p", parameters, "the parameters"),
            ("real", "derived", self.derived, "what the equations compute from parameters alone"),
            ("real", "t", True, "the time"),
            ("real", "t_low", adaptive and self.single, "what t is too coarse to hold"),
            ("real", "t0", self.fixed or self.summaries, "the start of the span"),
            ("real", "t1", True, "the end of the span"),
            ("real", "direction", True, "1 forward in time, -1 backward"),
            ("real", "h", adaptive or method.implicit, "the length of the next step"),
            ("real", "last_error", adaptive, "log2 of the last accepted step's squared error"),
            ("real", "dt", self.fixed, "the grid's step, with its sign"),
            ("real", "into", self.fixed, "how far into step n of the grid it is"),
            ("real", "next_save", saveat, "NaN after the last"),
            ("real", "stop", self.stops, "the next time that a step must end at"),
            ("real", "handled", self.stops, "how far along the span timed events have fired"),
            ("real", "side", watches + len(self.locks), "the branch that each switch is on"),
            ("real", "bias", watches, "each watch's value where it last stood on its boundary"),
            ("real", "holds", conditions, "1 for each condition that is true"),
            ("real", "since", bool(watches), "the time since a crossing fired an event"),
            ("real", "shift", self.instants * self.directions, "tangents of the present instant's time"),
            ("real", "end_shift", self.terminal * self.directions, "tangents of a terminal event's time"),
            ("real", "tally", program.summaries.size, "the summaries' integrals and peaks"),
            ("real", "tally_low", program.summaries.integrals, "what rounding dropped from the integrals"),
            ("real", "level", len(program.summaries.levelled), "what each std measures from"),
            ("real", "normal", normals, "four steps' normals for each process"),
            ("real", "piece_start", splits, "where the present part of a split step starts"),
            ("real", "spent", splits * processes, "the increments of the parts before it"),
            ("real", "spending", splits * processes, "and its own"),
            ("whole", "index", True, "the trajectory's column in the buffers"),
            ("whole", "status", True, "RUNNING, or why it ended"),
            ("whole", "accepted", True, "steps kept"),
            ("whole", "rejected", True, "steps tried again"),
            ("whole", "n", self.fixed, "whole steps of the grid behind it"),
            ("whole", "careful", cruises, "1 once a run of unchecked steps has failed"),
            ("whole", "stiffness", self.detects_stiffness, "rises while stability limits the step"),
            ("whole", "saved", saveat, "save times passed"),
            ("whole", "fired", len(program.triggers), "firings of each event"),
            ("whole", "starting", bool(watches or conditions), "1 until the trajectory has left its start"),
            ("whole", "last_fired", bool(watches), "the watch that fired last, until a whole step passes"),
            ("whole", "crowding", bool(watches and conditions), "firings in a row with next to no gap"),
            ("whole", "block", noise, "the first of the four steps that the normals are for"),
            ("whole", "piece", splits, "the number of the present part of a split step"),
            ("word", "seed_low", noise, "the generator's key"),
            ("word", "seed_high", noise, "and its high half"),
            ("word", "member", noise, "which member of the ensemble this is"),
            ("word", "sample", noise, "and which of its paths"),
        ]
        return [
            Field(kind, name, None if size is True else size, meaning)
            for kind, name, size, meaning in members
            if size
        ]
