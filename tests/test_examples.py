"""Each example, at its quick size, against an answer that SciPy, NumPy or a formula gives."""

import argparse
import functools
import importlib
import itertools

import matplotlib
import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.interpolate import RegularGridInterpolator
from scipy.linalg import expm
from scipy.optimize import least_squares
from scipy.stats import sobol_indices, uniform

from tests.support import ROOT

TIGHT = {"method": "DOP853", "rtol": 1e-9, "atol": 1e-11}


@pytest.fixture
def run(monkeypatch, tmp_path, capsys):
    """Runs an example as a script would, and gives its module and what it computed."""
    matplotlib.use("agg")
    monkeypatch.syspath_prepend(ROOT / "examples")

    def run(name, **options):
        module = importlib.import_module(name)
        monkeypatch.setattr(module, "compute", functools.cache(module.compute))
        module.main(argparse.Namespace(quick=True, picture=tmp_path / "picture.png", **options))
        assert capsys.readouterr().out and (tmp_path / "picture.png").stat().st_size > 5000
        return module, module.compute(True, *options.values())

    return run


def test_bifurcation_map(run):
    example, (forces, dampings, sol) = run("bifurcation_map")
    assert 0.05 < np.mean(sol["exponent"] > 0.02) < 0.7
    for row, column in [(20, 2), (22, 23)]:  # Periodic, so that trajectories can be compared.

        def slope(t, s, force=forces[column], damping=dampings[row]):
            x, v, a, b = s
            return v, x - x**3 - damping * v + force * np.cos(1.2 * t), b, (1 - 3 * x**2) * a - damping * b

        times = [example.TRANSIENT * example.PERIOD, *sol.t]
        found = solve_ivp(
            slope, (0, times[-1]), [1, 0, 1, 0], t_eval=times, **TIGHT | {"atol": 1e-90, "first_step": 0.01}
        ).y
        growth = np.log(np.hypot(*found[2:, -1]) / np.hypot(*found[2:, 0])) / (times[-1] - times[0])
        np.testing.assert_allclose(sol["x"][row, column], found[0, 1:], atol=1e-3)
        np.testing.assert_allclose(sol["exponent"][row, column], growth, atol=1e-4)


def test_population_pk(run):
    _, (records, sol) = run("population_pk")
    for patient in range(4):
        p = argparse.Namespace(**{name: values[patient] for name, values in sol.params.items()})
        own = records[records["ID"] == patient]
        tablets, drips = own[own.CMT == 1], own[own.CMT == 2]
        drip_ends = drips.TIME + drips.AMT / 50
        cuts = np.unique(np.r_[own.TIME, drip_ends])
        state, levels, peak = np.zeros(3), {cuts[0]: 0}, 0
        for start, end in itertools.pairwise(cuts):
            state[0] += tablets.AMT[tablets["TIME"] == start].sum()
            inflow = 50 * np.sum((drips["TIME"] <= start) & (start < drip_ends))

            def slope(t, s, p=p, inflow=inflow):
                level = s[1] / p.volume
                return (
                    -p.absorption * s[0],
                    p.absorption * s[0] + inflow - p.vmax * level / (p.km + level),
                    level,
                )

            piece = solve_ivp(slope, (start, end), state, t_eval=np.linspace(start, end, 5000), **TIGHT).y
            state, levels[end], peak = (
                piece[:, -1],
                piece[1, -1] / p.volume,
                max(peak, piece[1].max() / p.volume),
            )
        np.testing.assert_allclose([sol["auc"][patient], sol["peak"][patient]], [state[2], peak], rtol=1e-5)
        np.testing.assert_allclose(
            sol["level"][patient], [levels.get(t, np.nan) for t in sol.t[patient]], rtol=1e-4, atol=1e-6
        )


def test_spike_counts(run):
    example, (currents, sigmas, rates, intervals) = run("spike_counts")
    chance, sigma = np.random.default_rng(2), np.r_[0, np.full(200, sigmas[-1])]
    v, u, count, quiet_spikes = np.full(201, -65.0), np.full(201, -13.0), np.zeros(201), []
    for step in range(round(example.MILLISECONDS / 0.05)):
        kick = sigma * 0.05**0.5 * chance.normal(size=201)
        v, u = v + 0.05 * (0.04 * v**2 + 5 * v + 140 - u + currents[3]) + kick, u + 0.001 * (0.2 * v - u)
        fired = v >= 30
        v, u, count = np.where(fired, -65, v), u + 8 * fired, count + fired
        quiet_spikes += [0.05 * step] * int(fired[0])
    assert (rates[0, 3] == count[0] / 2).all()
    np.testing.assert_allclose(intervals[0, 3, 0], np.diff(quiet_spikes[-12:]), atol=0.051)
    assert abs(rates[-1, 3].mean() - count[1:].mean() / 2) < 5 * count[1:].std() / 2 * np.sqrt(
        1 / 40 + 1 / 200
    )


