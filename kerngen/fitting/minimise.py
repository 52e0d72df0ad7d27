"""From an objective to the result of its fit, with all that the user should be told."""

from typing import Any

import numpy as np

from kerngen.errors import InputError, SolveError, warn
from kerngen.fitting.estimates import Estimates
from kerngen.fitting.method import Outcome
from kerngen.fitting.objective import Objective
from kerngen.fitting.result import Fit, as_starts
from kerngen.fitting.rows import diagonal
from kerngen.fitting.search import Search
from kerngen.fitting.uncertainty import name_flat, name_unread, share_of, standard_errors
from kerngen.inputs.seeds import one_seed
from kerngen.results.failures import Failures
from kerngen.status import Status


def read_seed(seed: Any) -> int:
    if seed is not None and not isinstance(seed, int | np.integer):
        raise InputError(f"A fit's seed must be one whole number, not {seed!r:.60}.")
    return one_seed(seed if seed is None or isinstance(seed, int) else int(seed))


def minimise(objective: Objective, estimates: Estimates, starts: Any = 100, seed: Any = None) -> Fit:
    """`starts` is a count or {name: array}, and `seed` decides the random ones."""
    seed = read_seed(seed)
    starts = estimates.starts(as_starts(starts, estimates, objective.shape), seed, objective.shape)
    search = Search(objective, estimates, starts)
    try:
        search.run()
        fit = Fit(objective, estimates, search, seed)
        _report_failures(objective, search, fit)
        _examine(objective, estimates, fit)
    except KeyboardInterrupt:
        if np.isnan(search.loss).all():
            raise
        ended = np.count_nonzero(search.outcome)
        warn(f"The fit was interrupted when {ended:,} of {len(search.loss):,} starts had ended.")
        return Fit(objective, estimates, search, seed)
    return fit


def _report_failures(objective: Objective, search: Search, fit: Fit) -> None:
    """Random starts often fail, so that is no news while another of the same fit succeeds."""
    options, failed = objective.options, search.outcome == Outcome.FAILED
    causes = search.failures.causes(options)
    causes = ["Of their trajectories:", *causes] if causes else []
    if (failed & (search.status <= Status.TERMINATED)).any():
        causes.append(
            "The loss or its gradient was not finite where the solve succeeded: check the domains of its logarithms "
            "and quotients, and that no datum is infinite or lies beyond a terminal event."
        )
    why, lost = " ".join(causes), np.count_nonzero(np.isnan(fit.loss))
    if failed.all() or (failed.any() and options.on_failure == "raise"):
        raise SolveError(f"{failed.sum():,} of {len(failed):,} starts failed at their first solve. {why}")
    if options.on_failure == "ignore":
        return
    if lost:
        warn(f"Every start failed for {lost:,} of {search.members:,} members, whose results are NaN. {why}")
    for outcome, what in [
        (Outcome.STALLED, "stopped where every further step fails to solve, which may be no optimum"),
        (Outcome.UNFINISHED, "had not converged when it ran out of steps; fit again from there"),
    ]:
        if number := np.count_nonzero(search.outcome[fit._rows] == outcome):
            warn(f"The best start{share_of(int(number), search.members)} {what}.")


def _examine(objective: Objective, estimates: Estimates, fit: Fit) -> None:
    """Solves the best starts once more, for their curvature and for any doubt about their trajectories."""
    x, options, failures = fit._x, objective.options, Failures()
    found = np.flatnonzero(np.isfinite(np.ravel(fit.loss)))
    errors, unread, flat = np.full(x.shape, np.nan), np.zeros(x.shape, bool), np.zeros(x.shape, bool)
    for members in np.split(found, range(objective.width, len(found), objective.width)):
        best = objective(x[members], members)
        failures += best.failures
        if best.matrix is not None and (objective.complete or objective.likelihood):
            fit._errors = errors
            matrix = objective.matrix(x[members], members) if objective.reweighted else best.matrix
            errors[members] = standard_errors(matrix, options)
            unread[members] = diagonal(best.matrix) == 0
            flat[members] = np.isnan(errors[members])
        else:
            # A slope can be 0 at an optimum, but not at all the starts too.
            unread[members] = (best.gradient == 0) & fit._search.unread[members]
    if options.on_failure != "ignore" and failures.doubts:
        warn(f"The best fit may be wrong. Of its trajectories: {' '.join(failures.doubted(options))}")
    name_unread(unread, estimates)
    name_flat(flat & ~unread, estimates)
