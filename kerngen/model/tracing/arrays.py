"""NumPy arrays of traced values and numbers. NumPy moves the elements about, and ufuncs come here."""

import functools
import operator
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from kerngen.model.tracing.nodes import (
    CONDITIONS,
    RECORDING,
    Node,
    Restart,
    is_constant,
    lift,
    refuse,
    select,
    truth,
)
from kerngen.model.tracing.operations import RULES

UNTRACEABLE = "Write it in elementary functions, tabulate it with kg.Table, or define it with kg.c_function."


class Traced(np.ndarray[Any, Any]):
    """Stands for every array of floats, since any of them may be assigned a traced value."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return apply_ufunc(ufunc, method, *inputs, **options)

    def __getitem__(self, key: Any) -> Any:
        key = key.mask if type(key) is Places else key
        if _is_mask(key) and key.shape == self.shape and not RECORDING.get().picks:
            return Picked(key.copy(), self.copy())
        return super().__getitem__(_known_key(key))

    def __setitem__(self, key: Any, value: Any) -> None:
        key = key.mask if type(key) is Places else key
        if type(value) is Picked:
            if not (value.has_mask(key) and key.shape == self.shape):
                _pick()
            key, value = ..., where(key, value.values, self)
        if isinstance(value, np.ndarray) and value.size == 1:
            value = value.flat[0]
        if _is_mask(key) and key.shape == self.shape and np.ndim(value) == 0:
            key, value = ..., where(key, value, self)
        super().__setitem__(_known_key(key), np.float64(value) if type(value) in (int, float) else value)

    def __float__(self) -> float:
        return float(self.item())

    @property  # type: ignore[misc]
    def real(self) -> Any:
        return each(lambda x: x.real, self) if has_complex(self) else self

    @property  # type: ignore[misc]
    def imag(self) -> Any:
        return each(lambda x: x.imag, self)

    def astype(self, dtype: Any, *_: Any, **__: Any) -> Any:
        kind = np.dtype(getattr(dtype, "__wrapped__", dtype)).kind
        if not is_traced(self):
            return promoted(plain(self).astype(getattr(dtype, "__wrapped__", dtype)))
        if kind == "f" and has_complex(self):
            return self.real
        return self != 0 if kind == "b" else np.trunc(self) if kind in "iu" else self.copy()

    def dot(self, other: Any) -> Any:  # type: ignore[override]
        return dot(self, other)


def _pick(*_: Any, **__: Any) -> NoReturn:
    RECORDING.get().picks = True
    RECORDING.get().interrupt(Restart())


class Places:
    """Where a traced mask is true. A use that needs their number starts the trace again, with true arrays."""

    def __init__(self, mask: Any) -> None:
        self.mask = mask

    __getattr__ = __array__ = __bool__ = __len__ = __iter__ = __getitem__ = __setitem__ = _pick


class Picked(Places, np.lib.mixins.NDArrayOperatorsMixin):
    """The elements at those places. All of `values` are computed, so the mask makes no branches."""

    def __init__(self, mask: Any, values: Any) -> None:
        self.mask, self.values = mask, values

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return apply_ufunc(ufunc, method, *inputs, **options)

    def has_mask(self, mask: Any) -> bool:
        if not isinstance(mask, np.ndarray) or mask.shape != self.mask.shape:
            return False
        return all(lift(a) is lift(b) for a, b in zip(mask.flat, self.mask.flat, strict=True))

    def sum(self, *args: Any, **options: Any) -> Any:
        if any(value is not None for value in (*args, *options.values())):
            _pick()
        return where(self.mask, self.values, 0).sum()

    def mapped(self, ufunc: np.ufunc, method: str, inputs: Any, out: Any, options: Any) -> "Picked":
        """An operator in place gives a new one and spends this, since a branch could not undo a change to it."""
        fits = (self.has_mask(x.mask) if type(x) is Picked else not np.ndim(x) for x in inputs)
        in_place = out is None or (isinstance(out, tuple) and out[0] is self)
        if method != "__call__" or ufunc.signature or options or not in_place or not all(fits):
            _pick()
        values = apply_ufunc(ufunc, method, *(x.values if type(x) is Picked else x for x in inputs))
        if out is not None:
            del self.values
        return Picked(self.mask, values)


def places(condition: Any) -> Any:
    """np.where with one argument."""
    mask = each(truth, condition)
    if _is_mask(mask) and not RECORDING.get().picks:
        return Places(mask)
    return np.nonzero(np.array([bool(x) for x in mask.flat]).reshape(mask.shape))


def _is_mask(key: Any) -> bool:
    return isinstance(key, np.ndarray) and any(
        type(x) is Node and x.op in CONDITIONS for x in (key.flat if key.dtype == object else ())
    )


def _known_key(key: Any) -> Any:
    if type(key) is tuple:
        return tuple(map(_known_key, key))
    if isinstance(key, np.ndarray) and key.dtype == object:
        if _is_mask(key):
            return np.array([bool(x) for x in key.flat]).reshape(key.shape)
        return np.array([operator.index(lift(x)) for x in key.flat], int).reshape(key.shape)
    return operator.index(key) if type(key) is Node else key


def is_traced(value: Any) -> bool:
    """Whether there is a node in it."""
    if isinstance(value, np.ndarray):
        return value.dtype == object and Node in map(type, value.flat)
    if isinstance(value, list | tuple):
        return any(map(is_traced, value))
    return type(value) is Node


def has_complex(value: Any) -> bool:
    return any(x.is_complex if type(x) is Node else isinstance(x, complex) for x in objects(value).flat)


def plain(value: Any) -> Any:
    """What has no nodes, as the user's code would have had it. Writing to a copy would be lost, so it fails."""
    if isinstance(value, np.ndarray) and value.dtype == object:
        array = np.array(value.tolist()).reshape(value.shape)
        array.flags.writeable = False
        return array
    return type(value)(map(plain, value)) if type(value) in (list, tuple) else value


