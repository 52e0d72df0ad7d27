"""A few kernels that between them use every family of methods and every feature."""

import functools
from dataclasses import replace

import numpy as np
import scipy.sparse
import sympy as sp

import kerngen as kg
from kerngen.inputs.losses import Curved
from kerngen.inputs.options import read_options
from kerngen.kernel.code import SolverCode
from kerngen.run.steady import as_solve

t, x, v, w, a, b = sp.symbols("t x v w a b")
k = sp.Symbol("k", integer=True)
times, doses = sp.IndexedBase("times"), sp.IndexedBase("doses")
GRID = np.linspace(0, 2, 5)
SPAN = (0, 0.5)


def _oscillator(force=0, **arguments):
    defaults = {"initial": {x: 1, v: 0}, "params": {a: 9.0, b: 0.5}}
    return kg.Model({x: v, v: force - a * x - b * v}, **{**defaults, **arguments})


def _functions():
    """Every function that a dialect has to supply."""
    unary = [
        sp.exp,
        sp.log,
        sp.sqrt,
        sp.cbrt,
        sp.sin,
        sp.cos,
        sp.tan,
        sp.asin,
        sp.acos,
        sp.atan,
        sp.sinh,
        sp.cosh,
    ]
    unary += [sp.tanh, sp.asinh, sp.atanh, sp.erf, sp.erfc, sp.gamma, sp.loggamma, sp.floor, sp.ceiling]
    unary += [kg.exprel, kg.logistic]
    inside = (2 + x) / 4
    binary = [sp.atan2(x, v), inside**b, sp.acosh(2 + x**2), sp.Mod(x, b), sp.Max(x, v), sp.Min(x, v), abs(v)]
    return sum(function(inside) for function in unary) + sum(binary) + sp.sign(v)


def _tables():
    line = kg.Table(GRID, GRID**2, method="cubic", outside="wrap")
    steps = kg.Table(GRID / 7, GRID, method="previous")
    nearest = kg.Table(GRID - 1, GRID, method="nearest")
    plane = kg.Table([4 * GRID - 4, 4 * GRID - 4], np.outer(GRID, GRID), outside="fail")
    return line(x) + steps(t) + nearest(x) + plane(x, v)


def _eventful():
    events = [
        kg.Event(when=(x < 0.5) & (v < 0), set={v: -b * v}, name="bounce", log=2),
        kg.Event(at=0.1, every=0.15, set={b: b / 2}, name="tick", log=-2),
        kg.Event(at=times[k], set={x: x + doses[k]}),
        kg.Event(when=x > 5, terminal=True),
    ]
    params = {a: 9.0, b: 0.5, times: [0.05, 0.3], doses: [0.1, 0.2]}
    return _oscillator(sp.Piecewise((1, t < 0.25), (0, True)), params=params, events=events)


def _queued():
    events = [
        kg.Event(when=x < 0.9, delay=b / 5, set={v: v + x}, values="trigger", priority=a, name="echo", log=2),
        kg.Event(when=x < 0.9, priority=1, persistent=False, set={b: b / 2}),
        kg.Event(at=times[k], delay=doses[k], set={x: x + doses[k]}),
        kg.Event(when=x > 5, delay=0.1, terminal=True),
    ]
    params = {a: 9.0, b: 0.5, times: [0.05, 0.25], doses: [0.1, 0.2]}
    return _oscillator(params=params, observables={"energy": a * x**2 + v**2}, events=events)


def _constrained():
    kick = kg.Event(when=x < 0.9, set={v: v + 1})
    return _oscillator(w, algebraic={w: w**3 + w - x}, initial={x: 1, v: 0, w: 0.5}, events=[kick])


def _looped():
    """A ring, a matrix product, a sparse sum, and constants that differ from element to element."""
    i, j, (u, dense, links) = sp.Idx("i", 12), sp.Idx("j", 12), map(sp.IndexedBase, ("u", "A", "L"))
    random = np.random.default_rng(0)
    coupling = sp.Sum(dense[i, j] * sp.sin(u[j] - u[i]), j) + sp.Sum(links[i, j] * u[j], j)
    params = {dense: random.random((12, 12)), links: scipy.sparse.csr_array(np.triu(random.random((12, 12))))}
    return kg.Model({u[i]: coupling - u[(i + 1) % 12] * sp.sqrt(i + 1)}, initial={u[i]: i / 7}, params=params)


def _reacting():
    reactions = [
        kg.Reaction("-> x", rate=a * (2 - sp.exp(-t))),
        kg.Reaction("2 x -> v", k=b),
        kg.Reaction("v ->", rate=100 * v / (1 + v)),
    ]
    events = [kg.Event(at=0.1, set={x: x + 2000}), kg.Event(when=v > 300 + t, set={b: b / 2}, log=1)]
    return kg.Model(reactions=reactions, initial={x: 9, v: 0}, params={a: 9.0, b: 1e-3}, events=events)


def _delayed():
    """Delays that are fixed, shorter than a step, and moved by a state."""
    force = kg.delay(x, 0.2) + kg.delay(v, b / 100) + kg.delay(x * v, 0.1 + x**2 / 10)
    return _oscillator(force, history={x: sp.exp(t)}, events=[kg.Event(at=0.1, set={v: v + 1})])


