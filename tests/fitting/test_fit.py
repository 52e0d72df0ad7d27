"""kg.fit, against SciPy on closed forms."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import matplotlib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sympy as sp
from scipy.linalg import expm
from scipy.optimize import least_squares, minimize

import kerngen as kg
from tests.fitting.decay import BOUNDS, MODEL, NORMAL, SPAN, TIMES, c, curve, fit, k, measured, sd, values, y

TIGHT = {"ftol": 1e-14, "xtol": 1e-14, "gtol": 1e-14}
matplotlib.use("agg")


def optimum(seen, t=TIMES, **bounds):
    known = ~np.isnan(seen)
    return least_squares(lambda x: (curve(*x, t) - seen)[known], [0.5, 0.4, 2], **bounds, **TIGHT).x


@pytest.mark.parametrize(
    ("options", "rtol"),
    [
        ({}, 1e-5),
        ({"differentiation": "reverse"}, 1e-5),
        ({"dtype": "float32"}, 1e-3),
        ({"estimate": dict.fromkeys(BOUNDS, (None, None))}, 1e-5),
        ({"estimate": {k: (0, None), c: (None, 3), y: (0.1, None)}, "scale": {k: "log", y: "linear"}}, 1e-5),
        ({"starts": pd.DataFrame({"k": [0.1, 3.0]})}, 1e-5),
    ],
    ids=str,
)
def test_it_finds_the_optimum(options, rtol):
    found = fit(**options)
    np.testing.assert_allclose(values(found.best), optimum(measured()), rtol=rtol)
    misfit = (curve(*optimum(measured())) - measured()) / 0.05
    assert found.loss == pytest.approx(np.sum(misfit**2 / 2 + np.log(0.05 * np.sqrt(2 * np.pi))), rel=rtol)
    starts = found.starts
    assert list(starts) == ["loss", "k", "c", "y", "status", "cause", "evaluations", "start"]
    assert (
        starts.loss.is_monotonic_increasing and starts.loss[0] == found.loss and starts.k[0] == found.best[k]
    )


def test_a_bound_holds():
    found = fit(estimate=BOUNDS | {"k": (0.01, 0.3)})
    expected = least_squares(lambda x: curve(0.3, *x) - measured(), [0.4, 2], **TIGHT).x
    assert found.best[k] == 0.3
    np.testing.assert_allclose(values(found.best)[1:], expected, rtol=1e-5)


def test_conditions_add_and_may_have_times_of_their_own():
    times = np.stack([TIMES, TIMES / 2, np.where(TIMES < 5, TIMES, np.nan)])
    noise = np.array([[0.05], [0.1], [0.2]])
    seen = curve(t=times) + noise * np.random.default_rng(1).normal(size=times.shape)
    found = fit(seen, saveat=times, params={sd: noise[:, 0]})
    known = ~np.isnan(times)
    expected = least_squares(lambda x: ((curve(*x, times) - seen) / noise)[known], [0.5, 0.4, 2], **TIGHT).x
    np.testing.assert_allclose(values(found.best), expected, rtol=1e-5)
    assert len(found.plot().axes[1].lines) == 6


def test_each_member_is_a_fit_of_its_own():
    ends = np.array([[6.0], [8.0]])
    times = np.linspace(0, ends, 21, axis=-1)
    seen = curve(t=times) + np.random.default_rng(2).normal(0, 0.05, (2, 3, 21))
    found = fit(seen, t_span=(0, ends), saveat=21, each=True)
    assert found.loss.shape == found.best[k].shape == found.stderr[k].shape == (2, 3)
    for row, column in np.ndindex(2, 3):
        expected = optimum(seen[row, column], times[row, 0])
        np.testing.assert_allclose(values(found.best)[row, column], expected, rtol=1e-4)
    alone = fit(seen[1, 2], saveat=21)
    np.testing.assert_array_equal(values(alone.best), values(found.best)[1, 2])
    np.testing.assert_array_equal(found.starts.groupby("member").loss.first(), found.loss.ravel())
    line, points = found.plot(member=(0, 1)).axes[1].lines
    np.testing.assert_array_equal(points.get_ydata(), seen[0, 1])
    np.testing.assert_allclose(
        line.get_ydata(), curve(*values(found.best)[0, 1], line.get_xdata()), rtol=1e-5
    )
    with pytest.raises(kg.InputError, match="index of one fit"):
        found.plot(member=0)
    again = fit(seen, t_span=(0, ends), saveat=21, each=True, starts=found.best)
    assert len(again.starts) == 6 and again.starts.evaluations.max() <= 3


def test_random_starts_follow_the_scales_and_the_seed():
    starts = fit(starts=1)._estimates.starts(4000, 0)[0]
    np.testing.assert_allclose(np.quantile(np.log10(starts[:, 0]), [0, 0.25, 1]), [-2, -1, 2], atol=0.1)
    np.testing.assert_allclose(np.quantile(starts[:, 1], [0, 0.25, 1]), [-5, -2.5, 5], atol=0.25)
    first = fit(seed=None)
    assert first.starts.equals(fit(seed=first.seed).starts) and not first.starts.equals(fit(seed=None).starts)


def test_failed_starts_stop_no_other():
    starts, estimate = {k: [-1e3, 1.0], c: 0, y: 1}, BOUNDS | {"k": (None, None)}
    found = fit(estimate=estimate, starts=starts)
    assert list(found.starts.status) == ["converged", "failed"] and list(found.starts.cause) == [
        "",
        "NOT_FINITE",
    ]
    assert "1 converged, 1 failed" in repr(found)
    np.testing.assert_allclose(values(found.best), optimum(measured()), rtol=1e-5)
    with pytest.raises(kg.SolveError, match=r"1 of 2 starts failed.*beyond the range"):
        fit(estimate=estimate, starts=starts, on_failure="raise")
    with pytest.raises(kg.SolveError, match=r"8 of 8 starts failed.*max_steps"):
        fit(max_steps=2)
    with pytest.raises(kg.SolveError, match="loss or its gradient was not finite"):
        fit(params={sd: -1})
    with pytest.warns(kg.KerngenWarning, match="Every start failed for 1 of 2 members"):
        found = fit(params={sd: [0.05, -1]}, each=np.True_)
    for result in (found.loss, found.best[k], found.stderr[k]):
        assert list(np.isnan(result)) == [False, True]


def test_executors_and_devices_give_the_same_bits():
    distributed = pytest.importorskip("distributed")
    seen = measured((5,))
    plain = fit(seen, starts=20)
    with ThreadPoolExecutor(2) as pool:
        pooled = fit(seen, starts=20, executor=pool, chunk=7)
    local = {"processes": False, "n_workers": 2, "dashboard_address": None, "set_as_default": False}
    with distributed.Client(**local) as client:
        spread = fit(seen, starts=20, executor=client)
    assert plain.starts.equals(pooled.starts) and plain.starts.equals(spread.starts)
    assert pickle.loads(pickle.dumps(spread)).stderr[k] == plain.stderr[k]
    assert len(spread.plot().axes) == 2


@pytest.mark.parametrize("target", ["cuda"], indirect=True)
def test_several_gpus(target):
    one, several = (fit(target=target, device=device, chunk=3) for device in (0, "all"))
    assert one.starts.equals(several.starts)
    np.testing.assert_allclose(values(one.best), optimum(measured()), rtol=1e-5)


def test_a_robust_loss():
    seen = measured()
    seen[[4, 11]] += 3

    def loss(x):
        return np.abs(curve(*x) - seen).sum()

    found = fit(seen, loss=abs(y - sp.Symbol("seen")))
    polished = minimize(
        loss, values(found.best), method="Nelder-Mead", options={"xatol": 1e-9, "fatol": 1e-10}
    )
    assert found.loss == pytest.approx(polished.fun, rel=1e-5)
    with pytest.raises(kg.InputError, match=r"every term is a kg\.loss"):
        _ = found.stderr


def test_a_loss_whose_misfits_are_no_squares():
    """A quantile's, from every start."""
    misfit, start = sp.Symbol("seen") - y, [0.5, 0.4, 2]

    def loss(x):
        misfit = measured() - curve(*x)
        return np.maximum(0.8 * misfit, -0.2 * misfit).sum()

    found = fit(loss=sp.Max(0.8 * misfit, -0.2 * misfit), estimate=BOUNDS | {"k": (0.05, 2)})
    best = minimize(loss, start, method="Nelder-Mead", options={"xatol": 1e-10, "fatol": 1e-12})
    np.testing.assert_allclose(found.starts.loss, best.fun, rtol=1e-5)


