"""Reduces equations in x(t), of any order, to the arguments of a first-order Model."""

import dataclasses
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import sympy as sp
from sympy.core.function import AppliedUndef
from sympy.utilities.iterables import strongly_connected_components

from kerngen.errors import ModelError
from kerngen.model.arguments import flatten, pairs
from kerngen.model.complexes.declared import listed_names
from kerngen.model.elimination import solve_linear_system
from kerngen.model.event import Event
from kerngen.model.expressions import as_expression, is_condition, name_of
from kerngen.model.functions import delay
from kerngen.model.ranges import is_range
from kerngen.model.structure import match, slope_of


def first_order_arguments(equations: Any, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The keyword arguments of Model for `equations` and the user's other `arguments`."""
    for key in arguments.keys() & {"rhs", "mass"}:
        raise ModelError(f"from_equations takes no {key}=: the equations say it all.")
    residuals = _residuals(equations)
    defaults = {name_of(key): value for key, value in pairs(arguments.get("params"), "params")}
    constraints = pairs(arguments.get("algebraic"), "algebraic")
    system = _System(residuals, {*defaults, *(name_of(key) for key, _ in constraints)})
    if name_of(arguments.get("time") or system.time) != system.time.name:
        raise ModelError(f"time is {arguments['time']}, but the functions depend on {system.time}.")
    system.solve({key: float(v) if isinstance(v, Real | sp.Number) else None for key, v in defaults.items()})

    reduced = {
        key: system.translate(value) for key, value in arguments.items() if key not in ("params", "complex")
    }
    if "history" in reduced:
        reduced["history"] = system.histories(reduced["history"], reduced)
    guesses = {name_of(key): 0 for key in system.linear_constraints}
    given = {
        key if is_range(key) else name_of(key): value
        for key, value in pairs(reduced.get("initial"), "initial")
    }
    named = listed_names(arguments.get("complex"))
    named += [name for name, value in given.items() if isinstance(value, complex)]
    return {
        **arguments,
        **reduced,
        "complex": system.with_derivatives(named) or arguments.get("complex"),
        "time": system.time,
        "rhs": system.slopes(),
        "algebraic": system.constraints | dict(pairs(reduced.get("algebraic"), "algebraic")),
        "initial": guesses | {key: value for key, value in given.items() if key not in system.multipliers},
        "observables": dict(pairs(reduced.get("observables"), "observables")) | system.multipliers,
    }


def _residuals(equations: Any) -> list[sp.Expr]:
    """Each equation as an expression that is zero, from any nesting of lists and matrices."""
    if isinstance(equations, sp.Eq):
        return _residuals(equations.lhs - equations.rhs)
    if isinstance(equations, Mapping | str):
        raise ModelError(f"from_equations takes a list of SymPy equations, not a {type(equations).__name__}.")
    if isinstance(equations, Iterable | sp.MatrixBase):
        return [residual for equation in equations for residual in _residuals(equation)]
    residual = as_expression(equations, "An equation")
    if is_condition(residual):
        raise ModelError(f"{residual!s:.60} is no equation. Write sympy.Eq(a, b) or a - b, and not a == b.")
    return [_work_out(residual)]


def _work_out(expression: sp.Basic) -> sp.Basic:
    """Applies the chain rule to derivatives of whole expressions, such as Derivative(m*x(t), t)."""
    composite = [d for d in expression.atoms(sp.Derivative) if not isinstance(d.expr, AppliedUndef)]
    return expression.xreplace({derivative: derivative.doit() for derivative in composite})


class _System:
    """Its unknowns are each function's highest derivative, or the function itself if it has none."""

    def __init__(self, residuals: list[sp.Expr], declared: set[str]) -> None:
        self._orders = _orders(residuals, declared)
        self.time: sp.Symbol = next(iter(self._orders)).args[0]
        self._taken = declared | {name_of(x) for r in residuals for x in r.atoms(sp.Symbol, AppliedUndef)}
        self._symbols = {
            function.diff(self.time, k): self._symbol(function, k)
            for function, order in self._orders.items()
            for k in range(1, order + 1)
        }
        self._residuals = [residual.xreplace(self._symbols) for residual in residuals]
        self._unknowns = [self._state(function, order) for function, order in self._orders.items()]
        self._solutions: dict[sp.Basic, sp.Expr] = {}
        self.constraints: dict[sp.Basic, sp.Expr] = {}
        self.linear_constraints: list[sp.Basic] = []
        # Functions without derivatives that were solved for together with the highest derivatives.
        self.multipliers: dict[str, sp.Expr] = {}

    def _symbol(self, function: sp.Basic, order: int) -> sp.Symbol:
        name = name_of(function.diff(self.time, order))
        if name in self._taken:
            raise ModelError(f"{name!r} is the name of a derivative of {function}. Rename your own {name}.")
        return sp.Symbol(name)

    def _state(self, function: sp.Basic, order: int) -> sp.Basic:
        return self._symbols[function.diff(self.time, order)] if order else function

    def solve(self, defaults: Mapping[str, float | None]) -> None:
        """Solves the smallest groups of coupled equations, each after those that it needs."""
        unknowns = set(self._unknowns)
        involved = [residual.atoms(sp.Symbol, AppliedUndef) & unknowns for residual in self._residuals]
        owners = match({x: [k for k, found in enumerate(involved) if x in found] for x in self._unknowns})
        self._require_complete(owners)
        equation_of = {unknown: k for k, unknown in owners.items()}
        edges = sorted((k, equation_of[unknown]) for k, found in enumerate(involved) for unknown in found)
        for block in strongly_connected_components((sorted(owners), edges)):
            self._solve_block({owners[k]: self._residuals[k] for k in sorted(block)}, defaults)

    def _require_complete(self, owners: Mapping[int, sp.Basic]) -> None:
        if len(self._residuals) != len(self._unknowns):
            raise ModelError(
                f"There are {len(self._residuals)} equation(s) for {len(self._unknowns)} function(s): "
                f"{', '.join(map(name_of, self._orders)):.200}. Each needs one. Replace an input such as a "
                "force by an expression, or declare it in params."
            )
        for k in sorted(set(range(len(self._residuals))) - owners.keys()):
            missing = next(unknown for unknown in self._unknowns if unknown not in owners.values())
            raise ModelError(
                f"Equation {k + 1} has nothing left to determine, and none determines {name_of(missing)!r}. "
                "If it is a constraint on positions or velocities (index above 1), differentiate it in time "
                "until it contains a highest derivative."
            )

    def _solve_block(self, block: dict[sp.Basic, sp.Expr], defaults: Mapping[str, float | None]) -> None:
        matrix = [[slope_of(residual, unknown) for unknown in block] for residual in block.values()]
        is_linear = not any(entry is None or entry.has(*block) for row in matrix for entry in row)
        if not is_linear or all(unknown in self._orders for unknown in block):
            self.constraints |= {x: residual.xreplace(self._solutions) for x, residual in block.items()}
            self.linear_constraints += block if is_linear else []
            return
        without_block = self._solutions | dict.fromkeys(block, sp.S.Zero)
        solution = solve_linear_system(
            [[sp.S(entry).xreplace(self._solutions) for entry in row] for row in matrix],
            [-residual.xreplace(without_block) for residual in block.values()],
            defaults,
        )
        if solution is None:
            names = ", ".join(map(name_of, block))
            raise ModelError(f"The equations for {names:.200} are not independent of each other.")
        solved = dict(zip(block, solution, strict=True))
        self._solutions |= solved
        self.multipliers |= {name_of(x): value for x, value in solved.items() if x in self._orders}

    def with_derivatives(self, names: list[str]) -> list[str]:
        """A function and its derivatives are complex together."""
        families = [[name_of(self._state(f, k)) for k in range(n)] for f, n in self._orders.items()]
        return [
            *names,
            *(name for family in families if not set(names).isdisjoint(family) for name in family),
        ]

    def slopes(self) -> dict[sp.Basic, sp.Expr]:
        return {
            self._state(function, k): self._state(function, k + 1).xreplace(self._solutions)
            for function, order in self._orders.items()
            for k in range(order)
        }

    def histories(self, given: Any, arguments: Mapping[str, Any]) -> dict[Any, Any]:
        """The history of a function is also that of its derivatives, where a delay reads those."""
        formulas = (f for f in flatten([self._residuals, arguments]) if isinstance(f, sp.Basic))
        read = {x for f in formulas for node in f.atoms(delay) for x in node.args[0].free_symbols}
        found = dict(pairs(given, "history"))
        named = {name_of(key): value for key, value in found.items() if not is_range(key)}
        for function, order in self._orders.items():
            family = [self._state(function, k) for k in range(order + 1)]
            for k, state in enumerate(family):
                lower = [n for n in range(k + 1) if name_of(family[n]) in named]
                if state not in read or state in self._solutions or not lower or lower[-1] == k:
                    continue
                formula = named[name_of(family[lower[-1]])]
                slope = None if isinstance(formula, str) else sp.diff(formula, self.time, k - lower[-1])
                if slope is None or slope.has(sp.Derivative, sp.DiracDelta):
                    raise ModelError(f"A delay reads {name_of(state)!r}. Give it a history of its own.")
                found[state] = slope
        return found

    def translate(self, value: Any) -> Any:
        """An argument of Model, with states and solutions in the place of derivatives."""
        if isinstance(value, Event):
            parts = {
                name: self.translate(getattr(value, name)) for name in ("when", "set", "delay", "priority")
            }
            return dataclasses.replace(value, **parts)
        if isinstance(value, Mapping):
            return {self._key(key): self.translate(item) for key, item in value.items()}
        if isinstance(value, list | tuple | sp.MatrixBase) or np.ndim(value) > 0:
            return [self.translate(item) for item in value]
        if not isinstance(value, sp.Basic):
            return value
        expression = _work_out(value)
        for derivative in expression.atoms(sp.Derivative) - self._symbols.keys():
            raise ModelError(f"{derivative} is not among the derivatives that the equations determine.")
        return expression.xreplace(self._symbols).xreplace(self._solutions)

    def _key(self, key: Any) -> Any:
        state = self._symbols.get(key, key)
        if isinstance(key, sp.Derivative) and (state is key or state in self._solutions):
            raise ModelError(f"{key} is no state: only derivatives below a function's highest one are.")
        return state


def _orders(residuals: list[sp.Expr], declared: set[str]) -> dict[sp.Basic, int]:
    """Each unknown function's highest order, listed as their derivatives appear, and then by name."""
    orders: dict[sp.Basic, int] = {}
    for derivative in (d for r in residuals for d in sorted(r.atoms(sp.Derivative), key=str)):
        function = derivative.expr
        if not isinstance(function, AppliedUndef) or name_of(function) in declared:
            raise ModelError(f"{derivative!s:.80} is not the derivative of an unknown function.")
        orders[function] = max(orders.get(function, 0), int(derivative.derivative_count))
    if not orders:
        raise ModelError("The equations contain no derivative, such as x(t).diff(t).")
    for function in (f for r in residuals for f in sorted(r.atoms(AppliedUndef), key=str)):
        if name_of(function) not in declared:
            orders.setdefault(function, 0)
    time = next(iter(orders)).args[:1]
    for function in orders:
        if function.args != time or not isinstance(time[0], sp.Symbol):
            raise ModelError(
                f"{function} must be a function of the time alone, the same symbol for all. For a delay "
                "use kg.delay, and for data kg.Table. Partial derivatives are not supported."
            )
    return orders
