"""Joins several versions of a definition into one, which the preprocessor chooses from."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import groupby


def conditional(versions: Mapping[str, str]) -> str:
    """From each condition's text. No two conditions may hold together, and "" stands for all that is left."""
    lines = [text.splitlines() for text in versions.values()]
    if len(set(map(len, lines))) > 1 or any("#if" in text for text in versions.values()):
        return _blocks(versions)
    # Only the lines that differ are repeated.
    runs = groupby(zip(*lines, strict=True), key=lambda row: len(set(row)) > 1)
    texts = [map("\n".join, zip(*rows, strict=True)) for _, rows in runs]
    return "\n".join(_blocks(dict(zip(versions, each, strict=True))) for each in texts)


def _blocks(versions: Mapping[str, str]) -> str:
    conditions = defaultdict(list)
    for condition, text in versions.items():
        if text != versions[""]:
            conditions[text].append(condition)
    blocks = [f"if {' || '.join(each)}\n{text}\n" for text, each in conditions.items()]
    return f"#{'#el'.join(blocks)}#else\n{versions['']}\n#endif" if blocks else versions[""]
