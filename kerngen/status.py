"""How a trajectory ended."""

from enum import IntEnum


class Status(IntEnum):
    """How a trajectory ended. The numbers are fixed: stored results and C programs hold them."""

    SUCCESS = 0
    TERMINATED = 1
    MAX_STEPS = 2
    STEP_TOO_SMALL = 3
    NOT_FINITE = 4
    TOO_MANY_EVENTS = 5
    INCONSISTENT = 6
    BAD_SCHEDULE = 7
    CHATTERING = 8
    BAD_PROPENSITY = 9
    BAD_COUNT = 10
    BAD_DELAY = 11
    QUEUE_FULL = 12
    HISTORY_FULL = 13
    NO_STEADY_STATE = 14


# Kernels use these two while they work; neither reaches a result.
RUNNING = -1
STIFF = -2
