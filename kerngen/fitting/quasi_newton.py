"""L-BFGS with bounds, for many estimates: each step is projected onto them, and shortened until the loss falls."""

from dataclasses import dataclass

import numpy as np

from kerngen.fitting.method import Method, Trial, Walk
from kerngen.fitting.objective import Evaluation
from kerngen.fitting.rows import arranged, dot, pick
from kerngen.inputs.arrays import Array

MEMORY = 30  # Steps.
_LONGEST = 2.0  # For any one estimate, in units of its size.


@dataclass(frozen=True)
class Line(Walk):
    moves: Array  # (S, MEMORY, P): the latest steps first, and then zeros.
    changes: Array  # Of the gradient over those.
    share: Array  # Of the full step, that the next trial takes.


class QuasiNewton(Method[Line]):
    most_evaluations, patience = 10_000, 10

    def open(self, walk: Walk, first: Evaluation) -> Line:
        nothing = arranged(np.zeros((len(walk.u), MEMORY, len(self.low))))
        return Line(**vars(walk), moves=nothing, changes=nothing, share=np.ones(len(walk.u)))

    def is_held(self, walk: Line, trial: Trial) -> Array:
        return walk.share < 1

    def propose(self, walk: Line) -> Trial:
        gradient, sizes = walk.gradient, self.sizes(walk)
        on_low, on_high = walk.u <= self.low, walk.u >= self.high
        free = ~np.where(gradient > 0, on_low, on_high)
        # Units that follow every step would spoil what the earlier ones taught.
        units = np.where(self.log, 1.0, np.maximum(walk.typical, sizes / 30))
        direction = self._direction(walk, free, units**2)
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

    def _direction(self, walk: Line, free: Array, metric: Array) -> Array:
        """The two loops of Nocedal, over the estimates that no bound holds."""
        # The loss's own scale is divided out, since far from the optimum its square can overflow.
        shrink = free / np.maximum(abs(walk.gradient).max(axis=1, keepdims=True), 1e-300)
        moves, changes = walk.moves * free[:, None], walk.changes * shrink[:, None]
        curvatures, spreads = dot(moves, changes), dot(changes, changes * metric[:, None])
        usable = curvatures > 1e-10 * np.sqrt(spreads * dot(moves, moves / metric[:, None]))
        inverses, known = np.where(usable, 1 / curvatures, 0.0), np.flatnonzero(usable.any(axis=0))
        slope = walk.gradient * shrink
        direction, shares = -slope, {}
        scale = 1 / np.sqrt(dot(slope, slope * metric) + 1e-300)
        for k in known:
            shares[k] = inverses[:, k] * dot(moves[:, k], direction)
            direction = direction - shares[k][:, None] * changes[:, k]
        latest = np.arange(len(slope)), usable.argmax(axis=1)
        scale = np.where(usable[latest], curvatures[latest] / spreads[latest], scale)
        direction = direction * metric * scale[:, None]
        for k in known[::-1]:
            back = inverses[:, k] * dot(changes[:, k], direction)
            direction = direction + (shares[k] - back)[:, None] * moves[:, k]
        return np.asarray(direction)

    def update(self, walk: Line, trial: Trial, found: Evaluation) -> Line:
        fall, move, change = self.fall(walk, trial, found), trial.u - walk.u, found.gradient - walk.gradient
        accepted = fall > 1e-4 * trial.promise
        # The lowest point of the parabola through both losses and the first slope.
        shorter = np.clip(np.nan_to_num(trial.promise / (2 * (trial.promise - fall))), 0.1, 0.5)
        # A slope that has hardly flattened teaches nothing, so it is taken to have: the next step is then longer.
        lacking = np.maximum(0.2 * trial.promise - dot(move, change), 0) / trial.promise
        change = change - lacking[:, None] * walk.gradient * (move != 0)

        def pushed(latest: Array, earlier: Array) -> Array:
            return arranged(pick(accepted, np.concatenate([latest[:, None], earlier[:, :-1]], 1), earlier))

        return Line(
            **self.moved(walk, trial, found, accepted),
            moves=pushed(move, walk.moves),
            changes=pushed(change, walk.changes),
            share=np.where(accepted, np.minimum(1, 10 * walk.share), shorter * walk.share),
        )
