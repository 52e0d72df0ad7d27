"""Jump processes behind the C interface."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kerngen as kg
from tests.vendored import SYCL, run_main

BIRTHS = kg.Model(reactions=[kg.Reaction("-> X", k=3)], initial={"X": 0}, name="m")


@pytest.mark.parametrize("target", ["cpu", "simd", "cuda", *SYCL])
def test_solve_gives_pythons_paths_and_each_advance_its_own_draws(target, tmp_path):
    options = {"method": "gillespie", "seed": 2**40 + 5, "samples": 1000}
    body = """
    m_real whole[1000], first[1000] = {0}, second[1000];
    int status[1000] = {0};
    const m_batch batch = {.count = 1000, .t1 = 1, .y = whole};
    CHECK(SOLVE(&batch, NULL) == M_OK);
    m_options options = M_DEFAULT_OPTIONS;
    options.origin = 0;
    const m_cells cells = {.count = 1000, .y = SEND(first), .status = SEND(status)};
    CHECK(ADVANCE(&cells, 0, 1, &options) == M_OK);
    FETCH(first, cells.y);
    SHOW(whole); SHOW(first);
    CHECK(ADVANCE(&cells, 1, 2, &options) == M_OK);
    FETCH(first, cells.y);
    for (int i = 0; i < 1000; i++) second[i] = first[i];
    SHOW(second);
    """
    c = run_main(tmp_path, BIRTHS, target, body, **options)
    assert_array_equal(c["whole"], kg.solve(BIRTHS, (0, 1), target="cpu", **options)["X"])
    assert_array_equal(c["first"], c["whole"])
    later = np.subtract(c["second"], c["first"])
    assert abs(later.mean() - 3) < 4 * np.sqrt(3 / 1000)
    assert abs(np.corrcoef(later, c["first"])[0, 1]) < 4 / np.sqrt(1000)
