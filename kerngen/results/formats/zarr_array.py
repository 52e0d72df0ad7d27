"""One array of a Zarr store. Zarr is given only metadata of the kind that kerngen writes.

A store's metadata names the codecs that read it, and some of those run code.
"""

import functools
import hashlib
import json
import math
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kerngen.errors import InputError, reason
from kerngen.extras import import_extra
from kerngen.results.deferred import Deferred
from kerngen.runtime.host import host_memory, usable_cores

METADATA = "zarr.json"
COMPRESSOR = {"name": "zstd", "configuration": {"level": 1, "checksum": True}}
# What Zarr raises for a piece that does not decode. A damaged header may ask for any amount of memory.
DECODING_ERRORS = (RuntimeError, ValueError, OverflowError, MemoryError, SystemError)

_ENCODINGS = (
    [{"name": "bytes", "configuration": {"endian": "little"}}, COMPRESSOR],
    [{"name": "bytes"}, COMPRESSOR],
    [{"name": "vlen-utf8", "configuration": {}}, COMPRESSOR],
    [{"name": "vlen-utf8"}, COMPRESSOR],
)
_PIECE_NAMES = {"name": "default", "configuration": {"separator": "/"}}
_CHECKSUM_BYTES = 4  # With which zstd ends a piece.

Index = tuple[int, ...]
# An array of indices for each of the first axes, all of one shape.
Places = tuple[NDArray[Any], ...]


def open_array(store: Path, name: str, writable: bool = False, summarised: Any = None) -> Any:
    """`summarised` is the copy of its metadata that a finished store keeps."""
    zarr = import_extra("zarr", "zarr", "Zarr")
    try:
        metadata = dict(json.loads((store / name / METADATA).read_bytes()))
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"it is damaged: {name!r} is missing.") from None
    except (ValueError, TypeError):
        raise InputError(f"it is damaged: the metadata of {name!r} is not valid JSON.") from None
    if (
        metadata.get("zarr_format") != 3
        or metadata.get("codecs") not in _ENCODINGS
        or metadata.get("chunk_key_encoding") != _PIECE_NAMES
        or metadata.get("storage_transformers")
    ):
        raise InputError(
            f"{name!r} is not encoded as kerngen writes it, and other codecs could run code. It is damaged, or "
            "another program has rewritten it."
        )
    if summarised and any(metadata.get(key) != summarised.get(key) for key in ("data_type", "chunk_grid")):
        raise InputError(f"it is damaged: the two copies of the metadata of {name!r} differ.")
    place = zarr.storage.StorePath(zarr.storage.LocalStore(store, read_only=not writable), name)
    # Every piece is written, even one of nothing but zeros or NaN, so that a missing one is known to be lost.
    config = zarr.core.array_spec.ArrayConfig.from_dict({"write_empty_chunks": True})
    return zarr.Array(zarr.AsyncArray(metadata, place, config))


def piece_path(store: Path, array: Any, index: Index) -> Path:
    return Path(store, array.path, array.metadata.encode_chunk_key(index))


