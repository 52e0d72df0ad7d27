"""Tells the user which trajectories failed or are in doubt, why, and what to try."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from kerngen.errors import SolveError, warn
from kerngen.inputs.arrays import Array
from kerngen.kernel.layout import COUNT_ROWS
from kerngen.kernel.notes import Cause, Note
from kerngen.status import Status

_NOTE_ROW = COUNT_ROWS.index("note")
_MOST_CAUSES = 4  # That are spelt out for one status.

# Where the kernel found no cause.
_ADVICE = {
    Status.MAX_STEPS: "used up max_steps; raise it, or loosen the tolerances",
    Status.STEP_TOO_SMALL: "needed a vanishing step; the equations are singular at t_end",
    Status.NOT_FINITE: "met NaN or infinity; check the inputs, and the domains of roots, logarithms and tables",
    Status.TOO_MANY_EVENTS: "had events pile up at t_end; add a terminal event, or one that brings it to rest",
    Status.INCONSISTENT: "had constraints that could not be solved; give better guesses for the algebraic states",
    Status.BAD_SCHEDULE: "had an event time that is NaN, a period that is not positive, or a count that is not whole",
    Status.CHATTERING: "had a switch flip back and forth without end at t_end; smooth it, or give it hysteresis",
}
_CAUSES = {
    Cause.BAD_INPUT: "had NaN or infinity in their span, parameters or initial values",
    Cause.UNDEFINED: (
        "met NaN or infinity in the equation of {} at t_end; check the domains of its roots, logarithms, "
        "quotients and tables"
    ),
    Cause.OVERFLOW: "had {} grow beyond the range of numbers; end the span sooner, or solve for its logarithm",
    Cause.UNSTABLE: "grew to infinity; dt may be too long for the method to be stable, or the solution blows up",
    Cause.BLOW_UP: "had {} blow up at t_end; if something should stop that, add an event for it",
    Cause.TOO_FAST: (
        "had {} change faster than the time can resolve; its equation is singular at t_end, or the span lies "
        "too far from 0"
    ),
    Cause.STIFFNESS: "used up max_steps because the model is stiff; use method='rodas5p', or leave method out",
    Cause.STALLED: (
        "used up max_steps on steps that are too short ever to reach the end; look at the equation of {} at t_end"
    ),
    Cause.CHATTER: "had {} flip back and forth without end at t_end; smooth it, or give it hysteresis",
    Cause.FAINT_CROSSING: (
        "had {} set off by no more than the solver's own error, where it may only be approached; move its "
        "threshold off the limit, or tighten rtol and atol"
    ),
    Cause.LOST_POPULATION: (
        "had {} grow again from too far below atol for the precision to hold; solve for the logarithm, "
        "add a small source, or use float64 if this was float32"
    ),
}


@dataclass
class Failures:
    """A tally over any number of chunks."""

    by_status: Counter[int] = field(default_factory=Counter)
    # By status and the number of the kernel's note. A trajectory that succeeded with a note is in doubt.
    noted: Counter[tuple[int, int]] = field(default_factory=Counter)

    @classmethod
    def of(cls, counts: Array) -> "Failures":
        status, notes = counts[0], counts[_NOTE_ROW]
        if not status.size or (int(status.max()) <= Status.TERMINATED and not notes.any()):
            return cls()
        where = np.flatnonzero(notes)
        pairs, numbers = np.unique([status[where], notes[where]], axis=1, return_counts=True)
        found = cls.tallied(np.bincount(status[status > Status.TERMINATED]))
        found.noted.update(dict(zip(map(tuple, pairs.T.tolist()), numbers.tolist(), strict=True)))
        return found

    @classmethod
    def tallied(cls, by_status: Array) -> "Failures":
        return cls(Counter({status: n for status, n in enumerate(by_status.tolist()) if n}))

    def __add__(self, other: "Failures") -> "Failures":
        if not (other.by_status or other.noted):  # Mostly so, and adding Counters is slow.
            return self
        return Failures(self.by_status + other.by_status, self.noted + other.noted)

    def report(self, total: int, on_failure: str | None, notes: Sequence[Note], reduced: bool) -> None:
        if on_failure == "ignore" or not (self.by_status or self.noted):
            return
        doubts = Counter[int]()
        for (status, note), n in self.noted.items():
            doubts[note] += n * (status <= Status.TERMINATED)
        if doubts.total():
            lines = [
                f"{n:,} {_explained(notes[note - 1])}." for note, n in (+doubts).most_common(_MOST_CAUSES)
            ]
            warn(" ".join([f"{doubts.total():,} of {total:,} trajectories may be wrong.", *lines]))
        if not self.by_status:
            return
        where = "the moments leave them out" if reduced else "their status says which"
        lines = [f"{self.by_status.total():,} of {total:,} trajectories failed; {where}."]
        for code, rest in sorted(self.by_status.items()):
            status = Status(code)
            causes = Counter({note: n for (of, note), n in self.noted.items() if of == code})
            for note, n in causes.most_common(_MOST_CAUSES):
                lines.append(f"{n:,} {_explained(notes[note - 1])} ({status.name}).")
                rest -= n
            if rest:
                advice = "failed likewise, or otherwise" if len(causes) > _MOST_CAUSES else _ADVICE[status]
                lines.append(f"{rest:,} {advice} ({status.name}).")
        if on_failure == "raise":
            raise SolveError(" ".join(lines))
        warn(" ".join(lines))


def _explained(note: Note) -> str:
    return _CAUSES[note.cause].format(note.subject)
