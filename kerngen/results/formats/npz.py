"""A solution as a NumPy archive, which needs no other library and holds no pickle."""

import zipfile
from pathlib import Path

import numpy as np

from kerngen.results.contents import Contents
from kerngen.results.formats import schema


def write_npz(contents: Contents, path: Path) -> None:
    stored = schema.variables(contents)
    # Not np.savez, which takes a state called "file" for its own argument.
    with zipfile.ZipFile(path, "w") as archive:

        def add(name: str, array: object) -> None:
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                np.save(entry, np.asarray(array), allow_pickle=False)

        for variable in stored:
            add(variable.name, schema.values(contents, variable))
        for name, value in schema.attributes(contents, stored).items():
            add(name, value)


def read_npz(path: Path) -> Contents:
    with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        found = {name: archive[name].item() for name in archive.files if name.startswith("kerngen_")}
        return schema.restore(found, archive.__getitem__)
