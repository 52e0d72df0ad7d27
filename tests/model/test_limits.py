"""The limits on a model's size, and the functions that no kernel computes as SymPy defines them."""

import math

import numpy as np
import pytest
import sympy as sp

import kerngen as kg
from kerngen.graph import convert
from kerngen.model import survey
from kerngen.model.size import check_size
from tests.model.test_text import value_of

x, p, i, j = sp.symbols("x p i j")
u = sp.IndexedBase("u")


@pytest.fixture
def unexpanded(monkeypatch):
    monkeypatch.setattr(survey, "terms_of", lambda _: pytest.fail("A Sum was written out."))


@pytest.mark.parametrize(
    "total",
    [
        sp.Sum(x * i * j, (i, 1, 10_000), (j, 1, 10_000)),
        sp.Sum(sp.sin(sp.Sum(x**i * j, (i, 1, 10_000))), (j, 1, 10_000)),
        sp.Sum(x * i, (i, 1, j), (j, 1, 10_000)),
        sum(sp.Sum(x**i * j, (i, k, 1_000), (j, 1, 1_000)) for k in range(5)),
    ],
    ids=range(4),
)
def test_sums_are_refused_before_they_are_written_out(total, unexpanded):
    small = kg.Model({x: 1}, initial={x: 0})
    for build in (
        lambda: kg.Model({x: total}),
        lambda: kg.Model({x: 1}, observables={"total": total}),
        lambda: kg.Model({x: 1}, events=[kg.Event(at=1, set={x: total})]),
        lambda: kg.elementwise([x], total),
        lambda: kg.Solver(small, summaries={"peak": kg.summary.max(total)}),
    ):
        with pytest.raises(kg.ModelError, match="more than the limit of 4,000,000 terms"):
            build()


def test_sums_within_the_limits(unexpanded):
    kg.Model({x: sp.Sum(sp.sin(u[i] - u[j]), (i, 0, 999), (j, 0, 999))}, params={u: None})
    with pytest.raises(kg.ModelError, match="limit of 10,000 terms"):
        kg.Model({x: sp.Sum(x, (i, 0, 10**30))})
    with pytest.raises(kg.ModelError, match="whole-number limits, not 0 and p"):
        kg.Model({x: sp.Sum(x, (i, 0, p))})
    with pytest.raises(kg.ModelError, match="150,000 terms in all"):
        kg.Model({x: sp.Sum(sp.binomial(i, j), (i, 0, 999), (j, 0, 999))})


def test_a_triangular_sum():
    assert value_of(kg.Model({x: sp.Sum(x * i, (i, 1, j), (j, 1, 10))}), 2) == 440


def test_operations_count_wherever_they_are():
    powers = [sp.Pow(x, k, evaluate=False) for k in range(2, 1002)]
    # Each is 999 additions that the others do not share.
    totals = [sp.Add(*powers[k:], *powers[:k], evaluate=False) for k in range(520)]
    check_size(totals[:480] + [sp.Add(*powers, evaluate=False) for _ in range(50)])
    texts = {f"long{n}": " + ".join(f"sin({k}*x)" for k in range(n, 170_000, 5)) for n in range(5)}
    for arguments in (
        {"observables": {f"o{k}": total for k, total in enumerate(totals)}},
        {"events": [kg.Event(at=1, set={x: total}) for total in totals]},
        {"observables": texts},
    ):
        with pytest.raises(kg.ModelError, match="limit of 500,000 operations"):
            kg.Model({x: 1}, **arguments)


def test_summaries_and_events_add_to_the_equations(monkeypatch):
    monkeypatch.setattr(convert, "MAX_OPERATIONS", 3)
    model = kg.Model({x: sp.sin(x)}, events=[kg.Event(at=u[i], set={x: sp.cos(x)})], params={u: [1]})
    with pytest.raises(kg.ModelError, match=r"operations\. The summary 'peak'"):
        kg.generate(model, summaries={"peak": kg.summary.max("tan(x)")})


def test_defaults_that_no_float_holds():
    with pytest.raises(kg.ModelError, match="too large for float64"):
        kg.Model({x: p}, params={p: 10**400})
    with pytest.raises(kg.ModelError, match="too large for float64"):
        kg.Table([0, 1], [0, 10**400])


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        (sp.Derivative(x**2, x), r"Derivative.*\.doit\(\).*from_equations"),
        (sp.Integral(x * p, (p, 0, 1)), r"Integral.*\.doit\(\).*summary\.integral"),
        (sp.Subs(x * p, p, 1), "Subs"),
        (sp.hyper([1], [2], x), "hyper.*kg.Table"),
    ],
)
def test_what_cannot_be_computed_is_named_with_its_remedy(expression, message):
    with pytest.raises(kg.ModelError, match=f"equation of 'x' uses {message}"):
        kg.Model({x: 1 + expression})
    with pytest.raises(kg.ModelError, match=message):
        kg.elementwise([x], expression)


@pytest.mark.parametrize("real", [None, True])
@pytest.mark.parametrize("part", [sp.re, sp.im, sp.arg, sp.Abs, sp.conjugate, sp.sign])
def test_parts_of_complex_numbers_are_right_or_nan(part, real):
    x, p = sp.symbols("x p", real=real)
    for inner in (x, x * p - 1, x**p, sp.sqrt(x) + 1, sp.log(x), sp.asin(x), sp.exp(x**p), sp.acosh(x), 2**x):
        try:
            model = kg.Model({x: part(inner)}, params={p: 0.5})
        except kg.ModelError as error:
            assert "contains I" in str(error)
            continue
        for at in (-4, 0.5, 4):
            expected, found = complex(part(inner.subs({x: at, p: 0.5}).evalf())), value_of(model, at)
            assert found == pytest.approx(expected, abs=1e-14) or (
                math.isnan(found) and not inner.subs({x: at, p: 0.5}).evalf().is_real
            )


def test_the_imaginary_part_in_a_kernel(target):
    function = kg.elementwise(
        [x, p], [sp.im(x**p), sp.arg(x), sp.real_root(x - p, 3)], target=target, dtype="float32"
    )
    found = function(np.array([-4, 4], "float32"), 0.5)
    np.testing.assert_allclose(found, [[np.nan, 0], [np.pi, 0], np.cbrt([-4.5, 3.5])], rtol=1e-6)


def test_an_imaginary_symbol_is_refused():
    with pytest.raises(kg.ModelError, match="'z' is declared imaginary"):
        kg.Model({x: 1}, params={sp.Symbol("z", imaginary=True): 1})
