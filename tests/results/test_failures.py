"""Messages name the cause of a failure or a doubt, and both reach the user by every route."""

import json
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose, assert_array_equal

import kerngen as kg
from kerngen.kernel.notes import Cause
from kerngen.run.differentiable import counts_in_place
from kerngen.run.task import Task
from tests import scaling
from tests.capabilities import widest
from tests.run.test_frameworks import jax, torch  # noqa: F401
from tests.run.test_store import Interrupted
from tests.runtime.test_device_arrays import Foreign, launcher, on_host  # noqa: F401
from tests.vendored import SYCL, run_main

t, p, v, w, x, y, z = sp.symbols("t p v w x y z")
blow, boom, drain, grow, level, pole, pull, spin, stiff, turn = sp.symbols(
    "blow boom drain grow level pole pull spin stiff turn"
)
# In each model, a parameter that is not at its default chooses a fault.
FAULTY = kg.Model(
    {
        w: sp.cos(spin * t) - w,
        x: blow * x**2 + grow * x + stiff * (sp.cos(t) - x),
        y: -drain * (1 + sp.sqrt(y)),
        z: pole / (2 - z),
    },
    initial={w: 0, x: 1, y: 1, z: 1},
    params=dict.fromkeys([spin, blow, grow, stiff, drain, pole], 0),
)
SWITCHING = kg.Model(
    {w: -w, x: -pull * sp.sign(x) - turn * sp.sign(y), y: -pull * sp.sign(y) + turn * sp.sign(x)},
    initial={w: 1, x: 1, y: 0.5},
    params={pull: 1, turn: 2},
)
# x approaches 1. p = exp(boom t (t - 100) / 2) falls to exp(-1250 boom), and returns to 1.
DOUBTED = kg.Model(
    {x: 1 - x, v: stiff * (1 - v) + blow * (1 + v**2), p: boom * (t - 50) * p},
    initial={x: 0, v: 0, p: 1},
    params={level: 2, stiff: 0, blow: 0, boom: 0},
    events=[kg.Event(when=x > level, set={x: 0}, name="fire")],
    name="m",
)
TWINNED = kg.Model({x: 1 - 3 * sp.Heaviside(x - 1), y: sp.Heaviside(x**3 - 1)}, initial={x: 0, y: 0})
SPAN = (0, 100)
FIXED, NAMED = {"method": "rk4", "dt": 0.1}, {"method": "tsit5"}
# Sound; a faint event; a blow-up; a lost population; a faint event and then a blow-up; NaN; and a true event.
MIXED = {
    "level": np.array([2, 1, 2, 2, 1, 2, 0.5]),
    "blow": np.array([0, 0, 1, 0, 0.016, np.nan, 0]),
    "boom": np.array([0, 0, 0, 1.0, 0, 0, 0]),
}
DOUBTFUL = np.array([False, True, False, True, False, False, False])


