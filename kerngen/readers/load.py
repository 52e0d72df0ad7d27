"""Finds the model in a user's file: Python, SBML or CellML."""

import contextlib
import os
import sys
import traceback
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from kerngen.errors import InputError, KerngenError, ModelError, suggest
from kerngen.model.model import Model
from kerngen.readers.cellml import read_cellml
from kerngen.readers.sbml import network_in, read_sbml
from kerngen.readers.sbml.network import Network
from kerngen.readers.xml_text import read_xml

_MODULE_NAME = "_kerngen_model_file"


def load(path: str | os.PathLike[str]) -> Model:
    """The Model in a ``.py`` file, an SBML file or a CellML file. ``"models.py:name"`` picks one of several.

    A Python file is run, except for its ``if __name__ == "__main__"`` block: load only files that you trust.
    """
    model: Model = load_object(path, (Model,))
    return model


def load_object(path: str | os.PathLike[str], kinds: tuple[type, ...]) -> Any:
    """Like `load`, but a Python file may offer an instance of any of `kinds`."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"load takes the path of a .py, SBML or CellML file, not a {type(path).__name__}.")
    file, name = _split(os.fsdecode(path))
    if os.path.isdir(file):
        raise InputError(f"{file} is a directory. Give a .py, SBML or CellML file.")
    try:
        with file.open("rb") as stream:
            if file.suffix.lower() == ".py":
                return _pick(_run(stream.read(), file), name, kinds, file)
            if name is not None:
                raise InputError(f"':{name}' picks from a .py file, and {file} is none.")
            return _read_xml_model(stream, file)
    except FileNotFoundError:
        raise InputError(f"There is no file {file}.") from None
    except OSError as error:
        raise InputError(f"Cannot read {file!s:.200}: {error.strerror}.") from None


def load_network(file: Path) -> Network:
    """The records of an SBML file, whatever its suffix."""
    try:
        with file.open("rb") as stream, faults_of(file):
            xml = read_xml(stream)
            if xml.root != "sbml":
                raise ModelError(f"This is no SBML file: it starts with <{xml.root:.60}>.")
            return network_in(xml, file)
    except OSError as error:
        raise InputError(f"Cannot read {file!s:.200}: {error.strerror}.") from None


def _read_xml_model(stream: BinaryIO, file: Path) -> Model:
    with faults_of(file):
        xml = read_xml(stream)
        if xml.root not in ("sbml", "model"):
            raise ModelError(f"This is no SBML or CellML file: it starts with <{xml.root:.60}>.")
        return (read_sbml if xml.root == "sbml" else read_cellml)(xml, file)


@contextlib.contextmanager
def faults_of(file: Path) -> Iterator[None]:
    try:
        yield
    except ModelError as error:
        raise ModelError(f"{file}: {error}") from None
    except RecursionError:
        raise ModelError(f"{file}: Its formulas, rules and functions are nested too deeply.") from None


def _split(text: str) -> tuple[Path, str | None]:
    file, _, name = text.rpartition(":")
    if file and name.isidentifier() and not os.path.exists(text):
        return Path(os.path.expanduser(file)), name
    return Path(os.path.expanduser(text)), None


def _run(source: bytes, file: Path) -> dict[str, Any]:
    """The names that a Python file defines."""
    location = file.resolve()
    module = types.ModuleType(_MODULE_NAME)
    module.__file__ = str(location)
    try:
        with _as_script(module, location):
            exec(compile(source, location, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        raise ModelError(_describe(error, file)) from None
    return vars(module)


@contextlib.contextmanager
def _as_script(module: types.ModuleType, location: Path) -> Iterator[None]:
    """Lets the file import its neighbours, and forgets them: the next file may have others of that name."""
    folder, loaded = str(location.parent), set(sys.modules)
    saved = sys.argv, sys.dont_write_bytecode
    sys.argv, sys.dont_write_bytecode = [str(location)], True
    sys.path.insert(0, folder)
    sys.path_importer_cache.pop(folder, None)
    sys.modules[_MODULE_NAME] = module
    try:
        yield
    finally:
        added = set(sys.modules) - loaded
        neighbours = {name for name in added if _lies_in(sys.modules[name], location.parent / name)}
        for name in added:
            if name.partition(".")[0] in neighbours or name == _MODULE_NAME:
                del sys.modules[name]
        sys.argv, sys.dont_write_bytecode = saved
        if folder in sys.path:
            sys.path.remove(folder)


def _lies_in(module: Any, stem: Path) -> bool:
    spec = getattr(module, "__spec__", None)
    return spec is not None and (
        spec.origin == f"{stem}.py" or str(stem) in (spec.submodule_search_locations or ())
    )


def _describe(error: BaseException, file: Path) -> str:
    """The error, after the lines of the user's own files that led to it."""
    location = file.resolve()

    def is_users(name: str) -> bool:
        path = Path(name)
        return path == location or (
            path.is_relative_to(location.parent)
            and not path.is_relative_to(Path(__file__).parents[1])
            and not {"site-packages", "dist-packages", "lib", "Lib"}
            & set(path.relative_to(location.parent).parts)
        )

    frames = traceback.extract_tb(error.__traceback__)
    places = [(frame.filename, frame.lineno, frame.line) for frame in frames]
    if isinstance(error, SystemExit):
        cause = f'The file exits ({error.code!r}). Move that under `if __name__ == "__main__":`.'
    elif isinstance(error, SyntaxError):
        places.append((error.filename or "", error.lineno, error.text))
        cause = f"{type(error).__name__}: {error.msg}"
    else:
        cause = str(error) if isinstance(error, KerngenError) else f"{type(error).__name__}: {error}"
    lines = [
        f"{file if Path(name) == location else name}, line {number}:\n    {(text or '').strip():.200}"
        for name, number, text in dict.fromkeys(places)
        if is_users(name)
    ]
    return "\n".join([*(lines or [f"{file}:"]), cause])


def _pick(names: dict[str, Any], name: str | None, kinds: tuple[type, ...], file: Path) -> Any:
    found = {key: value for key, value in names.items() if isinstance(value, kinds)}
    wanted = " or ".join(kind.__name__ for kind in kinds)
    if name in found:
        return found[name]
    if name in names:
        raise ModelError(f"{name!r} in {file} is a {type(names[name]).__name__}, not a {wanted}.")
    if not found:
        raise ModelError(f"{file} defines no {wanted}. Assign one at its top level: model = kg.Model(...).")
    if name is not None:
        raise ModelError(f"{file} has no {wanted} called {name!r}. {suggest(name, found)}")
    first, value = next(iter(found.items()))
    if any(other is not value for other in found.values()):
        raise ModelError(f"{file} defines several: {', '.join(found)}. Pick one, as in {file}:{first}.")
    return value
