"""What a cell keeps from one call of `_advance` to the next, and the arrays in which a caller holds that."""

from dataclasses import dataclass

from kerngen.vendoring.defaults import Defaults


@dataclass(frozen=True)
class CellBuffer:
    """An array that `_advance` takes."""

    name: str
    shape: str
    written: bool = False
    required: bool = False
    optional: bool = False  # The kernel is told whether it is there.
    integer: bool = False
    listed: int | None = None  # Which indexed parameter it is.

    @property
    def member(self) -> str:
        return self.name if self.listed is None else f"lists[{self.listed}].values"

    @property
    def meaning(self) -> str:
        return f"{'required' if self.required else 'optional'}{', written' * self.written}: {self.shape}"


class Cell:
    """One trajectory that a caller advances in place."""

    def __init__(self, defaults: Defaults) -> None:
        code, plan = defaults.code, defaults.code.plan
        self.sets_params = any(trigger.sets_parameters for trigger in plan.events.triggers)
        # Tangents at an event or a stop depend on how its time moves, which a call that ends there cannot pass on.
        timed = code.has.events or code.has.time_switches
        self.carries_gradients = bool(code.layout.directions) and not (timed or code.layout.reverse)
        # What events must remember from one call to the next: the firings of those that count them, grids,
        # and the queue.
        self.counted = [k for k, trigger in enumerate(plan.events.triggers) if trigger.last_firing > 1]
        self.memory_size = len(self.counted) + plan.events.repeats + plan.queue.memory
        # The lists of constants of a model without tables are built in, so that no caller has to pass them.
        self.built_in_tables = code.layout.tables and not plan.model.tables.tables
        self.given_tables = code.layout.tables and not self.built_in_tables
        self.buffers = self._buffers(defaults)

    def _buffers(self, defaults: Defaults) -> list[CellBuffer]:
        code, sets = defaults.code, self.sets_params
        layout, upper = code.layout, code.stem.upper()
        states, needs_params = f"[{upper}_STATES]", sets or not defaults.has_params
        members = [
            (True, CellBuffer("y", f"{states}[count]", written=True, required=True)),
            (
                True,
                CellBuffer("status", "[count] ints, 0 at first", written=True, required=True, integer=True),
            ),
            (
                not code.has.fixed,
                CellBuffer("h", "[count], the step to try next; 0 at first", written=True, optional=True),
            ),
            (True, CellBuffer("t_end", "[count], where each cell stopped", written=True, optional=True)),
            (True, CellBuffer("atol", f"{states}, in place of the option", optional=True)),
            (
                self.carries_gradients,
                CellBuffer("gradients", f"[{upper}_DIRECTIONS]{states}[count]", written=True, optional=True),
            ),
            (
                self.given_tables,
                CellBuffer("tables", f"[{upper}_PACKED_SIZE]", required=True),
            ),
            (
                bool(layout.params),
                CellBuffer("params", f"[{upper}_PARAMS][param_columns]", sets, needs_params),
            ),
            (
                bool(self.memory_size),
                CellBuffer("memory", f"[{upper}_MEMORY][count], 0 at first", written=True, optional=True),
            ),
        ]
        return [member for wanted, member in members if wanted] + [
            CellBuffer(f"list_{a}", "[length]", listed=a) for a in range(len(layout.arrays))
        ]
