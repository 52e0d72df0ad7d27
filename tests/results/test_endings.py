"""sol.ended_by and sol.params: in memory, in files, and in files of the first release."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_array_equal

import kerngen as kg
from kerngen.inputs.options import read_options
from kerngen.kernel.layout import Block
from kerngen.results.failures import Failures
from kerngen.results.outputs import Outputs
from kerngen.results.unpack import unpack
from kerngen.run.kernels import code_for
from tests import scaling
from tests.results.test_export import RATES, STORED, WHOLE

x, speed, period, wall = sp.symbols("x speed period wall")
drift = sp.IndexedBase("drift")
EVENTS = [
    kg.Event(at=0.125, set={wall: wall + 1}, name="widen", log=1),
    kg.Event(when=x > wall, terminal=True, name="right", log=1),
    kg.Event(when=x < -wall, terminal=True, name="left"),
    kg.Event(at=period, every=period, terminal=3, name="third"),
    kg.Event(at=4 * period - 1, terminal=True, name="curfew"),
]
# x = speed t, between walls at -2 and 2.
WALK = kg.Model(
    {x: speed + drift[0] + drift[1]},
    initial={x: 0},
    params={speed: 0, period: 3, wall: 1, drift: [0.5, -0.5]},
    events=EVENTS,
    name="walk",
)
GRID = {"speed": np.array([-1, 0, 0.25, 4, np.nan])[:, None], "period": np.array([0.5, 1, 1.5, 3])}
# With a period of 1, the third tick and the curfew fall together.
ENDINGS = np.array(
    [
        ["curfew", "left", "left", "left"],
        ["curfew", "third", "third", ""],
        ["curfew", "third", "third", ""],
        ["right", "right", "right", "right"],
        ["", "", "", ""],
    ]
)


def walk(params=GRID, **options):
    return kg.solve(WALK, (0, 7), params=params, on_failure="ignore", **{"saveat": 8} | options)


def as_first_release(sol):
    facts = {name: fact for name, fact in sol._contents.facts.items() if name != "terminal"}
    return kg.Solution(replace(sol._contents, facts=facts, params=None))


def test_each_trajectory_names_the_event_that_ended_it():
    sol = walk()
    assert_array_equal(sol.ended_by, ENDINGS, strict=True)
    assert sol.events["third"].count[1].tolist() == [2, 3, 3, 2]
    assert sol.events["curfew"].count[1].tolist() == [1, 1, 0, 0]
    assert sol.to_xarray()["ended_by"].sel(speed=-1, period=3) == "left"
    assert walk({"speed": 4}).ended_by.shape == () and walk({"speed": 4}).ended_by == "right"
    assert walk({"speed": []}).ended_by.shape == (0,)


def test_a_trajectory_that_fails_in_its_terminal_event_was_not_ended_by_it():
    stop = kg.Event(at=1, set={x: sp.sqrt(speed)}, terminal=True, name="stop")
    model = kg.Model({x: 1}, initial={x: 0}, params={speed: 1}, events=[stop])
    sol = kg.solve(model, (0, 2), params={speed: [1, -1]}, on_failure="ignore")
    assert sol.events["stop"].count.tolist() == [1, 1]
    assert sol.ended_by.tolist() == ["stop", ""]


def test_without_terminal_events_nothing_ends_and_moments_keep_only_the_parameters():
    sol = scaling.solve()
    assert_array_equal(sol.ended_by, np.full(sol.shape, ""))
    assert "ended_by" not in sol.to_xarray() and sol.params["a"].shape == (3, 5, 37)
    moments = scaling.solve(reduce="moments", initial={"x": np.ones(5)})
    assert list(moments.params) == ["a"]
    assert_array_equal(moments.params["a"], scaling.OPTIONS["params"]["a"], strict=True)
    with pytest.raises(kg.InputError, match="no single trajectories"):
        _ = moments.ended_by


def test_a_window_knows_what_ended_a_trajectory_before_it():
    layout = code_for(WALK, read_options({}).spec(WALK)).layout
    layout = replace(layout, blocks=(*layout.blocks, Block("fired_in_all", (len(EVENTS),), "counts")))
    outputs = Outputs.empty(layout, 2, 1)
    outputs.counts[:], outputs.counts[0] = 0, kg.Status.TERMINATED
    outputs.counts[layout.rows("fired_in_all")] = [[1, 1], [0, 0], [1, 0], [2, 3], [0, 0]]
    contents = replace(unpack(layout, (2,), 1, outputs, Failures(), {}), facts=walk()._contents.facts)
    assert kg.Solution(contents).ended_by.tolist() == ["left", "third"]


def assert_parameters(sol):
    assert list(sol.params) == ["speed", "period", "wall", "drift"]
    for name, values in GRID.items():
        assert_array_equal(sol.params[name], np.broadcast_to(values, (5, 4)), strict=True)
    # An event has since moved the wall.
    assert_array_equal(sol.params[wall], np.ones((5, 4)), strict=True)
    assert_array_equal(sol.params[drift], np.tile([0.5, -0.5], (5, 4, 1)), strict=True)


def test_every_parameter_has_the_batchs_shape():
    assert_parameters(walk())
    sol = walk({"speed": [[1], [2]], "drift": np.arange(6).reshape(3, 2)})
    assert_array_equal(sol.params["drift"], np.tile(np.arange(6.0).reshape(3, 2), (2, 1, 1)), strict=True)
    with pytest.raises(kg.InputError, match="Did you mean 'speed'"):
        sol.params["sped"]
    with pytest.raises(ValueError, match="read-only"):
        sol.params["speed"][0] = 0


def test_shared_values_are_the_solutions_own():
    given = {"speed": np.array(1.0), "drift": np.zeros(2)}
    sol = walk(given)
    for array in given.values():
        array += 5
    assert sol.params["speed"] == 1 and sol.params["drift"].tolist() == [0, 0]


@pytest.mark.parametrize("suffix", WHOLE)
def test_both_come_back_from_a_file(suffix, tmp_path):
    walk().save(path := tmp_path / f"out{suffix}")
    assert_array_equal(kg.open(path).ended_by, ENDINGS, strict=True)
    assert_parameters(kg.open(path))
    odd = np.resize([0.1, np.nan, -np.inf, 5e-324], 20_000)
    walk({"drift": odd}).save(path)
    assert_array_equal(kg.open(path).params["drift"], odd, strict=True)


def test_both_come_from_a_store_and_from_an_executor(tmp_path):
    with ThreadPoolExecutor(2) as executor:
        for sol in (walk(out=tmp_path / "run.zarr", chunk=3), walk(executor=executor, chunk=3)):
            assert_array_equal(sol.ended_by, ENDINGS, strict=True)
            assert_parameters(sol)


def test_a_file_of_the_first_release_gives_what_it_holds(tmp_path):
    kg.open(STORED / "version1.npz").save(tmp_path / "again.nc")
    for sol in map(kg.open, (STORED / "version1.npz", tmp_path / "again.nc")):
        assert sol.ended_by.tolist() == ["", "", ""]
        assert_array_equal(sol.params["a"], RATES)
        with pytest.raises(kg.InputError, match="only the parameters that vary"):
            sol.params["b"]


def test_without_a_record_an_ending_is_named_only_if_the_counts_and_logs_prove_it():
    # The one that ran to the end shows that two ticks end nothing.
    sol = as_first_release(walk({"speed": [0, 0.5, -0.5]}))
    assert sol.ended_by.tolist() == ["", "right", "left"] and sol.member([1, 2]).member(1).ended_by == "left"
    # The log shows that the wall moved earlier.
    assert as_first_release(walk({"speed": -1})).ended_by == "left"
    unknown = as_first_release(walk({"speed": -0.5}))
    with pytest.raises(kg.InputError, match="does not record which events are terminal"):
        _ = unknown.ended_by
    assert "ended_by" not in unknown.to_xarray() and "1 TERMINATED" in repr(unknown)