def test_gene_switch(run):
    """Against the master equation, cut off at 150 proteins."""
    example, (feedbacks, proteins, histories) = run("gene_switch")
    np.testing.assert_array_equal(histories["P"][..., -1], proteins[:, :3])
    counts = np.arange(151.0)
    decay, making = np.diag(counts[1:], 1), np.diag(np.full(150, 50.0), -1)
    for feedback, found in zip(feedbacks, proteins >= example.EXPRESSING, strict=True):
        activation = np.diag(0.05 + feedback * counts**2 / (15**2 + counts**2))
        flows = np.block([[decay, 0.5 * np.eye(151)], [activation, decay + making]])
        chances = expm(example.HOURS * (flows - np.diag(flows.sum(axis=0))))[:, 0]
        share = chances.reshape(2, -1)[:, example.EXPRESSING :].sum()
        assert abs(found.mean() - share) < 4 * np.sqrt(share * (1 - share) / found.size)


def test_cardiac_population(run):
    _, (params, times, voltages, durations) = run("cardiac_population")
    for cell in range(3):
        out, close = (values[cell] for values in params.values())

        def slope(t, s, out=out, close=close):
            v, h = s
            return h * v**2 * (1 - v) / 0.3 - v / out, (1 - h) / 120 if v < 0.13 else -h / close

        v = solve_ivp(slope, (0, 500), [0.2, 1], t_eval=times, **TIGHT).y[0]
        np.testing.assert_allclose(voltages[cell], v, atol=1e-4)
        assert abs(durations[cell] - times[v > 0.1 * v.max()][-1]) <= 1


def test_option_pricing(run):
    example, (price, delta, (knocked, errors)) = run("option_pricing")
    for (value, error), exact in zip((price, delta), example.semi_analytic(), strict=True):
        assert abs(value - exact) < 5 * error
    chance, spot, variance, lowest = np.random.default_rng(3), 100, 0.04, 100
    for _ in range(250):
        first, second = chance.normal(size=(2, 40_000)) * np.sqrt(np.maximum(variance, 0) / 250)
        spot = spot * (1 + 0.03 / 250 + first)
        variance = (
            variance + 2 * (0.04 - np.maximum(variance, 0)) / 250 + 0.3 * (0.51**0.5 * second - 0.7 * first)
        )
        lowest = np.minimum(lowest, spot)
    payoffs = np.exp(-0.03) * np.maximum(spot - 100, 0) * (lowest >= example.BARRIERS[:, None])
    assert (abs(knocked - payoffs.mean(axis=1)) < 5 * np.hypot(errors, payoffs.std(axis=1) / 200)).all()


def test_calibration(run):
    example, (data, fit) = run("calibration")

    def residuals(logs):
        k1, k2, k3, k4, k5, k6 = np.exp(logs)

        def slope(t, state):
            e, s, c, p, d = state
            bind, block = k1 * e * s - k2 * c, k4 * e * p - k5 * d
            return k3 * c - bind - block, -bind, bind - k3 * c, k3 * c - block - k6 * p, block

        curves = solve_ivp(
            slope, (0, 100), [0.2, 1, 0, 0, 0], "LSODA", example.TIMES, rtol=1e-10, atol=1e-12
        ).y
        return (curves.T - data).ravel()

    best = least_squares(residuals, np.log(example.TRUE_RATES), diff_step=1e-5).x
    np.testing.assert_allclose(list(fit.best.values()), np.exp(best), rtol=2e-3)
    assert np.mean(fit.starts.loss < fit.loss + 0.01) > 0.3


def test_wind_landing(run):
    example, (launch, sol) = run("wind_landing")
    wind = RegularGridInterpolator(example.AXES, np.stack([*example.WIND, 0 * example.up], axis=-1))

    def slope(t, s):
        air = s[3:] - wind([s[0], s[1], max(s[2], 0)])[0]
        return np.r_[s[3:], -0.002 * np.linalg.norm(air) * air - [0, 0, 9.81]]

    def ground(t, s):
        return s[2]

    ground.terminal, ground.direction = True, -1
    for k in range(3):
        speed, elevation, bearing = (values[k] for values in launch.values())
        start = (
            speed
            * np.r_[
                0, 0, 0, np.cos(elevation) * np.array([np.cos(bearing), np.sin(bearing)]), np.sin(elevation)
            ]
        )
        flight = solve_ivp(slope, (0, 60), start, events=ground, rtol=1e-9, atol=1e-9)
        np.testing.assert_allclose([*sol.y[k], sol.t_end[k]], [*flight.y[:2, -1], flight.t[-1]], atol=0.02)


def test_lorenz96_filter(run):
    example, (times, truth, estimates) = run("lorenz96_filter")

    def slope(_, x):
        return (np.roll(x, -1) - np.roll(x, 2)) * np.roll(x, 1) - x + 8

    # The truth is Lorenz's model, to the error of one long RK4 step.
    np.testing.assert_allclose(truth[1], solve_ivp(slope, times[:2], truth[0], **TIGHT).y[:, -1], atol=0.02)
    errors = np.sqrt(np.mean((estimates - truth)[example.SPIN_UP :] ** 2, axis=1))
    assert abs(errors.mean() - 0.22) < 0.02


