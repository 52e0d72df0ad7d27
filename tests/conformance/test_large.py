"""BDF, whose trajectories share the work of factoring, and models too large for a thread's stack."""

import numpy as np
import pytest
import sympy as sp

import kerngen as kg
from kerngen.runtime import launcher
from tests import doubles, kernels
from tests.conformance.common import Precision, assert_same_bits
from tests.large import rod

t, x, y, rate = sp.symbols("t x y rate")


def test_bdf_does_not_depend_on_when_neighbours_factor(target, monkeypatch):
    kick = kg.Event(when=y < 0.4, set={x: x + 1, y: 1}, name="kick")
    rhs = {x: -rate * (x**3 - y**3) - y, y: -y}
    model, p = kg.Model(rhs, initial={x: 2, y: 1}, params={rate: 1}, events=[kick]), Precision(target)
    random = np.random.default_rng(5)
    rates, options = (
        10 ** random.uniform(2, 4, 70),
        {"method": "bdf", "saveat": [0.5, 1.5], "sensitivities": [y]},
    )
    sol = p.solve(model, (0, 1.5), params={rate: rates}, **options)
    p.close(sol.y, np.exp([[-0.5], [np.log(2.5) - 1.5]]))
    p.close(sol.grad("y", y), np.exp([-0.5, np.log(2.5) - 1.5]))
    order = random.permutation(70)[:23]
    monkeypatch.setenv("KERNGEN_LAUNCH_STEPS", "7")
    assert_same_bits(sol, p.solve(model, (0, 1.5), params={rate: rates[order]}, **options), order)


@pytest.mark.parametrize("method", ["bdf", "rodas5p"])
def test_a_large_model_in_several_launches(target, method, monkeypatch):
    monkeypatch.setenv("KERNGEN_LAUNCH_STEPS", "40")
    (model, matrix), rates = rod(300), np.geomspace(1e2, 1e4, 35)
    p = Precision(target)
    sol = p.solve(model, (0, 1), params={rate: rates}, method=method, saveat=[0.3, 1])
    decays, modes = np.linalg.eigh(matrix)
    p.close(sol.y, np.exp(rates[:, None, None] * sol.t[:, None] * decays) * modes.sum(0) @ modes.T)


@pytest.mark.parametrize("name", [*kernels.KERNELS, *kernels.STEADY])
def test_a_workspace_changes_no_bit(name, monkeypatch):
    target = (doubles.real_targets() or ["cuda"])[0]
    if not doubles.real_targets():
        doubles.require_libdevice()

    def solve():
        if name in kernels.STEADY:
            model, options = kernels.STEADY[name]()
            sol = kg.steady_state(
                model, params={"a": np.linspace(8, 9, 33)}, **Precision(target).options | options
            )
            assert sol.ok.all()
            return sol
        model, options = kernels.KERNELS[name]()
        return Precision(target).solve(model, (0, np.linspace(0.4, 0.5, 33)), **options)

    on_the_stack = solve()
    monkeypatch.setattr(launcher, "MOST_STACK_BYTES", 0)
    assert_same_bits(on_the_stack, solve())
