"""``kerngen devices``."""

import click

from kerngen.cli.reporting import voice
from kerngen.runtime.diagnosis import unusable_gpus
from kerngen.runtime.launcher import description
from kerngen.runtime.targets import LAUNCHERS, probe, start_fault


@click.command()
def devices() -> None:
    """List what can run here, and why other targets and GPUs cannot.

    \b
    Each usable line starts with the values for --target and --device:
      kerngen run model.py --t-span 0 1 --target opencl --device 0
    """
    echo = voice().echo
    probed = {target: probe(target) for target in LAUNCHERS}
    for found, _ in probed.values():
        for device in found:
            line = f"{device.target:<7}{device.index}  {description(device)}"
            fault = start_fault(device)
            echo(f"{line} does not start: {fault}" if fault else line)
    for target, (found, reason) in probed.items():
        if not found:
            echo(f"{target:<7}-  unavailable: {reason or 'no device was found.'}")
        elif reason:
            echo(f"{target:<7}-  {reason}")
    if lines := unusable_gpus(probe):
        echo("\n  ".join(["\nPresent but unusable:", *lines]))
