"""The optimisers alone, on problems of Moré, Garbow and Hillstrom (1981) and against SciPy."""

import numpy as np
import pytest
from scipy.optimize import least_squares, linprog

import kerngen as kg
from kerngen.fitting.estimates import Estimates
from kerngen.fitting.minimise import minimise
from kerngen.fitting.objective import Evaluation, Objective
from kerngen.fitting.rows import solver
from kerngen.inputs.options import Options

TEN, FIFTHS = np.arange(1, 11), np.arange(1, 21) / 5
METHODS = pytest.mark.parametrize("curved", [True, False], ids=["trust region", "L-BFGS"])


def joined(*parts):
    return np.concatenate(parts, axis=-1)


def rosenbrock(x):
    return joined(*(10 * (x[1:] - x[:-1] ** 2)), *(1 - x[:-1]))


def brown_dennis(x):
    t = FIFTHS
    return (x[0] + t * x[1] - np.exp(t)) ** 2 + (x[2] + x[3] * np.sin(t) - np.cos(t)) ** 2


# Residuals, the usual start, and the published least sum of squares.
PROBLEMS = {
    "Rosenbrock": (rosenbrock, [-1.2, 1], 0),
    "Brown, badly scaled": (lambda x: joined(x[0] - 1e6, x[1] - 2e-6, x[0] * x[1] - 2), [1, 1], 0),
    "Jennrich and Sampson": (
        lambda x: 2 + 2 * TEN - np.exp(TEN * x[0]) - np.exp(TEN * x[1]),
        [0.3, 0.4],
        124.362,
    ),
    "Brown and Dennis": (brown_dennis, [25, 5, -5, -1], 85822.2),
    "penalty": (lambda x: joined(*(1e-5**0.5 * (x - 1)), (x * x).sum(0) - 0.25), TEN, 7.08765e-5),
}


class Residuals(Objective):
    def __init__(self, residuals, curved=True, factor=1.0):
        self.residuals, self.curved, self.factor, self.sizes = residuals, curved, factor, []

    def __call__(self, x, members):
        self.sizes.append(len(x))
        r = self.residuals(x.T[..., None])
        steps = 1e-30j * np.eye(x.shape[1])
        slopes = np.stack([self.residuals((x + step).T[..., None]).imag * 1e30 for step in steps], axis=1)
        r, slopes = np.ascontiguousarray(r), np.ascontiguousarray(slopes)
        matrix = 2 * self.factor * (slopes[:, None] * slopes[:, :, None]).sum(-1) if self.curved else None
        return Evaluation(
            self.factor * (r * r).sum(1), 2 * self.factor * (slopes * r[:, None]).sum(-1), matrix
        )


def estimates(default, low=-np.inf, high=np.inf, log=False):
    names = [f"x{k}" for k in range(len(default))]
    return Estimates(names, *np.broadcast_arrays(1.0 * low, 1.0 * high, log, np.array(default, float)))


@METHODS
@pytest.mark.parametrize("name", PROBLEMS)
def test_published_minima(name, curved):
    residuals, start, least = PROBLEMS[name]
    fit = minimise(Residuals(residuals, curved), estimates(start), 5, seed=0)
    np.testing.assert_allclose(fit.starts.loss, least, rtol=1e-5, atol=1e-9)
    assert set(fit.starts.status) == {"converged"}


def test_large_residuals_take_few_steps():
    """Gauss-Newton matrices alone take hundreds."""
    fit = minimise(Residuals(brown_dennis), estimates([25, 5, -5, -1]), 1)
    assert fit.starts.evaluations[0] < 50


@METHODS
@pytest.mark.parametrize("factor", [1e-120, 1e200])
def test_the_unit_of_the_loss_does_not_matter(curved, factor):
    fit = minimise(Residuals(rosenbrock, curved, factor), estimates([-1.2, 1]), 1)
    np.testing.assert_allclose(list(fit.best.values()), 1, rtol=1e-6)


@METHODS
@pytest.mark.parametrize(
    ("start", "optimum"), [(1, 1e-17), (2e-17, 1e-17), (1e-6, 1e6), (0, -1e9), (1, 0), (1, 1e20)]
)
def test_the_unit_of_an_estimate_does_not_matter(curved, start, optimum):
    objective = Residuals(lambda x: joined(x[0] / (optimum or 1) - bool(optimum), x[1] ** 2 - 4), curved)
    fit = minimise(objective, estimates([start, 1]), 1)
    assert fit.best["x0"] == pytest.approx(optimum, rel=1e-6, abs=1e-12 * (not optimum))
    assert fit.best["x1"] == pytest.approx(2, rel=1e-6)


@METHODS
@pytest.mark.parametrize("decades", [2, 6])
def test_many_estimates_of_unlike_sizes(curved, decades):
    chance = np.random.default_rng(decades)
    matrix, wanted = chance.normal(size=(40, 20)), chance.normal(size=40)
    units = 10 ** chance.uniform(-decades, decades, 20)
    objective = Residuals(lambda x: (x[..., 0].T / units) @ matrix.T - wanted, curved)
    fit = minimise(objective, estimates(np.ones(20)), 1)
    np.testing.assert_allclose(list(fit.best.values()) / units, np.linalg.lstsq(matrix, wanted)[0], atol=1e-4)


