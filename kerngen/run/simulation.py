"""Simulation: an ensemble that is carried on, one window after another."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kerngen.errors import InputError
from kerngen.inputs.arrays import Array, Input, numbers, shared
from kerngen.inputs.batch import Batch
from kerngen.inputs.options import Options
from kerngen.inputs.resident import adopt, usable
from kerngen.inputs.seams import Grid, Time, not_before, require_batch_shape
from kerngen.inputs.times import check_save_times, read_saveat
from kerngen.kernel.parts.carrying import Stage
from kerngen.model.expressions import name_of
from kerngen.model.model import Model
from kerngen.results.complexes import COMPLEX
from kerngen.results.contents import Contents
from kerngen.results.failures import Failures
from kerngen.results.fresh import Fresh
from kerngen.results.outputs import Outputs
from kerngen.results.solution import Solution
from kerngen.run.complex_editing import ComplexEditor
from kerngen.run.editing import Editor
from kerngen.run.ensemble import make_task
from kerngen.run.kept import Kept
from kerngen.run.launch import ALL_WELL
from kerngen.run.prepared import Prepared
from kerngen.run.stepping import Stepping, require_steps_only
from kerngen.run.window import Window, outline_of, taken, taken_outline, window_times
from kerngen.runtime import anywhere
from kerngen.status import Status
from kerngen.wording import listing

_NUMBERS = (float, int)
_FORMAT = 1  # Of a pickle.


@dataclass(slots=True)
class _Seam:
    """Where a Simulation stands, besides its kept rows."""

    t: Time  # The end of the last window, as the user gave it.
    stage: Stage  # That of the next.
    failed: Counter[int]  # By status, so that only new failures are reported.


def start(model: Model, t0: Any, options: Options, sampled: frozenset[str]) -> "Simulation":
    """`sampled` is that of `Batch`."""
    require_steps_only(options)
    (t0, _), options, resident = adopt(model, (t0, 0.0), options)
    origin = np.array(numbers(t0, "t0", options.dtype), np.float64)
    if not np.isfinite(origin).all():
        raise InputError("A Simulation must start at a finite time.")
    try:
        batch = Batch(model, (origin, origin), options, sampled=sampled)
    except InputError as error:
        raise InputError(
            str(error).replace("t_span[0]", "t0").replace(f", t_span[1] {origin.shape}", "")
        ) from None
    stepping = Stepping(make_task(model, batch, options, carried=True), options)
    kept = Kept.opened(stepping.layout, batch.shape, stepping.gpu)
    if batch.size:
        chunk = replace(batch.chunk(0, batch.size), kept=kept.matrix, stage=Stage.OPENING)
        anywhere.assign(kept.matrix, stepping.prepare(chunk).solve(False)[0].keeping)
    lists = {
        name: np.array(batch.aligned(source), np.float64)
        for name, source in batch.params.items()
        if source.indexed
    }
    t = shared(batch.aligned(batch.times.t0))
    outline = outline_of(stepping.task, batch)
    return Simulation(stepping, kept, lists, outline, t, _Seam(t, Stage.STARTING, Counter()), 0, resident)


class Simulation:
    """Trajectories with the batch shape B that wait to be carried on. `Solver.start` makes one.

    ``run["x"]`` is a state or a parameter, with shape B. Like `y`, it can be assigned or changed in place, and it
    is a live view: copy it to keep its values. An edit sets off no event, and does not revive a trajectory that has
    ended. A Simulation can be pickled, and is for one thread at a time.
    """

    def __init__(
        self,
        stepping: Stepping,
        kept: Kept,
        lists: Mapping[str, Array],
        outline: Contents,
        origin: Time,
        seam: _Seam,
        generation: int,
        resident: bool,
    ) -> None:
        """`generation` counts the takes that led to it. If `resident`, its windows' results stay on the GPU."""
        self._stepping, self._kept, self._outline, self._seam = stepping, kept, outline, seam
        self._origin, self._generation, self._resident = origin, generation, resident
        task, layout = stepping.task, stepping.layout
        editor = ComplexEditor if COMPLEX in outline.facts else Editor
        self._editor, self._params = editor(task.model, kept, lists), kept.rows("params")
        self._grid = Grid(origin, task.controls.dt, layout.dtype, layout.noise) if task.spec.fixed else None
        # Each with its number of save times, and the columns that take a window's end and those times.
        self._prepared: dict[int, tuple[int, Prepared, list[Array], list[Array]]] = {}

    @property
    def shape(self) -> tuple[int, ...]:
        """The batch shape B."""
        return self._kept.shape

    @property
    def status(self) -> Array:
        """As `Solution.status`: SUCCESS for each trajectory that can go on. Shape B."""
        return _read_only(self._kept.whole_numbers("status").astype(np.int32).reshape(self.shape))

    @property
    def t(self) -> Array:
        """Where each trajectory stands: the end of the last window, unless it has ended. Shape B."""
        ended = np.asarray(self._kept.rows("kept_t"), np.float64).reshape(self.shape)
        return _read_only(np.where(self.status == Status.SUCCESS, self._seam.t, ended))

    @property
    def y(self) -> Any:
        """The states, on a last axis in the model's order. With CUDA or HIP it is a `DeviceArray`."""
        self._settle()
        return self._editor.all_states()

    @y.setter
    def y(self, value: Any) -> None:
        self._editor.assign_states(value)

    def __getitem__(self, name: Any) -> Any:
        """A live view of a state, an array of states or a parameter: shape B, then any axes of its own."""
        name = name_of(name)
        if self._kept.has_constraints and self._editor.is_state(name):
            self._settle()
        return self._editor.lend(name)

    def __setitem__(self, name: Any, value: Any) -> None:
        self._editor.assign(name_of(name), value)

    __iter__ = None  # Python would otherwise try run[0], run[1], ...

    def advance(self, t1: ArrayLike, saveat: int | ArrayLike | None = None) -> Solution:
        """Move on to `t1`, a number or an array over B, and return that window's Solution.

        `saveat` is as in `solve`, within the window. The counts of steps, the events and the summaries are the
        window's own. After an error or Ctrl-C, the Simulation stands where `t` says: as it was, unless the window
        was already complete.
        """
        stepping, seam = self._stepping, self._seam
        t1 = float(t1) if isinstance(t1, _NUMBERS) else self._read_end(t1)
        if not (isinstance(t1, float) and isinstance(seam.t, float) and seam.t <= t1 < math.inf):
            t1 = not_before(t1, seam.t)
        end = t1 if self._grid is None else self._grid.aligned(t1)
        times, saves = (None, None) if saveat is None else self._read_saves(saveat, t1, end)
        outputs, failures = self._run(seam.stage, end, saves)
        if failures is not ALL_WELL.failures:
            new = replace(failures, by_status=failures.by_status - seam.failed)
            new.report(math.prod(self.shape), stepping.options)

        layout = stepping.layout if saves is None else stepping.saving_task.layout
        params = anywhere.converted(self._params, self._params.dtype)
        outline, span, lists = self._outline, (seam.t, t1), self._editor.lists
        window = Window(outline, layout, span, times, params, lists, outputs, failures, self._resident)
        plain = None if failures.by_status or stepping.gpu or COMPLEX in outline.facts else outputs
        count = 1 if saves is None else saves.shape[-1]
        solution = Solution(Fresh(window.contents, layout, outline.shape, count, plain))
        self._move_to(outputs, _Seam(t1, Stage.CARRYING_ON, failures.by_status))
        self._editor.refresh()
        return solution

    def _read_end(self, t1: Any) -> Time:
        times = np.array(numbers(usable(t1), "t1", self._stepping.layout.dtype), np.float64)
        require_batch_shape(times.shape, self.shape, "t1")
        if isinstance(found := shared(times), float):
            return found
        # As in advance(run.t + 1), the ends of those that have ended must not matter.
        running, times = self.status == Status.SUCCESS, np.broadcast_to(times, self.shape)
        if running.any() and isinstance(found := shared(times[running]), float):
            return found if np.all(found >= self._seam.t) else np.where(running, found, self._seam.t)
        return np.where(running, times, np.fmax(times, self._seam.t))

    def _read_saves(self, saveat: Any, t1: Time, end: Time) -> tuple[Input | int, Array]:
        """As the Solution will show them, and as the kernel gets them."""
        dtype = self._stepping.layout.dtype
        given = read_saveat(usable(saveat), dtype)
        if isinstance(given, Input):
            require_batch_shape(given.batch_shape, self.shape, "saveat, without its last axis,")
            given = replace(given, values=np.array(given.values))
        times = window_times((self._seam.t, t1), given)
        check_save_times(times, dtype)
        return given, times.saved() if end is t1 else np.minimum(times.saved(), np.asarray(end)[..., None])

    def _run(self, stage: Stage, end: Time, saves: Array | None) -> tuple[Outputs, Failures]:
        """Changes nothing that users can see."""
        stepping, editor = self._stepping, self._editor
        self._collect_edits()
        if not isinstance(end, float) or (saves is not None and saves.ndim > 1):
            prepared = stepping.window(self._kept, editor.lists, stage, end, saves)
            return prepared.solve(stepping.options.progress)
        # The last of each stage, with save times and without.
        place, count = 2 * stage + (saves is None), 0 if saves is None else len(saves)
        ready = self._prepared.get(place)
        if ready is None or ready[0] != count:
            prepared = stepping.window(self._kept, editor.lists, stage, end, saves)
            ends, save_times = (prepared.columns(stepping.layout.slots[name]) for name in ("end", "save"))
            ready = self._prepared[place] = count, prepared, ends, save_times
        _, prepared, ends, save_times = ready
        for column in ends:
            column[0, 0] = end
        for column in save_times:
            column[:, 0] = saves
        return prepared.solve(stepping.options.progress)

    def _move_to(self, outputs: Outputs, seam: _Seam) -> None:
        """Both the rows and the seam, or neither."""
        if self._kept.gpu is None:
            # Python takes no signal between two plain assignments.
            self._kept.matrix[...] = outputs.keeping
            self._seam = seam
        else:
            try:
                anywhere.assign(self._kept.matrix, outputs.keeping)
            except KeyboardInterrupt:
                anywhere.assign(self._kept.matrix, outputs.keeping)
                raise
            finally:
                self._seam = seam
        outputs.keeping = None

    def _collect_edits(self) -> None:
        if self._editor.is_lending and self._editor.collect():
            self._prepared.clear()

    def _settle(self) -> None:
        """Solve the constraints where there are edits, so that the states that users read agree with them."""
        if self._kept.has_constraints and self._editor.is_lending:
            outputs, _ = self._run(Stage.SETTLING, 0.0, None)
            anywhere.assign(self._kept.rows("states"), outputs.keeping[self._stepping.layout.rows("states")])

    def take(self, indices: ArrayLike, axis: int | None = -1) -> "Simulation":
        """A new Simulation of these trajectories, as `np.take` over an axis of B. This one stays as it is.

        Of the copies of one trajectory, the first keeps its noise and each of the others gets its own.
        """
        chosen = np.asarray(usable(indices))
        if chosen.dtype.kind not in "iu" and chosen.size:
            hint = " For a mask, pass np.flatnonzero(mask)." * (chosen.dtype.kind == "b")
            raise InputError(f"take needs whole numbers as indices, not {chosen.dtype}.{hint}")
        if chosen.dtype == np.uint64:
            chosen = np.minimum(chosen, np.iinfo(np.int64).max)  # Larger ones would turn negative.
        try:
            numbered = np.arange(math.prod(self.shape)).reshape(self.shape)
            columns = np.asarray(np.take(numbered, chosen.astype(np.int64), axis))
        except (IndexError, TypeError) as error:
            raise InputError(f"Cannot take from the batch shape {self.shape}: {error}.") from None
        self._collect_edits()
        kept = self._kept.take(columns, self._generation + 1)
        origin, t = (
            x if isinstance(x, float) else shared(taken(x, self.shape, columns))
            for x in (self._origin, self._seam.t)
        )
        return Simulation(
            self._stepping,
            kept,
            {name: taken(values, self.shape, columns) for name, values in self._editor.lists.items()},
            taken_outline(self._outline, columns),
            origin,
            _Seam(t, self._seam.stage, kept.failed() if self._seam.failed else Counter()),
            self._generation + 1,
            self._resident,
        )

    def __getstate__(self) -> dict[str, Any]:
        self._collect_edits()
        outline = self._outline
        return self._stepping.described() | {
            "format": _FORMAT,
            "kernel": self._stepping.digest,
            "kept": self._kept.blocks(),
            "lists": dict(self._editor.lists),
            "outline": (outline.shape, outline.arrays, outline.sampled, outline.facts, outline.views),
            "origin": self._origin,
            "t": self._seam.t,
            "has_begun": self._seam.stage == Stage.CARRYING_ON,
            "generation": self._generation,
            "resident": self._resident,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["format"] > _FORMAT:
            raise InputError("This Simulation was pickled by a later kerngen. Upgrade to carry it on.")
        stepping, outline = Stepping.restored(state), Contents(*state["outline"])
        kept = Kept.from_blocks(stepping.layout, outline.shape, state["kept"], stepping.gpu)
        if state["kernel"] != stepping.digest:
            # Another release wrote it, so the kernel is to work out all that it can from the states, as after an edit.
            kept.mark_edited(np.ones(outline.shape, bool))
        seam = _Seam(state["t"], Stage.CARRYING_ON if state["has_begun"] else Stage.STARTING, kept.failed())
        Simulation.__init__(
            self,
            stepping,
            kept,
            state["lists"],
            outline,
            state["origin"],
            seam,
            state["generation"],
            state["resident"],
        )

    def __repr__(self) -> str:
        task, size, t = self._stepping.task, math.prod(self.shape), self._seam.t
        low, high = (np.min(t), np.max(t)) if np.size(t) else (math.nan, math.nan)
        when = f"{low:g}" + f" to {high:g}" * bool(low < high)
        many = f"{size:,} {'trajectory' if size == 1 else 'trajectories'}"
        many += f" in shape {self.shape}" * (len(self.shape) > 1)
        if ended := np.count_nonzero(self.status):
            many += f", {ended:,} ended"
        return (
            f"<Simulation of {task.model.name!r} at t={when}: {many}; states {listing(task.layout.states) or 'none'} "
            f"({task.spec.method}, {task.spec.dtype}, {self._stepping.device.target})>"
        )


def _read_only(array: Array) -> Array:
    array.flags.writeable = False
    return array
