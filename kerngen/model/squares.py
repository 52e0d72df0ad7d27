"""Reads a loss's formula as squares, whose slopes give its Gauss-Newton matrix.

A square of weight w and root r adds w r' r'^T, and counts only where w is positive. So the matrix is never indefinite.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

import sympy as sp

from kerngen.model.expressions import terms_of
from kerngen.model.scope import symbols_by_name

_NORMALISER = sp.log(2 * sp.pi)  # SymPy leaves it whole, beside any other constant.
_CURVED = (sp.exp, sp.cosh, sp.Pow)


@dataclass(frozen=True)
class Square:
    weight: sp.Expr
    root: sp.Expr
    misfit: sp.Expr | None = None  # What is 0 where the model meets the data.


class Squares:
    """Those of one formula, in `found`. `data` and `time` name what no estimate changes.

    `likelihood` says whether it is a sum of `kg.loss` formulas: the matrix is then the Fisher information.
    `complete` says whether every piece has a square: only then does a singular matrix mean a flat loss.
    """

    def __init__(
        self,
        formula: sp.Expr,
        data: Iterable[str],
        time: str,
        remembered: Iterable[tuple[sp.Symbol, sp.Basic]],
    ) -> None:
        self._data = {part for name in data for part in (name, name.partition("[")[0])}
        self._fixed = {*self._data, time}
        for symbol, earlier in remembered:
            if not self._moves(earlier):
                self._fixed.add(symbol.name)
        self.found: list[Square] = []
        self.likelihood = self.complete = True
        self._add_sum(formula, sp.S.One)

    @property
    def squares_data(self) -> bool:
        """Whether any square reads a datum."""
        return any(
            self._reads_data(part) for each in self.found for part in vars(each).values() if part is not None
        )

    def _moves(self, formula: sp.Basic) -> bool:
        return not self._fixed.issuperset(symbols_by_name([formula]))

    def _reads_data(self, formula: sp.Basic) -> bool:
        return not self._data.isdisjoint(symbols_by_name([formula]))

    def _add_sum(self, formula: sp.Expr, weight: sp.Expr) -> None:
        rest = self._without_counts(_written_out(formula), weight)
        squares = {p: parts for p in sp.Add.make_args(rest) if (parts := self._as_square(p))}
        normals = rest.coeff(_NORMALISER) == sp.Rational(len(squares), 2)
        others = [p for p in sp.Add.make_args(rest) if p not in squares and self._moves(p)]
        noisy = bool(squares) and (normals or any(_logged(piece) is not None for piece in others))
        for factor, misfit, precision in squares.values():
            self.found.append(Square(2 * weight * factor, misfit * precision, misfit))
            if noisy and precision != 1:
                # log(sd) is concave. This square and the one above together have the Fisher information as their mean.
                self.found.append(Square(weight / precision**2, precision))
        if noisy:
            others = self._without_spreads(others, squares.values())
        self.likelihood &= normals
        for piece in others:
            self._add_other(piece, weight)

    def _without_counts(self, formula: sp.Expr, weight: sp.Expr) -> sp.Expr:
        """Takes out what `kg.loss.poisson` wrote."""
        rest = formula
        for piece in sp.Add.make_args(formula):
            times, cases = (-piece).as_coeff_Mul()
            if isinstance(cases, sp.log) and times > 0:
                # Of a count that is a number, SymPy has chosen the case.
                count, mean, times = times, cases.args[0], sp.S.One
                if not set(sp.Add.make_args(mean)) <= set(formula.args):
                    continue
            elif isinstance(cases, sp.Piecewise) and len(cases.args) == 2:
                (zero, where), (product, _) = cases.args
                if zero != 0 or not isinstance(where, sp.Eq) or self._moves(where):
                    continue
                factors = sp.Mul.make_args(product)
                count = where.lhs - where.rhs
                count = -count if -count in factors else count
                if (mean := sp.exp(product / count)).has(count):
                    continue
            else:
                continue
            self.found.append(Square(weight * times / mean, mean, mean - count))
            self.likelihood &= times == 1
            rest -= piece + times * mean
        return rest

    def _as_square(self, piece: sp.Expr) -> tuple[sp.Expr, sp.Expr, sp.Expr] | None:
        """A fixed factor, a misfit and a precision, such that the piece is factor * (misfit * precision)**2."""
        moving = [factor for factor in sp.Mul.make_args(piece) if self._moves(factor)]
        even = [f for f in moving if _is_even(f)]
        misfits = [f for f in even if self._reads_data(f)] or even
        if not misfits and all(factor.as_base_exp()[1].could_extract_minus_sign() for factor in moving):
            # Only the noise is estimated.
            misfits = [factor for factor in sp.Mul.make_args(piece) if _is_even(factor)]
        if not misfits or (any(map(self._reads_data, moving)) and not self._reads_data(misfits[0])):
            return None
        fixed = sp.Mul(*(factor for factor in sp.Mul.make_args(piece) if factor not in moving + misfits))
        return fixed, sp.Mul(*map(_root, misfits)), sp.Mul(*(_root(f) for f in moving if f not in misfits))

    def _without_spreads(
        self, pieces: list[sp.Expr], squares: Collection[tuple[sp.Expr, sp.Expr, sp.Expr]]
    ) -> list[sp.Expr]:
        """Takes out each log(sd), and the log(datum) of a lognormal prior."""
        precisions = [precision for _, _, precision in squares]
        spreads = symbols_by_name(precisions).keys() | self._fixed
        priors = {p for _, misfit, _ in squares if not self._reads_data(misfit) for p in misfit.atoms(sp.log)}
        # Of a real x, SymPy has made log(exp(x)) into x.
        exponents = (f.args[0] for p in precisions for f in sp.Mul.make_args(p) if isinstance(f, sp.exp))
        return [
            piece
            for piece in sp.Add.make_args(sp.Add(*pieces, *(x for x in exponents if x.is_real)))
            if self._moves(piece)
            and piece not in priors
            and not (_logged(piece) is not None and spreads >= symbols_by_name([piece]).keys())
        ]

    def _add_other(self, piece: sp.Expr, weight: sp.Expr) -> None:
        if isinstance(piece, sp.Piecewise):
            for chosen, _ in piece.args:
                cases = ((int(value == chosen), where) for value, where in piece.args)
                self._add_sum(chosen, weight * sp.Piecewise(*cases))
            return
        self.likelihood = False
        factors = sp.Mul.make_args(piece)
        moving = [factor for factor in factors if self._moves(factor)]
        inner, *more = [factor for factor in moving if self._reads_data(factor)] or moving
        weight *= sp.Mul(*(factor for factor in factors if factor is not inner))
        self.complete &= len(moving) == 1
        if more:
            return
        if isinstance(inner, sp.Piecewise | sp.Add | sp.Sum):
            self._add_sum(inner, weight)
        elif isinstance(inner, sp.Abs):
            # The parabola that touches it from above, as in iteratively reweighted least squares.
            self.found.append(Square(weight / inner, inner.args[0], inner.args[0]))
            self.complete = False
        elif isinstance(inner, (sp.log, *_CURVED)) and not any(map(self._moves, inner.args[1:])):
            self._add_function(inner, weight)
        else:
            self.complete = False

    def _add_function(self, function: sp.Expr, weight: sp.Expr) -> None:
        """The convex share of its curvature, and of its operand's. So robust losses weigh their squares down."""
        operand, x = function.args[0], sp.Dummy()
        slope = function.func(x, *function.args[1:]).diff(x)
        misfit = operand if self._reads_data(operand) and not function.is_Pow else None
        self.found.append(Square(weight * slope.diff(x).xreplace({x: operand}), operand, misfit))
        self._add_sum(operand, weight * slope.xreplace({x: operand}))


def _written_out(formula: sp.Expr) -> sp.Expr:
    pieces: list[sp.Expr] = []
    for piece in sp.Add.make_args(formula):
        pieces += map(_written_out, terms_of(piece)) if isinstance(piece, sp.Sum) else [piece]
    return sp.Add(*pieces)


def _is_even(factor: sp.Expr) -> bool:
    return bool(factor.is_Pow and factor.exp.is_Number and factor.exp > 0 and (factor.exp % 2).is_zero)


def _logged(piece: sp.Expr) -> sp.Expr | None:
    """The x of a multiple of log(x)."""
    function = piece.as_coeff_Mul()[1]
    return function.args[0] if isinstance(function, sp.log) else None


def _root(factor: sp.Expr) -> sp.Expr:
    """Its square root, of either sign."""
    base, exponent = factor.as_base_exp()
    if exponent.is_Number and (exponent % 2).is_zero:
        return (base.args[0] if isinstance(base, sp.Abs) else base) ** (int(exponent) // 2)
    return base ** (exponent / 2)
