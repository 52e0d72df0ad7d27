"""Stochastic equations. Every test is seeded, and margins are five standard errors."""

import ctypes

import numpy as np
import pytest
import sympy as sp
from scipy import stats

import kerngen as kg
from kerngen.emit.source import Lanes
from kerngen.runtime import compiler
from kerngen.runtime.loader import load_library
from kerngen.targets.dialects import dialect_for
from tests.kernels import code_of

t, x, y, w, s, a = sp.symbols("t x y w s a")
WIENER = kg.Model({x: 0, y: 0}, initial={x: 0, y: 0}, noise={x: 1, y: 1})
# With the Wiener process itself as a state, x = exp((a - s^2/2) t + s w) is known path by path.
GEOMETRIC = kg.Model(
    {x: a * x, w: 0}, initial={x: 1, w: 0}, params={a: 1, s: 0.5}, noise={x: [s * x], w: [1]}
)
# Likewise x = (1 + t) (1 + w + sin t).
ADDITIVE = kg.Model(
    {x: x / (1 + t) + (1 + t) * sp.cos(t), w: 0}, initial={x: 1, w: 0}, noise={x: [1 + t], w: [1]}
)


def assert_mean(samples, expected):
    assert abs(samples.mean() - expected) < 5 * samples.std() / np.sqrt(samples.size)


def philox(counter, key):
    """Written from the paper, to check the kernel's streams against."""
    (a, b, c, d), (low, high) = counter, key
    for _ in range(10):
        first, second = a * 0xD2511F53, c * 0xCD9E8D57
        a, b, c, d = second >> 32 ^ b ^ low, second % 2**32, first >> 32 ^ d ^ high, first % 2**32
        low, high = (low + 0x9E3779B9) % 2**32, (high + 0xBB67AE85) % 2**32
    return [a, b, c, d]


# The known-answer vectors that its authors publish with Random123.
@pytest.mark.parametrize(
    "words",
    [
        "00000000 00000000 00000000 00000000 00000000 00000000 6627e8d5 e169c58d bc57ac4c 9b00dbd8",
        "ffffffff ffffffff ffffffff ffffffff ffffffff ffffffff 408f276d 41c83b0e a20bc7c6 6d5451fd",
        "243f6a88 85a308d3 13198a2e 03707344 a4093822 299f31d0 d16cfe09 94fdcceb 5001e420 24126ea1",
    ],
)
def test_philox_known_answers(words):
    numbers = [int(word, 16) for word in words.split()]
    assert philox(numbers[:4], numbers[4:6]) == numbers[6:]
    counter = (ctypes.c_uint * 6)(*numbers[:6])
    emitted("void entry(unsigned *c) { philox(c, c[4], c[5]); }")(counter)
    assert counter[:4] == numbers[6:]


def emitted(function):
    """A C function that calls the emitted float32 kernel's own."""
    linker = code_of(WIENER, {"dt": 1, "dtype": "float32"}).linker(dialect_for("cpu", "float32"), Lanes())
    linker.define("probe", lambda: f'#pragma GCC visibility push(default)\nextern "C" {function}')
    return load_library(compiler.build_library(linker.link("", ["probe"], ""), "generic")).entry


def test_float32_normals_reach_the_tail_and_never_take_log_0():
    radius = emitted("void entry(unsigned u, float *n) { word w[4] = {u, 0x80000000u}; box_muller(w, n); }")
    for word in (0, 1, 1000, 2**31, 2**32 - 1):
        normals = (ctypes.c_float * 4)()
        radius(ctypes.c_uint(word), normals)
        np.testing.assert_allclose(
            normals[0], np.sqrt(-2 * np.log((word + 0.5) / 2**32)), rtol=1e-6, atol=2e-5
        )


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_streams_are_as_documented(dtype):
    seed = 0x123456789ABCDEF0
    sol = kg.solve(WIENER, (0, [8, 8, 8]), dt=1, saveat=9, samples=5, seed=seed, dtype=dtype, chunk=4)
    for member, sample, process, block in np.ndindex(3, 5, 2, 2):
        u = (np.array(philox([block, process, sample, member], [seed % 2**32, seed >> 32])) + 0.5) / 2**32
        normals = np.sqrt(-2 * np.log(u[::2])) * np.exp(2j * np.pi * (u[1::2] - 0.5))
        found = np.diff(sol.y[member, sample, :, process])[4 * block : 4 * block + 4]
        np.testing.assert_allclose(found, normals.view(float), atol=1e-13 if dtype == "float64" else 1e-5)


