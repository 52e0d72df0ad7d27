"""Chooses the stiff method where the caller names none."""

from dataclasses import replace

from kerngen.errors import ModelError
from kerngen.kernel.families.bdf import Bdf
from kerngen.kernel.spec import Spec
from kerngen.model.inventory import inventory
from kerngen.model.model import Model
from kerngen.run.kernels import code_for

ROSENBROCK, BDF = "rodas5p", "bdf"
# BDF takes four times the steps, which pays only where a factorisation costs several of them.
_FEWEST_STATES, _LEAST_STEPS_PER_FACTORISATION = 100, 3


def stiff_spec(model: Model, spec: Spec) -> Spec:
    """With the faster method, judged by the model's structure alone so that no value or device changes it.

    A Simulation stays with one-step methods: it may be edited at every seam, and the two keep the same rows.
    """
    rosenbrock, multistep = replace(spec, method=ROSENBROCK), replace(spec, method=BDF)
    if spec.fixed or spec.carried or len(inventory(model).states) < _FEWEST_STATES:
        return rosenbrock
    try:
        family = code_for(model, multistep).plan.family
    except ModelError:
        return rosenbrock
    assert isinstance(family, Bdf)
    pays = family.linear.steps_per_factorisation() >= _LEAST_STEPS_PER_FACTORISATION
    return multistep if pays else rosenbrock
