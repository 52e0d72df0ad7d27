"""Chooses the language to write a kernel in."""

from kerngen.emit.dialect import Dialect
from kerngen.errors import TargetError
from kerngen.targets.catalogue import target_named


def dialect_for(target: str, dtype: str, simd: bool = False) -> Dialect:
    record = target_named(target)
    dialect = record.simd_dialect if simd else record.dialect
    if dialect is None:
        raise TargetError(f"The {target} target has no SIMD lanes.")
    if dtype == "float64" and not dialect.float64:
        raise TargetError(
            f"The {target} target has no float64. Pass dtype='float32', or choose another target."
        )
    return dialect
