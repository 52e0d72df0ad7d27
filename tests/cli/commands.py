"""The models that the commands are tried on, and ways to run those."""

import io

import pandas as pd
from click.testing import CliRunner

from kerngen.cli import main

MODELS = """
import sympy as sp, kerngen as kg
print("loading")
x, rho, sigma, k = sp.symbols("x rho sigma k")
td = sp.IndexedBase("td")
common = dict(initial={x: 1}, params={rho: 1, sigma: 0})
growth = kg.Model({x: sigma - rho * x**2}, **common, observables={"twice": 2 * x}, name="growth")
noisy = kg.Model({x: -rho * x}, **common, noise={x: 1})
dosed = kg.Model({x: 0}, initial={x: 0}, params={td: None}, events=[kg.Event(at=td[k], set={x: x + 1})])
rising = kg.Model({x: 1 - x}, initial={x: 0}, params={k: 2}, events=[kg.Event(when=x > k, set={x: 0}, name="fire")])
"""
GROWTH = "run models.py:growth --t-span 0 1"


def kerngen(arguments, status=0):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def printed(arguments, status=0):
    text = kerngen(f"{arguments} -o -", status).stdout
    return pd.read_csv(io.StringIO(text))
