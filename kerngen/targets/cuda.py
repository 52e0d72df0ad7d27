"""NVIDIA's CUDA."""

from kerngen.emit.dialect import Dialect
from kerngen.targets.target import GpuVendor, Host, Runtime, Target, Toolchain

TARGET = Target(
    dialect=Dialect(
        "cuda",
        "cu",
        ("targets/cuda/dialect", "lanes/scalar"),
        namespaces=True,
        constant="static __device__ const",
        inline="static __device__ __forceinline__",
        outline="static __device__ __attribute__((noinline))",
        public="static __device__ inline __attribute__((unused))",
    ),
    toolchain=Toolchain(
        "nvcc -cubin -arch=sm_90 --fmad=false -Xptxas -v",
        "the CUDA toolkit",
        figures=r"entry function '(\w+)'.*?properties for \1\n.*?(\d+) bytes stack frame, (\d+) bytes spill stores"
        r".*?Used (\d+) registers",
        wording="{0} on sm_90: {3} registers, {2} bytes of spills, {1} bytes of stack",
    ),
    offloads=True,
    host=Host(streams=True, skipped_if=("__CUDACC_RTC__", "__HIPCC_RTC__")),
    runtime=Runtime(
        "kerngen.runtime.cuda:CudaLauncher",
        vendor=GpuVendor("NVIDIA", "NVIDIA|GeForce|Quadro|Tesla", has_gpu="kerngen.runtime.cuda:has_gpu"),
        visible_devices=(("CUDA_VISIBLE_DEVICES",),),
        dlpack_devices=(2, 13),  # 13 is managed memory.
        cuda_array_interface=True,
        packages=("cuda.bindings", "pycuda", "nvidia.cuda.nvrtc.*"),
        libraries=("cuda", "nvrtc"),
    ),
)
