"""Fused functions: SymPy expressions that are called like NumPy ufuncs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kerngen.emit.bodies import compiled
from kerngen.errors import InputError
from kerngen.fused.code import ElementwiseCode
from kerngen.inputs.arrays import Array, numbers
from kerngen.inputs.options import count
from kerngen.inputs.specify import dtype_named
from kerngen.model.expressions import name_of
from kerngen.model.formulas import Formulas
from kerngen.runtime.launcher import Device
from kerngen.runtime.targets import choose, launcher_for

# NumPy's iterator broadcasts, converts, and copies what overlaps. It passes on whole what needs none of that.
_ITERATION: Any = ("external_loop", "buffered", "grow_inner", "zerosize_ok", "copy_if_overlap")
_READ: Any = ("readonly", "aligned", "nbo", "overlap_assume_elementwise")
_WRITE: Any = (
    "writeonly",
    "aligned",
    "nbo",
    "overlap_assume_elementwise",
    "contig",
    "allocate",
    "no_subtype",
)
_BUFFERED_ELEMENTS = 2**18
_LAUNCH_ELEMENTS = 2**24
_OPERATIONS_WORTH_A_THREAD = 400_000


class _Kernel:
    """Formulas that are loaded on one device."""

    def __init__(self, function: Formulas, dtype: str, device: Device) -> None:
        self._code = code = ElementwiseCode(function, dtype)
        self._launcher = launcher = launcher_for(device)
        self._lanes = launcher.lanes(dtype, code.operations, code.operations)
        self._handle = compiled(launcher.compile, code.source(device.target, self._lanes))
        self._tables = [launcher.to_device(code.tables.pack())] if code.tables.size else []

    def run(self, inputs: Sequence[Array], outputs: Sequence[Array], threads: int | None) -> None:
        """Over equally long vectors, of which the outputs are contiguous, in chunks that fit the device."""
        launcher = self._launcher
        brief = launcher.least_speeds(self._code.dtype)[0] * launcher.launch_seconds / self._code.operations
        size = max(1, min(_LAUNCH_ELEMENTS, int(brief)))
        if not launcher.shares_memory:
            each = (len(inputs) + len(outputs)) * outputs[0].itemsize
            size = max(1, min(size, launcher.free_memory() // 2 // each))
        for start in range(0, len(outputs[0]), size):
            part = slice(start, start + size)
            self._launch([array[part] for array in inputs], [array[part] for array in outputs], threads)

    def _launch(self, inputs: list[Array], outputs: list[Array], threads: int | None) -> None:
        launcher, lanes, size = self._launcher, self._lanes.count, len(outputs[0])
        steps = [array.strides[0] // array.itemsize for array in inputs]
        for k, step in enumerate(steps):
            if step == 0:
                inputs[k] = inputs[k][:1]
            elif not launcher.shares_memory or abs(step) >= 2**31:
                inputs[k], steps[k] = np.ascontiguousarray(inputs[k]), 1
        share = 1
        if lanes > 1:
            workers = threads if threads and launcher.shares_memory else launcher.workers()
            workers = min(workers, 1 + size * self._code.operations // _OPERATIONS_WORTH_A_THREAD)
            share = lanes * -(-size // (lanes * workers))
        results = outputs if launcher.shares_memory else [launcher.allocate(a.nbytes) for a in outputs]
        settings = self._code.settings(size, share, steps)
        arguments = [settings, *map(launcher.to_device, inputs), *results, *self._tables]
        launcher.launch(self._handle, -(-size // share), arguments)
        launcher.wait()
        if not launcher.shares_memory:
            for array, buffer in zip(outputs, results, strict=True):
                launcher.download(array, buffer)


class Elementwise(Formulas):
    """A function of arrays, made by `elementwise`. It compiles at the first call in each precision."""

    def __init__(
        self,
        arguments: Any,
        expressions: Any,
        name: str,
        target: str | None,
        dtype: Any,
        device: int | None,
        threads: int | None,
    ) -> None:
        super().__init__(arguments, expressions, name)
        self.dtype = None if dtype is None else dtype_named(dtype)
        self._target, self._device = target, device
        self._threads = None if threads is None else count(threads, "threads")
        if self._device is not None and not hasattr(self._device, "__index__"):
            raise InputError(
                f"An elementwise function runs on one device: give its index, not {self._device!r}."
            )
        self._kernels: dict[tuple[str, Device], _Kernel] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_kernels": {}}

    def __call__(self, *arrays: Any, out: Any = None) -> Any:
        """The expressions' values, broadcast as by a ufunc. `out` is an array or a tuple of them."""
        names = [name_of(argument) for argument in self.arguments]
        if len(arrays) != len(names):
            raise InputError(
                f"{self.name}({', '.join(names)}) takes {len(names)} array(s), not {len(arrays)}."
            )
        inputs = [
            numbers(array, f"The argument {n!r}", "float64") for n, array in zip(names, arrays, strict=True)
        ]
        # As in NumPy, Python's own numbers do not raise the precision.
        typed = [a.dtype for a, given in zip(inputs, arrays, strict=True) if type(given) not in (int, float)]
        dtype = self.dtype or _precision(typed)
        if dtype == "float32":
            inputs = [numbers(a, f"The argument {n!r}", dtype) for n, a in zip(names, inputs, strict=True)]
        outputs = self._read_out(out)
        _check_shapes(dict(zip(names, inputs, strict=True)), outputs)

        key = dtype, choose(self._target, self._device, dtype)[0]
        if key not in self._kernels:
            self._kernels[key] = _Kernel(self, *key)
        with np.nditer(
            [*inputs, *outputs],
            _ITERATION,
            [_READ] * len(inputs) + [_WRITE] * len(outputs),
            [dtype] * (len(inputs) + len(outputs)),
            casting="same_kind",
            buffersize=_BUFFERED_ELEMENTS,
        ) as blocks:
            for block in blocks:
                self._kernels[key].run(block[: len(inputs)], block[len(inputs) :], self._threads)
            made = blocks.operands[len(inputs) :]
        results = [
            given if given is not None else new if new.ndim else new[()]
            for given, new in zip(outputs, made, strict=True)
        ]
        return tuple(results) if self._several else results[0]

    def _read_out(self, out: Any) -> list[Array | None]:
        wanted = len(self.expressions)
        outputs = [None] * wanted if out is None else list(out) if isinstance(out, tuple) else [out]
        if len(outputs) != wanted:
            raise InputError(f"out must be a tuple of {wanted}: an array, or None, for each expression.")
        given = [array for array in outputs if array is not None]
        for k, array in enumerate(given):
            if not isinstance(array, np.ndarray) or np.ma.isMaskedArray(array) or array.dtype.kind != "f":
                kind = f"{type(array).__name__} of {getattr(array, 'dtype', 'objects')}"
                raise InputError(f"out takes plain NumPy arrays of floats, not a {kind}.")
            if not array.flags.writeable:
                raise InputError("An array in out is read-only.")
            if any(np.shares_memory(array, other) for other in given[:k]):
                raise InputError("Two arrays in out overlap, so one result would overwrite the other.")
        return outputs


