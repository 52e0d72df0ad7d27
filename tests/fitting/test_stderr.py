"""Standard errors: their closed forms, their coverage, and the estimates that have none."""

import numpy as np
import pytest
from scipy.stats import norm, t

import kerngen as kg
from tests.fitting.decay import (
    BOUNDS,
    MODEL,
    SPAN,
    TIMES,
    c,
    curve,
    fit,
    jacobian,
    k,
    measured,
    sd,
    values,
    y,
)

WITH_NOISE = BOUNDS | {"sd": (1e-3, 1)}
TRUTH, FITS = np.array([0.5, 0.4, 2]), 4000
GUESS = {k: 1, c: 0.5, y: 1}


@pytest.mark.parametrize("differentiation", ["forward", "reverse"])
def test_they_are_those_of_the_fisher_information(differentiation):
    found = fit(estimate=WITH_NOISE, differentiation=differentiation)
    *best, spread = values(found.best)
    assert spread == pytest.approx(np.sqrt(np.mean((curve(*best) - measured()) ** 2)), rel=1e-4)
    slopes = jacobian(*best)
    expected = [*np.sqrt(np.diag(np.linalg.inv(slopes.T @ slopes))), 1 / np.sqrt(2 * len(TIMES))]
    np.testing.assert_allclose(values(found.stderr), spread * np.array(expected), rtol=1e-4)


def assert_covers(found, truth, widths):
    """`widths` are those of the intervals for 68% and 95%, in standard errors."""
    distances = abs(values(found.best) - truth) / values(found.stderr)
    for rate, width in zip((0.68, 0.95), widths, strict=True):
        np.testing.assert_allclose(
            (distances < width).mean(0), rate, atol=4 * np.sqrt(rate * (1 - rate) / FITS)
        )


NORMAL_WIDTHS = norm.ppf([0.84, 0.975])


def test_intervals_cover_with_known_noise():
    assert_covers(fit(measured((FITS,)), each=True, starts=GUESS), TRUTH, NORMAL_WIDTHS)


def test_intervals_cover_with_estimated_noise():
    """With 21 data they are Student's, and the likelihood's sd is too small by a known factor."""
    found = fit(measured((FITS,)), estimate=WITH_NOISE, each=True, starts=GUESS | {sd: 0.3})
    distances = (abs(values(found.best)[:, :3] - TRUTH) / values(found.stderr)[:, :3]) * np.sqrt(18 / 21)
    np.testing.assert_allclose((distances < t.ppf(0.975, 18)).mean(0), 0.95, atol=0.014)


def test_intervals_cover_with_counts():
    counts = np.random.default_rng(1).poisson(200 * curve(), (FITS, len(TIMES)))
    found = fit(counts, loss=kg.loss.poisson("seen", 200 * y), each=True, starts=GUESS)
    assert_covers(found, TRUTH, NORMAL_WIDTHS)


@pytest.mark.parametrize("kind", ["lognormal", "proportional"])
def test_intervals_cover_with_noise_that_follows_the_mean(kind):
    times = np.linspace(0, 8, 400)
    noise = np.random.default_rng(2).normal(0, 0.2, (FITS, len(times)))
    loss, factors = {
        "lognormal": (kg.loss.lognormal("seen", y, sd), np.exp(noise)),
        "proportional": (kg.loss.normal("seen", y, sd * y), 1 + noise),
    }[kind]
    options = {"saveat": times, "estimate": WITH_NOISE, "starts": GUESS | {sd: 0.5}, "each": True}
    found = fit(curve(t=times) * factors, loss=loss, **options)
    assert_covers(found, [*TRUTH, 0.2], NORMAL_WIDTHS)
    line, _ = found.plot().axes[1].lines
    np.testing.assert_allclose(
        line.get_ydata(), curve(*values(found.best)[0, :3], line.get_xdata()), rtol=1e-5
    )


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_estimates_that_the_data_do_not_determine_are_named(dtype):
    model = MODEL.extend(params={"gain": 1.0, "unused": 1.0})
    estimate = BOUNDS | {"gain": (0.5, 2), "unused": (0, 1)}
    options = {"data": {"seen": measured()}, "saveat": TIMES, "seed": 0, "starts": 8, "dtype": dtype}
    with pytest.warns(kg.KerngenWarning) as caught:
        found = kg.fit(
            model, SPAN, loss=kg.loss.normal("seen", "gain * y", 0.05), estimate=estimate, **options
        )
    unread, flat = (str(warning.message) for warning in caught)
    assert "No term of the loss depends on 'unused' " in unread and "determine 'c', 'y', 'gain':" in flat
    assert list(np.isnan(values(found.stderr))) == [False, True, True, True, True]
    assert found.stderr[k] == pytest.approx(fit().stderr[k], rel=1e-3)
    assert found.loss == pytest.approx(fit().loss, rel=1e-4)


def test_an_unread_estimate_is_named_in_reverse_mode_too():
    with pytest.warns(kg.KerngenWarning, match="No term of the loss depends on 'sd' "):
        fit(loss="(y - seen)**2", estimate=WITH_NOISE, differentiation="reverse")


def test_a_member_with_too_few_data_is_counted():
    seen = measured((3,))
    seen[1, 2:] = np.nan
    with pytest.warns(kg.KerngenWarning, match="determine 'k', 'c'.* 1 of the 3 members"):
        found = fit(seen, each=True)
    assert list(np.isnan(found.stderr[k])) == [False, True, False]
    assert found.stderr[y][1] == pytest.approx(0.05, rel=1e-3)
