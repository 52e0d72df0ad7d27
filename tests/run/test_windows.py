"""A Simulation's windows add up to one solve, wherever their seams lie and whatever the model has."""

import pickle

import numpy as np
import pytest

import kerngen as kg
from tests.kernel.test_combinations import DRAWS, draw
from tests.support import require

END = 2
# The draws' own events and switches lie at these, which are on every grid.
INSTANTS = (0.29, 0.43, 0.61, 0.83, 1.13, 1.2, 1.21, 1.51, 1.87)


def seams_of(chance, dt):
    """With windows that are empty, of one step, and at or a rounding beside an event."""
    step = dt or 0.01
    inside = chance.integers(1, round(END / step), 6) * step if dt else chance.uniform(0, END, 6)
    instants = chance.choice(INSTANTS, 4, replace=False)
    instants = np.round(instants / step) * step if chance.random() < 0.5 else instants
    return np.sort([0.0, *inside, inside[0], inside[1] - step * (inside[1] > step), *instants, END])


def windows_of(run, seams, times, chance):
    """Each save time goes to the first window that reaches it."""
    windows, done = [], 0
    for seam in seams:
        if chance.random() < 0.3:
            run = pickle.loads(pickle.dumps(run))
        if chance.random() < 0.3:
            run = run.take(np.arange(run.shape[-1]))
            run.y = np.array(run.y)
        if times is None:
            windows.append(run.advance(seam))
            continue
        reached = np.searchsorted(times, seam, "right")
        windows.append(run.advance(seam, [*times[done:reached], np.nan]))
        done = reached
    return run, windows


@pytest.mark.parametrize("seed", range(DRAWS))
def test_windows_equal_one_solve(seed):
    (model, options), chance = draw(seed), np.random.default_rng(seed)
    require(options["target"] in {device.target for device in kg.devices()}, options["target"])
    single, dt = options["dtype"] == "float32", options.get("dt")
    solver = kg.Solver(model, rtol=1e-6 if single else 1e-9, atol=1e-7 if single else 1e-10, **options)
    one = solver.solve((0, END))
    times = one.t if "saveat" in options else None
    seams = seams_of(chance, dt)
    run, windows = windows_of(solver.start(0), seams, times, chance)

    loose = 2e-3 if single else 2e-4 if options["method"] == "rosenbrock23" else 2e-5

    def same(found, expected, tolerance=0 if dt else loose):
        np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)

    def joined(read):
        if times is None:
            return read(windows[-1])
        axis = len(one.shape)
        return np.concatenate([np.delete(read(window), -1, axis) for window in windows], axis)

    np.testing.assert_array_equal(run.status, one.status)
    np.testing.assert_array_equal(windows[-1].ended_by, one.ended_by)
    same(windows[-1].t_end, one.t_end)
    same(run.y, np.stack(list(one.final.values()), -1))
    same(joined(lambda sol: sol.y), one.y)
    if "sensitivities" in options:
        same(joined(lambda sol: sol.grad("energy")), one.grad("energy"), 0 if dt else 3 * loose)
    if dt:
        same(sum(window.stats["accepted"] for window in windows), one.stats["accepted"])
    for name, log in one.events.items():
        np.testing.assert_array_equal(sum(window.events[name].count for window in windows), log.count)
        if log.t.shape[-1]:
            logged = np.concatenate([window.events[name].t for window in windows], -1)[..., None, :]
            gaps = np.fmin.reduce(np.abs(logged - log.t[..., None]), -1)
            same(gaps, 0 * log.t)
    alone = solver.start(0).take([3], axis=0)
    together = solver.start(0)
    for seam in seams:
        for each in (alone, together):
            each.advance(seam, None if times is None else [seam])
            each["v"] += 0.01 * (seam > 1)
    np.testing.assert_array_equal(alone.y[0], together.y[3])
    for kind, combine in {"max": np.fmax.reduce, "integral": np.nansum}.items():
        if kind in options["summaries"]:
            same(combine([window[kind] for window in windows], 0), one[kind], loose)
