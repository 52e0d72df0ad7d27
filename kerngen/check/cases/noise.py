"""Noise streams, and each family of stochastic methods.

On a linear equation a scheme's step is a polynomial in the Wiener increments. So every path has an answer that
is exact to rounding, and no check is statistical.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import sympy as sp

import kerngen as kg
from kerngen.check.answer import Answer, compare
from kerngen.check.philox import normals
from kerngen.check.trial import Trial

x, w, a, b, kick_time = sp.symbols("x w a b kick_time")
_GEOMETRIC = kg.Model({x: a * x}, noise={x: b * x}, initial={x: 1}, params={a: None, b: None})
_ADDITIVE = kg.Model({x: a * x}, noise={x: b}, initial={x: 1}, params={a: None, b: None})
_WITH_WIENER = kg.Model(
    {x: a * x, w: 0},
    noise={x: b * x, w: 1},
    initial={x: 1, w: 0},
    params={a: None, b: None, kick_time: 2},
    events=[kg.Event(at=kick_time, set={w: w + 1})],
)
_SEED, _SAMPLES, _STEPS = 0x243F6A8885A308D3, 67, 16
_H, _A, _B = 1 / _STEPS, np.array([-1, 0.25, 0.5]), 0.5
_AH = _A[:, None, None] * _H
_OPTIONS: dict[str, Any] = {"params": {a: _A, b: _B}, "dt": _H, "samples": _SAMPLES, "seed": _SEED}
_TIMES = np.arange(1, _STEPS + 1) * _H
# The process that gives the time integral of process 0.
_INTEGRAL = 2**16


def _increments(process: int) -> Any:
    return np.sqrt(_H) * normals(_SEED, process, len(_A), _SAMPLES, _STEPS)


def _second_order(dw: Any) -> Any:
    """The factor of one step of the weak Taylor scheme of order 2, on geometric Brownian motion."""
    return 1 + _AH + _AH**2 / 2 + _B * dw * (1 + _AH) + _B**2 * (dw**2 - _H) / 2


def noise_streams(on: Trial) -> Iterator[Answer]:
    """The path on the grid is the generator's, also where an event splits a step."""
    options = _OPTIONS | {"params": {a: _A, b: _B, kick_time: 0.3}}
    sol = on.solve(_WITH_WIENER, (0, 1), saveat=_TIMES, method="em", **options)
    yield compare("w", sol["w"], _increments(1).cumsum(axis=-1) + (_TIMES > 0.3), on.rounding_limit(_STEPS))


def noise_em(on: Trial) -> Iterator[Answer]:
    sol = on.solve(_WITH_WIENER, (0, 1), saveat=_TIMES, method="em", **_OPTIONS)
    yield compare("x", sol["x"], (1 + _AH + _B * _increments(0)).cumprod(axis=-1), on.rounding_limit(_STEPS))


def noise_siea(on: Trial) -> Iterator[Answer]:
    sol = on.solve(_GEOMETRIC, (0, 1), method="siea", **_OPTIONS)
    yield compare("x", sol["x"], _second_order(_increments(0)).prod(axis=-1), on.rounding_limit(_STEPS))


def noise_sriw1(on: Trial) -> Iterator[Answer]:
    sol = on.solve(_GEOMETRIC, (0, 1), method="sriw1", **_OPTIONS)
    dw = _increments(0)
    triple = _B**2 * (_B + 1.25 * _AH / np.sqrt(_H)) * (dw**3 - 3 * _H * dw) / 6
    yield compare("x", sol["x"], (_second_order(dw) + triple).prod(axis=-1), on.rounding_limit(_STEPS))


def noise_sra1(on: Trial) -> Iterator[Answer]:
    sol = on.solve(_ADDITIVE, (0, 1), method="sra1", **_OPTIONS)
    dw, factor = _increments(0), 1 + _AH + _AH**2 / 2
    kicks = _B * (dw + _AH * (dw + _increments(_INTEGRAL) / np.sqrt(3)) / 2)
    expected = factor[..., 0] ** _STEPS + (kicks * factor ** np.arange(_STEPS)[::-1]).sum(axis=-1)
    yield compare("x", sol["x"], expected, on.rounding_limit(_STEPS))


def same_bits_noise(on: Trial) -> Iterator[Answer]:
    yield from on.same_bits(_GEOMETRIC, (0, 1), method="sriw1", **_OPTIONS)
