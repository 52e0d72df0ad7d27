"""Source files for a target, made without a device or a compiler."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Never

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from kerngen.emit.dispatch import dispatched
from kerngen.emit.names import stem
from kerngen.emit.prefixes import prefixed
from kerngen.errors import InputError, suggest, warn
from kerngen.fused.code import files_for
from kerngen.fused.function import Elementwise
from kerngen.inputs.arrays import DataFrame, Names, Values
from kerngen.inputs.complexes import real_form, real_keywords
from kerngen.inputs.options import OPTIONS, keywords_of, read_options
from kerngen.inputs.paths import with_tables
from kerngen.inputs.specify import require_model
from kerngen.model.expressions import name_of
from kerngen.model.formulas import Formulas
from kerngen.model.model import Model
from kerngen.model.summary import Summary
from kerngen.results.formats.atomic import replacing
from kerngen.targets.catalogue import target_named
from kerngen.targets.dialects import dialect_for
from kerngen.vendoring.defaults import Defaults
from kerngen.vendoring.fortran.module import module_for
from kerngen.vendoring.refusals import refuse_option, refuse_subject
from kerngen.vendoring.sources import Sources

_USUAL_STACK_BYTES = 2**19  # Of a thread on macOS, and the most of one on an NVIDIA GPU.
_NARROW_LANES = 4

# These shape the results of `_solve`, which a codelet does not have.
RESULT_OPTIONS = ("saveat", "save", "summaries", "loss")


@dataclass(frozen=True)
class Bundle:
    """Generated sources, as `generate` returns them.

    Attributes:
        files: Each file's text, by its name.
    """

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


def generate(
    model: Model | Elementwise,
    target: str = "cpu",
    *,
    method: str | None = None,
    dtype: DTypeLike | None = None,
    dt: float | None = None,
    saveat: int | ArrayLike | None = None,
    save: Names | None = None,
    summaries: Mapping[Any, Summary] | None = None,
    sensitivities: Names | None = None,
    rtol: float | None = None,
    atol: float | Mapping[Any, float] | None = None,
    max_dt: float | None = None,
    first_dt: float | None = None,
    max_steps: int | None = None,
    params: Values | None = None,
    initial: Values | None = None,
    seed: int | None = None,
    samples: int | None = None,
    loss: Any = None,
    data: Mapping[Any, ArrayLike | None] | DataFrame | Sequence[Any] | None = None,
    differentiation: Literal["forward", "reverse"] | None = None,
    simd: bool = False,
    fortran: bool = False,
    **unknown: Never,
) -> Bundle:
    """The sources of a solver for `model`, or of a function from `elementwise`, with a C header.

    `target` is "cpu" (plain C99), "cuda", "hip", "opencl", "sycl", "metal" or "ipu". The last two have only
    float32, which is their default.

    Keyword Args:
        method, dtype, dt, saveat, save, summaries, sensitivities, loss, differentiation: As for `solve`; they
            shape the solver.
        rtol, atol, max_dt, first_dt, max_steps, params, initial, seed, samples: As for `solve`, for one
            trajectory; they become the defaults of the C interface.
        data: ``{name: default values}`` for one trajectory, where None leaves them to the C caller; or a list
            of names, all without defaults.
        simd: For "cpu", write the vector kernel that Python runs, as C++ behind the same C header.
        fortran: Add a Fortran module over the C interface.
        unknown: Any other keyword is an `InputError`.
    """
    keywords = keywords_of(locals() | {"target": None})
    return make_bundle(model, target, keywords, simd=simd, fortran=fortran)


def make_bundle(
    model: Any,
    target: str,
    keywords: Mapping[str, Any],
    example: bool = False,
    simd: bool = False,
    fortran: bool = False,
) -> Bundle:
    for name, flag in {"simd": simd, "fortran": fortran}.items():
        if not isinstance(flag, bool | np.bool_):
            raise InputError(f"{name} must be True or False, not {flag!r:.60}.")
    given = {name: value for name, value in keywords.items() if value is not None}
    if not target_named(target).dialect.float64:
        given.setdefault("dtype", getattr(model, "dtype", None) or "float32")
    if simd and not target_named(target).simd_toolchain:
        raise InputError(f"simd is for the cpu target, not for {target}.")
    if isinstance(model, Formulas):
        files = _finished(files_for(model, target, example=example, simd=simd, **given), model.name, target)
        return Bundle(files | (module_for(files, target, elementwise=True) if fortran else {}))
    refuse_subject(model)
    require_model(model)
    for name in given:
        _check_name(name, target)
    if isinstance(given.get("data"), list | tuple):
        given["data"] = _without_defaults(given["data"])
    options = read_options(real_keywords(model, with_tables(model, given, lone=True)))
    dialect_for(target, options.dtype)
    defaults = Defaults(real_form(model), options)
    sources = Sources(defaults, target, simd)
    _warn_of_stack(defaults.code.private_values * np.dtype(options.dtype).itemsize, sources.lanes.count)
    files = _finished(sources.solver(), model.name, target)
    files |= module_for(files, target) if fortran else {}
    return Bundle(files | (sources.example(fortran) if example else {}))


def _warn_of_stack(each: int, lanes: int) -> None:
    # The systems with the smallest stacks also have the narrowest vectors.
    if each * min(lanes, _NARROW_LANES) > _USUAL_STACK_BYTES:
        elsewhere = "; a GPU's have less, so use kerngen's own launcher there" * (lanes == 1)
        warn(
            f"Each thread that runs this solver needs up to {each * lanes / 2**20:.1f} MiB of stack. Give a CPU's "
            f"threads that much{elsewhere}."
        )


def _finished(files: Mapping[str, str], name: str, target: str) -> dict[str, str]:
    """After the passes over their text. Headers hold only public names, and no code."""
    dispatch = str if target_named(target).offloads or not target_named(target).host else dispatched
    return {
        file: text if file.endswith(".h") else prefixed(dispatch(text), stem(name))
        for file, text in files.items()
    }


def _without_defaults(data: Sequence[Any]) -> dict[str, None]:
    if not all(isinstance(name, str) or hasattr(name, "name") for name in data):
        raise InputError(f"data must be a dict, or a list of names, not {data!r:.60}.")
    return dict.fromkeys(map(name_of, data))


def _check_name(name: str, target: str) -> None:
    refuse_option(name, name)
    accepted = generate.__kwdefaults__ or {}
    if name in OPTIONS and name not in accepted:
        raise InputError(f"{name} steers a run from Python, and means nothing to generated sources.")
    if name not in accepted:
        raise InputError(f"Unknown option {name!r}. {suggest(name, accepted)}")
    if not target_named(target).host and name in RESULT_OPTIONS:
        raise InputError(
            f"The {target} codelet advances states in place and keeps nothing else: leave out {name}."
        )
