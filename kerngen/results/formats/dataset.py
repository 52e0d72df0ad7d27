"""A solution as an xarray Dataset, and in netCDF files."""

from pathlib import Path
from typing import Any

from kerngen.extras import import_extra
from kerngen.results.contents import Contents
from kerngen.results.formats import schema

# As text, since a seed may not fit an integer attribute.
_DESCRIBED = ("model", "method", "seed")


def to_xarray(contents: Contents, portable: bool = False) -> Any:
    xarray = import_extra("xarray", "xarray", "to_xarray")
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
        raise OSError(str(error)) from None


def read_netcdf(path: Path) -> Contents:
    xarray = import_extra("xarray", "xarray", "Reading netCDF")
    with xarray.open_dataset(path, engine="netcdf4", decode_times=False, decode_timedelta=False) as dataset:
        return schema.restore(dataset.attrs, lambda name: dataset.variables[name].values)
