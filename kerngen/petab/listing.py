"""The YAML file that lists a problem's files."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kerngen.errors import InputError, warn
from kerngen.extras import import_extra
from kerngen.petab.tables import read_text

_TABLES = ("condition", "experiment", "observable", "measurement", "mapping")


@dataclass(frozen=True)
class Group:
    """Models by their ids, and the tables that go with them by their kinds."""

    models: dict[str, Path]
    tables: dict[str, list[Path]]


@dataclass(frozen=True)
class Listing:
    version: int
    parameters: list[Path]
    groups: list[Group]

    def files(self) -> list[Path]:
        lists = (files for group in self.groups for files in (group.models.values(), *group.tables.values()))
        return [*self.parameters, *(file for files in lists for file in files)]


def library(module: str) -> Any:
    return import_extra(module, "petab", "Reading a PEtab problem")


def read_listing(file: Path) -> Listing:
    text = read_text(file)
    try:
        return _listing(_parsed(text), file.parent)
    except InputError as error:
        raise InputError(f"{file}: {error}") from None


def _parsed(text: str) -> Any:
    library("petab")
    yaml = library("yaml")

    class Loader(yaml.SafeLoader):  # type: ignore[name-defined]
        def construct_mapping(self, node: Any, deep: bool = False) -> Any:
            # The later one would silently take the place of the earlier one's files.
            keys = [key.value for key, _ in node.value]
            for position, (key, _) in enumerate(node.value):
                if key.value in keys[:position]:
                    raise InputError(f"line {key.start_mark.line + 1}: {key.value!r:.60} is given twice.")
            return super().construct_mapping(node, deep)

    try:
        return yaml.load(text, Loader)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        if isinstance(error, InputError):
            raise
        mark = getattr(error, "problem_mark", None)
        place = f"line {mark.line + 1} is" if mark else "it is"
        raise InputError(f"{place} not valid YAML: {getattr(error, 'problem', error)!s:.200}.") from None


def _listing(config: Any, folder: Path) -> Listing:
    if not isinstance(config, dict) or "format_version" not in config:
        raise InputError("this is not the YAML file of a PEtab problem: it has no format_version.")
    version = str(config["format_version"]).partition(".")[0]
    if version not in ("1", "2"):
        raise InputError(f"PEtab 1 and 2 can be read, and this is {config['format_version']!r:.60}.")
    _validate(config | {"format_version": f"{version}.0.0"})
    _check_extensions(config.get("extensions") or {}, version)
    if version == "2":
        for name, model in config["model_files"].items():
            if model["language"].lower() != "sbml":
                raise InputError(
                    f"the model {name!r} is in {model['language']!r:.60}. Only SBML can be read."
                )
        models = {name: _path(model["location"], folder) for name, model in config["model_files"].items()}
        return Listing(2, _paths(config["parameter_files"], folder), [_group(models, config, folder)])
    groups = []
    for problem in config["problems"]:
        if len(problem["sbml_files"]) != 1:
            raise InputError("each of the problems needs exactly one file in sbml_files.")
        groups.append(_group({"": _path(problem["sbml_files"][0], folder)}, problem, folder))
    return Listing(1, _paths(config["parameter_file"], folder), groups)


def _validate(config: dict[str, Any]) -> None:
    try:
        library("petab.v1.yaml").validate_yaml_syntax(config)
    except library("jsonschema").ValidationError as error:
        place = "".join(f"{key}: " for key in error.absolute_path if isinstance(key, str))
        raise InputError(f"{place}{error.message:.300}.") from None
    except TypeError:
        raise InputError("a key is a number or empty, where PEtab has names.") from None


def _check_extensions(extensions: Any, version: str) -> None:
    for name in extensions:
        if version == "1" or not isinstance(extensions[name], dict) or extensions[name].get("required", True):
            raise InputError(f"it needs the extension {name!r:.60}, and no extension can be read.")
        warn(f"The PEtab extension {name!r} is ignored. The problem says that it does not need it.")


def _group(models: dict[str, Path], config: dict[str, Any], folder: Path) -> Group:
    return Group(models, {kind: _paths(config.get(f"{kind}_files") or [], folder) for kind in _TABLES})


def _paths(names: Any, folder: Path) -> list[Path]:
    paths = [_path(name, folder) for name in (names if isinstance(names, list) else [names])]
    for path in (path for path in paths if paths.count(path) > 1):
        raise InputError(f"{path.name} is listed twice.")
    return paths


def _path(name: Any, folder: Path) -> Path:
    require_local(str(name))
    if not os.path.isfile(path := folder / str(name)):
        raise InputError(f"there is no file {str(path)!r:.300}.")
    return path


def require_local(name: str) -> None:
    if re.match(r"[A-Za-z][\w+.-]+://", name):
        raise InputError(
            f"{name!r:.200} is a URL, and nothing is fetched. Download the file, and give its path."
        )
