"""Stiff models of up to thousands of states: published reaction networks, and reaction-diffusion grids."""

import functools

import numpy as np
from scipy.integrate import solve_ivp

import kerngen as kg
from benchmarks import ours
from benchmarks.ensembles import CHECKED, scaled_error
from benchmarks.networks import FLOOR, FOLDER_VARIABLE, NAMES, Network, folder_of
from benchmarks.processes import with_empty_cache
from benchmarks.results import Reading, Row
from benchmarks.settings import QUICK, scaled
from benchmarks.timing import Entrant, fastest, in_turns, loosest, matched, measure, peer, timed
from kerngen.emit.source import Lanes
from tests import large as models
from tests.kernels import code_of

LEVEL = 1e-5
SIDE = int(scaled(32, 10))
_ABSENT = Reading(f"the PEtab collection absent: set {FOLDER_VARIABLE}", None)


def _network_row(name: str, network: Network) -> Row:
    species = len(network.species)
    work, goal = f"{name}, {species} species", 5 if species <= 100 else 3
    slow = species > 200
    rivals = [peer("bngsim_loop", network, sparse) for sparse in ([True] if slow else [True, False])]
    rivals.append(peer("roadrunner_loop", network))
    present = [rival for rival in rivals if isinstance(rival, Entrant)]
    own = Entrant("kerngen", functools.partial(network.solve, **ours.ONE_CORE))
    if not present:
        return Row(work, rivals[0], at_least=goal)
    network.reference = present[-1].solve(network.values(CHECKED), 1e-12)
    tolerances = {entrant: loosest(entrant, network, LEVEL) for entrant in (own, *present)}
    timings = [
        functools.partial(measure, e, network, tolerances[e], limit=LEVEL, brief=slow and e is not own)
        for e in tolerances
        if tolerances[e] or e is own
    ]
    found, *theirs = [take() for take in timings] if slow else in_turns(*timings)
    return Row(work, found, fastest(theirs), at_least=goal)


def published():
    for name in NAMES[: 4 if QUICK else None]:
        folder = folder_of(name)
        yield _network_row(name, Network(folder)) if folder else Row(name, _ABSENT)


def _first_chen() -> Reading:
    network = Network(folder_of("Chen"))

    def result(**options):
        return kg.solve(kg.load(network.path), (0, network.end), target="cpu", **options).y

    seconds, found = timed(result)
    return Reading(
        "kerngen", seconds, "s", scaled_error(found, result(method="rodas5p", rtol=1e-10), FLOOR), 1e-3
    )


class _Grid:
    """The two-species Brusselator, swept over b."""

    end = 11.5

    def __init__(self) -> None:
        self.model, self.slopes = models.grid(SIDE)

    def values(self, size: int) -> np.ndarray:
        return 3 + 0.4 * np.arange(1, size + 1) / size

    def solve(self, method: str | None, values, tolerance: float) -> np.ndarray:
        options = ours.ONE_CORE | {"method": method, "rtol": tolerance, "atol": tolerance * FLOOR}
        return kg.solve(self.model, (0, self.end), params={"b": values}, **options).y

    @functools.cached_property
    def _reference(self) -> np.ndarray:
        start = np.ravel([self.model.initial[state] for state in self.model.states]).astype(float)
        options = {"args": [3.4], "rtol": 1e-10, "atol": 1e-12, "t_eval": [self.end]}
        return solve_ivp(self.slopes, (0, self.end), start, "DOP853", **options).y[:, -1]

    def error(self, found: np.ndarray) -> float:
        """Of the last member."""
        return scaled_error(found[-1], self._reference, FLOOR)


def _first_grid() -> Reading:
    def result():
        grid = _Grid()
        return grid, grid.solve(None, [3.4], 1e-6)

    seconds, (grid, found) = timed(result)
    return Reading("kerngen", seconds, "s", grid.error(found), 1e-3)


def _memory(work: str, model: kg.Model) -> Row:
    code = code_of(model, {"method": "bdf", "saveat": 2})
    needed = code.source("cuda", Lanes(neighbours=32)).workspace_bytes
    # The history is the state and five differences.
    least = 8 * (code.plan.family.linear.entries + 6 * len(model.states))
    sides = (
        Reading("a GPU thread's workspace", needed / 1e3, "kB"),
        Reading("factors and history", least / 1e3, "kB"),
    )
    return Row(work, *sides, at_most=3)


def large():
    grid, chen, title = _Grid(), folder_of("Chen"), f"{SIDE} by {SIDE} grid of two species"
    first = with_empty_cache(_first_chen) if chen and not QUICK else _ABSENT
    yield Row("first result: Chen, 500 species", first, at_most=15)
    yield Row(f"first result: {title}", with_empty_cache(_first_grid), at_most=30)
    entrants = (
        Entrant(f"kerngen {m}", functools.partial(grid.solve, m), (CHECKED,)) for m in ("bdf", "rodas5p")
    )
    yield Row(f"{title}, error at most {LEVEL:.0e}", *(matched(each, grid, LEVEL) for each in entrants))
    yield _memory(title, grid.model)
    yield _memory("BRUSS, 1,000 states", models.bruss(500))
    if chen:
        yield _memory("Chen, 500 species", Network(chen).model)
