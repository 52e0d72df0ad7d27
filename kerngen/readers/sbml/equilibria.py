"""Residuals that are zero only where a fast reaction comes to rest.

Its rate is zero also where it would run away from, and Newton's method may well end there. A residual is NaN
where it cannot tell, so that the trajectory fails.
"""

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import sympy as sp

from kerngen.errors import ModelError
from kerngen.model.structure import match
from kerngen.readers.sbml.operators import minus, operate, times

_SMOOTH = sp.Symbol, sp.Add, sp.Mul, sp.Pow, sp.exp, sp.log


class Law(NamedTuple):
    reaction: str
    rate: sp.Expr
    # Of each amount, by a unit of the reaction. Its sign is known.
    changes: Mapping[sp.Symbol, sp.Expr]


def residuals(laws: Sequence[Law]) -> list[sp.Expr]:
    species = {member: None for law in laws for member in law.changes}
    for law in (law for law in laws if not law.rate.has(*law.changes)):
        raise ModelError(
            f"The fast reaction {law.reaction!r} has no equilibrium: its rate depends on nothing that it changes."
        )
    owners = match({member: [k for k, law in enumerate(laws) if law.rate.has(member)] for member in species})
    rivals = [law.reaction for position, law in enumerate(laws) if position not in owners]
    exhausted = [(law.reaction, {x for x in _factored(law)[1] if law.changes[x] < 0}) for law in laws]
    rivals += [b for (_, one), (b, other) in itertools.combinations(exhausted, 2) if one & other]
    if rivals:
        raise ModelError(
            f"The fast reaction {rivals[0]!r} competes with another to use up a species, and equilibrium does not "
            "say how they share it. Make them ordinary reactions with large rates."
        )
    return list(map(_residual, laws))


def _factored(law: Law) -> tuple[sp.Expr, list[sp.Symbol]]:
    """The rate as a drive, times powers of the amounts that stop it when they run out."""
    rate = sp.factor_terms(law.rate) if _is_smooth(law.rate, law) else law.rate
    drive, amounts = [], []
    for factor in sp.Mul.make_args(rate):
        base, power = factor.as_base_exp()
        # An order that is a parameter counts as positive, and one that divides has a minus sign.
        if base in law.changes and not power.could_extract_minus_sign():
            amounts.append(base)
        else:
            drive.append(factor)
    return sp.Mul(*drive), amounts


def _is_smooth(expression: sp.Expr, law: Law) -> bool:
    if isinstance(expression, _SMOOTH):
        return all(_is_smooth(part, law) for part in expression.args)
    return not expression.has(*law.changes)


def _residual(law: Law) -> sp.Expr:
    factors = sp.Mul.make_args(law.rate)
    for position, factor in enumerate(factors):
        if isinstance(factor, sp.Piecewise) and factor.has(*law.changes):
            others = (*factors[:position], *factors[position + 1 :])
            cases = [
                (_residual(law._replace(rate=times(pair.expr, *others))), pair.cond) for pair in factor.args
            ]
            return operate("piecewise", *itertools.chain(*cases))
    if not law.rate.has(*law.changes):
        return sp.nan
    drive, amounts = _factored(law)
    # How far it can go each way.
    ahead, behind = (
        [x / abs(law.changes[x]) for x in amounts if law.changes[x] * way > 0] for way in (-1, 1)
    )
    forward, backward = (operate(test, drive, sp.S.Zero) for test in ("gt", "lt"))
    if amounts and not sp.numer(drive).has(*law.changes):
        stops = [operate("min", *side) if side else sp.nan for side in (ahead, behind)]
        residual = operate("piecewise", stops[0], forward, stops[1], backward)
    else:
        if _is_smooth(drive, law):
            slope = sp.Add(*(n * drive.diff(member) for member, n in law.changes.items()))
            drive = operate("piecewise", sp.nan, operate("gt", slope, sp.S.Zero), drive)
        residual = operate("max", operate("min", drive, *ahead), *map(minus, behind))
    unseeded = _unseeded(forward, behind, ahead) | _unseeded(backward, ahead, behind)
    return operate("piecewise", sp.nan, unseeded, residual)


def _unseeded(pushed: sp.Basic, made: list[sp.Expr], used: list[sp.Expr]) -> sp.Basic:
    """It needs its own product, and has none. It would stay, yet run to its end on the least trace."""
    if not made:
        return sp.false
    room = [operate("gt", amount, sp.S.Zero) for amount in used]
    return operate("and", pushed, operate("leq", operate("min", *made), sp.S.Zero), *room)
