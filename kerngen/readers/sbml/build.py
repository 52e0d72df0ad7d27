"""Assembles the Model of a `Network`."""

from collections.abc import Iterable
from typing import Any

import sympy as sp

from kerngen.errors import ModelError, warn
from kerngen.model.arguments import MAX_STATES
from kerngen.model.expressions import walk
from kerngen.model.model import Model
from kerngen.readers.sbml.events import convert_events
from kerngen.readers.sbml.extents import resetting
from kerngen.readers.sbml.fast import at_equilibrium, with_fixed_stoichiometry
from kerngen.readers.sbml.meanings import STARTED, Running
from kerngen.readers.sbml.network import Compartment, Network, Species
from kerngen.readers.sbml.operators import divide, times
from kerngen.readers.sbml.start import SbmlModel, Starting


def build_model(network: Network, name: str) -> Model:
    _check_size(network)
    time = _time_symbol(network)
    network = with_fixed_stoichiometry(network, time) if network.fast else network
    running = Running(network, time)
    states = [key for key in network.quantities if key in running.states]
    rhs = {running.symbol(key): running.slope(key) for key in states if key not in running.algebraic}
    slow = len(rhs)
    rhs, mass = at_equilibrium(running, rhs)
    extents = list(rhs)[slow:]
    initial = Starting(running).initial() | dict.fromkeys(extents, sp.S.Zero)
    events, holders = convert_events(running)
    events = resetting(events, extents)
    observables = _observables(running)
    history = Starting(running).history() if running.has_delays else {}
    if running.past_rates:
        rhs[STARTED], initial[STARTED], history[STARTED] = sp.S.Zero, sp.S.One, sp.S.Zero
        mass = None if mass is None else sp.diag(mass, 1)
    formulas = [*rhs.values(), *running.residuals.values(), *initial.values()]
    formulas += [observables[key] for key in observables if key in network.assignment_rules]
    formulas += [running.value(key) for key in (*network.kinetic_laws, *network.initial_assignments)]
    for event in events:
        formulas += [event.when, *(part for pair in (event.set or {}).items() for part in pair)]
        formulas += [part for part in (event.delay, event.priority) if part is not None]
    params = _parameters(running, _names_in(formulas))
    for key in running.defaults.keys() - params.keys():
        if key in observables:
            observables[key] = sp.nan
    return SbmlModel(
        running,
        rhs,
        initial=initial,
        history=history,
        params={sp.Symbol(key): default for key, default in params.items()} | dict.fromkeys(holders, 0),
        time=running.time,
        observables=observables,
        algebraic=running.residuals,
        mass=mass,
        events=events,
        name=name,
    )


def _check_size(network: Network) -> None:
    if not (network.quantities or network.kinetic_laws):
        raise ModelError("The model is empty: it has no species, compartment, parameter or reaction.")
    if len(network.flows) + len(network.rate_rules) + len(network.algebraic_rules) > MAX_STATES:
        raise ModelError(f"The model has more than {MAX_STATES:,} states, which is the limit.")


def _time_symbol(network: Network) -> sp.Symbol:
    name = "t"
    while name in network.quantities or name in network.kinetic_laws:
        name = "time" if name == "t" else f"{name}_"
    return sp.Symbol(name)


def _observables(running: Running) -> dict[str, sp.Basic]:
    """Everything that has an id and is no state; for a species, both amount and concentration."""
    network, values = running.network, {}
    for key, quantity in network.quantities.items():
        if isinstance(quantity, Species):
            value, size = running.value(key), running.value(quantity.compartment)
            values[key] = times(value, size) if quantity.means_concentration else value
            values[f"[{key}]"] = value if quantity.means_concentration else divide(value, size)
        elif key not in network.unsaved:
            values[key] = running.value(key)
    values |= {key: running.value(key) for key in network.kinetic_laws}
    states = {running.symbol(key).name for key in running.states}
    return {key: value for key, value in values.items() if key not in states}


def _names_in(formulas: Iterable[sp.Basic]) -> set[str]:
    seen: dict[int, Any] = {}
    return {node.name for node, _ in walk(formulas, seen) if isinstance(node, sp.Symbol)}


def _parameters(running: Running, used: set[str]) -> dict[str, float | None]:
    """The defaults, without the parameters that have no value and that nothing needs."""
    network, defaults = running.network, {}
    for key, quantity in network.quantities.items():
        if key in running.defaults and (key in used or running.defaults[key] is not None):
            defaults[key] = running.defaults[key]
        has_size = quantity.value is not None or key in network.initial_assignments
        if isinstance(quantity, Compartment) and not has_size and key in used & running.defaults.keys():
            warn(f"The compartment {key!r} has no size. It is 1 unless params= gives another.")
    return defaults
