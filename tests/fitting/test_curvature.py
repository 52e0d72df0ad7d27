"""The Gauss-Newton matrix: how a formula is read as squares, and what the kernel sums."""

import numpy as np
import pytest
import sympy as sp

import kerngen as kg
from kerngen.fitting.solving import curved, evaluate_batch
from kerngen.inputs.batch import Batch
from kerngen.inputs.losses import read_loss
from kerngen.inputs.options import read_options
from kerngen.run.ensemble import make_task
from tests.fitting.decay import MODEL, SPAN, TIMES, c, curve, jacobian, k, measured, sd, y

d, w = sp.symbols("d w")
normal, lognormal, poisson = kg.loss.normal, kg.loss.lognormal, kg.loss.poisson
POINT = {y: 1.5, k: 0.7, c: 0.4, sd: 0.3, d: 2.0, w: 3.0}


def evaluate(model, t_span, options, summed=0):
    """The last `summed` axes of the batch are added up, and the others are flattened."""
    options = curved(options)
    batch = Batch(model, t_span, options)
    points = int(np.prod(batch.shape[: len(batch.shape) - summed]))
    return evaluate_batch(make_task(model, batch, options), batch, options, points)


def squares(formula):
    [found] = read_loss(MODEL, formula, ["d", "w"]).squares("t")
    return found


@pytest.mark.parametrize(
    "formula",
    [
        normal("d", "y", 0.2),
        normal(d, 2 * y, "sd"),
        normal(d, y, w),
        normal(d, 0, sd),
        normal(d, y, 0.1 * y + 0.2),
        normal(d, y, sp.sqrt(sd**2 + (c * y) ** 2)),
        normal(d, y, sp.exp(sd)),
        normal(d, y, 10**sd),
        normal(d, y, sd * w),
        normal(d, y, sp.Abs(y) * sd),
        normal(k, 0, 1),
        normal(d, y, sd) + normal(w, c * y, 1) + poisson(w, y),
        sp.Piecewise((normal(d, y, sd), w > 1), (lognormal(d, y, 1), True)),
        lognormal("d", "c * y", "sd"),
        lognormal(k, 1, 0.5),
        lognormal(d - kg.previous(d), y, sd),
        poisson(d, 100 * y + c),
        poisson(3, y),
        poisson("d", y - kg.previous(y)),
        poisson(d - kg.previous(d), y - kg.previous(y)),
        poisson(w - d, sp.exp(y)),
    ],
    ids=str,
)
def test_likelihoods_are_known_in_any_form(formula):
    assert squares(formula).likelihood


@pytest.mark.parametrize(
    "formula",
    [
        "(y - d)**2",
        (y - d) ** 2 / 2 / sd**2 + sp.log(sd),
        2 * normal(d, y, sd),
        w * normal(d, y, sd),
        2 * poisson(d, y),
        normal(d, y, sd) + k**2,
        normal(d, y, sd) + k,
        normal(d, y, sd) + sp.log(k),
        poisson(d, y) + y,
        abs(y - d),
        -y,
    ],
    ids=str,
)
def test_other_formulas_are_no_likelihoods(formula):
    assert not squares(formula).likelihood


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        (w * (y - d) ** 2, 6),
        (y**2 - 2 * y * d + d**2, 2),
        (-((y - d) ** 2), 0),
        (w * normal(d, y, sd), 3 / 0.09),
        (lognormal(d, y, sd), 1 / 0.45**2),
        (poisson(d, y), 1 / 1.5),
        (abs(y - d), 2),
        (sp.log(1 + (y - d) ** 2), 2 / 1.25),
        (sp.Piecewise(((y - d) ** 2, abs(y - d) < 0.1), (0.2 * abs(y - d) - 0.01, True)), 0.4),
        (-d * sp.log(y / 2) - (w - d) * sp.log(1 - y / 2), 2 / 1.5**2 + 1 / 0.5**2),
        (sp.sin(y * d), 0),
    ],
    ids=str,
)
def test_the_curvature_by_the_state(formula, expected):
    found = [(float(s.weight.subs(POINT)), float(s.root.diff(y).subs(POINT))) for s in squares(formula).found]
    assert sum(max(weight, 0) * slope**2 for weight, slope in found) == pytest.approx(expected)


@pytest.mark.parametrize(("dtype", "rtol"), [("float64", 1e-9), ("float32", 1e-5)])
def test_the_kernel_sums_the_matrix(target, dtype, rtol):
    """With estimated noise, counts of increments, missing data, and a square of negative weight."""
    if target == "metal" and dtype == "float64":
        pytest.skip("Metal has no float64")
    seen, counts, rates = measured(), np.arange(21.0) % 3, np.linspace(0.2, 0.6, 19)
    seen[[3, 7]], counts[0] = np.nan, np.nan
    options = {
        "loss": [normal("seen", y, sd), poisson("counts", kg.previous(y) - y), -((y - 1) ** 2)],
        "data": {"seen": seen, "counts": counts},
        "sensitivities": [k, c, y, sd],
        "params": {k: rates},
        "saveat": TIMES,
    }
    found = evaluate(MODEL, SPAN, read_options(options | {"target": target, "dtype": dtype, "rtol": rtol}))
    for rate, matrix in zip(rates, found.matrix, strict=True):
        slopes, z = jacobian(rate, 0.4, 2), (curve(rate) - seen) / 0.05
        rows = [
            np.column_stack([slopes, -z])[~np.isnan(seen)] / 0.05,
            np.tile([0, 0, 0, 1 / 0.05], (19, 1)),
            np.column_stack([np.diff(slopes, axis=0), np.zeros(20)])
            / np.sqrt(-np.diff(curve(rate)))[:, None],
        ]
        expected = sum(each.T @ each for each in rows)
        sizes = np.sqrt(np.outer(np.diag(expected), np.diag(expected)))
        np.testing.assert_allclose(matrix / sizes, expected / sizes, atol=100 * rtol, rtol=0)
