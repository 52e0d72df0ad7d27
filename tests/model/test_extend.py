"""model.symbols and model.extend."""

import pickle

import numpy as np
import pytest
import sympy as sp

import kerngen as kg
from kerngen.kernel.spec import Spec
from kerngen.run.identity import _Digests, _model_parts
from tests import sbml_text as sbml

t, x, y, z, k = sp.symbols("t x y z k")
u, c = sp.IndexedBase("u"), sp.IndexedBase("c")
DECAY = kg.Model({x: -k * x}, initial={x: 1}, params={k: 2}, observables={"flux": k * x}, name="decay")
TIGHT = {"rtol": 1e-10, "atol": 1e-13}


def source(model, **options):
    return kg.generate(model, "cpu", **options).files


def identity(model):
    spec = Spec("tsit5", "float64", False, False, tuple(model.observables))
    return _Digests().of(_model_parts(model, spec))


def test_symbols_are_the_models_own():
    v, p = sp.Function("v")(t), sp.Symbol("p", positive=True)
    model = kg.Model(
        {v: -p * v, u[0]: c[1], u[1]: 1, "N": "-µ * N"},
        params={p: 1, c: [1, 2], "µ": 1},
        observables={"o": v},
    )
    symbols = model.symbols
    assert [symbols[name] for name in ("t", "v", "p", "u", "u[1]", "c")] == [t, v, p, u, u[1], c]
    assert model.rhs[symbols["N"]] == -symbols["μ"] * symbols["N"]
    assert list(symbols) == ["t", "v", "u[0]", "u[1]", "N", "p", "µ", "c", "u", "o"]
    assert "w" not in symbols and symbols.get("w") is None and symbols[sp.Symbol("p")] is p
    with pytest.raises(KeyError, match=r"no symbol named 'n'. Did you mean 'N'"):
        symbols["n"]


def test_repr_names_what_a_model_has():
    assert repr(DECAY) == "<Model 'decay': 1 state (x), 1 parameter (k), 1 observable>"
    noisy = kg.Model({u[i]: 0 for i in range(9)}, noise={u[0]: 1}, events=[kg.Event(at=1)])
    assert repr(noisy) == (
        "<Model 'model': 9 states (u[0], u[1], u[2], u[3], ...), 0 parameters, 1 event, Ito noise>"
    )


@pytest.mark.parametrize("flux", ["flux", sp.Symbol("flux"), DECAY.symbols["flux"]])
def test_an_extension_is_the_model_written_in_one_go(flux):
    before = pickle.dumps(DECAY)
    dose = kg.Event(at=0.5, set={x: x + 1})
    extended = DECAY.extend(
        rhs={y: flux}, initial={y: 0}, params={"k": 3}, observables={"left": "x + y"}, events=[dose]
    ).extend(events=kg.Event("flux < 0.1", terminal=True), initial={"x": 2})
    whole = kg.Model(
        {x: -k * x, y: k * x},
        initial={x: 2, y: 0},
        params={k: 3},
        observables={"flux": k * x, "left": x + y},
        events=[dose, kg.Event(k * x < 0.1, terminal=True)],
        name="decay",
    )
    assert source(pickle.loads(pickle.dumps(extended))) == source(whole)
    assert identity(extended) == identity(whole) != identity(DECAY) == identity(DECAY.extend())
    assert pickle.dumps(DECAY) == before


def test_formulas_mean_the_new_definitions_except_within_them():
    model = DECAY.extend(rhs={y: "twice"}, observables={"twice": "2*flux", "flux": "flux + 1"})
    assert model.observables == {"flux": k * x + 1, "twice": 2 * k * x + 2}
    assert model.rhs == {x: -k * x, y: 2 * k * x + 2}
    assert DECAY.extend(rhs={"x": DECAY.rhs[x] + 1}).rhs == {x: 1 - k * x}


def test_a_made_up_time_is_matched_by_name():
    w, s = sp.Function("w")(t), sp.Symbol("s")
    model = DECAY.extend(rhs={w: sp.cos(t) - w})
    time = model.symbols["t"]
    assert model.rhs[model.symbols["w"]] == sp.cos(time) - w.func(time)
    assert DECAY.extend(time=s, rhs={y: s}).time == s
    with pytest.raises(kg.ModelError, match="formulas use t"):
        model.extend(time=s)


def test_a_whole_array_overrides_its_elements():
    model = kg.Model({u[0]: 0, u[1]: c[0]}, initial={"u": [1, 2]}, params={c: [1.0]})
    longer = model.extend(rhs={"u[1]": "c[1]", u[2]: 0}, initial={"u": 7, u[0]: 5}, params={"c": [1, 2]})
    assert longer.initial == {u[0]: 5, u[1]: 7, u[2]: 7}
    assert longer.params == {c: (1, 2)} and longer.rhs[u[1]] == c[1]


def test_an_events_index_cannot_become_a_parameter():
    model = kg.Model({x: 0}, params={c: [1, 2]}, events=[kg.Event(at=c[k], set={x: x + 1})])
    assert model.extend(observables={"k": x}).events[0].at == (c[k],)
    with pytest.raises(kg.ModelError, match="the index of the event 'event0'"):
        model.extend(params={k: 0})


def test_mass_grows_with_the_states():
    model = kg.Model({x: -x, y: x - y}, mass=[[2, 1], [0, 0]])
    assert model.extend(rhs={z: x}).mass == sp.diag(sp.Matrix([[2, 1], [0, 0]]), 1)
    assert model.extend(rhs={z: x}, mass=[[5]]).mass == sp.diag(model.mass, 5)
    assert model.extend(mass=np.eye(2, dtype=int)).mass == sp.eye(2)
    assert model.extend(algebraic={z: z - x}).mass == model.mass
    assert DECAY.extend(rhs={z: x}, mass=[[5]]).mass == sp.diag(1, 5)


