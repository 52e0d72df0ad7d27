"""How a trajectory ended."""

from enum import IntEnum


class Status(IntEnum):
    """How a trajectory ended. The numbers are fixed: stored results and C programs hold them.

    Attributes:
        SUCCESS: It reached the end of its span.
        TERMINATED: A terminal event ended it. This counts as ok too.
        MAX_STEPS: It used up `max_steps`.
        STEP_TOO_SMALL: The solution blows up or is singular, or its equations cannot be solved.
        NOT_FINITE: An input was NaN, or it left the domain of a function or a table.
        TOO_MANY_EVENTS: Firings piled up.
        INCONSISTENT: Its constraints could not be solved.
        BAD_SCHEDULE: An event's computed time, period or count is not valid.
        CHATTERING: A switch flipped without end, and could not be slid along.
        BAD_PROPENSITY: A rate of a jump process was negative, infinite or NaN.
        BAD_COUNT: A count of a jump process was negative, not whole, or too large.
        BAD_DELAY: A delay was negative or NaN, or has no derivative where one was asked for.
        QUEUE_FULL: There was no room for the firings that wait.
        HISTORY_FULL: There was no room for the past that a delay reads.
        NO_STEADY_STATE: It did not settle.
    """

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