def test_the_spread_of_absolute_misfits():
    """Laplace's likelihood is largest at their mean. Every start gets there, though kinks hold the other estimates."""
    estimate = BOUNDS | {"k": (0.05, 2), "sd": (1e-3, 1)}
    found = fit(loss=abs(y - sp.Symbol("seen")) / sd + sp.log(2 * sd), estimate=estimate)
    spread = np.abs(curve(*values(found.best)[:3]) - measured()).mean()
    assert found.best[sd] == pytest.approx(spread, rel=1e-3)
    np.testing.assert_allclose(found.starts.loss, len(TIMES) * (1 + np.log(2 * spread)), atol=0.01)


def test_rows_of_the_table_of_starts_are_starts():
    first = fit(rtol=1e-3)
    again = fit(starts=first.starts.head(3))
    np.testing.assert_allclose(
        again.starts[["k", "c", "y"]] / optimum(measured()), np.ones((3, 3)), rtol=1e-5
    )
    assert again.starts.evaluations.max() <= 5


def test_a_loss_of_the_end_that_has_no_squares():
    """The dose and rate that leave the most, less their costs."""
    found = kg.fit(
        MODEL, (0, 1), loss="-y + c**2 + k / 20", estimate={k: (0.1, 5), c: (0, 9)}, initial={y: 0}, seed=0
    )
    best = minimize(lambda x: -curve(*x, 0, 1) + x[1] ** 2 + x[0] / 20, [2, 0.5], tol=1e-12)
    np.testing.assert_allclose(values(found.best), best.x, rtol=1e-4)
    assert len(found.plot().axes) == 1


