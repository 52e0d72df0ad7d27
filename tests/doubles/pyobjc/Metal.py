"""A double of PyObjC's Metal module: two GPUs that run a command buffer when it is waited for."""

import collections
import ctypes
import hashlib
import os
import runpy
import tempfile
import weakref
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import objc

_host_compiler = runpy.run_path(str(Path(__file__).resolve().parent.parent / "host_compiler.py"))

MTLMathModeSafe, MTLMathFloatingPointFunctionsPrecise, MTLResourceStorageModeShared = 0, 1, 0
MTLCommandBufferStatusCommitted, MTLCommandBufferStatusCompleted, MTLCommandBufferStatusError = 2, 4, 5
MTLSizeMake = collections.namedtuple("MTLSize", "width height depth")

_GUARD_BYTES, _GUARD, _UNWRITTEN = 256, 0xA5, 0xFF
_BUFFER, _REFERENCE, _POSITION = 1, 2, 3  # Parameter::Kind

# The tests' controls, as in gpu.hpp.
_values = collections.Counter({"memory": 2**30, "devices": 2, "macos": 15})
_faults = []


def double_get(name):
    return _values[name.decode()]


def double_set(name, value):
    _values[name.decode()] = value


def double_take_faults():
    taken, _faults[:] = "\n".join(_faults), []
    return taken.encode()


def _require(condition, fault):
    """Real Metal would abort the process, or carry on with garbage."""
    if not condition:
        _faults.append(fault)
        raise RuntimeError(fault)


def _error(code, text):
    return SimpleNamespace(code=lambda: code, localizedDescription=lambda: text)


class _Parameter(ctypes.Structure):
    _fields_ = (("kind", ctypes.c_int), ("size", ctypes.c_uint), ("alignment", ctypes.c_uint))


class _Signature(ctypes.Structure):
    _fields_ = (
        ("count", ctypes.c_int),
        ("parameters", ctypes.POINTER(_Parameter)),
        ("run", ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint, ctypes.c_void_p)),
    )


class MTLCompileOptions:
    fast_arithmetic = fast_functions = True

    @classmethod
    def new(cls):
        return cls()

    def respondsToSelector_(self, selector):
        return selector == "setFastMathEnabled:" or _values["macos"] >= 15

    def setFastMathEnabled_(self, enabled):
        self.fast_arithmetic = self.fast_functions = enabled

    def setMathMode_(self, mode):
        _require(_values["macos"] >= 15, "mathMode needs macOS 15")
        self.fast_arithmetic = mode != MTLMathModeSafe

    def setMathFloatingPointFunctions_(self, functions):
        self.fast_functions = functions != MTLMathFloatingPointFunctionsPrecise


class _Buffer:
    def __init__(self, device, size):
        self.device = device
        self._guarded = np.full(size + 2 * _GUARD_BYTES, _GUARD, np.uint8)
        self.data = self._guarded[_GUARD_BYTES:-_GUARD_BYTES]
        self.data[:] = _UNWRITTEN

    def length(self):
        return self.data.size

    def contents(self):
        return SimpleNamespace(as_buffer=self._as_buffer)

    def _as_buffer(self, size):
        _require(size <= self.data.size, "a view past a buffer")
        return memoryview(self.data[:size])

    def overrun(self):
        return np.any(self._guarded[:_GUARD_BYTES] != _GUARD) or np.any(
            self._guarded[-_GUARD_BYTES:] != _GUARD
        )


