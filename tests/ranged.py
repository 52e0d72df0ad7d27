"""Models of ranges and sums at any size n, each beside the NumPy function of (t, y) that it means."""

import numpy as np
import scipy.sparse
import sympy as sp

import kerngen as kg

t, g = sp.symbols("t g")
u, v, w, A = map(sp.IndexedBase, "uvwA")
m = sp.Symbol("m", integer=True)


def _indices(n):
    return sp.Idx("i", n), sp.Idx("j", n)


def _start(n):
    return 0.6 + 0.5 * np.sin(np.arange(n) ** 2)


def _model(n, rhs, **arguments):
    return kg.Model(rhs, initial={"u": _start(n)} | arguments.pop("initial", {}), **arguments)


def _matrix(n):
    return np.random.default_rng(n).normal(size=(n, n)) / n


def rod(n):
    i = sp.Idx("i", (1, n - 2))
    rhs = {u[i]: g * (u[i - 1] - 2 * u[i] + u[i + 1]) - u[i] ** 3, u[0]: 0, u[n - 1]: -u[n - 2]}
    return _model(n, rhs, params={g: 2}), lambda t, y: np.r_[0, 2 * np.diff(y, 2) - y[1:-1] ** 3, -y[-2]]


def ring(n):
    i, _ = _indices(n)
    rhs = {u[i]: (u[(i + 1) % n] - u[(i - 2) % n]) * u[(i - 1) % n] - u[i] + i / 10}
    return _model(
        n, rhs
    ), lambda t, y: (np.roll(y, -1) - np.roll(y, 2)) * np.roll(y, 1) - y + np.arange(n) / 10


def torus(n):
    rows, columns = n // 2, 9
    i, j = sp.Idx("i", rows), sp.Idx("j", columns)
    around = (
        u[(i + 1) % rows, j]
        + 2 * u[(i - 1) % rows, j]
        + 3 * u[i, (j + 1) % columns]
        - u[i, (j - 1) % columns]
    )
    model = kg.Model({u[i, j]: around - 6 * u[i, j] ** 2}, initial={"u": _start(rows * 9).reshape(rows, 9)})

    def slopes(t, y):
        y = y.reshape(rows, columns)
        around = np.roll(y, -1, 0) + 2 * np.roll(y, 1, 0) + 3 * np.roll(y, -1, 1) - np.roll(y, 1, 1)
        return (around - 6 * y**2).ravel()

    return model, slopes


def kuramoto(n):
    i, j = _indices(n)
    own = np.linspace(-1, 1, n)
    model = _model(n, {u[i]: w[i] + g / n * sp.Sum(sp.sin(u[j] - u[i]), j)}, params={w: own, g: 1.5})
    return model, lambda t, y: own + 1.5 * np.sin(y - y[:, None]).mean(1)


def dense(n):
    i, j = _indices(n)
    rhs = {u[i]: sp.Sum(A[i, j] * sp.tanh(u[j]) - A[j, i] * u[j] * sp.cos(t), j)}
    matrix = _matrix(n)
    return _model(n, rhs, params={A: matrix}), lambda t, y: matrix @ np.tanh(y) - matrix.T @ y * np.cos(t)


def sparse(n):
    i, j = _indices(n)
    matrix = np.where(_matrix(n) > 1 / n, _matrix(n) * n, 0)
    model = _model(n, {u[i]: sp.Sum(A[i, j] * (u[j] - u[i]), j)}, params={A: scipy.sparse.csr_array(matrix)})
    return model, lambda t, y: matrix @ y - matrix.sum(1) * y


def convolution(n):
    i, j = _indices(n)
    kernel = np.exp(-np.arange(n) / 3.0)
    model = _model(n, {u[i]: sp.Sum(w[(i - j) % n] * u[j], j) / 4 - u[i] ** 2}, params={w: kernel})
    return model, lambda t, y: kernel[(np.arange(n)[:, None] - np.arange(n)) % n] @ y / 4 - y**2


