"""The ways to run a Recipe. Each gives results by name, and gradients by ("grad", name), members first."""

import pickle
from unittest import mock

import numpy as np
import pandas as pd

import kerngen as kg
from tests.pairs.recipe import END, RATES, SAVEAT
from tests.vendored import run_main


def samples_of(r):
    return 1 if r.has("fit") else 20_000 if r.has("jumps") else 48 if r.has("noise") else 1


def run(r, seen, target, folder):
    """`seen` is the loss's datum, with the shape (members, times)."""
    model, single = r.model(), r.options.get("dtype") == "float32"
    options = r.options | {"save": list(r.saved), "target": target, "params": {"k": RATES}}
    if r.has("noise", "jumps"):
        options["samples"] = samples_of(r)
    elif "dt" not in options:
        options |= {"rtol": 1e-5, "atol": 1e-6} if single else {"rtol": 1e-9, "atol": 1e-10}
    if r.has("loss", "reverse", "fit"):
        options["loss"] = "seen * probe" if r.has("jumps") else "(probe - seen)**2"
        options["data"] = {"seen": seen[:, 0] if r.has("steady") else seen}
    if r.has("fit"):
        options |= {"estimate": {"p": (0.6, 0.8)}, "starts": {"p": [0.68]}}
        if options.pop("sensitivities", None):
            options.setdefault("differentiation", "forward")
    if r.has("generate"):
        return _generated(r, model, options, folder)
    if r.records:
        options.pop("data", None)
        study = _study(r, model, seen)
        return _fitted(study.fit(**options)) if r.has("fit") else _read(r, study.solve(**options))
    if r.has("fit"):
        return _fitted(kg.fit(model, (0, END), saveat=SAVEAT, **options))
    if r.has("steady"):
        return _read(r, kg.steady_state(model, **options))
    if r.has("periodic"):
        return _read(r, kg.steady_state(model, END, saveat=SAVEAT, **options))
    if r.has("simulation"):
        return _windows(r, model, options)
    return _read(r, kg.solve(model, (0, END), saveat=SAVEAT, **options))


def _read(r, sol):
    names = [*r.saved, *r.options.get("summaries", ())]
    found = {name: sol[name] for name in names} | ({"loss": sol.loss} if r.has("loss", "reverse") else {})
    differentiated = ["loss"] if r.has("reverse") else list(found) if r.has("forward") else []
    shape = len(RATES), samples_of(r), -1
    gradients = {("grad", name): np.reshape(sol.grad(name), (*shape, 2)) for name in differentiated}
    return {name: np.reshape(values, shape) for name, values in found.items()} | gradients


def _fitted(fit):
    return {"estimate": np.reshape(fit.best["p"], (1, 1, 1)), "least": np.reshape(fit.loss, (1, 1, 1))}


def _study(r, model, seen):
    rows = []
    for subject, data in enumerate(seen):
        observed = [{"TIME": time, "seen": datum} for time, datum in zip(SAVEAT, data, strict=True)]
        rows += [{"ID": subject} | row for row in sorted(r.records + observed, key=lambda row: row["TIME"])]
    return kg.Study(model, pd.DataFrame(rows), ["x"], lag={"x": r.lag})


def _windows(r, model, options):
    """Two windows, with a pickle between them. Firings wait at the seam."""
    with mock.patch("kerngen.run.solver.kernel_for"):  # That of `solve` would be compiled for nothing.
        solver = kg.Solver(model, **options)
    simulation = solver.start(0)
    first = _read(r, simulation.advance(1, saveat=SAVEAT[:1]))
    simulation = pickle.loads(pickle.dumps(simulation))  # A double of a GPU has no room for both.
    second = _read(r, simulation.advance(END, saveat=SAVEAT[1:]))

    def joined(key):
        name, both = key[1] if isinstance(key, tuple) else key, (first[key], second[key])
        if name == "peak":
            higher = first[name] > second[name]
            return np.where(higher if key == name else higher[..., None], *both)
        return sum(both) if name == "area" else np.concatenate(both, axis=2)

    return {key: joined(key) for key in first}


def _generated(r, model, options, folder):
    """Each sample is a trajectory of the C batch."""
    # What only Python does has no option here, so it is asked for as a user would guess.
    if r.records or r.has("simulation"):
        kg.generate(_study(r, model, np.ones((3, 3))) if r.records else object.__new__(kg.Simulation))
    options |= {"steady": True} if r.has("steady") else {"period": END} if r.has("periodic") else {}
    target, data, samples = options.pop("target"), options.pop("data", None), samples_of(r)
    del options["params"]
    options.pop("samples", None)
    count, summaries = len(RATES) * samples, list(options.get("summaries", ()))

    # For each output: its names, its times, and whether it is a gradient.
    outputs = {"saved": (list(r.saved), len(SAVEAT), False)}
    outputs |= {"summaries": (summaries, 1, False)} if summaries else {}
    if r.has("forward"):
        slopes = {"saved": "saved_gradients", "summaries": "summary_gradients"}
        outputs |= {slopes[member]: (names, times, True) for member, (names, times, _) in outputs.items()}
    outputs |= {"loss": (["loss"], 1, False)} if data else {}
    outputs |= {"loss_gradients": (["loss"], 1, True)} if data and r.has("forward", "reverse") else {}

    def array(name, values):
        return f"const m_real {name}[] = {{{', '.join(map(str, np.ravel(values)))}}};\n"

    body = array("rates", RATES) + f"static m_real params[M_PARAMS][{count}];\n"
    body += f"m_default_params(params[0], {count});\n"
    body += f"for (int i = 0; i < {count}; i++) params[M_PARAM_K][i] = rates[i / {samples}];\n"
    members = f".count = {count}, .t1 = {END}, .params = params[0], .param_columns = {count}"
    if data:
        options["data"], size = ["seen"], len(SAVEAT) * count
        body += array("data", data["seen"].T) + f"static m_real seen[{size}];\n"
        body += f"for (int i = 0; i < {size}; i++) seen[i] = data[i / {samples}];\n"
        members += f", .data[M_DATUM_SEEN] = {{seen, {len(SAVEAT)}, {count}}}"
    for member, (names, times, slope) in outputs.items():
        body += f"static m_real {member}[{(1 + slope) * len(names) * times * count}];\n"
        members += f", .{member} = {member}"
    body += f"CHECK(SOLVE(&((m_batch){{{members}}}), NULL) == M_OK);\n"
    body += "".join(f"SHOW({member});" for member in outputs)
    defines = ["-DWITHOUT_ADVANCE"] * r.has("delays")
    shown, found = run_main(folder, model, target, body, defines, saveat=SAVEAT, **options), {}
    for member, (names, times, slope) in outputs.items():
        values = shown[member].reshape(1 + slope, len(names), times, len(RATES), samples)
        for name, each in zip(names, values.transpose(1, 3, 4, 2, 0), strict=True):
            found |= {("grad", name): each} if slope else {name: each[..., 0]}
    return found
