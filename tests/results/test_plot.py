"""Each kind of solution gets the picture that suits it, drawn from its own numbers."""

import io

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kerngen as kg
from tests.results.test_export import GROWTH, a, x


@pytest.fixture(autouse=True)
def close_figures():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def solve(saveat=None, end=1, **params):
    """x = 1 / (1 - a t) for b = 0, so a > 1 fails."""
    return kg.solve(GROWTH, (0, end), params=params, saveat=saveat, on_failure="ignore")


def draw(sol, *names, **options):
    """The first panel, once the figure has been rendered."""
    figure = sol.plot(*names, **options)
    figure.savefig(io.BytesIO(), dpi=30)
    return figure.axes[0]


def lines(ax):
    return {line.get_label(): line.get_xydata() for line in ax.lines}


def test_a_few_trajectories_are_curves_and_a_failed_one_ends_in_a_cross():
    ax = draw(solve(21, a=[-1, 1.9]))
    t, values = lines(ax)["a = -1"].T
    assert_allclose(values, 1 / (1 + t), rtol=1e-5)
    assert_allclose(lines(ax)["failed"], [[0.5, 20]], rtol=1e-3)
    assert "1 failed" in ax.figure.get_suptitle()


@pytest.mark.parametrize("end", [1, np.linspace(1, 1.001, 101)])
def test_many_trajectories_are_bands(end):
    ax = draw(solve(51, end, a=np.linspace(-2, 0, 101)))
    t, median = lines(ax)["median"][:-1].T
    assert_allclose(median, 1 / (1 + t), rtol=1e-3)
    assert len(ax.collections) == 2


def test_one_swept_parameter_is_a_sorted_line():
    ax = draw(solve(a=[0.5, -1, 3, 0]))
    assert ax.get_xlabel() == "a"
    assert_allclose(ax.lines[0].get_xydata(), [[-1, 0.5], [0, 1], [0.5, 2], [3, np.nan]], rtol=1e-5)
    assert lines(ax)["failed"][:, 0].tolist() == [3]


def test_two_swept_parameters_are_a_heat_map():
    sol = solve(a=[[-1], [0], [3]], b=[0, 1])
    ax = draw(sol)
    values, failures = (mesh.get_array().filled(np.nan) for mesh in ax.collections)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("a", "b")
    assert_array_equal(values, sol["x"].T)
    assert_array_equal(failures == 1, [[False, False, True]] * 2)


def test_two_columns_of_a_table_are_coloured_points():
    points = draw(solve(a=[0, 0, -1], b=[1, 2, 0])).collections[0]
    assert_array_equal(points.get_offsets(), [[0, 1], [0, 2], [-1, 0]])
    assert_allclose(points.get_array(), [2, 3, 0.5], rtol=1e-5)


def test_samples_are_a_histogram_or_bands_along_a_sweep():
    model = kg.Model({x: -a * x}, initial={x: 1}, params={a: 1}, noise={x: 1})
    options = {"samples": 50, "dt": 0.25, "seed": 1, "dtype": "float32"}
    assert sum(bar.get_height() for bar in draw(kg.solve(model, (0, 1), **options)).patches) == 50
    sol = kg.solve(model, (0, 1), params={"a": [1, 2]}, **options)
    assert_allclose(lines(draw(sol))["median"][:, 1], np.median(sol["x"], axis=1), atol=1e-6)


def test_phase_portrait_with_names_that_look_like_tex():
    model = kg.Model({x: 1}, initial={x: 0}, observables={r"$\nonsense$": x**2})
    across, up = draw(kg.solve(model, (0, 1), saveat=9), phase=(x, r"$\nonsense$")).lines[0].get_xydata().T
    assert_allclose([across, up], [np.linspace(0, 1, 9), np.linspace(0, 1, 9) ** 2], atol=1e-12)


@pytest.mark.parametrize("saveat", [None, 3])
@pytest.mark.parametrize("rates", [np.nan, [np.nan] * 2, [np.nan] * 20])
def test_nothing_but_failures_still_draws(saveat, rates):
    assert f"{np.size(rates)} failed" in draw(solve(saveat, a=rates)).figure.get_suptitle()


def test_refusals():
    with pytest.raises(kg.InputError, match="Did you mean 'x'"):
        solve().plot("xx")
    with pytest.raises(kg.InputError, match="two names"):
        solve().plot(phase=["x"])
    with pytest.raises(kg.InputError, match="nothing to plot"):
        solve(a=[]).plot()
