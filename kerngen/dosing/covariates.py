"""Which columns of the records give parameters of the model."""

from kerngen.dosing.past import constant_states
from kerngen.dosing.table import Table, without_unit
from kerngen.errors import warn
from kerngen.model.inventory import inventory
from kerngen.model.model import Model
from kerngen.model.scope import symbols_by_name


def find_covariates(model: Model, table: Table, original: Model) -> dict[str, str]:
    """The header of each parameter that has a column: its own name, or else that in other letters.

    NONMEM's own columns give only the parameters that formulas have added to the `original` model.
    """
    declared, added = inventory(model), model.symbols.keys() - original.symbols.keys()
    found = {name: table.items[name.upper()] for name in sorted(added) if name.upper() in table.items}
    for header in table.headers:
        _doubt_namesake(original, table, header)
        if header in table.items.values():
            continue
        if header in declared.arrays:
            raise table.error(f"column {header!r} names an indexed parameter, which cannot be a covariate.")
        bare = header.strip() if header.strip() in model.symbols else without_unit(header)
        alike = [
            name
            for name in declared.params
            if name.casefold() == bare.casefold() and name not in table.headers
        ]
        names = (
            [bare] * (bare in declared.params) if bare == header.strip() and bare in model.symbols else alike
        )
        if names and (len(names) > 1 or bare != header.strip()):
            raise table.error(
                f"column {header!r} could mean {' or '.join(map(repr, names))}. Spell it as the model does."
            )
        if names and found.setdefault(names[0], header) != header:
            raise table.error(
                f"columns {found[names[0]]!r} and {header!r} both give {names[0]!r}. Remove one."
            )
    return found


def _doubt_namesake(model: Model, table: Table, header: str) -> None:
    """Warns of a column that looks like a covariate, and is none."""
    declared, formula = inventory(model), model.observables.get(header)
    if header in table.items.values():
        if header in declared.params:
            warn(
                f"{table.origin}The column {header!r} is NONMEM's, and does not set the parameter {header!r}."
            )
    elif header not in declared.params and (
        header in declared.edited.intersection(constant_states(model))
        or (formula is not None and symbols_by_name([formula]).keys() <= declared.params.keys())
    ):
        warn(
            f"{table.origin}The column {header!r} is no covariate, since the model computes {header!r} itself."
        )