def _precision(dtypes: list[np.dtype[Any]]) -> str:
    common = np.result_type(*dtypes) if dtypes else np.dtype(float)
    if common.itemsize > 8:
        raise InputError(
            f"Kernels have no {common}. Convert the arrays, or pass dtype='float64' to elementwise."
        )
    return "float32" if common.kind == "f" and common.itemsize <= 4 else "float64"


def _check_shapes(inputs: dict[str, Array], outputs: list[Array | None]) -> None:
    shapes = [(name, array.shape) for name, array in inputs.items()]
    given = [array.shape for array in outputs if array is not None]
    try:
        common = np.broadcast_shapes(*(shape for _, shape in shapes), *given)
    except ValueError:
        common = None
    if common is None or any(shape != common for shape in given):
        listed = ", ".join(f"{name} {shape}" for name, shape in [*shapes, *(("out", s) for s in given)])
        raise InputError(f"These shapes do not broadcast{' to that of out' if given else ''}: {listed}.")


def elementwise(
    arguments: Any,
    expressions: Any,
    target: str | None = None,
    *,
    name: str = "elementwise",
    dtype: Any = None,
    device: int | None = None,
    threads: int | None = None,
) -> Elementwise:
    """A function of arrays that computes SymPy expressions in one kernel, broadcasting like a NumPy ufunc.

    Args:
        arguments: The symbols, in the order of the arrays that the function takes.
        expressions: One expression; or a list, for a function that returns a tuple.
        target, device, threads: Where to run, as for `solve`; `device` is one index.
        name: The start of the file and symbol names that `generate` writes.
        dtype: "float32" or "float64". By default it follows the arrays of each call.
    """
    return Elementwise(arguments, expressions, name, target, dtype, device, threads)
