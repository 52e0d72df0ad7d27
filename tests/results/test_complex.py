"""Complex inputs and results, everywhere that they go."""

import pickle

import numpy as np
import pytest
import sympy as sp

import kerngen as kg

z, g, x, k = sp.symbols("z g x k")
RATES = np.array([1j, -0.5 + 2j, 0.25])
MODEL = kg.Model(
    {z: g * z, x: k},
    params={g: 1j, k: 1},
    initial={z: 1 + 0j, x: 0},
    events=[kg.Event(x > 0.5, set={z: sp.I * z}, name="kick", log=1)],
)


def exact(rates, t=1.0, start=1):
    return start * np.exp(rates * t) * np.where(t > 0.5, 1j, 1)


@pytest.fixture(scope="module")
def solver():
    return kg.Solver(MODEL, rtol=1e-10, atol={z: 1e-12})


@pytest.fixture(scope="module")
def sol(solver):
    summaries = {"area": kg.summary.integral(z), "top": kg.summary.max("Abs(z)")}
    return solver.solve((0, 1), params={g: RATES}, saveat=[0.2, 1], sensitivities=[g], summaries=summaries)


def check(sol):
    np.testing.assert_allclose(sol["z"], exact(RATES[:, None], sol.t), rtol=1e-8)
    np.testing.assert_allclose(sol.final["z"], exact(RATES), rtol=1e-8)
    np.testing.assert_allclose(sol.events["kick"]["z"][:, 0], np.exp(RATES / 2), rtol=1e-8)
    np.testing.assert_allclose(sol.grad("z", "g.re"), sol.t * sol["z"], rtol=1e-7)
    np.testing.assert_allclose(sol.grad("z", "g.im"), 1j * sol.t * sol["z"], rtol=1e-7)
    half = np.exp(RATES / 2)
    np.testing.assert_allclose(sol["area"], (half - 1) * (1 + 1j * half) / RATES, rtol=1e-7)
    np.testing.assert_allclose(sol["top"], [1, 1, np.exp(0.25)], rtol=1e-7)
    np.testing.assert_array_equal(sol.params["g"], RATES)
    assert (list(sol.final), sol.names, sol["x"].dtype) == (["z", "x"], ("z", "x"), float)


def test_results(sol):
    check(sol)
    check(pickle.loads(pickle.dumps(sol)))
    assert sol.member(1)["z"].tolist() == sol["z"][1].tolist()
    assert "z.re" in repr(sol)
    with pytest.raises(KeyError, match="two derivatives"):
        sol.grad("z", g)


@pytest.mark.parametrize("suffix", ["npz", "nc", "zarr"])
def test_files(sol, tmp_path, suffix):
    sol.save(tmp_path / f"run.{suffix}")
    check(kg.open(tmp_path / f"run.{suffix}"))


def test_streaming(solver, tmp_path):
    found = solver.solve((0, 1), params={g: RATES}, out=tmp_path / "run.zarr")
    np.testing.assert_allclose(found["z"], exact(RATES), rtol=1e-8)
    with pytest.raises(kg.InputError, match=r"g\.im"):
        solver.solve((0, 1), params={g: RATES.conj()}, out=tmp_path / "run.zarr")


def test_tables_and_plots(sol, tmp_path):
    pandas = pytest.importorskip("pandas")
    np.testing.assert_array_equal(sol.to_xarray()["z"].sel(g=RATES[1]), sol["z"][1])
    np.testing.assert_array_equal(sol.to_dataframe()["z"], sol["z"].ravel())
    sol.save(tmp_path / "run.csv")
    table = pandas.read_csv(tmp_path / "run.csv")
    np.testing.assert_allclose(table["z.re"] + 1j * table["z.im"], sol["z"].ravel(), rtol=1e-14)
    figure = pytest.importorskip("matplotlib.figure").Figure()
    sol.plot(phase=["z"], ax=(ax := figure.add_subplot()))
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("z.re", "z.im")
    sol.plot("z", ax=figure.subplots(2))