def test_the_time_of_a_terminal_event():
    model = MODEL.extend(events=[kg.Event(when=y < 1, terminal=True)])
    found = kg.fit(model, (0, 100), loss="(t - 3)**2", estimate={k: (0.05, 5)}, seed=0)
    np.testing.assert_allclose(found.starts.k, np.log(1.6 / 0.6) / 3, rtol=1e-5)


def _linear(default):
    u, a = sp.IndexedBase("u"), sp.IndexedBase("a")
    i, j = (sp.Idx(name, (0, len(default @ np.ones(default.shape[1])) - 1)) for name in "ij")
    model = kg.Model({u[i]: sp.Sum(a[i, j] * u[j], j)}, initial={u[i]: 1}, params={a: default})
    return model, sp.Sum(kg.loss.normal(sp.IndexedBase("seen")[j], u[j], 0.01), j)


def _trajectories(matrix, starts, times):
    flows = np.stack([expm(matrix * t) for t in times])
    return {f"seen[{n}]": np.inner(starts, flows[:, n]) for n in range(len(matrix))}


def test_a_sparse_matrix_and_an_array_of_states():
    matrix, start = np.array([[-1, 0, 0], [0.8, -0.3, 0], [0, 0.2, -0.1]]), np.array([2, 0.5, 1])
    model, loss = _linear(scipy.sparse.csr_array(np.sign(matrix) / 2))
    estimate = {"a": (-2, 2), "u": (0.1, [3, 1, 2])}
    data = _trajectories(matrix, start, TIMES)
    found = kg.fit(model, SPAN, loss=loss, data=data, saveat=TIMES, estimate=estimate, starts=20, seed=0)
    np.testing.assert_allclose(found.best["a"], matrix, atol=1e-4)
    np.testing.assert_allclose(found.best["u"], start, rtol=1e-4)
    assert found.best["a[1, 0]"] == found.best["a"][1, 0] == found.starts["a[1, 0]"][0]
    np.testing.assert_array_equal(np.isnan(found.stderr["a"]), matrix == 0)
    assert [axes.get_title() for axes in found.plot().axes[1:]] == list(data)
    again = kg.fit(model, SPAN, loss=loss, data=data, saveat=TIMES, estimate=estimate, starts=found.best)
    assert again.loss == pytest.approx(found.loss) and again.starts.evaluations[0] <= 3


def test_many_estimates_go_in_reverse():
    chance, times = np.random.default_rng(0), np.linspace(0, 1, 4)
    matrix, starts = chance.normal(0, 0.4, (9, 9)), chance.normal(size=(20, 9))
    model, loss = _linear(np.zeros((9, 9)))
    options = {"data": _trajectories(matrix, starts, times), "initial": {"u": starts}, "saveat": times}
    found = kg.fit(model, (0, 1), loss=loss, estimate={"a": (None, None)}, starts=1, **options)
    assert found._objective.options.differentiation == "reverse"
    np.testing.assert_allclose(found.best["a"], matrix, atol=1e-4)


def test_items_of_a_list_with_doses_and_increments():
    n, doses, times = sp.Symbol("n", integer=True), sp.IndexedBase("doses"), sp.IndexedBase("times")
    event = kg.Event(at=times[n], set={y: y + doses[n]})
    model = kg.Model(
        {y: -k * y}, initial={y: 0}, params={k: None, doses: None, times: [1, 3]}, events=[event]
    )
    t = np.array([0.5, 1.5, 2.5, 3.5, 4.5])
    levels = np.array([[1], [2]]) * (t > 1) * np.exp(0.3 * (1 - t)) + 1.5 * (t > 3) * np.exp(0.3 * (3 - t))
    rises = np.diff(levels, prepend=0)
    found = kg.fit(
        model,
        (0, 5),
        loss=(y - kg.previous(y) - sp.Symbol("rise")) ** 2,
        data={"rise": rises},
        saveat=t,
        params={doses: [[1, 0], [2, 0]]},
        estimate={k: (0.01, 1), doses[1]: (0, 5)},
        seed=0,
    )
    np.testing.assert_allclose([found.best[k], found.best[doses[1]]], [0.3, 1.5], rtol=1e-5)
    np.testing.assert_allclose(found.plot().axes[1].lines[2].get_ydata(), rises[1], atol=1e-5)


