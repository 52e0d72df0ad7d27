"""``kerngen check``."""

import click

from kerngen.cli import values
from kerngen.cli.reporting import voice
from kerngen.targets.catalogue import RUNTIMES

_FAULT = 1


@click.command()
@click.option("--target", metavar="NAME", help=f"One of {', '.join(RUNTIMES)}. Default: every one.")
@click.option(
    "--device", metavar="INDEX", help="Of that target: an index, or a list such as 0,1. Default: all."
)
def check(target: str | None, device: str | None) -> None:
    """Test each device here against known answers, and time it.

    A device takes about a minute. The report is fit to paste into a bug report.
    The exit status is 0, 1 on a fault, or 2 if there is no such device.

    \b
    Examples:
      kerngen check
      kerngen check --target cuda --device 1
    """
    # Importing the cases builds their models, which the other commands should not wait for.
    from kerngen.check.survey import survey

    if not survey(target, None if device is None else values.device_choice(device), voice().echo):
        click.get_current_context().exit(_FAULT)