def promoted(value: Any) -> Any:
    """With its arrays of floats able to hold nodes."""
    if type(value) is np.ndarray and value.dtype.kind in "fcO":
        if not value.ndim:
            return value[()]
        if value.dtype != object:
            # NumPy's floats, unlike Python's, divide by zero as the array would have.
            kind = complex if value.dtype.kind == "c" else float
            value = np.fromiter(value.astype(kind).flat, object, value.size).reshape(value.shape)
        return value.view(Traced)
    return type(value)(map(promoted, value)) if type(value) in (list, tuple) else value


def objects(value: Any) -> Any:
    """As an ordinary array of objects."""
    return np.asarray(value, dtype=object)


def each(function: Callable[..., Any], *operands: Any) -> Any:
    return promoted(np.frompyfunc(function, len(operands), 1)(*map(objects, operands)))


def where(condition: Any, yes: Any, no: Any) -> Any:
    return each(lambda c, a, b: select(c, a, b) if type(c) is Node else a if c else b, condition, yes, no)


def total(terms: Any) -> Any:
    return functools.reduce(operator.add, terms, np.float64(0))


def _inner(row: Any, column: Any) -> Any:
    pairs = list(zip(row, column, strict=True))
    kept = [(a, b) for a, b in pairs if not (is_constant(a, 0) or is_constant(b, 0))]
    # A few zeros stay, so that the rows of a dense matrix keep one shape.
    return total(a * b for a, b in (kept if 2 * len(kept) <= len(pairs) else pairs))


def matmul(left: Any, right: Any) -> Any:
    a, b = objects(left), objects(right)
    if not (a.ndim and b.ndim) or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise ValueError(f"arrays of shapes {a.shape} and {b.shape} cannot be multiplied as matrices")
    if a.ndim > 2 or b.ndim > 2:
        return promoted(a @ b)
    columns = np.atleast_2d(b.T).tolist()
    products = [[_inner(row, column) for column in columns] for row in np.atleast_2d(a).tolist()]
    return promoted(objects(products).reshape(a.shape[:-1] + b.shape[1:]))


