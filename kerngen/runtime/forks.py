"""Keeps a forked child away from the drivers that its parent started.

A child has a driver's memory but none of its threads, so a call into it fails or waits for ever.
"""

import ctypes
import os
import weakref
from collections.abc import Callable

from kerngen.errors import TargetError

# Process ids, and not a flag that a hook sets: Python drops other threads' objects before it runs the hooks.
_starters: dict[str, int] = {}
_holders: weakref.WeakSet[object] = weakref.WeakSet()


def in_children(hook: Callable[[], None]) -> None:
    """Have each forked child call `hook`, for example to replace a lock that another thread may have held."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=hook)


def starting(*targets: str) -> None:
    """Note that this process is about to call these targets' drivers."""
    for target in targets:
        _starters.setdefault(target, os.getpid())


def inherited(target: str) -> bool:
    """Whether another process, from which this one was forked, started the target's driver."""
    return _starters.get(target, os.getpid()) != os.getpid()


def check(target: str) -> None:
    """Refuse a target that is `inherited`."""
    if inherited(target):
        raise TargetError(
            f"This process was forked after its parent started a GPU or OpenCL driver, so it cannot use {target}. "
            "Start it with 'spawn', as in multiprocessing.get_context('spawn'), or pass target='cpu'."
        )


def keep_in_children(holder: object) -> None:
    """Never destroy `holder` in a forked child, even at exit: its binding's objects would call the driver."""
    _holders.add(holder)


def _leak_holders() -> None:
    for holder in _holders:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(holder))


in_children(_leak_holders)
