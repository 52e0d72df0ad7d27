"""What differs between the languages that kerngen emits, besides their templates."""

from collections.abc import Mapping
from dataclasses import dataclass, field

# Qualifiers for the compilers that know GCC's attributes.
GNU_INLINE = "static inline __attribute__((always_inline))"
GNU_OUTLINE = "static __attribute__((noinline))"
GNU_PUBLIC = "static inline __attribute__((unused))"


@dataclass(frozen=True)
class Dialect:
    """One language. The defaults are C99's, and the linker adds its `templates` to the solver's."""

    name: str
    extension: str
    templates: tuple[str, ...]
    float64: bool = True
    namespaces: bool = False
    gpu: bool = True
    # Qualifiers of pointers to a work-item's own memory and to buffers, and of constant tables.
    thread: str = ""
    device: str = ""
    constant: str = "static const"
    # Qualifiers of functions that must, and must not, be inlined.
    inline: str = "static inline"
    outline: str = "static"
    public: str = ""  # Of the functions that a user's own kernel may call.
    bounds: str = ""  # Goes before a solver kernel's name.
    # Not `long`, which has 32 bits on Windows.
    int64: str = "long long"
    uint64: str = "unsigned long long"
    uint64_suffix: str = "ull"
    most_arguments: int | None = None  # Of one kernel.
    casts_literals: bool = False  # For vector functions that take no scalars.
    # Whether users' C functions get float literals in float32, since one double shuts out devices that have none.
    narrows_literals: bool = False
    # For each dtype, the operations that go through a function of its templates, and that function's name.
    renamed: Mapping[str, Mapping[str, str]] = field(default_factory=dict, hash=False)
