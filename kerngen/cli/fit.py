"""``kerngen fit``."""

import sys
from pathlib import Path
from typing import Any

import click
import numpy as np

from kerngen.cli import shared, values
from kerngen.cli.reporting import TRAJECTORIES_FAILED, report
from kerngen.cli.shared import PATH, STANDARD_OUTPUT, cluster
from kerngen.errors import InputError, SolveError
from kerngen.extras import import_extra
from kerngen.fitting.result import Fit
from kerngen.results.formats.atomic import check_writable, replacing
from kerngen.results.plots.figure import check_picture_path, write_picture

# In log-likelihood: starts that end so near the best have found the same optimum.
_SAME = 0.01


@click.command()
@click.argument("problem")
@click.option("--starts", type=int, default=100, help="The number of random starts. Default: 100.")
@click.option("--seed", type=int, help="The seed of the starts. Default: a fresh one.")
@click.option("-o", "--out", type=PATH, help="A .csv or .tsv path for every start's end; - prints CSV.")
@click.option("--plot", type=PATH, help="A .png, .svg, .pdf or .jpg path for the losses and the best fit.")
@click.option("--method", metavar="NAME", help="Such as tsit5, rodas5p or bdf. Default: by the model.")
@shared.rtol
@shared.atol
@shared.max_steps
@click.option("--differentiation", metavar="MODE", help="forward for a trust region, or reverse for L-BFGS.")
@shared.dtype
@shared.target
@shared.device
@shared.threads
@click.option("--scheduler", metavar="ADDRESS", help="Solve on this Dask cluster.")
@shared.progress
def fit(problem: str, out: Path | None, plot: Path | None, scheduler: str | None, **flags: Any) -> None:
    """Fit the PEtab PROBLEM that a YAML file describes, from many starts at once.

    The exit status is 0, 1 if every start failed, or 2 for bad input. Ctrl-C keeps what has been found.

    \b
    Examples:
      kerngen fit problem.yaml
      kerngen fit problem.yaml --starts 1000 --seed 0 -o fits.csv --plot fits.png
    """
    if out is not None and out != STANDARD_OUTPUT:
        if out.suffix.lower() not in (".csv", ".tsv"):
            raise InputError(f"{out} has no known format: the name must end in .csv or .tsv.")
        check_writable(out)
    if plot is not None:
        check_picture_path(plot)
    from kerngen.petab import load

    loaded = load(problem)
    if out is not None and out.exists() and any(map(out.samefile, loaded._files)):
        raise InputError(f"-o would replace {out}, which is part of the problem. Write to another file.")
    try:
        with cluster(scheduler, mpi=False) as executor:
            found = loaded.fit(executor=executor, **values.keywords(flags))
    except SolveError as error:
        report("Error", error)
        click.get_current_context().exit(TRAJECTORIES_FAILED)
    if out == STANDARD_OUTPUT:
        found.starts.to_csv(sys.stdout, lineterminator="\n")
    elif out is not None:
        with replacing(out) as draft:
            found.starts.to_csv(draft, sep="\t" if out.suffix.lower() == ".tsv" else ",", lineterminator="\n")
    if out != STANDARD_OUTPUT:
        click.echo(_summary(found, loaded.names))
    if flags["seed"] is None:
        report("Note", f"repeat this fit with --seed {found.seed}.")
    if plot is not None:
        _save_plot(found, plot)


def _summary(found: Fit, names: list[str]) -> str:
    losses, width = found._search.loss, max(map(len, names))
    heading = f"Loss {found.loss:.8g}, which {np.sum(losses <= found.loss + _SAME):,} of {len(losses):,} starts reached"
    if failed := np.isnan(losses).sum():
        heading += f"; {failed:,} have no result"
    return "\n".join([f"{heading}.", *(f"  {name:{width}}  {found.best[name]:.6g}" for name in names)])


def _save_plot(found: Fit, path: Path) -> None:
    import_extra("matplotlib", "plot", "Plotting").use("agg")
    figure = found.plot()
    write_picture(figure, path)
    import_extra("matplotlib.pyplot", "plot", "Plotting").close(figure)
