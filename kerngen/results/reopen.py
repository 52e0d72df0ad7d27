"""``kg.open``."""

import os

from kerngen.results.formats.convert import record_of
from kerngen.results.formats.files import open_contents
from kerngen.results.solution import Solution


def open(path: str | os.PathLike[str]) -> Solution:
    """The Solution in a ``.npz``, ``.nc`` or ``.zarr`` file. Zarr arrays are read when asked for."""
    contents = open_contents(path)
    solution = Solution(record_of(contents))
    # A table's labels lie along the first axis, which a record's cannot.
    solution._contents = contents
    return solution
