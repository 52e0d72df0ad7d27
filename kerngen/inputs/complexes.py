"""The options of a complex model's solve, as those of its real form."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from kerngen.errors import InputError
from kerngen.inputs.arrays import by_name
from kerngen.model.complexes.declared import has_complex_type
from kerngen.model.complexes.names import in_parts, part_names, stem
from kerngen.model.expressions import is_one_name, name_of
from kerngen.model.inventory import inventory
from kerngen.model.matrices import Entries, is_sparse
from kerngen.model.model import Model


def real_form(model: Model) -> Model:
    """The model that kernels are made from. What is no Model is left for others to refuse."""
    return (model._real or model) if isinstance(model, Model) else model


def real_keywords(model: Model, keywords: dict[str, Any]) -> dict[str, Any]:
    """With values and names in parts. Summaries wait for the Spec."""
    if real_form(model) is model:
        return keywords
    wholes, found = inventory(real_form(model)).wholes, dict(keywords)
    for option, given in keywords.items():
        if option in ("params", "initial"):
            found[option] = _split_values(model, by_name(given, option), option)
        elif option == "atol" and isinstance(given, Mapping):
            found[option] = {p: size for key, size in given.items() for p in in_parts([name_of(key)], wholes)}
        elif option in ("save", "sensitivities"):
            listed = [given] if is_one_name(given) else given
            if isinstance(listed, Iterable) and not isinstance(listed, set):
                found[option] = in_parts(map(name_of, listed), wholes)
    return found


def _split_values(model: Model, given: Mapping[str, Any], option: str) -> dict[str, Any]:
    declared, found = inventory(model), {}
    own = [*declared.params, *declared.arrays] if option == "params" else declared.states
    names = set(map(stem, own)).intersection(model.complex)
    for name, value in given.items():
        if stem(name) not in names:
            if stem(name) in model.complex:
                kind, other = ("state", "initial") if option == "params" else ("parameter", "params")
                raise InputError(f"{option} names {name!r}, which is a {kind}: pass it in {other}.")
            found[name] = value
            continue
        for part in given.keys() & part_names(name):
            raise InputError(f"{option} gives both {name!r} and its part {part!r}.")
        axes = 2 if name in declared.matrices else int(name in declared.arrays)
        found |= zip(part_names(name), value_parts(value, axes), strict=True)
    return found


def value_parts(value: Any, axes: int = 0) -> tuple[Any, Any]:
    """A framework's array stays one. A real value's imaginary part has only the `axes` that are no batch's."""
    if value is None:
        return None, None
    if isinstance(value, Entries):
        return Entries(value.matrix, value.values.real), Entries(value.matrix, value.values.imag)
    if hasattr(value, "iloc"):
        # Its index labels the members.
        if np.iscomplexobj(value):
            return value.apply(np.real), value.apply(np.imag)
    elif has_complex_type(value):
        return value.real, value.imag
    elif isinstance(value, list | tuple) or not hasattr(value, "dtype") or value.dtype == object:
        try:
            array = np.asarray(value)
            if array.dtype == object and not any(isinstance(item, str | None) for item in array.flat):
                array = array.astype(np.complex128)
        except (TypeError, ValueError, OverflowError, RuntimeError):
            return value, value  # For `numbers` to refuse.
        if array.dtype.kind == "c":
            return array.real, array.imag
    if is_sparse(value):
        return value, value * 0
    return value, np.zeros(tuple(np.shape(value))[-axes:]) if axes else 0.0