def dot(a: Any, b: Any) -> Any:
    if not isinstance(b, np.ndarray | list | tuple) and np.ndim(b):
        return a @ b
    if np.ndim(a) in (1, 2) and np.ndim(b) in (1, 2):
        return np.matmul(a, b) if isinstance(a, Traced) else matmul(a, b)
    return promoted(np.dot(objects(a), objects(b)))


def _scalar_rule(ufunc: np.ufunc) -> Any:
    if ufunc.__name__ not in RULES:
        refuse(f"{ufunc.__name__} of a state, a parameter or the time cannot be traced. {UNTRACEABLE}")
    rule = RULES[ufunc.__name__]

    def scalar(*operands: Any) -> Any:
        if type(operands[0]) is type(operands[-1]) is Node and len(operands) < 3:
            return rule(*operands)
        return rule(*map(lift, operands)) if Node in map(type, operands) else ufunc(*operands)

    return np.frompyfunc(scalar, ufunc.nin, 1)


def apply_ufunc(ufunc: np.ufunc, method: str, *inputs: Any, out: Any = None, **options: Any) -> Any:
    for value in inputs:
        if type(value) is Picked:
            return value.mapped(ufunc, method, inputs, out, options)
    if method == "at":
        return _scalar_rule(ufunc).at(objects(inputs[0]), _known_key(inputs[1]), *map(objects, inputs[2:]))
    if method == "__call__" and len(inputs) > ufunc.nin:
        inputs, out = inputs[: ufunc.nin], inputs[ufunc.nin :]
    target = out[0] if isinstance(out, tuple) else out
    mask = options.pop("where", True) if method == "__call__" else True
    options.pop("dtype", None)
    if not is_traced(inputs):
        result = promoted(getattr(ufunc, method)(*plain(inputs), **options))
    elif ufunc is np.matmul:
        result = matmul(*inputs)
    elif ufunc.__name__ == "vecdot":
        result = (np.conjugate(promoted(objects(inputs[0]))) * inputs[1]).sum(**{"axis": -1} | options)
    else:
        if options.get("where") is True:
            del options["where"]
        elif "where" in options and ufunc.identity is not None:
            inputs = (where(options.pop("where"), inputs[0], ufunc.identity),)
        result = _reduced_or_mapped(ufunc, method, inputs, options)
    return result if target is None else written(target, result, mask)


def written(target: Any, result: Any, mask: Any = True) -> Any:
    """As `out` and `where` do."""
    if target.dtype != object and is_traced(result):
        refuse(f"An array of {target.dtype} cannot hold a traced value. Make it with np.zeros, of floats.")
    target[...] = result if mask is True else where(mask, result, target)
    return target


def _reduced_or_mapped(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    rule, arrays = _scalar_rule(ufunc), [objects(x) for x in inputs]
    if method == "reduceat":
        arrays[1] = _known_key(arrays[1])
    axis = options.get("axis", 0)
    if method != "reduce" or isinstance(axis, int):
        return promoted(getattr(rule, method)(*arrays, **options))
    # NumPy reduces a Python function over one axis only.
    [array] = arrays
    axes = tuple(range(array.ndim)) if axis is None else axis
    moved = np.moveaxis(array, axes, range(len(axes)))
    keep = options.pop("keepdims", False)
    result = rule.reduce(moved.reshape(-1, *moved.shape[len(axes) :]), **options | {"axis": 0})
    return promoted(np.expand_dims(objects(result), axes) if keep else result)


def _node_ufunc(_: Node, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    return apply_ufunc(ufunc, method, *inputs, **options)


def _method(rule: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: rule(*map(lift, operands))


def _node_as_type(node: Node, dtype: Any) -> Any:
    return promoted(objects([node])).astype(dtype)[0]


Node.astype = _node_as_type  # type: ignore[attr-defined]
Node.__array_ufunc__ = _node_ufunc  # type: ignore[attr-defined]
# Within NumPy's own functions arrays are ordinary, and a ufunc calls each element's method of its name.
for _name in RULES.keys() - vars(Node).keys():
    setattr(Node, _name, _method(RULES[_name]))