def test_inputs(solver, tmp_path):
    pandas = pytest.importorskip("pandas")
    (tmp_path / "rates.csv").write_text("g.re,g.im\n0,1\n-0.5,2\n0.25,0\n")
    frame = pandas.DataFrame({"g": RATES}, index=pandas.Index(list("abc"), name="cell"))
    for params in ({g: list(RATES)}, {g: [sp.I, -0.5 + 2 * sp.I, 0.25]}, tmp_path / "rates.csv", frame):
        found = solver.solve((0, 1), params=params, initial={z: 2 - 1j})
        np.testing.assert_allclose(found["z"], exact(RATES, start=2 - 1j), rtol=1e-8)
    assert list(found.to_dataframe()["cell"]) == list("abc")
    for rate in (1j, 2j, -1.0, 3):
        assert solver.solve((0, 1), params={g: rate}).y[0] == pytest.approx(exact(rate), rel=1e-8)
    later = solver.solve((1, 2), params={g: RATES}, initial=found.final)
    np.testing.assert_allclose(later["z"], exact(RATES, 2, 2 - 1j), rtol=1e-8)
    assert solver.solve((0, 1), dtype="float32", rtol=None, atol=None)["z"].dtype == np.complex64


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"params": {k: 1j}}, "real numbers"),
        ({"params": {k: np.ma.array([1j])}}, "real numbers"),
        ({"initial": {x: np.array([np.complex128(1j)], object)}}, "real numbers"),
        ({"params": {g: 1, "g.re": 1}}, "both 'g' and its part"),
        ({"params": {z: 1}}, "pass it in initial"),
        ({"params": {g: "one"}}, "'g.re'"),
        ({"summaries": {"top": kg.summary.max(z)}}, "max of a complex value"),
    ],
)
def test_refusals(solver, options, message):
    with pytest.raises(kg.InputError, match=message):
        solver.solve((0, 1), **options)


def test_a_simulation(solver):
    run = solver.start(0, params={g: RATES})
    live = run["z"]
    np.testing.assert_allclose(run.advance(1).y[:, 0], exact(RATES), rtol=1e-8)
    np.testing.assert_allclose(live, exact(RATES), rtol=1e-8)
    run["z"] *= 2j
    live[0] = 5
    run.y[1, 0] = 1j
    run["g"] = -1j
    starts = np.array([5, 1j, 2j * exact(RATES[2])])
    for each in (pickle.loads(pickle.dumps(run)), run.take([0, 1, 2]), run):
        np.testing.assert_allclose(each.advance(2)["z"], starts * np.exp(-1j), rtol=1e-8)
    with pytest.raises(kg.InputError, match="real state 'x'"):
        run.y = [1j, 1j]
    run.y[0, 1] = 1j
    with pytest.raises(kg.InputError, match="real state 'x'"):
        run.advance(3)
    with pytest.raises(kg.InputError, match="real numbers"):
        run["x"] = 1j


def test_torch():
    torch = pytest.importorskip("torch")
    from kerngen.torch import solve

    rates, twin = (torch.tensor(RATES, requires_grad=True) for _ in range(2))
    found = solve(MODEL, (0, 1), params={g: rates.conj()}, rtol=1e-10, atol=1e-12)
    (found["z"] - 1).abs().sum().backward()
    (1j * twin.conj().exp() - 1).abs().sum().backward()
    np.testing.assert_allclose(rates.grad.resolve_conj(), twin.grad.resolve_conj(), rtol=1e-7)
    assert found.y.shape == (3, 2)


def test_jax():
    jax = pytest.importorskip("jax")
    from kerngen.jax import solve

    def loss(rate):
        return abs(solve(MODEL, (0, 1), params={g: rate}, dtype="float32")["z"] - 1)

    expected = jax.grad(lambda rate: abs(1j * jax.numpy.exp(rate) - 1))(0.5 + 1j)
    assert complex(jax.jit(jax.grad(loss))(0.5 + 1j)) == pytest.approx(complex(expected), rel=1e-3)


def test_vendored_names():
    header = "".join(kg.generate(MODEL, params={g: 2 + 3j}).files.values())
    assert all(name in header for name in ("Z_RE", "Z_IM", "G_RE", "G_IM"))
