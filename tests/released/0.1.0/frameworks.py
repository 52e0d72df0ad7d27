# The code of docs/frameworks.md, as released.
# ruff: noqa
# fmt: off
import sympy as sp, torch, kerngen as kg, kerngen.torch

x, k = sp.symbols("x k")
decay = kg.Model({x: -k * x}, initial={x: 1}, params={k: 1})

rate = torch.tensor(0.5, dtype=torch.float64, requires_grad=True)
sol = kerngen.torch.solve(decay, (0, 1), params={k: rate}, initial={x: [1, 2, 3]}, saveat=11)
sol["x"][:, -1].sum().backward()
assert torch.isclose(rate.grad, -6 * torch.exp(-rate), rtol=1e-5)

import jax, jax.numpy as jnp, kerngen.jax

jax.config.update("jax_enable_x64", True)


def end(rate):
    return kerngen.jax.solve(decay, (0, 1), params={k: rate})["x"]


rates = jnp.linspace(0.1, 2, 100)
slopes = jax.jit(jax.vmap(jax.grad(end)))(rates)
assert jnp.allclose(slopes, -jnp.exp(-rates), rtol=1e-5)
