"""What differs between the languages that kerngen emits. The rest is in templates/targets."""

from typing import Any

from kerngen.emit.dialect import Dialect
from kerngen.errors import TargetError, suggest

_CUDA_FUNCTIONS: dict[str, Any] = {
    "constant": "static __device__ const",
    "inline": "static __device__ __forceinline__",
    "outline": "static __device__ __attribute__((noinline))",
}
_GNU_FUNCTIONS: dict[str, Any] = {
    "inline": "static inline __attribute__((always_inline))",
    "outline": "static __attribute__((noinline))",
}

DIALECTS = {
    "cuda": Dialect(
        "cuda", "cu", ("targets/cuda/dialect", "lanes/scalar"), namespaces=True, **_CUDA_FUNCTIONS
    ),
    # HIP plans for blocks of 1024 threads unless told, which leaves each a quarter of the registers.
    "hip": Dialect(
        "hip",
        "hip",
        ("targets/hip/dialect", "targets/cuda/dialect", "lanes/scalar"),
        namespaces=True,
        bounds="__launch_bounds__(256) ",
        **_CUDA_FUNCTIONS,
    ),
    "opencl": Dialect(
        "opencl",
        "cl",
        ("targets/opencl/dialect", "lanes/scalar"),
        device="__global",
        constant="__constant",
        **_GNU_FUNCTIONS,
    ),
    "metal": Dialect(
        "metal",
        "metal",
        ("targets/metal/dialect", "lanes/scalar"),
        float64=False,
        namespaces=True,
        thread="thread",
        device="device",
        constant="constant",
        **_GNU_FUNCTIONS,
    ),
    "cpu": Dialect("cpu", "c", ("targets/cpu/dialect", "lanes/scalar"), gpu=False),
    "ipu": Dialect(
        "ipu",
        "cpp",
        ("targets/ipu/dialect", "targets/cpu/dialect", "lanes/scalar"),
        float64=False,
        namespaces=True,
        gpu=False,
    ),
}

# What the launchers compile when one work-item steps many trajectories.
SIMD_DIALECTS = {
    "cpu": Dialect(
        "cpu",
        "cpp",
        ("targets/cpu/vectors", "lanes/vectors", "math/vectors"),
        namespaces=True,
        gpu=False,
        **_GNU_FUNCTIONS,
    ),
    "opencl": Dialect(
        "opencl",
        "cl",
        ("targets/opencl/vectors", "targets/opencl/vector_math", "lanes/vectors", "targets/opencl/dialect"),
        gpu=False,
        device="__global",
        constant="__constant",
        **_GNU_FUNCTIONS,
    ),
}


def dialect_for(target: str, dtype: str, simd: bool = False) -> Dialect:
    if not isinstance(target, str) or target not in DIALECTS:
        meant = "cpu" if str(target).lower() in ("c", "c99") else str(target)
        raise TargetError(f"Unknown target {target!r}. {suggest(meant, DIALECTS)}")
    dialect = SIMD_DIALECTS[target] if simd else DIALECTS[target]
    if dtype == "float64" and not dialect.float64:
        raise TargetError(
            f"The {target} target has no float64. Pass dtype='float32', or choose another target."
        )
    return dialect
