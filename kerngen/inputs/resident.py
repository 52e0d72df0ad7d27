"""Takes in other libraries' GPU arrays, and decides whether the results stay on their device."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from kerngen.errors import InputError
from kerngen.model.expressions import name_of
from kerngen.model.inventory import inventory
from kerngen.model.model import Model
from kerngen.runtime import device_array, dlpack
from kerngen.runtime.driver import DriverLauncher
from kerngen.runtime.launcher import Device
from kerngen.runtime.targets import choose, launcher_for

# These send the results to other processes or to disk, or reduce them on the host.
_HOST_OPTIONS = ("executor", "out", "reduce")


def _launcher(device: Device) -> DriverLauncher:
    launcher = launcher_for(device)
    assert isinstance(launcher, DriverLauncher)
    return launcher


def adopt(model: Model, t_span: Any, options: dict[str, Any]) -> tuple[Any, dict[str, Any], bool]:
    """`t_span` and `options` with foreign GPU arrays made usable, and whether the results stay there.

    Tables, and times or a seed that all trajectories share, are copied to the host. So is everything if the
    options ask for another place to run.
    """
    span = list(t_span) if isinstance(t_span, tuple | list) else [t_span]
    named = {what: options[what] for what in ("params", "initial") if isinstance(options.get(what), Mapping)}
    given = [*span, options.get("saveat"), options.get("seed")]
    given += [value for values in named.values() for value in values.values()]
    places = {place for place in map(dlpack.location, given) if place}
    if not places:
        return t_span, options, False
    if len(places) > 1:
        listed = " and ".join(f"{target}:{index}" for target, index in sorted(places))
        raise InputError(f"The inputs are on different GPUs, {listed}. Move them to one.")
    [(target, index)] = places
    [home] = choose(target, index, "float64")
    options = {**options, "target": options.get("target") or target}
    if options["target"] == target and options.get("device") is None:
        options["device"] = index
    stays = all(options.get(name) is None for name in _HOST_OPTIONS)
    stays = stays and options["target"] == target and choose(target, options["device"], "float64") == [home]

    def adopted(value: Any, keep: bool = False) -> Any:
        if not dlpack.location(value):
            return value
        array = device_array.borrow(_launcher(home), value)
        return array if keep else np.asarray(array)

    def own_copy(value: Any, own_axes: int = 0) -> Any:
        """The solution shows these later, by which time the user may have changed them."""
        if not dlpack.location(value):
            return value
        array = adopted(value, keep=True)
        varies = stays and math.prod(array.shape[: array.ndim - own_axes]) > 1
        return device_array.duplicate(array, array.shape) if varies else np.asarray(array)

    tables = {table.name for table in inventory(model).tables}
    for what, values in named.items():
        options[what] = {key: adopted(v, stays and name_of(key) not in tables) for key, v in values.items()}
    options |= {
        name: own_copy(options[name], name == "saveat") for name in ("saveat", "seed") if name in options
    }
    if dlpack.location(t_span) and (ends := adopted(t_span, keep=True)).shape[:1] == (2,):
        t_span = ends[0], ends[1]
    return (
        tuple(map(own_copy, t_span)) if isinstance(t_span, tuple | list) else adopted(t_span),
        options,
        stays,
    )