def hazardous():
    """All that a step could pass over. `cells` falls to 1e-12, and is back at 0.5 after ten units of time."""
    rhs = {
        "pulse": "100*exp(-(100*(t - a))**2)",
        "window": "Piecewise((100, Abs(clock - a - 1) < 0.005), (0, True))",
        "clock": "1",
        "food": "-food/(0.01 + food)",
        "tank": "-sqrt(tank)",
        "relay": "Piecewise((-1, relay > 0.5), (2, True))",
        "cells": "2.2*(t - 5)*cells",
    }
    initial = dict.fromkeys(rhs, 0) | {"food": 2, "tank": 1, "cells": 0.5}
    return kg.Model(rhs, initial=initial, params={"a": 0.2})


SUMMARIES = {
    "top": kg.summary.max(v),
    "when": kg.summary.time_of_min(x, after=0.1),
    "spread": kg.summary.std(x),
    "area": kg.summary.integral(x * v),
}
REVERSE = {"loss": "(x - previous(v))**2", "differentiation": "reverse"}

# A name, and a function that gives the model and the options of solve.
KERNELS = {
    "explicit-events": lambda: (_eventful(), {"saveat": 3, "summaries": SUMMARIES, "sensitivities": ["a"]}),
    "fixed-functions": lambda: (
        _oscillator(_tables(), observables={"all": _functions()}),
        {"method": "rk4", "dt": 0.1, "saveat": 3},
    ),
    "hazards": lambda: (hazardous(), {"method": "tsit5"}),
    "high-order": lambda: (_oscillator(), {"method": "vern7", "saveat": 3}),
    "rosenbrock-dae": lambda: (_constrained(), {"method": "rodas4", "saveat": 3}),
    "loops": lambda: (_looped(), {"method": "rosenbrock23", "saveat": 3, "sensitivities": ["A[1, 2]"]}),
    "esdirk-mass": lambda: (
        _oscillator(mass=[[2, 1], [0, 1]]),
        {"method": "kvaerno3", "sensitivities": ["x"]},
    ),
    "bdf-events": lambda: (_constrained(), {"method": "bdf", "saveat": 3, "sensitivities": ["a"]}),
    "reverse-events": lambda: (_eventful(), {"saveat": 3, "sensitivities": ["a", "doses"], **REVERSE}),
    "reverse-dae": lambda: (
        _constrained(),
        {"method": "rosenbrock23", "sensitivities": ["b", "x"], **REVERSE},
    ),
    "queue": lambda: (_queued(), {"saveat": 3, "sensitivities": ["b"]}),
    "delays": lambda: (_delayed(), {"method": "tsit5", "saveat": 3, "sensitivities": ["b"]}),
    "noise": lambda: (
        _oscillator(noise={x: b * x, v: b}, events=[kg.Event(when=x < 0, terminal=True)]),
        {"method": "sriw1", "dt": 0.1, "seed": 1, "saveat": 4, "summaries": {"top": kg.summary.max(x)}},
    ),
    "gillespie": lambda: (
        _reacting(),
        {"method": "gillespie", "seed": 1, "saveat": 3, "summaries": SUMMARIES},
    ),
    "tau-leap": lambda: (_reacting(), {"method": "tau_leap", "seed": 1, "saveat": 3, "rtol": 0.1}),
    "curvature": lambda: (
        _oscillator(),
        {"saveat": 3, "sensitivities": ["a", "b"], "loss": Curved(kg.loss.normal(1, x, b))},
    ),
}
# Those that are also built as a Simulation has them, by the name of that build.
CARRIED = {
    f"carried-{name}": name
    for name in ("explicit-events", "hazards", "rosenbrock-dae", "noise", "queue", "gillespie")
}


def _settling():
    """With a conservation law, a constraint, a pulse, a switch and an event."""
    flux = a * x * w - v * (1 + sp.exp(-((t - 1) ** 2))) + sp.Max(x - 2, 0)
    arguments = {"initial": {x: 1, v: 0, w: 1}, "params": {a: 9.0}, "algebraic": {w: w**3 + w - 2 * x}}
    return kg.Model({x: -flux, v: flux}, events=[kg.Event(at=0.5, set={x: x + 1})], **arguments)


def _cycling():
    """With a conservation law, and parameters that events set."""
    events = [
        kg.Event(at=times[k], set={b: b + 1, w: w + a}),
        kg.Event(at=0.7, set={b: b - 1, a: (a + x) / 2}),
    ]
    params = {a: 9.0, b: 0.0, times: [0.1]}
    return kg.Model(
        {x: v - x * (1 + b), v: x * (1 + b) - v, w: 0},
        initial={x: 1, v: 0, w: 0},
        params=params,
        events=events,
    )


# The arguments of `steady_state`.
STEADY = {
    "steady": lambda: (_settling(), {"sensitivities": ["a"]}),
    "periodic": lambda: (
        _cycling(),
        {"period": 0.5, "accumulators": [w], "sensitivities": ["period"], "saveat": 3},
    ),
}
BUILDS = [*KERNELS, *CARRIED, *STEADY]


def code_of(model, options, carried=False):
    """The solver that `solve`, or else `start`, makes for these options, to be rendered for any target."""
    return SolverCode(model, replace(read_options(options).spec(model), carried=carried))


@functools.cache
def _code(name, dtype):
    if name in STEADY:
        model, options = STEADY[name]()
        own = options.pop("period", None), options.pop("accumulators", None)
        model, _, read = as_solve(model, *own, read_options(options | {"dtype": dtype}))
        return SolverCode(model, read.spec(model))
    model, options = KERNELS[CARRIED.get(name, name)]()
    return code_of(model, options | {"dtype": dtype}, carried=name in CARRIED)


def kernel_text(name, target, dtype):
    """What the target's launcher compiles for a GPU."""
    return _code(name, dtype).source(target).text
