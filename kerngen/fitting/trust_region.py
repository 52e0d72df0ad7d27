"""A trust region with bounds, on Gauss-Newton matrices and secant updates of them.

The region is scaled as by Coleman and Li, so a start nears a bound only as far as the slope keeps pushing it there.
"""

from dataclasses import dataclass

import numpy as np

from kerngen.fitting.estimates import Estimates
from kerngen.fitting.method import Method, Trial, Walk
from kerngen.fitting.objective import Evaluation
from kerngen.fitting.rows import arranged, diagonal, dot, outer, pick, solver, take, times
from kerngen.inputs.arrays import Array
from kerngen.inputs.options import LIMITS, Options

_FIRST_RADIUS, _LARGEST_RADIUS, _KINK_RADIUS = 1.0, 1e3, 1e-3
_SLACK = 1.25  # How much longer than the radius a step may be.
_MOST_SHIFTS, _MOST_CLAMPS = 8, 3
_TOWARDS_BOUND = 0.95  # How far an estimate goes that would cross one.
_ON_BOUND = 1e-8


@dataclass(frozen=True)
class Region(Walk):
    matrix: Array  # The one that the next step uses.
    rival: Array  # The other of the Gauss-Newton matrix and the secant one.
    secant: Array  # Whether `matrix` is the secant one.
    radius: Array
    reopened: Array  # The loss when the radius was last set back, or inf.


class TrustRegion(Method[Region]):
    most_evaluations, patience = 1000, 4

    def __init__(self, estimates: Estimates, options: Options, smooth: bool = True) -> None:
        super().__init__(estimates, options)
        self._kink_radius = _KINK_RADIUS if smooth else np.inf
        # Rounding leaves a singular matrix slightly indefinite.
        self._jitter = 1 + 8 * len(self.low) * LIMITS[options.dtype][0]

    def open(self, walk: Walk, first: Evaluation) -> Region:
        assert first.matrix is not None
        radius = np.full(len(walk.u), _FIRST_RADIUS)
        matrices = {"matrix": first.matrix, "rival": first.matrix}
        return Region(**vars(walk), **matrices, secant=radius < 0, radius=radius, reopened=np.inf * radius)

    def is_held(self, walk: Region, trial: Trial) -> Array:
        return trial.length * _SLACK**2 > walk.radius

    def propose(self, walk: Region) -> Trial:
        gradient, sizes = walk.gradient, self.sizes(walk)
        below, above = self.low - walk.u, self.high - walk.u
        room = np.where(gradient > 0, -below, above)
        # In these units the region is a ball.
        unit = np.sqrt(np.minimum(room, sizes) * sizes)
        # The loss's own scale is divided out, since far from the optimum its square can overflow.
        height = abs(gradient * unit).max(axis=1, keepdims=True)
        height[height == 0] = 1
        matrix, slope = walk.matrix * outer(unit / np.sqrt(height)), gradient * unit / height
        barrier = abs(gradient) / height * sizes * np.where(room > sizes, sizes / room, 1.0)
        diagonal(matrix)[:] = abs(diagonal(matrix)) * self._jitter + barrier
        step, shift = _within(matrix, slope, walk.radius)
        inverse = np.where(unit > 0, 1 / unit, 0.0)
        step = _inside(matrix, slope, shift, step, below * inverse, above * inverse, walk.radius)
        u = walk.u + step * unit
        near = _ON_BOUND * np.where(self.log, 1.0, abs(u))
        u = np.where((u - self.low <= near) & (gradient > 0), self.low, u)
        u = np.where((self.high - u <= near) & (gradient < 0), self.high, u)
        u = arranged(np.clip(u, self.low, self.high))
        move = u - walk.u
        return Trial(u, -dot(gradient + times(walk.matrix, move) / 2, move), np.sqrt(dot(step, step)))

    def update(self, walk: Region, trial: Trial, found: Evaluation) -> Region:
        assert found.matrix is not None
        fall, move = self.fall(walk, trial, found), trial.u - walk.u
        ratio = np.where(trial.promise > 0, fall / trial.promise, -1.0)
        accepted = ratio > 1e-4
        radius = np.where(ratio > 0.75, np.maximum(walk.radius, 2 * trial.length), walk.radius)
        radius = np.where(
            ratio < 0.25, np.minimum(trial.length, walk.radius) / np.where(accepted, 2, 4), radius
        )

        # Large residuals have a curvature of their own, which only the secant matrix learns. The one of the two that
        # foretold this step better takes the next.
        rival_promise = -dot(walk.gradient + times(walk.rival, move) / 2, move)
        switch = abs(fall - rival_promise) < abs(fall - trial.promise) / 2
        # Only the Gauss-Newton matrix sees the kinks of absolute values, so a step that one spoils goes back to it.
        # In a loss of squares, a small region tells a kink from a valley, where that would only slow the start down.
        kinked = ~accepted & ((radius < self._kink_radius) | np.isfinite(walk.reopened))
        switch = np.where(kinked, walk.secant & (switch | (rival_promise <= 0)), switch)
        # Kinks shrink the region for all estimates, though some may still have far to go.
        reopens = (radius < 100 * self._shortest) & self.has_fallen(walk, walk.reopened)
        radius = np.where(reopens, _FIRST_RADIUS, radius)
        secant = (walk.secant ^ switch) & ~reopens
        old_secant, old_newton = (
            pick(walk.secant, walk.matrix, walk.rival),
            pick(walk.secant, walk.rival, walk.matrix),
        )
        newton = pick(accepted, found.matrix, old_newton)
        learnt = _bfgs(pick(secant, old_secant, newton), move, found.gradient - walk.gradient, accepted)
        return Region(
            **self.moved(walk, trial, found, accepted),
            matrix=pick(secant, learnt, newton),
            rival=pick(secant, newton, learnt),
            secant=secant,
            radius=np.minimum(radius, _LARGEST_RADIUS),
            reopened=np.where(reopens, walk.loss, walk.reopened),
        )


