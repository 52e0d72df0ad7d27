"""Noise, events, gradients and fused functions."""

from functools import cached_property, partial

import numpy as np
import sympy as sp
from scipy.integrate import solve_ivp

import kerngen as kg
from benchmarks import ours
from benchmarks.ensembles import CHECKED, LORENZ, checked, scaled_error
from benchmarks.noisy import ChemicalLangevin, GeometricBrownianMotion, Process
from benchmarks.results import Reading, Row
from benchmarks.settings import scaled
from benchmarks.swept import sweep
from benchmarks.timing import Entrant, best_time, fastest, if_present, in_turns, measure, peer, relabelled

STANDARD_ERRORS = 5


def _paths(process: Process, dtype: str) -> Entrant:
    options = ours.ONE_CORE | {"method": "em", "dt": process.dt, "dtype": dtype, "seed": 1}
    return Entrant(
        "kerngen em",
        lambda values, _: kg.solve(process.model, (0, process.end), samples=len(values), **options).y,
    )


def sde():
    for process, dtype, diffrax_goal, numba_goal in [
        (GeometricBrownianMotion(1000), "float32", 20, 5),
        (GeometricBrownianMotion(1000), "float64", 10, 3),
        (ChemicalLangevin(100), "float32", 10, 3),
        (ChemicalLangevin(100), "float64", 10, 3),
    ]:
        work = f"{process.title}, {process.steps} Euler-Maruyama steps, {dtype}"
        mine = measure(_paths(process, dtype), process, limit=STANDARD_ERRORS)
        for rival, goal in [
            (peer("diffrax_vmap", process, dtype, (4096,), maker="euler_maruyama"), diffrax_goal),
            (peer("numba_loops", process, dtype, maker="euler_maruyama"), numba_goal),
        ]:
            yield Row(work, mine, if_present(measure, rival, process, limit=STANDARD_ERRORS), goal)


class _Ball:
    """Dropped balls with restitutions over 0.8..0.95, checked against the closed form."""

    height, gravity, end = 10.0, 9.81, 10.0

    def values(self, size: int) -> np.ndarray:
        return sweep(0.8, 0.95, size)

    def error(self, ends: np.ndarray) -> float:
        return scaled_error(checked(ends), np.array([self._exact(e) for e in self.values(CHECKED)]))

    def _exact(self, restitution: float) -> tuple[float, float]:
        landing = np.sqrt(2 * self.height / self.gravity)
        speed = restitution * self.gravity * landing
        while landing + 2 * speed / self.gravity < self.end:
            landing, speed = landing + 2 * speed / self.gravity, speed * restitution
        flight = self.end - landing
        return speed * flight - self.gravity * flight**2 / 2, speed - self.gravity * flight


def events():
    lorenz, limit = LORENZ.model, ours.ADAPTIVE_ERROR_LIMIT
    never = kg.Event(when=lorenz.states[2] > 1000, terminal=True)
    watched = kg.Model(dict(lorenz.rhs), initial=lorenz.initial, params=lorenz.params, events=[never])
    entrants = (ours.entrant(LORENZ, model=model) for model in (lorenz, watched))
    plain, with_event = in_turns(
        *(partial(measure, e, LORENZ, ours.TOLERANCE, limit=limit) for e in entrants)
    )
    yield Row(
        "adaptive Lorenz, an event that never fires", with_event, relabelled(plain, "no event"), at_most=1.4
    )

    ball, (x, v, e, g) = _Ball(), sp.symbols("x v e g")
    model = kg.Model(
        {x: v, v: -g},
        initial={x: ball.height, v: 0},
        params={e: 0.9, g: ball.gravity},
        events=[kg.Event(when=x < 0, set={v: -e * v})],
    )

    def solve(values, tolerance):
        return kg.solve(
            model, (0, ball.end), params={e: values}, rtol=tolerance, atol=tolerance, **ours.ONE_CORE
        ).y

    mine = measure(Entrant("kerngen tsit5", solve), ball, 1e-6, limit=1e-6)
    theirs = if_present(measure, peer("scipy_loop", ball, maker="bouncing_ball"), ball, 1e-6, limit=1e-6)
    yield Row("bouncing ball", mine, theirs, 500)


