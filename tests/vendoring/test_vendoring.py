"""The C interface gives Python's numbers. "cuda" runs on the host, through a stand-in for the runtime."""

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose, assert_array_equal

import kerngen as kg
from tests.doubles.host_compiler import INCLUDE, clang
from tests.vendored import HERE, SYCL, call, run_main, run_program, shown

t, x, v, w, a, b = sp.symbols("t x v w a b")
k = sp.Symbol("k", integer=True)
times, doses = sp.IndexedBase("times"), sp.IndexedBase("doses")
TARGETS = ["cpu", "opencl", "cuda", *SYCL]
DECAY = kg.Model({x: -a * x, v: a * x}, initial={x: 1, v: 0}, params={a: 2.0}, name="m")


def same(found, expected, rtol=1e-11):
    assert_allclose(found, np.ravel(expected), rtol=rtol, atol=rtol / 10)


@pytest.mark.parametrize("target", TARGETS)
def test_solve_gives_every_result_that_python_does(target, tmp_path):
    push = kg.Table([0, 1, 2], [0, 1, 0], name="push")
    model = kg.Model(
        {x: v, v: push(t) - a * x},
        initial={x: b, v: 0},
        params={a: 9.0, b: 1.0, times: [0.5], doses: [0.1]},
        observables={"energy": a * x**2 + v**2},
        events=[
            kg.Event(when=x < 0, name="down", log=3),
            kg.Event(at=0.1, every=0.4, name="tick", log=-3),
            kg.Event(at=times[k], set={v: v + doses[k]}, name="dose"),
        ],
        name="m",
    )
    options = {
        "saveat": 4,
        "save": ["energy", "x"],
        "summaries": {"top": kg.summary.max(v), "area": kg.summary.integral(x)},
        "sensitivities": ["a", "b"],
        "rtol": 1e-8,
        "method": "tsit5",
    }
    body = """
    const m_real params[] = {4, 25, 1, 2}, ends[] = {2, 3};
    const m_real at[] = {0.3, 0.7, 1.1, NAN}, sizes[] = {1, 2}, push[] = {1, 3, 2};
    m_real tables[M_PACKED_SIZE], y[4], t_end[2], saved[16], summaries[4], by_saved[32], by_summary[8], by_end[4];
    m_real down[3 * M_LOG_LENGTH_DOWN * 2], tick[3 * M_LOG_LENGTH_TICK * 2];
    int status[2], accepted[2], fired[6];
    m_pack_tables(tables);
    CHECK(m_set_table(tables, M_TABLE_PUSH, push) == M_OK);
    m_batch batch = {
        .count = 2, .each_t1 = ends, .params = params, .param_columns = 2, .tables = tables,
        .lists = {[M_LIST_TIMES] = {at, 2, 2}, [M_LIST_DOSES] = {sizes, 2, 1}},
        .y = y, .t_end = t_end, .saved = saved, .summaries = summaries, .status = status, .accepted = accepted,
        .saved_gradients = by_saved, .summary_gradients = by_summary, .t_end_gradients = by_end,
        .fired = fired, .logs = {[M_EVENT_DOWN] = down, [M_EVENT_TICK] = tick}};
    CHECK(SOLVE(&batch, NULL) == M_OK);
    SHOW(y); SHOW(t_end); SHOW(saved); SHOW(summaries); SHOW(status); SHOW(accepted); SHOW(fired);
    SHOW(by_saved); SHOW(by_summary); SHOW(by_end); SHOW(down); SHOW(tick);

    const m_real unordered[] = {1, 0.5}, outside[] = {1, 2.5};
    batch.saveat = (m_list){unordered, 2, 1};
    CHECK(SOLVE(&batch, NULL) == M_ERROR_TIMES);
    batch.saveat.values = outside;
    CHECK(SOLVE(&batch, NULL) == M_ERROR_TIMES);
    batch.lists[M_LIST_DOSES].length = 1;
    CHECK(SOLVE(&batch, NULL) == M_ERROR_LISTS);
    """
    c = run_main(tmp_path, model, target, body, **options)
    params = {"a": [4, 25], "b": [1, 2], "times": [[0.3, 1.1], [0.7, np.nan]], "doses": [1, 2]}
    sol = kg.solve(model, (0, [2, 3]), params=params | {"push": [1, 3, 2]}, target="cpu", **options)
    same(c["y"], [sol.final["x"], sol.final["v"]])
    same(c["t_end"], [2, 3])
    same(c["saved"], sol.y.T)
    same(c["summaries"], [sol["top"], sol["area"]])
    same(c["by_saved"], [[sol.grad(name, by).T for name in sol.names] for by in "ab"])
    same(c["by_summary"], [[sol.grad(name, by) for name in ("top", "area")] for by in "ab"])
    assert_array_equal([*c["by_end"], *c["status"]], 0)
    assert_array_equal(c["accepted"], sol.stats["accepted"])
    same(c["fired"], [sol.events[name].count for name in ("down", "tick", "dose")])
    for name in ("down", "tick"):
        same(c[name], [sol.events[name].t.T, sol.events[name]["x"].T, sol.events[name]["v"].T])


