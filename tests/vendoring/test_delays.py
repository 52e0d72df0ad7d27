"""Delay equations behind the C interface."""

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose

import kerngen as kg
from tests.vendored import SYCL, run_main

t, x, y, tau = sp.symbols("t x y tau")
ECHO = kg.Model(
    {x: 30 * sp.cos(30 * t), y: kg.delay(x, tau)}, initial={x: 0, y: 0}, params={tau: 1}, name="m"
)
BODY = """
m_real lags[70], y[2][70], gradients[2][70], statuses[70];
int status[70];
for (int i = 0; i < 70; i++) lags[i] = (i - 1) / 8.0;
const m_batch batch = {.count = 70, .t1 = 10, .params = lags, .param_columns = 70,
                       .status = status, .saved = y[0], .saved_gradients = gradients[0]};
CHECK(SOLVE(&batch, NULL) == M_SOME_FAILED);
for (int i = 0; i < 70; i++) statuses[i] = status[i];
SHOW(statuses); SHOW(y[1]); SHOW(gradients[1]);
"""
OPTIONS = {"sensitivities": [tau], "rtol": 1e-9, "atol": 1e-11}
PHASES = 30 * (10 - np.arange(69) / 8)


@pytest.mark.parametrize("target", ["cpu", "simd", "opencl", "cuda", *SYCL])
def test_the_rings_grow_as_the_delays_need(target, tmp_path):
    c = run_main(tmp_path, ECHO, target, BODY, ["-DM_WORKERS=3", "-DWITHOUT_ADVANCE"], **OPTIONS)
    assert c["statuses"].tolist() == [kg.Status.BAD_DELAY] + [kg.Status.SUCCESS] * 69
    assert_allclose(c["y[1]"], [np.nan, *(1 - np.cos(PHASES)) / 30], atol=1e-7)
    assert_allclose(c["gradients[1]"], [np.nan, *-np.sin(PHASES)], atol=1e-6)
    assert "m_advance" not in (tmp_path / "m.h").read_text()


def test_the_memory_for_the_past_can_be_limited(tmp_path):
    c = run_main(tmp_path, ECHO, "cpu", BODY, ["-DM_HISTORY_BYTES=100000"], **OPTIONS)
    assert c["statuses"][[2, -1]].tolist() == [kg.Status.SUCCESS, kg.Status.HISTORY_FULL]
    assert_allclose(c["y[1]"][[2, -1]], [(1 - np.cos(PHASES[1])) / 30, np.nan], atol=1e-7)


def test_the_host_allocates_all_that_the_kernel_writes(tmp_path):
    """Neighbouring rings lie a spare piece apart, so the last of many work-items is the furthest out."""
    c = run_main(tmp_path, ECHO, "cuda", BODY, ["-DWITHOUT_ADVANCE"], **OPTIONS)
    assert_allclose(c["y[1]"], [np.nan, *(1 - np.cos(PHASES)) / 30], atol=1e-7)
