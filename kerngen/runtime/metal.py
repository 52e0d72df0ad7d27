"""The launcher for Apple GPUs, through PyObjC. Metal keeps its own disk cache of compiled kernels."""

import functools
import sys
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from kerngen.emit.source import Source
from kerngen.errors import TargetError
from kerngen.runtime import forks
from kerngen.runtime.launcher import Device, Launcher, threads_within

_BUFFER_SLOTS = 31
_GROUP_SIZE = 64
_RESIDENT_THREADS = 2**18  # About what the largest Apple GPU holds. Metal does not tell.
_MEMORY_REMEDY = "Pass a smaller chunk, or save fewer values."
_SIZE_REMEDY = "Use an explicit method, or pass target='cpu'."
# By MTLCommandBufferError. The watchdog reports a timeout, or on Apple silicon an internal error.
_WATCHDOG_REMEDY = "macOS may have ended it to keep the display responsive: pass a smaller chunk."
_REMEDIES = {1: _WATCHDOG_REMEDY, 2: _WATCHDOG_REMEDY, 8: _MEMORY_REMEDY, 12: _SIZE_REMEDY}


@functools.cache
def _modules() -> tuple[Any, Any]:
    try:
        import Metal
        import objc
    except ImportError as error:
        remedy = "install kerngen's 'metal' extra, or pip install pyobjc-framework-Metal"
        message = f"needs PyObjC: {remedy}." if sys.platform == "darwin" else "runs only on macOS."
        raise TargetError(f"The metal target {message}") from error
    # Before 13.1 PyObjC does not know that the caller owns what these return, and so never frees it.
    owned = {"required": True, "retval": {"type": b"@", "already_retained": True}}
    sizes = {"arguments": {2: {"type": b"Q"}, 3: {"type": b"Q"}}}
    objc.registerMetaDataForSelector(b"NSObject", b"newBufferWithLength:options:", owned | sizes)
    objc.registerMetaDataForSelector(b"NSObject", b"newCommandQueue", owned)
    return Metal, objc


def _all_devices() -> list[Any]:
    return sorted(_modules()[0].MTLCopyAllDevices() or (), key=lambda device: bool(device.isLowPower()))


def _describe(error: Any) -> str:
    return str(error.localizedDescription()) if error is not None else "no reason was given"


@dataclass(frozen=True, eq=False)
class _Kernel:
    pipeline: Any
    resident_threads: int


