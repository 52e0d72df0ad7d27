"""A solution as an xarray Dataset, and in netCDF files."""

import contextlib
import functools
import os
import zlib
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

from kerngen.errors import InputError
from kerngen.extras import import_extra
from kerngen.results.contents import ENDED_BY, Contents
from kerngen.results.endings import ended_by
from kerngen.results.formats import schema

# As text, since a seed may not fit an integer attribute.
_DESCRIBED = ("model", "method", "seed")
_HDF5 = b"\x89HDF\r\n\x1a\n"
# HDF5 has no checksum for text, single numbers or its own indexes, and damage there can hang or crash it. So a
# file ends with this and the CRC-32 of what came before. Other readers ignore both, and writers drop them.
_SEAL = b"kerngen_crc32"
_HEAD_BYTES, _CRC_BYTES, _BLOCK_BYTES = 52, 4, 2**20
# What xarray calls the filters that kerngen does not write. HDF5 loads most of them as plug-ins.
_COMPRESSORS = ("zlib", "szip", "zstd", "bzip2", "blosc")


def to_xarray(contents: Contents, portable: bool = False) -> Any:
    xarray = import_extra("xarray", "xarray", "to_xarray")
    if not portable and contents.facts.get("terminal") and ("status",) in contents.arrays:
        contents = replace(contents, arrays=contents.arrays | {ENDED_BY: ended_by(contents)})
    stored = schema.variables(contents, portable)
    data: dict[str, Any] = {}
    coordinates: dict[str, Any] = {}
    for variable in stored:
        group = coordinates if variable.is_coordinate else data
        group[variable.name] = (variable.dims, schema.values(contents, variable), variable.attributes)
    described = {
        name: str(contents.facts[name]) for name in _DESCRIBED if contents.facts.get(name) is not None
    }
    # The manifest stays out of a Dataset in memory: selecting from it would make the manifest untrue.
    return xarray.Dataset(
        data, coordinates, described | (schema.attributes(contents, stored) if portable else {})
    )


def write_netcdf(contents: Contents, path: Path) -> None:
    dataset = to_xarray(contents, portable=True)
    checked = [name for name, array in dataset.variables.items() if array.ndim and array.dtype.kind in "iuf"]
    try:
        dataset.to_netcdf(path, engine="netcdf4", encoding={name: {"fletcher32": True} for name in checked})
    except RuntimeError as error:  # The library's way to report a full disk.
        raise OSError(f"the disk may be full ({error})") from None
    with path.open("rb+") as file:
        file.write(_SEAL + _crc(file, path.stat().st_size))


def _crc(file: IO[bytes], size: int) -> bytes:
    """Of the first `size` bytes, after which the file is left."""
    crc = file.seek(0)
    for start in range(0, size, _BLOCK_BYTES):
        crc = zlib.crc32(file.read(min(_BLOCK_BYTES, size - start)), crc)
    return crc.to_bytes(_CRC_BYTES)


def _check_bytes(path: Path) -> None:
    """Before the library sees them. It would take other formats too."""
    with path.open("rb") as file:
        head, size = file.read(_HEAD_BYTES), file.seek(0, os.SEEK_END)
        if not head.startswith(_HDF5) or len(head) < _HEAD_BYTES:
            raise InputError("it is damaged, or not netCDF-4, as kerngen writes it.")
        # The superblock says where HDF5's own bytes end, at a place that depends on its version.
        end = int.from_bytes(head[(40, 44, 28)[min(head[len(_HDF5)], 2)] :][:8], "little")
        if size != end and (size != end + len(_SEAL) + _CRC_BYTES or _SEAL + _crc(file, end) != file.read()):
            raise InputError("it is damaged: it does not match its length or its checksum.")


def read_netcdf(path: Path) -> Contents:
    xarray = import_extra("xarray", "xarray", "Reading netCDF")
    _check_bytes(path)
    # The library may take a relative path for a URL.
    with contextlib.closing(xarray.backends.NetCDF4DataStore.open(str(path.absolute()))) as file:
        found = file.get_attrs()
        for name, variable in file.get_variables().items() if schema.VERSION_ATTRIBUTE in found else ():
            if any(map(variable.encoding.get, _COMPRESSORS)):
                raise InputError(f"{name!r} is compressed, and kerngen reads only what it writes.")
        dataset = functools.cache(
            lambda: xarray.open_dataset(file, decode_times=False, decode_timedelta=False)
        )
        return schema.restore(found, lambda name: dataset().variables[name].values)
