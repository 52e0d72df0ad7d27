"""A decay to a plateau, with its closed form. Most tests of fitting share its few kernels."""

import numpy as np
import sympy as sp

import kerngen as kg

y, k, c, sd = sp.symbols("y k c sd")
MODEL = kg.Model({y: k * (c - y)}, initial={y: 2}, params={k: 0.5, c: 0.4, sd: 0.05})
TIMES = np.linspace(0, 8, 21)
SPAN = (0, 8)
BOUNDS = {"k": (1e-2, 1e2), "c": (-5, 5), "y": (0, 10)}
NORMAL = kg.loss.normal("seen", y, sd)


def curve(k=0.5, c=0.4, y=2.0, t=TIMES):
    return c + (y - c) * np.exp(-k * t)


def jacobian(k, c, y, t=TIMES):
    return np.stack([-t * (y - c) * np.exp(-k * t), 1 - np.exp(-k * t), np.exp(-k * t)], axis=-1)


def measured(shape=(), seed=0):
    return curve() + np.random.default_rng(seed).normal(0, 0.05, (*shape, len(TIMES)))


def fit(seen=None, **changes):
    usual = {"loss": NORMAL, "saveat": TIMES, "estimate": BOUNDS, "starts": 8, "seed": 0, "t_span": SPAN}
    return kg.fit(MODEL, **usual | {"data": {"seen": measured() if seen is None else seen}} | changes)


def values(found):
    return np.stack(list(found.values()), axis=-1)
