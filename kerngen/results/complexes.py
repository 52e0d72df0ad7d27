"""Complex arrays from their parts. Kernels, files and plots have only those."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from kerngen.inputs.arrays import Array
from kerngen.model.complexes.names import SUFFIXES, in_wholes, part_names, whole_name
from kerngen.results.contents import Contents, Key
from kerngen.results.deferred import Deferred
from kerngen.results.grids import ARRAYS

# The fact that marks a complex model's solution.
COMPLEX = "complex"
_UNPAIRED = ("label", "stats", "span", "event_count", "event_total", "event_t")


def complex_array(re: Any, im: Any) -> Array:
    """Unlike re + 1j im, it keeps an infinite part from spoiling the other."""
    found = np.empty(
        np.broadcast_shapes(re.shape, im.shape), np.result_type(re.dtype, im.dtype, np.complex64)
    )
    found.real, found.imag = np.asarray(re), np.asarray(im)
    return found


def joined(re: Any, im: Any) -> Deferred:
    shape, dtype = np.broadcast_shapes(re.shape, im.shape), np.result_type(re.dtype, im.dtype, np.complex64)
    return Deferred(shape, dtype, functools.partial(complex_array, re, im))


def by_whole_name(arrays: Mapping[str, Any], join: Callable[[Any, Any], Any] = joined) -> dict[str, Any]:
    return {
        name: arrays[name] if name in arrays else join(*map(arrays.get, part_names(name)))
        for name in in_wholes(arrays)
    }


def paired(contents: Contents) -> Contents:
    """With one complex array for each pair of parts, which is made when it is asked for."""
    if COMPLEX not in contents.facts:
        return contents
    facts = dict(contents.facts)
    facts["names"] = in_wholes(facts["names"])
    if ARRAYS in facts:
        facts[ARRAYS] = {kind: _whole_grids(grids) | grids for kind, grids in facts[ARRAYS].items()}
    # The other part of a swept parameter may be one that all trajectories share.
    shared: dict[Key, Any] = {
        ("param", n): v for n, v in (contents.params or {}).items() if v is not None and not v.ndim
    }
    views = {key: view for key, view in contents.views.items() if key != ("value",)}
    return replace(contents, arrays=_paired(contents.arrays, shared), views=_paired(views, {}), facts=facts)


def _whole_grids(grids: Mapping[str, Any]) -> dict[str, Any]:
    return {
        whole: fields | {"axes": [axis.replace(name, whole, 1) for axis in fields["axes"]]}
        for name, fields in grids.items()
        if name.endswith(SUFFIXES[0]) and (whole := whole_name(name))
    }


def _paired(arrays: Mapping[Key, Any], shared: Mapping[Key, Any]) -> dict[Key, Any]:
    found: dict[Key, Any] = {}
    for key, array in arrays.items():
        # A gradient's last name is its direction, which stays a part.
        at = 2 if key[0] == "event_value" else 1
        if len(key) == 1 or key[0] in _UNPAIRED or (name := whole_name(key[at])) == key[at]:
            found[key] = array
            continue
        whole, *parts = ((*key[:at], each, *key[at + 1 :]) for each in (name, *part_names(name)))
        re, im = (arrays.get(part, shared.get(part)) for part in parts)
        # Parts that are swept along different axes go on naming those.
        if re is None or im is None or (re.shape != im.shape and all(part in arrays for part in parts)):
            found[key] = array
        elif key[0].endswith("_var"):
            found[whole] = Deferred(re.shape, re.dtype, functools.partial(np.add, re, im))
        else:
            found[whole] = joined(re, im)
    return found
