"""Tells the user which trajectories failed or are in doubt, why, and what to try."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kerngen.errors import SolveError, warn
from kerngen.inputs.arrays import Array
from kerngen.inputs.options import Options
from kerngen.kernel.layout import COUNT_ROWS
from kerngen.kernel.notes import DOUBTS, Cause, Note
from kerngen.status import Status

NOTE_ROW = COUNT_ROWS.index("note")
_MOST_CAUSES = 4  # That are spelt out for one status.

# The kernel gives each cause of a failure with one status only.
_STATUS_OF = {
    **dict.fromkeys((Cause.BAD_INPUT, Cause.UNDEFINED, Cause.OVERFLOW, Cause.UNSTABLE), Status.NOT_FINITE),
    **dict.fromkeys((Cause.BLOW_UP, Cause.TOO_FAST), Status.STEP_TOO_SMALL),
    **dict.fromkeys((Cause.STIFFNESS, Cause.STALLED), Status.MAX_STEPS),
    Cause.CHATTER: Status.CHATTERING,
}
# Where the kernel found no cause.
_ADVICE = {
    Status.MAX_STEPS: "used up max_steps; raise it, or loosen the tolerances{or_max_dt}",
    Status.STEP_TOO_SMALL: "needed a vanishing step; the equations are singular at t_end",
    Status.NOT_FINITE: (
        "met NaN or infinity; check the inputs, and the domains of roots, logarithms and tables in the "
        "equations and events"
    ),
    Status.TOO_MANY_EVENTS: "had events pile up at t_end; add a terminal event, or one that brings it to rest",
    Status.INCONSISTENT: "had constraints that could not be solved; give better guesses for the algebraic states",
    Status.BAD_SCHEDULE: "had an event time that is NaN, a period that is not positive, or a count that is not whole",
    Status.CHATTERING: "had a switch flip back and forth without end at t_end; smooth it, or give it hysteresis",
    Status.BAD_PROPENSITY: "had a rate that was negative or not finite at t_end; make a reverse a reaction of its own",
    Status.BAD_COUNT: "had a count that is negative, not whole, or too large for the precision to count",
    Status.BAD_DELAY: "had a delay that was negative or NaN at t_end, or a gradient by one of 0 whose state jumped",
    Status.QUEUE_FULL: "had too many delayed events waiting at t_end; make room with an Event's queue=",
    Status.HISTORY_FULL: "took more steps within a delay than its history holds; loosen the tolerances",
    Status.NO_STEADY_STATE: (
        "did not settle; they or their sensitivities oscillate or drift, or need more than max_steps; a state that "
        "only adds up must be among the accumulators, and forcing needs a period"
    ),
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
    Cause.STIFFNESS: "used up max_steps because the model is stiff; use method='rodas5p'{or_no_method}",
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
        "or add a small source{or_float64}"
    ),
    Cause.TWIN_SWITCH: (
        "had {} lie on another switch during a slide along that, where it has no side of its own; write both "
        "with the same comparison, or move their thresholds apart"
    ),
}


@dataclass
class Failures:
    """A tally of failures and doubts over any number of chunks, whichever kernels solved them."""

    by_status: Counter[int] = field(default_factory=Counter)
    by_note: Counter[Note] = field(default_factory=Counter)

    @classmethod
    def of(cls, counts: Array, notes: Sequence[Note]) -> "Failures":
        """From a kernel's counts, and the `notes` that it numbers."""
        status, noted = counts[0], counts[NOTE_ROW]
        if not status.size or (int(status.max()) <= Status.TERMINATED and not noted.any()):
            return cls()
        by_note = np.bincount(noted[noted > 0] - 1)
        return cls.tallied(np.bincount(status[status > Status.TERMINATED]), by_note, notes)

    @classmethod
    def tallied(cls, by_status: Array, by_note: Array, notes: Sequence[Note]) -> "Failures":
        found = cls(Counter({status: n for status, n in enumerate(by_status.tolist()) if n}))
        for index in by_note.nonzero()[0].tolist():
            found.by_note[notes[index]] += int(by_note[index])
        return found

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Failures":
        notes = {Note(Cause[cause], subject): n for cause, subject, n in stored.get("by_note", ())}
        return cls(Counter(dict(stored["by_status"])), Counter(notes))

    def as_json(self) -> dict[str, Any]:
        return {
            "by_status": sorted(self.by_status.items()),
            "by_note": sorted((note.cause.name, note.subject, n) for note, n in self.by_note.items()),
        }

    def __bool__(self) -> bool:
        return bool(self.by_status or self.by_note)

    def __add__(self, other: "Failures") -> "Failures":
        if not other:  # Mostly so, and adding Counters is slow.
            return self
        return Failures(self.by_status + other.by_status, self.by_note + other.by_note)

    @property
    def doubts(self) -> dict[Note, int]:
        """The notes of trajectories that succeeded."""
        return {note: n for note, n in self.by_note.items() if note.cause in DOUBTS}

    def report(self, total: int, options: Options) -> None:
        """A doubt never raises, since the result may well be right."""
        if options.on_failure == "ignore" or not self:
            return
        reduced = options.reduce is not None
        if self.by_status:
            where = "the moments leave them out" if reduced else "their status says which"
            lines = [f"{self.by_status.total():,} of {total:,} trajectories failed; {where}."]
            lines += self.causes(options)
            if options.on_failure == "raise":
                raise SolveError(" ".join(lines))
            warn(" ".join(lines))
        if doubts := self.doubts:
            where = "the moments include them" if reduced else "stats['doubtful'] says which"
            heading = f"{sum(doubts.values()):,} of {total:,} trajectories may be wrong; {where}"
            warn(" ".join([f"{heading}.", *self.doubted(options)]))

    def doubted(self, options: Options) -> list[str]:
        """A sentence for each doubt, with its count."""
        return [f"{part}." for part in _explained(self.doubts, _remedies(options))]

    def causes(self, options: Options) -> list[str]:
        """A sentence for each cause of failure, with its count."""
        lines, remedies = [], _remedies(options)
        for code, count in sorted(self.by_status.items()):
            status = Status(code)
            causes = {note: n for note, n in self.by_note.items() if _STATUS_OF.get(note.cause) == status}
            parts = _explained(causes, remedies)
            if rest := count - sum(causes.values()):
                parts.append(f"{rest:,} {_ADVICE[status].format(**remedies)}")
            lines += [f"{part} ({status.name})." for part in parts]
        return lines


def _remedies(options: Options) -> dict[str, str]:
    """Those that only some solves have."""
    return {
        "or_max_dt": " or max_dt" * (options.max_dt is not None),
        "or_no_method": ", or leave method out" * (options.method is not None),
        "or_float64": ", or use float64" * (options.dtype == "float32"),
    }


def _explained(notes: dict[Note, int], remedies: dict[str, str]) -> list[str]:
    """The commonest first, and ties in an order that does not depend on that of the chunks."""
    ranked = sorted(notes.items(), key=lambda item: (-item[1], item[0].cause.value, item[0].subject))
    parts = [
        f"{n:,} {_CAUSES[note.cause].format(note.subject, **remedies)}" for note, n in ranked[:_MOST_CAUSES]
    ]
    if rest := sum(n for _, n in ranked[_MOST_CAUSES:]):
        parts.append(f"{rest:,} had rarer causes")
    return parts
