"""Replacing a file or a folder only once its successor is whole. Failures are OSErrors, for callers to word."""

import contextlib
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

# How the hidden folder of a draft begins. Only a killed process leaves one behind.
DRAFT_PREFIX = ".kerngen-"


@contextlib.contextmanager
def drafting(path: Path, durable: bool = True) -> Iterator[Path]:
    """A path to write a file or a folder to, which takes the place of `path` if the block succeeds.

    A `durable` file reaches the disk first, so that a power cut leaves the old one or the new.
    """
    with scratch(path) as draft:
        yield draft
        if draft.is_dir() and path.is_dir():
            # No system call swaps two folders everywhere, so the old one steps aside first.
            former = draft.with_suffix(".former")
            try:
                path.rename(former)
                draft.rename(path)
            finally:
                if not path.exists():
                    former.rename(path)
            return
        if durable and draft.is_file():
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
        draft.replace(path)


@contextlib.contextmanager
def scratch(path: Path) -> Iterator[Path]:
    """A path of the same name and on the same file system, which is deleted after the block."""
    folder = path.parent / f"{DRAFT_PREFIX}{os.urandom(6).hex()}"
    try:
        # On Windows a file keeps the permissions of the folder that it was made in, so tempfile's would not do.
        folder.mkdir(0o777 if sys.platform == "win32" else 0o700)
        yield folder / path.name
    finally:
        shutil.rmtree(folder, ignore_errors=True)
