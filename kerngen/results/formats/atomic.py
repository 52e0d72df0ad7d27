"""Writing to a path that a user has named: whole or not at all, and with the reason if not."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from kerngen.drafts import drafting, scratch
from kerngen.errors import InputError, reason


def check_writable(path: Path, folder: bool = False) -> None:
    """Refuse a path that `replacing` could not write."""
    if os.path.exists(path) and not (path.is_dir() if folder else path.is_file()):
        kind = "a folder" if path.is_dir() else "a file" if folder else "no regular file"
        raise InputError(f"Cannot write {path}: it is {kind}.")
    if os.path.exists(path) and not os.access(path, os.W_OK):
        raise InputError(f"Cannot write {path}: it is read-only.")
    with writing(path) as target, scratch(target) as draft:
        draft.touch()


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write a file or a folder to, which takes the place of `path` if the block succeeds."""
    with writing(path) as target, drafting(target) as draft:
        yield draft
        if target.exists():
            shutil.copymode(target, draft)


@contextlib.contextmanager
def writing(path: Path) -> Iterator[Path]:
    """What `path` stands for, through any links. A failure to write in the block becomes an InputError."""
    if "\0" in str(path):
        raise InputError(f"Cannot write {str(path)!r}: a path cannot hold a null character.")
    try:
        # Unlike a test for existence, this tells a closed folder or a loop of links from an absent one.
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            path.stat()
        target = path.resolve()
        if not target.parent.is_dir():
            raise InputError(f"Cannot write {path}: there is no folder {path.parent}.")
        yield target
    except OSError as error:
        raise InputError(f"Cannot write {path}: {reason(error)}.") from None
    except UnicodeEncodeError as error:
        raise InputError(f"Cannot write {path}: {error.object!r:.60} is not valid Unicode.") from None
