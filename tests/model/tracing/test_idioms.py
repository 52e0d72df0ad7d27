"""Ways of writing a slope. Each traced formula has the values of the function that NumPy runs."""

import collections
import math

import numpy as np
import pytest
import sympy as sp
from scipy import fft, fftpack, integrate, linalg, ndimage, signal, sparse

import kerngen as kg

RANDOM = np.random.default_rng(3)
START = np.array([0.3, 0.9, 1.4, 0.6])
MATRIX = RANDOM.normal(size=(4, 4))
LINKS = (MATRIX > 0).astype(int)


def traced(f, start=START, **params):
    """The model, after a comparison of its formulas with the function."""
    model = kg.Model.from_function(f, start, params)
    values = {}
    for key, default in model.params.items():
        values |= {key[k] if k else key: value for k, value in np.ndenumerate(np.array(default, float))}
    for t, y in ((0.25, start), (1.5, start[::-1] * 1.1)):
        point = {**values, model.time: t, **dict(zip(model.states, y, strict=True))}
        point = {key: sp.sympify(value) for key, value in point.items()}
        found = [complex(slope.xreplace(point).doit()) for slope in model.rhs.values()]
        np.testing.assert_allclose(found, f(t, y.copy(), *params.values()), rtol=1e-12, atol=1e-13)
    return model


def fills_a_list(t, y, n):
    slopes = [0.0] * n
    slopes[1] = -y[0]
    return slopes


@pytest.mark.parametrize(
    ("f", "n"),
    [
        (fills_a_list, 4),
        (lambda t, y, n: (n - 1) * [y[0], t], 3),
        (lambda t, y, n: y * np.ones(1 << n), 2),
        (lambda t, y, n: y * (n & 2), 6),
        (lambda t, y, n: y * {1: 0.5, 2: 3}[n], 2),
        (lambda t, y, n: y * math.comb(4, n) / math.factorial(n), 3),
        (lambda t, y, n: [n[1] * y[i] for i in range(n[0])], (4, 0.5)),
        (lambda t, y, n: [w * (y[j] - y[i]) for i, j, w in 2 * n], [(0, 1, 0.5), (3, 2, 0.7)]),
        (lambda t, y, n: [y[np.nonzero(row)[0]].sum() for row in n], LINKS),
        (lambda t, y, n: [sum(y[j] for j in range(4) if n[i, j] == 1) for i in range(4)], LINKS),
    ],
)
def test_ints_that_give_the_structure_are_constants(f, n):
    assert not traced(f, n=n).params


@pytest.mark.parametrize(
    ("f", "k"),
    [
        (lambda t, y, k: np.exp(k) * np.array([1, 2, 3, 4]), 2),
        (lambda t, y, k: k[0] * y + k[1], (4, 0.5)),
        (lambda t, y, k: y * (~k | (y > 1)), np.array([True, False, True, False])),
        (lambda t, y, k: y * [k, 2][int(t > 1)], 3),
        (lambda t, y, k: k * ((y > 0.5).astype(int) & ((y < 1) * (t > 1))), 3),
    ],
)
def test_other_ints_stay_parameters(f, k):
    assert len(traced(f, k=k).params) == 1


def attracts(t, y):
    gaps = y - y[:, None]
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(gaps != 0, gaps / abs(gaps) ** 3, 0).sum(axis=1)


def writes_out(t, y):
    first, second, third = np.empty((3, 4))
    np.dot(MATRIX, y, out=first)
    np.einsum("ij,i", MATRIX, first, out=second)
    np.cumsum(second, out=third)
    return third


@pytest.mark.parametrize(
    "f",
    [
        attracts,
        writes_out,
        lambda t, y: y * np.average(y, weights=y**2),
        lambda t, y: np.average(np.outer(y, y) + MATRIX, axis=0, weights=y),
        lambda t, y: np.sum(np.outer(y, y), axis=1, where=MATRIX > 0) + np.prod(y, where=y > 1),
        lambda t, y: np.add.reduceat(y, [0, 2]).repeat(2),
        lambda t, y: y * (y[0] > 0.5).astype(float) + (y[1] > 1).any() + y[2].max(),
        lambda t, y: y * math.isclose(t, 0.2, abs_tol=0.1) + (2 * t).is_integer(),
        lambda t, y: y * np.nansum(y) + np.nan_to_num(y, posinf=0),
    ],
)
def test_numpy(f):
    traced(f)


