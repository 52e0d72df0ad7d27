"""Each pair in the manual's table is refused before anything is compiled, and the message names both features."""

import re

import numpy as np
import pytest

import kerngen as kg
from kerngen.runtime.cpu import CpuLauncher
from tests.pairs.calls import run
from tests.pairs.design import REFUSED, REFUSED_TRIPLES
from tests.pairs.ingredients import FEATURES, recipe_of


@pytest.mark.parametrize("features", sorted(map(sorted, [*REFUSED, *REFUSED_TRIPLES])), ids="+".join)
def test_a_refusal_names_its_features(features, tmp_path, monkeypatch):
    monkeypatch.setattr(CpuLauncher, "compile", lambda *_: pytest.fail("It was not refused."))
    with pytest.raises((kg.ModelError, kg.InputError)) as refusal:
        run(recipe_of(features), np.ones((3, 3)), "cpu", tmp_path)
    unnamed = [name for name in features if not re.search(FEATURES[name].words, str(refusal.value))]
    assert not unnamed, str(refusal.value)
