"""Vendored code keeps long schedules in order, and what events remember lasts from call to call."""

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose, assert_array_equal

import kerngen as kg
from tests.kernel.test_schedules import DOSED, dosed_by_hand, schedules
from tests.vendored import SYCL, run_main
from tests.vendoring.test_vendoring import TARGETS

t, x, v, a = sp.symbols("t x v a")


def declared(**arrays):
    def items(array):
        return ", ".join(map(str, np.ravel(array))).replace("nan", "NAN")

    return "".join(f"m_real {name}[] = {{{items(array)}}};\n" for name, array in arrays.items())


@pytest.mark.parametrize("target", ["cpu", "cuda", *SYCL])
def test_items_in_any_order(target, tmp_path):
    _, starts, sizes, gaps, counts, _, later = schedules(8, 100)
    change = np.full(8, 90)
    body = declared(starts=starts.T, sizes=sizes.T, gaps=gaps.T, counts=counts.T)
    body += declared(params=[0 * change, change, later], whole=0 * change, split=0 * change)
    body += """
    const m_batch batch = {
        .count = 8, .t1 = 200, .params = params, .param_columns = 8, .y = whole,
        .lists = {{starts, 100, 8}, {sizes, 100, 8}, {gaps, 100, 8}, {counts, 100, 8}}};
    CHECK(SOLVE(&batch, NULL) == M_OK);
    int status[8] = {0};
    const m_cells cells = {
        .count = 8, .y = SEND(split), .status = SEND(status), .params = SEND(params), .param_columns = 8,
        .lists = {{SEND(starts), 100, 8}, {SEND(sizes), 100, 8}, {SEND(gaps), 100, 8}, {SEND(counts), 100, 8}}};
    m_options options = M_DEFAULT_OPTIONS;
    options.origin = 0;
    for (int n = 0; n < 4; n++) CHECK(ADVANCE(&cells, 50 * n, 50 * (n + 1), &options) == M_OK);
    FETCH(split, cells.y);
    SHOW(whole); SHOW(split);
    """
    c = run_main(tmp_path, DOSED, target, body)
    expected = [
        dosed_by_hand(0, 200, *row) for row in zip(starts, sizes, gaps, counts, change, later, strict=True)
    ]
    assert_array_equal([c["whole"], c["split"]], [expected] * 2)


@pytest.mark.parametrize("target", TARGETS)
def test_counts_periods_and_long_formulas_across_calls(target, tmp_path):
    events = [kg.Event(at=100, set={a: 36}), kg.Event(at=0, every=a, set={x: x + t}, terminal=8)]
    stairs = sp.Piecewise(*((j, t < j + 1) for j in range(40)), (0, True))
    model = kg.Model({x: 0, v: stairs}, initial={x: 0, v: 0}, params={a: 24}, events=events, name="m")
    body = """
    m_real y[2] = {0}, t_end[1] = {0}, params[] = {24}, memory[M_MEMORY] = {0};
    int status[1] = {0};
    m_cells cells = {
        .count = 1, .y = SEND(y), .status = SEND(status), .t_end = SEND(t_end),
        .params = SEND(params), .param_columns = 1, .memory = SEND(memory)};
    m_options options = M_DEFAULT_OPTIONS;
    options.origin = 0;
    for (int n = 0; n < 30; n++) CHECK(ADVANCE(&cells, 10 * n, 10 * (n + 1), &options) == M_OK);
    FETCH(y, cells.y); FETCH(status, cells.status); FETCH(t_end, cells.t_end);
    m_real whole[2];
    CHECK(SOLVE(&((m_batch){.count = 1, .t1 = 300, .y = whole}), NULL) == M_OK);
    SHOW(y); SHOW(whole); SHOW(status); SHOW(t_end);
    """
    c = run_main(tmp_path, model, target, body)
    expected = [24 + 48 + 72 + 96 + 120 + 156 + 192, sum(range(40))]
    assert_allclose([c["y"], c["whole"]], [expected] * 2, rtol=1e-12)
    assert c["status"] == kg.Status.TERMINATED and c["t_end"] == 192


@pytest.mark.parametrize("options", [{}, {"method": "rk4", "dt": 0.05}], ids=["adaptive", "fixed"])
def test_a_crossing_within_rounding_of_a_seam_fires_once(options, tmp_path):
    count = kg.Event(when=x >= a, set={v: v + 1})
    model = kg.Model({x: 1, v: 0}, initial={x: 0, v: 0}, params={a: 1.0}, events=[count], name="m")
    seams = np.arange(1, 20) * 0.1
    levels = (seams + np.arange(-3, 4)[:, None] * np.spacing(seams)).ravel()
    body = declared(y=np.zeros(2 * levels.size), params=levels)
    body += f"""
    enum {{ N = {levels.size} }};
    int status[N] = {{0}};
    const m_cells cells = {{.count = N, .y = y, .status = status, .params = params, .param_columns = N}};
    m_options options = M_DEFAULT_OPTIONS;
    options.origin = 0;
    for (int n = 0; n < 20; n++) CHECK(ADVANCE(&cells, n * 0.1, (n + 1) * 0.1, &options) == M_OK);
    SHOW(y);
    """
    assert_array_equal(run_main(tmp_path, model, "cpu", body, **options)["y"][levels.size :], 1)


@pytest.mark.parametrize("target", TARGETS)
def test_delayed_firings_and_draws_last_across_calls(target, tmp_path):
    events = [kg.Event(at=0, every=1, delay=4.5, set={x: x + t})]
    events += [kg.Event(at=0.5, every=1, priority=1, set={v: v / 2 + n}) for n in (0, 1)]
    model = kg.Model({x: 0, v: 0}, initial={x: 0, v: 0}, events=events, name="m")
    body = """
    m_real y[2] = {0}, whole[2], memory[M_MEMORY] = {0};
    int status[1] = {0};
    m_cells cells = {.count = 1, .y = SEND(y), .status = SEND(status), .memory = SEND(memory)};
    m_options options = M_DEFAULT_OPTIONS;
    options.origin = 0;
    for (int n = 0; n < 8; n++) CHECK(ADVANCE(&cells, 1.25 * n, 1.25 * (n + 1), &options) == M_OK);
    FETCH(y, cells.y); FETCH(status, cells.status);
    cells.memory = NULL;
    SHOW(y); SHOW(status);
    CHECK(ADVANCE(&cells, 10, 11, &options) == M_OK);
    FETCH(status, cells.status);
    const int forgetful[] = {status[0]};
    CHECK(SOLVE(&((m_batch){.count = 1, .t1 = 10, .y = whole}), NULL) == M_OK);
    SHOW(whole); SHOW(forgetful);
    """
    c = run_main(tmp_path, model, target, body)
    expected = [sum(np.arange(4.5, 10)), kg.solve(model, (0, 10))["v"]]
    assert_array_equal([c["y"], c["whole"]], [expected] * 2)
    assert c["status"] == kg.Status.SUCCESS and c["forgetful"] == kg.Status.BAD_SCHEDULE
