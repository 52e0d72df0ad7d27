"""The functions that a model may use, three of them our own."""

import sympy as sp
from sympy.codegen import cfunctions


class exprel(sp.Function):
    """``(exp(x) - 1)/x``, accurate near 0 and equal to 1 there."""

    nargs = 1

    @classmethod
    def eval(cls, x: sp.Expr) -> sp.Expr | None:
        """SymPy calls this to simplify the function as it is built."""
        return sp.S.One if x.is_zero else None

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return (sp.exp(self.args[0]) - self) / self.args[0]

    def _eval_evalf(self, precision: int) -> sp.Expr:
        return ((sp.exp(self.args[0]) - 1) / self.args[0]).evalf(precision // 3 + 1)


class logistic(sp.Function):
    """``1/(1 + exp(-x))``, with a derivative that stays finite for any x."""

    nargs = 1

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return self * logistic(-self.args[0])

    def _eval_evalf(self, precision: int) -> sp.Expr:
        return (1 / (1 + sp.exp(-self.args[0]))).evalf(precision // 3 + 1)


class delay(sp.Function):
    """``delay(x, tau)``: a state, or a formula of states, at the time ``t - tau``."""

    nargs = 2


_SYMPY_FUNCTIONS = """
    exp log sin cos tan cot sec csc sinc asin acos atan acot asec acsc atan2 sinh cosh tanh coth sech csch
    asinh acosh atanh acoth asech acsch erf erfc gamma loggamma factorial Abs sign floor ceiling frac Mod
    Heaviside Min Max re im arg conjugate Add Mul Pow Piecewise UnevaluatedExpr And Or Not Xor Implies
    Equivalent ITE StrictLessThan LessThan StrictGreaterThan GreaterThan Equality Unequality
"""
_C_FUNCTIONS = "expm1 log1p exp2 log2 log10 Sqrt Cbrt hypot fma"

# By class, so that a user's Function("gamma") is not taken for SymPy's.
# Each name is that of an operation of the graph, or of a rule in graph/functions.py that composes it from others.
FUNCTION_NAMES: dict[type, str] = {
    **{getattr(sp, name): name for name in _SYMPY_FUNCTIONS.split()},
    **{getattr(cfunctions, name): name for name in _C_FUNCTIONS.split()},
    exprel: "exprel",
    logistic: "logistic",
    delay: "delay",
}

# For what no kernel computes, by the name of SymPy's class.
REMEDIES = {
    "Derivative": "Work it out with .doit(), or use Model.from_equations for derivatives of states.",
    "Subs": "Work it out with .doit().",
    "Limit": "Work it out with .doit().",
    "Integral": "Work it out with .doit(). For one over time, add a state or use kg.summary.integral.",
    "previous": "It belongs in a loss, since only that has saved times.",
    "DiracDelta": "Write an impulse as kg.Event(at=..., set=...).",
}
