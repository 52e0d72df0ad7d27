"""reduce="moments"."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import sympy as sp

import kerngen as kg
from tests.scaling import a, assert_same_bits, solve, x

FEW = {"params": {"a": [0.1, 1.0]}, "dt": 1 / 4}
# A path fails once it is negative.
ROOT_DRIFT = kg.Model({x: sp.sqrt(x) / 100}, initial={x: 1}, params={a: 1}, noise={x: a})


def drift(**options):
    return kg.solve(ROOT_DRIFT, (0, 1), **({"dt": 1 / 4, "seed": 3, "target": "cpu"} | options))


@pytest.mark.parametrize("samples", [2, 37, 4096, 10_000])
def test_moments_are_those_of_the_paths(samples):
    paths, reduced = solve(samples=samples, **FEW), solve(samples=samples, reduce="moments", **FEW)
    assert (reduced.shape, reduced.names, reduced.n.tolist()) == ((2,), ("x",), [samples] * 2)
    np.testing.assert_array_equal(reduced.t, paths.t)
    for name in ("x", "top"):
        exact = paths[name].astype(np.longdouble)
        np.testing.assert_allclose(reduced.mean[name], exact.mean(axis=1), rtol=1e-14)
        np.testing.assert_allclose(reduced.var[name], exact.var(axis=1, ddof=1), rtol=1e-13)


def test_the_bits_do_not_depend_on_how_the_work_is_cut():
    options = {"samples": 70_001, "reduce": "moments", **FEW}
    plain = solve(**options)
    with ThreadPoolExecutor(3) as executor:
        for way in ({"chunk": 1}, {"chunk": 9000, "threads": 1}, {"chunk": 70_001}, {"executor": executor}):
            assert_same_bits(solve(**options, **way), plain)


def test_failed_samples_are_left_out():
    options = {"params": {"a": [0.01, 1, np.nan, 1]}, "initial": {"x": [1, 1, 1, 1e-9]}, "samples": 9000}
    paths = drift(on_failure="ignore", **options)
    failed = np.count_nonzero(~paths.ok)
    with pytest.warns(kg.KerngenWarning, match=f"{failed:,} of 36,000 .* the moments leave them out"):
        reduced = drift(reduce="moments", **options)
    assert reduced.n.tolist() == paths.ok.sum(axis=1).tolist()
    assert reduced.n[0] == 9000 > reduced.n[1] > reduced.n[3] > reduced.n[2] == 0
    for member in (0, 1, 3):
        kept = paths["x"][member][paths.ok[member]]
        assert reduced.mean["x"][member] == pytest.approx(kept.mean(), rel=1e-14)
        assert reduced.var["x"][member] == pytest.approx(kept.var(ddof=1), rel=1e-13)
    assert np.isnan([reduced.mean["x"][2], reduced.var["x"][2]]).all()
    assert_same_bits(drift(reduce="moments", on_failure="ignore", chunk=1, **options), reduced)


def test_a_small_spread_on_a_large_mean_keeps_its_digits():
    options = {"initial": {"x": 1e9}, "samples": 50_000}
    exact = drift(**options)["x"] - 1e9
    assert drift(reduce="moments", **options).var["x"] == pytest.approx(exact.var(ddof=1), rel=1e-8)


def test_one_sample_has_no_variance_and_equal_samples_have_none_to_rounding():
    assert np.isnan(drift(samples=1, reduce="moments", params={"a": 0.1}).var["x"])
    options = {"samples": 10_000, "params": {"a": 0}, "initial": {"x": 0.1}}
    reduced = drift(reduce="moments", **options)
    assert (reduced.var["x"], reduced.mean["x"]) == (0, drift(**options)["x"][0])


def test_many_paths_take_little_memory_and_match_the_closed_form():
    model = kg.Model({x: 0}, initial={x: 1}, noise={x: 2})
    options = {"dt": 1, "dtype": "float32", "seed": 1, "reduce": "moments", "target": "cpu", "threads": 2}
    kg.solve(model, (0, 1), samples=2, **options)
    samples = 2 * 10**7
    tracemalloc.start()
    try:
        reduced = kg.solve(model, (0, 1), samples=samples, **options)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 30e6
    assert (reduced.n, reduced.mean["x"].dtype) == (samples, np.float64)
    assert reduced.mean["x"] == pytest.approx(1, abs=4 * 2 / samples**0.5)
    assert reduced.var["x"] == pytest.approx(4, abs=4 * 4 * (2 / samples) ** 0.5)
    assert_same_bits(kg.solve(model, (0, 1), samples=samples, chunk=10**6, **options), reduced)


def test_moments_are_saved_and_tabulated(tmp_path):
    reduced = solve(reduce="moments")
    reduced.save(tmp_path / "moments.npz")
    opened = kg.open(tmp_path / "moments.npz")
    np.testing.assert_array_equal(opened.var["top"], reduced.var["top"])
    np.testing.assert_array_equal(opened.n, np.full((3, 5), 37))
    assert (opened.names, opened.seed) == (("x",), 7)
    pytest.importorskip("pandas")
    np.testing.assert_array_equal(opened.to_dataframe()["mean_x"], reduced.mean["x"].ravel())


def test_misuse_is_refused():
    with pytest.raises(kg.InputError, match="must be 'moments'"):
        solve(reduce="mean")
    with pytest.raises(kg.InputError, match="pass samples="):
        solve(reduce="moments", samples=None)
    with pytest.raises(kg.InputError, match="does not keep sensitivities"):
        solve(reduce="moments", sensitivities=["a"])
    with pytest.raises(kg.InputError, match="no moments"):
        solve().mean["x"]
    reduced = solve(reduce="moments")
    for read in (lambda: reduced["x"], lambda: reduced.ok, lambda: reduced.y, lambda: reduced.final):
        with pytest.raises(kg.InputError, match=r"use sol\.mean"):
            read()


def test_a_variance_that_overflows_is_infinite():
    model = kg.Model({"x": 0}, initial={"x": 0}, noise={"x": 1e290})
    sol = kg.solve(model, (0, 1), dt=1, samples=10_000, seed=1, reduce="moments")
    assert sol.var["x"] == np.inf
