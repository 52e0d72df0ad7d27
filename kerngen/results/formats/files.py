"""Choosing a file format by suffix, to save or to open."""

import contextlib
import errno
import functools
import os
import stat
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from kerngen.errors import InputError, KerngenError, reason
from kerngen.extras import import_extra
from kerngen.results.contents import Contents
from kerngen.results.deferred import loaded
from kerngen.results.formats.atomic import check_writable, replacing, writing
from kerngen.results.formats.dataset import read_netcdf, write_netcdf
from kerngen.results.formats.locks import holding
from kerngen.results.formats.npz import read_npz, write_npz
from kerngen.results.formats.schema import COMPLETE_ATTRIBUTE, VERSION_ATTRIBUTE
from kerngen.results.formats.table import write_csv, write_parquet
from kerngen.results.formats.zarr_array import StoredArray
from kerngen.results.formats.zarr_store import read_zarr, store_attributes, write_zarr


@dataclass(frozen=True)
class _Format:
    # Of the contents and a path. A table, which cannot be read back, also takes `events`.
    write: Callable[..., None]
    read: Callable[[Path], Contents] | None = None
    extra: str = ""
    libraries: tuple[str, ...] = ()


_FORMATS = {
    ".csv": _Format(write_csv),
    ".parquet": _Format(write_parquet, None, "tables", ("pyarrow",)),
    ".npz": _Format(write_npz, read_npz),
    ".nc": _Format(write_netcdf, read_netcdf, "xarray", ("xarray", "netCDF4")),
    ".zarr": _Format(write_zarr, read_zarr, "zarr", ("zarr",)),
}
# They say nothing of what a file holds.
_SYSTEM_FAULTS = (errno.EACCES, errno.EPERM, errno.EIO, errno.EMFILE, errno.ENFILE, errno.ESTALE)


def _format_of(path: Path) -> _Format:
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"{path} has no known format: the name must end in one of {', '.join(_FORMATS)}.")
    found = _FORMATS[path.suffix.lower()]
    for library in found.libraries:
        import_extra(library, found.extra, f"A {path.suffix} file")
    return found


def as_path(path: str | os.PathLike[str]) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Expected a path, not a {type(path).__name__}.")
    return Path(os.path.expanduser(os.fsdecode(path)))


def check_destination(path: Path) -> None:
    """Refuse what `save_contents` would refuse, so that no solve is wasted."""
    is_store = _format_of(path).write is write_zarr
    check_writable(path, folder=is_store)
    with writing(path):
        if (
            is_store
            and path.exists()
            and any(path.iterdir())
            and VERSION_ATTRIBUTE not in store_attributes(path)
        ):
            raise InputError(f"Will not replace the folder {path}: it is not a solution saved by kerngen.")


def save_contents(contents: Contents, path: str | os.PathLike[str], events: bool = False) -> None:
    """`events` is for tables: the other formats always hold them."""
    path = as_path(path)
    check_destination(path)
    chosen = _format_of(path)
    write = functools.partial(chosen.write, events=True) if events and not chosen.read else chosen.write
    with holding(path) if write is write_zarr else contextlib.nullcontext(), replacing(path) as draft:
        if not store_attributes(path).get(COMPLETE_ATTRIBUTE, True):
            raise InputError(f"Will not replace {path}: it holds an unfinished run. Resume or delete it.")
        for array in contents.arrays.values():
            if isinstance(array, StoredArray) and array.store == path.resolve():
                # The solution outlives the store that it is saved over.
                loaded(array)
        write(contents, draft)


def open_contents(path: str | os.PathLike[str]) -> Contents:
    path = as_path(path)
    try:
        is_folder = stat.S_ISDIR(mode := path.stat().st_mode)
    except (FileNotFoundError, NotADirectoryError, ValueError):
        raise InputError(f"There is no file {path}.") from None
    except OSError as error:
        raise InputError(f"Cannot open {path}: {reason(error)}.") from None
    read = _format_of(path).read
    if read is None:
        raise InputError(
            f"{path} holds a flat table, not a whole solution. Read it with pandas; kg.open reads .npz, .nc "
            "and .zarr."
        )
    if read is read_zarr and not is_folder:
        raise InputError(f"Cannot open {path}: it is not a folder, as a store is.")
    if read is not read_zarr and not stat.S_ISREG(mode):
        raise InputError(f"Cannot open {path}: it is {'a folder' if is_folder else 'no regular file'}.")
    try:
        return read(path)
    except InputError as error:
        raise InputError(f"Cannot open {path}: {error}") from None
    except (KerngenError, MemoryError):
        raise
    except Exception as error:  # Each library has many kinds of error for a broken file.
        if isinstance(error, OSError) and error.errno in _SYSTEM_FAULTS:
            raise InputError(f"Cannot open {path}: {reason(error)}.") from None
        raise InputError(
            f"Cannot open {path}: it is damaged, or no saved solution ({reason(error)})."
        ) from None