@METHODS
@pytest.mark.parametrize("seed", range(4))
def test_kinks_do_not_pass_for_the_optimum(curved, seed):
    """Least absolute deviations, against the linear programme."""
    chance = np.random.default_rng(seed)
    matrix = np.vander(np.linspace(0, 1, 25), 4)
    wanted = matrix.sum(axis=1) + chance.laplace(0, 0.1, 25)

    class Deviations(Objective):
        def __call__(self, x, members):
            r = x @ matrix.T - wanted
            weights = np.divide(1, abs(r), out=np.zeros_like(r), where=r != 0)
            curvature = np.einsum("sn,ni,nj->sij", weights, matrix, matrix) if curved else None
            return Evaluation(abs(r).sum(axis=1), np.sign(r) @ matrix, curvature)

    least = -linprog(-wanted, A_eq=matrix.T, b_eq=np.zeros(4), bounds=(-1, 1)).fun
    fit = minimise(Deviations(), estimates(np.ones(4), -9, 9), 8, seed=0)
    np.testing.assert_allclose(fit.starts.loss, least, rtol=1e-5)


@METHODS
@pytest.mark.parametrize("size", [3, 12])
@pytest.mark.parametrize("log", [False, True])
def test_bounds_that_hold_at_the_optimum(curved, size, log):
    chance = np.random.default_rng(size)
    for _ in range(5):
        matrix = chance.normal(size=(2 * size, size)) + chance.normal(size=(2 * size, 1))
        wanted = matrix @ chance.uniform(-1, 4, size)
        objective = Residuals(lambda x, a=matrix, b=wanted: x[..., 0].T @ a.T - b, curved)
        fit = minimise(objective, estimates(np.ones(size), 0.1, 2.1, log), 4, seed=1)
        best = least_squares(
            lambda x, a=matrix, b=wanted: a @ x - b, np.ones(size), bounds=(0.1, 2.1), ftol=1e-15
        )
        np.testing.assert_allclose(fit.starts.loss, 2 * best.cost, rtol=1e-7, atol=1e-10)
        found = np.array(list(fit.best.values()))
        np.testing.assert_array_equal(
            np.isin(found, [0.1, 2.1]), np.minimum(best.x - 0.1, 2.1 - best.x) < 1e-6
        )


@METHODS
@pytest.mark.parametrize("size", [2, 7, 9])
def test_a_start_ends_with_the_same_bits_in_any_company(curved, size):
    space = estimates(np.ones(size), -2, np.linspace(2, 0.5, size))
    together, narrow = Residuals(rosenbrock, curved), Residuals(rosenbrock, curved)
    narrow.width = 3
    fits = [
        minimise(objective, space, count, seed=2).starts for objective, count in [(together, 9), (narrow, 7)]
    ]
    many, few = (starts.sort_values("start").to_numpy() for starts in fits)
    np.testing.assert_array_equal(many[:7], few)
    assert max(narrow.sizes) == 3
    # Finished starts leave the batch. The best is solved once more.
    assert sum(together.sizes) == fits[0].evaluations.sum() + 1


@METHODS
def test_a_failed_solve_is_a_rejected_step(curved):
    met = []

    def with_a_hole(x):
        met.append((hole := x[0].real > 1.05).any())
        return np.where(hole, np.nan, np.exp(5 * x[0]) - np.exp(5))

    fit = minimise(Residuals(with_a_hole, curved), estimates([1]), {"x0": [0.6, 0.9, 2]})
    assert sum(met) > 2
    assert list(fit.starts.status) == ["converged", "converged", "failed"]
    np.testing.assert_allclose(fit.starts.x0, [1, 1, 2], rtol=1e-7)


@METHODS
def test_a_start_that_failures_hold_back_is_not_called_converged(curved):
    objective = Residuals(lambda x: np.where(x[0].real > 1, np.nan, x[0] - 2), curved)
    with pytest.warns(kg.KerngenWarning, match="every further step fails"):
        fit = minimise(objective, estimates([0.3]), 1)
    assert list(fit.starts.status) == ["stalled"] and fit.best["x0"] == pytest.approx(1)


@METHODS
def test_a_loss_without_a_minimum_is_not_called_converged(curved):
    class Slope(Objective):
        def __call__(self, x, members):
            return Evaluation(-x[:, 0], -np.ones_like(x), np.zeros((len(x), 1, 1)) if curved else None)

    with pytest.warns(kg.KerngenWarning, match="The best start"):
        assert minimise(Slope(), estimates([1]), 1).starts.status[0] != "converged"


def test_ctrl_c_returns_what_there_is(capsys):
    class Interrupted(Residuals):
        options = Options(progress=True)

        def __call__(self, x, members):
            if len(self.sizes) == self.calls:
                raise KeyboardInterrupt
            return super().__call__(x, members)

    objective = Interrupted(rosenbrock)
    objective.calls, objective.width = 2, 4
    with pytest.warns(kg.KerngenWarning, match="interrupted when 0 of 6"):
        fit = minimise(objective, estimates([-1.2, 1]), 6, seed=0)
    assert " starts" in capsys.readouterr().err
    assert set(fit.starts.status) == {"interrupted"} and fit.starts.loss.count() == 4
    assert fit.loss == pytest.approx((rosenbrock(np.array(list(fit.best.values()))[:, None]) ** 2).sum())
    assert fit.loss < 24.2
    with pytest.raises(KeyboardInterrupt):
        minimise(objective, estimates([-1.2, 1]), 6)


def test_a_singular_matrix_spoils_only_its_own_row():
    found = solver(np.stack([2 * np.eye(9), np.zeros((9, 9))]))(np.ones((2, 9)))
    np.testing.assert_array_equal(found, [[0.5] * 9, [np.nan] * 9])
