"""``sol.grad``."""

import functools
from typing import Any

import numpy as np

from kerngen.errors import InputError, MissingName, suggest
from kerngen.inputs.arrays import Array
from kerngen.model.complexes.names import part_names
from kerngen.model.ranges import split_name
from kerngen.results.contents import Contents
from kerngen.results.deferred import Deferred
from kerngen.results.grids import grids_in, picked, places
from kerngen.results.named import NamedArrays, elements_of

_ROLES = ("end_grad", "summary_grad", "value_grad")


class Gradients:
    """By what is differentiated, each with a last axis of directions."""

    def __init__(self, contents: Contents) -> None:
        facts, self._directions = contents.facts, {by: k for k, by in enumerate(contents.facts["directions"])}
        if not self._directions:
            raise InputError("This solution has no derivatives: pass sensitivities=[...] to solve.")
        self._matrices = grids_in(facts, "matrix")
        self._places = dict(places(facts["directions"], grids_in(facts, "by")))
        first = next(iter(self._places))
        stacks = {key[1]: view for key, view in contents.views.items() if key[0] in _ROLES} or {
            name: self._stacked([contents.arrays[role, name, by] for by in self._places])
            for role, name, by in contents.having(*_ROLES)
            if by == first
        }
        caveat = "Reverse mode differentiates the loss alone." * ("t_end" not in stacks)
        self._stacks = NamedArrays(
            stacks, "saved value or summary", caveat, grids_in(facts, "saved"), later=1
        )

    def _stacked(self, parts: list[Any]) -> Deferred:
        """Arrays that are still on disk stay there."""
        at = list(self._places.values())
        shape = (*parts[0].shape[: parts[0].ndim - np.ndim(at[0])], len(self._directions))
        return Deferred(shape, parts[0].dtype, functools.partial(_joined, parts, at, shape))

    def of(self, name: Any, by: str | None) -> Array:
        stacked = self._stacks[name]
        if by is None:
            return stacked
        if by in self._directions:
            return stacked[..., self._directions[by]]
        found: Array
        if by in self._matrices and not (by in self._places and np.ndim(self._places[by]) == 2):
            found = self._by_some_entries(stacked, by)
        elif by in self._places:
            found = picked(stacked, self._places[by])
        elif (elements := elements_of(by, self._directions)) is not None:
            found = stacked[..., np.vectorize(self._directions.get)(elements)]
        else:
            raise self._missing(by)
        return found

    def _by_some_entries(self, stacked: Array, by: str) -> Array:
        """NaN for the matrix's other entries: those derivatives were not computed, and need not be 0."""
        matrix = self._matrices[by]
        known = {split_name(name)[1]: k for name, k in self._directions.items() if split_name(name)[0] == by}
        if not known:
            raise self._missing(by)
        found = np.full((*stacked.shape[:-1], *(matrix.sparse_shape or matrix.shape)), np.nan, stacked.dtype)
        found[..., *np.transpose(list(known))] = np.asarray(stacked)[..., list(known.values())]
        return found

    def _missing(self, by: str) -> MissingName:
        re, im = part_names(by)
        if any(re in (name, split_name(name)[0]) for name in self._directions):
            return MissingName(f"{by!r} is complex, so it has two derivatives: by {re!r} and by {im!r}.")
        return MissingName(f"{by!r} is not among the sensitivities. {suggest(by, self._places)}")


def _joined(parts: list[Any], at: list[Any], shape: tuple[int, ...]) -> Array:
    joined = np.empty(shape, parts[0].dtype)
    for part, place in zip(parts, at, strict=True):
        joined[..., place] = np.asarray(part)
    return joined
