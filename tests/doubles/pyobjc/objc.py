"""A double of PyObjC's core: the autorelease pool, which the double of Metal insists on, and release 12's leak."""

import contextlib
import threading

_thread = threading.local()
_metadata, _leaked = {}, []


def registerMetaDataForSelector(owner, selector, metadata):
    _metadata[owner, selector] = metadata


def returning_owned(selector, result):
    """Unless told that the method has retained its result, the bridge does so once more."""
    if not _metadata.get((b"NSObject", selector), {}).get("retval", {}).get("already_retained"):
        _leaked.append(result)


def in_pool():
    return getattr(_thread, "pools", 0) > 0


@contextlib.contextmanager
def autorelease_pool():
    _thread.pools = getattr(_thread, "pools", 0) + 1
    try:
        yield
    finally:
        _thread.pools -= 1