def coagulation(n):
    """Smoluchowski's equation: each row's sum has its own length."""
    i, j = _indices(n)
    gain = sp.Sum(u[m] * u[i - 1 - m], (m, 0, i - 1)) / 2
    model = _model(n, {u[i]: (gain - u[i] * sp.Sum(u[j], j)) / n})
    return model, lambda t, y: (np.r_[0, np.convolve(y, y)[: n - 1]] / 2 - y * y.sum()) / n


def others(n):
    """Each element leaves itself out, where its term is 0/0."""
    i, j = _indices(n)
    term = sp.Piecewise((0, sp.Eq(i, j)), ((u[j] - u[i]) / (i - j) ** 2, True))
    distance = np.arange(n)[:, None] - np.arange(n) + np.diag(np.full(n, np.inf))
    return _model(n, {u[i]: sp.Sum(term, j)}), lambda t, y: ((y - y[:, None]) / distance**2).sum(1)


def moments(n):
    """The term that would read u[-1] is multiplied by 0."""
    i, _ = _indices(n)
    rhs = {u[i]: sp.Sum(m * u[m - 1] + u[m], (m, 0, n - 1)) / n**2 - u[i]}
    return _model(n, rhs), lambda t, y: (np.arange(1, n) @ y[:-1] + y.sum()) / n**2 - y


def product(n):
    i, j = _indices(n)
    rhs = {u[i]: sp.Product(1 - A[i, j] * u[j], (j, 0, n - 1)) - u[i]}
    return _model(n, rhs, params={A: _matrix(n)}), lambda t, y: (1 - _matrix(n) * y).prod(1) - y


def kinked(n):
    i, j = _indices(n)
    rhs = {u[i]: sp.Sum(A[i, j] * sp.Max(u[j] - 0.5, 0), j) + sp.cos(3 * t + i)}
    matrix = _matrix(n)
    slopes = lambda t, y: matrix @ np.maximum(y - 0.5, 0) + np.cos(3 * t + np.arange(n))  # noqa: E731
    return _model(n, rhs, params={A: matrix}), slopes


def epidemic(n):
    i, j = _indices(n)
    contacts, people = np.abs(_matrix(n)), np.linspace(2, 5, n)
    infected = 3 * u[i] * sp.Sum(A[i, j] * v[j] / w[j], j)
    rhs = {u[i]: -infected, v[i]: infected - g * v[i]}
    model = _model(n, rhs, initial={v[i]: w[i] / 10}, params={A: contacts, w: people, g: 0.2})

    def slopes(t, y):
        infected = 3 * y[:n] * (contacts @ (y[n:] / people))
        return np.r_[-infected, infected - 0.2 * y[n:]]

    return model, slopes


def network(n):
    """Of 2, n, n and 2 units."""
    first, last = sp.IndexedBase("first"), sp.IndexedBase("last")
    i, (j, k) = sp.Idx("i", 2), sp.symbols("j k", integer=True)
    weights = {first: _matrix(n)[:, :2] * n, A: _matrix(n) * n**0.5, last: _matrix(n)[:2] * n**0.5}
    inner = sp.tanh(sp.Sum(first[k, m] * u[m], (m, 0, 1)))
    outer = sp.tanh(sp.Sum(A[j, k] * inner, (k, 0, n - 1)) + w[j])
    model = _model(2, {u[i]: sp.Sum(last[i, j] * outer, (j, 0, n - 1))}, params=weights | {w: _start(n)})
    return model, lambda t, y: weights[last] @ np.tanh(weights[A] @ np.tanh(weights[first] @ y) + _start(n))


def nested(n):
    i, j = _indices(n)
    rhs = {u[i]: sp.Sum(A[i, j] * u[j] * A[j, m] * u[m], j, (m, 0, n - 1)) - u[i]}
    return _model(n, rhs, params={A: _matrix(n)}), lambda t, y: _matrix(n) @ (y * (_matrix(n) @ y)) - y


MODELS = [rod, ring, torus, kuramoto, dense, sparse, convolution, coagulation]
MODELS += [others, moments, product, kinked, epidemic, network, nested]
