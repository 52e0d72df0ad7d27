"""The variables and functions that any template may use."""

import math
from fractions import Fraction
from typing import Any

import numpy as np

from kerngen.emit.dialect import Dialect
from kerngen.emit.printer import Printer
from kerngen.emit.series import economised, taylor
from kerngen.emit.source import Lanes
from kerngen.graph.operations import OPERATIONS

_LOG_2 = Fraction("0.693147180559945309417232121458176568075500134360255254120680")
_HALF_PI = Fraction("1.570796326794896619231321691639751442098584699687552910487472")

# C's math functions that graphs may call, and how many arguments each takes.
LIBRARY_FUNCTIONS = {op.c_name: op.arity for op in OPERATIONS.values() if op.c_name and not op.inlined}
# The cpu target has its own vector forms of these.
INLINED_FUNCTIONS = tuple(op.c_name for op in OPERATIONS.values() if op.c_name and op.inlined)
# With those that only the templates call.
MATH_FUNCTIONS = (*LIBRARY_FUNCTIONS, *INLINED_FUNCTIONS, "copysign", "fmin", "fmax", "rint")


def _parts(value: Fraction, count: int, dtype: np.dtype[Any]) -> list[float]:
    """Numbers of `dtype` whose sum is `value` to `count` times the precision."""
    parts = []
    for _ in range(count):
        parts.append(float(dtype.type(float(value))))
        value -= Fraction(parts[-1])
    return parts


def printer_for(dialect: Dialect, dtype: str, lanes: Lanes) -> Printer:
    return Printer(
        dtype, dialect.casts_literals and lanes.count > 1, dialect.renamed.get(dtype), lanes.count > 1
    )


def base_context(dialect: Dialect, dtype: str, lanes: Lanes) -> dict[str, Any]:
    printer, real = printer_for(dialect, dtype, lanes), np.dtype(dtype)
    single = dtype == "float32"

    qualifiers = {"THREAD": dialect.thread, "DEVICE": dialect.device, "CONSTANT": dialect.constant}
    qualifiers |= {"INLINE": dialect.inline, "OUTLINE": dialect.outline}

    def raw(value: int) -> str:
        return f"0x{value:X}{'u' if single else dialect.uint64_suffix}"

    return {
        # Each brings the space that follows it, since it may be empty.
        **{name: text + " " * bool(text) for name, text in qualifiers.items()},
        "dialect": dialect,
        "library_functions": LIBRARY_FUNCTIONS,
        "inlined_functions": INLINED_FUNCTIONS,
        "math_functions": MATH_FUNCTIONS,
        "lanes": lanes,
        "simd": lanes.count > 1,
        "vector_cells": False,
        "rolled": False,
        "single": single,
        "scalar": "float" if single else "double",
        "int64": dialect.int64,
        "epsilon": float(np.finfo(real).eps),
        "r": printer.literal,
        "number": printer.number,
        "raw": raw,
        "bits": lambda value: raw(int(np.array(value, real).view(f"u{real.itemsize}"))),
        "taylor": taylor,
        "economised": economised,
        "log2_parts": _parts(_LOG_2, 2, real),
        "half_pi_parts": _parts(_HALF_PI, 3, real),
        "ln": math.log,
        "pi": math.pi,
        "nan": math.nan,
        "inf": math.inf,
    }