def test_particle_filter(run):
    _, (_, (mean, variance, likelihood), (exact_mean, exact_variance, exact)) = run("particle_filter")
    # 50,000 particles, of which a surprising reading leaves a few thousand.
    np.testing.assert_allclose(mean, exact_mean, atol=0.02)
    np.testing.assert_allclose(variance, exact_variance, rtol=0.08)
    assert abs(likelihood - exact) < 0.15


def test_universal_equation(run):
    example, (weights, errors) = run("universal_equation")
    (starts, counts, _), (w1, b1, w2, b2, w3, b3) = example.problem(), weights.values()

    def slope(_, u):
        return [1.3 * u[0], -1.8 * u[1]] + w3 @ np.tanh(w2 @ np.tanh(w1 @ u + b1) + b2) + b3

    curves = [solve_ivp(slope, (0, 1), start, t_eval=example.TIMES, **TIGHT).y.T for start in starts]
    np.testing.assert_allclose(np.mean((curves - counts) ** 2), errors[-1], rtol=1e-2)
    assert errors[-1] < errors[0] / 1000


def test_epidemic_sobol(run):
    example, study = run("epidemic_sobol")
    shares = example.SHARES

    def mixing(school):
        return example.CONTACTS + np.multiply.outer(school - example.CONTACTS[0, 0], np.diag([1, 0, 0, 0]))

    def size(inputs):
        """By the final size equation, which needs no solver."""
        transmission, days, school, seeded = inputs
        matrices, attacked = mixing(school) * (transmission * days)[:, None, None], np.ones((len(days), 4))
        for _ in range(200):
            attacked = 1 - (1 - seeded[:, None]) * np.exp(-np.einsum("sij,sj->si", matrices, attacked))
        return attacked @ shares

    np.testing.assert_allclose(study.results[:, 1], size(study.samples.T), rtol=1e-5)
    ranges = [uniform(low, high - low) for low, high in example.BOUNDS.values()]
    indices = sobol_indices(func=size, n=2048, dists=ranges)
    np.testing.assert_allclose(study.analysis["size"]["ST"], indices.total_order, atol=0.03)
    for (transmission, days, school, seeded), peak in zip(
        study.samples[::1000], study.results[::1000, 0], strict=True
    ):
        matrix = transmission * mixing(school) / shares

        def slope(_, y, matrix=matrix, days=days):
            infections = y[:4] * (matrix @ y[4:])
            return np.r_[-infections, infections - y[4:] / days]

        start, times = np.r_[(1 - seeded) * shares, seeded * shares], np.linspace(0, 300, 30_000)
        curves = solve_ivp(slope, (0, 300), start, t_eval=times, **TIGHT).y
        assert peak == pytest.approx(curves[4:].sum(axis=0).max(), rel=1e-5)


def test_lyapunov_spectrum(run):
    _, (rhos, sigmas, exponents, classic) = run("lyapunov_spectrum")
    np.testing.assert_allclose(classic.mean(axis=0), [0.9056, 0, -14.5723], atol=0.01)
    np.testing.assert_allclose(exponents.sum(axis=-1) + sigmas[:, None], -1 - 8 / 3, atol=2e-4)
    # The first column settles on a fixed point, where the exponents are the eigenvalues' real parts.
    x = np.sqrt(8 / 3 * (rhos[0] - 1))
    for sigma, found in zip(sigmas, exponents[:, 0], strict=True):
        rates = np.linalg.eigvals([[-sigma, sigma, 0], [1, -1, -x], [x, x, -8 / 3]]).real
        np.testing.assert_allclose(np.sort(found), np.sort(rates), atol=0.01)


def test_petab_posterior(run):
    """Against the closed form, summed over a grid of the logarithms."""
    folder = ROOT / "examples" / "conversion"
    _, (_, _, samples) = run("petab_posterior", problem=str(folder / "problem.yaml"))
    logs = np.array(np.meshgrid(np.linspace(-1, 0.6, 60), np.linspace(-4, 0, 60), np.linspace(-5, -1, 60)))
    (forward, backward, sd), density = np.exp(logs), -((logs[1] + 1) ** 2) / 2
    for time, seen in np.loadtxt(folder / "measurements.tsv", skiprows=1, usecols=(1, 2)):
        converted = forward / (forward + backward) * (1 - np.exp(-(forward + backward) * time))
        density -= ((seen - converted) / sd) ** 2 / 2 + logs[2]
    for grid, drawn in zip(logs, np.log(samples).T, strict=True):
        mean = np.average(grid, weights=np.exp(density))
        spread = np.average((grid - mean) ** 2, weights=np.exp(density)) ** 0.5
        assert abs(drawn.mean() - mean) < 0.15 * spread and drawn.std() == pytest.approx(spread, rel=0.15)
