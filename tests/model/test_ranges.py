"""Ranges, Sums and matrices, as a Model reads them."""

import pickle

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
import sympy as sp

import kerngen as kg
from kerngen.model.arrays import LONG, Item, Numbers, Place
from kerngen.model.expressions import name_of, terms_of
from kerngen.model.indices import NotAnIndexError, index_values
from kerngen.model.inventory import inventory

u, v, A, c, flux, peak = map(sp.IndexedBase, ["u", "v", "A", "c", "flux", "peak"])
x, t, a, k, m = sp.symbols("x t a k m")
N = LONG + 1
i, j, inner, few = sp.Idx("i", N), sp.Idx("j", N), sp.Idx("i", (1, N - 2)), sp.Idx("n", 3)
VALUES = np.random.default_rng(0).uniform(1, 2, N)


def written_out(formula):
    while sums := formula.atoms(sp.Sum):
        formula = formula.xreplace({total: sp.Add(*terms_of(total)) for total in sums})
    return formula


def values_of(formulas, **others):
    """By SymPy alone."""
    given = {u[n]: value for n, value in enumerate(VALUES)} | {sp.Symbol(n): v for n, v in others.items()}
    return [float(written_out(formula).doit().subs(given)) for formula in formulas]


def ring(formula, **arguments):
    return kg.Model({u[i]: formula}, **arguments)


n_ = np.arange(N)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        (u[sp.Mod(i + 1, N)] - u[(i - 1) % N], np.roll(VALUES, -1) - np.roll(VALUES, 1)),
        (f"u[(i + 1) % {N}] * i", np.roll(VALUES, -1) * n_),
        (u[i // 2] + u[N - 1 - i], VALUES[n_ // 2] + VALUES[::-1]),
        (
            u[sp.Max(i - 1, 0)] / u[sp.Min(i + 1, N - 1)],
            VALUES[np.maximum(n_ - 1, 0)] / VALUES[[*n_[1:], -1]],
        ),
        (sp.Piecewise((u[i - 1], i > 0), (0, True)), [0, *VALUES[:-1]]),
        (sp.Piecewise((u[i - 1] / i, (i > 0) & (u[i] > 0)), (0, True)), [0, *VALUES[:-1] / n_[1:]]),
        (sp.sin(0.1 * i) * (-1) ** i * u[i] ** i, np.sin(0.1 * n_) * (-VALUES) ** n_),
        (sp.binomial(i, 2) + sp.KroneckerDelta(i, 3), n_ * (n_ - 1) / 2 + (n_ == 3)),
        (sp.Sum(u[j], (j, 0, i)), np.cumsum(VALUES)),
        (sp.Product(u[j], (j, 0, i)), np.cumprod(VALUES)),
        ("Sum(u[k], (k, 0, i))", np.cumsum(VALUES)),
        (u[i] - sp.Sum(u[i], i), VALUES - VALUES.sum()),
        (sp.Sum(u[j] * sp.KroneckerDelta(i, j), j), VALUES),
        (sp.Sum(u[m], (m, 0, k), (k, 0, i)), np.cumsum(np.cumsum(VALUES))),
    ],
    ids=str,
)
def test_each_element_gets_its_formula(formula, expected):
    model = ring(formula)
    assert model.states == tuple(u[n] for n in range(N))
    np.testing.assert_allclose(values_of(model.rhs.values()), expected, rtol=1e-13)
    assert pickle.loads(pickle.dumps(model)).rhs == model.rhs


def test_a_long_range_keeps_one_shape():
    formula = ring(i * u[i] ** i).rhs[u[0]]
    assert set(formula.args) == {Place(0), sp.Pow(u[0], 0, evaluate=False)}
    assert not kg.Model({u[few]: few * u[few]}).rhs[u[2]].has(Place)


def test_elements_come_in_index_order():
    model = kg.Model({x: 1, u[inner]: 1, v[1]: 1, "u[12]": 1, v[0]: 1, u[0]: 1})
    assert list(map(name_of, model.states)) == ["x", *(f"u[{n}]" for n in range(N)), "v[1]", "v[0]"]
    p, q = sp.Idx("p", 2), sp.Idx("q", (1, 2))
    grid = kg.Model({u[p, q]: u[p, q - 1] * p, u[p, 0]: 0})
    assert grid.states == tuple(u[r, s] for r in range(2) for s in range(3))
    assert inventory(grid).axes == {"u": ("p", "q")} and inventory(model).axes == {"u": ("i",)}


