"""The vector kernel gives what plain C gives, cell for cell, whoever a cell's neighbours are."""

import platform

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose, assert_array_equal

import kerngen as kg
from tests.kernels import KERNELS
from tests.vendored import run_main
from tests.vendoring.test_schedules import declared

t, x, v, a, b = sp.symbols("t x v a b")
COUNT = 53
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
    static m_real y[M_STATES * N], start[M_STATES * N], params[(M_PARAMS + 1) * N], t_end[N], saved[M_SAVED * 4 * N];
    static int status[N], accepted[N];
    m_options options = M_DEFAULT_OPTIONS;
    m_batch batch = {.count = N, .y = start, .status = status};
    SOLVE(&batch, NULL);
    for (int i = 0; i < M_STATES * N; i++) start[i] = WHOLE ? start[i] + (m_real)(i % 7) : start[i] * scales[i % N];
    start[3] = NAN;
    batch = (m_batch){.count = N, .t1 = 0.5, .initial = start, .y = y, .status = status, .accepted = accepted, .saved = saved};
    """.replace("WHOLE", str(int(bool(model.reactions))))
    if "param_columns" in header:
        body += """
        m_default_params(params, N);
        for (int i = 0; i < M_PARAMS * N; i++) params[i] *= scales[(i * 7) % N];
        batch.params = params, batch.param_columns = N;
        """
    results = ["y", "status", "accepted", "saved"]
    for member, rows in {"summaries": "M_SUMMARIES", "loss_gradients": "M_DIRECTIONS", "fired": "M_EVENTS"}.items():
        if f"*{member};" in header:
            body += f"static {'int' if member == 'fired' else 'm_real'} {member}[{rows} * N]; batch.{member} = {member};\n"
            results.append(member)
    body += "CHECK(SOLVE(&batch, NULL) == M_SOME_FAILED);\n" + "".join(f"SHOW({name});" for name in results)
    if "m_advance(" not in header:
        return body

    body += """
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
    body += "for (int n = 0; n < 5; n++) CHECK(ADVANCE(&cells, (m_real)(n * 0.1), (m_real)((n + 1) * 0.1), &options) == M_OK);\n"
    return body + "".join(f'show_as("cells.{name}", {name});' for name in results)


def both(name, folder, flags=(), **more):
    model, options = CASES[name]()
    model, options = model.extend(name="m"), options | more
    body = program(model, kg.generate(model, **options).files["m.h"])
    plain = run_main(folder / "plain", model, "cpu", body, **options)
    return plain, run_main(folder / "simd", model, "simd", body, flags, **options)


@pytest.mark.parametrize("name", CASES)
def test_every_feature_gives_the_results_of_plain_c(name, tmp_path):
    plain, vectors = both(name, tmp_path)
    assert np.mean(plain["status"] <= kg.Status.TERMINATED) > 0.8
    for label, expected in plain.items():
        if name not in INEXACT:
            assert_array_equal(vectors[label], expected, label)
        elif label not in ("accepted", "cells.h"):
            assert_allclose(vectors[label], expected, rtol=1e-4, atol=1e-6, err_msg=label)
