"""C and Python accept the same options, refuse the same, and give the same results."""

import math
import warnings

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose

import kerngen as kg
from tests.vendored import run_main

x, v, a = sp.symbols("x v a")
NAN, INF = math.nan, math.inf
SWINGING = kg.Model({x: v, v: -a * x - v / 2}, initial={x: 1, v: 0}, params={a: 9.0}, name="m")
DYING = kg.Model(reactions=[kg.Reaction("x -> v", k=a)], initial={x: 5000, v: 0}, params={a: 1.0}, name="m")
BAD = [-1e-9, -0.5, -2, NAN, INF, -INF]


def limits(dtype):
    """The least number, the least normal one, and the greatest."""
    info = np.finfo(dtype)
    return [float(info.smallest_subnormal), float(info.tiny), float(info.max)]


def each(**values):
    return [{name: value} for name, some in values.items() for value in some]


def tolerances(dtype):
    sizes = [0, *limits(dtype), limits(dtype)[2] / 1.8, 2**-20, 1, *BAD]
    return each(rtol=sizes, atol=sizes, each_atol=[(size, 2**-30) for size in [*sizes, -1]])


def steps(dtype):
    # In C, a max_dt of 0 stands for Python's None.
    sizes = [*limits(dtype), 2**-6, 100, *BAD]
    return each(first_dt=[0, *sizes], max_dt=sizes, max_steps=[-1, 0, 1, 5, 2**31 - 1])


def times(dtype):
    eps, greatest = float(np.finfo(dtype).eps), limits(dtype)[2]
    spans = [(1, 1), (1, 0), (0, INF), (-INF, 0), (NAN, 1), (0, NAN), (NAN, INF), (0, 2**-100)]
    spans += [(1024, 1024.5), (-greatest, greatest)]
    saves = [(0, 0.5, 1), (0.5, 0.5, 0.5), (0, 1, 0.5), (-(2**-10), 0, 1), (0, 0.5, NAN), (0, NAN, 1)]
    saves += [(0, 0.5, INF), (0.5, NAN, -1), (0, 0.5, 1 + 2 * eps), (0, 0.5, 1 + 8 * eps), (-2 * eps, 0.5, 1)]
    both = [((1, 0), (1, 0.5, 0)), ((1, 0), (0, 0.5, 1)), ((NAN, 0), (1, 0.5, 0)), ((1, 1), (1 + eps, 1, 1))]
    return each(span=spans, saveat=saves) + [{"span": span, "saveat": at} for span, at in both]


def fixed_steps(dtype):
    tiny = [{"dt": dt, "span": (0, limits(dtype)[1])} for dt in limits(dtype)[:2]]
    return each(dt=[0, *limits(dtype), 2**-40, 2**-4, 0.375, 3, *BAD], max_steps=[0, 1, 7, 8]) + tiny


def leaps(dtype):
    return each(rtol=[0, 0.125, 0.5, 0.625], samples=[0, 1, 2**31 + 1], seed=[0, 2**64 - 1], max_dt=[2**-6])


BUILDS = {
    "adaptive": (SWINGING, {"method": "tsit5", "max_steps": 3000}, [tolerances, steps, times]),
    "stiff": (SWINGING, {"method": "rosenbrock23", "max_steps": 3000}, [tolerances]),
    "fixed": (SWINGING, {"method": "rk4", "dt": 0.125}, [fixed_steps, times]),
    "leaps": (DYING, {"method": "tau_leap", "seed": 1}, [leaps]),
}


def in_c(value):
    if isinstance(value, tuple):
        return f"(m_real[]){{{', '.join(map(in_c, value))}}}"
    if isinstance(value, int):
        return f"{value}{'u' * (value >= 2**31)}"
    return {"nan": "NAN", "inf": "INFINITY", "-inf": "-INFINITY"}.get(repr(value), repr(value))


def statements(k, case):
    """They show what `_solve` makes of the case, and `_advance` too."""
    settings = dict(case)
    (t0, t1), atol, saveat = (settings.pop(name, usual) for name, usual in OWN.items())
    atol = "NULL" if atol is None else in_c(atol)
    return f"""{{
    m_options options = M_DEFAULT_OPTIONS;
    {" ".join(f"options.{name} = {in_c(value)};" for name, value in settings.items())}
    m_real saved[6] = {{0}}, y[] = {{1, 0}};
    int counts[3] = {{0}}, moved[2] = {{0}};
    const m_batch batch = {{
        .count = 1, .t0 = {in_c(t0)}, .t1 = {in_c(t1)}, .atol = {atol}, .saved = saved, .status = counts + 1,
        .accepted = counts + 2, .saveat = {{{"0" if saveat is None else f"{in_c(saveat)}, 3, 1"}}}}};
    counts[0] = m_solve(&batch, &options);
    moved[0] = m_advance(&(m_cells){{.count = 1, .y = y, .status = moved + 1, .atol = {atol}}}, 0, 1, &options);
    show_as("saved{k}", saved); show_as("counts{k}", counts); show_as("y{k}", y); show_as("moved{k}", moved);
    }}"""


