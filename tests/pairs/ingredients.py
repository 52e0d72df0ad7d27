"""The features. Each adds to a Recipe, and reads or changes what those above it have added."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse
import sympy as sp

import kerngen as kg
from tests.pairs.recipe import END, Firing, Recipe, k, p, past, t, x

c, g, m, w, z = sp.symbols("c g m w z")
NOISE = 0.05


@dataclass
class Feature:
    title: str  # In the manual's table.
    words: str  # A pattern for how a refusal names it.
    add: object


FEATURES = {}


def feature(title, words):
    return lambda add: FEATURES.setdefault(add.__name__, Feature(title, words, add))


def option(name, title, words, **options):
    FEATURES[name] = Feature(title, words, lambda r: r.options.update(options))


def recipe_of(features):
    recipe = Recipe(features)
    for name, each in FEATURES.items():
        if name in features:
            each.add(recipe)
    recipe.finish()
    return recipe


@feature("mass matrices", "mass")
def mass(r):
    r.state(m, x - 2 * m, 0.5)
    r.probe += m
    r.kicks.append(lambda amount: ({m: m - amount / 2},) * 2)


@feature("constraints", "constraint|algebraic")
def constraints(r):
    r.add("algebraic", {r.stand_in(g, x / 2): g**3 + g - x**3 / 8 - x / 2})
    r.add("initial", {g: 0.5})
    r.signal, r.probe = g, r.probe + g


@feature("delays", r"delay")
def delays(r):
    r.delay, r.history = r.moving(0.42), {x: 1 + p * t / 4}
    r.add("history", r.history | ({g: r.history[x] / 2} if r.has("constraints") else {}))
    read = x if r.has("jumps") else r.signal
    r.signal = r.stand_in(kg.delay(read, r.delay), r.plain(read).subs(x, past(x)))


@feature("tables", "table")
def tables(r):
    times, values = [0, 0.6, 1.3, END], [0.1, 0.5, 0.2, 0.1]
    r.functions["forcing"], r.breaks = lambda time: np.interp(time, times, values), r.breaks + times
    r.inflow += r.stand_in(kg.Table(times, values, "linear")(r.phase), sp.Function("forcing")(t))
    # A not-a-knot spline through a cubic is that cubic.
    grid, s = np.array([-1, 0, 1, 2.5, 6, 20]), r.signal
    r.signal = r.stand_in(kg.Table(grid, grid - grid**3 / 2000, "cubic")(s), s - s**3 / 2000)


@feature("C functions", "c_function|C function")
def c_functions(r):
    body = "real sum = 0; for (int i = 0; i < 2; i++) sum += x + sin(p * x) / 4; return sum / 2;"
    wavy = kg.c_function("wavy", [x, p], body, derivatives=[1 + p * sp.cos(p * x) / 4, x * sp.cos(p * x) / 4])
    r.signal = r.stand_in(wavy(r.signal, p), r.signal + sp.sin(p * r.signal) / 4)


@feature("switches", "switch")
def switches(r):
    closes = r.moving(0.9)
    r.inflow += sp.Piecewise((1, (r.phase > 0.2) & (r.phase < closes)), (0, True))
    r.breaks += [0.2, closes]
    if not r.has("jumps"):
        r.inflow -= sp.Max(r.signal - p, 0) / 10
    if not r.has("jumps", "noise"):
        r.inflow += sp.Piecewise((0.1, x > 2 * p), (0, True))


@feature("noise", "nois")
def noise(r):
    # Nothing reads w, so its mean follows the plain equations and the other states are not random.
    r.state(w, x - w, 0)
    r.add("noise", {w: NOISE})
    r.saved["w"] = w
    r.kicks.append(lambda amount: ({w: w + amount},) * 2)
    r.options |= {"dt": 2**-9, "seed": 1}


@feature("complex states", "complex")
def complex_states(r):
    earlier = r.stand_in(kg.delay(z, r.delay), past(z)) if r.has("delays") else 0
    r.state(z, (2 * sp.I * p - 2) * z + r.signal + sp.I * earlier / 4, 1 + sp.I / 2)
    r.arguments["complex"] = [z]
    real, imaginary = (r.stand_in(part(z), sp.Function(f"{part}_of")(z)) for part in (sp.re, sp.im))
    r.functions |= {"re_of": np.real, "im_of": np.imag}
    r.inflow, r.probe = r.inflow + real / 10, r.probe + real - imaginary / 2
    r.kicks.append(lambda amount: ({z: sp.I * z + amount},) * 2)
    if not r.has("generate"):
        r.saved["z"] = z


@feature("ranges and matrices", "range|matri")
def ranges(r):
    n = 12  # The shortest sum that is a loop.
    u, A, i, j = sp.IndexedBase("u"), sp.IndexedBase("A"), sp.Idx("i", n), sp.Idx("j", n)
    matrix = np.eye(n, k=1) / 2 + np.eye(n, k=-3) / 4
    r.add("params", {A: scipy.sparse.csr_array(matrix)})
    if r.has("jumps"):
        r.inflow += r.stand_in(sp.Sum(A[3, j] * (j + p), j), matrix[3] @ (np.arange(n) + p)) / 4
        r.add("observables", {u[i]: i * x})
        r.saved["u[5]"] = 5 * x
        return
    each = np.array(sp.symbols(f"u:{n}"))
    r.add("rhs", {u[i]: sp.Sum(A[i, j] * u[j], j) - 2 * u[i] + p * x * i / n})
    r.add("initial", {u[i]: i / n})
    r.slopes |= {each[row]: matrix[row] @ each - 2 * each[row] + p * x * row / n for row in range(n)}
    r.start |= {each[row]: row / n for row in range(n)}
    total = r.stand_in(sp.Sum(u[j], j), sum(each)) / n
    r.inflow, r.probe = r.inflow + total / 5, r.probe + total
    r.kicks.append(lambda a: ({u[i]: u[i] / 2 + a}, {one: one / 2 + a for one in each}))


@feature("timed events", "event")
def timed(r):
    first, (given, plain) = r.moving(0.57), r.kick(r.amount, "timed_level")
    r.arguments["events"].append(kg.Event(at=first, every=0.5, times=2, set=given))
    r.firings += [Firing(plain, at=first), Firing(plain, at=first + 0.5)]


@feature("indexed parameters", "indexed")
def indexed(r):
    when, size, item = sp.IndexedBase("when"), sp.IndexedBase("size"), sp.Symbol("item")
    times, sizes = [1.81, 0.13], [1, 2]
    r.add("params", {when: times, size: sizes})
    r.arguments["events"].append(kg.Event(at=when[item], set=r.kick(size[item] * r.amount)[0]))
    r.firings += [Firing(r.kick(s * r.amount)[1], at=time) for time, s in zip(times, sizes, strict=True)]
    r.inflow += r.stand_in(size[1], sizes[1]) / 10


@feature("events on a condition", "event|condition")
def crossing(r):
    events = r.arguments["events"]
    if r.has("jumps"):
        # Each birth of c is turned into one of x at once.
        r.add("initial", {c: 0})
        r.reactions.append(kg.Reaction("-> c", rate=p))
        events.append(kg.Event(c >= 1, set={c: 0, x: x + 1}))
        r.hidden_inflow += p
        return
    r.state(c, -(k + x / 10) * c, 0 if r.cyclic else 2)
    if r.cyclic:
        events.append(kg.Event(at=0.05, set={c: 2}))
        r.firings.append(Firing({c: 2}, at=0.05))
    given, plain = r.kick(r.amount, "crossing_level")
    events.append(kg.Event(c < 0.5 + p, set=given))
    r.firings.append(Firing(plain, gap=c - 0.5 - p))


@feature("delayed firings and priorities", "delay|priorit")
def queues(r):
    on_condition = r.has("crossing") and not r.has("jumps", "periodic")
    trigger, cause = ({"when": c < 0.5 + p}, {"gap": c - 0.5 - p}) if on_condition else ({"at": 0.31},) * 2
    # The one that is listed last goes first, and the two do not commute.
    for priority, (given, plain) in enumerate([r.kick(r.amount, "queued_level"), ({x: 2 * x},) * 2]):
        later = {"delay": r.moving(0.97), "priority": priority}
        r.arguments["events"].append(kg.Event(**trigger, **later, set=given))
        r.firings.append(Firing(plain, **cause, **later))


@feature("summaries", "summar")
def summaries(r):
    r.options["summaries"] = {"area": kg.summary.integral("probe")}
    if not r.has("jumps"):
        r.options["summaries"]["peak"] = kg.summary.max("probe")


@feature("fixed steps", r"\bdt\b|fixed step")
def fixed(r):
    r.options.setdefault("dt", 2**-7)


@feature("jump processes", "gillespie|jump process|[Rr]eactions")
def jumps(r):
    r.options |= {"method": "tau_leap" if r.has("loss") else "gillespie", "seed": 1}


option("float32", "float32", "float32", dtype="float32")
option("rosenbrock", "Rosenbrock methods", "rodas5p", method="rodas5p")
option("kvaerno", "Kvaerno methods", "kvaerno5", method="kvaerno5")
option("bdf", "`bdf`", "bdf", method="bdf")
option("forward", "forward mode", "sensitivities|gradient", sensitivities=["p", "k"])
option(
    "reverse",
    "reverse mode",
    "[Rr]everse|^sensitivities",
    sensitivities=["p", "k"],
    differentiation="reverse",
)
option("loss", "losses", "loss")


def _first_dose(r, **columns):
    r.lag = r.moving(0.08)
    r.records.append({"TIME": 0, "AMT": 1, **columns})
    r.firings.append(Firing({x: x + 1}, at=r.lag, dose=True))


@feature("dosing records", "dosing")
def dosing(r):
    _first_dose(r)
    if not r.has("jumps"):
        rate = sp.Symbol("infusion")
        r.records.append({"TIME": 1.25, "AMT": 0.5, "RATE": 2})
        r.held[rate], r.hidden_inflow = 0, r.hidden_inflow + rate
        r.firings += [Firing({rate: 2}, at=1.25 + r.lag), Firing({rate: 0}, at=1.5 + r.lag)]


@feature("steady-state doses", "steady-state dose|dosing")
def steady_doses(r):
    _first_dose(r, SS=1, II=END)


# These are ways to run a recipe, which calls.py has.
option("steady", "steady states", "steady.state")
option("periodic", "periodic steady states", "steady.state|period")
option("simulation", "Simulations", "Simulation")
option("fit", "fits", r"\bfit")
option("generate", "generated source", "generated source|C interface")
