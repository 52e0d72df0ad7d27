"""Options that would be misread for a model with reactions."""

from kerngen.errors import InputError
from kerngen.inputs.options import Options
from kerngen.kernel.families.catalogue import fires_reactions
from kerngen.model.model import Model

MOST_TURNOVER = 0.5


def check_draws(model: Model, options: Options) -> None:
    if not fires_reactions(options.method):
        if model.reactions and not model.noise and options.samples is not None:
            raise InputError(
                "samples counts noise paths, and rate equations have none. Use method='gillespie' or "
                "method='tau_leap'."
            )
        return
    if options.method.lower() == "tau_leap" and (options.rtol or 0) > MOST_TURNOVER:
        raise InputError(
            f"With tau_leap, rtol is the share of a count that a leap may change: {MOST_TURNOVER} at most."
        )
