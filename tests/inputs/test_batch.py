"""Broadcasting the inputs to a batch, and cutting it into chunks."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

import kerngen as kg
from kerngen.inputs.arrays import flat_range
from tests.decay import DECAY, rate, x


def test_inputs_broadcast_as_in_numpy():
    rates, starts, ends = np.array([1.0, 2, 3])[:, None, None], np.array([[0], [0.5]]), np.array([1, 2, 3, 4])
    sol = kg.solve(DECAY, (starts, ends), params={rate: rates}, chunk=5, rtol=1e-9, atol=1e-14)
    assert sol.names == ("x", "y", "twice") and sol.y.shape == (3, 2, 4, 3) and sol.ok.shape == (3, 2, 4)
    np.testing.assert_allclose(sol[x], 2 * rates * np.exp(-rates * (ends - starts)), rtol=1e-7)
    np.testing.assert_allclose(sol["y"], np.broadcast_to(ends, (3, 2, 4)))
    np.testing.assert_array_equal(sol["twice"], 2 * sol.final["x"])
    assert kg.solve(DECAY, (0, 1))["x"].shape == ()
    assert kg.solve(DECAY, (0, 1), params={rate: np.ones((0, 4))}).y.shape == (0, 4, 3)


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(mutually_broadcastable_shapes(num_shapes=2, max_dims=4, max_side=4), st.data())
def test_a_chunk_is_a_range_of_the_broadcast_array(shapes, data):
    own, shape = shapes.input_shapes[0], shapes.result_shape
    array = np.arange(np.prod(own, dtype=int) * 2).reshape(*own, 2)
    whole = np.broadcast_to(array, (*shape, 2)).reshape(-1, 2)
    start = data.draw(st.integers(0, len(whole) - 1))
    stop = data.draw(st.integers(start + 1, len(whole)))
    np.testing.assert_array_equal(
        np.broadcast_to(flat_range(array, shape, start, stop).T, (stop - start, 2)), whole[start:stop]
    )


def test_an_element_that_lacks_its_space_is_told_its_spelling():
    with pytest.raises(kg.ModelError, match=r"Declare it as 'C\[0, 0\]', not as 'C\[0,0\]'"):
        kg.Model({"x": "-C[0,0] * x"}, params={"C[0,0]": 1})
    model = kg.Model({"x": "-C[0,0] * x"}, initial={"x": 1}, params={"C[0, 0]": 1})
    with pytest.raises(kg.InputError, match=r"Did you mean 'C\[0, 0\]'"):
        kg.solve(model, (0, 1), params={"C[0,0]": 2})
