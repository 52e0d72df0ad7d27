"""The variables, dimensions and attributes of a stored solution, and the way back from them."""

import functools
import hashlib
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kerngen.errors import InputError
from kerngen.results.contents import DOUBTFUL, ENDED_BY, ROLES, Contents, Key, title
from kerngen.results.deferred import Deferred
from kerngen.results.grids import ARRAYS, Grid, grids_in
from kerngen.status import Status
from kerngen.version import __version__

FORMAT_VERSION = 2
# What has no whole arrays is written as the first release reads it.
FLAT_VERSION = 1
VERSION_ATTRIBUTE = "kerngen_format_version"
MANIFEST_ATTRIBUTE = "kerngen_manifest"
# False in a store while a run is still streaming to it.
COMPLETE_ATTRIBUTE = "kerngen_complete"
# A name that is a path would lead out of a store.
_PLAIN_NAME = re.compile(r"[^./\\:]+")


@dataclass(frozen=True)
class Variable:
    """One array of the Contents as it is stored."""

    name: str
    key: Key
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    # The values of an index, which is no array of the Contents.
    index: Sequence[int] | None = None

    @property
    def is_coordinate(self) -> bool:
        return ROLES[self.key[0]].is_input

    @property
    def attributes(self) -> dict[str, Any]:
        if self.key == ("status",):
            return {"flag_values": list(map(int, Status)), "flag_meanings": " ".join(s.name for s in Status)}
        return {"long_name": title(self.key)} if title(self.key) != self.name else {}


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


class _Dimensions:
    """Those of whole arrays. Arrays share one where an index has the same name and the same values."""

    def __init__(self, names: Names, taken: Mapping[tuple[Any, ...], str]) -> None:
        self._names, self._dims = names, dict(taken)
        self.coordinates: list[Variable] = []

    def of(self, grids: list[Grid]) -> list[str]:
        """No variable can have a dimension twice, so an index that comes again gets another."""
        dims, seen = [], Counter[Any]()
        for grid in grids:
            along = dict(zip(grid.axes, grid.indices, strict=True))
            pairs = zip(grid.axes, grid.indices, strict=True)
            for axis, values in [(f"{grid.name}_entry", range(grid.size))] if grid.sparse_shape else pairs:
                index = axis, tuple(values)
                if (*index, seen[index]) not in self._dims:
                    dim = self._dims[*index, seen[index]] = self._names.claim(axis)
                    labels = (
                        {self._names.claim(a): along[a] for a in along}
                        if grid.sparse_shape
                        else {dim: values}
                    )
                    self.coordinates += [
                        Variable(n, ("index", n), (dim,), (len(v),), v) for n, v in labels.items()
                    ]
                dims.append(self._dims[*index, seen[index]])
                seen[index] += 1
        return dims


def variables(contents: Contents, portable: bool = True, caseless: bool = False) -> list[Variable]:
    """Each array's name and dimensions. `caseless` is for Zarr, whose names become folders."""
    names = Names(portable, caseless)
    # These come last, so that they rename nothing.
    late = dict.fromkeys(
        key for key in (*contents.having("label"), DOUBTFUL, ENDED_BY) if key in contents.arrays
    )
    named = {key: names.claim(title(key)) for key in contents.having(*ROLES) if key not in late}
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
    matrices = {("array_param", name): grid for name, grid in grids_in(contents.facts, "matrix").items()}
    last_axes = {}
    for key in contents.arrays:
        if (
            (pattern := ROLES[key[0]].last_axis)
            and (pattern, key[1]) not in last_axes
            and key not in matrices
        ):
            last_axes[pattern, key[1]] = names.claim(pattern.format(key[1]))
    # A gradient by an indexed parameter shares that parameter's axis.
    lists = {
        (f"{name}_index", tuple(range(array.shape[-1])), 0): last_axes["{0}_index", name]
        for name, array in contents.named("array_param").items()
        if name in grids_in(contents.facts, "by") and ("array_param", name) not in matrices
    }
    dimensions = _Dimensions(names, lists)
    # The values first, so that it is they that keep the indices' names.
    own = {key: dimensions.of(contents.grids(key)) for key in contents.having("value", "value_mean", *ROLES)}
    own |= {key: dimensions.of([matrices[key]]) for key in contents.arrays if key in matrices}
    named |= {key: names.claim(title(key)) for key in late}
    found = []
    for key in contents.arrays:
        role, axes, shape = ROLES[key[0]], contents.batch_axes(key), contents.arrays[key].shape
        dims = [batch[axis] for axis in axes] + [time] * (role.timed and contents.timed)
        if role.last_axis and key not in matrices:
            dims.append(last_axes[role.last_axis, key[1]])
        later = matrices[key].shape if key in matrices else shape[len(contents.shape) :]
        found.append(Variable(named[key], key, (*dims, *own[key]), (*(shape[axis] for axis in axes), *later)))
    return found + dimensions.coordinates


