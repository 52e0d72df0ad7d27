"""The loss and its gradient from C, in both modes, against closed forms."""

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose, assert_array_equal

import kerngen as kg
from tests.doubles.host_compiler import clang
from tests.support import require
from tests.targets.test_toolchains import metal_faults
from tests.vendored import HERE, STRICT, SYCL, call, run_main
from tests.vendoring.test_build import build, printed

t, y, v, k, tau, D, g, e, seen = sp.symbols("t y v k tau D g e seen")
DECAY = kg.Model({y: -k * y}, initial={y: 2}, params={k: 0.5}, name="m")
TIMES, SEEN = np.array([0, 1, 1, 2, 2]), [1.5, 1, 1.5, 0.5, 1]
FIT = {"loss": (y - seen) ** 2 / 2, "saveat": TIMES, "sensitivities": [k, y]}
KNOWN = [0.251567275555, 0.131529884434, 0.444713086593]  # The loss, and its derivatives by k and y.
MODES = ["forward", "reverse"]
FEW_WORKERS = ["-DM_WORKERS=3"]


def decay_fit(rates, observed, times=TIMES):
    """The loss of FIT and its derivatives, for a column of `observed` and a rate each."""
    path = 2 * np.exp(-np.outer(times, rates))
    factors = (path - observed) / 2, -times[:, None] * path, path / 2
    return np.array([np.nansum((path - observed) * factor, axis=0) for factor in factors])


@pytest.mark.parametrize(
    ("target", "mode", "dtype"),
    [
        ("cpu", "forward", "float32"),
        ("cpu", "reverse", "float64"),
        ("opencl", "forward", "float64"),
        ("opencl", "reverse", "float32"),
        ("cuda", "reverse", "float64"),
        *((target, *kind) for target in SYCL for kind in [("forward", "float64"), ("reverse", "float32")]),
    ],
)
def test_each_trajectory_has_its_own_data_and_failure(target, mode, dtype, tmp_path):
    body = """
    enum { COUNT = 70 };
    m_real alone[3], rates[COUNT], seen[5][COUNT], loss[COUNT], by[M_DIRECTIONS * COUNT];
    CHECK(SOLVE(&((m_batch){.count = 1, .t1 = 2, .loss = alone, .loss_gradients = alone + 1}), NULL) == M_OK);
    for (int i = 0; i < COUNT; i++) {
        rates[i] = i == 4 ? NAN : i / 32.0;
        for (int n = 0; n < 5; n++) seen[n][i] = (i + n) % 3 ? 3 + n + i / 64.0 : NAN;
    }
    m_batch batch = {
        .count = COUNT, .t1 = 2, .params = rates, .param_columns = COUNT,
        .data = {[M_DATUM_SEEN] = {seen[0], 5, COUNT}}, .loss = loss, .loss_gradients = by};
    CHECK(SOLVE(&batch, NULL) == M_SOME_FAILED);
    SHOW(alone); SHOW(loss); SHOW(by);

    const m_list bad[] = {{seen[0], 4, COUNT}, {seen[0], 6, 1}, {seen[0], 5, 2}, {NULL, 5, 1}};
    for (int n = 0; n < 4; n++) {
        batch.data[M_DATUM_SEEN] = bad[n];
        CHECK(SOLVE(&batch, NULL) == M_ERROR_LISTS);
    }
    /* The default data do not fit other times. */
    CHECK(SOLVE(&((m_batch){.count = 1, .t1 = 2, .saveat = {rates, 2, 1}}), NULL) == M_ERROR_LISTS);
    """
    rtol, tolerance = (1e-11, 1e-9) if dtype == "float64" else (1e-6, 2e-5)
    options = {"differentiation": mode, "dtype": dtype, "rtol": rtol, "atol": rtol, "save": []}
    c = run_main(tmp_path, DECAY, target, body, FEW_WORKERS, data={seen: SEEN}, **FIT, **options)
    assert_allclose(c["alone"], KNOWN, rtol=tolerance)
    n, i = np.ogrid[:5, :70]
    expected = decay_fit(np.arange(70) / 32, np.where((i + n) % 3, 3 + n + i / 64, np.nan))
    expected[:, 4] = np.nan
    assert_allclose([*c["loss"], *c["by"]], expected.ravel(), rtol=tolerance)


