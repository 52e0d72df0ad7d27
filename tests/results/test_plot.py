"""Each kind of solution gets the picture that suits it, drawn from its own numbers."""

import io

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import kerngen as kg
from tests import scaling
from tests.decay import DECAY
from tests.results.test_endings import ENDINGS, walk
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


def legend_of(owner):
    legend = owner.legends[0] if isinstance(owner, Figure) else owner.get_legend()
    return {t.get_text(): handle for t, handle in zip(legend.texts, legend.legend_handles, strict=True)}


def test_given_axes_keep_their_data_and_no_figure_is_made():
    figure = Figure()
    ax = figure.subfigures(1, 2)[0].subplots()
    ax.semilogx([1, 2], [0.5, 0.3], "o", label="measured")
    assert solve(a=[-1, -2]).plot(ax=ax) is figure
    assert_allclose(ax.lines[1].get_xydata(), [[-2, 1 / 3], [-1, 0.5]], rtol=1e-5)
    assert to_hex(ax.lines[0].get_color()) != to_hex(ax.lines[1].get_color())
    assert (list(legend_of(ax)), ax.get_xscale(), figure.get_suptitle()) == (["measured"], "log", "")
    assert plt.get_fignums() == []


def test_values_share_one_axes_or_have_one_each():
    sol, ax = kg.solve(DECAY, (0, 1), saveat=5), Figure().subplots()
    sol.plot(ax=ax)
    assert list(legend_of(ax)) == ["x", "y", "twice"]
    assert len({line.get_color() for line in ax.lines}) == 3
    assert_allclose(lines(ax)["twice"][:, 1], 4 * np.exp(-sol.t), rtol=1e-5)
    axes = Figure().subplots(2, 1, squeeze=False)
    sol.plot("y", "x", ax=axes)
    assert [ax.get_ylabel() for ax in axes.flat] == ["y", "x"]
    sol.plot(phase=("y", "x"), ax=(ax := Figure().subplots()))
    assert_allclose(ax.lines[0].get_xydata().T, [sol.t, 2 * np.exp(-sol.t)], rtol=1e-5)


def test_axes_that_do_not_fit_are_refused_and_left_empty():
    figure = Figure()
    axes = figure.subplots(3)
    for ax, cause in [
        (axes, "3 Axes for 2 panel"),
        (axes[0], "cannot share"),
        (figure, "must be"),
        ([], "must be"),
    ]:
        with pytest.raises(kg.InputError, match=cause):
            walk().plot("x", "third", ax=ax)
    assert not any(ax.has_data() for ax in axes)


def test_endings_over_two_swept_inputs_are_a_map_with_a_legend():
    speeds = np.array([4, -1, 0, 0.25])
    sol = walk({"speed": speeds[:, None], "period": [0.5, 1, 1.5, 3]})
    ax = draw(sol, "ended_by")
    names = {to_hex(handle.get_color()): name for name, handle in legend_of(ax.figure).items()}
    [mesh] = ax.collections
    cells = [[names[to_hex(colour)] for colour in row] for row in mesh.to_rgba(mesh.get_array().T)]
    assert_array_equal(cells, np.where(ENDINGS == "", "no terminal event", ENDINGS)[:4])
    assert (ax.get_xlabel(), ax.get_ylabel(), len(ax.figure.axes)) == ("speed", "period", 1)


def test_endings_along_a_sweep_in_a_table_and_in_any_other_batch():
    ax = draw(walk({"speed": [-1, 4, 0, 5]}), "ended_by")
    rows = {
        label.get_text(): line.get_xdata().tolist()
        for label, line in zip(ax.get_yticklabels(), ax.lines, strict=True)
    }
    assert rows == {"no terminal event": [0], "right": [4, 5], "left": [-1]}
    ax = draw(
        walk({"speed": [-1, 4, 0], "period": [3, 2, 1], "drift": [[0, 0], [0, 0], [np.nan, 0]]}), "ended_by"
    )
    assert list(legend_of(ax.figure)) == ["right", "left", "failed"]
    assert ax.collections[0].get_array().tolist() == [1, 0, 2]
    ax = draw(walk({"speed": [[-1, 4], [5, np.nan]]}), "ended_by")
    assert [bar.get_height() for bar in ax.patches] == [2, 1, 1]
    assert [label.get_text() for label in ax.get_xticklabels()] == ["right", "left", "failed"]


def test_endings_of_samples_are_shares():
    walls = [
        kg.Event(when=x > 1, terminal=True, name="_up"),
        kg.Event(when=x < -1, terminal=True, name="$down^$"),
    ]
    model = kg.Model({x: a}, initial={x: 0}, params={a: 0}, noise={x: 1}, events=walls)
    sol = kg.solve(model, (0, 30), params={a: [0.5, 0]}, dt=0.01, samples=400, seed=1, save=[])
    assert_array_equal(lines(draw(sol))["up"][:, 1], (sol.ended_by == "_up").mean(axis=-1)[::-1])


@pytest.mark.parametrize("name", ["third", "third_count"])
def test_event_counts_are_drawn_like_summaries(name):
    ax = draw(walk({"period": [2, 3, 4, 8]}), name)
    assert ax.get_ylabel() == "third_count" and ax.lines[0].get_ydata().tolist() == [3, 2, 1, 0]
    bars = draw(walk({"period": [[2, 3], [3, np.nan]]}), name).patches
    assert [(bar.get_center()[0], bar.get_height()) for bar in bars] == [(2, 2), (3, 1)]
    with pytest.raises(kg.InputError, match="Cannot plot 'ended_by'"):
        scaling.solve(reduce="moments").plot("ended_by")
