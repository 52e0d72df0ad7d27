"""Standard errors from Gauss-Newton matrices, and the estimates that those leave undetermined."""

import numpy as np

from kerngen.errors import warn
from kerngen.fitting.estimates import Estimates
from kerngen.fitting.rows import FEW, arranged, diagonal, solver, take
from kerngen.inputs.arrays import Array
from kerngen.inputs.options import LIMITS, Options
from kerngen.kernel.parts.tolerances import DEFAULT_RTOL
from kerngen.wording import listing


def standard_errors(matrix: Array, options: Options) -> Array:
    """Shape (S, P), from (S, P, P). NaN for an estimate that has a share in a flat direction."""
    size = matrix.shape[-1]
    rtol = DEFAULT_RTOL[options.dtype] if options.rtol is None else min(options.rtol, 1e-4)
    # With a unit diagonal, rounding and the tangents' own errors give a flat direction about this much curvature.
    least = size * max(16 * LIMITS[options.dtype][0], rtol**2)
    with np.errstate(all="ignore"):
        matrix = arranged(matrix)
        unit = np.where(diagonal(matrix) > 0, 1 / np.sqrt(diagonal(matrix)), 0.0)
        matrix = np.nan_to_num(matrix * unit[:, :, None] * unit[:, None, :], posinf=0, neginf=0)
        variances = np.full_like(unit, np.nan)
        if size <= FEW:
            solve = solver(matrix.copy(order="K"))
            for k, column in enumerate(np.eye(size)):
                variances[:, k] = solve(np.broadcast_to(column, unit.shape))[:, k]
        doubtful = np.flatnonzero(~((variances > 0.5) & (variances * size * least < 1)).all(axis=1))
        values, vectors = np.linalg.eigh(take(matrix, doubtful))
        flat, shares = (values < least)[:, None], vectors**2 / np.maximum(values, least)[:, None]
        known, unknown = (shares * ~flat).sum(axis=-1), (shares * flat).sum(axis=-1)
        variances[doubtful] = np.where(unknown > known, np.nan, known)
        errors: Array = np.sqrt(variances) * unit
    return errors


def name_unread(where: Array, estimates: Estimates) -> None:
    """`where` has shape (members, P). A threshold on which the loss only jumps has no slope either."""
    _name(where, estimates, "No term of the loss depends on {} (unless by jumps alone)")


def name_flat(where: Array, estimates: Estimates) -> None:
    _name(where, estimates, "The data do not determine {}: the curvature is singular")


def _name(where: Array, estimates: Estimates, message: str) -> None:
    if len(columns := np.flatnonzero(where.any(axis=0))):
        names = listing((estimates.names[k] for k in columns.tolist()), repr)
        share = share_of(int(np.count_nonzero(where.any(axis=1))), len(where))
        warn(
            f"{message.format(names)} at the best fit{share}. Such a value is arbitrary, and has no standard error."
        )


def share_of(number: int, members: int) -> str:
    return f" of {number:,} of the {members:,} members" * (members > 1)
