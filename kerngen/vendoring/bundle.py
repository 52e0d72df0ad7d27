"""Source files for a target, made without a device or a compiler."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from kerngen.errors import InputError
from kerngen.fused.code import files_for
from kerngen.kernel.spec import dtype_named
from kerngen.model.formulas import Formulas
from kerngen.model.model import Model
from kerngen.results.formats.atomic import replacing
from kerngen.targets.dialects import dialect_for
from kerngen.vendoring.defaults import Defaults
from kerngen.vendoring.sources import Sources

# These shape the results of `_solve`, which a codelet does not have.
RESULT_OPTIONS = ("saveat", "save", "summaries")


@dataclass(frozen=True)
class Bundle:
    """Generated sources: `files` maps each file's name to its text."""

    files: dict[str, str]

    def __repr__(self) -> str:
        return f"<Bundle of {', '.join(self.files)}>"

    def write(self, directory: str | PathLike[str]) -> None:
        """Write the files into `directory`, which is made if need be. Those that are up to date are left alone."""
        folder = Path(directory).expanduser()
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot make the folder {folder}: {error.strerror}.") from None
        for path in stale_files(self, folder):
            if path.is_dir():
                raise InputError(f"Cannot write {path}: it is a folder.")
            with replacing(path) as draft:
                draft.write_bytes(self.files[path.name].encode())


def stale_files(bundle: Bundle, folder: Path) -> list[Path]:
    """Those that are missing from `folder`, or differ by more than the line ends that a checkout may change."""
    return [
        path
        for name, text in bundle.files.items()
        if not (path := folder / name).is_file() or path.read_bytes().replace(b"\r\n", b"\n") != text.encode()
    ]


def generate(model: Any, target: str = "cpu", **options: Any) -> Bundle:
    """The sources of a solver for `model`, or of a function from `elementwise`, with a C header.

    `target` is "cpu" (plain C99), "cuda", "hip", "opencl", "metal" or "ipu". The last two have only float32,
    which is their default.

    Keyword Args:
        method, dtype, dt, saveat, save, summaries, sensitivities: As for `solve`; they shape the solver.
        rtol, atol, max_dt, first_dt, max_steps, params, initial, seed, samples: As for `solve`, for one
            trajectory; they become the defaults of the C interface.
    """
    return make_bundle(model, target, options)


def make_bundle(model: Any, target: str, options: Mapping[str, Any], example: bool = False) -> Bundle:
    options = {name: value for name, value in options.items() if value is not None}
    if not isinstance(model, Model | Formulas):
        raise InputError(f"Expected a kg.Model, not a {type(model).__name__}. kg.load reads one from a file.")
    if not dialect_for(target, "float32").float64:
        options.setdefault("dtype", getattr(model, "dtype", None) or "float32")
    if isinstance(model, Formulas):
        return Bundle(files_for(model, target, example=example, **options))
    dialect_for(target, dtype_named(options.get("dtype")))
    for name in RESULT_OPTIONS:
        if target == "ipu" and name in options:
            raise InputError(
                f"The ipu codelet advances states in place and keeps nothing else: leave out {name}."
            )
    sources = Sources(Defaults(model, options), target)
    return Bundle(sources.solver() | (sources.example() if example else {}))
