"""Fits, priors and starts."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import integrate, optimize, stats

import kerngen as kg
from kerngen.cli import main
from kerngen.petab.objective import _starts
from tests.petab.problems import load, write

TIMES = np.arange(8.0)
DATA = 2 * np.exp(-0.5 * TIMES) + np.random.default_rng(0).normal(0, 0.1, 8)
MEASURED = "observableId|simulationConditionId|time|measurement\n" + "\n".join(
    f"seen|plain|{t}|{value}" for t, value in zip(TIMES, DATA, strict=True)
)
# No model is solved for this one.
CONSTANT = "observableId|observableFormula|noiseFormula\nseen|p|5"


def test_estimates_and_errors_are_those_of_least_squares(tmp_path):
    problem = load(tmp_path, 1, measurement=MEASURED)
    best, covariance = optimize.curve_fit(
        lambda t, k, a0: a0 * np.exp(-k * t), TIMES, DATA, sigma=np.full(8, 0.5), absolute_sigma=True
    )
    for options in ({}, {"differentiation": "reverse"}):
        fit = problem.fit(starts=10, seed=0, **options)
        assert isinstance(fit, kg.Fit) and len(fit.starts) == 10
        np.testing.assert_allclose([fit.best["k"], fit.best["a0"]], best, rtol=1e-4)
        np.testing.assert_allclose([fit.stderr["k"], fit.stderr["a0"]], np.diag(covariance) ** 0.5, rtol=1e-3)
    assert fit.loss == pytest.approx(problem.negative_log_likelihood(fit.best), rel=1e-6)
    assert problem.fit(starts=[[1, 1], [2, 3]]).loss == pytest.approx(fit.loss)
    with pytest.raises(kg.InputError, match="a row of 2 values"):
        problem.fit(starts=[[1, 1, 1]])


def test_laplace_noise_gives_the_median(tmp_path):
    values = [1, 2, 3.5, 9, 20]
    problem = load(
        tmp_path,
        parameter="parameterId|lowerBound|upperBound|estimate\np|-50|50|true",
        observable="observableId|observableFormula|noiseFormula|noiseDistribution\nseen|p|2|laplace",
        measurement="observableId|time|measurement\n" + "\n".join(f"seen|0|{value}" for value in values),
    )
    fit = problem.fit(starts=5, seed=0)
    assert fit.best["p"] == pytest.approx(3.5, abs=1e-4) and fit.stderr["p"] == pytest.approx(2 / 5**0.5)


def with_prior(folder, version, name, numbers, kind="objective"):
    columns = (
        f"{kind}PriorType|{kind}PriorParameters" if version == 1 else "priorDistribution|priorParameters"
    )
    table = f"parameterId|parameterScale|lowerBound|upperBound|estimate|{columns}\np|log10|0.5|9|1|{name}|{numbers}"
    return load(folder, version, parameter=table, observable=CONSTANT)


@pytest.mark.parametrize(
    ("version", "name", "numbers", "density"),
    [
        (1, "uniform", "2;4", stats.uniform(2, 2).pdf),
        (1, "normal", "3;0.5", stats.norm(3, 0.5).pdf),
        (1, "laplace", "3;40", stats.laplace(3, 40).pdf),
        (1, "logNormal", "1;0.5", stats.lognorm(0.5, scale=math.e).pdf),
        (1, "logLaplace", "1;0.5", stats.loglaplace(2, scale=math.e).pdf),
        (1, "parameterScaleNormal", "0.5;0.2", lambda p: stats.norm.pdf(np.log10(p), 0.5, 0.2)),
        (1, "parameterScaleLaplace", "0.5;0.2", lambda p: stats.laplace.pdf(np.log10(p), 0.5, 0.2)),
        (1, "parameterScaleUniform", "0.5;1", lambda p: 1.0 * (p >= 10**0.5)),
        (2, "uniform", "2;20", stats.uniform(2, 18).pdf),
        (2, "normal", "-10;1", stats.norm(-10, 1).pdf),
        (2, "log-normal", "1;2", stats.lognorm(2, scale=math.e).pdf),
        (2, "log-laplace", "1;0.5", stats.loglaplace(2, scale=math.e).pdf),
        (2, "log-uniform", "2;5", stats.loguniform(2, 5).pdf),
        (2, "cauchy", "3;2", stats.cauchy(3, 2).pdf),
        (2, "chisquare", "5", stats.chi2(5).pdf),
        (2, "exponential", "30", stats.expon(scale=30).pdf),
        (2, "gamma", "3;2", stats.gamma(3, scale=2).pdf),
        (2, "rayleigh", "3", stats.rayleigh(scale=3).pdf),
    ],
)
def test_priors_count_in_the_fit_alone(tmp_path, version, name, numbers, density):
    problem = with_prior(tmp_path, version, name, numbers)

    def likelihood(p):
        return -stats.norm.logpdf(2.1, p, 5) - stats.norm.logpdf(0.7, p, 5)

    assert problem.negative_log_likelihood([3]) == pytest.approx(likelihood(3))
    mass = integrate.quad(density, 0.5, 9, points=[2, math.e, 5], epsabs=0)[0] if version == 2 else 1
    grid = np.union1d(np.linspace(0.5, 9, 170_001), [2, math.e, 10**0.5])
    with np.errstate(divide="ignore"):
        losses = likelihood(grid) - np.log(density(grid) / mass)
    fit = problem.fit(starts=5, seed=0)
    assert fit.loss == pytest.approx(losses.min(), abs=1e-5)
    assert fit.best["p"] == pytest.approx(grid[losses.argmin()], abs=1e-3)
    # For a sampler, a density of the scaled value becomes one of the linear value.
    inside = np.linspace(*problem.bounds[0], 7)
    exact = np.log(density(inside) / inside ** name.startswith("parameterScale")) - likelihood(inside)
    assert np.ptp(problem.log_posterior(inside[1:-1, None]) - exact[1:-1]) < 1e-9


@pytest.mark.parametrize(("version", "power"), [(1, -1), (2, 0)])
def test_the_posterior_without_priors_is_flat_on_the_scale_of_version_1(tmp_path, version, power):
    problem = load(tmp_path, version)
    k, a0 = np.array([[0.01], [0.5], [3]]), np.array([0, 2, 10])
    exact = (
        stats.norm.logpdf(2.1, a0, 0.5) + stats.norm.logpdf(0.7, a0 * np.exp(-2 * k), 0.5) + power * np.log(k)
    )
    np.testing.assert_allclose(problem.log_posterior({"k": k, "a0": a0}), exact, rtol=1e-6)
    # Points outside the bounds are not solved, so the one that would overflow gives no warning.
    found = problem.log_posterior([[-1e4, 2], [0.5, 2], [0.5, 10.1]])
    np.testing.assert_allclose(found, [-np.inf, exact[1, 1], -np.inf], rtol=1e-6)
    assert problem.log_posterior([20, 2]) == -np.inf
    with pytest.warns(kg.KerngenWarning, match="1 of 1 trajectories failed"):
        assert problem.log_posterior([0.5, 2], max_steps=1) == -np.inf


@pytest.mark.parametrize("options", [{}, {"rtol": 1e-3}, {"max_steps": 40}])
def test_repeated_calls_give_the_bits_of_the_general_path(tmp_path, options):
    problem, chance = load(tmp_path), np.random.default_rng(0)
    for count in [*range(12), 3, 3, 11, 11, 11]:
        x = chance.uniform(-1, 10, (count, 2))
        x[:, 0] = np.where(x[:, 0] < 0, np.nan, x[:, 0])
        np.testing.assert_array_equal(
            problem.negative_log_likelihood(x, on_failure="ignore", **options),
            problem.negative_log_likelihood(x, on_failure="ignore", chunk=100, **options),
        )


def test_a_fits_rows_are_points_of_the_problem(tmp_path):
    problem = load(tmp_path, 1, measurement=MEASURED)
    fit = problem.fit(starts=3, seed=0)
    np.testing.assert_allclose(problem.negative_log_likelihood(fit.starts), fit.starts.loss, rtol=1e-5)
    with pytest.raises(kg.InputError, match="Pass its `best`"):
        problem.simulate(fit)


def test_printing_the_best_shows_every_estimate(tmp_path):
    names = [f"p{k}" for k in range(10)]
    problem = load(
        tmp_path,
        parameter="parameterId|lowerBound|upperBound|estimate" + "".join(f"\n{p}|-20|20|true" for p in names),
        observable="observableId|observableFormula|noiseFormula"
        + "".join(f"\nseen_{p}|{p}|1" for p in names),
        measurement="observableId|time|measurement" + "".join(f"\nseen_p{k}|0|{k + 1}" for k in range(10)),
    )
    printed = str(problem.fit(starts=1, seed=0).best)
    assert [line.split() for line in printed.splitlines()] == [[f"p{k}", str(k + 1)] for k in range(10)]


@pytest.mark.parametrize(
    ("version", "name", "numbers", "cdf"),
    [
        (1, "normal", "1;2", stats.truncnorm(-0.25, 4, 1, 2).cdf),
        (1, "uniform", "", stats.uniform(0.5, 8.5).cdf),
        (1, "parameterScaleNormal", "0.3;0.1", stats.lognorm(0.1 * math.log(10), scale=10**0.3).cdf),
        (2, "normal", "-10;1", stats.truncnorm(10.5, 19, -10, 1).cdf),
    ],
)
def test_starts_follow_their_prior_within_the_bounds(tmp_path, version, name, numbers, cdf):
    problem = with_prior(tmp_path, version, name, numbers, "initialization")
    assert stats.kstest(_starts(problem._estimates, 2000, 0)["p"], cdf).pvalue > 0.01
    assert problem.fit(starts=3, seed=1).starts.equals(problem.fit(starts=3, seed=1).starts)


def test_starts_beyond_the_bounds_are_clipped(tmp_path):
    problem = with_prior(tmp_path, 1, "uniform", "20;30", "initialization")
    assert _starts(problem._estimates, 3, 0)["p"].tolist() == [9, 9, 9]


def test_equal_bounds_stop_only_a_fit(tmp_path):
    problem = load(
        tmp_path, parameter="parameterId|lowerBound|upperBound|estimate\np|1|1|true", observable=CONSTANT
    )
    assert problem.negative_log_likelihood([1]) == pytest.approx(-stats.norm.logpdf([2.1, 0.7], 1, 5).sum())
    with pytest.raises(kg.InputError, match="bounds of 'p' are equal"):
        problem.fit()


def test_an_estimate_that_nothing_reads_is_named(tmp_path):
    table = "parameterId|lowerBound|upperBound|estimate\np|0|9|true\nidle|0|1|true"
    with pytest.warns(kg.KerngenWarning, match=r"parameter\.tsv, row 3: 'idle' has no effect"):
        problem = load(tmp_path, parameter=table, observable=CONSTANT)
    with pytest.warns(kg.KerngenWarning, match="No term of the loss depends on 'idle'"):
        assert problem.fit(starts=2, seed=0).best["p"] == pytest.approx(1.4)


def test_the_plot_has_the_curve_over_the_data(tmp_path):
    from matplotlib.figure import Figure

    fit, axes = load(tmp_path, 1, measurement=MEASURED).fit(starts=3, seed=0), Figure().subplots(2)
    fit.plot(ax=axes)
    (times, curve), (_, data) = (line.get_data() for line in axes[1].lines)
    np.testing.assert_allclose(curve, fit.best["a0"] * np.exp(-fit.best["k"] * times), rtol=1e-4)
    assert len(times) >= 100 and np.array_equal(data, DATA) and axes[1].get_title() == "seen"


def command(arguments, status=0):
    result = CliRunner().invoke(main, f"fit {arguments}", catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def test_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fit = kg.petab.load(write(tmp_path, 1, measurement=MEASURED)).fit(starts=4, seed=3)
    text = command("problem.yaml --starts 4 --seed 3 -o fits.csv --plot fits.png").stdout
    assert (
        f"Loss {fit.loss:.8g}, which 4 of 4 starts reached." in text and f"a0  {fit.best['a0']:.6g}" in text
    )
    table = pd.read_csv("fits.csv")
    assert table["k"].tolist() == pytest.approx(fit.starts["k"].tolist(), rel=1e-14)
    assert table["loss"][0] == pytest.approx(fit.loss, rel=1e-14)
    assert command("problem.yaml --starts 4 --seed 3 -o -").stdout == Path("fits.csv").read_text()
    assert Path("fits.png").read_bytes().startswith(b"\x89PNG")
    assert "repeat this fit with --seed" in command("problem.yaml --starts 2").stderr
    assert "used up --max-steps" in command("problem.yaml --max-steps 1", 1).stderr
    for arguments, message in {
        "absent.yaml": "There is no file",
        "model.xml": "model.xml: ",
        "problem.yaml --starts 0": "starts must be",
        "problem.yaml -o fits.npz": "must end in .csv or .tsv",
        "problem.yaml -o parameter.tsv": "part of the problem",
        "problem.yaml --plot nowhere/fits.png": "there is no folder",
    }.items():
        assert message in command(arguments, 2).stderr
