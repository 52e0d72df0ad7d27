"""Tables for models with arrays of states and complex names. No misnamed column passes for a label."""

import re

import numpy as np
import pytest
import sympy as sp

import kerngen as kg

u, psi = sp.IndexedBase("u"), sp.IndexedBase("psi")
i, j = sp.Idx("i", 100), sp.Idx("j", 2)
MODEL = kg.Model(
    {u[i]: "-k * u[i]", psi[j]: "g * psi[j]"}, params={"k": 1, "g": 1j}, initial={u[i]: 0, "psi": [1j, 0]}
)


def solved(tmp_path, headers, cell="2"):
    path = tmp_path / "table.csv"
    path.write_text(f"{','.join(headers)}\n{','.join([cell] * len(headers))}\n")
    return kg.solve(MODEL, (0, 1), params=path)


@pytest.mark.parametrize("elements", [range(1, 101), range(101)])
def test_an_element_outside_its_array_is_refused(tmp_path, elements):
    with pytest.raises(kg.InputError, match=r"'u\[100\]' names no element.*'u\[0\]' to 'u\[99\]'"):
        solved(tmp_path, [f"u[{k}]" for k in elements])


@pytest.mark.parametrize(
    ("header", "meant"),
    [
        ("g.imag", "g.im"),
        ("Re(g)", "g.re"),
        ("real_g", "g.re"),
        ("psi[1].im", "psi.im[1]"),
        ("Im psi[0]", "psi.im[0]"),
        ("initial_psi.im[0]", "psi.im[0]"),
    ],
)
def test_another_spelling_of_a_part_is_refused(tmp_path, header, meant):
    with pytest.raises(kg.InputError, match=re.escape(f"Did you mean {meant!r}")):
        solved(tmp_path, ["k", header])


@pytest.mark.parametrize("cell", ["1+2j", "(1e-3-2j)", "0.5i"])
def test_a_complex_cell_is_pointed_to_parts(tmp_path, cell):
    with pytest.raises(kg.InputError, match="two columns"):
        solved(tmp_path, ["g"], cell)


def test_parts_and_elements_are_read(tmp_path):
    sol = solved(tmp_path, ["g.re", "psi.im[1]", "u[99]", "real"])
    np.testing.assert_allclose(sol["psi"], [np.array([1j, 2j]) * np.exp(2 + 1j)], rtol=1e-5)
    np.testing.assert_allclose(sol["u"][0, -2:], [0, 2 / np.e], rtol=1e-5)