OWN = {"span": (0, 1), "each_atol": None, "saveat": None}


def in_python(model, case, options):
    """None if it is refused."""
    settings, dtype = dict(case), options["dtype"]
    span, atol, saveat = (settings.pop(name, usual) for name, usual in OWN.items())
    settings |= {} if atol is None else {"atol": dict(zip("xv", atol, strict=True))}
    settings |= {} if saveat is None else {"saveat": np.array(saveat, dtype)}
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        try:
            return kg.solve(model, span, target="cpu", on_failure="ignore", **options | settings)
        except kg.InputError:
            return None


@pytest.mark.parametrize(
    ("build", "dtype"),
    [
        ("adaptive", "float64"),
        ("adaptive", "float32"),
        ("stiff", "float64"),
        ("fixed", "float32"),
        ("leaps", "float64"),
    ],
)
def test_edge_values(build, dtype, tmp_path):
    model, options, tables = BUILDS[build]
    options = options | {"dtype": dtype, "saveat": 3}
    cases = [case for table in tables for case in table(dtype)]
    c = run_main(tmp_path, model, "cpu", "\n".join(map(statements, range(len(cases)), cases)), **options)
    differences = []
    for k, case in enumerate(cases):
        sol, (code, *counts), (moved, status) = (
            in_python(model, case, options),
            c[f"counts{k}"],
            c[f"moved{k}"],
        )
        expected = None if sol is None else [sol.status.item(), sol.stats["accepted"].item()]
        if (None if code < 0 else counts) != expected:
            differences.append((case, code, counts, expected))
        elif sol is not None:
            assert_allclose(c[f"saved{k}"], sol.y.T.ravel(), rtol=1e-12, err_msg=str(case))
        if model is SWINGING and not case.keys() & {"span", "saveat"}:
            refused = moved < 0 or status == kg.Status.BAD_SCHEDULE
            if (None if refused else status) != (expected and expected[0]):
                differences.append((case, "_advance", moved, status, expected))
            elif sol is not None:
                assert_allclose(c[f"y{k}"], [sol.final["x"], sol.final["v"]], rtol=1e-12, err_msg=str(case))
    assert differences == []


@pytest.mark.parametrize("target", ["simd", "opencl", "cuda"])
def test_a_device_treats_each_states_atol_as_python_does(target, tmp_path):
    body = """
    const m_real huge[] = {1e308, 1e-9}, negative[] = {-1, 1e-9};
    m_real solved[2], y[] = {1, 0};
    int status[1] = {0};
    CHECK(SOLVE(&((m_batch){.count = 1, .t1 = 1, .atol = huge, .y = solved}), NULL) == M_OK);
    m_cells cells = {.count = 1, .y = SEND(y), .status = SEND(status), .atol = SEND(huge)};
    CHECK(ADVANCE(&cells, 0, 1, NULL) == M_OK);
    cells.atol = SEND(negative);
    CHECK(ADVANCE(&cells, 1, 2, NULL) == M_OK);
    FETCH(y, cells.y); FETCH(status, cells.status);
    SHOW(solved); SHOW(y); SHOW(status);
    """
    c = run_main(tmp_path, SWINGING, target, body)
    sol = kg.solve(SWINGING, (0, 1), target="cpu", method="tsit5", saveat=3, atol={x: 1e308})
    assert_allclose([c["solved"], c["y"]], [sol.y[-1]] * 2, rtol=1e-12)
    assert c["status"] == kg.Status.BAD_SCHEDULE


def test_floats_of_a_callers_own_may_make_a_short_span(tmp_path):
    """Python refuses one, since its doubles would be rounded. The first release's C took it."""
    model = kg.Model({"x": "-1024 * x"}, initial={"x": 1}, name="m")
    body = """
    m_real y[1];
    CHECK(SOLVE(&((m_batch){.count = 1, .t0 = 1024, .t1 = 1024 + 1 / 1024.f, .y = y}), NULL) == M_OK);
    m_cell cell;
    m_init_cell(&cell);
    cell.y[0] = 1;
    CHECK(m_advance_cell(&cell, 1 / 1024.f, NULL) == M_STATUS_SUCCESS);
    SHOW(y); SHOW(cell.y);
    """
    c = run_main(tmp_path, model, "cpu", body, dtype="float32")
    assert [*c["y"], *c["cell.y"]] == pytest.approx([np.exp(-1)] * 2, rel=1e-3)
