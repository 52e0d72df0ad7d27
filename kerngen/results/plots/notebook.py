"""Showing a figure once in a notebook.

The inline backend shows each open figure when a cell ends, and the notebook also shows the cell's last value.
So a figure closes as it is shown, as it would at the cell's end anyway.
"""

import functools
from typing import Any

from kerngen.extras import import_extra


def show_once(figure: Any) -> None:
    # Without a manager pyplot does not know the figure, and asking for the backend would choose one.
    if figure.canvas.manager and "inline" in import_extra("matplotlib", "plot", "Plotting").get_backend():
        figure._repr_mimebundle_ = functools.partial(_close, figure)


def _close(figure: Any, **_: Any) -> None:
    """Gives no picture, so that the backend's own formats and settings apply."""
    if import_extra("matplotlib_inline.config", "plot", "Plotting").InlineBackend.instance().close_figures:
        import_extra("matplotlib.pyplot", "plot", "Plotting").close(figure)
