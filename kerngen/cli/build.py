"""``kerngen build``."""

from pathlib import Path
from typing import Any

import click

from kerngen.cli import values
from kerngen.cli.loading import load_subject
from kerngen.cli.reporting import report
from kerngen.errors import InputError, KerngenError, TargetError, suggest
from kerngen.fused.function import Elementwise
from kerngen.inputs.specify import dtype_named
from kerngen.model.formulas import Formulas
from kerngen.model.model import Model
from kerngen.targets.catalogue import TARGETS
from kerngen.vendoring import check as compilers
from kerngen.vendoring import refusals
from kerngen.vendoring.bundle import RESULT_OPTIONS, Bundle, make_bundle, stale_files
from kerngen.vendoring.fortran.module import has_module

_STALE = 1


class _Build(click.Command):
    """Says why it lacks a flag of the other commands."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            refusals.refuse_option(error.option_name.lstrip("-").replace("-", "_"), error.option_name)
            raise


@click.command(cls=_Build)
@click.argument("model")
@click.option("--target", required=True, metavar="NAME", help=f"{', '.join(TARGETS)} or all.")
@click.option(
    "-o", "--out", type=click.Path(path_type=Path), metavar="DIR", help="Default: generated/<target>."
)
@click.option("--simd", is_flag=True, help="For cpu: the vector kernel, as C++ behind the same C header.")
@click.option("--fortran", is_flag=True, help="Add a Fortran module over the C interface.")
@click.option("--example", is_flag=True, help="Add a C main, with --fortran a Fortran one, and a Makefile.")
@click.option(
    "--check", is_flag=True, help="Compile with the vendor's compiler; report registers and spills."
)
@click.option("--verify", is_flag=True, help="Write nothing, and fail if the files on disk are stale.")
@click.option("--method", metavar="NAME", help="Such as tsit5, rodas5p or em. C never switches by itself.")
@click.option("--dtype", metavar="NAME", help="float64 or float32. Default: the widest that the target has.")
@click.option("--dt", type=float, help="Take fixed steps, by default of this length.")
@click.option("--saveat", metavar="TIMES", help="Save along the way; by default a count, or these times.")
@click.option("--save", multiple=True, metavar="NAMES", help="The states and observables that are saved.")
@click.option("--sensitivities", multiple=True, metavar="NAMES", help="What gradients are taken by.")
@click.option("--loss", multiple=True, metavar="FORMULA", help="A term that is summed over the saved times.")
@click.option("--data", multiple=True, metavar="NAME[=VALUES]", help="A datum of the loss, and its default.")
@click.option("--differentiation", metavar="MODE", help="forward, or reverse for the loss's gradient alone.")
@click.option("--param", "params", multiple=True, metavar="NAME=VALUE", help="A parameter's default.")
@click.option("--initial", multiple=True, metavar="NAME=VALUE", help="A state's default initial value.")
@click.option("--rtol", type=float, help="The default relative tolerance.")
@click.option("--atol", multiple=True, metavar="FLOAT", help="The default absolute one, or STATE=FLOAT,...")
@click.option("--max-dt", type=float, help="The default longest step.")
@click.option("--first-dt", type=float, help="The default first step.")
@click.option("--max-steps", type=int, help="The default limit on attempts at a step.")
@click.option("--seed", type=int, help="The default seed of the noise.")
def build(
    model: str,
    target: str,
    out: Path | None,
    simd: bool,
    fortran: bool,
    example: bool,
    check: bool,
    verify: bool,
    **flags: Any,
) -> None:
    """Write sources and a C header for the MODEL, or elementwise function, in a .py, SBML or CellML file.

    The exit status is 0, 1 if --verify finds stale files, or 2 for bad input.

    \b
    Examples:
      kerngen build model.py --target cuda --check
      kerngen build model.py --target cpu --method rodas5p --example -o solver
      kerngen build model.py --target all --verify
    """
    if target != "all" and target not in TARGETS:
        raise TargetError(f"Unknown target {target!r}. {suggest(target, [*TARGETS, 'all'])}")
    keywords = values.keywords(flags)
    if model.lower().endswith((".yaml", ".yml")):
        raise InputError(refusals.PETAB)
    subject = load_subject(model, Model, Elementwise)
    # All are made before any is written, so that a refusal leaves nothing half done.
    bundles = _bundles(subject, target, keywords, example, simd, fortran)
    stale = []
    for name, bundle in bundles.items():
        folder = (
            out.expanduser() if out and target != "all" else (out or Path("generated")).expanduser() / name
        )
        if verify:
            stale += stale_files(bundle, folder)
        else:
            _spare_makefile(bundle, folder)
            bundle.write(folder)
            click.echo(f"{folder}: {', '.join(bundle.files)}")
        if check and target == "all" and not compilers.is_checkable(name):
            report("Note", f"{name} is not checked, since its compiler is not installed.")
        elif check:
            click.echo("\n".join(compilers.check(bundle, name)))
    for path in stale:
        report("Error", f"{path} is {'stale' if path.exists() else 'missing'}. Build again without --verify.")
    if stale:
        click.get_current_context().exit(_STALE)


def _bundles(
    subject: Any, target: str, keywords: dict[str, Any], example: bool, simd: bool, fortran: bool
) -> dict[str, Bundle]:
    bundles, refused, every = {}, dict[str, KerngenError](), target == "all"
    for name in TARGETS if every else [target]:
        record = TARGETS[name]
        single, codelet = not record.dialect.float64, record.host is None
        if every and single and "dtype" in keywords and dtype_named(keywords["dtype"]) == "float64":
            report("Note", f"{name} is left out, since it has no float64.")
        elif every and not record.elementwise and isinstance(subject, Formulas):
            report("Note", f"{name} is left out, since it takes only models.")
        elif every and codelet and "loss" in keywords:
            report("Note", f"{name} is left out, since a codelet has no loss.")
        elif every and codelet and keywords.keys() & RESULT_OPTIONS:
            report("Note", f"{name} is left out, since a codelet saves nothing along the way.")
        else:
            # Among all the targets, each takes only the flags that mean something to it.
            hosted, has_lanes = not (every and codelet), not every or bool(record.simd_toolchain)
            has_calls = not every or has_module(record, isinstance(subject, Formulas))
            try:
                bundles[name] = make_bundle(
                    subject, name, keywords, example and hosted, simd and has_lanes, fortran and has_calls
                )
            except KerngenError as error:
                refused[name] = error
                continue
            if single and "dtype" not in keywords:
                report("Note", f"{name} has no float64, so its sources are float32.")
    # What no target with a host can take is the input's fault.
    if refused and not any(TARGETS[name].host for name in bundles):
        raise next(iter(refused.values()))
    for name, reason in refused.items():
        report("Note", f"{name} is left out. {reason}")
    return bundles


def _spare_makefile(bundle: Bundle, folder: Path) -> None:
    path = folder / "Makefile"
    if "Makefile" in bundle.files and path.is_file() and not path.read_bytes().startswith(b"# kerngen:"):
        raise InputError(
            f"--example would replace {path}, which kerngen did not write. Choose another folder."
        )
