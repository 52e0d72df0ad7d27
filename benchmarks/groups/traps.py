"""Random models with known answers: how many each solver gets right, flags, or gets silently wrong.

`python -m benchmarks.groups.traps --help` shows how to choose the models and options, and to list the misses.
"""

import argparse
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from benchmarks import ours
from benchmarks.results import Reading, Row
from benchmarks.settings import scaled
from benchmarks.timing import peer
from benchmarks.traps.ingredients import EQUATIONS, EVENTS, INGREDIENTS
from benchmarks.traps.models import DRAWS, Batch, sample
from benchmarks.traps.verdicts import FLAGGED, RIGHT, TOLERANCES, WRONG, Trial, kerngen_outcomes, trials

SEED = 1
MODELS = 1000
# There is one model with events for this many without.
PER_EVENT_MODEL = 5
EVALUATIONS = 20_000
SOLVERS = {
    "kerngen": lambda **options: partial(kerngen_outcomes, **ours.ONE_CORE | options),
    "SciPy RK45": lambda **_: peer("scipy_traps", "RK45", EVALUATIONS),
    "SciPy LSODA": lambda **_: peer("scipy_traps", "LSODA", EVALUATIONS),
    "Diffrax Tsit5": lambda **_: peer("diffrax_traps", EVALUATIONS),
}


def _suites(
    models: int, seed: int, ingredients: Iterable[str], only=None
) -> Iterator[tuple[str, list[Batch]]]:
    """The models without events, then those with them, numbered on from the first."""
    plain, events = ([name for name in ingredients if name in kind] for kind in (EQUATIONS, EVENTS))
    first = -(-models // DRAWS) if plain else 0
    last = first + -(-models // (DRAWS * (PER_EVENT_MODEL if plain else 1))) if events else first
    for title, numbers, leading in [
        ("models", range(first), plain),
        ("models with events", range(first, last), events),
    ]:
        if batches := list(sample([n for n in numbers if not only or n in only], seed, leading, plain)):
            yield f"{DRAWS * len(batches):,} {title}", batches


def _entered(batches: list[Batch], solvers: Iterable[str], **options) -> dict[str, Callable | Reading]:
    """Events are for kerngen alone."""
    return {name: SOLVERS[name](**options) for name in solvers if name == "kerngen" or not batches[0].events}


def traps():
    for work, batches in _suites(int(scaled(MODELS, 30)), SEED, INGREDIENTS):
        for name, solve in _entered(batches, SOLVERS).items():
            if isinstance(solve, Reading):
                yield Row(work, solve)
                continue
            counts = Counter(trial.verdict for batch in batches for trial in trials(batch, solve(batch)))
            for verdict in (RIGHT, FLAGGED, WRONG):
                goal = 0 if (name, verdict) == ("kerngen", WRONG) else None
                yield Row(work, Reading(f"{name}, {verdict}", counts[verdict], ""), at_most=goal)


def _table(results: dict[str, list[Trial]]) -> str:
    """A column for each solver. A model counts in the row of each of its ingredients."""

    def cell(found: Iterable[Trial]) -> str:
        counts = Counter(trial.verdict for trial in found)
        return f"{counts[RIGHT]:>5}{counts[FLAGGED]:>5}{counts[WRONG]:>5}"

    columns = results.values()
    present = {name for found in columns for trial in found for name in trial.batch.ingredients}
    rows = {f"{RIGHT}, {FLAGGED}, {WRONG}": list(results)}
    for name in filter(present.__contains__, INGREDIENTS):
        rows[name] = [cell(t for t in found if name in t.batch.ingredients) for found in columns]
    rows["all"] = [cell(found) for found in columns]
    rows["wrong by 100 times that allowed"] = [
        sum(t.verdict == WRONG and t.error > 100 for t in found) for found in columns
    ]
    rows["right, but with a warning"] = [
        sum(t.verdict == RIGHT and bool(t.outcome.flag) for t in found) for found in columns
    ]
    return "\n".join(f"  {title:<32}" + "".join(f"{c:>18}" for c in cells) for title, cells in rows.items())


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.groups.traps", description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--seed", type=int, default=SEED)
    add("--count", type=int, default=MODELS, help="models without events; a fifth as many have them")
    add("--ingredients", nargs="+", choices=INGREDIENTS, default=list(INGREDIENTS))
    add("--only", nargs="+", type=int, metavar="STRUCTURE", help="of that sample, just these")
    add("--solvers", nargs="+", choices=SOLVERS, default=["kerngen"])
    add("--method", help="kerngen's; by default its own choice")
    add("--dtype", choices=TOLERANCES, default="float64", help="kerngen's")
    add("--list", nargs="*", choices=["wrong", "flagged"], help="show kerngen's such models; by default both")
    return parser.parse_args()


def main() -> int:
    arguments, wrong = _arguments(), False
    kinds = {"wrong": WRONG, "flagged": FLAGGED}
    listed = [] if arguments.list is None else [kinds[kind] for kind in arguments.list or kinds]
    for work, batches in _suites(arguments.count, arguments.seed, arguments.ingredients, arguments.only):
        results: dict[str, list[Trial]] = {}
        for name, solve in _entered(
            batches, arguments.solvers, method=arguments.method, dtype=arguments.dtype
        ).items():
            if isinstance(solve, Reading):
                print(solve.label)
                continue
            for batch in batches:
                for trial in trials(batch, solve(batch), arguments.dtype if name == "kerngen" else "float64"):
                    results.setdefault(name, []).append(trial)
                    if name == "kerngen" and trial.verdict in listed:
                        print(trial, flush=True)
        if results:
            print(work, _table(results), sep="\n", flush=True)
        wrong |= any(trial.verdict == WRONG for trial in results.get("kerngen", []))
    return int(wrong)


if __name__ == "__main__":
    sys.exit(main())
