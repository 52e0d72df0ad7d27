"""Composes ingredients into models. Draws that differ only in their numbers are one batch, and one compile."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import sympy as sp

import kerngen as kg
from benchmarks.traps.ingredients import EQUATIONS, INGREDIENTS
from benchmarks.traps.numerics import integral
from benchmarks.traps.parts import Answer, Dice, Part, Source

DRAWS = 10
TIME = sp.Symbol("t")
BACKGROUNDS = {
    "at rest": "k*(base - x)",
    "decaying": "-k*x",
    "oscillating": "k*(base - x) + swing*omega*cos(omega*t)",
}


@dataclass(frozen=True)
class Batch:
    """One structure, and its draws. Each is solved from 0 to its own end.

    Attributes:
        answers: For each state that is judged, the value and the scale in each draw: shape (draws, 2).
    """

    title: str
    ingredients: tuple[str, ...]
    rhs: dict[sp.Symbol, sp.Expr]
    initial: dict[sp.Symbol, sp.Expr]
    events: list[dict]
    params: dict[sp.Symbol, np.ndarray]
    ends: np.ndarray
    answers: dict[sp.Symbol, np.ndarray]

    def model(self) -> kg.Model:
        events = [kg.Event(**event) for event in self.events]
        return kg.Model(self.rhs, initial=self.initial, params=dict.fromkeys(self.params), events=events)

    def equations(self) -> list[str]:
        lines = [f"{state}' = {slope}, from {self.initial[state]}" for state, slope in self.rhs.items()]
        return lines + [f"event {event}" for event in self.events]


def _delivered(source: Source, k: float, end: float) -> float:
    """What is left of a source at the end, in a state that decays at the rate k."""
    return integral(lambda t: source.rate(t) * np.exp(k * (t - end)), end, source.knots)


def _background(kind: str, dice: Dice, sources: list[Source]) -> Part:
    """The state x, which receives `sources`. It stays clear of 0 or at it, so no answer is a small difference."""
    k, base = dice.uniform(0.1, 2) / dice.end, dice.size()
    if kind == "at rest":
        base *= dice.whole(0, 1)
    params, last = {"k": k, "base": base}, base
    if kind == "decaying":
        last *= np.exp(-k * dice.end)
    if kind == "oscillating":
        swing, omega = base * dice.uniform(0.1, 0.4), 2 * np.pi * dice.uniform(1, 5) / dice.end
        params |= {"swing": swing, "omega": omega}
        last += (
            swing * omega * ((np.exp(1j * omega * dice.end) - np.exp(-k * dice.end)) / (k + 1j * omega)).real
        )
    last += sum(_delivered(source, k, dice.end) for source in sources)
    return Part(params, {"x": (BACKGROUNDS[kind], "base")}, {"x": Answer(last, max(dice.scale, last))})


def _collecting(part: Part, end: float) -> Part:
    """The part with a state of its own for its source."""
    if part.source is None:
        return part
    total = _delivered(part.source, 0, end)
    states, answers = {"total": (part.source.formula, "0")}, {"total": Answer(total, total)}
    return replace(part, states=part.states | states, answers=part.answers | answers, source=None)


def _parsed(text: str | dict, symbols: dict[str, sp.Symbol]):
    if isinstance(text, dict):
        return {symbols.get(name, name): _parsed(value, symbols) for name, value in text.items()}
    return sp.parse_expr(text, symbols | {"t": TIME})


def _assembled(title: str, ingredients: tuple[str, ...], ends: list[float], draws: list[list[Part]]) -> Batch:
    """Each draw is its background, then its parts, whose names get the suffixes _1, _2 and _3."""
    batch = Batch(title, ingredients, {}, {}, [], {}, np.array(ends), {})
    for place, versions in enumerate(zip(*draws, strict=True)):
        part = versions[0]
        symbols = {
            name: sp.Symbol(f"{name}_{place}" if place else name) for name in part.params | part.states
        }
        for name, (slope, start) in part.states.items():
            batch.rhs[symbols[name]] = _parsed(slope, symbols)
            batch.initial[symbols[name]] = _parsed(start, symbols)
        if part.source:
            batch.rhs[sp.Symbol("x")] += _parsed(part.source.formula, symbols)
        batch.events.extend(_parsed(event, symbols) for event in part.events)
        batch.params.update(
            {symbols[name]: np.array([v.params[name] for v in versions]) for name in part.params}
        )
        batch.answers.update(
            {symbols[name]: np.array([v.answers[name] for v in versions], float) for name in part.answers}
        )
    return batch


def _pick(generator: np.random.Generator, choices: Iterable[str]) -> str:
    return str(generator.choice(list(choices)))


def compose(ingredients: Sequence[str], seed: int | Sequence[int], draws: int = DRAWS) -> Batch:
    """A structure of these ingredients. "name:spelling" fixes a spelling, which is otherwise drawn."""
    generator = np.random.default_rng(seed)
    named = [ingredient.partition(":") for ingredient in ingredients]
    chosen = [(name, spelling or _pick(generator, INGREDIENTS[name])) for name, _, spelling in named]
    background, mixed = _pick(generator, BACKGROUNDS), generator.random() < 0.6
    ends, drawn = [], []
    for _ in range(draws):
        dice = Dice(generator, end=10 ** generator.uniform(0, 3), scale=10 ** generator.uniform(-1, 4))
        parts = [INGREDIENTS[name][spelling](dice) for name, spelling in chosen]
        if not mixed:
            parts = [_collecting(part, dice.end) for part in parts]
        ends.append(dice.end)
        drawn.append([_background(background, dice, [part.source for part in parts if part.source]), *parts])
    title = " + ".join(f"{name} ({spelling})" for name, spelling in chosen) + f", background {background}"
    return _assembled(title, tuple(name for name, _ in chosen), ends, drawn)


def sample(
    numbers: Iterable[int],
    seed: int,
    leading: Sequence[str] = tuple(EQUATIONS),
    others: Sequence[str] = tuple(EQUATIONS),
) -> Iterator[Batch]:
    """The structures with these numbers. Each has the next of `leading`, and up to two of `others`.

    A structure does not depend on which others are asked for.
    """
    for number in numbers:
        generator, first = np.random.default_rng([seed, number, 0]), leading[number % len(leading)]
        rest = generator.permutation([name for name in others if name != first])[: generator.integers(3)]
        batch = compose([first, *map(str, rest)], [seed, number, 1])
        yield replace(batch, title=f"structure {number}: {batch.title}")
