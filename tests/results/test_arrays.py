"""Ranges and matrices on their way in and out. The network is linear, so its answers are matrix exponentials."""

import functools
import pickle
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
import sympy as sp
from scipy.linalg import expm, expm_frechet

import kerngen as kg
from kerngen.vendoring.bundle import make_bundle

STORED = Path(__file__).parent.parent / "stored"
u, A, peak, flux = map(sp.IndexedBase, ("u", "A", "peak", "flux"))
i, j = sp.Idx("i", (0, 2)), sp.Idx("j", (0, 2))
RATES = np.array([[1.0, 0.5, 0], [0, 2, 0.25], [0, 0, 3]])
SWEEP = np.array([1.0, 2.0])[:, None, None] * RATES
START = np.array([1.0, 2.0, 3.0])
TIMES = np.linspace(0, 1, 4)
OPTIONS = {"target": "cpu", "rtol": 1e-9, "atol": 1e-11, "saveat": 4}
close = functools.partial(np.testing.assert_allclose, atol=1e-7)


@functools.cache
def network(sparse=False):
    return kg.Model(
        {u[i]: -sp.Sum(A[i, j] * u[j], (j, 0, 2))},
        params={A: scipy.sparse.csr_array(RATES) if sparse else RATES},
        initial={u[i]: 1 + i},
        observables={flux[i, j]: u[i] - 2 * u[j]},
        name="network",
    )


def exact(rates, start=START):
    return np.array([expm(-rates * t) @ start for t in TIMES])


def exact_gradient(rates):
    """Of the end state."""
    by = [expm_frechet(-rates, -unit.reshape(3, 3))[1] @ START for unit in np.eye(9)]
    return np.transpose(by).reshape(3, 3, 3)


def solve(sparse=False, **options):
    given = {"params": {"A": SWEEP}, "initial": {"u": np.stack([START, START])}, "sensitivities": ["A"]}
    return kg.solve(network(sparse), (0, 1), **(OPTIONS | given | options))


def check(sol, sparse=False):
    wanted = np.array([exact(rates) for rates in SWEEP])
    close(sol["u"], wanted)
    close(sol["u[1]"], wanted[..., 1])
    close(sol["flux"], wanted[..., :, None] - 2 * wanted[..., None, :])
    close(sol["flux[2, 1]"], wanted[..., 2] - 2 * wanted[..., 1])
    close(sol.final["u"], wanted[:, -1])
    close(sol.y[..., :3], wanted)
    gradient = np.array([exact_gradient(rates) for rates in SWEEP])
    close(sol.grad("u", "A")[:, -1], np.where((RATES == 0) & sparse, np.nan, gradient))
    close(sol.grad("u[0]", "A[1, 2]")[:, -1], gradient[:, 0, 1, 2])
    np.testing.assert_array_equal(sol.params["A"], SWEEP)
    assert sol.names[:4] == ("u[0]", "u[1]", "u[2]", "flux[0, 0]")
    assert list(sol.final) == ["u[0]", "u[1]", "u[2]"]


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("way", ["memory", ".npz", ".nc", ".zarr", "out", "executor", "mask"])
def test_arrays_keep_their_shapes(tmp_path, way, sparse):
    xarray = pytest.importorskip("xarray")
    sol = first = solve(sparse)
    if way.startswith("."):
        first.save(tmp_path / f"saved{way}")
        sol = kg.open(tmp_path / f"saved{way}")
    elif way == "out":
        sol = solve(sparse, out=tmp_path / "run.zarr", chunk=1)
        assert xarray.open_zarr(tmp_path / "run.zarr")["u"].dims == ("trajectory", "t", "i")
        assert not list(tmp_path.glob("run.zarr/*[[]*"))
    elif way == "executor":
        with ThreadPoolExecutor(1) as pool:
            sol = solve(sparse, executor=pool, chunk=1)
    elif way == "mask":
        sol = first.member([0, 1])
    check(sol, sparse)
    close(sol.member(1)["u"], exact(SWEEP[1]))
    xarray.testing.assert_allclose(sol.to_xarray(), first.to_xarray())


@pytest.mark.parametrize("suffix", [".npz", ".nc", ".zarr"])
def test_files_of_format_version_2_open(tmp_path, suffix):
    """These were saved from `solve(sparse=True)`. Never write them again: users hold such files."""
    pytest.importorskip({".npz": "numpy", ".nc": "netCDF4", ".zarr": "zarr"}[suffix])
    shutil.unpack_archive(STORED / "version2.zarr.zip", tmp_path / "version2.zarr")
    check(kg.open((tmp_path if suffix == ".zarr" else STORED) / f"version2{suffix}"), sparse=True)


