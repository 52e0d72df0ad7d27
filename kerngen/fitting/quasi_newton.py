"""L-BFGS with bounds, for many estimates: each step is projected onto them, and shortened until the loss falls.

Its steps are also short where the estimates' sizes were misjudged, or where it remembers a steeper place. So a start
that seems to have converged forgets all, probes the curvature where it is, and ends only if that leads no lower.
"""

from dataclasses import dataclass

import numpy as np

from kerngen.fitting.method import Method, Outcome, Trial, Walk
from kerngen.fitting.objective import Evaluation
from kerngen.fitting.rows import arranged, dot, pick
from kerngen.inputs.arrays import Array

MEMORY = 30  # Steps.
_LONGEST = 2.0  # For any one estimate, in units of its size.
_PROBE = 1e-4  # Of each estimate.


@dataclass(frozen=True)
class Line(Walk):
    moves: Array  # (S, MEMORY, P): the latest steps first, and then zeros.
    changes: Array  # Of the gradient over those.
    share: Array  # Of the full step, that the next trial takes.
    probed: Array  # The loss at the latest probe, or inf.


@dataclass(frozen=True)
class Step(Trial):
    probing: Array


class QuasiNewton(Method[Line]):
    most_evaluations, patience = 10_000, 10

    def open(self, walk: Walk, first: Evaluation) -> Line:
        nothing = arranged(np.zeros((len(walk.u), MEMORY, len(self.low))))
        ones = np.ones(len(walk.u))
        return Line(**vars(walk), moves=nothing, changes=nothing, share=ones, probed=np.inf * ones)

    def is_held(self, walk: Line, trial: Trial) -> Array:
        return walk.share < 1

    def propose(self, walk: Line) -> Step:
        trial = self._descent(walk)
        probing = super().outcome(walk, trial) == Outcome.CONVERGED
        probing &= self.has_fallen(walk, walk.probed)
        sizes = np.where(self.log | (walk.u == 0), self.sizes(walk), abs(walk.u))
        probe = np.clip(walk.u - _PROBE * sizes * np.sign(walk.gradient), self.low, self.high)
        u = arranged(pick(probing, probe, trial.u))
        return Step(u, dot(walk.gradient, walk.u - u), trial.length, probing)

    def outcome(self, walk: Line, trial: Trial) -> Array:
        assert isinstance(trial, Step)
        return np.where(trial.probing, 0, super().outcome(walk, trial))

    def _descent(self, walk: Line) -> Trial:
        gradient, sizes = walk.gradient, self.sizes(walk)
        on_low, on_high = walk.u <= self.low, walk.u >= self.high
        free = ~np.where(gradient > 0, on_low, on_high)
        direction = self._direction(walk, free, sizes)
        direction *= ~np.where(direction < 0, on_low, on_high)
        longest = (abs(direction) / sizes).max(axis=1)
        share = walk.share * np.minimum(1, _LONGEST / longest)
        u = arranged(np.clip(walk.u + share[:, None] * direction, self.low, self.high))
        # Where the bounds bend the step uphill, it ends at the first of them.
        bent = dot(gradient, u - walk.u) >= 0
        if bent.any():
            reach = (np.where(direction < 0, self.low, self.high) - walk.u) / direction
            reach = np.where(direction == 0, np.inf, reach)
            share = np.minimum(share, reach.min(axis=1))[:, None]
            ends = np.where(direction < 0, self.low, self.high)
            u = pick(bent, np.where(reach <= share, ends, walk.u + share * direction), u)
        return Trial(u, dot(gradient, walk.u - u), walk.share)

    def _direction(self, walk: Line, free: Array, sizes: Array) -> Array:
        """The two loops of Nocedal, over the estimates that no bound holds."""
        # The loss's own scale is divided out, since far from the optimum its square can overflow.
        shrink = free / np.maximum(abs(walk.gradient).max(axis=1, keepdims=True), 1e-300)
        moves, changes = walk.moves * free[:, None], walk.changes * shrink[:, None]
        slope, curvatures = walk.gradient * shrink, dot(moves, changes)
        metric = _metric(changes, curvatures, slope, sizes)
        spreads = dot(changes, changes * metric[:, None])
        usable = curvatures > 1e-10 * np.sqrt(spreads * dot(moves, moves / metric[:, None]))
        metric = pick(np.asarray(usable.any(axis=1)), metric, sizes**2)
        inverses, known = np.where(usable, 1 / curvatures, 0.0), np.flatnonzero(usable.any(axis=0))
        direction, shares = -slope, {}
        scale = 1 / np.sqrt(dot(slope, slope * metric) + 1e-300)
        for k in known:
            shares[k] = inverses[:, k] * dot(moves[:, k], direction)
            direction = direction - shares[k][:, None] * changes[:, k]
        # The flattest step sets the scale. By the latest, a kink would shorten the steps along it as well as across.
        scale = np.where(usable.any(axis=1), np.where(usable, curvatures / spreads, 0.0).max(axis=1), scale)
        direction = direction * metric * scale[:, None]
        for k in known[::-1]:
            back = inverses[:, k] * dot(changes[:, k], direction)
            direction = direction + (shares[k] - back)[:, None] * moves[:, k]
        return np.asarray(direction)

    def update(self, walk: Line, trial: Trial, found: Evaluation) -> Line:
        assert isinstance(trial, Step)
        fall, move, change = self.fall(walk, trial, found), trial.u - walk.u, found.gradient - walk.gradient
        probing = trial.probing
        accepted = (fall > 1e-4 * trial.promise) & ~probing
        # The lowest point of the parabola through both losses and the first slope.
        shorter = np.clip(np.nan_to_num(trial.promise / (2 * (trial.promise - fall))), 0.1, 0.5)
        # A slope that has hardly flattened teaches nothing, so it is taken to have: the next step is then longer.
        lacking = np.maximum(0.2 * trial.promise - dot(move, change), 0) / trial.promise
        change = change - lacking[:, None] * walk.gradient * (move != 0)

        # Only a step across a kink shows it, and that is often rejected. One that went wild says little of here.
        curvature = dot(move, change)
        teaches = accepted | (
            np.isfinite(fall) & (curvature > 0) & (probing | (curvature < 100 * trial.promise))
        )

        def pushed(latest: Array, earlier: Array) -> Array:
            earlier = earlier * ~probing[:, None, None] if probing.any() else earlier
            return arranged(pick(teaches, np.concatenate([latest[:, None], earlier[:, :-1]], 1), earlier))

        moved = self.moved(walk, trial, found, accepted)
        share = np.where(accepted, np.minimum(1, 10 * walk.share), shorter * walk.share)
        return Line(
            **moved | {"idle": moved["idle"] * ~probing},
            moves=pushed(move, walk.moves),
            changes=pushed(change, walk.changes),
            share=np.where(probing, 1.0, share),
            probed=np.where(probing, walk.loss, walk.probed),
        )


def _metric(changes: Array, curvatures: Array, slope: Array, sizes: Array) -> Array:
    """The inverse of each estimate's own curvature, whatever its unit.

    No step's change**2 / curvature exceeds that curvature. So this errs towards long steps, which correct it.
    """
    least = np.where(curvatures[..., None] > 0, changes**2 / curvatures[..., None], 0.0).max(axis=1)
    least = np.maximum(least, abs(slope) / (_LONGEST * sizes))
    return arranged(np.where(least > 0, 1 / least, sizes**2))
