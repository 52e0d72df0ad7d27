"""Traced functions of complex values, against SciPy's own solution."""

import cmath

import numpy as np
import pytest
import scipy.sparse
from scipy.integrate import solve_ivp

import kerngen as kg

RANDOM = np.random.default_rng(0)
DENSE, LOWERING = RANDOM.normal(size=(13, 13, 2)) @ [0.2, 0.2j], np.array([[0, 1], [0, 0]])
BANDED = scipy.sparse.csr_array(np.triu(np.tril(DENSE, 1), -1))


def lindblad(t, y, H, rate):
    rho, L = y.reshape(2, 2), LOWERING * np.exp(1j * t)
    loss = L.conj().T @ L
    return (-1j * (H @ rho - rho @ H) + rate * (L @ rho @ L.conj().T - (loss @ rho + rho @ loss) / 2)).ravel()


def medley(t, y, g):
    z, w = y[:2]
    dy = np.zeros(4, dtype=complex)
    dy[0] = g * z - abs(z) ** 2 * z + np.conj(w) * np.angle(z) + complex(w.imag, z.real)
    dy[1] = cmath.exp(1j * t) / (3 + w) - np.sqrt(z + 4) + (w if z.real > 0.8 else 0.5j * w)
    dy[2:] = np.vdot(y[:2], y[2:]) - np.linalg.norm(y) + y[2:].real * 1j - np.imag(y)[:2]
    return dy


CASES = {
    "constants": (lambda t, y: -1j * DENSE @ y + BANDED.conj().T @ y, DENSE[0], {}),
    "sparse": (lambda t, y, H: -1j * H @ y, DENSE[1], {"H": BANDED}),
    "lindblad": (lindblad, [0j, 0, 0, 1], {"H": np.array([[0, 1j], [-1j, 1]]), "rate": 0.3}),
    "medley": (medley, [1 + 0.5j, 0.3, -0.2j, 0.1], {"g": 0.1 + 1j}),
    "solved": (lambda t, y: np.linalg.solve(4 * np.eye(4) + np.outer(y, y), 1j * y), DENSE[2, :4], {}),
    "real": (lambda t, y: (np.exp(1j * t) * y).imag, [1.0], {}),
}


@pytest.mark.parametrize("name", CASES)
def test_as_scipy(name):
    function, start, params = CASES[name]
    model, tolerances = kg.Model.from_function(function, start, params), {"rtol": 1e-10, "atol": 1e-12}
    expected = solve_ivp(function, (0, 1), start, args=tuple(params.values()), **tolerances).y[:, -1]
    found = kg.solve(model, (0, 1), **tolerances)["y"]
    assert found.dtype == expected.dtype
    np.testing.assert_allclose(found, expected, rtol=1e-7)


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
def test_an_imaginary_part_that_the_function_loses_is_noticed():
    def loses(t, y):
        dy = np.zeros(1)
        dy[:] = y**2
        return dy

    with pytest.raises(kg.ModelError, match="differs from its trace"):
        kg.Model.from_function(loses, [1 + 0j])