def _pieces(array: Any) -> Iterator[Index]:
    """Lazily, since damaged metadata may claim any number."""
    counts = [-(-length // step) for length, step in zip(array.shape, array.chunks, strict=True)]
    strides = [math.prod(counts[axis + 1 :]) for axis in range(len(counts))]
    for number in range(math.prod(counts)):
        yield tuple(number // stride % count for stride, count in zip(strides, counts, strict=True))


def fill(array: Any, values: NDArray[Any]) -> None:
    """Write all of it. Given more than a piece at a time, Zarr would go on writing after an error or Ctrl-C."""

    def write(index: Index) -> None:
        box: Any = (
            *(slice(k * step, (k + 1) * step) for k, step in zip(index, array.chunks, strict=True)),
            ...,
        )
        array[box] = values[box]

    to_the_end(functools.partial(write, index) for index in _pieces(array))


def to_the_end(calls: Iterable[Callable[[], Any]]) -> list[Any]:
    """The results of calls that write with Zarr. An error or Ctrl-C waits for those that have begun.

    Zarr's own thread would finish them anyway, and make anew a draft that was just deleted.
    """
    begun: list[threading.Lock] = []
    is_over = False

    def guarded(call: Callable[[], Any]) -> Any:
        with (busy := threading.Lock()):
            begun.append(busy)
            return None if is_over else call()

    pool = ThreadPoolExecutor(min(8, usable_cores()), "kerngen-store")
    try:
        return list(pool.map(guarded, calls))
    finally:
        is_over = True
        # The pool would not wait for a thread that it was just starting when Ctrl-C came.
        pool.shutdown(wait=False, cancel_futures=True)
        for busy in begun:
            busy.acquire()


class StoredArray(Deferred):
    """Stays on disk until it is asked for, and then gives the values that it had when it was opened, or fails."""

    def __init__(
        self, store: Path, array: Any, fingerprint: bytes | None = None, places: Places = ()
    ) -> None:
        fingerprint = fingerprint or _fingerprint(store, array)
        # Zarr would fill in a lost piece without a word, and a status of 0 means success.
        if fingerprint is None:
            raise InputError(f"it is damaged: pieces of {array.path!r} are missing.")
        shape = (places[0].shape if places else ()) + array.shape[len(places) :]
        super().__init__(shape, array.dtype, functools.partial(_read, store, array, fingerprint, places))
        self.store, self._array, self._fingerprint, self._places = store, array, fingerprint, places

    def part(self, places: Places) -> "StoredArray":
        """``self[places]``, which will read only the pieces that it needs."""
        places = tuple(np.asarray(at[places]) for at in self._places) or places
        return StoredArray(self.store, self._array, self._fingerprint, places)


def _fingerprint(store: Path, array: Any) -> bytes | None:
    """A digest of the pieces' own checksums, or None if one is missing. It does not depend on files' times."""
    digest = hashlib.sha256()
    for index in _pieces(array):
        try:
            with piece_path(store, array, index).open("rb", buffering=0) as file:
                start = file.seek(max(0, os.fstat(file.fileno()).st_size - _CHECKSUM_BYTES))
                digest.update(start.to_bytes(8) + file.read())
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            return None
    return digest.digest()


def _gather(array: Any, places: Places) -> NDArray[Any]:
    """Piece by piece, since the box around scattered places may be as large as the whole."""
    own, steps = array.shape[len(places) :], array.chunks[: len(places)]
    flat = np.reshape(places, (len(places), places[0].size))
    found = np.empty((places[0].size, *own), array.dtype)
    if found.size:
        pieces = np.ravel_multi_index(tuple(flat // np.c_[list(steps)]), array.shape[: len(places)])
        order = np.argsort(pieces, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(pieces[order])) + 1):
            low, high = flat[:, rows].min(axis=1), flat[:, rows].max(axis=1) + 1
            box = array[tuple(map(slice, low.tolist(), high.tolist()))]
            found[rows] = box[tuple(flat[:, rows] - low[:, None])]
    return found.reshape(places[0].shape + own)


def _read(store: Path, array: Any, fingerprint: bytes, places: Places) -> Any:
    failure = f"Cannot read {array.path!r} from {store}"
    count = (places[0].size if places else 1) * math.prod(array.shape[len(places) :])
    if (size := count * array.dtype.itemsize) > host_memory():
        raise InputError(
            f"{failure}: its {size / 1e9:,.1f} GB exceed this machine's memory. sol.member and "
            "xarray.open_zarr read a part."
        )
    try:
        try:
            return _gather(array, places) if places else array[...]
        finally:
            # Afterwards, so that a change during the reading counts too.
            if _fingerprint(store, array) != fingerprint:
                raise InputError(
                    f"{failure}: the store has been moved, deleted or changed since this solution was opened."
                )
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{failure}: {reason(error)}.") from None
    except DECODING_ERRORS as error:
        cause = "it is damaged, or memory has run out" if isinstance(error, MemoryError) else "it is damaged"
        raise InputError(f"{failure}: {cause} ({reason(error)}).") from None
