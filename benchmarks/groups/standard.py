"""The Lorenz ensemble that other ensemble solvers publish: rho over 0..21, t over 0..1, end states only."""

from functools import partial

from benchmarks import ours
from benchmarks.ensembles import LORENZ
from benchmarks.machine import COMPILERS, compiler_command
from benchmarks.peers import fma_peak
from benchmarks.processes import in_new_process
from benchmarks.results import Diagram, Reading, Row
from benchmarks.settings import scaled
from benchmarks.timing import (
    CALL_SECONDS,
    Entrant,
    best_time,
    if_present,
    in_turns,
    measure,
    peer,
    relabelled,
)
from kerngen.runtime.compiler import instruction_set

FLOPS = 174 * 1000
DIFFRAX_SIZES = (4096, 16384)


def _fixed(entrant: Entrant | Reading) -> Reading:
    return if_present(measure, entrant, LORENZ, limit=ours.FIXED_ERROR_LIMIT)


def _adaptive(entrant: Entrant | Reading) -> Reading:
    return if_present(measure, entrant, LORENZ, ours.TOLERANCE, limit=ours.ADAPTIVE_ERROR_LIMIT)


def _at_peak() -> Reading:
    peak = fma_peak.flops_per_second()
    return Reading(f"FMA peak, {peak / 1e9:.0f} Gflop/s", FLOPS / peak)


def _beside_peak() -> list[Reading]:
    fixed, adaptive = ours.entrant(LORENZ, **ours.FIXED), ours.entrant(LORENZ)
    return in_turns(partial(_fixed, fixed), partial(_adaptive, adaptive), _at_peak)


def lorenz():
    of_peak, times_diffrax = (0.9, 25) if instruction_set() == "avx512" else (0.75, 20)
    for compiler in COMPILERS:
        if (command := compiler_command(compiler)) is None:
            yield Row(ours.FIXED_WORK, Reading(f"{compiler} absent", None))
            continue
        *readings, peak = in_new_process(_beside_peak, KERNGEN_CXX=command)
        fixed, adaptive = (relabelled(reading, f"{reading.label}, {compiler}") for reading in readings)
        yield Row(ours.FIXED_WORK, fixed, peak, of_peak)
        yield Row(ours.ADAPTIVE_WORK, adaptive)

    entrants = (
        ours.entrant(LORENZ, **ours.FIXED),
        peer("diffrax_vmap", LORENZ, "Tsit5", DIFFRAX_SIZES, **ours.FIXED),
    )
    fixed, theirs = in_turns(*(partial(_fixed, entrant) for entrant in entrants))
    yield Row(ours.FIXED_WORK, fixed, theirs)
    entrants = (
        ours.entrant(LORENZ),
        peer("diffrax_vmap", LORENZ, "Tsit5", DIFFRAX_SIZES),
        peer("odeint", LORENZ),
    )
    adaptive, diffrax, odeint = in_turns(*(partial(_adaptive, entrant) for entrant in entrants))
    for theirs, goal in ((diffrax, times_diffrax), (odeint, 8)):
        yield Row(ours.ADAPTIVE_WORK, adaptive, theirs, goal)
    for name in ("numba_loops", "torchdiffeq_batch", "scipy_loop"):
        yield Row(ours.ADAPTIVE_WORK, adaptive, _adaptive(peer(name, LORENZ)))


def _call_times(entrant: Entrant) -> list[tuple[int, float]]:
    """(size, microseconds for the call), up to the size at which a call takes a good part of a second."""
    points = []
    for size in (16 * 8**power for power in range(7)):
        values = LORENZ.values(size)
        entrant.solve(values, ours.TOLERANCE)
        seconds = best_time(lambda values=values: entrant.solve(values, ours.TOLERANCE), CALL_SECONDS / 4, 1)
        points.append((size, seconds * 1e6))
        if seconds > scaled(0.2, 0.005):
            break
    return points


def sizes():
    entrants = [
        ours.entrant(LORENZ),
        peer("diffrax_vmap", LORENZ, "Tsit5", ()),
        *(
            peer(name, LORENZ)
            for name in ("heyoka_batch", "odeint", "numba_loops", "torchdiffeq_batch", "scipy_loop")
        ),
    ]
    curves = {entrant.name: _call_times(entrant) for entrant in entrants if isinstance(entrant, Entrant)}
    yield Diagram("sizes", ours.ADAPTIVE_WORK, "trajectories", "microseconds for the whole call", curves)
