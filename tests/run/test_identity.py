"""What a stored run is known by: each difference in meaning counts, and nothing else does."""

import copy
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import jinja2
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sympy as sp

import kerngen as kg
from kerngen.emit.linker import environment
from kerngen.inputs.batch import Batch
from kerngen.inputs.controls import make_controls
from kerngen.inputs.options import read_options
from kerngen.model.arrays import Item, Numbers
from kerngen.run.identity import identity
from kerngen.run.task import Task
from tests import sbml_text as sbml
from tests.kernels import KERNELS, code_of
from tests.support import ROOT

t, x, v, z, a, b, k = sp.symbols("t x v z a b k")
times, doses = sp.IndexedBase("times"), sp.IndexedBase("doses")
WIND = {"axes": [0, 1, 2, 3], "values": [0, 1, 4, 0], "name": "wind"}
BOUNCE = kg.Event(when=x < 0, set={v: -b * v}, name="bounce")
DOSE = kg.Event(at=times[k], set={x: x + doses[k]})
TICK = kg.Event(at=0.1, every=0.2, times=3, set={b: b / 2})
NOISY = {"noise": {v: b}, "algebraic": None, "initial": {x: 1, v: 0}}
PARAMS = {a: 9, b: 0.5, times: [0.1], doses: [1]}


def spring(force=0, wind=None, **changes):
    arguments = {
        "initial": {x: 1, v: 0, z: 0},
        "params": PARAMS,
        "algebraic": {z: z**3 + z - x},
        "observables": {"energy": v**2 + a * x**2},
        "events": [BOUNCE, DOSE, TICK],
    }
    table = kg.Table(**WIND | (wind or {}))
    return kg.Model({x: v, v: force + table(t) - a * x}, **arguments | changes)


def identity_of(model, t_span=(0, 1), **keywords):
    """Without a kernel, which would take most of the time."""
    options = read_options(keywords)
    batch = Batch(model, t_span, options)
    spec = options.spec(model, batch.lengths)
    moments = options.reduce is not None
    return identity(Task(model, spec, make_controls(model, spec, options), None, None, moments), batch)


def differences(one, other):
    return [name for name in one | other if one.get(name) != other.get(name)]


def test_each_formula_has_an_identity_of_its_own():
    forces = [0, 1, 2, sp.Rational(1, 3), 1 / 3, np.nextafter(1 / 3, 1), -1 / 3, sp.pi, sp.E, x, v, t]
    forces += [x**v, v**x, x * v, x + v, sp.sin(x), sp.cos(x), sp.Max(x, v), sp.Min(x, v), sp.Heaviside(x)]
    forces += [sp.Heaviside(x, 0), doses[0], doses[1], times[0], doses[sp.floor(a)], times[sp.floor(a)]]
    forces += [sp.Sum(x**k, (k, 1, last)) for last in (2, 3)]
    forces += [sp.Piecewise((1, when), (0, True)) for when in (x < v, x <= v, v < x, (x < v) | (t < 1))]
    assert len({identity_of(spring(force))["the model's rhs"] for force in forces}) == len(forces)


def test_ranges_and_matrices_have_identities_of_their_own():
    u, A, i, j = sp.IndexedBase("u"), sp.IndexedBase("A"), sp.Idx("i", 12), sp.Idx("j", 12)
    table = kg.Table(**WIND)

    def identity_with(slope, matrix=None):
        params = {A: np.eye(12) if matrix is None else matrix}
        return str(identity_of(kg.Model({u[i]: slope}, initial={u[i]: 0}, params=params)))

    slopes = [i, i + 1, sp.Sum(u[j], j), sp.Product(u[j], j), sp.Sum(u[j], (j, 0, i)), sp.Sum(u[11 - j], j)]
    slopes += [sp.Sum(f, j) for f in (A[i, j], A[j, i], table(j), sp.binomial(i, j), sp.binomial(j, i))]
    for row in (Numbers([1, 2]), Numbers([1, 3]), sp.Tuple(t, u[0]), sp.Tuple(u[0], t)):
        slopes.append(sp.Sum(Item(row, k), (k, 0, 1)))
    found = [*map(identity_with, slopes), *(identity_with(i, scipy.sparse.eye(12, k=k)) for k in (-1, 0, 1))]
    assert len(set(found)) == len(found) and identity_with(slopes[6]) == found[6]


