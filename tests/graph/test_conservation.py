"""Conservation laws, against the null space of the stoichiometry."""

import numpy as np
import pytest
import sympy as sp

import kerngen as kg
from kerngen.graph.conservation import conservation_laws
from kerngen.kernel.model_graph import ModelGraph

x, y, z, k = sp.symbols("x y z k")


def laws_of(model):
    """As the rows of a matrix."""
    graphs = ModelGraph(model, "float64")
    laws = conservation_laws({i: graphs.convert(slope, "") for i, slope in enumerate(model.rhs.values())})
    assert not any(laws.keys() & others.keys() for others in laws.values())
    size = len(model.states)
    rows = [[{pivot: 1, **others}.get(i, 0) for i in range(size)] for pivot, others in laws.items()]
    return np.array(rows, float).reshape(-1, size)


@pytest.mark.parametrize("seed", range(20))
def test_all_the_laws_of_a_network_are_found(seed):
    random, names = np.random.default_rng(seed), sp.symbols("s:8")
    changes, rates = random.integers(-2, 3, (8, 5)) * (random.random((8, 5)) < 0.4), sp.symbols("k:5")
    fluxes = [
        rate * (names[a] * names[b] - 0.3 * names[c]) / (1 + names[a])
        for rate, (a, b, c) in zip(rates, random.integers(0, 8, (5, 3)), strict=True)
    ]
    laws = laws_of(kg.Model(dict(zip(names, changes @ fluxes, strict=True)), params=dict.fromkeys(rates)))
    assert len(laws) == 8 - np.linalg.matrix_rank(changes)
    assert np.abs(laws @ changes).max() < 1e-14


def test_products_are_multiplied_out():
    model = kg.Model({x: k * (y - x) / 2, y: k * x - k * y - z / k, z: 3 * z / k}, params={k: 1})
    assert laws_of(model).tolist() == [[2, 1, pytest.approx(1 / 3)]]


def test_a_near_miss_is_no_law():
    assert not laws_of(kg.Model({x: y - x, y: x - (1 + 1e-15) * y})).size
