"""What the optimisers share: a start's place, the judging of a step, and the ways to end."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import IntEnum
from typing import Generic, TypeVar

import numpy as np

from kerngen.fitting.estimates import Estimates
from kerngen.fitting.objective import Evaluation
from kerngen.fitting.rows import Rows, arranged, dot
from kerngen.inputs.arrays import Array
from kerngen.inputs.options import LIMITS, Options
from kerngen.kernel.parts.tolerances import DEFAULT_RTOL


class Outcome(IntEnum):
    INTERRUPTED = 0  # As every start is, until it ends.
    CONVERGED = 1
    STALLED = 2  # Solves fail however short the step.
    UNFINISHED = 3  # It used up its evaluations.
    FAILED = 4  # At its first solve.


@dataclass(frozen=True)
class Walk(Rows):
    """Where each live start stands, on the scales of the search."""

    index: Array  # Among all the starts of all the members.
    u: Array
    loss: Array
    gradient: Array
    typical: Array  # The size of a linear estimate, for when it is near 0.
    evaluations: Array
    idle: Array  # The steps in a row that promised next to nothing.
    blocked: Array  # Whether the last step that was rejected had failed.


W = TypeVar("W", bound=Walk)


@dataclass(frozen=True)
class Trial(Rows):
    """The next point of each start."""

    u: Array
    promise: Array  # The fall of the loss that is expected there.
    length: Array  # Of the step, in the method's own measure.


class Method(ABC, Generic[W]):
    """Evaluations are on the scales of the search here, and a failed one has the loss NaN."""

    most_evaluations: int
    patience: int  # The idle steps after which a start has converged.

    def __init__(self, estimates: Estimates, options: Options) -> None:
        self.low, self.high = estimates.scaled(estimates.low), estimates.scaled(estimates.high)
        self.log, epsilon = estimates.log, LIMITS[options.dtype][0]
        rtol = DEFAULT_RTOL[options.dtype] if options.rtol is None else options.rtol
        # Relative: changes of the loss that the solver's error can hide, that do not matter, and of the estimates.
        self._noise = max(min(rtol, 1e-4), 100 * epsilon)
        self._negligible = max(min(rtol, 1e-6) * 1e-4, epsilon / 100)
        self._shortest = max(min(rtol, 1e-6) * 1e-2, 4 * epsilon)

    @abstractmethod
    def open(self, walk: Walk, first: Evaluation) -> W: ...

    @abstractmethod
    def propose(self, walk: W) -> Trial: ...

    @abstractmethod
    def update(self, walk: W, trial: Trial, found: Evaluation) -> W: ...

    def sizes(self, walk: Walk) -> Array:
        """The change of each estimate that counts as a step of length 1."""
        if self.log.all():
            return np.ones_like(walk.u)
        sizes = np.minimum(np.maximum(abs(walk.u), walk.typical), (self.high - self.low) / 2)
        return arranged(np.where(self.log, 1.0, sizes))

    def fall(self, walk: Walk, trial: Trial, found: Evaluation) -> Array:
        """Of the loss, or -inf. Where the solver's error could hide it, the slopes at both ends tell it better."""
        fall, noise = walk.loss - found.loss, self._noise * abs(walk.loss)
        by_slopes = dot(walk.gradient + found.gradient, walk.u - trial.u) / 2
        fall = np.where((trial.promise < noise) & (abs(fall) < noise), by_slopes, fall)
        return np.where(np.isnan(fall), -np.inf, fall)

    def has_fallen(self, walk: Walk, earlier: Array) -> Array:
        """Whether the loss is below an earlier one by enough to matter."""
        found: Array = earlier - walk.loss > 100 * self._negligible * abs(walk.loss)
        return found

    def moved(self, walk: W, trial: Trial, found: Evaluation, accepted: Array) -> dict[str, Array]:
        """The fields of `Walk` after the trial."""
        least = self._negligible * abs(walk.loss)
        is_idle = (trial.promise <= least) & ~(walk.loss - found.loss > 100 * least)
        # A long step that leaves the slope as steep may be the first of many, however little it gains itself.
        move = trial.u - walk.u
        sets_out = is_idle & accepted
        if sets_out.any():
            sets_out &= (abs(move) > self.sizes(walk) / 10).any(axis=1)
            sets_out &= dot(found.gradient, move) < 0.9 * dot(walk.gradient, move)
        return {
            "index": walk.index,
            "u": np.where(accepted[:, None], trial.u, walk.u),
            "loss": np.where(accepted, found.loss, walk.loss),
            "gradient": np.where(accepted[:, None], found.gradient, walk.gradient),
            "typical": walk.typical,
            "evaluations": walk.evaluations + 1,
            "idle": (walk.idle + ~sets_out) * is_idle,
            "blocked": np.isnan(found.loss) | (walk.blocked & accepted & self.is_held(walk, trial)),
        }

    @abstractmethod
    def is_held(self, walk: W, trial: Trial) -> Array:
        """Whether earlier rejections kept the step short."""

    def outcome(self, walk: W, trial: Trial) -> Array:
        """0 for the starts that go on."""
        # An estimate whose optimum is 0 has no size of its own. But one far below its start may still matter.
        least = np.where(trial.promise > 0.01 * abs(walk.loss), 1e-30, 1e-6)[:, None] * walk.typical
        scale = np.where(self.log, 1.0, abs(walk.u) + least)
        change = (abs(trial.u - walk.u) / scale).max(axis=1)
        is_idle = trial.promise <= self._negligible * abs(walk.loss)
        ended = ~(change > self._shortest) | (walk.idle >= self.patience)
        ended |= is_idle & (change < 1e3 * self._shortest) & ~self.is_held(walk, trial)
        stalled = (walk.blocked & self.is_held(walk, trial)) | ~np.isfinite(change)
        how = np.where(stalled, Outcome.STALLED, Outcome.CONVERGED)
        return np.where(ended, how, (walk.evaluations >= self.most_evaluations) * int(Outcome.UNFINISHED))