@pytest.mark.parametrize(
    ("target", "steps"), [("cpu", 30_000), *((target, 150_000) for target in ["opencl", "cuda", *SYCL])]
)
def test_reverse_mode_replays_a_long_span_through_a_dose_and_still_advances(target, steps, tmp_path):
    """There are more steps than a tape holds, and on a GPU more than one launch takes."""
    dose = kg.Event(at=tau, set={y: y + D}, log=1)
    model = kg.Model({y: -k * y}, initial={y: 1}, params={k: 0.5, tau: 2, D: 3}, events=[dose], name="m")
    body = """
    m_real loss[5], by[15], saved[10], ends[] = {1, 1};
    int accepted[5], status[2] = {0};
    m_options options = M_DEFAULT_OPTIONS;
    options.max_dt = 3.0 / STEPS;
    const m_batch batch = {
        .count = 5, .t1 = 3, .accepted = accepted, .saved = saved, .loss = loss, .loss_gradients = by};
    CHECK(SOLVE(&batch, &options) == M_OK);
    options.max_dt = options.origin = 0;
    const m_cells cells = {.count = 2, .y = SEND(ends), .status = SEND(status)};
    for (int n = 0; n < 3; n++) CHECK(ADVANCE(&cells, n, n + 1, &options) == M_OK);
    FETCH(ends, cells.y); FETCH(status, cells.status);
    SHOW(loss); SHOW(by); SHOW(saved); SHOW(accepted); SHOW(ends); SHOW(status);
    """
    defines = [*FEW_WORKERS, f"-DSTEPS={steps}"]
    options = {"saveat": [1, 3], "sensitivities": [k, tau, D], "differentiation": "reverse", "rtol": 1e-11}
    c = run_main(tmp_path, model, target, body, defines, loss=(y - 1) ** 2 / 2, atol=1e-12, **options)
    assert min(c["accepted"]) >= steps
    known = [0.621043790752, -2.356665896362, 0.948664420557, 0.632442947038]
    assert_allclose([*c["loss"], *c["by"]], np.repeat(known, 5), rtol=1e-9)
    end = np.exp(-1.5) + 3 * np.exp(-0.5)
    assert_allclose([*c["saved"], *c["ends"]], [np.exp(-0.5)] * 5 + [end] * 7, rtol=1e-9)
    assert_array_equal(c["status"], 0)


@pytest.mark.parametrize("mode", MODES)
def test_a_datum_of_the_end_must_be_given_if_it_has_no_default(mode, tmp_path):
    bounce = kg.Event(when=y < 0, set={v: -e * v})
    ball = kg.Model({y: v, v: -g}, initial={y: 10, v: 0}, params={g: 9.81, e: 0.8}, events=[bounce], name="m")
    body = """
    const m_real weight = 2;
    m_real found[4];
    m_batch batch = {.count = 1, .t1 = 2, .loss = found, .loss_gradients = found + 1};
    CHECK(SOLVE(&batch, NULL) == M_ERROR_LISTS);
    batch.data[M_DATUM_WEIGHT] = (m_list){&weight, 1, 1};
    CHECK(SOLVE(&batch, NULL) == M_OK);
    SHOW(found);
    """
    options = {"loss": "weight * y", "data": ["weight"], "sensitivities": [y, g, e], "differentiation": mode}
    c = run_main(tmp_path, ball, "cpu", body, **options)
    assert_allclose(c["found"] / 2, [4.80570772929, -0.0787146135354, 0.570117621269, 8.01428207183], 1e-9)
    assert ("_end_gradients" in (tmp_path / "m.h").read_text()) == (mode == "forward")


