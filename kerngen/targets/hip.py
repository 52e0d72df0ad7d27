"""AMD's HIP, whose language and runtime API are CUDA's under other names."""

from dataclasses import replace

from kerngen.targets import cuda
from kerngen.targets.target import GpuVendor, Runtime, Target, Toolchain

TARGET = Target(
    dialect=replace(
        cuda.TARGET.dialect,
        name="hip",
        extension="hip",
        templates=("targets/hip/dialect", *cuda.TARGET.dialect.templates),
        # HIP plans for blocks of 1024 threads unless told, which leaves each a quarter of the registers.
        bounds="__launch_bounds__(256) ",
    ),
    toolchain=Toolchain(
        "hipcc --genco --offload-arch=gfx90a -O3 -ffp-contract=off -Rpass-analysis=kernel-resource-usage -o out",
        "ROCm",
        environment={"HIP_PLATFORM": "amd"},
        figures=r"Function Name: (?!_Z)(\w+) .*? SGPRs: (\d+).*? VGPRs: (\d+)"
        r".*?SGPRs Spill: (\d+).*?VGPRs Spill: (\d+)",
        wording="{0} on gfx90a: {2} vector and {1} scalar registers, {4} vector and {3} scalar spills",
    ),
    offloads=True,
    host=cuda.TARGET.host,
    runtime=Runtime(
        "kerngen.runtime.hip:HipLauncher",
        vendor=GpuVendor(
            "AMD",
            "AMD|Radeon|gfx",
            has_gpu="kerngen.runtime.rocm:has_gpu",
            advice="A GPU that ROCm does not support needs an OpenCL driver and kerngen's 'opencl' extra.",
        ),
        visible_devices=(("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"), ("ROCR_VISIBLE_DEVICES",)),
        dlpack_devices=(10,),
        libraries=("amdhip64", "hiprtc"),
    ),
)
