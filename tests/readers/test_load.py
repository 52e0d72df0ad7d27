"""kg.load on Python files."""

import sys

import pytest

import kerngen as kg
from kerngen.readers.load import load_object

HEAD = "import kerngen as kg, sympy as sp\nx = sp.Symbol('x')\n"


def write(folder, body, name="m.py"):
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(HEAD + body)
    return folder / name


def test_one_model_under_two_names_and_no_main_block(tmp_path):
    path = write(tmp_path, "a = b = kg.Model({x: -x})\nif __name__ == '__main__':\n    1 / 0\n")
    assert kg.load(path).name == kg.load(str(path)).name == "model"


def test_a_name_picks_one_of_several(tmp_path):
    path = write(tmp_path, "slow = kg.Model({x: -x}, name='s')\nfast = kg.Model({x: -9 * x}, name='f')\n")
    assert kg.load(f"{path}:fast").name == "f"
    for suffix, message in [
        ("", "several: slow, fast"),
        (":fsat", "Did you mean 'fast'"),
        (":x", "a Symbol"),
    ]:
        with pytest.raises(kg.ModelError, match=message):
            kg.load(f"{path}{suffix}")


def test_other_kinds_can_be_picked(tmp_path):
    path = write(tmp_path, "wind = kg.Table([0, 1], [2, 3])\n")
    assert load_object(path, (kg.Model, kg.Table)).values.tolist() == [2, 3]
    with pytest.raises(kg.ModelError, match="defines no Model"):
        kg.load(path)


def test_what_is_no_file(tmp_path):
    for path, message in [(tmp_path / "no.py", "no file"), (tmp_path, "directory"), (3, "not a int")]:
        with pytest.raises(kg.InputError, match=message):
            kg.load(path)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("y = 1 / 0", "ZeroDivisionError"),
        ("y = = 2", "SyntaxError"),
        ("m = kg.Model({x: sp.Symbol('k')})", "unknown symbol 'k'"),
        ("raise SystemExit(3)", "exits (3)"),
        ("open('absent.csv')", "FileNotFoundError"),
        ("sp.Matrix([[0]]).inv()", "NonInvertibleMatrixError"),
    ],
)
def test_an_error_shows_the_users_line_only(tmp_path, line, cause):
    path = write(tmp_path, line + "\n")
    with pytest.raises(kg.ModelError) as caught:
        kg.load(path)
    place, source, message = str(caught.value).splitlines()
    assert (place, source.strip()) == (f"{path}, line 3:", line)
    assert cause in message
    assert caught.value.__suppress_context__


def test_an_error_in_a_neighbour_shows_both_lines(tmp_path):
    write(tmp_path, "def rate():\n    return undefined\n", "helper.py")
    with pytest.raises(kg.ModelError, match=r"(?s)m\.py, line 4.*helper\.py, line 4.*NameError"):
        kg.load(write(tmp_path, "import helper\nhelper.rate()\n"))


def test_each_file_gets_its_own_neighbours(tmp_path):
    before = list(sys.path), list(sys.argv)
    for rate in (2, 3):
        folder = tmp_path / str(rate)
        write(folder, f"RATE = {rate}\n", "constants.py")
        model = kg.load(write(folder, "from constants import RATE\nm = kg.Model({x: RATE})\n"))
        assert list(model.rhs.values()) == [rate]
    assert (sys.path, sys.argv) == before


def test_a_file_from_windows_with_a_dataclass(tmp_path):
    body = "from dataclasses import *\n@dataclass\nclass P:\n    k: 'float'\nm = kg.Model({x: P(2).k}) #µ"
    (tmp_path / "M.PY").write_bytes((HEAD + body).replace("\n", "\r\n").encode("utf-8-sig"))
    assert list(kg.load(tmp_path / "M.PY").rhs.values()) == [2]
