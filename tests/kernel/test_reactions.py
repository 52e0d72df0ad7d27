"""Jump processes against closed forms. Each statistic is seeded, and must lie within four standard errors."""

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.interpolate import CubicSpline

import kerngen as kg
from kerngen import Reaction, Status

t = sp.Symbol("t")
QUEUE = kg.Model(
    reactions=[Reaction("-> X", k="births"), Reaction("X ->", k="deaths")],
    initial={"X": 0},
    params={"births": 2, "deaths": 0},
)
RAMP = kg.Model(reactions=[Reaction("-> X", rate="10*t"), Reaction("X ->", k=1)], initial={"X": 0})


def paths(model, end, **options):
    span = end if isinstance(end, tuple) else (0, end)
    return kg.solve(model, span, **{"method": "gillespie", "samples": 20_000, "seed": 1} | options)


def assert_mean(values, mean, variance):
    assert abs(values.mean(dtype=float) - mean) < 4 * np.sqrt(variance / values.size)


def assert_poisson(counts, mean):
    edges = np.unique(stats.poisson.ppf(np.linspace(0.001, 0.999, 30), mean))
    found = np.bincount(np.searchsorted(edges, counts), minlength=len(edges) + 1)
    expected = np.diff([0, *stats.poisson.cdf(edges, mean), 1]) * counts.size
    assert stats.chisquare(found, expected).pvalue > 1e-4
    assert_mean(counts, mean, mean)


def test_a_rate_that_grows_from_nothing_whatever_is_saved():
    ends = paths(RAMP, 2)["X"]
    assert_poisson(ends, 11.353352832)
    assert_array_equal(paths(RAMP, 2, saveat=41)["X"][:, -1], ends)


def test_dimers_form_from_pairs_and_nothing_goes_below_zero():
    reactions = [
        Reaction("2X -> D", k=0.05),
        Reaction("2Y ->", rate="0.1*Y*(Y - 1)/2"),
        Reaction("3Z ->", rate=50),
    ]
    sol = paths(kg.Model(reactions=reactions, initial={"X": 5, "D": 0, "Y": 5, "Z": 7}), 2)
    for count, chance in zip((5, 3, 1), (0.135335283, 0.590680504, 0.273984213), strict=True):
        assert_mean(sol["X"] == count, chance, chance * (1 - chance))
        assert_mean(sol["Y"] == count, chance, chance * (1 - chance))
    assert_array_equal(sol["X"] + 2 * sol["D"], 5)
    assert_array_equal(sol["Z"], 1)


@pytest.mark.parametrize(("method", "dtype"), [("gillespie", "float64"), ("tau_leap", "float32")])
def test_rates_of_the_time_give_their_integrals(method, dtype):
    knots, values = np.arange(5), [2, 3, 1, 2, 4]
    laws = {
        "1 + sin(5*t)": 4 + (1 - np.cos(20)) / 5,
        "1000*exp(-(1000*(t - 2.5))**2)": np.sqrt(np.pi),
        "1/sqrt(t)": 4,
        "Piecewise((1 - t/3, t < 3), (0, True))": 1.5,
        "Piecewise((3, t**2 < 2), (0, True))": 3 * np.sqrt(2),
        kg.Table(knots, values, "cubic")(t): CubicSpline(knots, values).integrate(0, 4),
    }
    reactions = [Reaction(f"-> X{j}", rate=law) for j, law in enumerate(laws)]
    # A stop within rounding of the end must not hold the steps back.
    late = kg.Event(at=np.nextafter(4, 0, dtype=dtype))
    model = kg.Model(reactions=reactions, initial={f"X{j}": 0 for j in range(len(laws))}, events=[late])
    sol = paths(model, 4, method=method, dtype=dtype, samples=3000, max_steps=10_000)
    for j, mean in enumerate(laws.values()):
        assert_poisson(sol[f"X{j}"], mean)


def test_events_see_each_firing_and_the_time_between():
    events = [
        kg.Event(when="X > 0", name="first", log=1),
        kg.Event(when="X >= 3", set={"X": 0}, name="reset", log=1),
        kg.Event(when="Eq(X, 1.5)", name="skipped"),
        kg.Event(when="X < t - 15", name="overtaken", log=1, terminal=True),
    ]
    sol = paths(QUEUE.extend(events=events), 20, summaries={"top": kg.summary.max("X")})
    assert_mean(sol.events["first"].t, 1 / 2, 1 / 4)
    assert_mean(sol.events["reset"].t, 3 / 2, 3 / 4)
    assert_array_equal(sol["top"], 3)
    assert_array_equal(sol.events["skipped"].count, 0)
    assert_array_equal(sol.ended_by, "overtaken")
    waited = sol["X"] > 0
    assert waited.any()
    assert_allclose(sol.t_end[waited], 15 + sol["X"][waited], rtol=1e-14)


