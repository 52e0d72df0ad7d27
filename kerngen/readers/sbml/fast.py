"""Fast reactions, which are always at equilibrium.

The totals that they conserve follow the other reactions, through a singular mass matrix. Its empty rows say that
the fast ones have come to rest. The solver keeps M y when it solves those, at the start and after events, which
is how a fast reaction moves there.
"""

import dataclasses
from collections.abc import Mapping

import sympy as sp

from kerngen.errors import ModelError
from kerngen.readers.sbml.equilibria import Law, residuals
from kerngen.readers.sbml.extents import extent_of, is_off, standing_still
from kerngen.readers.sbml.meanings import Running
from kerngen.readers.sbml.network import Formula, Network, Quantity
from kerngen.readers.sbml.operators import minus, operate, plus, times


def with_fixed_stoichiometry(network: Network, time: sp.Symbol) -> Network:
    """A mass matrix holds numbers, so the parameters in it become rules, which cannot be set.

    Those that events set pass that role to a parameter of another name, which the events alone should touch.
    """
    running, rules = Running(network, time), dict(network.assignment_rules)
    hidden: dict[str, str] = {}
    for (species, reaction), weight in _weights(running).items():
        if weight.has(sp.nan, sp.oo, -sp.oo):
            raise ModelError(f"The fast reaction {reaction!r} has no finite stoichiometry for {species!r}.")
        for symbol in sorted(weight.free_symbols, key=str):
            value = running.defaults.get(symbol.name)
            if value is None:
                raise ModelError(
                    f"The fast reaction {reaction!r} needs a constant stoichiometry for {species!r}."
                )
            if symbol.name in running.event_targets:
                hidden[symbol.name] = f"{symbol.name}.fast"
                rules[symbol.name] = Formula("name", name=hidden[symbol.name])
            else:
                rules[symbol.name] = Formula("number", number=value)
    held = {new: Quantity(running.defaults[old], constant=False) for old, new in hidden.items()}
    events = [
        dataclasses.replace(jump, assignments={hidden.get(n, n): f for n, f in jump.assignments.items()})
        for jump in network.events
    ]
    return dataclasses.replace(
        network,
        assignment_rules=rules,
        quantities=network.quantities | held,
        unsaved=network.unsaved | held.keys(),
        events=events,
    )


def at_equilibrium(
    running: Running, slow: dict[sp.Symbol, sp.Expr]
) -> tuple[dict[sp.Symbol, sp.Expr], sp.Matrix | None]:
    """The right-hand sides and the mass matrix, given the slopes that the other reactions cause.

    Any states that follow those of `slow` are extents, which count from the last event.
    """
    weights = {key: w for key, w in _weights(running).items() if w != 0 and running.value(key[1]) != 0}
    if not weights:
        return slow, None
    changing = dict.fromkeys(reaction for (_, reaction), weight in weights.items() if weight.free_symbols)
    fixed = {key: weight for key, weight in weights.items() if key[1] not in changing}
    rhs, mass = _conserving(running, slow, fixed) if fixed else (dict(slow), sp.eye(len(slow)))
    for reaction in changing:
        own = {name: weight for (name, other), weight in weights.items() if other == reaction}
        for name in (name for name, other in weights if name in own and other != reaction):
            raise ModelError(
                f"The fast reaction {reaction!r} needs a constant stoichiometry, since it shares {name!r} with another."
            )
        moved = {running.symbol(name): sp.Symbol(f"{reaction}.{name}.fast") for name in own}
        rhs |= _by_extent(running, reaction, dict(zip(moved, own.values(), strict=True)), moved)
        mass, place = sp.diag(mass, sp.zeros(len(own) + 1)), {state: k for k, state in enumerate(rhs)}
        for member, part in moved.items():
            mass[place[member], place[part]] = -1
    return rhs, mass


def _by_extent(
    running: Running,
    reaction: str,
    weights: Mapping[sp.Symbol, sp.Expr],
    moved: Mapping[sp.Symbol, sp.Symbol],
) -> dict[sp.Symbol, sp.Expr]:
    """The constraints of a reaction whose stoichiometry events set. Each amount, less what it has `moved` since
    the last event, follows the other reactions."""
    defaults = {sp.Symbol(name): value for name, value in running.defaults.items() if value is not None}
    # The residual is built for the signs at the start, and is NaN with any others.
    signs = {member: -1 if sp.S(w.xreplace(defaults)).is_negative else 1 for member, w in weights.items()}
    sizes = {sp.Dummy(positive=True): signs[member] * weight for member, weight in weights.items()}
    law = Law(
        reaction, running.value(reaction), {m: signs[m] * n for m, n in zip(weights, sizes, strict=True)}
    )
    residual = residuals([law])[0].xreplace(sizes)
    if (off := is_off(law.rate, running)) is not None:
        residual = standing_still(law, off, residual)
    residual = operate("piecewise", residual, sp.And(*(size > 0 for size in sizes.values())))
    parts = {moved[member]: minus(times(w, extent_of(law)), moved[member]) for member, w in weights.items()}
    return {extent_of(law): residual} | parts


def _conserving(
    running: Running, slow: dict[sp.Symbol, sp.Expr], weights: Mapping[tuple[str, str], sp.Expr]
) -> tuple[dict[sp.Symbol, sp.Expr], sp.Matrix]:
    names, reactions = (list(dict.fromkeys(column)) for column in zip(*weights, strict=True))
    species = [running.symbol(name) for name in names]
    matrix = sp.Matrix([[sp.Rational(str(weights.get((n, r), 0))) for r in reactions] for n in names])
    # Two directions of one reaction, or a cycle, rest when their net rates vanish.
    shares, independent = matrix.rref()
    follows, leaders = matrix.T.rref()
    rhs, mass, place = dict(slow), sp.eye(len(slow)), {state: k for k, state in enumerate(slow)}
    laws = {}
    for row, (column, leader) in enumerate(zip(independent, leaders, strict=True)):
        for member, weight in zip(species, follows.row(row), strict=True):
            if weight:
                mass[place[member], place[species[leader]]] -= weight
                rhs[member] = minus(rhs[member], times(weight, slow[species[leader]]))
        rates = [times(w, running.value(r)) for r, w in zip(reactions, shares.row(row), strict=True) if w]
        changes = {member: n for member, n in zip(species, matrix.col(column), strict=True) if n}
        laws[species[leader]] = Law(reactions[column], plus(*rates), changes)
    rhs |= dict(zip(laws, residuals(list(laws.values())), strict=True))
    for row, (leader, law) in enumerate(laws.items()):
        if (off := is_off(law.rate, running)) is not None:
            # Its extent, from the part of the leaders' changes that the other reactions do not explain.
            units = dict(
                zip(laws, matrix.extract(list(leaders), list(independent)).inv().row(row), strict=True)
            )
            rhs[leader] = standing_still(law, off, rhs[leader])
            rhs[extent_of(law)] = plus(*(times(-weight, slow[member]) for member, weight in units.items()))
            mass = sp.diag(mass, 1)
            for member, weight in units.items():
                mass[-1, place[member]] = -weight
    return rhs, mass


def _weights(running: Running) -> dict[tuple[str, str], sp.Expr]:
    """The change of each species by a unit of each fast reaction."""
    network, weights = running.network, {}
    for name, flows in network.flows.items():
        for reaction in dict.fromkeys(flow.reaction for flow in flows if flow.reaction in network.fast):
            weights[name, reaction] = running.change(name, reaction)
    return weights
