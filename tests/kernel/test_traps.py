"""Random models with known answers: a sample with every ingredient, of which none may be silently wrong."""

import numpy as np
import pytest

from benchmarks.traps.ingredients import INGREDIENTS
from benchmarks.traps.models import compose, sample
from benchmarks.traps.verdicts import FLAGGED, RIGHT, WRONG, Outcome, kerngen_outcomes, trials

SOLVED = [
    ("time_pulse", "state_window", "guard"),
    ("state_pulse", "time_window", "relay"),
    ("periodic_pulse", "edge"),
    ("gamma_pulse", "pole", "stiffness"),
    ("sines", "friction", "singularity"),
    ("dose", "counting", "blow_up"),
]
# The tolerances cannot settle these, so a warning will do. Each is alone, or that would excuse its neighbours.
SOLVED_OR_FLAGGED = [("growth",), ("asymptote",)]
SAMPLE = SOLVED + SOLVED_OR_FLAGGED


@pytest.mark.parametrize("ingredients", SAMPLE, ids="+".join)
def test_no_model_is_silently_wrong(ingredients):
    batch = compose(ingredients, seed=SAMPLE.index(ingredients), draws=20)
    allowed = [RIGHT] if ingredients in SOLVED else [RIGHT, FLAGGED]
    misses = [str(trial) for trial in trials(batch, kerngen_outcomes(batch)) if trial.verdict not in allowed]
    assert not misses, "\n".join([f"{len(misses)} misses, such as", *misses[:3]])


def test_the_sample_has_every_ingredient():
    assert {name for ingredients in SAMPLE for name in ingredients} == set(INGREDIENTS)


@pytest.mark.parametrize(
    ("factor", "flag", "verdict"),
    [(1 + 5e-5, "", RIGHT), (1 + 2e-4, "", WRONG), (np.nan, "", WRONG), (1 + 2e-4, "a warning", FLAGGED)],
)
def test_verdicts(factor, flag, verdict):
    batch = compose(["relay:thermostat"], seed=0, draws=1)
    states = np.array([batch.answers[state][0, 0] for state in batch.rhs]) * [1, 1, factor]
    assert trials(batch, [Outcome(states, flag)])[0].verdict == verdict


def test_a_structure_depends_only_on_its_seed_and_number():
    (_, among), (alone,), (other,) = sample([2, 3], seed=1), sample([3], seed=1), sample([3], seed=2)
    assert among.rhs == alone.rhs
    np.testing.assert_array_equal(list(among.params.values()), list(alone.params.values()))
    assert not np.isin(other.ends, alone.ends).any()