@pytest.mark.parametrize("target", TARGETS)
def test_advance_carries_steps_gradients_and_failures(target, tmp_path):
    body = """
    /* Each cell is x, v and a number that is not ours. */
    m_real y[] = {1, 0, 7, 2, 0, 7, NAN, 0, 7}, h[3] = {0}, t_end[3] = {0}, gradients[6] = {0};
    const m_real rates[] = {0.5, 3, 1};
    int status[3] = {0};
    m_cells cells = {
        .count = 3, .state_stride = 1, .cell_stride = 3, .y = SEND(y), .h = SEND(h), .status = SEND(status),
        .t_end = SEND(t_end), .gradients = SEND(gradients), .params = SEND(rates), .param_columns = 3};
    for (int n = 0; n < 10; n++) CHECK(ADVANCE(&cells, n / 10.0, (n + 1) / 10.0, NULL) == M_OK);
    FETCH(y, cells.y); FETCH(h, cells.h); FETCH(status, cells.status);
    FETCH(t_end, cells.t_end); FETCH(gradients, cells.gradients);
    SHOW(y); SHOW(h); SHOW(status); SHOW(t_end); SHOW(gradients);

    const m_options blank = {0};
    CHECK(ADVANCE(&cells, 0, 1, &blank) == M_ERROR_OPTIONS);
    CHECK(ADVANCE(&cells, 0, INFINITY, NULL) == M_ERROR_TIMES);
    cells.cell_stride = 1;
    CHECK(ADVANCE(&cells, 0, 1, NULL) == M_ERROR_ARGUMENT);
    CHECK(ADVANCE(NULL, 0, 1, NULL) == M_ERROR_ARGUMENT);

    /* More steps than one launch takes. */
    m_options slow = M_DEFAULT_OPTIONS;
    m_real end[2];
    slow.max_dt = 1e-5;
    const m_batch batch = {.count = 1, .t1 = 1, .y = end};
    CHECK(SOLVE(&batch, &slow) == M_OK);
    SHOW(end);
    slow.max_steps = 5;
    CHECK(SOLVE(&batch, &slow) == M_SOME_FAILED);
    """
    c = run_main(tmp_path, DECAY, target, body, rtol=1e-10, atol={x: 1e-13}, sensitivities=["a"])
    left = np.array([1, 2]) * np.exp(-np.array([0.5, 3]))
    same(c["y"], [left[0], 1 - left[0], 7, left[1], 2 - left[1], 7, np.nan, 0, 7], 1e-8)
    same(c["gradients"], [*-left, 0, *left, 0], 1e-8)
    assert_array_equal(c["status"], [0, 0, kg.Status.NOT_FINITE])
    assert_array_equal(c["t_end"], [1, 1, 0])
    assert c["h"][0] > 2 * c["h"][1] > 0.01
    same(c["end"], [np.exp(-2), 1 - np.exp(-2)])