def test_ranges_in_the_other_arguments():
    model = ring(-u[i], initial={u[i]: a * i}, params={a: 2}, noise={u[i]: [u[i], "i"]})
    assert values_of(model.initial.values(), a=2) == list(2 * n_)
    assert model.noise[u[3]] == (u[3], Place(3))
    assert ring(0, noise={u[i]: u[i]}).noise[u[5]] == u[5]
    assert ring(0, algebraic={v[few]: sp.Eq(v[few], u[few])}).algebraic[v[1]] == v[1] - u[1]
    y = sp.Function("y")(t)
    lifted = kg.Model.from_equations([y.diff(t, 2) + y], observables={flux[few]: few * y.diff(t)})
    assert lifted.observables["flux[2]"].doit() == 2 * lifted.symbols["y_t"]
    assert len(ring(sp.Sum(A[i, j] * u[j], j), params={A: np.eye(N)})._repr_latex_()) < 4000


def test_events_over_ranges():
    spike = kg.Event(u[i] > 1, set={u[i]: 0, v[few]: v[few] + i * few, x: "x + i"}, name="spike")
    dose = kg.Event(at=c[j], set={u[i]: u[i] + c[j]})
    model = kg.Model(
        {u[i]: 1, v[few]: 0, x: 0}, params={c: [1.0]}, events=[spike, dose, kg.Event("u[i] < 0")]
    )
    names = [event.name for event in model.events]
    assert names == [*(f"spike[{n}]" for n in range(N)), "event1", *(f"event2[{n}]" for n in range(N))]
    assert model.events[3].when == (u[3] > 1) and list(model.events[3].set) == [u[3], v[0], v[1], v[2], x]
    assert model.events[3].set[v[2]].doit() == v[2] + 6
    assert model.events[N].at == (c[j],) and model.events[N].set[u[4]].doit() == u[4] + c[j]
    assert model.extend(events=[kg.Event(at=1)]).events[-1].name == "event3"


def test_extending_with_ranges():
    model = kg.Model({u[inner]: -u[inner]}, observables={flux[inner]: u[inner] ** 2})
    total = sp.Sum(model.symbols["flux"][inner], inner)
    longer = model.extend(rhs={u[0]: total, v[inner]: "flux[i]", "u[12]": "Sum(flux[k], (k, 1, 2))"})
    assert longer.states[:N] == tuple(u[n] for n in range(N))
    found = values_of(longer.rhs[state] for state in (u[0], v[2], u[12]))
    np.testing.assert_allclose(found, [sum(VALUES[1:-1] ** 2), VALUES[2] ** 2, sum(VALUES[1:3] ** 2)])
    assert inventory(longer).axes == {"u": ("i",), "flux": ("i",), "v": ("i",)}


def test_diffusion_on_a_ring():
    slope = u[(i + 1) % N] - 2 * u[i] + u[(i - 1) % N] - 0.1 * i * u[i] + sp.Sum(0.02 * u[j], j)
    model = ring(
        slope,
        initial={u[i]: 1 + sp.sin(i)},
        observables={flux[inner]: u[inner + 1] - u[inner], "all": sp.Product(u[j], j)},
    )
    operator = np.roll(np.eye(N), 1, 0) + np.roll(np.eye(N), -1, 0) - np.diag(2 + 0.1 * n_)
    operator += 0.02
    start = 1 + np.sin(n_)
    end = scipy.linalg.expm(operator) @ start
    areas = np.linalg.solve(operator, end - start)
    wanted = {
        peak[inner]: kg.summary.integral("flux[i]"),
        "sum": kg.summary.integral(sp.Sum(flux[inner], inner)),
    }
    sol = kg.solve(model, (0, 1), rtol=1e-10, atol={"u": 1e-12}, save=["u", "flux", "all"], summaries=wanted)
    np.testing.assert_allclose(sol["u"], end, rtol=1e-8)
    assert sol["flux[3]"] == pytest.approx(end[4] - end[3]) and sol["all"] == pytest.approx(end.prod())
    assert sol["peak[3]"] == pytest.approx(areas[4] - areas[3])
    assert sol["sum"] == pytest.approx(areas[-1] - areas[1])


