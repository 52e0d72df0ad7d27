"""The launcher for NVIDIA GPUs."""

import ctypes
import sys

from kerngen.emit.source import Source
from kerngen.errors import TargetError
from kerngen.runtime.cuda_drivers import BindingsDriver, CudaDriver, PyCudaDriver, bindings, pycuda
from kerngen.runtime.driver import DriverLauncher, Kernel
from kerngen.runtime.launcher import Device, survey_each
from kerngen.runtime.libraries import load_first
from kerngen.runtime.rtc import find_nvrtc, require_driver

_WARP = 32
_BLOCK_SIZES = (32, 64, 128, 256)
# Every architecture since Maxwell holds at least this many blocks on a multiprocessor, and deals out
# its registers among four schedulers, eight to a thread at a time.
_RESIDENT_BLOCKS, _SCHEDULERS, _REGISTER_STEP = 16, 4, 8


def occupancy(size: int, registers: int, processor_registers: int, processor_threads: int) -> int:
    """The threads that one multiprocessor holds, in blocks of this size."""
    warp_registers = -(-max(registers, 1) // _REGISTER_STEP) * _REGISTER_STEP * _WARP
    warps = processor_registers // _SCHEDULERS // warp_registers * _SCHEDULERS
    return min(min(warps * _WARP, processor_threads) // size, _RESIDENT_BLOCKS) * size


def block_size(registers: int, processor_registers: int, processor_threads: int) -> int:
    """The smallest block with the best occupancy: a block holds its place until its slowest thread ends."""
    return max(
        _BLOCK_SIZES, key=lambda size: occupancy(size, registers, processor_registers, processor_threads)
    )


def choose_driver() -> type[CudaDriver]:
    """PyCUDA where it is installed and loads, else cuda-bindings."""
    faults = ""
    for package, load, driver in (("pycuda", pycuda, PyCudaDriver), ("cuda", bindings, BindingsDriver)):
        try:
            load()
        except Exception as error:  # One built for another NumPy or toolkit may raise anything.
            own_modules = (package, f"{package}.bindings", f"{package}.driver")
            if not (isinstance(error, ModuleNotFoundError) and error.name in own_modules):
                faults += f" Importing {package} failed with {type(error).__name__}: {error}."
        else:
            return driver
    raise TargetError(
        f"The cuda target needs a binding: install kerngen's 'cuda' extra, or pip install cuda-bindings.{faults}"
    )


def _driver_library() -> ctypes.CDLL:
    library = load_first(["nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"])
    if library is None:
        raise TargetError("No NVIDIA driver was found. Install one, or pass another target.")
    return library


def has_gpu() -> bool:
    """Asks the driver without a binding."""
    library, count = _driver_library(), ctypes.c_int()
    return not library.cuInit(0) and not library.cuDeviceGetCount(ctypes.byref(count)) and count.value > 0


def _capability(driver: CudaDriver) -> int:
    return 10 * driver.attribute("COMPUTE_CAPABILITY_MAJOR") + driver.attribute("COMPUTE_CAPABILITY_MINOR")


class CudaLauncher(DriverLauncher):
    """Compiles with NVRTC, and launches in the primary context, which PyTorch, JAX and CuPy use too."""

    private_limit = 512 * 1024

    def __init__(self, device: Device) -> None:
        binding = choose_driver()
        _, version = binding.start()
        self._cuda = binding(device.index)
        self._capability = _capability(self._cuda)
        self._nvrtc = find_nvrtc(self._capability, version // 1000)
        super().__init__(device, self._cuda)

    @classmethod
    def versions(cls) -> list[str]:
        version = ctypes.c_int()
        _driver_library().cuDriverGetVersion(ctypes.byref(version))
        return [f"driver for CUDA {version.value // 1000}.{version.value % 1000 // 10}"]

    @classmethod
    def devices(cls) -> list[Device]:
        return cls.survey()[0]

    @classmethod
    def survey(cls) -> tuple[list[Device], list[str]]:
        # Asked first, because importing a binding takes a tenth of a second, and needs a recent driver.
        supported = ctypes.c_int()
        if not _driver_library().cuDriverGetVersion(ctypes.byref(supported)) and supported.value:
            require_driver(supported.value // 1000)
        binding = choose_driver()
        count, version = binding.start()
        if not count:
            raise TargetError("The NVIDIA driver found no GPU. Check CUDA_VISIBLE_DEVICES.")

        def describe(index: int) -> Device:
            driver = binding(index)
            find_nvrtc(_capability(driver), version // 1000)
            return Device("cuda", index, driver.name, True, ("float32", "float64"), driver.total_bytes)

        return survey_each(count, describe)

    def _build(self, source: Source) -> bytes:
        return self._nvrtc.build(source, self._capability)

    def _fit(self, kernel: Kernel) -> None:
        cuda = self._cuda
        threads = cuda.attribute("MAX_THREADS_PER_MULTIPROCESSOR")
        registers = cuda.function_attribute(kernel.function, "NUM_REGS")
        limits = registers, cuda.attribute("MAX_REGISTERS_PER_MULTIPROCESSOR"), threads
        largest = cuda.function_attribute(kernel.function, "MAX_THREADS_PER_BLOCK")
        processors = cuda.attribute("MULTIPROCESSOR_COUNT")
        kernel.block_size = min(block_size(*limits), largest)
        kernel.resident_threads = processors * occupancy(kernel.block_size, *limits)
        # The driver reserves local memory for every thread that could be resident, however few are launched.
        resident = threads * processors
        local_bytes = cuda.function_attribute(kernel.function, "LOCAL_SIZE_BYTES")
        room = (cuda.free_bytes() + self._reserve_made) // resident
        self._refuse_private(local_bytes, min(self.private_limit, room))
        kernel.reserved_bytes = local_bytes * resident