def with_event(position, **changes):
    events = [BOUNCE, DOSE, TICK]
    events[position] = replace(events[position], **changes)
    return {"events": events}


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("the model's rhs", {"wind": {"values": [0, 1, 5, 0]}}),
        ("the model's rhs", {"wind": {"axes": [0, 1, 2, 4]}}),
        ("the model's rhs", {"wind": {"method": "cubic"}}),
        ("the model's rhs", {"wind": {"outside": "wrap"}}),
        ("the model's algebraic", {"algebraic": {z: z - x}}),
        ("the model's initial", {"initial": {x: b, v: 0, z: 0}}),
        ("the model's observables", {"observables": {"energy": v**2}}),
        ("the model's mass", {"mass": [[2, 0], [0, 1]]}),
        ("the parameter 'a'", {"params": PARAMS | {a: 8}}),
        ("the parameter 'doses'", {"params": PARAMS | {doses: [2]}}),
        ("the model's events", {"events": [BOUNCE, DOSE]}),
        ("the model's events", with_event(0, when=x < 0.1)),
        ("the model's events", with_event(0, set={v: -v})),
        ("the model's events", with_event(0, set={x: -b * v})),
        ("the model's events", with_event(0, terminal=True)),
        ("the model's events", with_event(0, initially=True)),
        ("the model's events", with_event(0, values="trigger")),
        ("the model's events", with_event(0, name="hit")),
        ("the model's events", with_event(0, log=2)),
        ("the model's events", with_event(1, at=doses[k])),
        ("the model's events", with_event(2, every=0.3)),
        ("the model's events", with_event(2, times=4)),
    ],
)
def test_a_difference_in_the_model_is_named(name, change):
    assert differences(identity_of(spring()), identity_of(spring(**change))) == [name]


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("noise", {"noise": {v: 2 * b}}),
        ("noise", {"noise": {x: b}}),
        ("noise", {"noise": {v: [b, 1]}}),
        ("calculus", {"calculus": "stratonovich"}),
    ],
)
def test_a_difference_in_the_noise_is_named(name, change):
    found = (identity_of(spring(**NOISY | more), dt=0.1, seed=1) for more in ({}, change))
    assert differences(*found) == [f"the model's {name}"]


def peak(*arguments, kind="max", name="peak"):
    return {"summaries": {name: getattr(kg.summary, kind)(*arguments)}}


def labelled(*labels):
    return {"params": {"a": pd.Series([1, 2], pd.Index(labels, name="id"))}}


@pytest.mark.parametrize(
    ("name", "one", "other"),
    [
        ("method", {}, {"method": "rodas4"}),
        ("dtype", {"rtol": 1e-3, "atol": 1e-3}, {"rtol": 1e-3, "atol": 1e-3, "dtype": "float32"}),
        ("save", {"save": [x, v]}, {"save": [v, x]}),
        ("sensitivities", {"sensitivities": a}, {"sensitivities": b}),
        ("summaries", peak(x), peak(v)),
        ("summaries", peak(x), peak(x, 0.5)),
        ("summaries", peak(x), peak(x, kind="min")),
        ("summaries", peak(x), peak(x, name="top")),
        ("summaries", *(peak(kg.Table([0, 1], [0, top])(x)) for top in (1, 2))),
        ("the steps or tolerances", {"dt": 0.1}, {"first_dt": 0.1}),
        ("the steps or tolerances", {}, {"atol": {v: 1e-3}}),
        ("the steps or tolerances", {}, {"max_steps": 10}),
        ("saveat", {"saveat": 2}, {"saveat": [0, 0.5]}),
        ("saveat", {"saveat": [0, 1]}, {"saveat": [0, 0.5]}),
        ("t_span[0]", {}, {"t_span": (0.5, 1)}),
        ("the parameter 'a'", {"params": {a: [1, 2]}}, {"params": {a: [[1], [2]]}}),
        ("the initial value of 'x'", {}, {"initial": {x: 2}}),
        ("the table 'wind'", *({"params": {"wind": [0, 1, top, 0]}} for top in (1, 2))),
        ("the label 'id'", labelled("p", "q"), labelled("p", "r")),
    ],
)
def test_a_difference_in_the_options_is_named(name, one, other):
    assert differences(identity_of(spring(), **one), identity_of(spring(), **other)) == [name]


def test_seeds_differ_beyond_the_digits_of_float64():
    found = (identity_of(spring(**NOISY), dt=0.1, seed=np.array([2**60 + last])) for last in (0, 1))
    assert differences(*found) == ["seed"]


