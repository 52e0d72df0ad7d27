"""A formula in a few words, for reprs."""

import itertools
from typing import Any

import sympy as sp

_MOST_NODES, _MOST_LETTERS = 100, 60


def brief(value: Any) -> str:
    if not isinstance(value, sp.Basic):
        text = repr(value)
    # Printing visits what an expression shares again and again, which may take for ever.
    elif any(True for _ in itertools.islice(sp.preorder_traversal(value), _MOST_NODES, None)):
        text = f"{type(value).__name__}(...)"
    else:
        text = sp.sstr(value, full_prec=False)
    return text if len(text) <= _MOST_LETTERS else f"{text[: _MOST_LETTERS - 3]}..."