def test_an_index_is_a_dimension():
    pytest.importorskip("xarray")
    sol = solve()
    data = sol.to_xarray()
    assert np.shares_memory(sol["u"], sol.y) and np.shares_memory(sol["u"], sol["u[2]"])
    assert data["flux"].dims == ("trajectory", "t", "i", "j") and data["i"].values.tolist() == [0, 1, 2]
    assert data["A"].dims == ("trajectory", "A_row", "A_column")
    assert data["du_dA"].dims == ("trajectory", "t", "i", "A_row", "A_column")
    assert data["initial_u"].dims == data["final_u"].dims == ("trajectory", "i")
    assert not [name for name in data.variables if "[" in name]
    sparse = solve(sparse=True).to_xarray()
    np.testing.assert_array_equal(sparse["A"], SWEEP[:, sparse["A_row"], sparse["A_column"]])


def test_an_index_twice_and_arrays_of_summaries():
    pytest.importorskip("xarray")
    sol = solve(sensitivities=["u", "A[0, 1]"], summaries={peak[i]: kg.summary.max(u[i])}, save=["u[1]"])
    close(sol["peak"], [START, START])
    close(sol.grad("peak", "u"), [np.eye(3)] * 2)
    close(sol.grad("u[1]", "A")[0, -1], np.where(RATES == 0.5, exact_gradient(RATES)[1], np.nan))
    data = sol.to_xarray()
    assert data["dpeak_du"].dims == ("trajectory", "i", "i_") and data["u[1]"].dims == ("trajectory", "t")


def test_tables_have_a_column_for_each_element():
    pytest.importorskip("pandas")
    frame = solve(sparse=True).to_dataframe()
    close(frame["u[2]"], np.ravel([exact(rates)[:, 2] for rates in SWEEP]))
    close(frame["du[0]_dA[1, 2]"][3], exact_gradient(RATES)[0, 1, 2])
    assert frame["A[1, 2]"].tolist() == [0.25] * 4 + [0.5] * 4 and "A[1, 0]" not in frame
    assert frame["initial_u[1]"].tolist() == [2] * 8


def test_an_array_is_one_line_and_one_panel():
    pytest.importorskip("matplotlib").use("agg")
    sol = solve()
    assert len(repr(sol).splitlines()) < 10 and "in an array of 3 x 3" in repr(sol)
    assert [ax.get_ylabel() for ax in sol.member(0).plot().axes] == ["u", "flux"]
    close(sol.member(0).plot("u[1]").axes[0].lines[0].get_ydata(), exact(RATES)[:, 1])
    with pytest.raises(kg.InputError, match=r"single values, such as 'u\[0\]'"):
        sol.plot(phase=("u", "u[1]"))


@pytest.mark.parametrize("sparse", [False, True])
def test_a_solver_takes_new_matrices(sparse):
    solver = kg.Solver(network(sparse), sensitivities=["A"], **OPTIONS)
    for rates in (RATES, 2 * RATES, scipy.sparse.coo_array(3 * RATES)):
        dense = rates.toarray() if scipy.sparse.issparse(rates) else rates
        sol = solver.solve((0, 1), params={"A": rates})
        close(sol["u"], exact(dense))
        np.testing.assert_array_equal(sol.params["A"], dense)
    for _ in range(2):
        check(solver.solve((0, 1), params={"A": SWEEP}), sparse)


def test_bad_matrices_are_named():
    with pytest.raises(kg.InputError, match=r"'A' has shape \(3, 3\).*shape \(9,\)"):
        solve(params={"A": np.ones(9)})
    for stray in (RATES.T, scipy.sparse.csr_array(RATES.T), np.stack([RATES, RATES.T])):
        with pytest.raises(kg.InputError, match=r"A\[1, 0\] is 0.5.*outside the pattern"):
            solve(sparse=True, params={"A": stray})


@pytest.mark.parametrize("element", [A[0, 1], "A[0, 1]", "rates[1]"])
def test_an_element_in_params_is_sent_to_its_array(element):
    with pytest.raises(
        kg.InputError, match=r"an array is given whole.*a copy of '(A|rates)' for each member"
    ):
        kg.solve(network().extend(params={sp.IndexedBase("rates"): [1, 2]}), (0, 1), params={element: [1, 2]})


def test_many_states_do_not_hide_a_summary():
    model = kg.Model({f"x{k}": k for k in range(14)}, initial={f"x{k}": 0 for k in range(14)})
    lines = str(kg.solve(model, (0, 1), summaries={"top": kg.summary.max("x13")}, target="cpu")).splitlines()
    assert [line.split()[0] for line in lines[2:]] == [*(f"x{k}" for k in range(11)), "top", "..."]
    assert lines[-1].endswith("and 3 more")


def test_nan_is_no_padding_in_a_matrix():
    rates = np.stack([RATES] * 3)
    rates[1, 2, 2] = rates[2, 0, 1] = np.nan
    sol = solve(params={"A": rates}, initial=None, on_failure="ignore")
    assert sol.ok.tolist() == [True, False, False]
    unread = kg.Model({"x": "A[0, 0]"}, initial={"x": 0}, params={"A": [[1, 2], [3, 4]]})
    sol = kg.solve(
        unread, (0, 1), params={"A": [[[1, 2], [3, 4]], [[1, 2], [3, np.nan]]]}, on_failure="ignore"
    )
    assert sol.ok.tolist() == [True, False]


