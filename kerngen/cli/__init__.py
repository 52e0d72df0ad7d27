"""The ``kerngen`` command."""

from pathlib import Path

import click

from kerngen.cli.build import build
from kerngen.cli.check import check
from kerngen.cli.devices import devices
from kerngen.cli.fit import fit
from kerngen.cli.reporting import ReportingGroup
from kerngen.cli.run import run
from kerngen.cli.signals import tidy_termination
from kerngen.version import __version__

_CMAKE_DIR = Path(__file__).resolve().parent.parent / "cmake"


def _print_cmake_dir(context: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted:
        click.echo(_CMAKE_DIR.as_posix())
        context.exit()


@click.group(cls=ReportingGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="kerngen", message="%(prog)s %(version)s")
@click.option(
    "--cmake-dir",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_print_cmake_dir,
    help="Show the folder of the CMake package and exit.",
)
def main() -> None:
    """Solve one small differential equation millions of times, in one generated kernel.

    \b
    Examples:
      kerngen run model.py --t-span 0 1 --param rho=0:21:1000 -o out.csv
      kerngen run model.xml --t-span 0 24 --params patients.xlsx --plot out.png
      kerngen fit problem.yaml --starts 1000 -o fits.csv
      kerngen build model.py --target cuda -o generated/cuda
      kerngen devices
      kerngen check --target cuda
    """
    click.get_current_context().with_resource(tidy_termination())


main.add_command(build)
main.add_command(run)
main.add_command(fit)
main.add_command(devices)
main.add_command(check)
