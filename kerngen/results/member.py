"""The contents of part of a batch."""

from typing import Any

import numpy as np

from kerngen.results.contents import ROLES, WHOLE_SEED, Contents
from kerngen.results.formats.schema import Names
from kerngen.results.selection import Selection, flat_indices
from kerngen.runtime.device_array import DeviceArray


def member(contents: Contents, index: Any) -> Contents:
    chosen = Selection(contents.shape, index)
    arrays = {
        key: chosen.of_input(array) if ROLES[key[0]].is_input else chosen.of_output(array)
        for key, array in contents.arrays.items()
    }
    # On the host, a second copy would be a waste.
    views = {
        key: chosen.of_output(view)
        for key, view in contents.views.items()
        if key != ("seed",) and (chosen.gives_views or isinstance(view, DeviceArray))
    }
    facts, sampled = dict(contents.facts), contents.sampled and _keeps_samples(contents, chosen)
    if contents.sampled:
        facts["samples"] = chosen.shape[-1] if sampled else None
    if contents.sampled and not sampled:
        names = Names()
        *_, name = map(names.claim, [*contents.named("label"), "sample"])
        arrays["label", name] = chosen.positions[-1]
    has_seed = facts.get("seed") is not None or ("seed",) in arrays
    if has_seed and WHOLE_SEED not in facts and not _keeps_streams(contents, chosen, sampled):
        facts[WHOLE_SEED], facts["seed"] = facts.get("seed"), None
    whole = None if "terminal" in facts else contents.whole or contents
    return Contents(chosen.shape, arrays, sampled, facts, views, contents.params, whole)


def _keeps_samples(contents: Contents, chosen: Selection) -> bool:
    """Whether the last axis still counts samples of one member, and no other does."""
    if not chosen.shape or (chosen.shape[-1] == 1 and contents.shape[-1] > 1):
        return False
    *members, samples = chosen.positions
    is_last = samples.shape == (*[1] * (samples.ndim - 1), chosen.shape[-1])
    return is_last and all(at.shape[-1] == 1 for at in members)


def _keeps_streams(contents: Contents, chosen: Selection, sampled: bool) -> bool:
    """Noise follows the sample's number, and the member's too unless each member has a seed."""
    if contents.sampled and np.any(chosen.positions[-1] != np.arange(chosen.shape[-1] if sampled else 1)):
        return False
    if ("seed",) in contents.arrays:
        return True
    before = flat_indices(chosen.positions[: len(contents.shape) - contents.sampled], contents.shape)
    after = flat_indices(np.indices(chosen.shape, sparse=True)[: len(chosen.shape) - sampled], chosen.shape)
    return bool(np.all(before == after))
