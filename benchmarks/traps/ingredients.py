"""The ingredients, each with its spellings."""

from benchmarks.traps import blocks, clocks, events, sources
from benchmarks.traps.parts import Spelling


def _named(module, names: str) -> dict[str, Spelling]:
    return {name.replace("_", " "): getattr(module, name) for name in names.split()}


_MOVING = (clocks.ramp, clocks.decay, clocks.orbit)

EQUATIONS: dict[str, dict[str, Spelling]] = {
    "time_pulse": sources.spelled(sources.PULSES, clocks.time),
    "gamma_pulse": _named(sources, "gamma_from_the_start delayed_gamma erlang"),
    "periodic_pulse": _named(sources, "pulse_of_sine von_mises pulse_of_remainder"),
    "state_pulse": sources.spelled(sources.PULSES, *_MOVING),
    "time_window": sources.spelled(sources.WINDOWS, clocks.time) | _named(sources, "window_of_remainder"),
    "state_window": sources.spelled(sources.WINDOWS, *_MOVING),
    "sines": _named(sources, "sines_compared sines_heaviside sines_clipped"),
    "pole": _named(blocks, "michaelis_menten supplied_uptake reciprocal_uptake hill_uptake"),
    "guard": sources.spelled(sources.GUARDS, clocks.time, clocks.ramp)
    | _named(sources, "daylight")
    | _named(blocks, "spherical_wave"),
    "relay": _named(blocks, "piecewise_relay sign_relay thermostat outrun_tracker"),
    "friction": _named(blocks, "sign_friction piecewise_friction breakaway"),
    "edge": _named(blocks, "torricelli guarded_torricelli fractional_order epidemic filling"),
    "singularity": _named(sources, "singular_onset singular_cusp singular_logarithm")
    | _named(blocks, "weibull steep_start"),
    "stiffness": _named(blocks, "fast_byproduct fast_exchange late_stiffness"),
    "growth": _named(blocks, "logistic_growth exponential_growth dip_and_return"),
}
EVENTS: dict[str, dict[str, Spelling]] = {
    "dose": _named(events, "scheduled_doses triggered_doses"),
    "counting": _named(events, "rises_of_sines crossings_of_sines turns"),
    "blow_up": _named(events, "exponential_spikes quadratic_spikes"),
    "asymptote": _named(events, "ceiling washout"),
}
INGREDIENTS = EQUATIONS | EVENTS
