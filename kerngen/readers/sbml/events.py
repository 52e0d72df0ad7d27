"""SBML's events and constraints as kerngen's events."""

import sympy as sp
from sympy.logic.boolalg import BooleanFunction

from kerngen.errors import ModelError
from kerngen.model.event import Event
from kerngen.readers.sbml.meanings import Running
from kerngen.readers.sbml.network import Jump
from kerngen.readers.sbml.operators import as_condition, minus, times

# A normal float32, and negligible beside any amount.
_TINY = 2.0**-110
# Beyond the few ulp of float64 within which the solver takes two times, or two values, for one.
_HAIR = 2.0**-47


def convert_events(running: Running) -> tuple[list[Event], list[sp.Symbol]]:
    """The events, and the extra parameters in which they hold values for an instant."""
    jumps = running.network.events
    events, holders = (_queued if any(jump.delay or jump.priority for jump in jumps) else _in_order)(running)
    for name, formula in running.network.constraints.items():
        broken = _off_boundary(~as_condition(running.evaluate(formula)), running.time)
        events.append(Event(broken, initially=True, name=name, log=1))
    return events, holders


def _queued(running: Running) -> tuple[list[Event], list[sp.Symbol]]:
    """For a model with delays or priorities."""
    events, completions = [], []
    holders: list[sp.Symbol] = []
    for jump in running.network.events:
        trigger, values = as_condition(running.evaluate(jump.trigger)), _assignments(jump, running)
        delay, priority = (part and running.number(part) for part in (jump.delay, jump.priority))
        if jump.values_from_trigger and not all(
            running.is_fixed(running.scale(name)) for name in jump.assignments
        ):
            values, completion = _in_two_parts(jump, running)
            completions.append(completion)
            holders += values
        events.append(
            Event(
                _off_boundary(trigger, running.time),
                set=values,
                initially=not jump.true_before_start,
                values="trigger" if jump.values_from_trigger else "current",
                name=jump.name,
                delay=None if delay is None else _stretched(delay, trigger, running.time),
                priority=priority,
                persistent=jump.persistent,
            )
        )
    return events + completions, holders


def _in_two_parts(jump: Jump, running: Running) -> tuple[dict[sp.Basic, sp.Basic], Event]:
    """A concentration from the trigger refers to the size at the firing. So `jump` only holds its values, and an
    event that goes before all others assigns them."""
    due = sp.Symbol(f"{jump.name}.due")
    holders = {name: sp.Symbol(f"{jump.name}.new.{name}") for name in jump.assignments}
    held = {holders[name]: running.number(formula) for name, formula in jump.assignments.items()}
    values = {running.symbol(name): times(holder, running.scale(name)) for name, holder in holders.items()}
    completion = Event(
        due > 0, set=values | {due: 0}, initially=True, priority=sp.oo, name=f"{jump.name}.assigned"
    )
    return {**held, due: sp.S.One}, completion


def _in_order(running: Running) -> tuple[list[Event], list[sp.Symbol]]:
    """For any other model, whose kernel then needs no queue."""
    captures, events = [], []
    holders: list[sp.Symbol] = []
    changed: set[sp.Basic] = set()
    triggers = [as_condition(running.evaluate(jump.trigger)) for jump in running.network.events]
    for jump, trigger in zip(running.network.events, triggers, strict=True):
        values, when = _assignments(jump, running), _off_boundary(trigger, running.time)
        initially, from_trigger = not jump.true_before_start, jump.values_from_trigger
        if not jump.persistent and (watched := trigger.free_symbols & changed):
            held, values = _cancellable(jump, trigger, watched, values)
            captures.append(Event(when, set=held, initially=initially, name=f"{jump.name}.triggered"))
            holders += held
            from_trigger = False
        timing = "trigger" if from_trigger else "current"
        events.append(Event(when, set=values, initially=initially, values=timing, name=jump.name))
        changed.update(values)
    return captures + events, holders


