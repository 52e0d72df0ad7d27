"""What a kernel is specialised to, besides its model."""

from dataclasses import dataclass

from kerngen.model.summary import Summary


@dataclass(frozen=True)
class Spec:
    """The options that shape a kernel. All others are its arguments."""

    method: str
    dtype: str
    fixed: bool
    saveat: bool
    save: tuple[str, ...]
    summaries: tuple[tuple[str, Summary], ...] = ()
    sensitivities: tuple[str, ...] = ()
    # The names in initial=, where the model works out other initial values from them.
    given: frozenset[str] = frozenset()
    # Whether the states' end values may be written once, as both the saved and the final ones.
    compact: bool = True
    # Whether it takes one window of a Simulation.
    carried: bool = False
    # For each array of summaries that a range defined: its name, and those of its axes. No kernel reads this.
    axes: tuple[tuple[str, tuple[str, ...]], ...] = ()
