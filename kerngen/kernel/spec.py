"""What a kernel is specialised to, besides its model."""

from dataclasses import dataclass

import sympy as sp

from kerngen.model.squares import Squares
from kerngen.model.summary import Summary

LOSS = "loss"  # Its name among the results.
CURVATURE = "curvature"  # The block of its Gauss-Newton matrix: the lower triangle, row after row.


@dataclass(frozen=True)
class Loss:
    """The sum of `terms` over the saved times."""

    data: tuple[str, ...]
    symbols: tuple[sp.Basic, ...] = ()  # By which the terms know the data.
    terms: tuple[sp.Basic, ...] = ()
    # Each symbol stands for its formula at the saved time before. A formula reads only the symbols before its own.
    remembered: tuple[tuple[sp.Symbol, sp.Basic], ...] = ()
    # Or else, for a framework: the sum of the outputs that `data` names, saved or not, each times its datum. A failed
    # trajectory then has a loss too, if all that it never reached has the weight 0.
    weighted: bool = False
    # Whether forward mode also sums the Gauss-Newton matrix, for a fit.
    curved: bool = False

    def squares(self, time: str) -> list[Squares]:
        """Of each term."""
        return [Squares(term, self.data, time, self.remembered) for term in self.terms]


@dataclass(frozen=True)
class Cycle:
    """The span is one period, which is solved again until it ends as it began."""

    period: sp.Basic
    accumulators: tuple[str, ...]  # The states and parameters that start each period afresh.
    # Parameters that results do not show: the number of the period, which the kernel counts up, and that of the
    # first one which all events have joined.
    counter: str
    complete: str


@dataclass(frozen=True)
class Spec:
    """The options that shape a kernel. All others are its arguments."""

    method: str
    dtype: str
    fixed: bool
    saveat: bool
    save: tuple[str, ...]
    summaries: tuple[tuple[str, Summary], ...] = ()
    sensitivities: tuple[str, ...] = ()
    # The names in initial=, where the model works out other initial values from them.
    given: frozenset[str] = frozenset()
    # Whether the states' end values may be written once, as both the saved and the final ones.
    compact: bool = True
    # Whether it takes one window of a Simulation.
    carried: bool = False
    # For each array of summaries that a range defined: its name, and those of its axes. No kernel reads this.
    axes: tuple[tuple[str, tuple[str, ...]], ...] = ()
    loss: Loss | None = None
    # Whether only the loss is differentiated, by a sweep back through the steps.
    reverse: bool = False
    # Whether a trajectory ends where it comes to rest, and fails at the end of the span.
    resting: bool = False
    cycle: Cycle | None = None

    @property
    def differentiated(self) -> bool:
        """A period is differentiated by its start, whatever is asked for."""
        return bool(self.sensitivities or self.cycle)
