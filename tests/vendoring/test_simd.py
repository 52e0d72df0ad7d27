"""The vector kernel gives what plain C gives, cell for cell, whoever a cell's neighbours are."""

import platform

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose, assert_array_equal

import kerngen as kg
from tests import problems
from tests.doubles.host_compiler import clang
from tests.kernels import KERNELS
from tests.support import require
from tests.vendored import HERE, SANITIZED, VECTORS, call, run_main, shown
from tests.vendoring.test_schedules import declared

t, x, v, a, b = sp.symbols("t x v a b")
COUNT = 53
X86 = platform.machine() == "x86_64"
LORENZ = problems.model("lorenz").extend(name="m")
MOVING = {
    # Counted firings, a period that an event changes, and a crossing.
    "memory": lambda: (
        kg.Model(
            {x: v, v: -a * x},
            initial={x: 1, v: 0},
            params={a: 90.0, b: 0.07},
            events=[
                kg.Event(when=x < 0, set={b: b * 1.3}),
                kg.Event(at=0, every=b, set={v: v + t}, terminal=6),
            ],
        ),
        {},
    ),
    # Tangents that jump at a switch, and slide along another.
    "switches": lambda: (
        kg.Model(
            {x: sp.Piecewise((-a, x > 0.7), (-1, True)), v: -3 * sp.sign(v) + x},
            initial={x: 1, v: 0.5},
            params={a: 2.0},
        ),
        {"sensitivities": [a]},
    ),
}
CASES = {name: make for name, make in KERNELS.items() if name != "curvature"} | MOVING
# Their math functions come from another library, or their carried step is noted at other moments.
INEXACT = {"fixed-functions", "hazards", "loops", "delays", "gillespie", "tau-leap", "bdf-events"}


def program(model, header):
    """Solves a batch, then advances it in five calls. Cell 3 is NaN, and cells 5 to 39 by sevens are not to move."""
    scales = np.random.default_rng(0).uniform(0.7, 1.3, COUNT)
    body = declared(scales=scales) + f"enum {{ N = {COUNT} }};\n"
    body += """
    static m_real y[M_STATES * N], start[M_STATES * N], params[(M_PARAMS + 1) * N], saved[M_SAVED * 4 * N];
    static int status[N], accepted[N];
    m_batch batch = {.count = N, .y = start, .status = status};
    SOLVE(&batch, NULL);
    for (int i = 0; i < M_STATES * N; i++) start[i] = WHOLE ? start[i] + (m_real)(i % 7) : start[i] * scales[i % N];
    start[3] = NAN;
    batch.t1 = 0.5, batch.initial = start, batch.y = y, batch.accepted = accepted, batch.saved = saved;
    """.replace("WHOLE", str(int(bool(model.reactions))))
    if "param_columns" in header:
        body += """
        m_default_params(params, N);
        for (int i = 0; i < M_PARAMS * N; i++) params[i] *= scales[(i * 7) % N];
        batch.params = params, batch.param_columns = N;
        """
    results = ["y", "status", "accepted", "saved"]
    for member, rows in {
        "summaries": "M_SUMMARIES",
        "loss_gradients": "M_DIRECTIONS",
        "fired": "M_EVENTS",
    }.items():
        if f"*{member};" in header:
            kind = "int" if member == "fired" else "m_real"
            body += f"static {kind} {member}[{rows} * N]; batch.{member} = {member};\n"
            results.append(member)
    body += "CHECK(SOLVE(&batch, NULL) == M_SOME_FAILED);\n" + "".join(f"SHOW({name});" for name in results)
    if "m_advance(" not in header:
        return body

    body += """
    static m_real t_end[N];
    m_options options = M_DEFAULT_OPTIONS;
    for (int i = 0; i < N; i++) status[i] = i < 40 && i % 7 == 5 ? M_STATUS_MAX_STEPS : 0;
    for (int i = 0; i < M_STATES * N; i++) y[i % N * M_STATES + i / N] = start[i];
    m_cells cells = {.count = N, .state_stride = 1, .cell_stride = M_STATES, .y = y, .status = status, .t_end = t_end};
    """
    results = ["y", "status", "t_end", "params"]
    for member, rows in {"h": "1", "gradients": "M_DIRECTIONS * M_STATES", "memory": "M_MEMORY"}.items():
        if f"*{member};" in header:
            body += f"static m_real {member}[{rows} * N]; cells.{member} = {member};\n"
            results.append(member)
    body += "cells.params = params, cells.param_columns = N;\n" * ("param_columns" in header)
    body += "options.origin = 0;\n" * (" origin;" in header)
    if "m_pack_tables" in header:
        body += "static m_real tables[M_PACKED_SIZE]; m_pack_tables(tables); cells.tables = tables;\n"
    if "M_LIST_TIMES" in header:
        body += declared(times=np.outer([0.3, 0.05], scales), doses=[0.1, 0.2])
        body += "cells.lists[M_LIST_TIMES].values = times, cells.lists[M_LIST_TIMES].columns = N;\n"
        body += "cells.lists[M_LIST_DOSES].values = doses, cells.lists[M_LIST_DOSES].columns = 1;\n"
        body += "cells.lists[0].length = cells.lists[1].length = 2;\n"
    if "M_MATRIX_A" in header:
        body += declared(entries=np.linspace(0, 0.1, 144 * COUNT))
        for name, columns in (("A", 1), ("L", "N")):
            body += f"cells.lists[M_LIST_{name}].values = entries, cells.lists[M_LIST_{name}].columns = {columns};\n"
            body += f"cells.lists[M_LIST_{name}].length = M_MATRIX_{name}_LENGTH;\n"
    body += "for (int n = 0; n < 5; n++) CHECK(ADVANCE(&cells, n * 0.1, (n + 1) * 0.1, &options) == M_OK);\n"
    return body + "".join(f'show_as("cells.{name}", {name});' for name in results)