@pytest.mark.parametrize("target", TARGETS)
def test_events_at_the_seam_of_two_calls_fire_once(target, tmp_path):
    events = [
        kg.Event(at=times[k], set={x: x + doses[k]}),
        kg.Event(at=0, every=0.5, set={a: a * 1.25}, log=2),
        kg.Event(when=x > -1, initially=True, set={v: v + 1}),
        kg.Event(when=w > b, terminal=True),
    ]
    params = {a: 1.0, b: 10, times: [0, 1, 1.2, 2], doses: [1, 2, 3, 4]}
    model = kg.Model(
        {x: -a * x, v: 0, w: 1}, initial={x: 0, v: 0, w: 0}, params=params, events=events, name="m"
    )
    body = """
    m_real y[6] = {0}, h[2] = {0}, t_end[2] = {0}, params[] = {1, 1, 10, 1.3};
    const m_real at[] = {0, 1, 1.2, 2}, sizes[] = {1, 2, 3, 4};
    int status[2] = {0};
    const m_cells cells = {
        .count = 2, .y = SEND(y), .h = SEND(h), .status = SEND(status), .t_end = SEND(t_end),
        .params = SEND(params), .param_columns = 2, .lists = {{SEND(at), 4, 1}, {SEND(sizes), 4, 1}}};
    m_options options = M_DEFAULT_OPTIONS;
    CHECK(ADVANCE(&cells, 0, 1, &options) == M_ERROR_ORIGIN);
    options.origin = 0;
    for (int n = 0; n < 20; n++) CHECK(ADVANCE(&cells, n * 0.1, (n + 1) * 0.1, &options) == M_OK);
    FETCH(y, cells.y); FETCH(status, cells.status); FETCH(t_end, cells.t_end); FETCH(params, cells.params);
    SHOW(y); SHOW(status); SHOW(t_end); SHOW(params);
    """
    c = run_main(tmp_path, model, target, body, rtol=1e-10, saveat=3)
    sol = kg.solve(model, (0, 2), params={b: [10, 1.3]}, rtol=1e-10, target="cpu", method="tsit5")
    same(c["y"], sol.y.T, 1e-8)
    same(c["y"][2:4], [1, 1])
    same(c["t_end"], [2, 1.3])
    same(c["params"], [1.25**5, 1.25**3, 10, 1.3])
    assert_array_equal(c["status"], [kg.Status.SUCCESS, kg.Status.TERMINATED])


@pytest.mark.parametrize(
    ("target", "dtype"), [("cpu", "float64"), *((target, "float32") for target in TARGETS[1:])]
)
def test_a_seed_gives_pythons_paths_however_the_span_is_split(target, dtype, tmp_path):
    model = kg.Model({x: -a * x}, initial={x: 1}, params={a: 1.0}, noise={x: x / 2}, name="m")
    options = {"dt": 1 / 64, "seed": 2**40 + 5, "samples": 2, "method": "sriw1", "dtype": dtype}
    body = """
    m_real whole[4], own[4], split[] = {1, 1, 1, 1};
    const unsigned long long seeds[] = {3, 3, 4, 4};
    int status[4] = {0};
    m_batch batch = {.count = 4, .t1 = 1, .y = whole};
    CHECK(SOLVE(&batch, NULL) == M_OK);
    batch.seeds = seeds;
    batch.y = own;
    CHECK(SOLVE(&batch, NULL) == M_OK);
    m_options options = M_DEFAULT_OPTIONS;
    options.origin = 0;
    const m_cells cells = {.count = 4, .y = SEND(split), .status = SEND(status)};
    const m_real seams[] = {0, 3 / 64.0, 0.5, 1, 1.005, 2};
    for (int n = 0; n < 3; n++) CHECK(ADVANCE(&cells, seams[n], seams[n + 1], &options) == M_OK);
    /* A start off the grid has no noise of its own. */
    CHECK(ADVANCE(&cells, seams[4], seams[5], &options) == M_OK);
    FETCH(split, cells.y); FETCH(status, cells.status);
    SHOW(whole); SHOW(own); SHOW(split); SHOW(status);
    """
    c = run_main(tmp_path, model, target, body, **options)
    tolerance = 1e-11 if dtype == "float64" else 1e-4
    paths = kg.solve(model, (0, 1), params={a: [1, 1]}, target="cpu", **options)["x"]
    same(c["whole"], paths, tolerance)
    same(c["split"], paths, tolerance)
    same(c["own"], kg.solve(model, (0, 1), target="cpu", **options | {"seed": [3, 4]})["x"], tolerance)
    assert_array_equal(c["status"], kg.Status.BAD_SCHEDULE)


