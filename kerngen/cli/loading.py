"""Reading the MODEL that a command names."""

import contextlib
import re
import sys
from typing import Any

from kerngen.cli.reporting import voice
from kerngen.readers.load import load_object

_PYTHON_FILE = re.compile(r"\.py(:\w+)?$", re.IGNORECASE)


def load_subject(path: str, *kinds: type) -> Any:
    # What a file's own code provokes is about that code. An error leaves this set, since it is reported later.
    voice().speaks_python = bool(_PYTHON_FILE.search(path))
    # What the file prints must not end up in the CSV.
    with contextlib.redirect_stdout(sys.stderr):
        subject = load_object(path, kinds)
    voice().speaks_python = False
    return subject
