"""An independent solver for a Recipe's plain form: SciPy's DOP853, from one break or firing to the next."""

from bisect import bisect

import numpy as np
import sympy as sp
from scipy.integrate import solve_ivp
from scipy.optimize import minimize_scalar

from tests.pairs.recipe import END, RATES, SAVEAT, P, k, p, past, t

SETTLED = 30  # By this time every recipe has forgotten its start.
INSIDE = 1e-11  # Equations are read this far inside a piece, to be on the right side of its ends.


class Reference:
    def __init__(self, recipe):
        r = self.recipe = recipe
        self.names = [*r.slopes, *r.held, sp.Symbol("area")]
        self.complex = [name in r.arguments.get("complex", ()) for name in self.names]
        self.slopes = self._function([*r.slopes.values(), *[0] * len(r.held), r.probe])
        self.saved, self.probe = self._function(list(r.saved.values())), self._function(r.probe)
        self.history = self._function([r.history.get(n, r.start.get(n, 0)) for n in self.names])
        self.sets = [self._function([f.set.get(n, n) for n in self.names]) for f in r.firings]
        self.gaps = {f.gap: self._function(f.gap) for f in r.firings if f.gap is not None}

    def _function(self, formulas):
        plain = self.recipe.plain
        formulas = [plain(each) for each in formulas] if isinstance(formulas, list) else plain(formulas)
        arguments = [t, k, p, *self.names, *map(past, self.names)]
        function = sp.lambdify(arguments, formulas, [self.recipe.functions, "math"])

        def numbers(y):
            return [v if whole else v.real for v, whole in zip(y.tolist(), self.complex, strict=True)]

        return lambda time, y, old=None: function(
            time, *self.values, *numbers(y), *numbers(y if old is None else old)
        )

    def _number(self, formula):
        return float(sp.sympify(formula).xreplace({p: self.values[1]}))

    def _at(self, time):
        if time < 0:
            return np.array(self.history(time, self.start), complex)
        return self.pieces[bisect(self.pieces, time, key=lambda piece: piece.t_min) - 1](time)

    def _span(self, y, end, doses_only=False):
        """The state at `end`. It leaves the dense output in `pieces`."""
        firings, lag = self.recipe.firings, self.recipe.delay and self._number(self.recipe.delay)
        due = [
            (self._number(f.at + f.delay), -f.priority, index)
            for index, f in enumerate(firings)
            if f.at is not None and (f.dose or not doses_only)
        ]
        now, stops, self.pieces = 0, [*map(self._number, self.recipe.breaks), end], []
        while now < end:
            stops += [now + lag] if lag else []
            stop = min(time for time in stops + [each[0] for each in due] if time > now + INSIDE)
            stop = end if stop > end - INSIDE else stop

            def slopes(time, y, now=now, stop=stop):
                time = min(max(time, now + INSIDE), stop - INSIDE)
                return self.slopes(time, y, self._at(time - lag) if lag else y)

            armed = [gap for gap, function in self.gaps.items() if function(now, y) > INSIDE]
            for gap in armed:
                self.gaps[gap].terminal = True
            events = [self.gaps[gap] for gap in armed]
            piece = solve_ivp(slopes, (now, stop), y, "DOP853", None, True, events, rtol=1e-12, atol=1e-13)
            now, y = piece.t[-1], piece.y[:, -1]
            self.pieces.append(piece.sol)
            crossed = [gap for gap, roots in zip(armed, piece.t_events, strict=True) if len(roots)]
            due += [
                (now + self._number(f.delay), -f.priority, i)
                for i, f in enumerate(firings)
                if f.gap in crossed
            ]
            for firing in sorted(each for each in due if each[0] <= now + INSIDE):
                due.remove(firing)
                y = np.array(self.sets[firing[2]](now, y), complex)
        return y

    def _peak(self):
        def highest(piece):
            def depth(time):
                return -self.probe(time, piece(time))

            grid = np.linspace(piece.t_min, piece.t_max, 12)
            best = np.argmin([depth(time) for time in grid])
            bounds = grid[max(best - 1, 0)], grid[min(best + 1, 11)]
            return -min(depth(grid[best]), minimize_scalar(depth, bounds=bounds, options={"xatol": 1e-8}).fun)

        return max(map(highest, self.pieces))

    def _member(self, *values):
        r, self.values = self.recipe, values
        y = self.start = np.array([complex((r.start | r.held).get(name, 0)) for name in self.names])
        for _ in range(SETTLED // END if r.cyclic else 0):
            y = self._span(y, END, doses_only=r.has("steady_doses"))
            y[-1] = 0
        times = [2 * SETTLED] if r.has("steady") else SAVEAT
        y = self._span(y, times[-1])
        curves = np.array([self.saved(time, self._at(time)) for time in times]).T
        results = {
            name: curve if name == "z" else curve.real for name, curve in zip(r.saved, curves, strict=True)
        }
        summaries = {"area": lambda: y[-1].real, "peak": self._peak}
        return results | {name: [summaries[name]()] for name in r.options.get("summaries", ())}

    def values_at(self, rates=RATES, value=P):
        """Each result, with the shape (members, times)."""
        members = [self._member(float(rate), value) for rate in rates]
        return {name: np.array([member[name] for member in members]) for name in members[0]}

    def gradients(self, h=1e-4):
        """Each result's central differences by p and by k, on a last axis."""
        pairs = [[self.values_at(RATES + s * dk, P + s * dp) for s in (h, -h)] for dp, dk in [(1, 0), (0, 1)]]
        return {name: np.stack([(a[name] - b[name]) / (2 * h) for a, b in pairs], -1) for name in pairs[0][0]}
