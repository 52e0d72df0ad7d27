"""What happens between two steps, at a stop or a root. Its template is the order in which the other parts act."""

from kerngen.kernel.branches import Branches
from kerngen.kernel.part import Features, Field, Part


class Instants(Part):
    def __init__(self, branches: Branches) -> None:
        self._branches = len(branches.slots)

    def templates(self, has: Features) -> list[str]:
        return ["parts/instants"]

    def fields(self, has: Features) -> list[Field]:
        each = (self._branches,)
        stops = [
            Field(
                "run", "real", "stop", "how far along the span the next stop is, which may be past its end"
            ),
            Field("run", "real", "handled", "how far along the span timed events have fired"),
            Field("instant", "real", "opening", "the distances along the span that count as now start here,"),
            Field("instant", "real", "horizon", "and end here"),
        ]
        starting = Field("run", "integer", "starting", "1 until the trajectory has left its start")
        return [
            Field("run", "real", "branch", "that each switch and root function is on", each),
            Field(
                "instant", "real", "passing", "each one's branch at the very instant: 0 on its boundary", each
            ),
            *stops * has.stops,
            *[starting] * (has.roots or has.conditions),
        ]
