"""A solution as a NumPy archive, which needs no other library and holds no pickle."""

import math
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from kerngen.errors import InputError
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
    with zipfile.ZipFile(path) as archive:
        names = [name.removesuffix(".npy") for name in archive.namelist()]
        found = {name: read_entry(archive, name).item() for name in names if name.startswith("kerngen_")}
        return schema.restore(found, lambda name: read_entry(archive, name))


def read_entry(archive: zipfile.ZipFile, name: str) -> Any:
    """An array, whole and as it was written."""
    listed = archive.getinfo(f"{name}.npy")
    if listed.compress_type != zipfile.ZIP_STORED:
        raise InputError(f"{name!r} is compressed, and kerngen reads only what it writes.")
    with archive.open(listed) as entry:
        is_first_version = np.lib.format.read_magic(entry) == (1, 0)
        header = (
            np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
        )
        shape, _, dtype = header(entry)
        if dtype.hasobject:
            raise InputError(f"{name!r} is a pickle, which kerngen never writes, and which could run code.")
        # NumPy trusts the header, and the archive's checksum is compared only at an entry's last byte.
        if entry.tell() + math.prod(shape) * dtype.itemsize != listed.file_size:
            raise InputError(f"it is damaged: {name!r} does not have the length that it states.")
        entry.seek(0)
        return np.lib.format.read_array(entry, allow_pickle=False)
