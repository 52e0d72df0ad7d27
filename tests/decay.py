"""A model with a closed form, for the tests of inputs and options."""

import sympy as sp

import kerngen as kg

t, x, y, rate = sp.symbols("t x y rate")
DECAY = kg.Model(
    {x: -rate * x, y: 1}, initial={x: 2 * rate, y: t}, params={rate: 1}, observables={"twice": 2 * x}
)