def test_each_cell_spikes_at_its_own_rate():
    spike = kg.Event(u[few] > 1, set={u[few]: 0}, name="spike")
    sol = kg.solve(kg.Model({u[few]: 1 + few}, initial={u[few]: 0}, events=[spike]), (0, 2.2))
    assert [sol.events[f"spike[{n}]"].count for n in range(3)] == [2, 4, 6]
    np.testing.assert_allclose(sol["u"], [0.2, 0.4, 0.6])


def test_the_shape_of_a_matrix():
    row, dense = sp.Sum(A[few, k], (k, 0, 1)), [[1, 0], [0, 2], [3, 4]]
    for default in (dense, np.array(dense), sp.Matrix(dense), None):
        declared = inventory(kg.Model({u[few]: row}, params={A: default}))
        assert declared.matrices["A"].shape == (3, 2) and declared.matrices["A"].pattern is None
        assert default is None or declared.flat_default("A").tolist() == [1, 0, 0, 2, 3, 4]
    B = sp.IndexedBase("B", shape=(4, 5))
    assert inventory(kg.Model({x: B[0, 0]}, params={B: None})).matrices["B"].shape == (4, 5)


@pytest.mark.parametrize("form", ["coo", "csr", "csc", "lil", "dok"])
def test_a_sparse_default_fixes_the_pattern(form):
    sparse = scipy.sparse.coo_array(([1, 2, 3], ([2, 0, 2], [1, 1, 1])), shape=(3, 2)).asformat(form)
    model = pickle.loads(pickle.dumps(kg.Model({x: "A[2, 1]"}, params={"A": sparse}).extend(rhs={a: 1})))
    declared = inventory(model)
    assert declared.matrices["A"].pattern.tolist() == [1, 5] and declared.flat_default("A").tolist() == [2, 4]
    assert np.array(model.params[A]).tolist() == [[0, 2], [0, 0], [0, 4]]
    assert not declared.flat_default("A").flags.writeable


