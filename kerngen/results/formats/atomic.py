"""Replacing a file or a folder only once its successor is whole."""

import contextlib
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from kerngen.errors import InputError


def check_writable(path: Path, folder: bool = False) -> None:
    """Refuse a path that `replacing` could not write."""
    if os.path.exists(path) and not (path.is_dir() if folder else path.is_file()):
        kind = "a folder" if path.is_dir() else "a file" if folder else "no regular file"
        raise InputError(f"Cannot write {path}: it is {kind}.")
    if os.path.exists(path) and not os.access(path, os.W_OK):
        raise InputError(f"Cannot write {path}: it is read-only.")
    with _scratch(path) as draft:
        draft.touch()


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write a file or a folder to, which takes the place of `path` if the block succeeds."""
    with _scratch(path) as draft:
        yield draft
        # Through a link, the file that it points to is replaced.
        target = path.resolve()
        if target.exists():
            shutil.copymode(target, draft)
        if draft.is_dir() and target.is_dir():
            # No system call swaps two folders everywhere, so the old one steps aside first.
            former = draft.with_suffix(".former")
            try:
                target.rename(former)
                draft.rename(target)
            finally:
                if not target.exists():
                    former.rename(target)
            return
        if draft.is_file():
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
        draft.replace(target)


@contextlib.contextmanager
def _scratch(path: Path) -> Iterator[Path]:
    target = path.resolve()
    if not os.path.isdir(target.parent):
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}.")
    folder = target.parent / f".kerngen-{os.urandom(6).hex()}"
    try:
        # On Windows a file keeps the permissions of the folder that it was made in, so tempfile's would not do.
        folder.mkdir(0o777 if sys.platform == "win32" else 0o700)
        try:
            yield folder / target.name
        finally:
            shutil.rmtree(folder, ignore_errors=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None