def test_a_complex_model():
    z, w, re, im = sp.symbols("z w re_seen im_seen")
    model = kg.Model({z: w * z}, initial={z: 1 + 0j}, params={w: 1j})
    seen = np.exp((-0.2 + 0.7j) * TIMES)
    options = {"data": {re: seen.real, im: seen.imag}, "saveat": TIMES, "seed": 0}
    options["loss"] = [kg.loss.normal(re, sp.re(z), 0.1), kg.loss.normal(im, sp.im(z), 0.1)]
    found = kg.fit(model, SPAN, estimate={"w.re": (-1, 0), "w.im": (0, 1)}, **options)
    np.testing.assert_allclose(values(found.best), [-0.2, 0.7], rtol=1e-5)
    np.testing.assert_allclose(values(found.stderr), 0.1 / np.linalg.norm(TIMES * seen), rtol=1e-4)
    assert len(found.plot().axes) == 3
    with pytest.raises(kg.InputError, match=r"Name its parts, 'w\.re' and 'w\.im'"):
        kg.fit(model, SPAN, estimate={w: (0, 1)}, **options)


def test_every_start_meets_the_same_noise():
    model, options = MODEL.extend(noise={y: 0.2}), {"saveat": TIMES, "dt": 0.05, "seed": 5}
    seen = kg.solve(model, SPAN, **options | {"seed": [5, 6]})["y"]
    options |= {"loss": NORMAL, "estimate": BOUNDS, "starts": {k: [0.3, 1, 2], c: 0, y: 1}}
    for each in (False, True):
        found = kg.fit(model, SPAN, data={"seen": seen}, each=each, **options)
        np.testing.assert_allclose(found.starts[["k", "c", "y"]] / [0.5, 0.4, 2], 1, rtol=1e-5)
    with pytest.raises(kg.InputError, match="a model without noise"):
        _ = found.stderr
    found = kg.fit(model, SPAN, data={"seen": seen[0]}, samples=3, **options)
    assert np.ptp(found.starts.loss) < 1e-6 * abs(found.loss) and len(found.plot().axes) == 2


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"estimate": None}, "estimate must name"),
        ({"estimate": ["k"]}, "estimate must name"),
        ({"estimate": {"kk": (0, 1)}}, "estimate names 'kk'.*Did you mean 'k'"),
        ({"estimate": {"k": 3}}, "must be a pair"),
        ({"estimate": {"k": (2, 1)}}, "must rise"),
        ({"estimate": {"k": (1, 1)}}, "To fix a value"),
        ({"estimate": {"k": (np.nan, 1)}}, "must rise"),
        ({"estimate": {"k": ("low", 1)}}, "A bound of 'k'"),
        ({"estimate": {"k": ([0, 1], 2)}}, "must be numbers"),
        ({"estimate": {"k": (0, 1), k: (0, 2)}}, "twice"),
        ({"estimate": BOUNDS | {"k": (0, None)}, "params": {k: np.nan}}, "no default to start from"),
        ({"scale": {"c": "log"}}, "cannot have the log scale"),
        ({"scale": {"k": "log10"}}, "'log' or 'linear'"),
        ({"scale": {"sd": "log"}}, "not estimated"),
        ({"scale": "log"}, "scale must be a dict"),
        ({"starts": 0}, "1 or more"),
        ({"starts": [1, 2]}, "a count, or values by name"),
        ({"starts": {}}, "1 or more"),
        ({"starts": {"k": []}}, "1 or more"),
        ({"starts": {"sd": [1]}}, "not estimated"),
        ({"starts": {"k": [1, 2], "c": [1, 2, 3]}}, "as many"),
        ({"starts": {"k": [1, 200]}}, "value 200.*within its bounds"),
        ({"starts": {"k": [[1, 2]]}}, "does not fit"),
        ({"starts": 10**13}, "memory"),
        ({"params": {k: [1, 2]}}, "unless each=True"),
        ({"params": {sd: []}}, "nothing to fit"),
        ({"data": {"seen": np.full(21, np.nan)}}, "Every datum is NaN"),
        ({"loss": None}, "needs a loss"),
        ({"seed": [1, 2]}, "one whole number"),
        ({"each": "yes"}, "True or False"),
        ({"sensitivities": ["k"]}, "takes no sensitivities"),
        ({"method": "gillespie"}, "needs gradients"),
        ({"period": 24}, "A fit takes no period.*Study.fit"),
        ({"rtoll": 1}, "Did you mean 'rtol'"),
        ({"start": 1}, "Did you mean 'starts'"),
    ],
    ids=str,
)
def test_bad_input(changes, message):
    with pytest.raises(kg.InputError, match=message):
        fit(**changes)
