"""Formulas, noise, batches and options, all on the kernels of one decay."""

import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats

import kerngen as kg
from kerngen.petab import likelihood
from tests.petab.problems import load

A = 2 * math.exp(-1)  # At the time 2.


@pytest.fixture(scope="module")
def decay(tmp_path_factory):
    return load(tmp_path_factory.mktemp("decay"))


def exact(x):
    k, a0 = np.moveaxis(x, -1, 0)
    return -stats.norm.logpdf(2.1, a0, 0.5) - stats.norm.logpdf(0.7, a0 * np.exp(-2 * k), 0.5)


def differences(function, x):
    return np.stack([(function(x + h) - function(x - h)) / 2e-6 for h in 1e-6 * np.eye(x.shape[-1])], axis=-1)


FORMULAS = {
    "-A^2 + 2^3^2 - 8/4/2 - (1 - 2 - 3)": -(A**2) + 512 - 1 + 4,
    "(A > 0.5) * 3 + (A == 1) + true + !false": 5,
    "piecewise(1, k - a0 / 4, 2, A && 0, 3, A < 0 OR k != 1, 4) * A": 3 * A,
    "log(A) + ln(A) + log(A, 3) + log2(A) + log10(A)": math.log(A)
    * (2 + sum(1 / math.log(b) for b in (3, 2, 10))),
    "sign(-A) + abs(-A) + min(A, k) + max(A, k) + pow(A, a0) + sqrt(A)": -1 + 2 * A + 0.5 + A**2 + A**0.5,
    "sec(A) + arccot(A) + csch(A) + arcsech(A)": 1 / math.cos(A)
    + math.atan(1 / A)
    + 1 / math.sinh(A)
    + math.acosh(1 / A),
    "A / (exp(A) - 1) + 1 / (1 + exp(-A))": A / math.expm1(A) + 1 / (1 + math.exp(-A)),
    "time * A + 1.5E-1 + min(A, inf)": 3 * A + 0.15,
    "-A**2**.5 +\u00a02. * A + 1.e-1 * a0": -(A**2**0.5) + 2 * A + 0.2,
    " + ".join(["A"] * 600): 600 * A,
}


@pytest.mark.parametrize("formula", FORMULAS, ids=lambda text: text[:30])
def test_formulas(tmp_path, formula):
    problem = load(tmp_path, observable=f"observableId|observableFormula|noiseFormula\nseen|{formula}|1 + A")
    assert problem.simulate()["simulation"][1] == pytest.approx(FORMULAS[formula], rel=1e-7)
    x = np.array([0.6, 0.9])
    np.testing.assert_allclose(
        problem.gradient(x), differences(problem.negative_log_likelihood, x), rtol=1e-5
    )


@pytest.mark.parametrize("family", ["normal", "laplace"])
@pytest.mark.parametrize("scale", ["lin", "log", "log10"])
def test_noise_with_parameters_for_each_measurement(tmp_path, family, scale):
    problem = load(
        tmp_path,
        1,
        parameter="""parameterId|parameterScale|lowerBound|upperBound|nominalValue|estimate
            k|lin|0|9|0.5|1
            a0|lin|0|9|2|1
            sd|log|0.01|9|0.3|1
            gain|log10|0.1|9|1.5|1
            offset|lin|||0.25|0""",
        observable=f"""observableId|observableFormula|noiseFormula|observableTransformation|noiseDistribution
            y|observableParameter1_y * A + observableParameter2_y|noiseParameter1_y * y|{scale}|{family}""",
        measurement="""observableId|simulationConditionId|time|measurement|observableParameters|noiseParameters
            y|plain|2|0.7|gain;offset|sd
            y|plain|2|0.9|gain;offset|sd
            y|plain|0|4|2; gain|0.1""",
    )

    def expected(x):
        k, a0, sd, gain = x
        y, data = np.array([gain * a0 * np.exp(-2 * k) + 0.25] * 2 + [2 * a0 + gain]), np.array([0.7, 0.9, 4])
        noise = y * [sd, sd, 0.1]
        if scale == "lin":
            return -(stats.norm if family == "normal" else stats.laplace).logpdf(data, y, noise).sum()
        noise = noise * (math.log(10) if scale == "log10" else 1)
        law = stats.lognorm(noise, scale=y) if family == "normal" else stats.loglaplace(1 / noise, scale=y)
        return -law.logpdf(data).sum()

    assert problem.negative_log_likelihood() == pytest.approx(expected(problem.nominal), rel=1e-8)
    np.testing.assert_allclose(problem.gradient(), differences(expected, problem.nominal), rtol=1e-6)


