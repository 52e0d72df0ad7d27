"""Each method and feature gives Python's results in C, or is refused by name."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import kerngen as kg
from tests.kernels import KERNELS, SPAN
from tests.vendored import run_main
from tests.vendoring.test_build import DECAY, build

PRELUDE = "import kerngen as kg, sympy as sp\nx = sp.Symbol('x')\n"


def compare(folder, model, options, target="cpu"):
    sol = kg.solve(model, SPAN, target="cpu", **options)
    by, summaries = options.get("sensitivities", []), list(options.get("summaries", ()))
    curves = [name for name in sol.names if name not in summaries]
    expected = {"saved": [sol[name] for name in curves]}
    expected |= {"summaries": [sol[name] for name in summaries]} if summaries else {}
    if "loss" in options:
        expected |= {"loss": sol.loss, "loss_gradients": np.hstack([sol.grad("loss", name) for name in by])}
    elif by:
        expected["saved_gradients"] = [[sol.grad(name, each) for name in curves] for each in by]
    body = "".join(f"m_real {name}[{np.size(values)}];\n" for name, values in expected.items())
    members = "".join(f", .{name} = {name}" for name in expected)
    body += f"CHECK(SOLVE(&((m_batch){{.count = 1, .t1 = {SPAN[1]}{members}}}), NULL) == M_OK);\n"
    body += "".join(f"SHOW({name});" for name in expected)
    found = run_main(folder, model.extend(name="m"), target, body, **options)
    for name, values in expected.items():
        assert_allclose(found[name], np.ravel(values), rtol=1e-9, atol=1e-12, err_msg=name)


@pytest.mark.parametrize("name", [name for name in KERNELS if name != "curvature"])
def test_every_family_gives_pythons_results(name, tmp_path):
    compare(tmp_path, *KERNELS[name]())


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("period", "no steady states"),
        ("accumulators", "no steady states"),
        ("steady", "no steady states"),
        ("records", "no dosing studies"),
        ("starts", "no fits"),
        ("reduce", "moments"),
        ("t_span", "each call in C"),
    ],
)
def test_what_only_python_does_is_refused_by_name(option, words):
    with pytest.raises(kg.InputError, match=f"^{option} is not for generated sources.*{words}"):
        kg.generate(DECAY, **{option: 1})
    flag = f"--{option.replace('_', '-')}"
    said = build("model.py", "--target", "all", flag, 1, status=2).stderr
    assert said.startswith(f"Error: {flag} is not for generated sources") and words in said


def test_so_are_its_objects_and_files():
    records = pd.DataFrame({"ID": 1, "TIME": [0, 1], "EVID": [1, 0], "AMT": [1, 0], "CMT": 1})
    subjects = {"no dosing studies": kg.Study(DECAY, records, ["x"]), "not from a Solver": kg.Solver(DECAY)}
    subjects |= {"no Simulation": object.__new__(kg.Simulation), "no fits": object.__new__(kg.Fit)}
    for words, subject in subjects.items():
        with pytest.raises(kg.InputError, match=words):
            kg.generate(subject)
    assert "no PEtab problems" in build("problem.yaml", "--target", "cpu", status=2).stderr


@pytest.mark.parametrize("saveat", [[0, 2, 1], [0, np.inf]])
def test_default_save_times_that_suit_no_span_are_refused(saveat):
    with pytest.raises(kg.InputError, match="finite, and ordered"):
        kg.generate(DECAY, saveat=saveat)


@pytest.mark.parametrize(
    ("subject", "left_out", "reason"),
    [
        ("kg.Model({x: -kg.delay(x, 1)}, initial={x: 1})", ["ipu"], "delays"),
        ("kg.Model({x: -1e60 * x}, initial={x: 1})", ["metal", "ipu"], "range of float32"),
        ("kg.elementwise([x], [k * x for k in range(40)])", ["metal"], "at most 30 arrays"),
        (
            "kg.Model({x: sum(b[0] for b in lists)}, initial={x: 1}, params=dict.fromkeys(lists, (1,)))",
            ["metal"],
            "at most 30 arrays",
        ),
    ],
)
def test_among_all_targets_one_that_cannot_take_the_model_is_left_out(subject, left_out, reason, tmp_path):
    lists = "lists = [sp.IndexedBase(f'b{k}') for k in range(26)]"
    (tmp_path / "m.py").write_text(f"{PRELUDE}{lists}\nm = {subject}")
    notes = build(tmp_path / "m.py", "--target", "all", "-o", tmp_path / "out").stderr.splitlines()
    for target in left_out:
        assert any(note.startswith(f"Note: {target} is left out") and reason in note for note in notes)
        assert reason in build(tmp_path / "m.py", "--target", target, "-o", tmp_path, status=2).stderr
    written = {path.name for path in (tmp_path / "out").iterdir()}
    assert written >= {"cpu", "cuda", "hip", "opencl"} and written.isdisjoint(left_out)


def test_what_only_a_codelet_would_take_is_an_error_for_all(tmp_path):
    (tmp_path / "m.py").write_text(f"{PRELUDE}m = kg.Model({{x: -x}})")
    said = build(tmp_path / "m.py", "--target", "all", "--example", "-o", tmp_path / "out", status=2).stderr
    assert "no default for x" in said and not (tmp_path / "out").exists()