def heard(solve, *arguments, **options):
    """The solution, and its warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        sol = solve(*arguments, **options)
    return sol, [str(each.message) for each in caught if each.category is kg.KerngenWarning]


def mixed(solve=kg.solve, **options):
    return heard(solve, DOUBTED, SPAN, **({"params": MIXED} | options))


# The model, the span, the options, what the message says, and what it must not.
CASES = {
    Cause.BAD_INPUT: [
        (FAULTY, (0, 1), {"params": {blow: np.nan}}, "span, parameters or initial values (NOT_F", "domain"),
        (FAULTY, (0, 1), {"initial": {y: np.inf}, **FIXED}, "span, parameters or initial values", "dt"),
    ],
    Cause.UNDEFINED: [
        (
            FAULTY,
            (0, 2),
            {"params": {drain: 1}},
            "in the equation of 'y' at t_end; check the domains",
            "blow",
        ),
        (FAULTY, (0, 2), {"initial": {y: -1}}, "in the equation of 'y'", "blow"),
        (FAULTY, (0, 2), {"params": {drain: 1}, **FIXED}, "in the equation of 'y'", "blow"),
        # A large state is no blow-up.
        (FAULTY, (0, 2), {"params": {drain: 1, grow: 1}, "initial": {x: 1e9, y: -1}, **FIXED}, "'y'", "blow"),
        (
            FAULTY,
            (0, 2),
            {"params": {drain: 0.1, grow: 5}, "initial": {x: 1e9, y: 0.1}, **FIXED},
            "'y'",
            "blow",
        ),
    ],
    Cause.OVERFLOW: [(FAULTY, (0, 1000), {"params": {grow: 1}}, "'x' grow beyond the range", "domain")],
    Cause.UNSTABLE: [(FAULTY, (0, 100), {"params": {stiff: 1e3}, **FIXED}, "dt may be too long", "domain")],
    Cause.BLOW_UP: [
        (FAULTY, (0, 2), {"params": {blow: 1}}, "'x' blow up at t_end", "dt"),
        (FAULTY, (0, -2), {"params": {blow: -1}, "method": "rodas5p"}, "'x' blow up at t_end", "dt"),
    ],
    Cause.TOO_FAST: [
        (FAULTY, (0, 2), {"params": {pole: 1}}, "'z' change faster than the time can resolve", "blow"),
        (FAULTY, (1e15, 1e15 + 100), {"params": {spin: 1e3}}, "'w' change faster", "blow"),
    ],
    Cause.STIFFNESS: [
        (FAULTY, (0, 9), {"params": {stiff: 1e9}, "max_steps": 2000, **NAMED}, "method='rodas5p'", "raise")
    ],
    Cause.STALLED: [
        (FAULTY, SPAN, {"params": {spin: 1e13}, "max_steps": 500}, "look at the equation of 'w'", "raise")
    ],
    Cause.CHATTER: [(SWITCHING, (0, 10), {}, "had the switch on x flip back and forth", "max_steps")],
    Cause.FAINT_CROSSING: [(DOUBTED, SPAN, {"params": {level: 1}}, "the event 'fire' set off by", "failed")],
    Cause.LOST_POPULATION: [(DOUBTED, SPAN, {"params": {boom: 1}}, "'p' grow again", "failed")],
    Cause.TWIN_SWITCH: [(TWINNED, SPAN, {}, "the switch on x^3 - 1 lie on another", "failed")],
}


@pytest.mark.parametrize("cause", Cause, ids=lambda cause: cause.name)
def test_a_message_names_the_cause_and_nothing_that_cannot_help(cause):
    for model, span, options, said, unsaid in CASES[cause]:
        _, (message,) = heard(kg.solve, model, span, target="cpu", **options)
        assert said in message and unsaid not in message, options
        assert "dt" in options or "dt" not in message


@pytest.mark.parametrize(
    "options",
    [{"params": {spin: 100}, "max_steps": 500}, {"max_dt": 1e-9, "max_steps": 500}, {"max_steps": 2}],
)
def test_a_model_that_only_needs_more_steps_is_not_called_stiff(options):
    sol, (message,) = heard(kg.solve, FAULTY, (0, 1e6), target="cpu", **options)
    assert "used up max_steps; raise it" in message and "stiff" not in message
    assert ("max_dt" in message) == ("max_dt" in options) and not sol.stats["stiff"]


def test_ordinary_decays_and_events_stay_quiet():
    params = {level: np.array([0.1, 0.5, 0.99, 1.01, 2])[:, None], boom: [0, 0.01, 0.1]}
    sol, messages = heard(kg.solve, DOUBTED, SPAN, params=params)
    assert not messages and not sol.stats["doubtful"].any() and "doubtful" not in repr(sol)
    assert_array_equal(sol.events["fire"].count[:3, 0], 100 // -np.log([0.9, 0.5, 0.01]))
    sol, messages = heard(kg.solve, FAULTY, (0, 2000), params={grow: [-0.01, -1, -1e4]})
    assert not messages and not sol.stats["doubtful"].any()


def test_only_those_that_succeeded_are_doubtful(target):
    sol, (failed, doubted) = mixed(target=target, dtype=widest(target), chunk=3)
    assert_array_equal(sol.stats["doubtful"], DOUBTFUL, strict=True)
    assert sol.ok[DOUBTFUL].all() and sol.events["fire"].count[4] > 0
    assert failed.startswith("3 of 7 ") and "2 had 'v' blow up" in failed and "1 had NaN" in failed
    assert doubted.startswith("2 of 7 trajectories may be wrong; stats['doubtful'] says which.")
    assert "1 had the event 'fire'" in doubted and "1 had 'p' grow again" in doubted
    assert ("float64" in doubted) == (widest(target) == "float32")
    assert "doubtful    2; " in repr(sol)


# Stiff with a true event, a faint one and a lost population; then a faint event and a blow-up that are not stiff.
RETRIED = {
    "stiff": np.array([1e6, 1e6, 1e6, 0, 0]),
    "level": np.array([0.5, 1, 2, 1, 2]),
    "boom": np.array([0, 0, 1.0, 0, 0]),
    "blow": np.array([0, 0, 0, 0, 1.0]),
}


def check_retried(sol, messages):
    assert sol.stats["stiff"].tolist() == [True, True, True, False, False]
    fired = sol.events["fire"].count > 0
    assert sol.stats["doubtful"].tolist() == [False, fired[1], True, True, False]
    assert "1 had 'v' blow up" in messages[0] and "1 had 'p' grow again" in messages[1]
    assert f"{1 + fired[1]} had the event 'fire'" in messages[1]


def test_notes_are_those_of_the_method_that_had_the_last_word(target):
    options = {"target": target, "dtype": widest(target)}
    check_retried(*mixed(params=RETRIED, **options))
    # Too few steps for stiffness to be detected. Only the first gains by the stiff method.
    params = {stiff: [1e6, 0], level: [2, 0.01]}
    sol, (message,) = heard(
        kg.solve, DOUBTED, (0, 1), params=params, initial={v: 1 - 1e-6}, max_steps=14, **options
    )
    assert sol.ok.tolist() == sol.stats["stiff"].tolist() == [True, False]
    assert_allclose(sol["x"][0], 1 - np.exp(-1), rtol=1e-4)
    assert "1 used up max_steps; raise it" in message
    # What was found to be stiff stays so, and the advice is for the method that then failed.
    sol, (message,) = mixed(params={stiff: 1e6, level: 0.01}, max_steps=200, **options)
    assert sol.stats["stiff"] and "raise it" in message and "rodas5p" not in message


def test_results_that_stay_on_a_gpu(launcher):  # noqa: F811
    def resident(params):
        return mixed(params={name: Foreign(launcher, values) for name, values in params.items()}, chunk=4)

    sol, messages = resident(MIXED)
    assert messages == mixed(target="cpu")[1]
    for doubtful in (on_host(counts_in_place(sol)[-1]), pickle.loads(pickle.dumps(sol)).stats["doubtful"]):
        assert_array_equal(doubtful, DOUBTFUL, strict=True)
    assert resident({"level": np.array([1.0, 2])})[0].stats["doubtful"].tolist() == [True, False]
    check_retried(*resident(RETRIED))


def test_doubts_never_raise_and_can_be_ignored():
    sol, messages = mixed(on_failure="ignore")
    assert not messages and sol.stats["doubtful"].sum() == 2
    with pytest.raises(kg.SolveError, match="3 of 7"):
        kg.solve(DOUBTED, SPAN, params=MIXED, on_failure="raise")
    sol, (message,) = mixed(params={level: 1}, on_failure="raise")
    assert sol.stats["doubtful"] and "may be wrong" in message


def test_chunks_and_executors_change_no_message():
    with ThreadPoolExecutor(2) as executor:
        sol, messages = mixed(executor=executor, chunk=2)
    assert messages == mixed()[1] == mixed(chunk=1)[1]
    assert_array_equal(sol.stats["doubtful"], DOUBTFUL)


@pytest.mark.parametrize("suffix", [".npz", ".nc", ".zarr"])
def test_files_keep_the_flag(tmp_path, suffix):
    sol, _ = mixed()
    sol.save(path := tmp_path / f"saved{suffix}")
    assert_array_equal(kg.open(path).stats["doubtful"], DOUBTFUL, strict=True)
    assert_array_equal(sol.to_xarray()["doubtful"], DOUBTFUL)
    assert list(sol.to_dataframe()) == ["level", "blow", "boom", "t", "x", "v", "p", "status"]


@pytest.mark.parametrize("damage", [None, "lost", "cut", "changed"])
def test_a_store_reports_the_causes_of_every_attempt(tmp_path, monkeypatch, damage):
    out, expected = tmp_path / "run.zarr", mixed()[1]
    with pytest.raises(KeyboardInterrupt):
        mixed(out=out, chunk=2, executor=Interrupted(after=3))
    tally = out / "kerngen_tallies" / "2.json"
    if damage == "lost":
        tally.unlink()
    elif damage:
        tally.write_text(
            tally.read_text()[:20] if damage == "cut" else tally.read_text().replace("'p'", "'q'")
        )
    solved, piece = [], Task.piece
    monkeypatch.setattr(Task, "piece", lambda *given: solved.append(given[1].start) or piece(*given))
    for _ in ("resumed", "finished"):
        sol, messages = mixed(out=out)
        assert messages == expected and sorted(solved) == [2] * bool(damage) + [6]
        assert_array_equal(sol.stats["doubtful"], DOUBTFUL, strict=True)
    assert not tally.parent.exists()
    run = json.loads(json.loads((out / "zarr.json").read_text())["attributes"]["kerngen_run"])
    assert ["LOST_POPULATION", "'p'", 1] in run["failures"]["by_note"]


def test_moments_keep_the_causes(tmp_path):
    options = {"params": {"a": [np.nan, 1]}, "samples": 9000, "dt": 1 / 4, "reduce": "moments", "chunk": 4096}
    _, expected = heard(scaling.solve, **options)
    assert "the moments leave them out. 9,000 had NaN" in expected[0]
    with pytest.raises(KeyboardInterrupt):
        scaling.solve(out=tmp_path / "run.zarr", executor=Interrupted(after=2), **options)
    for _ in ("resumed", "finished"):
        assert heard(scaling.solve, out=tmp_path / "run.zarr", **options)[1] == expected


def test_pytorch_gets_the_flag(torch):  # noqa: F811
    import kerngen.torch

    sol, messages = mixed(kerngen.torch.solve, params={k: torch.tensor(each) for k, each in MIXED.items()})
    assert messages == mixed()[1] and torch.equal(sol.stats["doubtful"], torch.tensor(DOUBTFUL))


def test_jax_gets_the_flag(jax):  # noqa: F811
    import kerngen.jax

    def doubtful(params):
        return kerngen.jax.solve(DOUBTED, SPAN, params=params, on_failure="ignore").stats["doubtful"]

    for function in (doubtful, jax.jit(doubtful), jax.vmap(doubtful)):
        assert_array_equal(np.asarray(function(MIXED)), DOUBTFUL, strict=True)


@pytest.mark.parametrize("vendor", ["cpu", "cuda", *SYCL])
def test_vendored_code_gives_the_flag(vendor, tmp_path):
    rows = [MIXED.get(symbol.name, np.zeros(7)) for symbol in DOUBTED.params]
    body = f"""
    m_real params[] = {{{", ".join(map(str, np.ravel(rows))).replace("nan", "NAN")}}};
    int doubtful[7] = {{9, 9, 9, 9, 9, 9, 9}};
    m_batch batch = {{.count = 7, .t1 = 100, .params = params, .param_columns = 7}};
    CHECK(SOLVE(&batch, NULL) == M_SOME_FAILED);
    batch.doubtful = doubtful;
    CHECK(SOLVE(&batch, NULL) == M_SOME_FAILED);
    SHOW(doubtful);
    """
    assert_array_equal(run_main(tmp_path, DOUBTED, vendor, body)["doubtful"], DOUBTFUL)
