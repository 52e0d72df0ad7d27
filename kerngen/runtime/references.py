"""Imports the code that a target's record names."""

import importlib
from typing import Any


def resolve(reference: str) -> Any:
    """What "module:name" stands for."""
    module, _, name = reference.partition(":")
    return getattr(importlib.import_module(module), name)
