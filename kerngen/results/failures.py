"""Tells the user which trajectories failed, why, and what to try."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from kerngen.errors import SolveError, warn
from kerngen.inputs.arrays import Array
from kerngen.kernel.layout import COUNT_ROWS
from kerngen.status import Status

_ADVICE = {
    Status.MAX_STEPS: "used up max_steps; raise it, or loosen the tolerances",
    Status.STEP_TOO_SMALL: "needed a vanishing step; the solution may blow up or be singular at t_end",
    Status.NOT_FINITE: "met NaN or infinity; check the inputs, the domains of roots, logarithms and tables, and dt",
    Status.TOO_MANY_EVENTS: "had events pile up at t_end; add a terminal event, or one that brings it to rest",
    Status.INCONSISTENT: "had constraints that could not be solved; give better guesses for the algebraic states",
    Status.BAD_SCHEDULE: "had an event time that is NaN, a period that is not positive, or a count that is not whole",
}


@dataclass
class Failures:
    """A tally over any number of chunks."""

    by_status: Counter[int] = field(default_factory=Counter)
    stiff: int = 0

    @classmethod
    def of(cls, counts: Array) -> "Failures":
        status = counts[0]
        if not status.size or int(status.max()) <= Status.TERMINATED:
            return cls()
        failed = status > Status.TERMINATED
        stiff = np.count_nonzero(counts[COUNT_ROWS.index("stiff")][failed])
        return cls.tallied(np.bincount(status[failed]), int(stiff))

    @classmethod
    def tallied(cls, by_status: Array, stiff: int) -> "Failures":
        return cls(Counter({status: n for status, n in enumerate(by_status.tolist()) if n}), stiff)

    def __add__(self, other: "Failures") -> "Failures":
        if not (other.by_status or other.stiff):  # Mostly so, and adding Counters is slow.
            return self
        return Failures(self.by_status + other.by_status, self.stiff + other.stiff)

    def report(self, total: int, on_failure: str | None, named_method: str | None, reduced: bool) -> None:
        if not self.by_status or on_failure == "ignore":
            return
        where = "the moments leave them out" if reduced else "their status says which"
        lines = [f"{self.by_status.total():,} of {total:,} trajectories failed; {where}."]
        lines += [
            f"{n:,} {_ADVICE[Status(code)]} ({Status(code).name})."
            for code, n in sorted(self.by_status.items())
            if n
        ]
        if self.stiff and named_method:
            lines.append(
                f"The model looks stiff for {named_method}: use method='rodas5p', or leave method out."
            )
        if on_failure == "raise":
            raise SolveError(" ".join(lines))
        warn(" ".join(lines))
