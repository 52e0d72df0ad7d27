"""Right-hand sides in the styles that SciPy's users write. Each runs unchanged with solve_ivp or odeint."""

import functools
import math
from collections import namedtuple
from dataclasses import dataclass
from math import exp, pi

import numpy as np
import scipy.sparse
from numpy import array, cos, zeros
from scipy import special
from scipy.interpolate import CubicSpline, PchipInterpolator, interp1d

from tests.model.tracing import neighbour

STYLES = {}
RANDOM = np.random.default_rng(5)


def style(initial, tfirst=True, **params):
    def register(f, name=None):
        STYLES[name or f.__name__] = f, initial, params, tfirst
        return f

    return register


style([2.0, 4.0])(lambda t, y: -0.5 * y, "decay")
style(1.0, k=0.3)(lambda t, y, k: k * y[0] * (1 - y[0] / 5), "bare_number")


@style({"x": 1, "y": 1, "z": 1}, sigma=10, rho=28, beta=8 / 3)
def lorenz(t, state, sigma, rho, beta):
    x, y, z = state
    return sigma * (y - x), x * (rho - z) - y, x * y - beta * z


@style([3.0, 0.0], tfirst=False, b=0.25, c=5.0)
def pendulum(y, t, b, c):
    theta, omega = y
    return [omega, -b * omega - c * math.sin(theta)]


@style([10, 5], p=(1.5, 1, 3, 1))
def predators(t, z, p):
    a, b, c, d = p
    return array([a * z[0] - b * z[0] * z[1], -c * z[1] + d * z[0] * z[1]])


@style([0.99, 0.01, 0], p={"beta": 2.0, "gamma": 0.5})
def lockdown(t, y, p):
    y = np.asarray(y, dtype=float)
    beta = p["beta"]
    if 0.5 <= t < 1.2 and y[1] > 0.001:
        beta *= 0.3
    dydt = np.zeros_like(y)
    dydt[0] = -beta * y[0] * y[1] / y.sum()
    dydt[2] = p["gamma"] * y[1]
    dydt[1] = -dydt[0] - dydt[2]
    return dydt


def opening(v):
    return 0.1 * (v + 40) / (1 - exp(-(v + 40) / 10))


@style([-65.0, 0.05])
def membrane(t, y, current=12.0):
    v, m = float(y[0]), float(y[1])
    dy = zeros(2)
    dy[0] = current * (t > 0.3) - 0.3 * (v + 54) - m**3 * (v - 50)
    dy[1] = opening(v) * (1 - m) - 4 * exp(-(v + 65) / 18) * m
    return dy


@style([1.0, 0, 0, 0, 1.1, 0.1], mu=1.0)
def orbit(t, y, mu):
    r, v = y[:3], y[3:]
    return np.concatenate((v, -mu * r / np.linalg.norm(r) ** 3))


@style([0, 0, 0, 1.0, 0, 0.2], field=[0.0, 0.1, 1.0])
def charge(t, y, field):
    return np.hstack([y[3:], np.cross(y[3:], field)])


@style([1.0, 0.0, 0.5, 0.0])
def double_pendulum(t, y):
    a, da, b, db = y
    mass = np.array([[2, cos(a - b)], [cos(a - b), 1]])
    force = np.array([-(db**2) * np.sin(a - b) - 2 * np.sin(a), da**2 * np.sin(a - b) - np.sin(b)])
    dda, ddb = np.linalg.solve(mass, force)
    return [da, dda, db, ddb]


@style([1.0, -0.5, 0.3])
def coupled_inertia(t, y):
    inertia = np.eye(3)[::-1] + 0.1 * np.outer(y, y)
    return -np.linalg.inv(inertia) @ y * np.linalg.det(inertia)


@style(np.sin(np.linspace(0, pi, 8)), D=0.1)
def heat(t, u, D):
    du = np.empty(len(u))
    du[1:-1] = D * np.diff(u, 2)
    du[0] = du[-1] = 0
    return du


@style(8 + np.arange(5) / 10, N=5, F=8.0)
def lorenz96(t, x, N, F):
    d = np.zeros(N)
    for i in range(N):
        d[i] = (x[(i + 1) % N] - x[i - 2]) * x[i - 1] - x[i] + F
    return d


@style(RANDOM.random(9))
def plate(t, y):
    u = y.reshape(3, 3)
    around = sum(np.roll(u, shift, axis) for shift in (1, -1) for axis in (0, 1))
    return (around - 4 * u + np.pad(u, 1)[2:, 1:-1] * u.mean() - u.max(axis=0)).flatten()


@style(RANDOM.random(6))
def advection(t, u):
    return -u * np.gradient(u, 0.5) + np.polyval([0.1, -0.2, 0.05], u)


LAPLACIAN = scipy.sparse.diags([1.0, -2.0, 1.0], [-1, 0, 1], shape=(6, 6), format="csr")


@style(RANDOM.random(6), D=0.7)
def fisher(t, u, D):
    return D * LAPLACIAN @ u + LAPLACIAN.dot(u**2) / 10 + u * (1 - u)


