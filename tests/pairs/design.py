"""Which features go together, as the manual says, and a few combinations that hold every such pair."""

import random
from itertools import combinations

from tests.pairs.ingredients import FEATURES
from tests.support import ROOT

# Values of one option, and separate functions: there is no way to ask for two of them.
ALTERNATIVES = [
    {"rosenbrock", "kvaerno", "bdf", "jumps"},
    {"forward", "reverse"},
    {"steady", "periodic", "simulation", "dosing", "steady_doses"},
    {"steady", "periodic", "simulation", "fit"},
]
# With noise, no gradient passes a condition on the state.
REFUSED_TRIPLES = [{"noise", "crossing", gradient} for gradient in ("forward", "reverse", "fit")]


def pairs_of(features):
    return {frozenset(pair) for pair in combinations(features, 2)}


def _refused_in_manual():
    section = (
        (ROOT / "docs" / "limits.md").read_text().partition("## Features together")[2].partition("\n## ")[0]
    )
    rows = [line.strip("| ").split(" | ") for line in section.splitlines() if line.startswith("|")][2:]
    named = {each.title: name for name, each in FEATURES.items()}
    return {frozenset({named[one], named[other]}) for one, others in rows for other in others.split(", ")}


REFUSED = _refused_in_manual()
WORKING = pairs_of(FEATURES) - REFUSED - set().union(*map(pairs_of, ALTERNATIVES))


def _allowed(features):
    return pairs_of(features) <= WORKING and not any(triple <= {*features} for triple in REFUSED_TRIPLES)


def covering(seed, fewest):
    """Greedily: from a pair that is left, add whichever feature brings most new pairs, while one brings any."""
    chance, left, design = random.Random(seed), set(WORKING), []

    def grown(chosen):
        while True:
            others = [name for name in FEATURES if name not in chosen and _allowed([*chosen, name])]
            gains = {name: sum(frozenset({name, one}) in left for one in chosen) for name in others}
            if not any(gains.values()):
                return chosen
            chosen.append(max(others, key=lambda name: gains[name] + 2 * chance.random() * bool(gains[name])))

    while left:
        starts = chance.choices(sorted(map(sorted, left)), k=4)
        best = max((grown(list(start)) for start in starts), key=lambda chosen: len(pairs_of(chosen) & left))
        design.append(best)
        left -= pairs_of(best)
    # The last few hold only a pair or two of methods and calls. They get more to work on, in float64.
    for chosen in design:
        for name in chance.sample(sorted(set(FEATURES) - {"float32"}), len(FEATURES) - 1):
            if len(chosen) < fewest and name not in chosen and _allowed([*chosen, name]):
                chosen.append(name)
    return [[name for name in FEATURES if name in chosen] for chosen in design]