def test_a_delayed_event_follows_the_firing_that_set_it_off():
    later = kg.Event(when="X > 0", delay=1, set={"births": 0}, name="later", log=1)
    sol = paths(QUEUE.extend(events=[later, kg.Event(when="X > 0", name="first", log=1)]), 20)
    assert_allclose(sol.events["later"].t, sol.events["first"].t + 1, rtol=1e-14)
    assert_poisson(sol["X"] - 1, 2)


def test_summaries_and_losses():
    summaries = {"area": kg.summary.integral("X"), "wave": kg.summary.integral("X*cos(t)")}
    sol = paths(QUEUE, 3, summaries=summaries, saveat=[1, 3], loss="(X - seen)**2", data={"seen": [2, 6]})
    # Campbell's theorem.
    assert_mean(sol["area"], 9, 18)
    assert_mean(sol["wave"], 2 * (3 * np.sin(3) + np.cos(3) - 1), sol["wave"].var())
    assert_array_equal(sol.loss, ((sol["X"] - [2, 6]) ** 2).sum(axis=-1))


def test_float32_keeps_time_and_refuses_counts_that_it_cannot():
    sol = paths(QUEUE, (1e4, 1e4 + 1), params={"births": 1e4}, dtype="float32", samples=500)
    assert_poisson(sol["X"], 1e4)
    full = paths(QUEUE, 1e3, initial={"X": 2**24 - 500}, dtype="float32", samples=20, on_failure="ignore")
    assert_array_equal(full.status, Status.BAD_COUNT)
    assert_array_equal(full.final["X"], 2**24)


def test_bad_counts_and_rates_end_their_own_paths():
    quiet = {"samples": None, "on_failure": "ignore"}
    sol = paths(QUEUE, 1, initial={"X": [0.5, -1, 0.1 * 3 * 10 + 4e-16]}, params={"births": 0}, **quiet)
    assert_array_equal(sol.status, [Status.BAD_COUNT, Status.BAD_COUNT, 0])
    assert sol["X"][2] == 3
    sol = paths(QUEUE, 1, params={"births": [-1, np.inf, 1, 1e9]}, max_steps=1000, **quiet)
    assert_array_equal(sol.status, [Status.BAD_PROPENSITY, Status.BAD_PROPENSITY, 0, Status.MAX_STEPS])
    assert sol.stats["accepted"][3] == 1000
    model = kg.Model(
        reactions=[Reaction("-> X", rate="sin(t)")],
        initial={"X": 0},
        params={"when": None},
        events=[kg.Event(at="when", set={"X": "X + 0.5"})],
    )
    sol = paths(model, 4, params={"when": [1, 9]}, samples=100, on_failure="ignore")
    assert_array_equal(sol.status.T, [[Status.BAD_COUNT, Status.BAD_PROPENSITY]] * 100)


def test_windows_give_the_path_of_one_solve():
    whole = paths(RAMP, 2, saveat=41, samples=300)
    run = kg.Solver(RAMP, method="gillespie", samples=300, seed=1).start(0)
    for k, end in enumerate(whole.t):
        assert_array_equal(run.advance(end)["X"], whole["X"][:, k])


def test_edits_and_copies_wait_afresh():
    run = kg.Solver(QUEUE, method="gillespie", samples=1, seed=1).start(0)
    run.advance(1)
    run = run.take(np.zeros(20_000, int))
    for end, births in ((2, 2), (3, 20)):
        run["births"], before = births, run["X"].copy()
        run.advance(end)
        assert_poisson(run["X"] - before, births)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_leap_draws_poisson_numbers(dtype):
    means, start = [0.3, 9.9, 10, 37, 3e5], 2**24 - 10**6
    model = QUEUE.extend(reactions=[Reaction("-> Y", k=100)], initial={"X": start, "Y": start})
    sol = paths(model, 1, method="tau_leap", dtype=dtype, params={"births": means}, samples=100_000)
    assert_array_equal(sol.stats["accepted"], 1)
    for counts, mean in zip(sol["X"] - start, means, strict=True):
        assert_poisson(counts, mean)