def test_an_observable_counts_where_it_is_saved_or_summarised():
    models = spring(), spring(observables={"energy": v**2})
    assert differences(*(identity_of(model, save=[x]) for model in models)) == []
    assert differences(*(identity_of(model, save=[x], **peak("energy")) for model in models)) == ["summaries"]


def network(folder, start):
    """B starts at the formula `start`."""
    parts = [sbml.species(name, "c", initialConcentration=1) for name in "AB"]
    parts += [sbml.compartment("c", 2), sbml.start("B", start), *(sbml.parameter(name, 1) for name in "pqs")]
    parts += [sbml.event("e", "A < q || B > s", {"p": "2 * p", "A": "max(q, s)"})]
    return sbml.load(folder, *parts, sbml.reaction("r", "p * A", sbml.reference("A"), sbml.reference("B")))


def test_sbml_initial_values_count_by_what_follows_from_them(tmp_path):
    linked, unlinked = network(tmp_path, "A"), network(tmp_path, "1")
    assert linked.initial == unlinked.initial
    assert differences(identity_of(linked), identity_of(unlinked)) == []
    for name in ("A", "[A]"):
        found = (identity_of(model, initial={name: 3}) for model in (linked, unlinked))
        assert differences(*found) == ["the model's initial"]
    assert differences(*(identity_of(unlinked, initial={name: 3}) for name in ("A", "[A]")))


def test_the_way_a_run_is_written_down_does_not_count():
    text = kg.Model({"x": "v", "v": "-a * x"}, initial={"x": 1, "v": 0}, params={"a": 1}, name="first")
    symbols = kg.Model({x: v, v: -x * a}, initial={v: 0, x: 1}, params={a: 7})
    same = {"params": {a: 1}, "rtol": 1e-6, "chunk": 3, "threads": 1, "on_failure": "ignore"}
    assert identity_of(text, **peak("x * v")) == identity_of(symbols, **peak(v * x), **same)


def test_a_deep_expression_that_shares_its_parts_takes_no_time():
    forces = [x]
    for _ in range(60):
        forces.append(sp.atan2(forces[-1], forces[-1], evaluate=False))
    found = (identity_of(kg.Model({x: force}, initial={x: 1})) for force in forces[-2:])
    assert differences(*found) == ["the model's rhs"]


def varied_identities(folder):
    sets = sp.Max(x, v, a) * sp.Min(b, t, x) + sp.Piecewise((1, (x < 1) ^ (v < 1) | (a < b)), (0, True))
    runs = [make() for make in KERNELS.values()] + [(spring(sets), {})]
    runs.append((network(Path(folder), "A"), {"initial": {"[A]": 3}}))
    # With a state named t, the time is a Dummy, whose index is random.
    runs.append((kg.Model({"t": "-t"}, initial={"t": 1}), {}))
    return [identity_of(model, **options) for model, options in runs]


def test_every_process_finds_the_same_identity(tmp_path):
    script = f"from {__name__} import varied_identities; print(varied_identities({str(tmp_path)!r}))"
    for seed in "12":
        environ = os.environ | {"PYTHONHASHSEED": seed}
        printed = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, env=environ, text=True)
        assert printed.strip() == str(varied_identities(tmp_path))


def test_a_changed_comment_in_a_template_does_not_disown_a_store(tmp_path, monkeypatch):
    pytest.importorskip("zarr")
    model = kg.Model({x: -a * x}, initial={x: 1}, params={a: 1})
    options = {"params": {a: [1, 2]}, "target": "cpu", "out": tmp_path / "run.zarr"}
    first, source = kg.solve(model, (0, 1), **options), code_of(model, {}).source("cuda").text
    templates = environment()
    heading = templates.loader.get_source(templates, "kernel/heading.j2")[0]
    changed = jinja2.DictLoader({"kernel/heading.j2": f"/* A new comment. */\n{heading}"})
    monkeypatch.setattr(templates, "loader", jinja2.ChoiceLoader([changed, templates.loader]))
    monkeypatch.setattr(Task, "piece", lambda *_: pytest.fail("It was solved again."))
    assert code_of(model, {}).source("cuda").text != source
    # A copy, since generated code is cached by the model's identity.
    assert kg.solve(copy.copy(model), (0, 1), **options)["x"].tolist() == first["x"].tolist()
