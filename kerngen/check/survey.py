"""Takes each device through the cases and the timing. No driver is loaded in this process."""

import time
from collections.abc import Callable
from typing import Any

from kerngen.check import timing, versions
from kerngen.check.cases import CASES
from kerngen.check.isolation import Fault, Hang, Isolated
from kerngen.check.report import Report, anonymous
from kerngen.check.trial import run_case
from kerngen.errors import InputError, TargetError
from kerngen.runtime.launcher import Device
from kerngen.runtime.targets import LAUNCHERS, choose, probe


def survey(target: str | None, device: Any, write: Callable[[str], None]) -> bool:
    """Report on the devices that `target` and `device` name, by default all. Returns whether all are sound."""
    if target is None and device not in (None, "all"):
        raise InputError("--device needs --target, since each target numbers its own devices.")
    if target is not None and target not in LAUNCHERS:
        choose(target, None, "float32")  # Refuses the name.
    report, started = Report(write), time.monotonic()
    for line in versions.software():
        report.line(line)
    for line in versions.variables():
        report.quote(line, 0)
    for name in LAUNCHERS if target is None else [target]:
        # Two vendors' compilers can abort a process that loads both.
        with Isolated() as child:
            reason = _check_target(name, device, child, report)
        if reason and target is not None:
            raise TargetError(anonymous(reason))
        if reason:
            report.heading(name, "unavailable")
            report.quote(reason)
    if not report.checks:
        raise TargetError("No target has a device here, so nothing was checked.")
    report.verdict(time.monotonic() - started)
    return not report.faults


def _find(target: str, device: Any) -> tuple[list[Device], str]:
    if device in (None, "all"):
        found, reason = probe(target)
        return list(found), reason
    try:
        return choose(target, device, "float32"), ""
    except TargetError as error:
        return [], str(error)


def _check_target(target: str, device: Any, child: Isolated, report: Report) -> str:
    """Returns why the target has no device, if it has none."""
    try:
        found, reason = child.call(_find, target, device)
    except Fault as fault:
        report.heading(target, "its driver failed")
        report.fault("finding devices", "", str(fault))
        return ""
    if not found:
        return reason or f"No {target} device was found."
    try:
        toolchain = child.call(versions.toolchain, target)
    except Fault as fault:
        toolchain = [f"The toolchain's version is unknown. {fault}"]
    for each in found:
        report.device(each)
        report.quote("\n".join(toolchain))
        _check_device(each, child, report)
    return ""


def _check_device(device: Device, child: Isolated, report: Report) -> None:
    for dtype in device.dtypes:
        for case in CASES:
            name = case.__name__.replace("_", " ")
            try:
                report.answers(name, dtype, child.call(run_case, case, device, dtype))
            except Fault as fault:
                report.fault(name, dtype, str(fault))
                if isinstance(fault, Hang):
                    report.line("  The rest is left out, since each check might wait as long.")
                    return
    try:
        timed = child.call(timing.time_lorenz, device)
        report.answers("lorenz ensemble", timing.DTYPE, timed.answers)
        report.line(
            f"  time   {timed.trajectories:,} Lorenz trajectories of {timing.STEPS:,} tsit5 steps in "
            f"{timed.seconds * 1e3:,.1f} ms: {timed.trajectories / timed.seconds:,.0f} a second"
        )
    except Fault as fault:
        report.fault("lorenz ensemble", timing.DTYPE, str(fault))
    try:
        child.finish()
    except Fault as fault:
        report.fault("exit of the process", "", str(fault))
