"""What a notebook shows, from a real kernel; and the repr of every public object."""

import inspect
import itertools
import os

import nbformat
import numpy as np
import pytest
import sympy as sp
from nbclient import NotebookClient

import kerngen as kg
from kerngen.results.formats import zarr_array
from kerngen.run.differentiable import DifferentiableSolution
from tests import scaling
from tests.results.test_endings import walk
from tests.results.test_export import GROWTH, a, x
from tests.runtime.test_device_arrays import Foreign, launcher  # noqa: F401
from tests.support import ROOT


def execute(notebook, folder):
    """The outputs of each cell of code."""
    env = {name: value for name, value in os.environ.items() if name != "MPLBACKEND"}
    env |= {"PYTHONPATH": str(ROOT), "IPYTHONDIR": str(folder)}
    NotebookClient(notebook, kernel_name="python3", timeout=600).execute(env=env, cwd=folder)
    cells = [cell.outputs for cell in notebook.cells if cell.cell_type == "code"]
    for output in itertools.chain(*cells):
        assert output.get("name") != "stderr", output.text
        assert " at 0x" not in output.get("data", {}).get("text/plain", "")
    return cells


def images(outputs):
    return sum("image/png" in output.get("data", {}) for output in outputs)


def test_the_example_shows_each_plot_once(tmp_path):
    notebook = nbformat.read(ROOT / "examples" / "basins.ipynb", 4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    cells = execute(notebook, tmp_path)
    assert list(map(images, cells)) == [0, 0, 1, 1, 1, 1]
    assert "text/latex" in cells[0][0].data
    assert "12,000 TERMINATED" in cells[1][0].data["text/plain"]
    # The well and the grid are symmetric.
    assert "6,000 left, 6,000 right" in cells[1][0].data["text/plain"]


CELLS = {
    "sol.plot()": 1,
    "sol.plot();": 1,
    "figure = sol.plot()": 1,
    "figure": 1,
    "sol.plot()\nsol.plot()": 2,
    "for k in range(3): sol.member(k).plot()": 3,
    "figure = sol.plot()\nfigure.suptitle('Mine')\nfigure": 1,
    "display(sol.plot())": 1,
    "import matplotlib.pyplot as plt\nsol.plot()\nplt.plot([0, 1])\nplt.show()": 1,
    "sol.plot(ax=plt.gca())": 1,
    "sol.plot(ax=plt.gca())\nNone": 1,
    "import pickle\nassert type(pickle.loads(pickle.dumps(sol.plot()))) is plt.Figure\nplt.close()": 1,
    "assert not plt.get_fignums()": 0,
}


@pytest.mark.parametrize("opening", ["", "import matplotlib.pyplot", "%matplotlib inline"])
def test_a_plot_shows_once_wherever_it_stands(opening, tmp_path):
    walk({"speed": [0, 1, 2]}).save(tmp_path / "walk.npz")
    first = f"{opening}\nimport kerngen as kg\nsol = kg.open('walk.npz')"
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, [first, *CELLS])))
    assert dict(zip(CELLS, map(images, execute(notebook, tmp_path)[1:]), strict=True)) == CELLS


def test_every_public_object_has_a_short_repr(launcher):  # noqa: F811
    many = sp.symbols("y:300")
    tangled = x
    for _ in range(12):
        tangled = sp.sin(tangled) + sp.cos(tangled)
    sol, moments = walk({"speed": np.linspace(0, 1, 500)}), scaling.solve(reduce="moments")
    values = dict.fromkeys(map(str, many), sol.t_end)
    objects = [
        *(sol, sol.events, sol.events["right"], sol.events["left"], sol.final, sol.stats, sol.params),
        *(moments, moments.mean, GROWTH, kg.Status.SUCCESS, *kg.devices(), kg.generate(GROWTH)),
        kg.Event(at=range(1000), set=dict.fromkeys(many, 0), name="dose"),
        kg.Event(when=tangled > 0),
        kg.Reaction(" + ".join(map(str, many)) + " ->", rate=tangled),
        kg.summary.max(sum(many)),
        kg.Table(range(1000), range(1000)),
        kg.elementwise([x, a], x * a),
        solver := kg.Solver(GROWTH, params={a: -np.ones(500)}, saveat=list(np.linspace(0, 1, 999))),
        solver.start(0),
        kg.Study(GROWTH, {"TIME": range(999), "AMT": np.ones(999)}),
        kg.fit(GROWTH, (0, 1), loss=(x - 2) ** 2, estimate={a: (-1, 1)}, starts=500),
        kg.solve(GROWTH, (0, 1), params={a: Foreign(launcher, -np.ones(500))})["x"],
        DifferentiableSolution(values, sol.t, sol.status, {}, (), None, np.stack),
    ]
    for text in map(repr, objects):
        assert " at 0x" not in text and len(text) < 600 and text.count("\n") < 16, text
    classes = {item for name in kg.__all__ if inspect.isclass(item := getattr(kg, name))}
    untried = {kind for kind in classes - set(map(type, objects)) if not issubclass(kind, Exception)}
    assert untried <= {kg.exprel, kg.logistic, kg.previous, kg.delay}


def test_reprs_say_what_an_object_is():
    sol = walk()
    assert repr(sol.events["right"]) == "<EventLog 'right': count with shape (5, 4); t, x of up to 1 firing>"
    assert (
        repr(sol.params)
        == "<Arrays by name: speed, period, wall with shape (5, 4); drift with shape (5, 4, 2)>"
    )
    assert "4 right, 3 left, 4 third, 3 curfew" in repr(sol)
    assert repr(kg.summary.mean(x**2, after=0.5)) == "summary.mean(x**2, after=0.5)"
    assert repr(kg.Event(x > 1, set={x: "x / 2"}, log=0)) == "Event(when=x > 1, set={x: 'x / 2'})"
    assert repr(kg.Event(at=[1, a], every=2, terminal=3)) == "Event(at=[1, a], every=2, terminal=3)"


def test_reprs_leave_large_arrays_on_disk(tmp_path, monkeypatch):
    read, whole = [], zarr_array._read
    monkeypatch.setattr(zarr_array, "_read", lambda *given: read.append(given[1].path) or whole(*given))
    sol = walk(saveat=6000, out=tmp_path / "run.zarr")
    read.clear()
    repr([sol.events, sol.final, sol.stats, sol.params])
    assert read == []
    assert "120,000 values" in repr(sol) and "x" not in read