def _assignments(jump: Jump, running: Running) -> dict[sp.Basic, sp.Basic]:
    for name in jump.assignments.keys() & running.algebraic:
        raise ModelError(f"The event {jump.name!r} assigns {name!r}, which an algebraic rule determines.")
    # A concentration refers to the size before the event, even if the event changes that size.
    return {
        running.symbol(name): times(running.number(formula), running.scale(name))
        for name, formula in jump.assignments.items()
    }


def _cancellable(
    jump: Jump, trigger: sp.Basic, watched: set[sp.Symbol], values: dict[sp.Basic, sp.Basic]
) -> tuple[dict[sp.Basic, sp.Basic], dict[sp.Basic, sp.Basic]]:
    """What to hold when `jump` is triggered, and values that change nothing once its trigger falls."""
    held = {sp.Symbol(f"{jump.name}.old.{symbol.name}"): symbol for symbol in sorted(watched, key=str)}
    # At its root a trigger may round either way, so it is asked again only if something it reads has jumped.
    stands = sp.And(*(sp.Eq(holder, symbol) for holder, symbol in held.items())) | trigger
    guarded = {}
    for target, value in values.items():
        if jump.values_from_trigger:
            holder = sp.Symbol(f"{jump.name}.new.{target.name}")
            held[holder], value = value, holder
        guarded[target] = sp.Piecewise((value, stands), (target, True), evaluate=False)
    return held, guarded


def _off_boundary(condition: sp.Basic, time: sp.Symbol) -> sp.Basic:
    """`condition`, with each threshold moved by a hair to the side on which equality does not count.

    In SBML ``x > 0`` is false at x = 0, and fires as soon as x rises. kerngen would take a start on the
    boundary for the side that x moves into, and never fire.
    """
    if isinstance(condition, BooleanFunction):
        return condition.func(*(_off_boundary(part, time) for part in condition.args))
    if isinstance(condition, sp.Ne) and not condition.has(sp.oo, -sp.oo):
        return sp.Or(*(_off_boundary(side(*condition.args, evaluate=False), time) for side in (sp.Gt, sp.Lt)))
    if not isinstance(condition, sp.Gt | sp.Lt | sp.Ge | sp.Le):
        return condition
    larger, smaller, strict = condition.gts, condition.lts, isinstance(condition, sp.Gt | sp.Lt)
    if condition.has(sp.oo, -sp.oo):
        return condition
    if time not in (larger, smaller):
        gap = minus(larger, smaller)
        return sp.Gt(sp.UnevaluatedExpr(gap), _margin(gap) * (1 if strict else -1), evaluate=False)
    if (larger == time) != strict:
        return condition
    threshold = smaller if strict else larger
    return (sp.Ge if strict else sp.Lt)(time, threshold + _margin(threshold), evaluate=False)


def _stretched(delay: sp.Basic, trigger: sp.Basic, time: sp.Symbol) -> sp.Basic:
    """Longer by a hair where ``time > c`` was the trigger, so that it ends together with ``time > c + delay``."""
    thresholds = [
        each.lts for each in trigger.atoms(sp.Gt, sp.Lt) if each.gts == time and not each.has(sp.oo, -sp.oo)
    ]
    if not thresholds:
        return delay
    on_time = sp.Or(
        *(sp.Le(sp.Abs(minus(time, c), evaluate=False), 2 * _margin(c), evaluate=False) for c in thresholds)
    )
    return times(delay, sp.Piecewise((sp.Float(1 + _HAIR, 17), on_time), (1, True), evaluate=False))


def _margin(expression: sp.Expr) -> sp.Expr:
    size = sp.Add(*(sp.Abs(term, evaluate=term.is_Number) for term in sp.Add.make_args(expression)))
    # Finite even where a parameter is set to infinity, to switch an event off.
    return sp.Min(size, 1 / _TINY, evaluate=size.is_Number) * _HAIR + _TINY