def test_cubic_tables_are_replaced_as_python_replaces_them(tmp_path):
    rng = np.random.default_rng(1)
    shapes = {"line": (6,), "ring": (5,), "box": (2, 3, 5), "torus": (3, 4)}
    new = {name: rng.normal(size=shape) for name, shape in shapes.items()}
    new["ring"][-1], new["torus"][-1] = new["ring"][0], new["torus"][0]
    tables = [
        kg.Table(
            [np.cumsum(rng.uniform(0.5, 1, size)) for size in shape],
            np.zeros(shape),
            method="cubic",
            outside="wrap" if name in ("ring", "torus") else "clamp",
            name=name,
        )
        for name, shape in shapes.items()
    ]
    total = sum(table(*[1 + t] * len(table.axes)) for table in tables)
    model = kg.Model({x: 0}, initial={x: 0}, observables={"total": total}, name="m")
    body = "m_real tables[M_PACKED_SIZE], saved[M_DEFAULT_SAVES];\nm_pack_tables(tables);\n"
    for name, values in new.items():
        numbers = ", ".join(map(repr, values.ravel().tolist()))
        body += f"CHECK(!m_set_table(tables, M_TABLE_{name.upper()}, (m_real[]){{{numbers}}}));\n"
    body += """
    CHECK(m_set_table(tables, M_TABLE_LINE, (m_real[6]){NAN}) == M_ERROR_ARGUMENT);
    CHECK(!SOLVE(&((m_batch){.count = 1, .t1 = 4, .tables = tables, .saved = saved}), NULL));
    SHOW(saved);
    """
    options = {"saveat": np.linspace(0.1, 4, 30), "save": ["total"]}
    c = run_main(tmp_path, model, "cpu", body, **options)
    same(c["saved"], kg.solve(model, (0, 4), params=new, target="cpu", **options)["total"])


def test_a_carried_step_saves_work_and_defaults_come_from_the_options(tmp_path):
    model = kg.Model({x: -a * (x - w)}, algebraic={w: w - sp.cos(t)}, params={a: None}, name="m")
    body = """
    const m_options options = M_DEFAULT_OPTIONS;
    CHECK(options.rtol == 1e-5 && options.max_steps == 777);
    m_real ends[2], y[2];
    int steps[2] = {0};
    for (int carry = 0; carry < 2; carry++) {
        m_cell cell;
        m_init_cell(&cell);
        cell.y[M_STATE_X] = cell.y[M_STATE_W] = 1;
        for (int n = 1; n <= 10; n++) {
            if (!carry) cell.h = 0;
            CHECK(m_advance_cell(&cell, n / 10.0, &options) == M_STATUS_SUCCESS);
            steps[carry] += cell.accepted + cell.rejected;
        }
        ends[carry] = cell.y[M_STATE_X];
    }
    CHECK(SOLVE(&((m_batch){.count = 1, .t1 = 1, .y = y}), NULL) == M_OK);
    SHOW(ends); SHOW(steps); SHOW(y);
    """
    c = run_main(
        tmp_path, model, "cpu", body, rtol=1e-5, max_steps=777, params={a: 1e3}, initial={x: 1, w: 0}
    )
    exact = (1e6 * np.cos(1) + 1e3 * np.sin(1)) / (1e6 + 1)
    same([*c["ends"], c["y"][0]], [exact] * 3, 1e-5)
    assert c["steps"][1] < 0.75 * c["steps"][0]


