"""The waits before a first result: imports, compilation, and reading a parameter table."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy.integrate import solve_ivp

import kerngen as kg
from benchmarks.ensembles import scaled_error
from benchmarks.processes import with_empty_cache
from benchmarks.results import Reading, Row
from benchmarks.settings import ROOT, scaled
from benchmarks.timing import best_time, timed
from tests import problems

LORENZ_SCRIPT = """
import kerngen as kg, numpy as np
from examples.lorenz import lorenz
assert kg.solve(lorenz, (0, 1), params={"rho": np.linspace(0, 21, 1000)}, target="cpu").ok.all()
"""


def _first_result(name: str, method: str, rtol: float = 1e-6) -> Reading:
    """One trajectory of a published problem, from a model that is already built."""
    model, problem = problems.model(name), problems.problem(name)
    options = {"method": method, "rtol": rtol, "atol": 1e-10, "target": "cpu"}
    seconds, solution = timed(lambda: kg.solve(model, problem["t_span"], **options))
    expected = np.array([problem["reference"][state] for state in problem["initial"]])
    return Reading(f"kerngen {method}", seconds, "s", scaled_error(solution.y, expected, 1e-4), 1e-4)


def _first_network_result(species: int) -> Reading:
    """A seeded network of reversible bindings A + B <-> C, with about five reactions for each species."""
    random, pairs = np.random.default_rng(1), species * 5 // 2
    a, b, c = np.array([random.choice(species, 3, replace=False) for _ in range(pairs)]).T
    kinds, start = np.arange(pairs) % 5, random.uniform(0.5, 1.5, species)
    on, off = random.uniform(0.5, 1.5, (2, 5))
    slopes = {f"s{i}": "0" for i in range(species)}
    for *members, kind in zip(a, b, c, kinds, strict=True):
        flow = f"(on{kind}*s{members[0]}*s{members[1]} - off{kind}*s{members[2]})"
        for member, sign in zip(members, "--+", strict=True):
            slopes[f"s{member}"] += sign + flow
    params = {f"{name}{kind}": rates[kind] for name, rates in (("on", on), ("off", off)) for kind in range(5)}
    model = kg.Model(slopes, initial=dict(zip(slopes, start, strict=True)), params=params)
    seconds, solution = timed(lambda: kg.solve(model, (0, 1), method="tsit5", target="cpu"))

    def reference_slopes(t, y):
        flows = on[kinds] * y[a] * y[b] - off[kinds] * y[c]
        return sum(
            sign * np.bincount(members, flows, species) for members, sign in ((a, -1), (b, -1), (c, 1))
        )

    expected = solve_ivp(reference_slopes, (0, 1), start, "DOP853", rtol=1e-12, atol=1e-12).y[:, -1]
    return Reading("kerngen tsit5", seconds, "s", scaled_error(solution.y, expected), 1e-4)


def _python(*arguments) -> None:
    # An installed package has its bytecode, even where the environment forbids writing any.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    command = [sys.executable, *map(str, arguments)]
    subprocess.run(command, check=True, cwd=ROOT, env=environment, stdout=subprocess.DEVNULL)


def latency():
    yield Row(
        "first Lorenz solve, empty cache", with_empty_cache(_first_result, "lorenz", "tsit5"), at_most=1.5
    )

    _python("-c", LORENZ_SCRIPT)
    whole = Reading("the whole process", best_time(lambda: _python("-c", LORENZ_SCRIPT)))
    yield Row("new process, warm cache, with imports", whole, at_most=1)


def compilation():
    yield Row("POLLU, 20 states", with_empty_cache(_first_result, "pollu", "rodas5p"), at_most=4)
    yield Row("multisite2, 66 states", with_empty_cache(_first_result, "multisite2", "rodas5p"), at_most=15)
    species = int(scaled(350, 35))
    yield Row(
        f"mass-action network, {species} states",
        with_empty_cache(_first_network_result, species),
        at_most=30,
    )


def tables():
    """The whole command over an empty span, imports included, bounds the reading from above."""
    import pyarrow
    import pyarrow.csv
    import pyarrow.parquet

    def run(path: Path) -> None:
        _python(*"-m kerngen run examples/lorenz.py --t-span 0 0 --target cpu --params".split(), path)

    rows = int(scaled(1e6, 1e4))
    columns = np.random.default_rng(1).uniform(1, 20, (3, rows))
    table = pyarrow.table(dict(zip(("sigma", "rho", "beta"), columns, strict=True)))
    with tempfile.TemporaryDirectory() as folder:
        for kind, write in (("CSV", pyarrow.csv.write_csv), ("Parquet", pyarrow.parquet.write_table)):
            path = Path(folder, f"params.{kind.lower()}")
            write(table, path)
            reading = Reading("all of kerngen run --params", best_time(lambda path=path: run(path)))
            yield Row(f"{kind}, {rows:,} rows of three full-precision columns", reading, at_most=3)
