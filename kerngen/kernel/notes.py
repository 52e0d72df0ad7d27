"""What a kernel can say of a trajectory besides its status: why it failed, or why its result is in doubt."""

from dataclasses import dataclass
from enum import Enum, auto


class Cause(Enum):
    """Templates know the number of each one's first note as CAUSE_NOTE. 0 is no note."""

    # Of a failure.
    BAD_INPUT = auto()
    UNDEFINED = auto()
    OVERFLOW = auto()
    UNSTABLE = auto()
    BLOW_UP = auto()
    TOO_FAST = auto()
    STIFFNESS = auto()
    STALLED = auto()
    CHATTER = auto()
    # Of doubt.
    FAINT_CROSSING = auto()
    LOST_POPULATION = auto()
    TWIN_SWITCH = auto()


DOUBTS = frozenset({Cause.FAINT_CROSSING, Cause.LOST_POPULATION, Cause.TWIN_SWITCH})


@dataclass(frozen=True)
class Note:
    cause: Cause
    subject: str = ""  # The state, switch or event, as a message names it.