def both(name, folder, **more):
    model, options = CASES[name]()
    model, options = model.extend(name="m"), options | more
    body = program(model, kg.generate(model, **options).files["m.h"])
    return [run_main(folder / target, model, target, body, **options) for target in ("cpu", "simd")]


def rebuilt(folder, compiler, *flags, **environment):
    """What the program that run_main left in `folder` shows when it is built in this way."""
    source = "m.cpp" if (folder / "m.cpp").exists() else "m.c"
    common = [
        flag for flag in VECTORS if not flag.startswith(("-march", "-std" if source == "m.c" else "-march"))
    ]
    call(folder, compiler, *common, *(flag for flag in flags if not flag.startswith("-Wl")), "-c", source)
    linking = [flag for flag in flags if flag.startswith(("-fopenmp", "-fsanitize", "-Wl"))]
    call(folder, "cc", "-I", HERE, "-I.", *linking, "main.c", "m.o", "-o", "program", "-lm")
    return shown(call(folder, folder / "program", **environment))


def assert_same(found, expected):
    for label in expected:
        assert_array_equal(found[label], expected[label], label)


@pytest.mark.parametrize("name", CASES)
def test_every_feature_gives_the_results_of_plain_c(name, tmp_path):
    plain, vectors = both(name, tmp_path)
    assert np.mean(plain["status"] <= kg.Status.TERMINATED) > 0.8
    for label, expected in plain.items():
        if name not in INEXACT:
            assert_array_equal(vectors[label], expected, label)
        elif label not in ("accepted", "cells.h"):
            assert_allclose(vectors[label], expected, rtol=1e-4, atol=1e-6, err_msg=label)


@pytest.mark.parametrize(("name", "dtype"), [("noise", "float32"), ("delays", "float64")])
def test_gcc_and_threads_change_no_bit(name, dtype, tmp_path):
    plain, vectors = both(name, tmp_path, dtype=dtype)
    threaded = rebuilt(tmp_path / "simd", "g++", "-march=native", "-fopenmp", OMP_NUM_THREADS="3")
    assert_same(threaded, vectors if name in INEXACT else plain)