def test_a_bound_is_checked_only_where_a_term_counts():
    ring(sp.Sum(sp.Piecewise((u[j - 1], (j > 0) & (u[j] > 0)), (0, True)), j))
    ring(sp.Sum(sp.Piecewise((0, i + j >= N), (u[i + j], True)), j))
    ring(sp.Sum(j * u[j - 1], j))
    ring(sp.Sum(sp.binomial(20, k) * u[i] ** k, (k, 0, 3)))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"rhs": {u[i]: u[i + 1]}}, r"equation of 'u\[12\]'.*'u\[13\]'.*from u\[0\] to u\[12\]"),
        ({"rhs": {u[i]: sp.Sum(u[j - 1], j)}}, r"equation of 'u\[0\]'.*'u\[-1\]'.*from u\[0\] to u\[12\]"),
        ({"rhs": {u[i]: c[i - 1]}, "params": {c: None}}, r"c\[-1\].*from 0 up"),
        ({"rhs": {u[i]: 1, u[0]: 2}}, r"rhs names 'u\[0\]' twice"),
        ({"rhs": {u[i // 2]: 1}}, r"rhs names 'u\[0\]' twice"),
        ({"rhs": {u[few]: 1, u[4]: 1}}, r"u\[3\] has no equation"),
        ({"rhs": {x: 1}, "observables": {flux[2 * few]: 1}}, r"flux\[1\] has no formula"),
        ({"rhs": {u[sp.Idx("q")]: 1}}, "index q, which needs whole-number limits"),
        ({"rhs": {u[k]: 1}}, r"u\[k\], which is no element.*sympy.Idx"),
        ({"rhs": {u[i]: "Sum(u[other], other)"}}, r"'other' has no range here; write .*\(j, 0, 9\)"),
        ({"rhs": {x: sp.Sum(x / k, (k, 0, 20))}}, "contains zoo"),
        ({"rhs": {u[i]: u[j]}}, "leaves the index 'j' free"),
        ({"rhs": {u[i]: u[inner]}}, "leaves the index 'i' free"),
        ({"rhs": {u[sp.Idx("q", 10**9)]: 1}}, "1,000,000,000 elements"),
        ({"rhs": {u[i]: u[sp.floor(t)]}}, "only an indexed parameter"),
        ({"rhs": {u[few]: 1}, "initial": {u[i]: 0}}, r"'u\[3\]', which is not a state"),
        ({"rhs": {u[few]: 1}, "initial": {u[0]: sp.Sum(u[few], few)}}, "parameters only"),
        ({"rhs": {u[i]: sp.Sum(j, (j, i - 1, i))}}, "takes j to -1, outside the limits"),
        ({"rhs": {u[i]: sp.Sum(A[i, j], j)}, "params": {A: np.eye(N)[:, 1:]}}, r"A\[0, 12\].*\(13, 12\)"),
        ({"rhs": {x: A[0]}, "params": {A: [[1]]}}, "takes two indices"),
        ({"rhs": {x: A[0, 0, 0]}, "params": {A: None}}, r"A\[0, 0, 0\].*one or two indices"),
        ({"rhs": {x: 1}, "params": {A: np.ones((2, 2, 2))}}, "default of 'A'"),
        ({"rhs": {x: 1}, "params": {A: [[1, 2], [3]]}}, "default of 'A'"),
        ({"rhs": {x: 1}, "params": {sp.IndexedBase("B", (2, 2)): [[1]]}}, r"shape \(1, 1\).*\(2, 2\)"),
        ({"rhs": {x: sp.Sum(Item(Numbers([1, 2]), k), (k, 0, 2))}}, "member 2 of 2"),
        ({"rhs": {u[i]: 1}, "params": {c: None}, "events": kg.Event(at=c[i], set={u[i]: 0})}, "both in at="),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(kg.ModelError, match=message):
        kg.Model(**arguments)


def test_a_thousand_oscillators_are_not_written_out(monkeypatch):
    monkeypatch.setattr("kerngen.model.survey.terms_of", lambda _: pytest.fail("A Sum was written out."))
    p, q = sp.Idx("p", 1000), sp.Idx("q", 1000)
    model = kg.Model({u[p]: sp.Sum(A[p, q] * sp.sin(u[q] - u[p]), q)}, params={A: None})
    assert inventory(model).matrices["A"].shape == (1000, 1000)


@pytest.mark.parametrize(
    "expression",
    [
        sp.floor(k / 49) + sp.ceiling(k / 3),
        sp.Mod(3 * k - m, 7),
        k * (k + 1) / 2,
        sp.Max(k, m) - sp.Min(k / 2, m, -100) * sp.Abs(k),
        sp.Piecewise((k**2, (k > m) | sp.Eq(k, -3)), (sp.floor(k / m), True)),
    ],
)
def test_index_values_are_sympys(expression):
    ks = np.arange(-99, 99)
    assert index_values(expression, {k: ks, m: -5}).tolist() == [expression.subs({k: n, m: -5}) for n in ks]


@pytest.mark.parametrize("expression", [k / 2, k + x, sp.sin(k), 10 ** (20 * k), 1 / (k - 1)])
def test_what_is_no_index(expression):
    with pytest.raises(NotAnIndexError):
        index_values(expression, {k: np.arange(3)})


@pytest.mark.parametrize("place", ["rhs", "range", "initial", "event", "summary"])
def test_a_sympy_array_with_a_symbol_for_its_index_is_refused_with_a_remedy(place):
    x, j, u, i = *sp.symbols("x j"), sp.IndexedBase("u"), sp.Idx("i", 3)
    total = sp.Sum(sp.Array([1, 2, 4])[j], (j, 0, 2))
    arguments = {
        "rhs": {"rhs": {x: total}},
        "range": {"rhs": {x: 1, u[i]: sp.Array([1, 2, 4])[i]}},
        "initial": {"initial": {x: total}},
        "event": {"events": [kg.Event(when=x > total, terminal=True)]},
    }.get(place, {})
    with pytest.raises(kg.ModelError, match=r"sympy.Array cannot take a symbol .* sympy.Matrix"):
        model = kg.Model(**{"rhs": {x: 1}, "initial": {x: 0}} | arguments)
        kg.solve(model, (0, 1), summaries={"s": kg.summary.integral(total * x)})
