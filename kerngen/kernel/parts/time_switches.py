"""Switches whose times are known ahead: each is a stop, after which its branch is read anew."""

from typing import Any

from kerngen.emit.routines import Routine
from kerngen.graph.nodes import Graph
from kerngen.kernel.branches import Branches
from kerngen.kernel.part import Features, Part
from kerngen.kernel.parts.sensitivities import Sensitivities


class TimeSwitches(Part):
    def __init__(self, graph: Graph, branches: Branches, sensitivities: Sensitivities) -> None:
        self._switches, readings = branches.time_switches, branches.read(graph.input("x", 0))
        times = sensitivities.extend([reading.time for reading in readings])
        self.shifts = times[len(readings) :]
        # Switch by switch, so that a long routine carries nothing from one of its segments to the next.
        self._rows = [
            [reading.value, reading.stop, *times[k :: len(readings)]] for k, reading in enumerate(readings)
        ]

    def templates(self, has: Features) -> list[str]:
        return ["parts/time_switches"]

    def variables(self, has: Features) -> dict[str, Any]:
        signs = [int(switch.kind == "sign") for switch in self._switches]
        return {"switches": self._switches, "signs": signs, "row": len(self._rows[0])}

    def routines(self) -> list[Routine]:
        meaning = "Past `horizon`: each switch's branch, next stop, nearest time, and that time's tangents."
        nodes = [node for row in self._rows for node in row]
        return [Routine("read_time_switches", meaning, nodes.copy, {"horizon": None})]