class _LorenzGradients:
    """d(x, y, z)/d(sigma, rho, beta) at the end, checked against SciPy on the variational equations."""

    values = staticmethod(LORENZ.values)

    def error(self, gradients: np.ndarray) -> float:
        return scaled_error(checked(gradients), self._reference)

    @cached_property
    def _reference(self) -> np.ndarray:
        sigma, beta = (LORENZ.problem["params"][name] for name in ("sigma", "beta"))

        def slopes(t, values, rho):
            x, y, z = values[:3]
            jacobian = np.array([[-sigma, sigma, 0], [rho - z, -1, -x], [y, x, -beta]])
            growth = jacobian @ values[3:].reshape(3, 3) + np.diag([y - x, x, -z])
            return [sigma * (y - x), x * (rho - z) - y, x * y - beta * z, *growth.ravel()]

        start, tight = [*LORENZ.start, *np.zeros(9)], {"method": "DOP853", "rtol": 1e-13, "atol": 1e-13}
        runs = [
            solve_ivp(slopes, (0, LORENZ.end), start, args=(rho,), **tight) for rho in self.values(CHECKED)
        ]
        return np.array([run.y[3:, -1].reshape(3, 3) for run in runs])


class _Gradients:
    """A solution's gradients, stacked only for the members that are checked, outside the timing."""

    def __init__(self, solution: kg.Solution) -> None:
        self.rows = [solution.grad(state) for state in "xyz"]

    def __len__(self) -> int:
        return len(self.rows[0])

    def __getitem__(self, members: slice) -> np.ndarray:
        return np.stack([row[members] for row in self.rows], 1)


def gradients():
    def solve(values, tolerance):
        options = {"method": "tsit5", "sensitivities": ["sigma", "rho", "beta"]}
        return _Gradients(ours.solution(LORENZ, values, tolerance, **options))

    work, wanted = "adaptive Lorenz, three sensitivities", _LorenzGradients()
    rivals = [
        peer("diffrax_vmap", LORENZ, mode, (1024,), maker="lorenz_gradients")
        for mode in ("forward", "reverse")
    ]
    mine, plain, *modes = in_turns(
        partial(measure, Entrant("kerngen tsit5", solve), wanted, ours.TOLERANCE, limit=1e-5),
        partial(measure, ours.entrant(LORENZ), LORENZ, ours.TOLERANCE, limit=ours.ADAPTIVE_ERROR_LIMIT),
        *(partial(if_present, measure, rival, wanted, ours.TOLERANCE, limit=1e-4) for rival in rivals),
    )
    yield Row(work, mine, relabelled(plain, "no sensitivities"), at_most=5)
    for theirs in modes:
        yield Row(work, mine, theirs, 20 if theirs is fastest(modes) else None)


def elementwise():
    size, (x, y, z) = int(scaled(1e7, 1e5)), sp.symbols("x y z")
    arrays = np.random.default_rng(1).uniform(-10, 10, (3, size))
    a, b, c = arrays[:, ::100].astype(np.longdouble)

    def reading(label: str, function) -> Reading:
        if isinstance(function, Reading):
            return function
        error = scaled_error(function(*arrays)[::100], a + b * np.sin(c))
        return Reading(label, best_time(lambda: function(*arrays)), "s", error, 1e-13)

    work = f"x + y sin(z), {size:,} float64 values"
    mine = reading("kerngen", kg.elementwise([x, y, z], x + y * sp.sin(z), target="cpu"))
    yield Row(work, mine, reading("NumPy", lambda x, y, z: x + y * np.sin(z)), 3)
    yield Row(work, mine, reading("numexpr", peer("numexpr_function", maker="fused_function")))
    yield Row(work, mine, reading("Numba", peer("numba_loops", maker="fused_function")))
