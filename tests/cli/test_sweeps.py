"""Logarithmic sweeps."""

from fractions import Fraction

import pytest
from numpy.testing import assert_allclose

import kerngen as kg
from kerngen.cli.values import numbers
from tests.cli.commands import GROWTH, kerngen, printed

DECADES = [0.001, 0.01, 0.1, 1, 10, 100, 1000]


@pytest.mark.parametrize(
    ("text", "every", "expected"),
    [
        ("1e-3:1e3:7:log", 1, DECADES),
        ("1e-3:1e3:61:log", 10, DECADES),
        ("1e-3:1e3:600001:LOG", 100_000, DECADES),
        ("1e3:1e-3:7:log", 1, DECADES[::-1]),
        ("-1e-3:-1e3:7:log", 1, [-value for value in DECADES]),
        ("-1e3:-1e-3:13:log", 2, [-value for value in DECADES[::-1]]),
        ("1e-300:1e300:601:log", 1, [float(f"1e{power}") for power in range(-300, 301)]),
        ("3e-7:3e-4:4:log", 1, [3e-7, 3e-6, 3e-5, 3e-4]),
        ("1:1024:11:log", 1, [2**power for power in range(11)]),
        ("27:1:4:log", 1, [27, 9, 3, 1]),
        ("5e-324:1.7976931348623157e308:3:log", 2, [5e-324, 1.7976931348623157e308]),
        ("0.3:7:2:log", 1, [0.3, 7]),
        ("7:0.3:1:log", 1, [7]),
        ("0.3:0.3:3:log", 1, [0.3] * 3),
    ],
)
def test_round_values_are_exact(text, every, expected):
    assert numbers(text, "--param")[::every].tolist() == expected


def test_values_are_a_constant_factor_apart():
    values = numbers("0.37:91.3:12:log", "--param")
    assert values[[0, -1]].tolist() == [0.37, 91.3]
    assert_allclose((values[1:] / values[:-1]) ** 11, float(Fraction(9130, 37)), rtol=1e-13)


def test_parameters_initial_values_and_times_take_them():
    table = printed(f"{GROWTH} --param rho=0.1:10:3:log --initial x=4:1:3:log --saveat 0.01:1:3:log")
    grid = [[rho, x, t] for rho in (0.1, 1, 10) for x in (4, 2, 1) for t in (0.01, 0.1, 1)]
    assert table[["rho", "initial_x", "t"]].values.tolist() == grid
    assert_allclose(table.x, [x / (1 + rho * x * t) for rho, x, t in grid], rtol=1e-5)


def test_plots_get_logarithmic_axes():
    kerngen(f"{GROWTH} --param rho=1e-3:1e3:61:log -o out.npz")
    assert kg.open("out.npz").plot("x").axes[0].get_xscale() == "log"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--param rho=0:1:5:log", "cannot reach or cross 0"),
        ("--initial x=-1:1:5:log", "cannot reach or cross 0"),
        ("--saveat 0:1:5:log", "cannot reach or cross 0"),
        ("--param rho=1:2:log", "start:stop:count:log"),
        ("--saveat 1:2:log", "start:stop:count:log"),
        ("--param rho=1:2:5:ln", "start:stop:count:log"),
        ("--param rho=1:inf:5:log", "start:stop:count:log"),
        ("--param rho=1:2:0:log", "whole count"),
        ("--param rho=1:2:1e30:log", "do not fit in memory"),
        ("--saveat 0.1:1:1e9:log", "more than the limit"),
    ],
)
def test_bad_ones_are_refused(flags, cause):
    assert cause in kerngen(f"{GROWTH} {flags}", 2).stderr