def test_a_batch_gives_pythons_bits_and_one_cell_gives_the_batchs(tmp_path):
    rho = np.linspace(0, 28, COUNT)
    body = declared(rho=rho) + f"enum {{ N = {COUNT} }};"
    body += """
    m_real params[M_PARAMS][N], y[M_STATES * N];
    m_default_params(params[0], N);
    memcpy(params[M_PARAM_RHO], rho, sizeof rho);
    CHECK(SOLVE(&((m_batch){.count = N, .t1 = 3, .params = params[0], .param_columns = N, .y = y}), NULL) == M_OK);
    m_options options = M_DEFAULT_OPTIONS;
    m_cell cell;
    m_init_cell(&cell);
    CHECK(m_advance_cell(&cell, 3, &options) == M_STATUS_NOT_FINITE);
    cell.y[0] = 1, cell.y[1] = cell.y[2] = 0, cell.params[M_PARAM_RHO] = 28;
    options.max_steps = 0;
    CHECK(m_advance_cell(&cell, 3, &options) == M_STATUS_BAD_SCHEDULE && cell.t == 0);
    CHECK(m_advance_cell(&cell, 3, NULL) == M_STATUS_SUCCESS && cell.t == 3 && cell.h > 0);
    SHOW(y); SHOW(cell.y);
    """
    c = run_main(tmp_path, LORENZ, "simd", body)
    sol = kg.solve(LORENZ, (0, 3), params={"rho": rho}, method="tsit5", target="cpu")
    assert_array_equal(c["y"], sol.y.T.ravel())
    assert_array_equal(c["cell.y"], sol.y[-1])
    assert_same(rebuilt(tmp_path, "g++", "-march=native", "-O0", *SANITIZED), c)


@pytest.mark.skipif(not X86, reason="Other processors always have FMA.")
@pytest.mark.parametrize("target", ["cpu", "simd"])
def test_a_build_for_any_processor_uses_fma_where_there_is_one(target, tmp_path):
    body = """
    m_real y[M_STATES], cells[M_STATES] = {1};
    int status = 0;
    CHECK(SOLVE(&((m_batch){.count = 1, .t1 = 3, .y = y}), NULL) == M_OK);
    CHECK(ADVANCE(&((m_cells){.count = 1, .y = cells, .status = &status}), 0, 3, NULL) == M_OK);
    SHOW(y); SHOW(cells);
    """
    expected = run_main(tmp_path, LORENZ, target, body)
    trap = "-Wl,--defsym=fma=0"  # Any call of the library's fma ends the program.
    for compiler in ("gcc", require(bool(clang()), "clang++") and clang().replace("++", "")):
        assert_same(rebuilt(tmp_path, compiler, "-O2", trap), expected)
    assert_same(rebuilt(tmp_path, "gcc", "-O2", "-D__builtin_cpu_supports(feature)=0"), expected)
    with pytest.raises(AssertionError):
        rebuilt(tmp_path, "gcc", "-O2", "-D__builtin_cpu_supports(feature)=0", trap)


@pytest.mark.parametrize("machine", ["-march=x86-64-v4", "-march=x86-64-v3", "--target=aarch64-linux-gnu"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_each_instruction_set_compiles(machine, dtype, tmp_path):
    require(X86, "an x86 machine")
    model, options = KERNELS["noise"]()
    kg.generate(
        model.extend(observables={"power": abs(x) ** b}, name="m"), simd=True, dtype=dtype, **options
    ).write(tmp_path)
    flags = [flag for flag in VECTORS if flag != "-march=native"]
    headers = ["-isystem", "/usr/include/x86_64-linux-gnu", "-D__x86_64__", "-D__LP64__"] * (
        "aarch64" in machine
    )
    call(
        tmp_path,
        require(bool(clang()), "clang++") and clang(),
        *flags,
        machine,
        *headers,
        "-O0",
        "-S",
        "m.cpp",
    )
    register = {"4": "%zmm", "3": "%ymm", "u": ".2d" if dtype == "float64" else ".4s"}[machine[-1]]
    assert register in (tmp_path / "m.s").read_text()


def test_what_cannot_be_vectors_is_refused(tmp_path):
    with pytest.raises(kg.InputError, match="simd is for the cpu target, not for cuda"):
        kg.generate(LORENZ, "cuda", simd=True)
    with pytest.raises(kg.InputError, match="simd is for models"):
        kg.generate(kg.elementwise([x], x**2), simd=True)


@pytest.mark.parametrize(("source", "flag"), [("m.c", "-Ofast"), ("m.cpp", "-ffinite-math-only")])
def test_fast_math_does_not_compile(source, flag, tmp_path):
    kg.generate(LORENZ, simd=source == "m.cpp").write(tmp_path)
    with pytest.raises(AssertionError, match="-fno-fast-math"):
        call(tmp_path, "gcc", flag, "-E", source)