def test_what_has_no_default_must_be_given(tmp_path):
    model = kg.Model({x: -a * doses[1] * x}, params={a: None, doses: None}, name="m")
    body = """
    const m_real one[] = {1, 1};
    m_real y[1];
    m_batch batch = {.count = 1, .t1 = 1, .y = y};
    CHECK(SOLVE(&batch, NULL) == M_ERROR_ARGUMENT);
    batch.initial = one;
    CHECK(SOLVE(&batch, NULL) == M_ERROR_ARGUMENT);
    batch.params = one, batch.param_columns = 1;
    CHECK(SOLVE(&batch, NULL) == M_ERROR_LISTS);
    batch.lists[0] = (m_list){one, 1, 1};
    CHECK(SOLVE(&batch, NULL) == M_ERROR_LISTS);
    batch.lists[0].length = 2;
    CHECK(SOLVE(&batch, NULL) == M_OK);
    SHOW(y);
    """
    same(run_main(tmp_path, model, "cpu", body, method="rk4", dt=0.01)["y"], np.exp(-1), 1e-9)


def test_two_models_link_into_one_program(tmp_path):
    for name, rate, dtype in (("slow", 1, "float64"), ("fast", 3, "float32")):
        kg.generate(kg.Model({x: -rate * x}, initial={x: 1}, name=name), dtype=dtype).write(tmp_path)
    (tmp_path / "main.c").write_text("""
    #include <stdio.h>
    #include "fast.h"
    #include "slow.h"
    int main(void) {
        slow_real slow;
        fast_real fast;
        if (slow_solve(&(slow_batch){.count = 1, .t1 = 1, .y = &slow}, NULL)) return 1;
        if (fast_solve(&(fast_batch){.count = 1, .t1 = 1, .y = &fast}, NULL)) return 1;
        printf("y: %.9g %.9g", slow, fast);
    }""")
    same(shown(run_program(tmp_path, "cpu", "main.c", "slow.c", "fast.c"))["y"], np.exp([-1, -3]), 1e-4)


def test_the_metal_kernel_advances_cells_through_a_host_shim(tmp_path):
    kg.generate(DECAY, "metal").write(tmp_path)
    (tmp_path / "main.cpp").write_text("""
    #include "m.metal"
    extern "C" int printf(const char *, ...);
    int main() {
        float y[] = {1, 2, 0, 0}, h[2] = {}, rates[] = {0.5f, 3};
        int status[2] = {};
        const m_private_call call = {M_DEFAULT_OPTIONS, 0, 1, 2, 2, 1, 2, 1, 0, 0};
        for (uint item = 0; item < 32; item++) m_advance_kernel(call, y, status, h, y, y, rates, item);
        printf("x: %.9g %.9g", y[0], y[1]);
    }""")
    flags = ["-std=c++14", "-nostdinc", "-I", INCLUDE, "-Wno-unknown-attributes"]
    call(tmp_path, clang() or "clang++", *flags, "main.cpp", "-o", "program")
    same(shown(call(tmp_path, tmp_path / "program"))["x"], [np.exp(-0.5), 2 * np.exp(-3)], 1e-4)


def test_the_ipu_codelet_runs_through_a_host_shim(tmp_path):
    kg.generate(DECAY, "ipu").write(tmp_path)
    (tmp_path / "main.cpp").write_text("""
    #include <stdio.h>
    #include "m.cpp"
    int main() {
        float y[] = {1, 2, 0, 0}, h[2] = {}, rates[] = {0.5f, 3};
        int status[2] = {};
        m_vertex vertex;
        vertex.y.connect(y), vertex.h.connect(h), vertex.status.connect(status), vertex.params.connect(rates);
        for (int n = 0; n < 4; n++) {
            vertex.t0.value = n * 0.25f, vertex.t1.value = (n + 1) * 0.25f;
            if (!vertex.compute() || status[0] || status[1]) return 1;
        }
        printf("x: %.9g %.9g", (double)y[0], (double)y[1]);
        vertex.h.connect(y);
        return vertex.compute();
    }""")
    flags = ["-std=c++11", "-Wall", "-Wextra", "-Wdouble-promotion", "-Werror", "-I", HERE / "ipu"]
    call(tmp_path, "g++", *flags, "main.cpp", "-o", "program")
    same(shown(call(tmp_path, tmp_path / "program"))["x"], [np.exp(-0.5), 2 * np.exp(-3)], 1e-4)
