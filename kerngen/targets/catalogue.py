"""The list of targets."""

from kerngen.errors import TargetError, suggest
from kerngen.targets import cpu, cuda, hip, ipu, metal, opencl, sycl
from kerngen.targets.target import Target

# In order of preference.
TARGETS = {
    target.name: target
    for target in (cuda.TARGET, hip.TARGET, metal.TARGET, opencl.TARGET, cpu.TARGET, sycl.TARGET, ipu.TARGET)
}
# Those that run from Python.
RUNTIMES = {name: target.runtime for name, target in TARGETS.items() if target.runtime}


def target_named(name: str) -> Target:
    if not isinstance(name, str) or name not in TARGETS:
        meant = next((t.name for t in TARGETS.values() if str(name).lower() in t.aliases), str(name))
        raise TargetError(f"Unknown target {name!r}. {suggest(meant, TARGETS)}")
    return TARGETS[name]
