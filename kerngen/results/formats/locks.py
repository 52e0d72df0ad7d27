"""One writer at a time for a store.

The lock is the system's own, on a hidden file beside the store, so it ends with its process however that ends.
"""

import contextlib
import errno
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from kerngen.errors import InputError, reason, warn
from kerngen.results.formats.atomic import writing
from kerngen.runtime import forks

_held: set[int] = set()


@contextlib.contextmanager
def holding(path: Path) -> Iterator[None]:
    """Keep other writers from `path`, which need not exist yet; or refuse, if one has it."""
    with writing(path) as target:
        file = target.with_name(f".{target.name}.lock")
        descriptor = _acquire(file, path)
    try:
        yield
    finally:
        # A forked child that leaves this block holds nothing.
        if descriptor in _held:
            _release(file, descriptor)


def _acquire(file: Path, path: Path) -> int:
    while True:
        with contextlib.ExitStack() as undo:
            descriptor = os.open(file, os.O_RDWR | os.O_CREAT, 0o666)
            undo.callback(_close, descriptor)
            _held.add(descriptor)
            _lock(descriptor, path)
            # The last holder may have deleted the file since it was opened here.
            with contextlib.suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(descriptor), file.stat()):
                    undo.pop_all()
                    return descriptor


def _lock(descriptor: int, path: Path) -> None:
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        if error.errno in (errno.EAGAIN, errno.EACCES):
            raise InputError(
                f"Will not write {path}: another run is writing to it now. Wait for that, or choose another path."
            ) from None
        warn(f"{path} cannot be locked on its file system ({reason(error)}). Let no other run write to it.")


def _release(file: Path, descriptor: int) -> None:
    # Windows deletes no file that is open. Elsewhere only the holder may, or two could lock different files.
    if sys.platform == "win32":
        _close(descriptor)
    with contextlib.suppress(OSError):
        file.unlink()
    if sys.platform != "win32":
        _close(descriptor)


def _close(descriptor: int) -> None:
    _held.discard(descriptor)
    os.close(descriptor)


def _drop_after_fork() -> None:
    """Or a pool's workers, which outlive the run, would go on holding its lock."""
    for descriptor in list(_held):
        _close(descriptor)


forks.in_children(_drop_after_fork)