class _CommandBuffer:
    """Its own encoder too."""

    def __init__(self, queue):
        _require(objc.in_pool(), "a command buffer outside an autorelease pool")
        self._queue, self._slots, self._status, self._error, self._ended = queue, {}, 0, None, False

    def computeCommandEncoder(self):
        return self

    def setComputePipelineState_(self, pipeline):
        _require(pipeline.device is self._queue.device, "another device's pipeline")
        self._signature = pipeline.signature

    def setBuffer_offset_atIndex_(self, buffer, offset, index):
        _require(buffer.device is self._queue.device and offset == 0 and index < 31, "a bad buffer binding")
        self._slots[index] = buffer

    def setBytes_length_atIndex_(self, data, length, index):
        _require(len(data) == length <= 4096, "setBytes takes up to 4 KB")
        self._slots[index] = _Buffer(self._queue.device, length)
        self._slots[index].data[:] = np.frombuffer(data, np.uint8)

    def dispatchThreadgroups_threadsPerThreadgroup_(self, groups, threads):
        _require(groups.width > 0 and 0 < threads.width <= 1024, "a dispatch of an impossible shape")
        parameters = self._signature.parameters[: self._signature.count]
        bound = [parameter for parameter in parameters if parameter.kind != _POSITION]
        _require(sorted(self._slots) == list(range(len(bound))), "too few or too many arguments")
        for index, parameter in enumerate(bound):
            fits = parameter.kind == _REFERENCE and parameter.size == self._slots[index].length()
            _require(fits or parameter.kind == _BUFFER, "an argument of the wrong size")
        self._shape = groups.width, threads.width

    def endEncoding(self):
        self._ended = True

    def commit(self):
        _require(self._ended, "a commit before endEncoding")
        self._status = MTLCommandBufferStatusCommitted
        self._queue.committed.append(self)
        _values.update(["launches", f"launches on {self._queue.device.index}"])

    def waitUntilCompleted(self):
        while self in self._queue.committed:
            self._queue.committed.popleft().run()

    def run(self):
        buffers = [self._slots.pop(index) for index in sorted(self._slots)]
        addresses = np.array([buffer.data.ctypes.data for buffer in buffers] + [0], np.uintp)
        arguments = addresses.ctypes.data + addresses.itemsize * np.arange(addresses.size, dtype=np.uintp)
        if code := _values["fail commit"]:
            self._error = _error(code, "Execution of the command buffer was aborted")
        else:
            self._signature.run(arguments.ctypes.data, *self._shape, (ctypes.c_long * 2)())
        if any(buffer.overrun() for buffer in buffers):
            _faults.append("a write past a buffer")
            self._error = _error(3, "Caused GPU Address Fault Error")
        self._status = MTLCommandBufferStatusError if self._error else MTLCommandBufferStatusCompleted

    def status(self):
        return self._status

    def error(self):
        return self._error


class _Queue:
    def __init__(self, device):
        self.device, self.committed = device, collections.deque()

    def commandBuffer(self):
        return _CommandBuffer(self)


class _Device:
    def __init__(self, index):
        self.index, self._buffers = index, weakref.WeakSet()

    def name(self):
        return f"Metal double {self.index}"

    def isLowPower(self):
        return False

    def recommendedMaxWorkingSetSize(self):
        return _values["memory"]

    def maxBufferLength(self):
        return _values["memory"] // 2

    def currentAllocatedSize(self):
        return sum(buffer.length() for buffer in list(self._buffers))

    def newCommandQueue(self):
        return _Queue(self)

    def newBufferWithLength_options_(self, size, options):
        _require(size > 0 and options == MTLResourceStorageModeShared, "a buffer that the host cannot use")
        if size > min(self.maxBufferLength(), _values["memory"] - self.currentAllocatedSize()):
            return None
        buffer = _Buffer(self, size)
        self._buffers.add(buffer)
        objc.returning_owned(b"newBufferWithLength:options:", buffer)
        _values.update(["allocations", "allocations made"])
        weakref.finalize(buffer, _values.subtract, ["allocations"])
        return buffer

    def newLibraryWithSource_options_error_(self, text, options, _):
        _require(not options.fast_arithmetic and not options.fast_functions, "fast math was left on")
        # Even safe math fuses products into sums, unless the source forbids it.
        contraction = f"-ffp-contract={'off' if 'fp contract(off)' in text else 'fast'}"
        folder = Path(os.environ["KERNGEN_DOUBLES_FOLDER"])
        path = folder / f"metal-{hashlib.sha256(text.encode()).hexdigest()}.so"
        if not path.exists():
            with tempfile.TemporaryDirectory(dir=folder) as drafts:
                result = _host_compiler["build"]("metal", text, Path(drafts, "kernel.so"), [contraction])
                if result.returncode:
                    return None, _error(3, result.stderr)
                Path(drafts, "kernel.so").replace(path)
        library = ctypes.CDLL(str(path))
        return SimpleNamespace(
            newFunctionWithName_=lambda name: _Signature.in_dll(library, f"signature_{name}")
        ), None

    def newComputePipelineStateWithFunction_error_(self, function, _):
        if _values["fail newComputePipelineState"]:
            return None, _error(3, "Compute function exceeds available stack space")
        return SimpleNamespace(
            device=self, signature=function, maxTotalThreadsPerThreadgroup=lambda: 384
        ), None


_DEVICES = [_Device(0), _Device(1)]


def MTLCopyAllDevices():
    return _DEVICES[: _values["devices"]]
