"""The variables, dimensions and attributes of a stored solution, and the way back from them."""

import json
import re
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kerngen.errors import InputError
from kerngen.status import Status
from kerngen.version import __version__

FORMAT_VERSION = 1
VERSION_ATTRIBUTE = "kerngen_format_version"
MANIFEST_ATTRIBUTE = "kerngen_manifest"
# False in a store while a run is still streaming to it.
COMPLETE_ATTRIBUTE = "kerngen_complete"

# A role, followed by the user's names: ("value", "x"), ("event_value", "bounce", "x"), ("status",).
Key = tuple[str, ...]


@dataclass(frozen=True)
class Role:
    """How a kind of array is named, and which axes it has after those of the batch."""

    name: str
    # Whether it has the axis of saved times, if there are any.
    timed: bool = False
    last_axis: str | None = None
    # An input has only the batch axes along which it varies.
    is_input: bool = False


# In the order in which they claim names: a later one that clashes gains an underscore.
ROLES = {
    "t": Role("t", timed=True, is_input=True),
    "status": Role("status"),
    "value": Role("{0}", timed=True),
    "summary": Role("{0}"),
    "param": Role("{0}", is_input=True),
    "array_param": Role("{0}", last_axis="{0}_index", is_input=True),
    "initial": Role("initial_{0}", is_input=True),
    "span": Role("span_{0}", is_input=True),
    "seed": Role("seed", is_input=True),
    "t_end": Role("t_end"),
    "final": Role("final_{0}"),
    "stats": Role("{0}"),
    "event_count": Role("{0}_count"),
    "event_t": Role("{0}_t", last_axis="{0}_firing"),
    "event_value": Role("{0}_{1}", last_axis="{0}_firing"),
    "value_grad": Role("d{0}_d{1}", timed=True),
    "summary_grad": Role("d{0}_d{1}"),
    "end_grad": Role("d{0}_d{1}"),
    "value_mean": Role("mean_{0}", timed=True),
    "value_var": Role("var_{0}", timed=True),
    "summary_mean": Role("mean_{0}"),
    "summary_var": Role("var_{0}"),
    "n": Role("n"),
    "label": Role("{0}", is_input=True),
}


@dataclass
class Contents:
    """All that a Solution holds, as plain arrays.

    An array's shape is `shape`, then the axes of its role. An input's has 1 wherever it does not vary.
    Outputs may be anything with a shape and a dtype, such as arrays that are still on disk.
    """

    shape: tuple[int, ...]
    arrays: dict[Key, Any]
    # Whether the last axis of `shape` counts noise samples.
    sampled: bool = False
    # What is no array, such as the model's name and the seed; JSON must be able to hold it.
    facts: dict[str, Any] = field(default_factory=dict)

    @property
    def timed(self) -> bool:
        return ("t",) in self.arrays

    def having(self, *roles: str) -> dict[Key, Any]:
        """The arrays of some roles, role by role."""
        return {key: array for role in roles for key, array in self.arrays.items() if key[0] == role}

    def batch_axes(self, key: Key) -> list[int]:
        """The batch axes that an array really has."""
        if not ROLES[key[0]].is_input:
            return list(range(len(self.shape)))
        axes = [axis for axis in range(len(self.shape)) if self.arrays[key].shape[axis] != 1]
        # A sweep of one value still names its axis.
        return axes or ([0] if key[0] != "t" and self.shape[:1] == (1,) else [])

    def swept(self, axis: int) -> list[Key]:
        """The numeric inputs that vary along this axis alone."""
        return [key for key in self.having("param", "initial", "span") if self.batch_axes(key) == [axis]]


@dataclass(frozen=True)
class Variable:
    """One array of the Contents as it is stored."""

    name: str
    key: Key
    dims: tuple[str, ...]
    shape: tuple[int, ...]

    @property
    def is_coordinate(self) -> bool:
        return ROLES[self.key[0]].is_input

    @property
    def attributes(self) -> dict[str, Any]:
        if self.key == ("status",):
            return {"flag_values": list(map(int, Status)), "flag_meanings": " ".join(s.name for s in Status)}
        return {"long_name": title(self.key)} if title(self.key) != self.name else {}


def title(key: Key) -> str:
    """What an array is called, unless that clashes or does not suit a file."""
    return ROLES[key[0]].name.format(*key[1:])


