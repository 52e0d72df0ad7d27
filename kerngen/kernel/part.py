"""What a feature of the solver may own. The parts are a fixed list (plan.py), which loop.j2 calls by name."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from kerngen.emit.routines import Routine
from kerngen.emit.source import Argument
from kerngen.kernel.assignments import Assignment
from kerngen.kernel.layout import Block, Setting
from kerngen.kernel.notes import Note


@dataclass(frozen=True)
class Features:
    """What a solver has. Templates see this as `has`, and nothing else of other parts."""

    fixed: bool  # Steps on a grid.
    cruising: bool  # Runs of steps with no test between them.
    implicit: bool  # An attempt solves equations, and so can fail.
    fsal: bool  # First same as last: a step's last slope opens the next.
    multistep: bool  # A step builds on earlier ones, and shares their factors.
    stiffness: bool  # The method can tell that it is held back by stability.
    noise: bool
    constants: bool  # Values that are computed from parameters alone, between steps.
    constraints: bool
    lists: bool  # Indexed parameters.
    matrices: bool  # Some of those have two indices.
    sensitivities: bool  # Tangents: one for each direction, or the scout alone.
    loss: bool
    data: bool  # That the loss reads.
    remembers: bool  # The loss reads values of the saved time before.
    adjoint: bool  # Reverse mode.
    delays: bool
    saveat: bool
    summaries: bool
    events: bool
    conditions: bool  # Events with when=.
    terminal: bool
    queue: bool  # Firings wait there for their time and their turn.
    time_switches: bool
    roots: bool  # Root functions, whose zeros are searched for.
    switching_roots: bool  # Some of those choose branches of the equations.
    guards: bool  # Past such a switch, a branch may have no value.
    slides: bool  # Some switches can be slid along.
    twins: bool  # Other switches may turn out to lie on those.
    stops: bool  # Times that are known ahead, at which a step must end.
    pulses: bool  # Terms that could rise and fall between two stages.
    poles: bool  # Denominators and determinants that must keep their sign.
    strides: bool  # Tables of which a step may cover only a few cells.
    populations: bool  # States that can grow from far below atol.
    creeping: bool  # Steps may be too short to move the time.
    afresh: bool  # The step is chosen anew after an event,
    onsets: bool  # or after every instant, and then held to a tighter tolerance.
    carried: bool  # Trajectories pause at the end of the span, may be edited, and go on in a later launch.
    reactions: bool = False  # A jump process: it has `noise`, and its state stands still between steps.
    resting: bool = False  # The trajectory ends where it comes to rest.
    periodic: bool = False  # It goes round one period until that ends as it began.
    laws: bool = False  # With either: conserved totals are restored.

    @property
    def steady(self) -> bool:
        """Whether a trajectory that ends its steps is reviewed, and may have to go on."""
        return self.resting or self.periodic

    @property
    def instants(self) -> bool:
        """Whether anything happens between steps."""
        return self.time_switches or self.roots or self.events

    @property
    def seated(self) -> bool:
        """Whether a work-item's trajectories keep their lanes, since those have memory of their own."""
        return self.adjoint or self.delays

    @property
    def restarts(self) -> bool:
        """Whether the method carries anything between steps that a jump spoils."""
        return self.fsal or self.multistep

    @property
    def hands_over(self) -> bool:
        """Whether a trajectory can leave for another method."""
        return self.stiffness or self.multistep

    @property
    def dense_output(self) -> bool:
        """Whether accepted steps use it."""
        return self.saveat or self.roots or self.summaries or self.delays

    @property
    def interpolant(self) -> bool:
        """Whether anything does."""
        return self.dense_output or self.pulses

    @property
    def tolerances(self) -> bool:
        """Whether any error is measured."""
        return self.implicit or not (self.fixed or self.reactions)

    @property
    def hazards(self) -> bool:
        """Whether a step can be refused although its error is small."""
        return self.pulses or self.poles or self.strides

    @property
    def crossings(self) -> bool:
        """Whether located crossings are judged."""
        return self.roots and not self.noise and (self.switching_roots or not self.fixed)

    @property
    def doubts(self) -> bool:
        """Whether a trajectory can take a note on its way."""
        return self.crossings or self.populations


@dataclass(frozen=True)
class Field:
    """A member of run_t, which a trajectory carries; of step_t, for one attempt; or of instant_t.

    Those of the "sweep" are members of run_t that outlast `load`, and so a replay.
    """

    record: Literal["run", "sweep", "step", "instant"]
    type: str
    name: str
    meaning: str
    shape: tuple[int, ...] = ()
    # Whether a Simulation keeps this member of run_t for its next window. If not, that starts it from 0.
    kept: bool = True


# For a part that gives each work-item memory of its own: see templates/lanes/seats.j2.
SEAT = [
    Field("sweep", "int", "phase", "what the work-item is at"),
    Field("sweep", "int", "first", "the number of its first trajectory"),
    Field("sweep", "int", "seat", "and its own"),
]


@dataclass(frozen=True)
class Load:
    """A part's share of an attempt: operations in each stage and besides, and numbers in use and in memory."""

    stage: int = 0
    step: int = 0
    live: int = 0
    private: int = 0


class Part:
    """One feature: a module and its templates. A part that a model does not need is not made at all."""

    def templates(self, has: Features) -> list[str]:
        """Under templates/kernel."""
        return []

    def variables(self, has: Features) -> dict[str, Any]:
        """What those templates see, besides `has` and the precision."""
        return {}

    def fields(self, has: Features) -> list[Field]:
        """One with no elements is left out. Two parts may ask for the same."""
        return []

    def routines(self) -> list[Routine]:
        """The C functions that are printed from its graphs."""
        return []

    def blocks(self) -> list[Block]:
        """The rows that it writes for each trajectory."""
        return []

    def settings(self) -> list[Setting]:
        """The numbers that a launch passes to it."""
        return []

    def buffers(self) -> list[Argument]:
        """The inputs of its own."""
        return []

    def notes(self, has: Features) -> list[Note]:
        """What it can say of a trajectory. Those of one cause stand together."""
        return []

    def assignments(self, has: Features) -> list[Assignment]:
        """What it does to the trajectory that reverse mode must transpose."""
        return []

    def load(self, operations: Mapping[str, int]) -> Load:
        """`operations` are those of the hot routines, by name."""
        return Load()


def fields_of(parts: Iterable[Part], has: Features, record: str) -> list[Field]:
    """The members of that record, each once, in the parts' order."""
    fields = dict.fromkeys(field for part in parts for field in part.fields(has))
    return [field for field in fields if field.record == record and 0 not in field.shape]
