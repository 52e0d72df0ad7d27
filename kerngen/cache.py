"""Compiled kernels on disk, safe under concurrent processes.

An entry is written atomically, and ends with a digest of its key and contents, so a damaged one is rebuilt.
"""

import contextlib
import hashlib
import os
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

_DIGEST_BYTES = 32


def directory() -> Path:
    chosen = os.environ.get("KERNGEN_CACHE_DIR")
    caches = os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME")
    return Path(chosen or Path(caches or Path.home() / ".cache") / "kerngen")


def _path(key: Sequence[str]) -> Path:
    return directory() / (hashlib.sha256("\0".join(key).encode()).hexdigest() + ".bin")


def _digest(path: Path, contents: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + contents).digest()


def read(key: Sequence[str]) -> bytes | None:
    with contextlib.suppress(OSError, RuntimeError):
        path = _path(key)
        entry = path.read_bytes()
        if entry[-_DIGEST_BYTES:] == _digest(path, entry[:-_DIGEST_BYTES]):
            return entry[:-_DIGEST_BYTES]
    return None


def write(key: Sequence[str], contents: bytes) -> None:
    # A cache that cannot be written, or a user without a home, only costs time.
    with contextlib.suppress(OSError, RuntimeError):
        path = _path(key)
        _replace(path, contents + _digest(path, contents))


def _replace(path: Path, contents: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, "draft")
        draft.write_bytes(contents)
        draft.replace(path)


def file_with(contents: bytes, folder: Path, suffix: str) -> Path:
    """A file in `folder` that holds just `contents`, and is named after them, so that processes can share it."""
    path = folder.absolute() / (hashlib.sha256(contents).hexdigest() + suffix)
    if not (path.is_file() and path.read_bytes() == contents):
        try:
            _replace(path, contents)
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