def test_what_is_not_a_number_is_left_out_of_a_sum():
    def f(t, y):
        with np.errstate(all="ignore"):
            gaps = y - y[:, None]
            pulls = gaps / abs(gaps)
            return np.nansum(pulls, axis=1) + np.nan_to_num(pulls).sum(axis=1) + np.nansum(np.sqrt(-y - 9))

    sol = kg.solve(kg.Model.from_function(f, [0.0, 1.0]), (0, 0.1))
    np.testing.assert_allclose(sol["y"], [0.2, 0.8])


def scales_where(t, y):
    slopes, high = np.zeros(len(y)), y > 0.8
    slopes[high] = np.log(y[high] - 0.8) * t - y[y > 0.8] ** 2
    slopes[~high] += 1
    slopes[y < 0.4] *= y[0]
    slopes[np.where(y > 1.5)] = 7
    return slopes + y[high].sum() + np.sum(y[np.nonzero(y < 1)])


def test_masks_make_no_paths():
    traced(scales_where, np.linspace(0.01, 2, 11))


def test_a_masked_model_solves():
    def f(t, y):
        slopes = np.ones(len(y))
        slopes[y > 1] *= y[y > 1]
        return slopes

    start = np.linspace(0.1, 1.5, 16)
    sol = kg.solve(kg.Model.from_function(f, start), (0, 1), rtol=1e-9)
    np.testing.assert_allclose(sol["y"], np.where(start > 1, start * math.e, np.exp(start)), rtol=1e-7)


def counts_picks(t, y):
    slopes = np.zeros(4)
    slopes[y > 0.8] = y[y > 0.8][::-1] / len(y[y > 0.8])
    return slopes


def changes_picks(t, y):
    slopes, picks = np.zeros(4), y[y > 0.8]
    same = picks
    same *= 2
    slopes[y > 0.8] = picks
    return slopes


@pytest.mark.parametrize(
    "f",
    [
        counts_picks,
        changes_picks,
        lambda t, y: y * np.where(y > 1)[0].size,
        lambda t, y: y * sum(np.cumsum(y[y > 0.5])),
        lambda t, y: y * (y[y > 0.5] @ y[y > 0.5]),
        lambda t, y: np.concatenate([y[y > 1], y[y <= 1]]),
        lambda t, y: y * np.outer(y, y)[y > 1].sum(),
    ],
)
def test_other_uses_of_a_mask_are_branches(f):
    traced(f)


@pytest.mark.parametrize(
    "f",
    [
        lambda t, y: np.fft.ifft(1j * np.fft.fftfreq(4) * np.fft.fft(y**2)).real,
        lambda t, y: fft.irfft((1 + 1j * t) * np.arange(3) * fft.rfft(y), n=4),
        lambda t, y: fftpack.diff(y, period=2),
        lambda t, y: ndimage.laplace(y.reshape(2, 2), mode="constant", cval=3).ravel(),
        lambda t, y: signal.convolve2d(y.reshape(2, 2), MATRIX[:3, :3], "same", "wrap").ravel(),
        lambda t, y: integrate.cumulative_trapezoid(y, START, initial=0) * integrate.simpson(y, dx=0.1),
        lambda t, y: linalg.lu_solve(linalg.lu_factor(MATRIX), y),
        lambda t, y: sparse.linalg.spsolve(sparse.csc_array(MATRIX), y),
        lambda t, y: np.bincount([1, 1, 0, 3], weights=y, minlength=4),
    ],
)
def test_linear_transforms(f):
    traced(f)


def test_a_spectral_derivative_moves_a_wave():
    x, k = np.arange(16) * np.pi / 8, np.fft.fftfreq(16, 1 / 16)
    model = kg.Model.from_function(
        lambda t, u, c: -c * np.fft.ifft(1j * k * np.fft.fft(u)).real, np.sin(2 * x), {"c": 0.7}
    )
    np.testing.assert_allclose(kg.solve(model, (0, 1), rtol=1e-9)["y"], np.sin(2 * (x - 0.7)), atol=1e-7)


class Attributes(dict):
    __getattr__ = dict.__getitem__


class Bunch(dict):
    def __init__(self, **fields):
        super().__init__(fields)
        self.__dict__ = self


@pytest.mark.parametrize(
    ("f", "p"),
    [
        (lambda t, y, p: p.k * y, Attributes(k=2.0)),
        (lambda t, y, p: p.k * y, Bunch(k=2.0)),
        (lambda t, y, p: p["k"] * y + p["absent"], collections.defaultdict(lambda: 3, k=2.0)),
    ],
    ids=["attributes", "bunch", "default"],
)
def test_a_dict_of_parameters_keeps_its_class(f, p):
    assert [key.name for key in traced(f, p=p).params] == ["k"]
