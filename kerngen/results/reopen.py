"""``kg.open``."""

import os

from kerngen.results.formats.files import open_contents
from kerngen.results.solution import Solution


def open(path: str | os.PathLike[str]) -> Solution:
    """The Solution in a ``.npz``, ``.nc`` or ``.zarr`` file. Zarr arrays are read when asked for."""
    return Solution(open_contents(path))