class MetalLauncher(Launcher):
    """Keeps buffers in memory that the host shares, and checks how each command buffer ended."""

    # The watchdog has been seen to end command buffers well within a second.
    launch_seconds = 0.03

    def __init__(self, device: Device) -> None:
        super().__init__(device)
        self._metal, self._objc = _modules()
        self._device = _all_devices()[device.index]
        self._thread = threading.local()

    @classmethod
    def devices(cls) -> list[Device]:
        found = [
            Device("metal", index, str(gpu.name()), True, ("float32",), gpu.recommendedMaxWorkingSetSize())
            for index, gpu in enumerate(_all_devices())
        ]
        if not found:
            raise TargetError("Metal found no GPU, as in some virtual machines. Pass target='cpu'.")
        return found

    def free_memory(self) -> int:
        # Half, since the results come out of the same memory.
        room = (self._device.recommendedMaxWorkingSetSize() - self._device.currentAllocatedSize()) // 2
        return int(max(min(room, self._device.maxBufferLength()), 0))

    def _safe_math(self) -> Any:
        options = self._metal.MTLCompileOptions.new()
        # A PyObjC too old for the constants, or a macOS before 15, has only the older switch.
        if hasattr(self._metal, "MTLMathModeSafe") and options.respondsToSelector_("setMathMode:"):
            options.setMathMode_(self._metal.MTLMathModeSafe)
            options.setMathFloatingPointFunctions_(self._metal.MTLMathFloatingPointFunctionsPrecise)
        else:
            options.setFastMathEnabled_(False)
        return options

    def compile(self, source: Source) -> _Kernel:
        if len(source.arguments) > _BUFFER_SLOTS:
            raise TargetError(
                f"The kernel takes {len(source.arguments)} buffers, and Metal allows {_BUFFER_SLOTS}. "
                "Pass target='cpu'."
            )
        with self._objc.autorelease_pool():
            library, error = self._device.newLibraryWithSource_options_error_(
                source.text, self._safe_math(), None
            )
            if library is None:
                raise TargetError(
                    f"newLibraryWithSource failed. Update macOS, or pass target='cpu'.\n{_describe(error)}"
                )
            function = library.newFunctionWithName_(source.entry)
            pipeline, error = self._device.newComputePipelineStateWithFunction_error_(function, None)
            if pipeline is None:
                raise TargetError(f"newComputePipelineState failed: {_describe(error)}. {_SIZE_REMEDY}")
        kernel = _Kernel(pipeline, threads_within(_RESIDENT_THREADS, source))
        forks.keep_in_children(kernel)
        return kernel

    def resident_threads(self, kernel: _Kernel) -> int:
        return kernel.resident_threads

    def allocate(self, size: int) -> Any:
        buffer = self._device.newBufferWithLength_options_(
            max(int(size), 1), self._metal.MTLResourceStorageModeShared
        )
        if buffer is None and self.pool.clear():
            return self.allocate(size)
        if buffer is None:
            raise TargetError(f"newBufferWithLength failed: no memory for {size:,} bytes. {_MEMORY_REMEDY}")
        return buffer

    def _view(self, buffer: Any, offset: int, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        """Part of a buffer as an array, once this thread's launches have done with it."""
        self.wait()
        return np.ndarray(shape, dtype, buffer.contents().as_buffer(buffer.length()), offset)

    def upload(
        self, buffer: Any, array: NDArray[Any], offset: int = 0, dtype: DTypeLike | None = None
    ) -> None:
        self._view(buffer, offset, array.shape, dtype or array.dtype)[...] = array

    def download(self, array: NDArray[Any], buffer: Any, offset: int = 0) -> None:
        array[...] = self._view(buffer, offset, array.shape, array.dtype)

    def launch(self, kernel: _Kernel, items: int, arguments: Sequence[Any]) -> None:
        if items == 0:
            return
        if not hasattr(self._thread, "queue"):
            self._thread.queue, self._thread.launches = self._device.newCommandQueue(), []
        size = min(_GROUP_SIZE, kernel.pipeline.maxTotalThreadsPerThreadgroup())
        # Without a pool, a Python thread never releases its command buffers, nor the buffers that they hold.
        with self._objc.autorelease_pool():
            commands = self._thread.queue.commandBuffer()
            encoder = commands.computeCommandEncoder()
            encoder.setComputePipelineState_(kernel.pipeline)
            for index, value in enumerate(arguments):
                if isinstance(value, np.ndarray):
                    encoder.setBytes_length_atIndex_(value.tobytes(), value.nbytes, index)
                else:
                    encoder.setBuffer_offset_atIndex_(value, 0, index)
            groups, threads = (self._metal.MTLSizeMake(n, 1, 1) for n in (-(-int(items) // size), size))
            encoder.dispatchThreadgroups_threadsPerThreadgroup_(groups, threads)
            encoder.endEncoding()
            commands.commit()
        self._thread.launches.append(commands)

    def wait(self) -> None:
        launches, self._thread.launches = getattr(self._thread, "launches", []), []
        with self._objc.autorelease_pool():
            for commands in launches:
                commands.waitUntilCompleted()
            for commands in launches:
                if commands.status() != self._metal.MTLCommandBufferStatusCompleted:
                    error = commands.error()
                    remedy = _REMEDIES.get(error and error.code(), "Pass target='cpu'.")
                    raise TargetError(f"A Metal command buffer failed: {_describe(error)}. {remedy}")