@pytest.mark.parametrize("sparse", [False, True])
def test_a_simulation_edits_a_matrix(sparse):
    run = kg.Solver(network(sparse), **OPTIONS).start(0, params={"A": SWEEP})
    np.testing.assert_array_equal(run["A"], SWEEP)
    run["A"] = scipy.sparse.csr_array(RATES)
    run["A"][1] *= 3
    window = pickle.loads(pickle.dumps(run)).advance(1)
    close(window["u"], [exact(RATES)[-1], exact(3 * RATES)[-1]])
    np.testing.assert_array_equal(window.params["A"], [RATES, 3 * RATES])


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_frameworks_differentiate_by_a_matrix(framework, sparse):
    library, wrapper = pytest.importorskip(framework), pytest.importorskip(f"kerngen.{framework}")

    def loss(rates):
        return wrapper.solve(network(sparse), (0, 1), params={"A": rates}, **OPTIONS)["u"][:, -1, 0].sum()

    if framework == "torch":
        loss(rates := library.tensor(SWEEP, requires_grad=True)).backward()
        found = rates.grad
    else:
        with library.enable_x64(True):
            found = np.asarray(library.grad(loss)(SWEEP))
    close(found, np.where((RATES == 0) & sparse, 0, [exact_gradient(rates)[0] for rates in SWEEP]))


def test_moments_of_an_array(tmp_path):
    pytest.importorskip("zarr")
    model = kg.Model({u[i]: -u[i]}, noise={u[i]: 1 + i}, initial={u[i]: 1})
    options = {"dt": 0.125, "samples": 50, "seed": 1, "saveat": 3, "target": "cpu"}
    paths = kg.solve(model, (0, 1), **options)
    for out in (None, tmp_path / "moments.zarr"):
        sol = kg.solve(model, (0, 1), reduce="moments", out=out, **options)
        close(sol.mean["u"], paths["u"].mean(axis=0))
        close(sol.var["u[2]"], paths["u"][..., 2].var(axis=0, ddof=1))
    later = kg.solve(model, (1, 2), initial=paths.final, **(options | {"seed": 2}))
    np.testing.assert_array_equal(later["u"][:, 0], paths["u"][:, -1])


@functools.cache
def ramps(size=3):
    k = sp.Idx("k", (0, size - 1))
    spike = kg.Event(when=u[k] > 1, set={u[k]: 0}, log=4, name="spike")
    return kg.Model({u[k]: 1 + k}, initial={u[k]: 0}, events=[spike], name="ramps")


def test_an_array_of_events(tmp_path):
    first = kg.solve(ramps(), (0, [1.1, 0.6]), target="cpu")
    first.save(tmp_path / "ramps.npz")
    for sol in (first, kg.open(tmp_path / "ramps.npz")):
        spikes = sol.events["spike"]
        assert spikes.count.tolist() == [[1, 2, 3], [0, 1, 1]]
        assert list(sol.events) == ["spike[0]", "spike[1]", "spike[2]"]
        assert spikes.t.shape == (2, 4, 3) and spikes["u"].shape == (2, 4, 3, 3)
        close(spikes.t[0, 0], [1, 1 / 2, 1 / 3])
        close(sol.events["spike[2]"].t[0], [1 / 3, 2 / 3, 1, np.nan])
        close(sol.events["spike[2]"]["u"][0, 0], [1 / 3, 2 / 3, 1])
        close(spikes["u[0]"][1, 0], [np.nan, 1 / 2, 1 / 3])


def built(model, folder, **options):
    """What its example prints, and the header."""
    make_bundle(model, "cpu", options, example=True).write(folder)
    subprocess.run(["make", "-s", "-C", folder], check=True)
    printed = subprocess.run([folder / f"{model.name}_example"], check=True, capture_output=True, text=True)
    values = {
        name: float(value) for name, value in (line.split(" = ") for line in printed.stdout.splitlines())
    }
    return values, (folder / f"{model.name}.h").read_text()


@pytest.mark.parametrize("sparse", [False, True])
def test_vendored_arrays_have_one_name(tmp_path, sparse):
    given = {"params": {"A": 2 * RATES}, "initial": {"u": START[::-1]}, "rtol": 1e-9, "sensitivities": ["A"]}
    values, header = built(network(sparse), tmp_path, **given)
    close([values[f"u[{k}]"] for k in range(3)], exact(2 * RATES, START[::-1])[-1])
    assert "NETWORK_STATE_U_LENGTH = 3" in header and "NETWORK_SAVED_FLUX = 3" in header
    assert "NETWORK_STATE_U_0" not in header and ("_PLACES {0, 1, 4, 5, 8}" in header) == sparse


def test_a_vendored_array_of_events(tmp_path):
    values, header = built(ramps(), tmp_path)
    assert list(values) == ["u[0]", "u[1]", "u[2]"] and "RAMPS_EVENT_SPIKE_LENGTH = 3" in header
