"""An ensemble's equations as the straight-line code that a careful user of each peer would write.

Fixed parameters are constants, common subexpressions are shared, and no power calls `pow`. The lines are
valid in C and in Python, over the states `y[i]` and the swept parameter `p`.
"""

from collections.abc import Callable

import sympy as sp
from sympy.printing.str import StrPrinter

from benchmarks.swept import SweptProblem


class _Printer(StrPrinter):
    def _print_Pow(self, power: sp.Pow) -> str:
        base = f"({self._print(power.base)})"
        whole, half = divmod(int(2 * abs(power.exp)), 2)
        product = "*".join([base] * whole + [f"sqrt{base}"] * half)
        return f"({product})" if power.exp > 0 else f"(1.0/({product}))"

    def _print_Rational(self, number: sp.Number) -> str:
        return repr(float(number))

    _print_Float = _print_Half = _print_Rational


def symbolic(ensemble: SweptProblem) -> tuple[list[sp.Symbol], sp.Symbol, sp.Matrix]:
    """The states, the swept parameter, and the derivatives in those alone."""
    model, swept = ensemble.model, sp.Symbol("p")
    states = [sp.Symbol(f"y[{index}]") for index in range(len(model.states))]
    values = {
        symbol: swept if symbol.name == ensemble.swept else sp.Float(float(default), 17)
        for symbol, default in model.params.items()
    }
    values |= dict(zip(model.states, states, strict=True))
    return states, swept, sp.Matrix([slope.xreplace(values) for slope in model.rhs.values()])


def straight_line(ensemble: SweptProblem, jacobian: bool) -> tuple[list[str], list[str]]:
    """Assignments, then the derivatives, or the Jacobian's entries column by column."""
    states, _, slopes = symbolic(ensemble)
    shared, results = sp.cse(
        list(slopes.jacobian(states).T if jacobian else slopes), sp.numbered_symbols("c")
    )
    text = _Printer().doprint
    return [f"{name} = {text(value)}" for name, value in shared], [text(result) for result in results]


def python_function(ensemble: SweptProblem, library, jacobian: bool = False) -> Callable:
    """`f(y, p)`, giving a tuple, with the `exp` and `sqrt` of `library`."""
    assignments, results = straight_line(ensemble, jacobian)
    lines = ["def f(y, p):", *assignments, f"return ({', '.join(results)},)"]
    namespace = {"exp": library.exp, "sqrt": library.sqrt}
    exec("\n    ".join(lines), namespace)
    return namespace["f"]


def c_header(ensemble: SweptProblem, jacobian: bool = False) -> str:
    """STATES, `slopes(y, p, out)` and, if asked for, `jacobian(y, p, out)`, which skips zero entries."""
    lines = ["#include <math.h>", f"enum {{ STATES = {len(ensemble.start)} }};"]
    for name in ["slopes", "jacobian"][: 1 + jacobian]:
        assignments, results = straight_line(ensemble, name == "jacobian")
        lines.append(
            f"static inline void {name}(const double *__restrict y, double p, double *__restrict out) {{"
        )
        lines += [f"    const double {assignment};" for assignment in assignments]
        kept = [(i, result) for i, result in enumerate(results) if name == "slopes" or result != "0"]
        lines += [*(f"    out[{i}] = {result};" for i, result in kept), "}"]
    return "\n".join(lines) + "\n"