class Names:
    """Hands out names that differ from each other."""

    def __init__(self, portable: bool = False, caseless: bool = False) -> None:
        self._portable, self._caseless = portable, caseless
        self._taken: set[str] = set()

    def claim(self, name: str) -> str:
        if self._portable:
            # Fit for netCDF, for a zip entry and for a folder on any system.
            name = re.sub(r"[^\w\[\](),+=@-]", "_", unicodedata.normalize("NFC", name))[:56]
            name = name if name[:1].isalnum() and not name.startswith("kerngen_") else f"v_{name}"
        stem, repeats = name, 0
        while (spelling := name.casefold() if self._caseless else name) in self._taken:
            repeats += 1
            name = f"{stem}_{repeats if repeats > 1 else ''}"
        self._taken.add(spelling)
        return name


def variables(contents: Contents, portable: bool = True, caseless: bool = False) -> list[Variable]:
    """Each array's name and dimensions. `caseless` is for Zarr, whose names become folders."""
    names = Names(portable, caseless)
    named = {key: names.claim(title(key)) for key in contents.having(*ROLES) if key[0] != "label"}
    batch = []
    members = len(contents.shape) - contents.sampled
    for axis in range(len(contents.shape)):
        swept = contents.swept(axis)
        if len(swept) == 1:
            batch.append(named[swept[0]])
        elif axis == members:
            batch.append(names.claim("sample"))
        else:
            batch.append(names.claim("trajectory" if members == 1 else f"axis_{axis}"))
    time = named["t",] if contents.timed and not contents.batch_axes(("t",)) else names.claim("save")
    last_axes = {}
    for key in contents.arrays:
        if (pattern := ROLES[key[0]].last_axis) and (pattern, key[1]) not in last_axes:
            last_axes[pattern, key[1]] = names.claim(pattern.format(key[1]))
    # Labels come last, so that adding them to a finished store renames nothing.
    named |= {key: names.claim(title(key)) for key in contents.having("label")}
    found = []
    for key in contents.arrays:
        role, axes, shape = ROLES[key[0]], contents.batch_axes(key), contents.arrays[key].shape
        dims = [batch[axis] for axis in axes] + [time] * (role.timed and contents.timed)
        if role.last_axis:
            dims.append(last_axes[role.last_axis, key[1]])
        kept = (*(shape[axis] for axis in axes), *shape[len(contents.shape) :])
        found.append(Variable(named[key], key, tuple(dims), kept))
    return found


def values(contents: Contents, variable: Variable) -> Any:
    """The variable's data, in memory and in its stored shape."""
    array = np.asarray(contents.arrays[variable.key]).reshape(variable.shape)
    return array.astype(str) if array.dtype.kind in "OT" else array


def attributes(contents: Contents, stored: list[Variable]) -> dict[str, Any]:
    """The attributes of the whole. Text and small integers only, which every format can hold."""
    manifest = {
        "shape": contents.shape,
        "sampled": contents.sampled,
        "facts": contents.facts,
        "variables": [{"name": v.name, "key": v.key, "shape": contents.arrays[v.key].shape} for v in stored],
    }
    return {
        VERSION_ATTRIBUTE: FORMAT_VERSION,
        "kerngen_version": __version__,
        MANIFEST_ATTRIBUTE: json.dumps(manifest),
    }


def restore(found: Mapping[str, Any], fetch: Callable[[str], Any]) -> Contents:
    """The Contents, from a file's attributes and its arrays by name. Only the inputs are read here."""
    if VERSION_ATTRIBUTE not in found:
        raise InputError("it is not a solution saved by kerngen.")
    if int(found[VERSION_ATTRIBUTE]) > FORMAT_VERSION:
        raise InputError(
            f"it has format version {found[VERSION_ATTRIBUTE]}, and kerngen {__version__} reads up to "
            f"version {FORMAT_VERSION}. Upgrade kerngen."
        )
    if not found.get(COMPLETE_ATTRIBUTE, True):
        raise InputError("the run that writes it is unfinished. Repeat that run to resume it.")
    manifest = json.loads(str(found[MANIFEST_ATTRIBUTE]))
    contents = Contents(tuple(manifest["shape"]), {}, manifest["sampled"], manifest["facts"])
    for entry in manifest["variables"]:
        key, shape, array = tuple(entry["key"]), tuple(entry["shape"]), fetch(entry["name"])
        if ROLES[key[0]].is_input:
            array = np.asarray(array).reshape(shape)
        if array.shape != shape:
            raise InputError(f"it is damaged: {entry['name']!r} has shape {array.shape}, not {shape}.")
        contents.arrays[key] = array
    return contents
