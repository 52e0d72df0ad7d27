"""Takes every start to its end. Finished starts leave the batch, and waiting ones take their places."""

import math
from typing import Any

import numpy as np

from kerngen.errors import InputError
from kerngen.fitting.estimates import Estimates
from kerngen.fitting.method import Method, Outcome, Walk
from kerngen.fitting.objective import Evaluation, Objective
from kerngen.fitting.quasi_newton import QuasiNewton
from kerngen.fitting.rows import arranged, outer, take
from kerngen.fitting.trust_region import TrustRegion
from kerngen.inputs.arrays import Array
from kerngen.results.failures import Failures
from kerngen.run.progress import ProgressBar
from kerngen.runtime.host import host_memory


class Search:
    """Its arrays have a row for each start of each member, and say how that ended."""

    def __init__(self, objective: Objective, estimates: Estimates, starts: Array) -> None:
        """`starts` are those of `Estimates.starts`."""
        self._objective, self._estimates, self._starts = objective, estimates, starts
        self.members, (_, self.each, size) = math.prod(objective.shape), starts.shape
        total = self.members * self.each
        if 32 * total * (size + 2) > host_memory():
            raise InputError(
                f"{self.each:,} starts for each of {self.members:,} members do not fit in memory. Use fewer. "
                "The last axis of an array in starts counts the starts, so one for each member is array[..., None]."
            )
        self.x, self.loss = np.full((total, size), np.nan), np.full(total, np.nan)
        self.outcome, self.status = np.zeros(total, np.int8), np.zeros(total, np.int8)
        self.evaluations = np.zeros(total, np.int32)
        self.unread = np.ones((self.members, size), bool)  # Whether every start's first slope was 0.
        self.failures = Failures()  # Of the first solves.
        self._method: Method[Any] | None = None
        self._live: Any = None
        self._lowest = math.inf

    def run(self) -> None:
        """After Ctrl-C, the starts that were under way have the places that they had reached."""
        total, width, opened = len(self.loss), self._objective.width, 0
        try:
            with ProgressBar(total, self._objective.options.progress, "starts") as bar:
                while (live := 0 if self._live is None else len(self._live.u)) or opened < total:
                    if opened < total and live <= width // 2:
                        index = np.arange(opened, opened := min(total, opened + width - live))
                        bar.update(self._open(index))
                        continue
                    bar.update(self._advance())
                    if self.members == 1:
                        self._lowest = self._live.loss.min(initial=self._lowest)
                        bar.remark(f"loss {self._lowest:.6g}")
        finally:
            if self._live is not None:
                self._record(self._live, Outcome.INTERRUPTED)
            self._live = None

    def _evaluate(self, x: Array, index: Array) -> Evaluation:
        """On the scales of the search."""
        found = self._objective(x, index // self.each)
        with np.errstate(all="ignore"):
            chain = arranged(np.where(self._estimates.log, x, 1.0))
            gradient, matrix = arranged(found.gradient) * chain, found.matrix
            finite = np.isfinite(found.loss) & np.isfinite(gradient).all(axis=1)
            if matrix is not None:
                matrix = arranged(matrix) * outer(chain)
                finite &= np.isfinite(matrix).all(axis=(1, 2))
        loss = np.where(finite, np.asarray(found.loss, np.float64), np.nan)
        return Evaluation(loss, gradient, matrix, found.status, found.failures)

    def _open(self, index: Array) -> int:
        """Returns how many failed."""
        estimates, members = self._estimates, index // self.each
        self.x[index] = x = arranged(self._starts[members % len(self._starts), index % self.each])
        first = self._evaluate(x, index)
        if self._method is None:
            options, smooth = self._objective.options, self._objective.complete or self._objective.likelihood
            if first.matrix is None:
                self._method = QuasiNewton(estimates, options)
            else:
                self._method = TrustRegion(estimates, options, smooth)
        typical = arranged(estimates.typical(x, members))
        ones, failed = np.ones(len(x), np.int32), np.isnan(first.loss)
        walk = Walk(index, estimates.scaled(x), first.loss, first.gradient, typical, ones, 0 * ones, ones < 0)
        rows, columns = np.nonzero((first.gradient != 0) & ~failed[:, None])
        self.unread[members[rows], columns] = False
        fresh = self._method.open(walk, first)
        if failed.any():
            self.failures += first.failures
            self.outcome[index[failed]], self.evaluations[index[failed]] = Outcome.FAILED, 1
            self.status[index[failed]] = 0 if first.status is None else first.status[failed]
            fresh = fresh.take(np.flatnonzero(~failed))
        self._live = fresh if self._live is None else self._live.join(fresh)
        return int(failed.sum())

    def _advance(self) -> int:
        """One step of every live start. Returns how many ended."""
        method, walk = self._method, self._live
        assert method is not None
        with np.errstate(all="ignore"):
            trial = method.propose(walk)
            outcome = method.outcome(walk, trial)
        if len(ended := np.flatnonzero(outcome)):
            self._record(walk, outcome[ended], ended)
            going = np.flatnonzero(outcome == 0)
            walk = self._live = walk.take(going)
            trial = trial.take(going)
        if len(walk.u):
            found = self._evaluate(self._estimates.linear(trial.u), walk.index)
            with np.errstate(all="ignore"):
                self._live = method.update(walk, trial, found)
        return len(ended)

    def _record(self, walk: Walk, outcome: Any, rows: Array | None = None) -> None:
        rows = np.arange(len(walk.u)) if rows is None else rows
        index = walk.index[rows]
        self.x[index], self.loss[index] = self._estimates.linear(take(walk.u, rows)), walk.loss[rows]
        self.outcome[index], self.evaluations[index] = outcome, walk.evaluations[rows]
        self._lowest = walk.loss.min(initial=self._lowest)
