"""The vector kernel of `--simd`: one file, in which the compiler's flags choose among the instruction sets."""

from dataclasses import replace

from kerngen.emit.context import LIBRARY_FUNCTIONS
from kerngen.emit.dialect import GNU_INLINE, Dialect
from kerngen.emit.linker import Linker
from kerngen.emit.source import Lanes
from kerngen.kernel.code import SolverCode
from kerngen.runtime.compiler import INSTRUCTION_SETS
from kerngen.runtime.cpu import lanes_for
from kerngen.targets.dialects import dialect_for

_OPERATIONS, _LANES = "targets/cpu/vectors", "lanes/vectors"
# The release of glibc that brought each function in vectors, for x86. Its -lm links them.
_GLIBC = {
    22: ["pow"],
    35: [name for name in LIBRARY_FUNCTIONS if name not in ("pow", "fmod", "tgamma", "lgamma")],
}


class Vectors:
    """The shapes that Python would choose for this solver on each processor."""

    def __init__(self, code: SolverCode) -> None:
        self._code, self._dtype = code, code.layout.dtype
        self._shapes = [lanes_for(isa, self._dtype, code.live_values, code.tight) for isa in INSTRUCTION_SETS]

    @property
    def dialect(self) -> Dialect:
        # Each operator is defined, whether or not the model needs it.
        quiet = GNU_INLINE.replace("always_inline", "always_inline, unused")
        dialect = dialect_for("cpu", self._dtype, simd=True)
        return replace(dialect, inline=quiet, templates=(*dialect.templates, "targets/cpu/vendored_vectors"))

    @property
    def widest(self) -> Lanes:
        return max(self._shapes, key=lambda lanes: lanes.count)

    def vary(self, linker: Linker) -> None:
        cases = {self._condition(lanes): {"lanes": lanes} for lanes in self._shapes}
        for template in (_OPERATIONS, _LANES):
            linker.vary(template, linker.defined_by(template), cases)
        for release, names in _GLIBC.items():
            library = frozenset(name + "f" * (self._dtype == "float32") for name in names)
            recent = f"__GLIBC__ * 100 + __GLIBC_MINOR__ >= {200 + release}"
            cases = {
                f"{self._condition(lanes)} && defined(__GLIBC__) && {recent}": {
                    "lanes": replace(lanes, library=library)
                }
                for lanes in self._shapes
                if lanes.isa.startswith("avx")
            }
            linker.vary(_OPERATIONS, names, cases | {"": {}})

    def _condition(self, lanes: Lanes) -> str:
        return (
            "" if lanes.isa == "generic" else f"defined({self._code.stem.upper()}_WITH_{lanes.isa.upper()})"
        )
