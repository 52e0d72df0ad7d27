"""``sol.events``."""

from collections.abc import Iterator, Mapping
from typing import Any

from kerngen.errors import MissingName, suggest
from kerngen.inputs.arrays import Array
from kerngen.model.expressions import name_of
from kerngen.results.contents import Contents
from kerngen.results.deferred import loaded
from kerngen.results.grids import grids_in, locate
from kerngen.results.named import NamedArrays
from kerngen.wording import listing


class EventLog:
    """One event's firings. ``log["x"]`` is a state or an observable just before each logged one.

    It has the shape of `t`. An array of events adds its axes to each of these shapes.
    """

    def __init__(
        self, contents: Contents, name: str, element: tuple[str, tuple[int, ...]] | None = None
    ) -> None:
        """`element` is the array of events that it is one of, and its position there."""
        stored, self._at = element or (name, ())
        self._count, self._t = contents.arrays["event_count", stored], contents.arrays["event_t", stored]
        self._name, self._axes = name, len(contents.shape)
        self._logged = contents.named("event_value", stored)
        self._states = NamedArrays(
            self._logged, "state or observable", grids=grids_in(contents.facts, "state")
        )

    def _own(self, array: Any, axes: int) -> Array:
        index: Any = (*[slice(None)] * axes, *self._at, ...)
        return loaded(array)[index] if self._at else loaded(array)

    @property
    def count(self) -> Array:
        """How often it fired, logged or not: shape B."""
        return self._own(self._count, self._axes)

    @property
    def t(self) -> Array:
        """The times of the logged firings: shape B + (k,), padded with NaN."""
        return self._own(self._t, self._axes + 1)

    def __getitem__(self, state: Any) -> Array:
        """A state or an observable just before each logged firing, in the shape of `t`."""
        return self._own(self._states[state], self._axes + 1)

    def __repr__(self) -> str:
        length, shape = self._t.shape[self._axes], self._count.shape[: self._count.ndim - len(self._at)]
        firings = f"up to {length:,} firing{'s' * (length > 1)}"
        log = f"{listing(['t', *self._logged])} of {firings}" if length else "no log"
        return f"<EventLog {self._name!r}: count with shape {shape}; {log}>"


class EventLogs(Mapping[str, EventLog]):
    """A read-only dict of every event. "spike" gives spike[0], spike[1], ... as one."""

    def __init__(self, contents: Contents) -> None:
        self._contents, self._grids = contents, grids_in(contents.facts, "event")
        self._stored = contents.named("event_count")
        self._names = NamedArrays(self._stored, "event", grids=self._grids)

    def __getitem__(self, key: Any) -> EventLog:
        name = name_of(key)
        element = locate(name, self._grids)
        if name not in self._stored and element is None:
            raise MissingName(f"There is no event named {name!r}. {suggest(name, self._stored)}")
        return EventLog(self._contents, name, element)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return repr({name: self[name] for name in self._stored})


def event_logs(contents: Contents) -> Mapping[str, EventLog]:
    logs = EventLogs(contents)
    return logs if grids_in(contents.facts, "event") else dict(logs)
