"""The contract of a step controller.

It owns the time and the steps' lengths, and sees a method only through step_t. Its template defines:

    lay_grid(run, job)              fixed steps only: as the start begins
    choose_first_step(run, job)     unless steps are fixed: once the start is complete
    choose_step_afresh(run, job, where)     likewise, after an instant or an edit
    next_stop(run)                  the time of run->stop, or the end of the span if that comes first
    is_stop_in_span(run)            fixed steps only: whether run->stop comes no later than that end, within rounding
    has_arrived(run)                whether the present is that end, within rounding
    propose_step(run, step)         sets t, h, t_end and arrives: whether the step ends at NEXT_STOP
    would_pass(run, step)           adaptive steps only: where the attempt is kept unless a hazard refuses it
    accept_step(run, job, step)     returns where the attempt is kept, counts it, and prepares the next length
    advance_time(run, step, ok)     moves run->t to the end of the kept steps
    end_early(run, step, where)     makes a step end at its `reach`
    retract_overshoot(run, job, step, crossed)      adaptive steps only: takes back those too long for their crossing
    check_limits(run, job, step)    halts the trajectories that cannot go on
    until(run, t)                   the time from the present to t, as exactly as it is known
    time_at(run, step, x)           the time at the fraction x of a step
"""

from typing import Any, ClassVar

from kerngen.kernel.families.family import Family
from kerngen.kernel.part import Features, Part


class Controller(Part):
    template: ClassVar[str]

    def __init__(self, family: Family, dtype: str) -> None:
        self.family, self.dtype = family, dtype

    def templates(self, has: Features) -> list[str]:
        return [self.template]

    def variables(self, has: Features) -> dict[str, Any]:
        return {
            "error_order": self.family.method.error_order,
            "growth": self.family.growth,
            "has_mass": not self.family.equations.system.explicit,
        }