def test_increments_are_normal_and_uncorrelated():
    count = 100_000
    sol = kg.solve(WIENER, (0, 8), dt=1, saveat=9, samples=count, seed=[7, 8, 7], dtype="float32")
    np.testing.assert_array_equal(sol.y[0], sol.y[2])
    steps = np.diff(sol.y[:2], axis=2).astype(float)
    assert stats.kstest(steps[0, :, :, 0].ravel(), "norm").pvalue > 1e-4
    assert_mean(abs(steps) > 4, 2 * stats.norm.sf(4))
    # Across seeds, steps and processes, and with the next path.
    columns = np.moveaxis(steps, 1, -1).reshape(-1, count)
    correlations = np.corrcoef(np.r_[columns, np.roll(columns, 1, axis=1)]) - np.eye(64)
    assert abs(correlations).max() < 5 / np.sqrt(count)


def test_a_fresh_seed_is_reported_and_repeats_the_run():
    one, other = (kg.solve(WIENER, (0, 8), dt=1, saveat=9, samples=3) for _ in range(2))
    assert one.seed != other.seed
    np.testing.assert_array_equal(
        kg.solve(WIENER, (0, 8), dt=1, saveat=9, samples=9, seed=one.seed).y[:3], one.y
    )


@pytest.mark.parametrize(("method", "order"), [("em", 0.5), ("siea", 1), ("sriw1", 1.5), ("sra1", 2)])
def test_strong_orders(method, order):
    def error(dt):
        model, params = (ADDITIVE, {}) if method == "sra1" else (GEOMETRIC, {a: 0.1, s: 1})
        sol = kg.solve(model, (0, 1), params=params, method=method, dt=dt, samples=20_000, seed=1)
        exact = 2 * (1 + sol["w"] + np.sin(1)) if method == "sra1" else np.exp(-0.4 + sol["w"])
        return abs(sol["x"] - exact).mean()

    assert abs(np.log2(error(1 / 32) / error(1 / 128)) / 2 - order) < 0.12


@pytest.mark.parametrize(("method", "order"), [("em", 1), ("siea", 2), ("sriw1", 2), ("sra1", 2)])
def test_weak_orders(method, order):
    model = kg.Model({x: -x}, initial={x: 10}, noise={x: 1})

    def error(dt):
        square = kg.solve(model, (0, 1), method=method, dt=dt, samples=4_000_000, seed=2)["x"] ** 2
        bias = abs(square.mean() - (100 * np.exp(-2) + (1 - np.exp(-2)) / 2))
        assert bias > 20 * square.std() / 2000
        return bias

    assert abs(np.log2(error(1 / 4) / error(1 / 8)) - order) < 0.3


def test_stratonovich_and_general_noise():
    noise = {x: [x / 2, x / 3], w: [1, 0], y: [0, 1]}
    model = kg.Model({x: 0, w: 0, y: 0}, initial={x: 1, w: 0, y: 0}, noise=noise, calculus="stratonovich")
    for span in ((0, 1), (1, 0)):  # The ordinary chain rule holds either way.
        sol = kg.solve(model, span, dt=1e-4, samples=500, seed=3)
        np.testing.assert_allclose(
            sol["x"], np.exp(sol["w"] / 2 + sol["y"] / 3), rtol=5 * 0.36 * np.sqrt(1e-4 / 2)
        )
    for method, message in (
        ("sriw1", "several Wiener processes. Use em"),
        ("sra1", "additive noise"),
        ("tsit5", "noise"),
    ):
        with pytest.raises(kg.InputError, match=message):
            kg.solve(model, (0, 1), dt=0.1, method=method)