@style(RANDOM.random(13), omega=RANDOM.normal(size=13), K=1.5)
def kuramoto(t, theta, omega, K):
    return omega + K / len(theta) * np.sin(theta[None, :] - theta[:, None]).sum(axis=1)


GROWTH, RIVALRY = RANDOM.random(4), RANDOM.random((4, 4))


@style(np.full(4, 0.2))
def competition(t, n):
    return n * (GROWTH - np.einsum("ij,j->i", RIVALRY, n)) + 0.01 * RIVALRY.T.dot(n) - np.dot(n, n) / 50


@style([1.0, 0.0], limit=0.4)
def saturated_control(t, y, limit):
    push = np.clip(-2 * y[0] - y[1], -limit, limit)
    return [y[1], push - 0.1 * abs(y[1]) * y[1] + max(0, 0.2 - t) - min(y[0], 0.5, t)]


@style([0.0, 1.0])
def square_wave(t, y):
    source = np.where(t % 0.8 < 0.4, 1.0, -1.0) + np.heaviside(t - 1, 0.5) + t // 0.7
    return [source - y[0], np.sign(np.sin(4 * t + 0.1)) - np.maximum(y[1], 0.8)]


def infusion(t):
    if t < 0:
        raise ValueError("The time is negative.")
    if t < 0.5:
        return 2.0
    elif not t > 1.5:
        return 0.5
    return 0.0


@style({"gut": 0.0, "blood": 0.0}, ka=1.2, ke=0.4)
def dosing(t, y, ka, ke):
    return [infusion(t) - ka * y[0], ka * y[0] - (ke if y[1] < 0.3 or t > 1.8 else 0.5 * ke) * y[1]]


HOURS = np.linspace(0, 1.5, 7)
READINGS = np.array([1.0, 1.4, 0.9, 1.1, 2.0, 1.7, 1.2])
OUTSIDE = interp1d(HOURS, READINGS, fill_value="extrapolate")
SMOOTH, MONOTONE = CubicSpline(HOURS, READINGS), PchipInterpolator(HOURS, READINGS)


@style([1.0, 0.5])
def measured(t, y):
    return [np.interp(t, HOURS, READINGS) - y[0], OUTSIDE(t) - np.interp(y[0], HOURS, READINGS) * y[1]]


@style([1.0, 0.5])
def splined(t, y):
    return [SMOOTH(t) - y[0], MONOTONE(t) - y[1]]


@style([0.1, 0.2])
def firing_rates(t, r):
    return -r + special.expit(np.array([[4, -3], [2, -1]]) @ r) * special.erf(t) / special.gamma(2 + r)


@style([1.0, 0.2])
def chemostat(t, y):
    growth = neighbour.uptake(y[0]) * neighbour.season(t)
    return [1 - y[0] - growth * y[1], (growth - 0.3) * y[1]]


@dataclass
class Spring:
    stiffness: float = 2.0

    @property
    def period(self):
        return 2 * pi / math.sqrt(self.stiffness)

    def drive(self, t):
        return math.cos(t * self.period)

    def rhs(self, t, y):
        return [y[1], self.drive(t) - self.stiffness * y[0]]


class Hardening(Spring):
    def __call__(self, t, y):
        return np.array(super().rhs(t, y)) - [0, math.pow(y[0], 3)]


style([1.0, 0.0])(Spring().rhs, "method")
style([1.0, 0.0])(Hardening(3.0), "callable_object")


def van_der_pol(t, y, mu):
    return np.vstack([y[1], mu * (1 - y[0] ** 2) * y[1] - y[0]]).ravel()


style([2.0, 0.0])(functools.partial(van_der_pol, mu=1.5), "partial")


def forced(signal):
    out = np.zeros(1)

    def rhs(t, y):
        from math import tanh

        out[0] = signal(t) - tanh(y[0])
        return out.copy()

    return rhs


style([0.5])(forced(math.sin), "closure")
Rates = namedtuple("Rates", "on off")


@style([1.0, 0.8, 0.0], k=Rates(2.0, 0.3))
def binding(t, c, k):
    c = c.copy()
    c[c < 0] = 0
    flux = k.on * np.prod(c[:2]) - k.off * c[2]
    return np.array([-1, -1, 1]) * flux


@style([0.3, 0.9, 1.4, 0.1])
def overflow(t, level):
    change = [0.5] * len(level)
    for i, height in enumerate(level):
        if height > 1.0:
            spill = 2 * (height - 1.0)
            change[i] -= spill
            if i + 1 < len(level):
                change[i + 1] += spill
    return change


class Dispatcher:
    """As Numba's decorators give: compiled code that takes only numbers, with the original beside it."""

    def __init__(self, function):
        self.py_func = function

    def __call__(self, t, y):
        return self.py_func(np.float64(t), y.astype(np.float64, casting="safe"))


@Dispatcher
def compiled(t, y):
    return np.array([y[1], -math.sinh(y[0])])


style([1.0, 0.0])(compiled, "jitted")

STAR = {}
exec("from numpy import *\ndef f(t, y): return array([sin(t) - sum(y), sqrt(1 + y[0]**2) - exp(y[1])])", STAR)
style([1.0, 0.0])(STAR["f"], "star_import")
