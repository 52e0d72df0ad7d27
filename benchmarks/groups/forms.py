"""Models in the forms that people bring: Python functions, ranges and matrices, and complex numbers."""

import functools

import numpy as np
import scipy.linalg
import sympy as sp
from scipy.integrate import solve_ivp

import kerngen as kg
from benchmarks import ours
from benchmarks.ensembles import CHECKED, LORENZ, checked, scaled_error
from benchmarks.processes import with_empty_cache
from benchmarks.results import Reading, Row
from benchmarks.settings import scaled
from benchmarks.timing import Entrant, fastest, if_present, in_turns, matched, measure, peer, timed
from tests import ranged

OSCILLATORS = int(scaled(200, 20))
LEVEL = 1e-6


def _first_result(name: str, size: int, traced: bool) -> Reading:
    def result():
        model, slopes = getattr(ranged, name)(size)
        if traced:
            model = kg.Model.from_function(slopes, np.linspace(0.1, 1, len(model.states)))
        return kg.solve(model, (0, 10), saveat=2, rtol=1e-8, target="cpu").y, slopes

    seconds, (found, slopes) = timed(result)
    expected = solve_ivp(slopes, (0, 10), found[0], "DOP853", rtol=1e-12, atol=1e-12).y[:, -1]
    label = "from a NumPy function" if traced else "from ranges and Sums"
    return Reading(label, seconds, "s", scaled_error(found[-1], expected), 1e-5)


def _first_results():
    for work, name, size in (
        (f"{OSCILLATORS} Kuramoto oscillators", "kuramoto", OSCILLATORS),
        ("an epidemic of 16 ages", "epidemic", 16),
        ("a 2-32-32-2 network", "network", 32),
    ):
        for traced in (False, True):
            yield Row(f"first result: {work}", with_empty_cache(_first_result, name, size, traced), at_most=5)


def _traced_lorenz():
    def lorenz(t, state, sigma, rho, beta):
        x, y, z = state
        return [sigma * (y - x), x * (rho - z) - y, x * y - beta * z]

    params = {name: LORENZ.problem["params"][name] for name in ("sigma", "rho", "beta")}
    model = kg.Model.from_function(lorenz, LORENZ.problem["initial"], params)
    entrants = [
        Entrant(label, ours.entrant(LORENZ, model=each).solve)
        for label, each in (("from a function", model), ("from SymPy", None))
    ]
    time = functools.partial(
        measure, ensemble=LORENZ, tolerance=ours.TOLERANCE, limit=ours.ADAPTIVE_ERROR_LIMIT
    )
    yield Row(
        ours.ADAPTIVE_WORK, *in_turns(*(functools.partial(time, each) for each in entrants)), at_most=1.05
    )


class _Sweep:
    """Of one parameter over `ends`, with a `reference` for the checked members."""

    ends: tuple[float, float]
    reference: np.ndarray

    def values(self, size: int) -> np.ndarray:
        return self.ends[0] + np.ptp(self.ends) * np.arange(1, size + 1) / size

    def error(self, found: np.ndarray) -> float:
        return scaled_error(checked(found), self.reference)

    def best(self, model: kg.Model, swept: str, end: float, read) -> Reading:
        def solve(method, values, tolerance):
            options = ours.ONE_CORE | {"method": method, "rtol": tolerance, "atol": tolerance}
            return read(kg.solve(model, (0, end), params={swept: values}, **options))

        methods = ("tsit5", "vern7", "vern9")
        return fastest(
            matched(Entrant(f"kerngen {m}", functools.partial(solve, m)), self, LEVEL) for m in methods
        )


class _Oscillators(_Sweep):
    ends, end = (0.0, 3.0), 10

    def __init__(self) -> None:
        self.model, _ = ranged.kuramoto(OSCILLATORS)
        self._own, self._start = np.array(self.model.params[ranged.w]), ranged.start(OSCILLATORS)
        self.reference = self.by_scipy("DOP853", self.values(CHECKED), 1e-13)

    def by_scipy(self, method: str, values, tolerance: float) -> np.ndarray:
        def slopes(t, phases, coupling):
            return self._own + coupling * np.sin(phases - phases[:, None]).mean(1)

        options = {"rtol": tolerance, "atol": tolerance}
        return np.array(
            [
                solve_ivp(slopes, (0, self.end), self._start, method, args=[g], **options).y[:, -1]
                for g in values
            ]
        )


def _oscillators():
    sweep = _Oscillators()
    rivals = (
        Entrant(f"SciPy {m}", functools.partial(sweep.by_scipy, m), (CHECKED,)) for m in ("RK45", "DOP853")
    )
    yield Row(
        f"{OSCILLATORS} Kuramoto oscillators, error at most {LEVEL:.0e}",
        sweep.best(sweep.model, "g", sweep.end, lambda solution: solution.y),
        fastest(matched(rival, sweep, LEVEL) for rival in rivals),
        at_least=10,
    )


class _Qubit(_Sweep):
    """A driven, decaying two-level system, swept over its detuning."""

    ends, end = (-2.0, 2.0), 20
    drive, split = np.array([[0, 0.5], [0.5, 0]]), np.diag([0.5, -0.5])
    jump, start = np.sqrt(0.1) * np.array([[0, 0], [1, 0]]), np.diag([0.0, 1.0])

    def __init__(self) -> None:
        self.reference = np.array([self._exact(detuning) for detuning in self.values(CHECKED)])

    def slopes(self, rho, detuning):
        hamiltonian, loss = self.drive + detuning * self.split, self.jump.T @ self.jump
        damping = self.jump @ rho @ self.jump.T - (loss @ rho + rho @ loss) / 2
        return -1j * (hamiltonian @ rho - rho @ hamiltonian) + damping

    def _exact(self, detuning: float) -> np.ndarray:
        generator = np.array([self.slopes(unit.reshape(2, 2), detuning).ravel() for unit in np.eye(4)]).T
        return scipy.linalg.expm(self.end * generator) @ self.start.ravel()


def _lindblad():
    qubit, rho = _Qubit(), sp.IndexedBase("rho")
    entries = np.array([[rho[i, j] for j in range(2)] for i in range(2)])
    slopes = qubit.slopes(entries, sp.Symbol("detuning"))
    model = kg.Model(
        dict(zip(entries.flat, slopes.flat, strict=True)),
        initial={"rho": qubit.start},
        params={"detuning": 0},
        complex=["rho"],
    )
    yield Row(
        f"two-level Lindblad equation, error at most {LEVEL:.0e}",
        qubit.best(model, "detuning", qubit.end, lambda solution: solution["rho"].reshape(-1, 4)),
        fastest(
            if_present(matched, peer("dynamiqs_sweep", qubit, m), qubit, LEVEL) for m in ("Tsit5", "Dopri8")
        ),
        at_least=12,
    )


def forms():
    yield from _first_results()
    yield from _traced_lorenz()
    yield from _oscillators()
    yield from _lindblad()
