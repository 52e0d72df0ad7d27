"""What every solver has: the loop, a trajectory's time and counts, and where it ended."""

from typing import Any

from kerngen.emit.routines import Routine
from kerngen.kernel.layout import COUNT_ROWS, Block, Setting
from kerngen.kernel.model_graph import ModelGraph
from kerngen.kernel.part import Features, Field, Part
from kerngen.kernel.parts.sensitivities import Sensitivities

# The controller of fixed steps and a Simulation both need it.
ORIGIN = Field("run", "real", "origin", "the time at which it started")


class Trajectory(Part):
    def __init__(self, model: ModelGraph, sensitivities: Sensitivities, shown: Sensitivities) -> None:
        self._time, self._width, self._shown = model.graph.time, sensitivities.width, shown

    def templates(self, has: Features) -> list[str]:
        return ["loop", "buffers"]

    def variables(self, has: Features) -> dict[str, Any]:
        return {"shown": self._shown.count}

    def fields(self, has: Features) -> list[Field]:
        end = "the next stop" if has.stops else "the end of the span"
        return [
            Field("run", "real", "t", "the time"),
            Field("run", "real", "t1", "the end of the span", kept=False),
            Field("run", "real", "direction", "1 forward in time, -1 backward"),
            Field("run", "integer", "index", "the trajectory's column in the buffers", kept=False),
            Field("run", "integer", "status", "RUNNING, or why it ended"),
            Field("run", "integer", "accepted", "steps kept", kept=False),
            Field("run", "integer", "rejected", "steps tried again", kept=False),
            Field("step", "real", "t", "where it starts"),
            Field("step", "real", "h", "its length, with its sign"),
            Field("step", "real", "t_end", "where it ends"),
            Field("step", "mask", "arrives", f"whether that is {end}"),
            Field("step", "real", "y", "the state there", (self._width,)),
        ]

    def routines(self) -> list[Routine]:
        meaning = "The time, and how it moves if an event ended the trajectory."
        return [Routine("end_time", meaning, lambda: self._shown.extend([self._time], total=True))]

    def blocks(self) -> list[Block]:
        return [
            Block("t_end", (self._shown.layers,)),
            *(Block(name, buffer="counts") for name in COUNT_ROWS),
            Block("packed", buffer="counts", role="scratch"),
        ]

    def settings(self) -> list[Setting]:
        return [
            Setting("scalar", "rtol", "relative tolerance; the absolute ones open the inputs"),
            Setting(
                "scalar",
                "dt",
                "the fixed step, signed as most spans; or the first adaptive one (0: automatic)",
            ),
            Setting("scalar", "max_dt", "the longest adaptive step"),
            Setting("int", "count", "trajectories in this launch"),
            Setting("int", "stride", "distance between rows of the outputs"),
            Setting("int", "saves", "save times for each trajectory"),
            Setting("int", "max_steps", "attempts that a trajectory may make"),
            Setting("int", "budget", "attempts that a work-item may make in this launch"),
            Setting("int", "resume", "0 in the first launch, 1 in those that carry on"),
            Setting("int", "leave_if_stiff", "whether a trajectory that proves stiff gives up"),
            Setting("int", "workers", "work-items that share the trajectories"),
            Setting("int", "share", "trajectories that a SIMD work-item takes at a time"),
        ]
