"""The options of a solve as one record, with every check that needs no model."""

import math
import operator
from collections.abc import Iterable, Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from kerngen.errors import InputError, suggest
from kerngen.inputs.arrays import by_name
from kerngen.inputs.losses import read_loss
from kerngen.inputs.specify import DTYPES, dtype_named, make_spec
from kerngen.kernel.families.catalogue import fires_reactions
from kerngen.kernel.spec import Cycle, Spec
from kerngen.model.expressions import name_of
from kerngen.model.model import Model

MOST_STEPS = 2**31 - 2**20  # Counters are 32-bit.
# Each dtype's epsilon, and its least and greatest normal number.
LIMITS = {name: (float(f.eps), float(f.tiny), float(f.max)) for name in DTYPES for f in [np.finfo(name)]}
_OTHER_SOLVERS_NAMES = {
    "y0": "initial",
    "u0": "initial",
    "args": "params",
    "t_eval": "saveat",
    "max_step": "max_dt",
    "first_step": "first_dt",
    "reltol": "rtol",
    "abstol": "atol",
}


# Not a frozen dataclass, whose many fields would slow a small solve.
class Options(NamedTuple):
    """The keywords of `solve`, which documents them. None stands for a default.

    Those of type Any are checked where they meet the model or the devices.
    """

    params: Mapping[str, Any] = MappingProxyType({})
    initial: Mapping[str, Any] = MappingProxyType({})
    method: Any = None
    dt: float | None = None
    rtol: float | None = None
    atol: float | Mapping[str, float | None] | None = None
    max_dt: float | None = None
    first_dt: float | None = None
    max_steps: int | None = None
    saveat: Any = None
    save: Any = None
    summaries: Any = None
    sensitivities: Any = None
    samples: int | None = None
    seed: Any = None
    dtype: str = "float64"
    target: Any = None
    device: Any = None
    threads: int | None = None
    on_failure: str | None = None
    progress: bool | None = None
    chunk: int | None = None
    executor: Any = None
    out: Any = None
    reduce: str | None = None
    loss: Any = None
    data: Mapping[str, Any] = MappingProxyType({})
    differentiation: str | None = None
    # As in Spec. Only `steady_state` sets these.
    resting: bool = False
    cycle: Cycle | None = None

    def is_random(self, model: Model) -> bool:
        """Whether the solve draws random numbers, and so has samples and a seed."""
        return bool(model.noise) or fires_reactions(self.method)

    def spec(self, model: Model, lengths: Mapping[str, int] | None = None) -> Spec:
        """`lengths` are those of the indexed parameters, where they differ from the defaults'."""
        spec = make_spec(
            model,
            method=self.method,
            dtype=self.dtype,
            fixed=self.dt is not None,
            saveat=self.saveat is not None,
            save=self.save,
            summaries=self.summaries,
            sensitivities=self.sensitivities,
            given=frozenset(self.initial),
            lengths=lengths or {},
            loss=read_loss(model, self.loss, list(self.data)),
            reverse=self.differentiation == "reverse",
        )
        return replace(spec, resting=self.resting, cycle=self.cycle) if self.resting or self.cycle else spec


OPTIONS = frozenset(Options._fields) - {"resting", "cycle"}


def keywords_of(arguments: Mapping[str, Any], default: Any = None) -> dict[str, Any]:
    """The options that a public function was given, from its ``locals()``, and what ``**unknown`` caught."""
    given = {name: value for name, value in arguments.items() if value is not default and name in OPTIONS}
    given.update(arguments["unknown"])
    return given


def read_options(keywords: Mapping[str, Any]) -> Options:
    check_names(keywords)
    dtype = dtype_named(keywords.get("dtype"))
    return Options(
        **{name: _read(name, value, dtype) for name, value in keywords.items() if value is not None}
    )


def check_names(names: Iterable[str], also: Iterable[str] = ()) -> None:
    """`also` are the caller's own keywords, which may have been meant."""
    for name in names:
        if name not in OPTIONS:
            meant = _OTHER_SOLVERS_NAMES.get(name, name)
            raise InputError(f"Unknown option {name!r}. {suggest(meant, sorted([*OPTIONS, *also]))}")


def _read(name: str, value: Any, dtype: str) -> Any:
    match name:
        case "params" | "initial" | "data":
            return by_name(value, name)
        case "dtype":
            return dtype
        case "dt":
            return _size(value, name, dtype)
        case "max_dt":
            return _size(value, name, dtype, also=math.inf)
        case "first_dt":
            return _size(value, name, dtype, also=0)
        case "atol" if isinstance(value, Mapping):
            return {
                state: None if size is None else _size(size, f"atol of {state!r}", dtype, zero=True)
                for state, size in zip(map(name_of, value), value.values(), strict=True)
            }
        case "rtol" | "atol":
            return _size(value, name, dtype, zero=True)
        case "max_steps" | "samples" | "threads" | "chunk":
            return count(value, name)
        case "on_failure" if value not in ("warn", "raise", "ignore"):
            raise InputError(f"on_failure must be 'warn', 'raise' or 'ignore', not {value!r}.")
        case "differentiation" if value not in ("forward", "reverse"):
            raise InputError(f"differentiation must be 'forward' or 'reverse', not {value!r}.")
        case "reduce" if value != "moments":
            raise InputError(f"reduce must be 'moments', not {value!r}.")
    return value


def count(value: Any, name: str) -> int:
    """A whole number from 1 up. 1e6 counts as whole."""
    try:
        number = int(value) if isinstance(value, float) and value.is_integer() else operator.index(value)
    except TypeError:
        number = 0
    if number < 1 or isinstance(value, bool):
        raise InputError(f"{name} must be a whole number, 1 or more, not {value!r}.")
    return number


def _size(value: Any, name: str, dtype: str, zero: bool = False, also: float | None = None) -> float:
    """A step or a tolerance. `also` is a value beyond the range that spells out the default."""
    try:
        is_number = isinstance(value, float) or not (isinstance(value, str | bool) or np.ndim(value))
        number = float(value) if is_number else math.nan
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    _, least, greatest = LIMITS[dtype]
    if not (0 if zero else least) <= number <= greatest and number != also:
        rule = "0 or more" if zero else "positive, also on a backward span"
        raise InputError(f"{name} must be one finite {dtype} number, {rule}; got {value!r:.60}.")
    return number
