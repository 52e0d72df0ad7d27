"""steady_state: a solve that ends where its trajectories have settled."""

from collections.abc import Mapping
from typing import Any

from kerngen.errors import InputError
from kerngen.inputs.accumulators import read_accumulators, without
from kerngen.inputs.arrays import Array, Names
from kerngen.inputs.complexes import real_form, real_keywords
from kerngen.inputs.options import Options, read_options
from kerngen.inputs.paths import with_tables
from kerngen.inputs.periods import one_period
from kerngen.inputs.resident import usable
from kerngen.inputs.specify import require_model
from kerngen.kernel.parts.rest import HORIZON
from kerngen.model.inventory import inventory
from kerngen.model.model import Model
from kerngen.results.solution import Solution
from kerngen.run.ensemble import solve_ensemble

# Fewer than a solve's, since every limit cycle of a sweep uses them all.
_DEFAULT_MAX_STEPS = 100_000


def steady_state(
    model: Model, period: Any = None, *, accumulators: Names | None = None, **options: Any
) -> Solution:
    """The state that each trajectory from `initial` settles to. The other options are those of `solve`.

    Where there is none, the status is ``NO_STEADY_STATE``. `sensitivities` gives the steady state's derivatives.

    Args:
        period: A number, an array or a formula of parameters, with which the timed events and the forcing
            repeat. The result is then the state at time 0, before that instant's events, to which one period
            leads back. `saveat`, summaries and logs cover that period.
        accumulators: States that grow for ever and that no other equation reads, such as an area under a curve.
            With `period` they start each period from their initial values. Without, they are no results.
    """
    require_model(model)
    read = read_options(real_keywords(model, with_tables(model, options)))
    return solve_steady(real_form(model), period, accumulators, read, forced=True)


def solve_steady(
    model: Model,
    period: Any,
    accumulators: Names | None,
    options: Options,
    labels: Mapping[str, Array] | None = None,
    forced: bool = False,
) -> Solution:
    """`labels` are those of `Batch`, and `forced` is that of `one_period`."""
    return solve_ensemble(*as_solve(model, period, accumulators, options, forced), labels)


def as_solve(
    model: Model, period: Any, accumulators: Names | None, options: Options, forced: bool = False
) -> tuple[Model, tuple[Any, Any], Options]:
    """The model, span and options of the solve that finds it."""
    _require_supported(model, options, period is not None)
    left_out = read_accumulators(model, accumulators)
    if period is not None:
        options = options._replace(params={name: usable(value) for name, value in options.params.items()})
        model, end, options = one_period(model, usable(period), options, left_out, forced)
        return model, (0, end), options
    model, options = without(model, options, left_out)
    options = options._replace(resting=True, max_steps=options.max_steps or _DEFAULT_MAX_STEPS)
    return model, (0, HORIZON[options.dtype]), options


def _require_supported(model: Model, options: Options, periodic: bool) -> None:
    if options.is_random(model):
        cause = "a model with noise" if model.noise else f"the random firings of {options.method}"
        raise InputError(
            f"steady_state does not take {cause}, whose paths never come to rest. For the stationary "
            "distribution, use solve over a long span."
        )
    if inventory(model).delayed:
        raise InputError("steady_state does not take a model with delays. Use solve over a long span.")
    if options.differentiation == "reverse":
        raise InputError(
            "steady_state has no differentiation='reverse'. Forward mode gives the same gradient."
        )
    for name in () if periodic else ("saveat", "summaries"):
        if getattr(options, name) is not None:
            raise InputError(
                f"{name} needs a period. A plain steady state is one point: use solve for the way there."
            )
    if options.dt is not None and not periodic:
        raise InputError("dt needs a period. The steps toward a plain steady state must be free to grow.")