@pytest.mark.parametrize(
    ("target", "steps"),
    [("cpu", {"dt": 2**-7}), *((target, {"rtol": 1e-11}) for target in ["opencl", *SYCL])],
)
def test_a_loss_that_remembers_data_is_differentiated_by_a_list(target, steps, tmp_path):
    rates = sp.IndexedBase("rates")
    model = kg.Model({y: rates[0] + rates[1] * t}, initial={y: 0}, params={rates: [1, 2]}, name="m")
    body = """
    const m_real rates[] = {1, 2};
    m_real found[3], end[] = {0};
    int status[] = {0};
    CHECK(SOLVE(&((m_batch){.count = 1, .t1 = 2, .loss = found, .loss_gradients = found + 1}), NULL) == M_OK);
    const m_cells cells = {.count = 1, .y = SEND(end), .status = SEND(status), .lists = {{SEND(rates), 2, 1}}};
    CHECK(ADVANCE(&cells, 0, 2, NULL) == M_OK);
    FETCH(end, cells.y);
    SHOW(found); SHOW(end);
    """
    options = {"saveat": 3, "sensitivities": [rates], "differentiation": "reverse", "data": {seen: [3, 5, 7]}}
    c = run_main(tmp_path, model, target, body, loss=y * kg.previous(seen), **options, **steps)
    # 3 y(1) + 5 y(2), where y = rates[0] t + rates[1] t^2 / 2.
    assert_allclose([*c["found"], *c["end"]], [36, 13, 11.5, 6], rtol=1e-12)


def test_reverse_mode_offers_no_other_gradient():
    options = {**FIT, "data": [seen], "summaries": {"top": kg.summary.max(y)}}
    forward, reverse = (kg.generate(DECAY, differentiation=mode, **options).files["m.h"] for mode in MODES)
    for member in (
        "*t_end_gradients;",
        "*saved_gradients;",
        "*summary_gradients;",
        "*gradients;",
        " gradients[",
    ):
        assert member in forward and member not in reverse


@pytest.mark.parametrize(
    ("model", "mode"), [(DECAY, "reverse"), (DECAY.extend(rhs={y: -k * kg.delay(y, 1)}), "forward")]
)
@pytest.mark.parametrize("target", ["cuda", "hip", "metal"])
def test_other_vendors_compile_tapes_and_histories(target, model, mode, tmp_path):
    bundle = kg.generate(model, target, data={seen: SEEN}, differentiation=mode, **FIT)
    bundle.write(tmp_path)
    if target == "metal":
        # The lint counts one kernel's buffers, and there are two.
        assert all("out of order" in fault for fault in metal_faults(bundle.files["m.metal"], tmp_path))
        flags = ["-x", "objective-c", "-fobjc-arc", "-fobjc-runtime=macosx", "-fsyntax-only", *STRICT]
        call(
            tmp_path, require(bool(clang()), "clang++") and clang(), *flags, "-I", HERE / "metal", "m_host.m"
        )
    elif target == "cuda":
        call(tmp_path, "nvcc", "--fmad=false", "-Werror", "all-warnings", "-c", "m.cu")
    else:
        flags = ["--offload-arch=gfx90a", "-Werror", "-fsyntax-only", "-Wno-unused-command-line-argument"]
        call(tmp_path, "hipcc", *flags, "m.hip", HIP_PLATFORM="amd")


def test_the_example_prints_the_loss_and_its_gradient(tmp_path):
    path = tmp_path / "decay.py"
    path.write_text(
        "import kerngen as kg\nm = kg.Model({'y': '-k * y'}, initial={'y': 2}, params={'k': 0.5})"
    )
    flags = [path, "--target", "cpu", "--example", "-o", tmp_path, "--loss", "(y - seen)**2 / 2"]
    flags += "--saveat 0,0.5,1,1,2,2 --sensitivities k,y --differentiation reverse --rtol 1e-11".split()
    assert "no default for seen. Give one with --data" in build(*flags, "--data", "seen", status=2).stderr
    build(*flags, "--atol", "1e-12", "--data", "seen=1.5,nan,1,1.5,0.5,1")
    found = printed(call(tmp_path, "make", "run", f"CFLAGS=-O2 -pedantic {' '.join(STRICT)}"))
    names = ["y", "loss", "d loss / d k", "d loss / d y"]
    assert found == pytest.approx(dict(zip(names, [2 / np.e, *KNOWN], strict=True)), rel=1e-9)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"data": {seen: [1, 2]}}, "must end in \\(5,\\)"),
        ({"data": {seen: [SEEN, SEEN]}}, "seen becomes a default .* cannot vary"),
        ({"data": [seen, "y"]}, "'y', which is also a state"),
        ({"data": [1.5, 1]}, "data must be a dict, or a list of names"),
        ({"data": [seen], "loss": None}, "there is no loss"),
        ({"data": [seen], "target": "ipu", "saveat": None}, "leave out loss"),
    ],
)
def test_bad_losses_are_refused(options, words):
    with pytest.raises(kg.InputError, match=words):
        kg.generate(DECAY, **FIT | options)
