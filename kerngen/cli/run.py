"""``kerngen run``."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np

import kerngen as kg
from kerngen.cli import shared, values
from kerngen.cli.grid import build_grid
from kerngen.cli.loading import load_subject
from kerngen.cli.problem import Problem
from kerngen.cli.reporting import TRAJECTORIES_FAILED, report
from kerngen.cli.shared import PATH, STANDARD_OUTPUT, cluster
from kerngen.dosing.solution import StudySolution
from kerngen.errors import InputError, SolveError, suggest
from kerngen.inputs.complexes import real_form, real_keywords
from kerngen.inputs.options import Options, read_options
from kerngen.model.complexes.names import in_parts
from kerngen.model.inventory import inventory
from kerngen.results.formats.describe import count_doubtful, count_failures, describe
from kerngen.results.formats.files import check_destination
from kerngen.results.formats.table import stream_csv
from kerngen.results.plots.figure import check_picture_path, save_plot

_PLOTTED_TIMES = 10_001


@click.command()
@click.argument("model")
@click.option("--t-span", type=float, nargs=2, metavar="START END", help="The span of time.")
@click.option("--steady", is_flag=True, help="Find the steady state, in place of a span.")
@click.option("--period", metavar="T", help="With --steady: a number or a formula, with which events repeat.")
@click.option("--accumulators", multiple=True, metavar="NAMES", help="States that a steady state leaves out.")
@click.option("--records", type=PATH, help="Doses and observations in NONMEM's layout, in place of a span.")
@click.option(
    "--compartments", multiple=True, metavar="NAMES", help="The states that CMT 1, 2, ... stand for."
)
@click.option("--lag", multiple=True, metavar="STATE=FORMULA", help="The delay of a compartment's doses.")
@click.option("--fraction", multiple=True, metavar="STATE=FORMULA", help="The share of them that arrives.")
@click.option("--rate", multiple=True, metavar="STATE=FORMULA", help="That of its infusions with RATE -1.")
@click.option("--duration", multiple=True, metavar="STATE=FORMULA", help="That of those with RATE -2.")
@click.option(
    "--param", multiple=True, metavar="NAME=VALUES", help="A number, A,B,C or START:STOP:COUNT[:log]."
)
@click.option("--initial", multiple=True, metavar="NAME=VALUES", help="A state's initial values, likewise.")
@click.option("--params", "table", type=PATH, help="CSV, TSV, xlsx, Parquet or npz: a row per trajectory.")
@click.option("--decimal", type=click.Choice(["point", "comma"]), help="The table's mark, if ambiguous.")
@click.option("--encoding", metavar="NAME", help="The table's encoding, such as cp1250. Default: a guess.")
@click.option("--saveat", metavar="TIMES", help="A count of even points, A,B,C or START:STOP:COUNT[:log].")
@click.option("--save", multiple=True, metavar="NAMES", help="The states and observables to keep.")
@click.option(
    "--summary", "summaries", multiple=True, metavar="NAME=KIND(FORMULA)", help="Such as 'peak=max(x)'."
)
@click.option("-o", "--out", type=PATH, help="A .csv, .parquet, .npz, .nc or .zarr path; - prints CSV.")
@click.option("--events", is_flag=True, help="Add ended_by, and events' counts and times, to a table.")
@click.option("--plot", type=PATH, help="A .png, .svg, .pdf or .jpg path for a picture.")
@click.option("--phase", nargs=2, metavar="X Y", help="Make the picture a phase portrait.")
@click.option(
    "--method",
    metavar="NAME",
    help="Such as tsit5, vern9, rodas5p, bdf, em or gillespie. Default: by the model.",
)
@click.option("--dt", type=float, help="A fixed step. Without it, steps adapt.")
@shared.rtol
@shared.atol
@click.option("--max-dt", type=float, help="The longest adaptive step.")
@click.option("--first-dt", type=float, help="The first adaptive step.")
@shared.max_steps
@click.option(
    "--sensitivities", multiple=True, metavar="NAMES", help="Parameters or states to differentiate by."
)
@click.option("--loss", multiple=True, metavar="FORMULA", help="A term that is summed over the saved times.")
@click.option("--data", multiple=True, metavar="NAME=VALUES", help="A datum of the loss; nan skips a time.")
@click.option("--differentiation", metavar="MODE", help="forward, or reverse for the loss's gradient alone.")
@click.option("--samples", type=int, help="Noise paths for each member.")
@click.option("--seed", type=int, help="The seed of the noise. Default: a fresh one.")
@click.option("--reduce", type=click.Choice(["moments"]), help="Keep only the samples' mean and variance.")
@shared.dtype
@shared.target
@shared.device
@shared.threads
@click.option("--chunk", type=int, help="Trajectories in one piece of work.")
@click.option("--scheduler", metavar="ADDRESS", help="Run the pieces on this Dask cluster.")
@click.option("--mpi", is_flag=True, help="Run the pieces on the other ranks of mpiexec or srun.")
@click.option("--on-failure", type=click.Choice(["warn", "raise", "ignore"]), help="raise writes no result.")
@shared.progress
def run(scheduler: str | None, mpi: bool, **flags: Any) -> None:
    """Solve the MODEL in a .py, SBML or CellML file. Several swept values make a grid.

    The exit status is 0, 1 if any trajectory failed, or 2 for bad input.

    \b
    Examples:
      kerngen run model.py --t-span 0 1 --param rho=0:21:1000 -o out.csv
      kerngen run model.py --t-span 0 1 --param rho=0:50:200 --initial x=1:9:200 --plot map.png
      kerngen run model.py --t-span 0 1 --param k=1e-3:1e3:61:log --events -o out.csv
      kerngen run model.py --t-span 0 50 --saveat 5001 --plot orbit.png --phase x z
      kerngen run model.xml --t-span 0 24 --params patients.xlsx --saveat 25 -o -
      kerngen run model.xml --steady --param ligand=1e-3:1e3:61:log -o response.csv
      kerngen run model.py --records doses.csv --compartments depot,central -o out.csv
    """
    with cluster(scheduler, mpi) as executor:
        if mpi and executor is None:
            return
        failed = _run(executor=executor, **flags)
    if failed:
        sys.stdout.flush()
        click.get_current_context().exit(TRAJECTORIES_FAILED)


def _run(
    model: str,
    param: Sequence[str],
    initial: Sequence[str],
    table: Path | None,
    decimal: str | None,
    encoding: str | None,
    out: Path | None,
    events: bool,
    plot: Path | None,
    phase: Sequence[str] | None,
    **flags: Any,
) -> bool:
    """Solve and write. Returns whether any trajectory failed."""
    problem = Problem(**{name: flags.pop(name) for name in Problem.__annotations__})
    options = read_options(values.keywords(flags))
    given = values.assignments(param, "--param"), values.assignments(initial, "--initial")
    _check_data(options)
    _check_outputs(out, plot, phase, table)
    problem.check(out)
    if events:
        _check_events(out, options)
    loaded = load_subject(model, kg.Model)
    _check_plotted(loaded, plot, phase, options)
    decimal = decimal and {"point": ".", "comma": ","}[decimal]
    grid = build_grid(loaded, *given, table, decimal, encoding, subjects=problem.records is not None)
    is_end_state = grid.is_one_point and options.samples is None and options.saveat is None
    if plot is not None and out is None and is_end_state and problem.is_a_span:
        # A lone end state makes no picture.
        if options.loss is not None:
            raise InputError("--plot needs --saveat here, and --loss is then summed over those times.")
        options = options._replace(saveat=_PLOTTED_TIMES)
    store = out if out is not None and out.suffix.lower() == ".zarr" else None
    options = options._replace(params=grid.params, initial=grid.initial, out=store)
    options = Options(**real_keywords(loaded, options._asdict()))
    try:
        solution = problem.solve(loaded, options, grid.labels, decimal, encoding)
    except SolveError as error:
        if options.on_failure != "raise":
            raise
        report("Error", error)
        return True
    contents = solution._contents
    if out is None:
        click.echo(describe(contents))
    elif out == STANDARD_OUTPUT and isinstance(solution, StudySolution):
        stream_csv(solution._flat(events), sys.stdout.buffer)
    elif out == STANDARD_OUTPUT:
        stream_csv(contents, sys.stdout.buffer, events)
    elif store is None:
        solution.save(out, events=events)
    if out is not None and options.is_random(loaded) and options.seed is None:
        report("Note", f"repeat this run with --seed {contents.facts['seed']}.")
    is_table = out is not None and (out == STANDARD_OUTPUT or out.suffix.lower() in (".csv", ".parquet"))
    if is_table and options.on_failure != "ignore" and count_doubtful(contents):
        report("Note", "a table does not mark the doubtful trajectories; .npz, .nc and .zarr files do.")
    if plot is not None:
        save_plot(contents, plot, phase)
    return count_failures(contents) > 0


def _check_data(options: Options) -> None:
    """All trajectories share the data: a further axis would pair up with the grid's, and have no label."""
    for name, given in options.data.items():
        if given is None or np.ndim(given) > (options.saveat is not None):
            wanted = "one number without --saveat" if options.saveat is None else "one list, as in NAME=A,B,C"
            raise InputError(f"--data needs values for {name!r}: {wanted}.")


