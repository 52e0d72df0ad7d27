"""Compiled kernels on disk, safe under concurrent processes.

An entry is written atomically, and ends with a digest of its key and contents, so a damaged one is rebuilt.
Entries are code that this process will run, so neither a folder nor an entry that others can write to is used.
"""

import contextlib
import functools
import hashlib
import os
import stat
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from kerngen.drafts import drafting
from kerngen.errors import warn

_DIGEST_BYTES = 32
_SHARED_WRITING = stat.S_IWGRP | stat.S_IWOTH


def directory() -> Path | None:
    """The cache's folder, which is made if need be. None if it cannot be, or is not to be trusted."""
    chosen = os.environ.get("KERNGEN_CACHE_DIR")
    caches = os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME")
    try:
        folder = Path(chosen or Path(caches or "~/.cache", "kerngen")).expanduser()
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        exposure = _exposure(folder.stat())
    except (OSError, RuntimeError):  # A cache that cannot be made, or a user without a home, only costs time.
        return None
    if exposure:
        _warn_once(folder, exposure)
    return None if exposure else folder


def _exposure(status: os.stat_result) -> str:
    """How someone else could change a file or a folder, or nothing. Windows does not tell by these fields."""
    if sys.platform == "win32":
        return ""
    if status.st_uid not in (os.geteuid(), 0):
        return "it belongs to another user"
    return "other users can write to it (chmod go-w ends that)" if status.st_mode & _SHARED_WRITING else ""


@functools.cache
def _warn_once(folder: Path, exposure: str) -> None:
    warn(
        f"The kernel cache {folder} is not used, because {exposure}, and it holds code that would run here. "
        "Each process compiles anew until KERNGEN_CACHE_DIR names a folder that is yours alone."
    )


def _name(key: Sequence[str]) -> str:
    return hashlib.sha256("\0".join(key).encode(errors="surrogatepass")).hexdigest() + ".bin"


def _digest(key_name: str, contents: bytes) -> bytes:
    return hashlib.sha256(key_name.encode() + contents).digest()


def read(key: Sequence[str]) -> bytes | None:
    if folder := directory():
        name = _name(key)
        with contextlib.suppress(OSError), (folder / name).open("rb") as file:
            # It may date from a time when the folder was open to others.
            entry = b"" if _exposure(os.fstat(file.fileno())) else file.read()
            if entry[-_DIGEST_BYTES:] == _digest(name, entry[:-_DIGEST_BYTES]):
                return entry[:-_DIGEST_BYTES]
    return None


def write(key: Sequence[str], contents: bytes) -> None:
    if folder := directory():
        name = _name(key)
        with contextlib.suppress(OSError):
            _put(folder / name, contents + _digest(name, contents))


def _put(path: Path, contents: bytes) -> None:
    with drafting(path, durable=False) as draft:
        draft.write_bytes(contents)
        draft.chmod(draft.stat().st_mode & ~_SHARED_WRITING)


def file_with(contents: bytes, folder: Path, suffix: str) -> Path:
    """A file in `folder` that holds just `contents`, and is named after them, so that processes can share it."""
    path = folder.absolute() / (hashlib.sha256(contents).hexdigest() + suffix)
    if not (path.is_file() and path.read_bytes() == contents):
        try:
            folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            _put(path, contents)
        except PermissionError:
            # Windows replaces no file that is in use: another process may have been quicker.
            if not (path.is_file() and path.read_bytes() == contents):
                raise
    return path


def cached(key: Sequence[str], build: Callable[[], bytes]) -> bytes:
    """What `build` gave for `key` before, or gives now. Keys cover source, compiler, flags and device."""
    contents = read(key)
    if contents is None:
        contents = build()
        write(key, contents)
    return contents
