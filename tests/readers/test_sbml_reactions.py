"""SBML's reactions as jump processes."""

import os

import numpy as np
import pytest
import sympy as sp

import kerngen as kg
from kerngen.model.inventory import inventory
from tests.sbml_text import compartment, event, load, parameter, rate, reaction, reference, species
from tests.support import SHARED, require

SUITE = SHARED / "sbml-more" / "stochastic"
# Each case is a compile, and most are variants of another. One of each kind is enough, except under STRICT=1.
KINDS = ("00007", "00011", "00019", "00026", "00029", "00032", "00035", "00038")
CASES = [c for c in sorted(SUITE.glob("[0-9]*")) if c.name in KINDS or os.environ.get("STRICT") == "1"]
A, B, f, r, v = sp.symbols("A B f r v")


@pytest.mark.parametrize("case", CASES or [None], ids=lambda case: case and case.name)
def test_stochastic_case(case):
    """By the suite's rule, with the variance's error scaled by the kurtosis. Two long cases get fewer paths."""
    require(case, f"The stochastic cases of the SBML Test Suite, in {SUITE},")
    table = np.genfromtxt(case / f"{case.name}-results.csv", delimiter=",", names=True, deletechars="")
    n, model = 1000 if case.name in ("00005", "00023") else 10_000, kg.load(next(case.glob("*.xml")))
    sol = kg.solve(model, (0, 50), saveat=table["time"], method="gillespie", samples=n, seed=1)
    for name in (column[:-5] for column in table.dtype.names if column.endswith("-mean")):
        mean, deviation = table[f"{name}-mean"], table[f"{name}-sd"]
        varies = deviation > 0
        np.testing.assert_allclose(sol[name][:, ~varies] - mean[~varies], 0, atol=1e-12)
        scores = (sol[name][:, varies] - mean[varies]) / deviation[varies]
        assert (abs(scores.mean(axis=0)) * np.sqrt(n) > 3).sum() <= 2
        assert (abs(scores.var(axis=0) - 1) * np.sqrt(n) > 5 * (scores**2).std(axis=0)).sum() <= 2


def network(folder, law, *more, count=1, product="B", **attributes):
    text = reaction(
        "R", law, reference("A", count), product and reference(product), **attributes.pop("flags", {})
    )
    return load(
        folder,
        compartment("v", 2),
        *(species(name, "v", initialConcentration=5, hasOnlySubstanceUnits=count > 1) for name in "AB"),
        parameter("f", 3),
        parameter("r", 1),
        text.replace('reversible="false"', 'reversible="true"'),
        *more,
        **attributes,
    )


@pytest.mark.parametrize(
    ("law", "count", "rates"),
    [
        ("v*(f*A - r*B)", 1, [f * A, r * B]),
        ("f*A*(1 - B/(A*r))/(1 + A + B)", 1, [f * A / (v + A + B), f * B / r / (v + A + B)]),
        ("v*(f - r)*(A - B)", 1, [(f - r) * A, (f - r) * B]),
        ("f*A*(A - 1)/2 - r*B", 2, [f * A * (A - 1) / 2, r * B]),
        ("f*A*(A - 1)/2", 2, [f * A * (A - 1) / 2]),
    ],
)
def test_a_reversible_law_is_split(law, count, rates, tmp_path):
    channels = inventory(network(tmp_path, law, count=count)).channels
    assert [sp.simplify(c.factor - each) for c, each in zip(channels, rates, strict=True)] == [0] * len(rates)


def test_both_directions_fire(tmp_path):
    model = network(tmp_path, "v*(f*A - r*B)")
    assert model.reactions[0].equation == "A -> B"
    sol = kg.solve(model, (0, 5), method="gillespie", samples=10_000, seed=1)
    # Binomial: each of 20 molecules is A a quarter of the time.
    assert abs(sol["A"].mean() - 5) < 0.08 and abs(sol["A"].var() - 3.75) < 0.21
    np.testing.assert_array_equal(sol["[A]"], sol["A"] / 2)


@pytest.mark.parametrize(
    ("law", "product"),
    [("f*ln(A/B)", "B"), ("f*A*(1 - exp(B - A))", "B"), ("f*(A - 2)", "B"), ("(1 - r)*A", None)],
)
def test_a_law_that_cannot_be_split_is_refused(law, product, tmp_path):
    model = network(tmp_path, law, product=product)
    for attempt in (model.langevin, lambda: kg.solve(model, (0, 1), method="gillespie")):
        with pytest.raises(kg.ModelError, match="'R' is reversible, and its law cannot be split"):
            attempt()


def test_constant_counts_may_have_ids_and_conversion_factors(tmp_path):
    sides = (
        reference("A", id="a") + reference("E", id="e"),
        reference("B", 3, id="b") + reference("E", id="g"),
    )
    model = load(
        tmp_path,
        compartment("v", 1),
        *(species(name, "v", initialAmount=amount) for name, amount in zip("ABE", (10, 0, 1), strict=True)),
        parameter("c", 2, constant=True),
        reaction("R", "A * E", *sides),
        conversionFactor="c",
    )
    model = model.extend(initial={"E": 2})
    assert kg.solve(model, (0, 50), method="gillespie", seed=1)["B"] == 30
    assert kg.solve(model.extend(params={"b": 4}), (0, 50), method="gillespie", seed=1)["B"] == 40
    with pytest.raises(kg.InputError, match="'b' is in a stoichiometry"):
        kg.solve(model, (0, 50), method="gillespie", params={"b": [3, 4]})
    solver = kg.Solver(model, method="gillespie", seed=1)
    assert solver.solve((0, 50), params={"b": 3})["B"] == 30
    with pytest.raises(kg.InputError, match="'b' is in a stoichiometry"):
        solver.solve((0, 50), params={"b": 4})
    run = kg.Solver(model, method="gillespie", seed=1, on_failure="ignore").start(0)
    run["b"] = 4
    assert run.advance(1).status == kg.Status.BAD_PROPENSITY


def test_what_is_no_firing_is_refused(tmp_path):
    law = "v*(f*A - r*B)"
    for model, message in [
        (network(tmp_path, law, flags={"fast": True}, version=1), "'R' is fast"),
        (network(tmp_path, law, rate("f", "1")), "'f' has an equation of its own"),
        (network(tmp_path, law).extend(rhs={"A": 0}), "'A' has an equation of its own"),
        (network(tmp_path, law, conversionFactor="r").extend(params={"r": 0.5}), "needs whole numbers"),
        (
            network(tmp_path, law, event("e", "time > 1", {"r": "2"}), conversionFactor="r"),
            "needs whole numbers",
        ),
    ]:
        with pytest.raises(kg.KerngenError, match=message):
            kg.solve(model, (0, 1), method="gillespie")