def _check_outputs(
    out: Path | None, plot: Path | None, phase: Sequence[str] | None, table: Path | None
) -> None:
    if table is not None and "=" in table.name and not os.path.exists(table):
        raise InputError(f"--params takes a table's file. For values, write --param {table}.")
    if out is not None and out != STANDARD_OUTPUT:
        check_destination(out)
        if table is not None and os.path.exists(table) and out.exists() and out.samefile(table):
            raise InputError(f"-o would replace the table {table}. Write to another file.")
    if plot is not None:
        check_picture_path(plot)
    elif phase:
        raise InputError("--phase needs --plot PATH.")


def _check_events(out: Path | None, options: Options) -> None:
    if out is None:
        raise InputError("--events adds columns to a table, and needs -o PATH, or -o - to print it.")
    if options.reduce is not None:
        raise InputError("--reduce moments keeps no single trajectories, so --events has nothing to add.")


def _check_plotted(model: kg.Model, plot: Path | None, phase: Sequence[str] | None, options: Options) -> None:
    save, model = real_keywords(model, {"save": options.save})["save"], real_form(model)
    if plot is not None and save == [] and not options.summaries:
        raise InputError("--plot has nothing to draw, since --save keeps no values.")
    declared = inventory(model)
    arrays = {**declared.observable_arrays, **declared.state_arrays}
    saved = [*declared.states, *model.observables] if save is None else save
    saved = [str(element) for name in saved for element in (arrays[name].flat if name in arrays else [name])]
    if phase and len(phase := in_parts(phase, declared.wholes)) > 2:
        raise InputError(f"--phase takes two real values, such as the parts {phase[0]} and {phase[1]}.")
    for name in phase or ():
        if name not in saved:
            raise InputError(f"--phase: {name!r} is no saved state or observable. {suggest(name, saved)}")
