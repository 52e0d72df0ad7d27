"""C programs that were written against the first release keep working."""

import re

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose

import kerngen as kg
from tests.doubles.host_compiler import INCLUDE, clang
from tests.vendored import HERE, SYCL, call, run_main, shown

t, x, v, a, b, when, last = sp.symbols("t x v a b when last")
SUCCESS, TERMINATED, BAD_SCHEDULE = kg.Status.SUCCESS, kg.Status.TERMINATED, kg.Status.BAD_SCHEDULE
STAIRS = sp.Piecewise(*((j, t < j + 1) for j in range(40)), (0, True))
# x sums the times of the doses. Their period a becomes b, and the second alarm ends the trajectory.
DOSED = kg.Model(
    {x: 0, v: STAIRS},
    initial={x: 0, v: 0},
    params={a: 24, b: 36, when: 100, last: 1000},
    events=[
        kg.Event(at=when, set={a: b}),
        kg.Event(at=0, every=a, set={x: x + t}),
        kg.Event(at=last, every=5, terminal=2),
    ],
    name="m",
)
BEFORE = 24 + 48 + 72 + 96
# b, when, last, the length of a call, whether h is carried; then x, the status and t_end of a run to 200.
WITHOUT_MEMORY = [
    ((36, 100, 1000, 200, 1), (BEFORE + 120 + 156 + 192, SUCCESS, 200)),
    ((36, 100, 1000, 200, 0), (BEFORE + 120 + 156 + 192, SUCCESS, 200)),
    ((36, 100, 130, 200, 0), (BEFORE + 120, TERMINATED, 135)),
    # The parameters alone still tell the times.
    ((36, 900, 1000, 10, 1), (sum(range(0, 200, 24)), SUCCESS, 200)),
    ((24, 100, 1000, 10, 0), (sum(range(0, 200, 24)), SUCCESS, 200)),
    ((12, 96, 1000, 10, 1), (BEFORE + sum(range(108, 200, 12)), SUCCESS, 200)),
    ((12, 100, 1000, 40, 0), (BEFORE + sum(range(120, 200, 12)), SUCCESS, 200)),
    # No call follows the one with the change.
    ((36, 110, 1000, 100, 1), (BEFORE + 120 + 156 + 192, SUCCESS, 200)),
    # The next call would dose at 108, or not know which alarm it hears.
    ((36, 95, 1000, 10, 1), (BEFORE, BAD_SCHEDULE, 100)),
    ((36, 95, 1000, 10, 0), (BEFORE, BAD_SCHEDULE, 100)),
    ((36, 95, 1000, 100, 1), (BEFORE, BAD_SCHEDULE, 100)),
    ((12, 100, 1000, 10, 1), (BEFORE, BAD_SCHEDULE, 100)),
    ((24, 100, 98, 10, 1), (BEFORE, BAD_SCHEDULE, 98)),
]


def members(header, struct):
    body = re.search(rf"^typedef struct {{\n((?: .*\n|\n)*)}} m_{struct};", header, re.MULTILINE)[1]
    return re.findall(r"(\w+)(?:\[\w+\])*[,;]", re.sub(r"/\*.*?\*/", "", body))


def test_members_keep_their_places():
    header = kg.generate(DOSED).files["m.h"]
    cells = "count state_stride cell_stride y status h t_end atol params param_columns memory"
    assert members(header, "cells") == cells.split()
    assert members(header, "cell")[:7] == ["y", "t", "h", "params", "atol", "accepted", "rejected"]
    assert "tables" not in members(header, "batch")


@pytest.mark.parametrize("target", ["cpu", "opencl", *SYCL])
def test_advance_without_memory_or_tables_is_right_or_refuses(target, tmp_path):
    rows = ", ".join("{{{}, {}, {}, {}, {}}}".format(*given) for given, _ in WITHOUT_MEMORY)
    body = f"const m_real rows[][5] = {{{rows}}};\nm_real ends[{4 * len(WITHOUT_MEMORY)}];"
    body += """
    m_options options = M_DEFAULT_OPTIONS;
    options.origin = 0;
    for (size_t k = 0; k < sizeof rows / sizeof *rows; k++) {
        const m_real *row = rows[k];
        m_real y[2] = {0}, h[1] = {0}, t_end[1] = {0}, params[] = {24, row[0], row[1], row[2]};
        int status[1] = {0};
        m_cells cells = {
            .count = 1, .y = SEND(y), .status = SEND(status), .t_end = SEND(t_end),
            .params = SEND(params), .param_columns = 1};
        if (row[4]) cells.h = SEND(h);
        for (m_real t = 0; t < 200; t += row[3]) CHECK(ADVANCE(&cells, t, t + row[3], &options) == M_OK);
        FETCH(y, cells.y); FETCH(status, cells.status); FETCH(t_end, cells.t_end);
        memcpy(ends + 4 * k, (m_real[]){y[0], status[0], t_end[0], y[1]}, 4 * sizeof *ends);
    }
    SHOW(ends);
    """
    ends = run_main(tmp_path, DOSED, target, body)["ends"].reshape(-1, 4)
    assert_allclose(ends, [(*end, sum(range(40))) for _, end in WITHOUT_MEMORY], rtol=1e-12)


