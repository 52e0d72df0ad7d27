"""A solution in a few lines of text."""

import itertools
import math
from typing import Any

import numpy as np

from kerngen.model.ranges import split_name
from kerngen.results.contents import DOUBTFUL, WHOLE_SEED, Contents, Key, title
from kerngen.results.endings import endings
from kerngen.status import Status
from kerngen.wording import listing

_MAX_LINES = 12
# Beyond these a range would take noticeable time: in memory, and from disk or from a GPU.
_MAX_SCANNED, _MAX_FETCHED = 50_000_000, 100_000


def count_failures(contents: Contents) -> int:
    if ("status",) in contents.arrays:
        return int(np.count_nonzero(np.asarray(contents.arrays["status",]) > Status.TERMINATED))
    return int(contents.facts["samples"] * math.prod(contents.shape) - np.sum(contents.arrays["n",]))


def count_doubtful(contents: Contents) -> int:
    return int(np.count_nonzero(np.asarray(contents.arrays.get(DOUBTFUL, 0))))


def heading(contents: Contents) -> str:
    """The model's name and the number of trajectories."""
    count = math.prod(contents.shape) * (contents.facts["samples"] if ("n",) in contents.arrays else 1)
    return f"{contents.facts['model']}: {count:,} {'trajectory' if count == 1 else 'trajectories'}"


def describe(contents: Contents) -> str:
    facts = contents.facts
    settings = [str(facts[name]) for name in ("method", "dtype") if facts.get(name)]
    if facts.get("seed") is not None:
        settings.append(f"seed {facts['seed']}")
    elif facts.get(WHOLE_SEED) is not None:
        settings.append(f"part of a run with seed {facts[WHOLE_SEED]}")
    layout = f" in shape {contents.shape}" * (len(contents.shape) > 1)
    lines = [f"{heading(contents)}{layout} ({', '.join(settings)})"]
    rows = [("status", _outcome(contents))] if math.prod(contents.shape) <= _MAX_SCANNED else []
    if rows and (ended := _endings(contents)):
        rows.append(("ended by", ended))
    if rows and (stiff := np.count_nonzero(np.asarray(contents.arrays.get(("stats", "stiff"), 0)))):
        rows.append(("stiff", f"{stiff:,}; unless a method was named, a stiff one solved those"))
    if rows and (doubtful := count_doubtful(contents)):
        rows.append(("doubtful", f"{doubtful:,}; those succeeded, but may be wrong"))
    if contents.timed:
        rows.append(("t", f"{_extent(contents, ('t',))}, saved at {contents.arrays['t',].shape[-1]:,} times"))
    roles = (
        "param",
        "initial",
        "array_initial",
        "value",
        "summary",
        "value_mean",
        "summary_mean",
        "value_grad",
        "summary_grad",
    )
    # A swept parameter that is also saved, as in SBML, is listed once.
    keys = [
        key
        for key in contents.having(*roles, "event_count")
        if key[0] != "param" or ("value", key[1]) not in contents.arrays
    ]
    rows += [(title(key), _extent(contents, key) + _size(contents, key)) for key in _fair_share(keys)]
    if keys[_MAX_LINES:]:
        rows.append(("...", f"and {len(keys) - _MAX_LINES} more"))
    width = max((len(name) for name, _ in rows), default=0)
    return "\n".join(lines + [f"  {name:<{width}}  {text}" for name, text in rows])


def _fair_share(keys: list[Key]) -> list[Key]:
    """Those that get a line. Each role takes its turn, so that many states do not hide a summary."""
    turns = {
        key: turn for _, own in itertools.groupby(keys, lambda key: key[0]) for turn, key in enumerate(own)
    }
    shown = set(sorted(keys, key=turns.__getitem__)[:_MAX_LINES])
    return [key for key in keys if key in shown]


def _outcome(contents: Contents) -> str:
    if ("status",) not in contents.arrays:
        failed = count_failures(contents)
        return f"{failed:,} failed" if failed else "all ok"
    statuses = np.asarray(contents.arrays["status",])
    counts = {status.name: np.count_nonzero(statuses == status) for status in Status}
    return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count) or "none"


def _endings(contents: Contents) -> str:
    terminal = contents.facts.get("terminal", ())
    counts = contents.named("event_count")
    needed = [counts.get(name, counts.get(split_name(name)[0])) for name in terminal]
    if not needed or not all(array is not None and _is_quick(array) for array in needed):
        return ""
    names, codes = endings(contents)
    tally = zip(names, np.bincount(codes.ravel()), strict=False)
    return listing(f"{count:,} {name}" for name, count in tally if name and count)


def _size(contents: Contents, key: Key) -> str:
    lengths = [f"{length:,}" for grid in contents.grids(key) for length in grid.shape]
    return f", in an array of {' x '.join(lengths)}" * bool(lengths)


def _is_quick(array: Any) -> bool:
    return 0 < math.prod(array.shape) <= (_MAX_SCANNED if isinstance(array, np.ndarray) else _MAX_FETCHED)


def _extent(contents: Contents, key: Key) -> str:
    if not _is_quick(contents.arrays[key]):
        return f"{math.prod(contents.arrays[key].shape):,} values"
    array = np.asarray(contents.arrays[key])
    low, high = np.fmin.reduce(array, axis=None), np.fmax.reduce(array, axis=None)
    return f"{low:.6g} to {high:.6g}" if low < high else f"{low:.10g}"