def test_leaps_keep_the_moments_through_a_rise_and_at_a_balance():
    options = {"method": "tau_leap", "params": {"births": 1e5, "deaths": 1}, "samples": 4000}
    sol = paths(QUEUE, 10, saveat=[0.1, 1, 10], **options)
    means = 1e5 * -np.expm1(-sol.t)
    assert sol.stats["accepted"].max() < 2000 and (sol["X"] % 1 == 0).all()
    # The midpoint's error is of the order of rtol squared, and that of the variance about rtol.
    assert_allclose(sol["X"].mean(axis=0), means, rtol=0.03**2 / 3)
    assert_allclose(sol["X"].var(axis=0), means, rtol=0.03 + 4 * np.sqrt(2 / 4000))
    assert_array_equal(paths(QUEUE, 10, **options)["X"], sol["X"][:, -1])


def test_leaps_shorten_where_a_law_is_steep():
    """Each of the 10,000 free places is filled at the rate 1. A leap of 3% of X would pass them all."""
    reactions = [
        Reaction("-> X", rate="10**6 - X"),
        Reaction("-> Y", rate="Piecewise((1e4, Y < 5000), (0, True))"),
    ]
    model = kg.Model(reactions=reactions, initial={"X": 990_000, "Y": 0})
    sol, chance = paths(model, 2, method="tau_leap", samples=1000), np.exp(-2)
    assert_mean(10**6 - sol["X"], 1e4 * chance, 1e4 * chance * (1 - chance))
    assert_array_equal(sol["Y"], 5000)
    assert sol.stats["accepted"].max() < 2000


def test_leaps_never_overdraw():
    reactions = [Reaction("A -> B", rate=1000), Reaction("-> C", k=1e6)]
    model = kg.Model(reactions=reactions, initial={"A": 22, "B": 100, "C": 10**7})
    sol = paths(model, 0.1, method="tau_leap", rtol=0.5, saveat=21)
    assert sol["A"].min() == 0
    assert_array_equal(sol["A"] + sol["B"], 122)


def test_the_langevin_equation_of_a_queue():
    options = {"params": {"births": 1000, "deaths": 1}, "initial": {"X": 1000}, "samples": 4000, "seed": 1}
    ends = kg.solve(QUEUE.langevin(), (0, 5), dt=0.005, **options)["X"]
    assert_mean(ends, 1000, 1000)
    assert_mean((ends - 1000) ** 2, 1000, 2e6)


def births(**arguments):
    return kg.Model(reactions=[Reaction(arguments.pop("equation", "-> X"), **arguments)], initial={"X": 0})


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (QUEUE, {"sensitivities": ["births"]}, "sensitivities cannot be combined with gillespie"),
        (QUEUE, {"dt": 0.1}, "leave out dt"),
        (QUEUE, {"end": -1}, "backward"),
        (QUEUE, {"end": ([[0], [3]], [1, 2, 4])}, "backward"),
        (QUEUE, {"method": None}, "method='gillespie'"),
        (QUEUE, {"method": "tau_leap", "rtol": 2}, "0.5 at most"),
        (QUEUE.langevin(), {}, "with noise"),
        (births(rate="delay(X, 1)"), {}, "with delays"),
        (QUEUE.extend(rhs={"X": 1}), {}, "'X' has an equation of its own"),
        (kg.Model({"X": 1}, initial={"X": 0}), {}, "has none"),
        (kg.Model({"X": 1}, initial={"X": 0}).extend(reactions=[Reaction("X ->", k=1)]), {}, "of its own"),
        (births(equation="-> 1.5 X", k=1), {}, "the count 3/2 for 'X'"),
        (births(rate=kg.c_function("wave", [t], "return t;")(t)), {}, "has no bound"),
    ],
)
def test_refusals(model, options, message):
    with pytest.raises(kg.InputError, match=message):
        paths(model, **{"end": 1} | options)


def test_a_solver_refuses_a_backward_span_in_a_later_call():
    solver = kg.Solver(QUEUE, method="gillespie")
    solver.solve((0, [1, 2]))
    with pytest.raises(kg.InputError, match="backward"):
        solver.solve((0, [1, -2]))


def test_a_store_tells_apart_reactions_with_the_same_rate_equations(tmp_path):
    paths(births(k=2), 1, samples=10, out=tmp_path / "run.zarr")
    with pytest.raises(kg.KerngenError, match="the model's reactions"):
        paths(births(equation="-> 2 X", k=1), 1, samples=10, out=tmp_path / "run.zarr")
