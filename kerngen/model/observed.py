"""Elements of arrays of observables, where formulas use them."""

from collections.abc import Callable, Mapping

import numpy as np
import sympy as sp
from numpy.typing import NDArray

from kerngen.errors import ModelError
from kerngen.model.arrays import Item, Numbers
from kerngen.model.expressions import name_of
from kerngen.model.ranges import split_name
from kerngen.model.verbatim import as_written


def observed_element(
    element: sp.Indexed, arrays: Mapping[str, NDArray[np.str_]], formula: Callable[[str], sp.Basic]
) -> sp.Basic:
    """For flux[j] in a Sum: the member of the row of all their formulas."""
    names = arrays[element.base.name]
    first, last = (np.array(split_name(names.flat[k])[1]) for k in (0, -1))
    if len(element.indices) != names.ndim or tuple(last - first + 1) != names.shape:
        raise ModelError(
            f"{name_of(element)} does not fit the observables {names.flat[0]} to {names.flat[-1]}."
        )
    place = element.indices[0] - int(first[0])
    for index, start, length in list(zip(element.indices, first.tolist(), names.shape, strict=True))[1:]:
        # Through a row of its own, so that its bounds are checked too.
        own = index - start
        if own.is_Integer and not 0 <= own < length:
            raise ModelError(f"{name_of(element)} is out of range: the last is {names.flat[-1]}.")
        place = place * length + (own if own.is_Integer else sp.floor(Item(Numbers(np.arange(length)), own)))
    return as_written(Item, sp.Tuple(*map(formula, names.flat)), place)
