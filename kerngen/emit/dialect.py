"""What differs between the languages that kerngen emits, besides their templates."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Dialect:
    """One language. Its `templates` come before the solver's, so their definitions take precedence."""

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
    bounds: str = ""  # Goes before a solver kernel's name.