def test_the_ipu_has_a_vertex_without_memory_and_one_with(tmp_path):
    kg.generate(DOSED, "ipu").write(tmp_path)
    (tmp_path / "main.cpp").write_text("""
    #include <stdio.h>
    #include "m.cpp"
    template <class Vertex> void run(Vertex &vertex, float span) {
        float y[2] = {}, params[] = {24, 36, 100, 1000};
        int status[1] = {};
        vertex.y.connect(y), vertex.status.connect(status), vertex.params.connect(params);
        vertex.origin.value = 0;
        for (float t = 0; t < 200; t += span) vertex.t0.value = t, vertex.t1.value = t + span, vertex.compute();
        printf(" %g %d", (double)y[0], status[0]);
    }
    int main() {
        float memory[M_MEMORY] = {};
        m_vertex plain;
        m_memory_vertex remembering;
        remembering.memory.connect(memory);
        printf("ends:");
        run(plain, 200), run(remembering, 10);
    }""")
    flags = ["-std=c++11", "-Wall", "-Wextra", "-Wdouble-promotion", "-Werror", "-I", HERE / "ipu"]
    call(tmp_path, "g++", *flags, "main.cpp", "-o", "program")
    assert shown(call(tmp_path, tmp_path / "program"))["ends"].tolist() == [BEFORE + 468, SUCCESS] * 2


def test_a_metal_cell_needs_no_tables_and_keeps_its_own_memory(tmp_path):
    kg.generate(DOSED, "metal").write(tmp_path)
    (tmp_path / "main.cpp").write_text("""
    #include "m.metal"
    extern "C" int printf(const char *, ...);
    int main() {
        m_options options = M_DEFAULT_OPTIONS;
        options.origin = 0;
        m_cell cell;
        m_init_cell(&cell);
        cell.y[0] = cell.y[1] = 0;
        for (int n = 1; n <= 20; n++) if (m_advance_cell(&cell, 10 * n, &options)) return 1;
        printf("y: %.9g %.9g", cell.y[0], cell.y[1]);
    }""")
    flags = ["-std=c++14", "-nostdinc", "-I", INCLUDE, "-Wno-unknown-attributes"]
    call(tmp_path, clang() or "clang++", *flags, "main.cpp", "-o", "program")
    assert_allclose(shown(call(tmp_path, tmp_path / "program"))["y"], [BEFORE + 468, 780], rtol=1e-5)


def test_an_atol_of_minus_one_is_the_one_that_was_built_in(tmp_path):
    model = kg.Model({x: -x}, initial={x: 1}, name="m")
    body = """
    m_options options = M_DEFAULT_OPTIONS;
    const m_real atols[] = {1e-4, -1, 0};
    int solved[3], advanced[3];
    for (int k = 0; k < 3; k++) {
        options.atol = atols[k];
        CHECK(SOLVE(&((m_batch){.count = 1, .t1 = 30, .accepted = solved + k}), &options) == M_OK);
        m_cell cell;
        m_init_cell(&cell);
        cell.y[0] = 1;
        CHECK(m_advance_cell(&cell, 30, &options) == M_STATUS_SUCCESS);
        advanced[k] = cell.accepted;
    }
    options.atol = -2;
    CHECK(SOLVE(&((m_batch){.count = 1, .t1 = 1}), &options) == M_ERROR_OPTIONS);
    CHECK(M_STATUS_CHATTERING == 8 && !strcmp(m_status_name(M_STATUS_CHATTERING), "CHATTERING"));
    SHOW(solved); SHOW(advanced);
    """
    for given, built_in, relative in run_main(tmp_path, model, "cpu", body, atol=1e-4).values():
        assert given == built_in < relative


