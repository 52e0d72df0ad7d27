"""What Python can do and the C interface cannot, by the names under which it may be asked for."""

from typing import Any

from kerngen.errors import InputError

_STEADY = (
    "The C interface has no steady states, periodic or not. "
    "Write the model's solver, and solve or advance until the states settle."
)
_DOSING = (
    "The C interface has no dosing studies. "
    "Write the doses as events at an indexed parameter's times, and pass those lists from C."
)
_FITS = (
    "The C interface has no fits. "
    "A solver with a loss and its sensitivities gives an optimiser of your own what it needs."
)
PETAB = "The C interface has no PEtab problems. Write the solver of the problem's SBML file."
_MOMENTS = (
    "The C interface does not reduce to moments. It gives each trajectory's results, to be summed in C."
)
_SIMULATION = "The C interface has no Simulation. Write its model's solver, whose _advance carries states on."
_SOLVER = "The C interface is written from a model and options, and not from a Solver."

# By the name of an option or a flag.
OPTIONS = {
    **dict.fromkeys(("steady", "steady_state", "period", "accumulators"), _STEADY),
    **dict.fromkeys(("records", "compartments", "lag", "fraction", "rate", "duration"), _DOSING),
    **dict.fromkeys(("estimate", "starts", "scale", "each"), _FITS),
    "reduce": _MOMENTS,
    "t_span": "The span is an argument of each call in C.",
}
# By name, since PEtab's classes come from a layer above and need an extra.
_CLASSES = {"Study": _DOSING, "Fit": _FITS, "Problem": PETAB, "Simulation": _SIMULATION, "Solver": _SOLVER}


def refuse_subject(subject: Any) -> None:
    kind = type(subject)
    if kind.__module__.startswith("kerngen.") and kind.__name__ in _CLASSES:
        raise InputError(_CLASSES[kind.__name__])


def refuse_option(name: str, spelt: str) -> None:
    if name in OPTIONS:
        raise InputError(f"{spelt} is not for generated sources. {OPTIONS[name]}")