@pytest.mark.parametrize("method", ["em", "sriw1"])
def test_split_steps_keep_the_law_and_the_path(method):
    events = [kg.Event(at=[0.2, 0.3, 0.9, 2.25], set={y: y + 1}, name="dose", log=4)]
    model = kg.Model({x: 0, y: 0}, initial={x: 0, y: 0}, noise={x: 1, y: 1}, events=events)
    options = {"dt": 1, "samples": 100_000, "seed": 4, "saveat": [0, 1, 2, 2.5]}
    sol, plain = kg.solve(model, (0, 2.5), method=method, **options), kg.solve(WIENER, (0, 2.5), **options)
    np.testing.assert_allclose(sol.y, plain.y + np.array([[0, 0], [0, 3], [0, 3], [0, 4]]), atol=1e-12)
    path = np.c_[sol.events["dose"]["x"], sol["x"]][:, [4, 0, 1, 2, 5, 6, 3, 7]]
    parts = np.diff(path) / np.sqrt(np.diff([0, 0.2, 0.3, 0.9, 1, 2, 2.25, 2.5]))
    assert abs(np.cov(parts.T) - np.eye(7)).max() < 5 * np.sqrt(2 / 100_000)


def test_events_tables_and_summaries_see_the_ends_of_steps():
    drift = kg.Table([0, 1], [0, 1], "previous")
    model = kg.Model(
        {x: drift(t)}, initial={x: 0}, noise={x: 1}, events=[kg.Event(when=x > 1, terminal=True)]
    )
    options = {"dt": 0.125, "samples": 500, "seed": 5, "saveat": 17}
    sol = kg.solve(
        model, (0, 2), summaries={"top": kg.summary.max(x), "area": kg.summary.integral(x)}, **options
    )
    free = kg.solve(WIENER, (0, 2), **options)["x"] + np.maximum(sol.t - 1, 0)
    ended = np.cumsum(free > 1, axis=1) - (free > 1) > 0
    path = np.where(ended, np.nan, free)
    np.testing.assert_allclose(sol["x"], path, atol=1e-12)
    np.testing.assert_array_equal(sol.status == kg.Status.TERMINATED, (free > 1).any(axis=1))
    np.testing.assert_allclose(sol["top"], np.nanmax(path, axis=1), atol=1e-12)
    np.testing.assert_allclose(sol["area"], np.nansum(path[:, 1:] + path[:, :-1], axis=1) / 16, atol=1e-12)


def test_a_path_that_leaves_a_square_root_fails_alone():
    with pytest.warns(kg.KerngenWarning, match="NOT_FINITE"):
        sol = kg.solve(
            kg.Model({x: 0}, initial={x: 1}, noise={x: sp.sqrt(x)}), (0, 1), dt=0.01, samples=500, seed=6
        )
    assert 300 < sol.ok.sum() < 490
    assert (sol.final["x"][~sol.ok] < 0).all() and np.isnan(sol["x"][~sol.ok]).all()


def test_bad_noise_is_refused():
    with pytest.raises(kg.InputError, match="pass dt"):
        kg.solve(WIENER, (0, 1))
    with pytest.raises(kg.InputError, match="has no noise"):
        kg.solve(kg.Model({x: 0}, initial={x: 0}), (0, 1), samples=3)
    with pytest.raises(kg.ModelError, match="x: 2, y: 1"):
        kg.Model({x: 0, y: 0}, noise={x: [1, 2], y: [1]})
    with pytest.raises(kg.ModelError, match="'y' is an algebraic state"):
        kg.Model({x: 0}, algebraic={y: y - x}, noise={y: 1})
    with pytest.raises(kg.InputError, match="another process drives"):
        kg.solve(
            kg.Model({x: 0, y: 0}, noise={x: y, y: 1}, initial={x: 0, y: 0}), (0, 1), dt=0.1, method="siea"
        )


def test_paths_that_end_early_leave_the_others_as_they_were():
    barrier = kg.Event(when=x > 1, terminal=True)
    model = kg.Model({x: 0}, initial={x: 0}, noise={x: 1}, events=[barrier])
    options = {"dt": 0.01, "samples": 200, "seed": 1, "saveat": 101}
    free = kg.solve(kg.Model({x: 0}, initial={x: 0}, noise={x: 1}), (0, 1), **options)["x"]
    stopped = kg.solve(model, (0, 1), **options)
    crossed = (free > 1).any(axis=1)
    assert 40 < crossed.sum() < 90
    np.testing.assert_allclose(stopped.t_end, np.where(crossed, (free > 1).argmax(axis=1) / 100, 1))
    np.testing.assert_array_equal(stopped["x"][~crossed], free[~crossed])
