"""The options of solve, and the messages for bad ones."""

import numpy as np
import pytest

import kerngen as kg
from kerngen.inputs.options import OPTIONS
from tests.decay import DECAY, rate, x


def test_step_limits_and_tolerances_for_each_state():
    assert kg.solve(DECAY, (0, 0.01), first_dt=0.01).stats["accepted"] == 1
    with pytest.raises(kg.SolveError, match="MAX_STEPS"):
        kg.solve(DECAY, (0, 10), max_steps=3, on_failure="raise")
    sol = kg.solve(DECAY, (0, 10), max_steps=3, on_failure="ignore")
    assert sol.stats["accepted"] + sol.stats["rejected"] == 3 and np.isnan(sol.y).all()
    np.testing.assert_allclose(sol.final[x], 2 * np.exp(-sol.t_end), rtol=1e-6)
    loose, tight = (
        kg.solve(DECAY, (0, 60), atol={x: atol})["x"] / (2 * np.exp(-60)) for atol in (1e-6, 1e-40)
    )
    assert abs(tight - 1) < 1e-4 < abs(loose - 1)


def test_an_rtol_beyond_float32_runs_with_a_warning():
    with pytest.warns(kg.KerngenWarning, match="below what float32 can deliver"):
        sol = kg.solve(DECAY, (0, 1), dtype=np.float32, rtol=1e-8, atol=1e-8)
    assert sol.y.dtype == np.float32
    np.testing.assert_allclose(sol["x"], 2 / np.e, rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"params": {"rte": 1}}, "Did you mean 'rate'"),
        ({"params": {"x": 1}}, "pass it in initial"),
        ({"params": {rate: [1, 2]}, "initial": {x: [1, 2, 3]}}, r"x \(3,\), rate \(2,\)"),
        ({"params": {rate: 1j}}, "real numbers"),
        ({"params": {rate: "1"}}, "real numbers"),
        ({"params": {rate: 1e60}, "dtype": "float32"}, "too large for float32"),
        ({"saveat": [0, 2]}, "time 2, outside the span"),
        ({"saveat": [0.5, 0.2]}, "ordered"),
        ({"saveat": 0.1}, "ambiguous"),
        ({"save": ["twic"]}, "Did you mean 'twice'"),
        ({"method": "tsit"}, "Did you mean 'tsit5'"),
        ({"method": "rk4"}, "pass dt"),
        ({"dt": 0}, "dt must be"),
        ({"dt": 1e-12}, "more than .* steps"),
        ({"rtol": np.nan}, "rtol must be"),
        ({"atol": {"z": 1}}, "not a state"),
        ({"dtype": "float16"}, "dtype must be"),
        ({"rtoll": 1}, "Did you mean 'rtol'"),
        ({"threads": 0}, "threads must be"),
        ({"t_span": (0, 1, 2)}, "pair"),
        ({"t_span": (0, np.inf)}, "finite"),
        ({"t_span": (1e8, 1e8 + 1), "dtype": "float32"}, "too short for float32"),
        ({"params": {rate: np.ones(10**6)}, "initial": {x: np.ones((10**6, 1))}}, "GB of memory"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(kg.InputError, match=message):
        kg.solve(DECAY, **{"t_span": (0, 1)} | options)


def test_missing_values_and_targets():
    with pytest.raises(kg.InputError, match="'x' has no initial value"):
        kg.solve(kg.Model({x: 1}), (0, 1))
    with pytest.raises(kg.InputError, match="'rate' has no default"):
        kg.solve(kg.Model({x: rate}, initial={x: 0}, params={rate: None}), (0, 1))
    for options, message in [
        ({"target": "metal"}, "no float64"),
        ({"target": "cdua"}, "'cuda'"),
        ({"device": 9}, "no cpu device 9"),
    ]:
        with pytest.raises(kg.TargetError, match=message):
            kg.solve(DECAY, (0, 1), **{"target": "cpu"} | options)


@pytest.mark.parametrize(
    ("options", "meant"),
    [({"method": "RK45"}, "tsit5"), ({"method": "Radau"}, "rodas5p"), ({"t_eval": [1]}, "saveat")],
)
def test_other_solvers_names_point_to_ours(options, meant):
    with pytest.raises(kg.InputError, match=f"Did you mean '{meant}'"):
        kg.solve(kg.Model({"x": "-x"}, initial={"x": 1}), (0, 1), **options)


@pytest.mark.parametrize(
    "call",
    [
        lambda **options: kg.solve(DECAY, (0, 1), **options),
        lambda **options: kg.Solver(DECAY, **options),
        lambda **options: kg.Solver(DECAY).solve((0, 1), **options),
    ],
    ids=["solve", "Solver", "Solver.solve"],
)
@pytest.mark.parametrize("value", [[1], None])
def test_an_unknown_keyword_gets_a_suggestion(call, value):
    with pytest.raises(kg.InputError, match=r"Unknown option 'y0'\. Did you mean 'initial'"):
        call(y0=value)


@pytest.mark.parametrize(
    "defaults",
    [dict.fromkeys(OPTIONS), {"max_dt": np.inf, "first_dt": 0, "atol": {x: None}, "max_steps": 1e6}],
)
def test_defaults_may_be_spelled_out(defaults):
    assert kg.solve(DECAY, (0, 1), **defaults)["x"] == kg.solve(DECAY, (0, 1))["x"]


@pytest.mark.parametrize("kind", ["Index", "Series"])
def test_names_may_come_from_pandas(kind):
    names = getattr(pytest.importorskip("pandas"), kind)
    model = kg.Model(
        {"x": "-a * x", "z": "1j * z"}, initial={"x": 1, "z": 1}, params={"a": 2}, complex=names(["z"])
    )
    sol = kg.solve(model, (0, 1), save=names(["z", "x"], name="x"), sensitivities=names(["a"]))
    assert [sol["z"], sol.grad("x", "a")] == pytest.approx([np.exp(1j), -np.exp(-2)], rel=1e-4)
