"""Each pair that the manual's table does not list gives the numbers of an independent solver."""

import os

import numpy as np
import pytest

from tests.conftest import TARGETS
from tests.doubles import real_targets
from tests.pairs.calls import run, samples_of
from tests.pairs.design import WORKING, covering, pairs_of
from tests.pairs.ingredients import FEATURES, NOISE, recipe_of
from tests.pairs.recipe import SAVEAT, P
from tests.pairs.reference import Reference

# For a longer search, choose another seed, and more features in each kernel.
DESIGN = covering(
    int(os.environ.get("KERNGEN_TEST_SEED", 0)), int(os.environ.get("KERNGEN_TEST_FEATURES", 7))
)


def expected_of(r):
    """The loss's data, and what the run should give."""
    reference = Reference(r)
    expected = reference.values_at()
    slopes = reference.gradients() if r.has("forward", "reverse", "fit") else {}
    probe = expected["probe"]
    residual = np.cos(np.arange(probe.size)).reshape(probe.shape) / 2
    if r.has("fit"):
        # Residuals at right angles to the true slope put the optimum at P. A wrong gradient would move it.
        slope = slopes["probe"][..., 0]
        residual -= slope * np.sum(residual * slope) / np.sum(slope**2)
        return probe - residual, {"estimate": np.full((1, 1), P), "least": np.sum(residual**2, keepdims=True)}
    residual *= 4  # Beside small ones, the solver's own error would be much of the loss.
    seen = probe - residual
    if r.has("loss", "reverse"):
        expected["loss"] = np.sum(seen * probe if r.has("jumps") else residual**2, axis=1, keepdims=True)
        if slopes:
            loss = {"loss": np.sum(2 * residual[..., None] * slopes["probe"], axis=1, keepdims=True)}
            slopes = loss if r.has("reverse") else slopes | loss
    return seen, expected | {("grad", name): slope for name, slope in slopes.items()}


def check(features, target, folder):
    r = recipe_of([*features, "float32"] if target == "metal" else features)
    seen, expected = expected_of(r)
    found = run(r, seen, target, folder)
    assert found.keys() == expected.keys()
    # With noise, Euler's steps have an error of a few dt.
    tolerance = 6e-3 if r.has("noise") else 1e-3 if r.has("float32") else 1e-5
    for name, wanted in expected.items():
        paths = found[name].astype(complex)
        chance = 4.5 * paths.std(axis=1) / np.sqrt(samples_of(r))
        error = np.abs(paths.mean(axis=1) - wanted)
        allowed = tolerance * max(1, np.abs(wanted).max()) + chance
        np.testing.assert_array_less(error, allowed, err_msg=f"{name}, which should be {wanted}")
    if "w" in found:
        spread = NOISE * np.sqrt((1 - np.exp(-2 * np.array(SAVEAT))) / 2)
        np.testing.assert_allclose(found["w"].std(axis=1).mean(axis=0), spread, rtol=0.25)


def test_the_design_holds_every_pair_that_works():
    assert set().union(*map(pairs_of, DESIGN)) == WORKING
    assert set().union(*DESIGN) == set(FEATURES) and len(DESIGN) <= 36


@pytest.mark.parametrize("features", DESIGN, ids="+".join)
def test_on_the_cpu(features, tmp_path):
    check(features, "cpu", tmp_path)


def share_of(target):
    """CUDA's double stands for the text that all GPUs get. Other stand-ins take turns, and PoCL compiles slowest."""
    turns = {"hip": DESIGN[0::3], "metal": DESIGN[1::3], "opencl": DESIGN[2::6]}
    return DESIGN if real_targets() else turns.get(target, DESIGN)


@pytest.mark.long
@pytest.mark.parametrize(
    ("target", "features"),
    [
        pytest.param(name, each, id=f"{name}-{'+'.join(each)}")
        for name in TARGETS
        for each in share_of(name) * (name != "cpu")
    ],
    indirect=["target"],
)
def test_on_the_other_targets(features, target, tmp_path):
    if target not in ("opencl", "cuda"):  # Only their generated host code can run here.
        features = [name for name in features if name != "generate"]
    check(features, target, tmp_path)


@pytest.mark.long
@pytest.mark.parametrize("features", [each for each in DESIGN if "generate" in each], ids="+".join)
def test_in_generated_vector_code(features, tmp_path):
    check(features, "simd", tmp_path)
