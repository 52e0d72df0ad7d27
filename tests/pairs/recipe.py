"""One model in two forms: as kerngen is given it, and in plain formulas for the reference solver.

Its core is x' = inflow - k x. Ingredients add to the inflow, add states that follow x, and add events that kick
them all. Each member of the batch has its own k, and p enters wherever it can, times and thresholds included.
"""

from dataclasses import dataclass

import numpy as np
import sympy as sp

import kerngen as kg

t, x, k, p = sp.symbols("t x k p")
RATES, P = np.array([1.1, 1.5, 1.9]), 0.7
END, SAVEAT = 2, [0.75, 1.625, 2]


@dataclass
class Firing:
    """What the reference assigns, `delay` after a time or after `gap` falls through 0."""

    set: dict
    at: object = None
    gap: object = None
    delay: object = 0
    priority: int = 0
    dose: bool = False


def past(state):
    return sp.Symbol(f"past_{state}")


class Recipe:
    def __init__(self, features):
        self.features = set(features)
        self.arguments = {"rhs": {x: None}, "initial": {x: 1}, "params": {k: 1, p: P}, "events": []}
        self.options, self.saved = {}, {"x": x}
        # The signal is x, passed through each ingredient that can read one. A jump process must stay linear in x,
        # so that its mean follows the rate equations.
        self.inflow, self.signal, self.probe = p, p if self.has("jumps") else x, x
        self.kicks = [lambda amount: ({x: x + amount},) * 2]
        self.reactions, self.records, self.lag = [], [], None
        # The reference's own.
        self.slopes, self.start, self.held, self.stand_ins = {x: None}, {x: 1}, {}, {}
        self.firings, self.breaks, self.history, self.delay, self.functions = [], [], {}, None, {}
        self.hidden_inflow = 0

    def has(self, *features):
        return not self.features.isdisjoint(features)

    @property
    def cyclic(self):
        return self.has("periodic", "steady_doses")

    @property
    def phase(self):
        """The time, for equations. Before a steady-state dose they must repeat by themselves."""
        return self.stand_in(sp.Mod(t, END), t) if self.has("steady_doses") else t

    def moving(self, time):
        """A time that moves with p, unless noise forbids that."""
        return time if self.has("noise") else time + (p - P) / 4

    def stand_in(self, formula, plain):
        self.stand_ins[formula] = self.plain(plain)
        return formula

    def plain(self, formula):
        return sp.sympify(formula).xreplace(self.stand_ins)

    def add(self, argument, items):
        self.arguments.setdefault(argument, {}).update(items)

    def state(self, symbol, slope, start):
        self.add("rhs", {symbol: slope})
        self.add("initial", {symbol: start})
        self.slopes[symbol], self.start[symbol] = slope, start

    def kick(self, amount, level=None):
        """What an event assigns, in both forms. It also raises the parameter `level`, which a steady state shows."""
        given, plain = {}, {}
        for kick in self.kicks:
            for assignments, more in zip((given, plain), kick(amount), strict=True):
                assignments.update(more)
        if level and not self.has("steady_doses"):
            level = sp.Symbol(level)
            self.add("params", {level: 0})
            self.held[level], self.inflow = 0, self.inflow + level
            given[level] = plain[level] = p / 5
        return given, plain

    @property
    def amount(self):
        return 1 if self.has("jumps") else p

    def finish(self):
        self.inflow += self.signal / 5
        slope = self.inflow - k * x
        self.slopes[x], self.saved["probe"] = slope + self.hidden_inflow, self.probe
        self.add("observables", {"probe": self.probe})
        rhs = self.arguments["rhs"]
        if self.has("jumps"):
            del rhs[x]
            core = [kg.Reaction("-> x", rate=self.inflow), kg.Reaction("x ->", k=k)]
            self.arguments["reactions"] = core + self.reactions
        else:
            rhs[x] = slope
        if self.has("mass"):
            # The second equation becomes twice itself, and half of the first.
            mass = np.eye(len(self.slopes))
            mass[1, :2] = 0.5, 2
            rhs[sp.Symbol("m")] = 2 * rhs[sp.Symbol("m")] + slope / 2
            self.arguments["mass"] = mass

    def model(self):
        return kg.Model(**self.arguments, name="m")
