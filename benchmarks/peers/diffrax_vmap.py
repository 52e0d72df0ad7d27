"""Diffrax under `jit(vmap(...))`, with run-time error checks off."""

import contextlib
import os

os.environ["JAX_PLATFORMS"] = os.environ.get("KERNGEN_BENCH_JAX_PLATFORM", "cpu")
os.environ["EQX_ON_ERROR"] = "nan"

import diffrax
import jax
import jax.numpy as jnp
import numpy as np

from benchmarks import formulas
from benchmarks.ensembles import Ensemble
from benchmarks.settings import BUILD
from benchmarks.timing import Entrant

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_compilation_cache_dir", str(BUILD / "jax"))


def _end_state(term, method: str, end, start, args, dt=None, tolerances=None, **options):
    # The manual's advice for stiff problems, which here halves the time.
    gains = {"pcoeff": 0.3, "icoeff": 0.4} if method == "Kvaerno5" else {}
    controller = diffrax.ConstantStepSize() if dt else diffrax.PIDController(*tolerances, **gains)
    options = {"adjoint": diffrax.ForwardMode()} | options
    solver = getattr(diffrax, method)()
    found = diffrax.diffeqsolve(
        term, solver, 0 * end, end, dt, start, args, stepsize_controller=controller, throw=False, **options
    )
    return jnp.where(found.result == diffrax.RESULTS.successful, jnp.hstack(found.ys).ravel(), jnp.nan)


def _batched(name: str, member, sizes: tuple[int, ...], dtype: str = "float64") -> Entrant:
    run = jax.jit(jax.vmap(member, (0, None)))

    def solve(values, tolerance):
        # With 64-bit types on, times and weights would be float64 even for float32 states.
        with jax.enable_x64(dtype == "float64"):
            return np.asarray(run(values, tolerance))

    return Entrant(name, solve, sizes, dtype=dtype)


def _solver_for(ensemble: Ensemble, method: str, dt=None, dtype: str = "float64", **options):
    """`member(value, tolerance)`. An explicit method runs several times faster on a tuple of scalars."""
    slopes = formulas.python_function(ensemble, jnp)
    pack = jnp.stack if ensemble.problem["stiff"] else tuple
    term = diffrax.ODETerm(lambda t, y, p: pack(slopes(y, p)))

    def member(value, tolerance):
        start = pack([jnp.asarray(y, dtype) for y in ensemble.start])
        tolerances = None if dt else (tolerance, tolerance * ensemble.floor)
        return _end_state(term, method, ensemble.end, start, value, dt, tolerances, **options)

    return member


def entrant(ensemble: Ensemble, method: str, sizes: tuple[int, ...], dt=None, dtype="float64") -> Entrant:
    return _batched(f"Diffrax {method}", _solver_for(ensemble, method, dt, dtype), sizes, dtype)


@contextlib.contextmanager
def on_device(ensemble: Ensemble, method: str, dt, dtype: str):
    """Gives `run(values, tolerance)`, whose result stays on the device, and a function that puts arrays there."""
    with jax.enable_x64(dtype == "float64"):
        yield jax.jit(jax.vmap(_solver_for(ensemble, method, dt, dtype), (0, None))), jax.device_put


def lorenz_gradients(ensemble: Ensemble, mode: str, sizes: tuple[int, ...]) -> Entrant:
    """The end state's derivatives by sigma, rho and beta, in "forward" or "reverse" mode."""

    @diffrax.ODETerm
    def term(t, state, params):
        (x, y, z), (sigma, rho, beta) = state, params
        return sigma * (y - x), x * (rho - z) - y, x * y - beta * z

    # A checkpoint for every step, so that nothing is computed twice.
    reverse = {"adjoint": diffrax.RecursiveCheckpointAdjoint(checkpoints=128), "max_steps": 128}
    differentiate, options = (jax.jacfwd, {}) if mode == "forward" else (jax.jacrev, reverse)

    def member(value, tolerance):
        def end_state(params):
            start, tolerances = tuple(map(jnp.asarray, ensemble.start)), (tolerance, tolerance)
            return _end_state(term, "Tsit5", ensemble.end, start, params, None, tolerances, **options)

        params = ensemble.problem["params"] | {ensemble.swept: value}
        return jnp.stack(differentiate(end_state)(tuple(jnp.asarray(p, float) for p in params.values())), -1)

    return _batched(f"Diffrax Tsit5, {mode} mode", member, sizes)


def euler_maruyama(process, dtype: str, sizes: tuple[int, ...]) -> Entrant:
    """With UnsafeBrownianPath, the fastest path, which fixed steps allow."""
    shape = (process.processes,) if process.processes > 1 else ()

    def member(index, tolerance):
        key = jax.random.fold_in(jax.random.key(1), index.astype(jnp.uint32))
        path = diffrax.UnsafeBrownianPath(jax.ShapeDtypeStruct(shape, dtype), key)
        drift = diffrax.ODETerm(lambda t, y, _: process.drift(y, jnp))
        noise = diffrax.ControlTerm(lambda t, y, _: process.diffusion(y, jnp), path)
        start = jnp.asarray(process.start, dtype).squeeze()
        term = diffrax.MultiTerm(drift, noise)
        return _end_state(term, "Euler", process.end, start, None, process.dt)

    return _batched("Diffrax Euler", member, sizes, dtype)
