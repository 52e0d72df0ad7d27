"""Finding devices, and choosing one."""

import functools
import os
import sys
from collections.abc import Callable, Iterable
from typing import Any

from kerngen.errors import InputError, TargetError, suggest, warn
from kerngen.runtime import diagnosis, forks
from kerngen.runtime.launcher import Device, Launcher
from kerngen.runtime.references import resolve
from kerngen.targets.catalogue import RUNTIMES, TARGETS

# The targets that have a launcher, in order of preference.
LAUNCHERS = tuple(RUNTIMES)
_DRIVEN = tuple(target for target in LAUNCHERS if TARGETS[target].offloads)

Preference = Callable[[list[Device]], list[Device]]

# The devices that failed to start, which a call that names no target does not try again.
_faults: dict[Device, str] = {}
_warned: set[str] = set()


def launcher_class(target: str) -> type[Launcher]:
    found: type[Launcher] = resolve(RUNTIMES[target].launcher)
    return found


@functools.cache
def probe(target: str) -> tuple[tuple[Device, ...], str]:
    """A target's devices, and why it has none, or why one was left out."""
    try:
        forks.check(target)
        if target in _DRIVEN:
            forks.starting(target)
        found, refusals = launcher_class(target).survey()
    except Exception as error:  # A broken binding may raise anything, and must not hide the other targets.
        return (), _explain(target, error)
    if any(device.gpu for device in found):
        # A vendor's OpenCL shares the driver of its own interface.
        forks.starting(*_DRIVEN)
    return tuple(found), " ".join(refusals)


def _explain(target: str, error: Exception) -> str:
    if not isinstance(error, TargetError):
        return f"The {target} target failed with {type(error).__name__}: {error}. Reinstall what it needs."
    cause = error.__cause__
    broken = isinstance(cause, ImportError) and not isinstance(cause, ModuleNotFoundError)
    return f"{error} Importing it failed: {cause}" if broken and str(cause) not in str(error) else str(error)


def devices() -> list[Device]:
    """Every device that can run kernels here, the preferred ones first."""
    return [device for target in LAUNCHERS for device in probe(target)[0]]


def choose(target: str | None, device: Any, dtype: str, prefer: Preference = list) -> list[Device]:
    """The devices that the options `target` and `device` (an index, a list or "all") stand for.

    Without an index, devices that fail to start are passed over, in the order that `prefer` puts them.
    """
    every = isinstance(device, str) and device == "all"
    by_index = device is not None and not every
    if target is None:
        target = os.environ.get("KERNGEN_TARGET") or None
    if target is None:
        for target in _DRIVEN:
            gpus = _default_gpus(target, dtype)
            if gpus and by_index:
                break
            if gpus and (started := _started(prefer(gpus), every)):
                return started
        else:
            target = "cpu"
            _warn_of_unused_gpus(dtype)
    if not isinstance(target, str) or target not in TARGETS:
        raise TargetError(f"Unknown target {target!r}. {suggest(str(target), LAUNCHERS)}")
    if target not in LAUNCHERS:
        raise TargetError(f"The {target} target only emits source: use kg.generate or `kerngen build`.")
    if dtype == "float64" and not TARGETS[target].dialect.float64:
        raise TargetError(f"The {target} target has no float64. Pass dtype='float32', or target='cpu'.")
    found, reason = probe(target)
    if not found:
        raise TargetError(reason)
    forks.check(target)
    able = sorted((d for d in found if dtype in d.dtypes), key=lambda d: not d.gpu)
    alike = [d for d in able if d.gpu == able[0].gpu]
    chosen = _indexed(target, device) if by_index else alike or [found[0]]
    for candidate in chosen:
        if dtype not in candidate.dtypes:
            raise TargetError(f"{candidate.name} has no {dtype}. Pass dtype='float32', or target='cpu'.")
    if by_index:
        return chosen
    if started := _started(prefer(chosen), every):
        return started
    raise TargetError(_faults[chosen[0]])


def _indexed(target: str, device: Any) -> list[Device]:
    """Indices are the driver's own, so a device that was left out leaves a gap."""
    indices = list(device) if isinstance(device, list | tuple | range) else [device]
    if not indices or not all(hasattr(index, "__index__") for index in indices):
        raise InputError(f"device must be an index, a list of indices or 'all', not {device!r}.")
    found, reason = probe(target)
    known = {d.index: d for d in found}
    for index in indices:
        if int(index) not in known:
            listed = "; ".join(f"{d.index}: {d.name}" for d in found)
            raise TargetError(f"There is no {target} device {index}. Found {listed}. {reason}".strip())
    return [known[int(index)] for index in indices]


def _default_gpus(target: str, dtype: str) -> list[Device]:
    if RUNTIMES[target].platform not in ("", sys.platform):
        return []
    gpus = [d for d in probe(target)[0] if d.gpu and dtype in d.dtypes and d not in _faults]
    if gpus:
        forks.check(target)
    return gpus


def _started(candidates: Iterable[Device], every: bool) -> list[Device]:
    """The first that starts, or all that do."""
    started = []
    for device in candidates:
        if not start_fault(device):
            started.append(device)
            if not every:
                break
    return started


def start_fault(device: Device) -> str:
    """Why a device that is listed does not start, as when another process has it to itself, or nothing."""
    try:
        _start(device)
    except TargetError as error:
        _faults[device] = str(error)
        return str(error)
    _faults.pop(device, None)
    return ""


@functools.cache
def _start(device: Device) -> None:
    # The first question to a device makes its context.
    launcher_for(device).free_memory()


def _warn_of_unused_gpus(dtype: str) -> None:
    if dtype in _warned:
        return
    failed = [f"{d.name}: {fault}" for d, fault in list(_faults.items()) if d.gpu and dtype in d.dtypes]
    lines = failed + diagnosis.unusable_gpus(probe, dtype)
    # Once in a process. A GPU that lacks this dtype may yet deserve the warning for the other.
    _warned.update(("float32", "float64") if lines else (dtype,))
    if lines:
        advice = "To choose the CPU, pass target='cpu' or set KERNGEN_TARGET=cpu."
        warn("\n".join(["A GPU is present but unusable, so this runs on the CPU.", *lines, advice]))


@functools.cache
def launcher_for(device: Device) -> Launcher:
    forks.check(device.target)
    launcher = launcher_class(device.target)(device)
    if device.target in _DRIVEN:
        forks.keep_in_children(launcher)
    return launcher
