"""How many attempts a launch may make, so that it ends in time for Ctrl-C and a display's watchdog."""

import os

_GROWTH = 8  # Later steps may cost more than those that were timed.
_OVERRUN = 2


class Pace:
    """The attempts that one kernel has been seen to make in a launch's `seconds`: in all, and by one work-item.

    A launch that was cut short shows a least value of each, so they rise until one overruns.
    """

    def __init__(self, seconds: float, total: float, each: float, most: int = 2**30) -> None:
        self._wanted = self._seconds = seconds
        self._total, self._each, self._most = total, each, most

    def budget(self, busy: int) -> int:
        """For each of `busy` work-items."""
        fixed = int(os.environ.get("KERNGEN_LAUNCH_STEPS", 0))
        return fixed or int(max(1, min(self._each, self._total / busy, self._most)))

    def learn(self, busy: int, budget: int, seconds: float) -> None:
        """From a launch in which `busy` work-items spent their budget."""
        if budget == 1:
            # If even this overran, as on a GPU that others share, short launches only multiply a fixed cost.
            self._seconds = max(self._wanted, 2 * seconds)
        each = budget * min(_GROWTH, self._seconds / max(seconds, 1e-6))
        keep = min if seconds > _OVERRUN * self._seconds else max
        self._total, self._each = keep(self._total, busy * each), keep(self._each, each)
