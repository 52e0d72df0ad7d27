"""DLPack, the protocol by which array libraries lend each other memory."""

import ctypes
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kerngen.errors import InputError
from kerngen.targets.catalogue import RUNTIMES

HOST = 1
DEVICE_TYPES = {
    name: runtime.dlpack_devices[0] for name, runtime in RUNTIMES.items() if runtime.dlpack_devices
}
_TARGETS = {kind: name for name, runtime in RUNTIMES.items() for kind in runtime.dlpack_devices}
_KINDS = {0: "i", 1: "u", 2: "f", 6: "b"}
# A versioned tensor follows a version, a context, a deleter and flags.
_TENSOR_OFFSETS = {b"dltensor": 0, b"dltensor_versioned": 32}
ELEMENTS = tuple(map(np.dtype, ("f8", "f4", "i8", "i4", "i2", "i1", "u8", "u4", "u2", "u1", "b1")))


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def tensor_in(capsule: Any) -> _Tensor:
    name = _capsule_name(capsule)
    return _Tensor.from_address(_capsule_pointer(capsule, name) + _TENSOR_OFFSETS[name])


@dataclass(frozen=True, eq=False)
class View:
    """Where an array's elements lie. The memory stays valid as long as `owner` lives."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None  # In bytes; None for C order.
    dtype: np.dtype[Any]
    owner: Any

    def outline(self) -> NDArray[Any]:
        """A NumPy array of this layout, for its arithmetic on strides. Reading an element would crash."""
        interface = {
            "version": 3,
            # An empty array may have no address, which NumPy would take to mean something else.
            "data": (self.address or 256, False),
            "shape": self.shape,
            "strides": self.strides,
            "typestr": self.dtype.str,
        }
        return np.asarray(SimpleNamespace(__array_interface__=interface, owner=self.owner))


def location(value: Any) -> tuple[str, int] | None:
    """The target and device index of an array that some target can read in place; None for anything else."""
    if value is None or isinstance(value, int | float | np.ndarray):
        return None
    try:
        kind, index = value.__dlpack_device__()
    except (AttributeError, BufferError, TypeError, ValueError):
        return None
    return (_TARGETS[kind], int(index)) if kind in _TARGETS else None


def borrow(value: Any, stream: int) -> View:
    """Another library's array. That library makes `stream` wait until the array's values are ready."""
    try:
        try:
            capsule = value.__dlpack__(stream=stream, max_version=(1, 0))
        except TypeError:
            capsule = value.__dlpack__(stream=stream)
    except (BufferError, RuntimeError) as error:
        raise InputError(f"A GPU array could not be read: {error}") from error
    tensor = tensor_in(capsule)
    wanted = (_KINDS.get(tensor.code), tensor.bits, tensor.lanes)
    dtype = next((known for known in ELEMENTS if (known.kind, 8 * known.itemsize, 1) == wanted), None)
    if dtype is None:
        name = getattr(value, "dtype", "this type")
        raise InputError(f"A GPU array must hold float32, float64, integers or Booleans, not {name}.")
    axes = range(tensor.ndim)
    strides = tuple(tensor.strides[axis] * dtype.itemsize for axis in axes) if tensor.strides else None
    # The capsule stays unconsumed, so that its own destructor gives the memory back.
    return View(
        tensor.data + tensor.byte_offset, tuple(tensor.shape[axis] for axis in axes), strides, dtype, capsule
    )


def lend(view: View, device: tuple[int, int], max_version: tuple[int, int] | None) -> Any:
    """A capsule for `view`. NumPy makes it, since its deleter is safe in any thread and at exit."""
    versioned = max_version is not None and np.lib.NumpyVersion(np.__version__) >= "2.1.0"
    capsule = view.outline().__dlpack__(max_version=max_version) if versioned else view.outline().__dlpack__()
    tensor = tensor_in(capsule)
    tensor.device_type, tensor.device_id = device
    return capsule