def _bfgs(matrix: Array, move: Array, change: Array, where: Array) -> Array:
    """With Powell's damping, which keeps it positive where the loss is not convex."""
    expected = times(matrix, move)
    old, new = dot(move, expected), dot(move, change)
    share = np.where(new < 0.2 * old, 0.8 * old / (old - new), 1.0)[:, None]
    change = share * change + (1 - share) * expected
    new = dot(move, change)
    added = np.where((where & (new > 0))[:, None], change / np.sqrt(new)[:, None], 0.0)
    removed = np.where((where & (old > 0))[:, None], expected / np.sqrt(old)[:, None], 0.0)
    found: Array = matrix + outer(added) - outer(removed)
    return found


def _shifted(matrix: Array, shift: Array) -> Array:
    shifted = matrix.copy(order="K")
    diagonal(shifted)[:] += shift[:, None]
    return shifted


def _within(matrix: Array, slope: Array, radius: Array) -> tuple[Array, Array]:
    """The lowest point of the model within the radius, and the shift of the diagonal that gives it.

    Newton's method on 1 / length rises to that shift from below, as in Moré and Sorensen's.
    """
    most = np.sqrt(dot(slope, slope)) / radius
    # No estimate alone may step past the radius.
    shift = np.maximum((abs(slope) / radius[:, None] - diagonal(matrix)).max(axis=1), 1e-30 * most + 1e-300)
    steps, shifts, rows = np.zeros_like(slope), shift, np.arange(len(slope))
    for turn in range(_MOST_SHIFTS):
        solve = solver(_shifted(matrix, shift))
        step = -solve(slope)
        length, downhill = np.sqrt(dot(step, step)), dot(step, slope) <= 0
        if turn:
            steps[rows], shifts[rows] = step, shift
        else:
            steps = step
        again = np.flatnonzero(~((length <= _SLACK * radius) & downhill))
        if not len(again):
            return steps, shifts
        rise = (length / radius - 1) * length**2 / dot(step, solve(step))
        shift = np.where((rise > 0) & downhill, np.minimum(shift + rise, most), np.sqrt(shift * most))
        shift = most if turn == _MOST_SHIFTS - 2 else shift
        rows, matrix, slope, shift, most, radius = (
            take(each, again) for each in (rows, matrix, slope, shift, most, radius)
        )
    steps[rows] = -slope / most[:, None]
    return steps, shifts


def _inside(
    matrix: Array, slope: Array, shift: Array, steps: Array, below: Array, above: Array, radius: Array
) -> Array:
    """An estimate that would cross a bound stops short of it, and the others make the best of that."""
    rows = np.flatnonzero(((steps < below) | (steps > above)).any(axis=1))
    if not len(rows):
        return steps
    matrix, slope, shift, step, below, above, radius = (
        take(each, rows) for each in (matrix, slope, shift, steps, below, above, radius)
    )

    def cut(step: Array) -> Array:
        """Along its own direction, to the bounds and the radius."""
        reach = np.where(step < below, below / step, np.where(step > above, above / step, np.inf)).min(axis=1)
        share = np.minimum(_TOWARDS_BOUND * reach, _SLACK * radius / np.sqrt(dot(step, step)))
        return np.where(share[:, None] < 1, step * share[:, None], step)

    def height(step: Array) -> Array:
        return dot(slope + times(matrix, step) / 2, step)

    steepest = (
        -slope * (dot(slope, slope) / dot(slope, times(matrix, slope) + shift[:, None] * slope))[:, None]
    )
    choices, held = [cut(step), cut(steepest)], np.zeros_like(step, bool)
    for _ in range(_MOST_CLAMPS):
        crossing = (step < below) | (step > above)
        if not crossing.any():
            break
        held |= crossing
        fixed = np.where(crossing, _TOWARDS_BOUND * np.clip(step, below, above), step * held)
        reduced = matrix * outer(~held)
        diagonal(reduced)[:] += np.where(held, 1.0, shift[:, None])
        again = solver(reduced)(np.where(held, fixed, -slope - times(matrix, fixed)))
        step = pick(np.asarray(crossing.any(axis=1)), again, step)
    best = cut(step)
    for other in choices:
        best = pick(~(height(best) <= height(other)), other, best)
    steps[rows] = best
    return steps