@pytest.mark.parametrize("level", ["-O1", "-O2"])
def test_choosing_fma_at_run_time_does_not_double_the_stack(level, tmp_path):
    i, u = sp.Idx("i", 500), sp.IndexedBase("u")
    kg.generate(kg.Model({u[i]: -(u[i] ** 2)}, initial={u[i]: 1}, name="m")).write(tmp_path)
    call(tmp_path, "gcc", "-std=c99", level, "-fstack-usage", "-S", "m.c")
    frames = re.findall(r"(m_\w+)\S*\t(\d+)", (tmp_path / "m.su").read_text())
    large = {name for name, size in frames if int(size) > 8 * 500}
    # Neither entry has a frame of its own above that of the form which it calls.
    assert large and not any({name, f"{name}_fused"} <= large for name in ("m_advance_cell", "m_kernel"))


def split_runs(folder, model, t1, starts, calls, **options):
    """From each start: x from `_solve`, and x with its gradients from `_advance` in each number of `calls`."""
    directions = len(options.get("sensitivities", ()))
    body = f"""
    const m_real starts[] = {{{", ".join(map(repr, starts))}}}, t1 = {t1};
    const int calls[] = {{{", ".join(map(str, calls))}}};
    enum {{ COUNT = {len(starts)}, RUNS = {len(calls)}, LAYERS = {1 + directions} }};
    m_real whole[COUNT], split[RUNS * LAYERS * COUNT] = {{0}};
    CHECK(SOLVE(&((m_batch){{.count = COUNT, .t1 = t1, .initial = starts, .y = whole}}), NULL) == M_OK);
    for (int k = 0; k < RUNS; k++) {{
        m_real h[COUNT] = {{0}}, *y = memcpy(split + k * LAYERS * COUNT, starts, sizeof starts);
        int status[COUNT] = {{0}};
        const m_cells cells = {{
            .count = COUNT, .y = y, .h = h, .status = status{", .gradients = y + COUNT" * bool(directions)}}};
        for (int n = 0; n < calls[k]; n++) {{
            CHECK(ADVANCE(&cells, t1 * n / calls[k], t1 * (n + 1) / calls[k], NULL) == M_OK);
        }}
        for (int i = 0; i < COUNT; i++) CHECK(status[i] == M_STATUS_SUCCESS);
    }}
    SHOW(whole); SHOW(split);
    """
    c = run_main(folder, model, "cpu", body, rtol=1e-10, atol=1e-12, **options)
    return c["whole"], c["split"].reshape(len(calls), 1 + directions, len(starts))


# The switch falls inside a call, or within a few roundings of a seam on either side.
STARTS = np.array([0.03, *(k * 2.0**-55 for k in range(-12, 13))])
CALLS = [1, 2, 3, 4, 10, 20, 100]


@pytest.mark.parametrize(
    ("slope", "expected"),
    [
        # From 0.5 on, where it arrives at the time s. The rows are x at t = 1, and its gradients by a and b.
        (sp.Piecewise((a, x < b), (3, True)), lambda s: [0.5 + 3 * (1 - s), 3 * s, -2 + 0 * s]),
        (sp.Piecewise((a, x < b), (-2, True)), lambda s: [0.5 + 0 * s, 0 * s, 1 + 0 * s]),
        (
            a + sp.Max(0, sp.Min(x - b, 9)),
            lambda s: [np.exp(1 - s) - 0.5, (1 + s) * np.exp(1 - s) - 1, 1 - np.exp(1 - s)],
        ),
    ],
    ids=["jump", "slide", "kink"],
)
def test_gradients_are_carried_through_switches_of_states(slope, expected, tmp_path):
    model = kg.Model({x: slope}, params={a: 1.0, b: 0.5}, name="m")
    _, split = split_runs(tmp_path, model, 1, STARTS.tolist(), CALLS, sensitivities=["a", "b"])
    assert_allclose(split, [expected(0.5 - STARTS)] * len(CALLS), atol=1e-7)


@pytest.mark.parametrize(
    ("slope", "start", "t1", "expected"),
    [
        (sp.exp(-(((t - 63.7) / 0.01) ** 2)), 0, 100, 0.01 * np.sqrt(np.pi)),
        (sp.Piecewise((-1, x > 0.5), (2, True)), 1, 3, 0.5),
        (-x / (1e-5 + x), 1, 3, 0),
    ],
    ids=["pulse", "relay", "saturated"],
)
def test_hard_equations_in_one_call_or_many(slope, start, t1, expected, tmp_path):
    whole, split = split_runs(tmp_path, kg.Model({x: slope}, name="m"), t1, [start], CALLS)
    assert_allclose([*whole, *split.ravel()], expected, atol=1e-9)
