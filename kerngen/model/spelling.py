"""Names that Unicode lets one write in several ways, such as with the micro sign or with mu."""

import unicodedata
from collections.abc import Iterable

from kerngen.errors import ModelError


def plain(name: str) -> str:
    """Its NFKC form, except that a superscript, which may be a power, never becomes a letter or a digit."""
    if name.isascii():
        return name
    raised = any(unicodedata.decomposition(letter).startswith("<super>") for letter in name)
    return unicodedata.normalize("NFC" if raised else "NFKC", name)


def respelt(name: str, declared: Iterable[str]) -> str:
    """For a name that is not declared: the one that is another spelling of it, or else itself."""
    wanted = plain(name)
    alike = [other for other in dict.fromkeys(declared) if plain(other) == wanted]
    if len(alike) > 1:
        choices = " or ".join(f"{other!r} ({other!a})" for other in alike)
        raise ModelError(f"The name {name!r} ({name!a}) could mean {choices}. Spell it as the model does.")
    return alike[0] if alike else name