def test_a_batch_gives_each_member_its_own_bits(decay, monkeypatch):
    x = np.random.default_rng(0).uniform(0.1, 3, (2, 3, 2))
    values, slopes = decay.negative_log_likelihood(x), decay.gradient(x)
    np.testing.assert_allclose(values, exact(x), rtol=1e-7)
    np.testing.assert_allclose(slopes, differences(exact, x), rtol=1e-5, atol=1e-7)
    assert decay.negative_log_likelihood(x[1, 2]) == values[1, 2]
    table = decay.simulate(x)
    assert table.loc[(1, 2)].equals(decay.simulate(x[1, 2])) and len(table) == 12
    with ThreadPoolExecutor(2) as executor:
        assert np.array_equal(decay.gradient(x, executor=executor, chunk=2), slopes)
    monkeypatch.setattr(likelihood, "_PIECE", 1)
    assert np.array_equal(decay.gradient(x), slopes)


def test_names_and_shapes(decay):
    assert decay.names == ["k", "a0"] and decay.nominal.tolist() == [0.5, 2]
    assert decay.bounds.tolist() == [[0.01, 10], [0, 10]]
    assert repr(decay) == "<PEtab problem 'problem': 2 estimated, 2 measured, in 1 experiment(s)>"
    assert isinstance(decay.negative_log_likelihood(), float)
    assert decay.gradient(np.zeros((0, 2))).shape == (0, 2)
    assert decay.negative_log_likelihood({"a0": [1, 3]}) == pytest.approx(
        exact(np.array([[0.5, 1], [0.5, 3]]))
    )
    assert pickle.loads(pickle.dumps(decay)).negative_log_likelihood() == decay.negative_log_likelihood()


def test_options_reach_the_solver(decay, target):
    value = decay.negative_log_likelihood(target=target, dtype="float32")
    assert value == pytest.approx(exact(decay.nominal), rel=1e-4) and value != decay.negative_log_likelihood()


def test_a_failed_solve_is_nan_and_touches_no_other(decay):
    x = [[np.nan, 1], [0.5, 2]]
    with pytest.warns(kg.KerngenWarning, match="1 of 2 trajectories failed"):
        slopes = decay.gradient(x)
    assert np.isnan(slopes[0]).all() and np.array_equal(slopes[1], decay.gradient())
    assert np.isnan(decay.negative_log_likelihood(x, on_failure="ignore")[0])
    with pytest.raises(kg.SolveError, match="max_steps"):
        decay.negative_log_likelihood(max_steps=1, on_failure="raise")


def test_a_comparison_does_not_hide_a_failure(tmp_path):
    problem = load(
        tmp_path, observable="observableId|observableFormula|noiseFormula\nseen|piecewise(1, A > 1, 0)|1"
    )
    assert np.isnan(problem.negative_log_likelihood(max_steps=1, on_failure="ignore"))


def test_an_undefined_term_names_its_row(tmp_path):
    problem = load(tmp_path, observable="observableId|observableFormula|noiseFormula\nseen|A|A - 1")
    with pytest.warns(
        kg.KerngenWarning, match=r"measurement.tsv, row 3: the observable is 0.73\d+ and its noise -0.26"
    ):
        assert np.isnan(problem.negative_log_likelihood())


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        ([1, 2, 3], {}, "must hold the 2 estimated"),
        (1, {}, "must hold the 2 estimated"),
        (["a", "b"], {}, "real numbers"),
        ({"a": 1}, {}, "Did you mean 'a0'"),
        ({"k": [1, 2], "a0": [1, 2, 3]}, {}, "do not broadcast"),
        (None, {"saveat": 3}, "takes no option 'saveat'"),
        (None, {"reltol": 1}, "Did you mean 'rtol'"),
        (None, {"method": "gillespie"}, "rate equations"),
    ],
)
def test_bad_calls(decay, x, options, message):
    with pytest.raises(kg.InputError, match=message):
        decay.negative_log_likelihood(x, **options)


def test_a_missing_nominal_value_is_asked_for(tmp_path):
    problem = load(tmp_path, parameter="parameterId|lowerBound|upperBound|estimate\nk|0|9|true\na0|0|9|true")
    assert problem.negative_log_likelihood([1, 1]) == pytest.approx(exact(np.ones(2)))
    with pytest.raises(kg.InputError, match="'k' has no nominal value"):
        problem.gradient()