def test_noise_and_tables_are_kept():
    wind = kg.Table([0, 1], [1, 2], name="wind")
    common = {"calculus": "stratonovich", "initial": {x: 1}}
    model = kg.Model({x: wind(t)}, noise={x: [x, 1]}, **common)
    extended = model.extend(rhs={y: x}, noise={y: [0, "x"]})
    whole = kg.Model({x: wind(t), y: x}, noise={x: [x, 1], y: [0, x]}, **common)
    assert source(extended, dt=0.1) == source(whole, dt=0.1)
    with pytest.raises(kg.ModelError, match="lists of one length"):
        model.extend(rhs={y: x}, noise={y: 1})
    with pytest.raises(kg.ModelError, match="meaning of the noise of 'x'"):
        model.extend(rhs={y: x}, noise={y: [1, 1]}, calculus="ito")
    assert model.extend(calculus="ito").calculus == "ito"


def test_derivatives_mean_what_they_do_in_from_equations():
    q = sp.Function("q")(t)
    equations, common = [q.diff(t, 2) + k * q], {"params": {k: 4}}
    more = {
        "initial": {q: 1, q.diff(t): 0},
        "observables": {"a": q.diff(t, 2), "energy": q.diff(t) ** 2 + k * q**2},
        "events": [kg.Event(q.diff(t) > 1, set={q.diff(t): -q.diff(t)})],
    }
    extended = kg.Model.from_equations(equations, **common).extend(**more)
    assert source(extended) == source(kg.Model.from_equations(equations, **common, **more))
    with pytest.raises(kg.ModelError, match=r"derivative of .* which no equation gives"):
        extended.extend(observables={"jerk": q.diff(t, 3)})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"parms": {}}, "takes no parms=. Did you mean 'params'"),
        ({"rhs": {"k": 1}}, "rhs names 'k', but in this model that is a parameter"),
        ({"params": {"flux": 1}}, "that is an observable"),
        ({"algebraic": {x: x}}, "that is a state with a derivative"),
        ({"params": {k: 1, "k": 2}}, "names 'k' twice"),
        ({"observables": {"x": 1}}, "has the name of a state"),
        ({"observables": {"a": "b", "b": "a"}}, "circle: a -> b -> a"),
        ({"observables": {"a": "a + 1"}}, "circle: a -> a"),
        ({"rhs": {y: sp.Symbol("k", positive=True)}}, "Two different symbols are named 'k'"),
        ({"rhs": {y: "flx"}}, "unknown symbol 'flx'"),
        ({"initial": {x: "flux"}}, "parameters only"),
        ({"initial": {y: 1}}, "not a state"),
        ({"events": [kg.Event(at=1, name="a"), kg.Event(at=2, name="a")]}, "Two events are named"),
        ({"mass": np.eye(3)}, "mass has shape"),
        ({"params": [k]}, "must be a dict"),
    ],
)
def test_contradictions_are_refused(arguments, message):
    with pytest.raises(kg.ModelError, match=message):
        DECAY.extend(**arguments)


@pytest.fixture(scope="module")
def cell(tmp_path_factory):
    """[S] decays from 3, and [P] starts at twice that."""
    return sbml.load(
        tmp_path_factory.mktemp("sbml"),
        sbml.compartment("cell", 1e-3),
        sbml.species("S", "cell", initialConcentration=3),
        sbml.species("P", "cell"),
        sbml.start("P", "2 * S"),
        sbml.reaction("loss", "cell * k * S", sbml.reference("S"), local={"k": 0.5}),
        sbml.event("never", "time > 100", {"S": "0"}),
    )


def test_sbml_keeps_its_aliases_and_linked_starts(cell):
    model = cell.extend(
        rhs={"area": "loss.k * [S]"}, initial={"area": 0, "[S]": "2*dose"}, params={"dose": 2}
    ).extend(observables={"ratio": cell.symbols["[P]"] / cell.symbols["[S]"]})
    model = pickle.loads(pickle.dumps(model))
    assert [event.name for event in model.events] == ["never"] and model._scales == cell._scales
    for initial, start in (({}, 4), ({"[S]": 5}, 5), ({"S": 0.007}, 7)):
        peak = kg.summary.max("2*[S]")
        sol = kg.solve(model, (0, 2), initial=initial, summaries={"peak": peak}, **TIGHT)
        found = [sol[name] for name in ("area", "[P]", "ratio", "peak")]
        np.testing.assert_allclose(found, [start * (1 - 1 / np.e), 2 * start, 2 * np.e, 2 * start], 1e-8)


def test_sbml_starts_and_scales_follow_new_defaults(cell):
    symbols = cell.symbols
    model = cell.extend(initial={"[S]": 4}).extend(initial={"S": 1e-15}, params={"cell": 1e-15})
    assert model.initial[symbols["S"]] == 1e-15
    assert float(model.initial[symbols["P"]].subs(symbols["cell"], 1e-15)) == pytest.approx(2e-15, abs=0)
    assert model._scales == pytest.approx({"S": 1e-15, "P": 1e-15}, abs=0)
    with pytest.raises(kg.ModelError, match="Give one of them"):
        cell.extend(initial={"S": 1, "[S]": 1})
    with pytest.raises(kg.ModelError, match=r"unknown symbol '\[s\]'.*Did you mean '\[S\]'"):
        cell.extend(observables={"o": "[s]"})