def source(contents: Contents, variable: Variable) -> Any:
    """The variable's data, wherever it is."""
    return contents.arrays[variable.key] if variable.index is None else np.array(variable.index, np.int64)


def values(contents: Contents, variable: Variable) -> Any:
    """The variable's data, in memory and in its stored shape."""
    array = np.asarray(source(contents, variable)).reshape(variable.shape)
    return array.astype(str) if array.dtype == object else array


def attributes(contents: Contents, stored: list[Variable]) -> dict[str, Any]:
    """The attributes of the whole. Text and small integers only, which every format can hold."""
    manifest: dict[str, Any] = {
        "shape": contents.shape,
        "sampled": contents.sampled,
        "facts": contents.facts,
        "variables": [
            {"name": v.name, "key": v.key, "shape": contents.arrays[v.key].shape}
            for v in stored
            if v.index is None
        ],
    }
    if contents.params is not None:
        manifest["params"] = {
            name: shared if shared is None else np.asarray(shared, np.float64).tolist()
            for name, shared in contents.params.items()
        }
    return {
        VERSION_ATTRIBUTE: FORMAT_VERSION if ARRAYS in contents.facts else FLAT_VERSION,
        "kerngen_version": __version__,
        **with_checksum(MANIFEST_ATTRIBUTE, json.dumps(manifest)),
    }


def with_checksum(name: str, text: str) -> dict[str, str]:
    """An attribute, and another that shows any damage to it."""
    return {name: text, f"{name}_sha256": hashlib.sha256(text.encode(errors="replace")).hexdigest()}


def is_intact(found: Mapping[str, Any], *names: str) -> bool:
    """Whether these attributes are there, and match their checksums. Early files have no checksums."""
    return all(
        name in found and found.get(key, text) == text
        for name in names
        for key, text in with_checksum(name, str(found.get(name))).items()
    )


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
    manifest = _manifest(found)
    contents = Contents(tuple(manifest["shape"]), {}, manifest["sampled"], manifest["facts"])
    if "params" in manifest:
        contents.params = {
            name: shared if shared is None else np.array(shared, np.float64)
            for name, shared in manifest["params"].items()
        }
    for entry in manifest["variables"]:
        key, shape, array = tuple(entry["key"]), tuple(entry["shape"]), fetch(entry["name"])
        if ROLES[key[0]].is_input:
            array = np.asarray(array).reshape(shape)
            # Each library has its own type for text.
            array = array.astype(object) if array.dtype.kind in "UT" else array
        if array.shape != shape:
            raise InputError(f"it is damaged: {entry['name']!r} has shape {array.shape}, not {shape}.")
        contents.arrays[key] = array
    if ("status",) in contents.arrays and DOUBTFUL not in contents.arrays:
        # The first release knew no doubts.
        none = functools.partial(np.zeros, contents.shape, np.bool_)
        contents.arrays[DOUBTFUL] = Deferred(contents.shape, np.dtype(np.bool_), none)
    return contents


def stored_order(found: Mapping[str, Any]) -> dict[Key, int]:
    """Each array's place in a file's manifest."""
    return {tuple(entry["key"]): place for place, entry in enumerate(_manifest(found)["variables"])}


def _manifest(found: Mapping[str, Any]) -> dict[str, Any]:
    if not is_intact(found, MANIFEST_ATTRIBUTE):
        raise InputError("it is damaged: its manifest is missing, or does not match its checksum.")
    manifest: dict[str, Any] = json.loads(str(found[MANIFEST_ATTRIBUTE]))
    for entry in manifest["variables"]:
        if not _PLAIN_NAME.fullmatch(entry["name"]):
            raise InputError(f"it is damaged: no array can be called {entry['name']!r:.60}.")
        if entry["key"][0] not in ROLES:
            raise InputError(
                f"it holds an array of the kind {entry['key'][0]!r:.60}, which kerngen {__version__} does not "
                "know. Upgrade kerngen."
            )
    return manifest
