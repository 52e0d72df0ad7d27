"""fit: the public signature."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

from numpy.typing import ArrayLike

from kerngen.errors import InputError
from kerngen.fitting.minimise import minimise, read_seed
from kerngen.fitting.model_loss import ModelLoss
from kerngen.fitting.names import read_estimates
from kerngen.fitting.result import Fit
from kerngen.inputs.arrays import DataFrame
from kerngen.inputs.complexes import real_form, real_keywords
from kerngen.inputs.options import Options, check_names, read_options
from kerngen.inputs.paths import with_tables
from kerngen.inputs.resident import adopt
from kerngen.inputs.specify import require_model
from kerngen.kernel.families.catalogue import family_of, fires_reactions, method_named
from kerngen.model.model import Model

# Beyond this, forward mode's longer compile and steps outweigh the fewer iterations of its matrix.
MOST_FORWARD = 64
# A tenth of a solve's. Each round waits for its slowest start, and a wild one may never end.
_MAX_STEPS = 100_000
_OF_RESULTS = ("summaries", "sensitivities", "out", "reduce")


def fit(
    model: Model,
    t_span: Any,
    *,
    loss: Any = None,
    data: Mapping[Any, ArrayLike] | DataFrame | None = None,
    saveat: int | ArrayLike | None = None,
    estimate: Mapping[Any, Any] | None = None,
    scale: Mapping[Any, Literal["log", "linear"]] | None = None,
    starts: int | Mapping[Any, ArrayLike] | DataFrame = 100,
    seed: int | None = None,
    each: bool = False,
    **options: Any,
) -> Fit:
    """Minimise a loss from many starts at once.

    The members of the batch are conditions that share the estimates, and their losses add.

    Keyword Args:
        loss, data, saveat: As for `solve`.
        estimate: ``{name: (low, high)}`` for parameters, initial values, or whole arrays of either. A bound may be
            None; starts are then scattered about the value in `params` or `initial`, or the model's default.
        scale: ``{name: "log" or "linear"}``. Default: log where both bounds are positive.
        starts: A count of random ones, or ``{name: array}``.
        seed: Decides the random starts, and any noise. Default: a fresh one.
        each: Makes every member of the batch a fit of its own.
        options: Those of `solve`. `differentiation` chooses the method: a trust region for "forward", and L-BFGS
            for "reverse", which is the default for more than 64 estimates. `max_steps` defaults to 100,000.
    """
    require_model(model)
    check_options(options)
    keywords = options | {"loss": loss, "data": data, "saveat": saveat}
    read = read_options(real_keywords(model, with_tables(model, keywords)))
    objective = model_loss(real_form(model), t_span, read, estimate, scale, seed := read_seed(seed), each)
    return minimise(objective, objective.estimates, starts, seed)


def check_options(options: Mapping[str, Any]) -> None:
    """The keywords that a fit has besides its own."""
    if "period" in options:
        raise InputError(
            "A fit takes no period, since it cannot search for a steady state. For repeated doses, use Study.fit "
            "on records with steady-state doses. Otherwise fit over a t_span that is long enough for the "
            "cycle to settle, with the data in its last period."
        )
    check_names(options, also=("estimate", "scale", "starts", "each"))


def model_loss(
    model: Model,
    t_span: Any,
    options: Options,
    estimate: Any,
    scale: Any,
    seed: int,
    each: bool,
    kind: Callable[..., ModelLoss] = ModelLoss,
) -> ModelLoss:
    """With every check of a fit's options."""
    if options.loss is None:
        raise InputError("A fit needs a loss, such as loss=kg.loss.normal('seen', 'x', 0.1), and its data.")
    if each not in (True, False):
        raise InputError(f"each must be True or False, not {each!r:.60}.")
    for name in _OF_RESULTS:
        if getattr(options, name) is not None:
            raise InputError(f"A fit takes no {name}: it keeps only the loss, by the names in estimate.")
    if fires_reactions(options.method):
        raise InputError(
            f"A fit needs gradients, and with {options.method} counts change in whole steps. "
            "Fit the rate equations, or the Langevin equation."
        )
    t_span, options, _ = adopt(model, t_span, options)
    estimates = read_estimates(model, options, estimate, scale)
    reversible = options.method is None or family_of(method_named(options.method).name).reverse_templates
    if options.differentiation is None and len(estimates.names) > MOST_FORWARD and reversible:
        options = options._replace(differentiation="reverse")
    return kind(model, t_span, with_step_limit(options, _MAX_STEPS), estimates, bool(each), seed)


def with_step_limit(options: Options, max_steps: int) -> Options:
    """Unless the caller has limited the steps' number, or their length."""
    is_free = options.max_steps is None and options.dt is None and options.max_dt is None
    return options._replace(max_steps=max_steps) if is_free else options
