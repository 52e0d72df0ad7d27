"""Parameter tables as people save them: each gives the clean file's numbers, or is refused with its cause."""

import datetime
import decimal
import zipfile

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sympy as sp
from numpy.testing import assert_array_equal

import kerngen as kg
from kerngen.inputs.sheets.read import read_table
from kerngen.inputs.sheets.sheet import MAX_BYTES, MAX_WORKBOOK_BYTES

x, rho, sigma, k, big_km, small_km = sp.symbols("x rho sigma k KM Km")
td, u = sp.IndexedBase("td"), sp.IndexedBase("u")
MODEL = kg.Model(
    {x: -rho * x + sigma + big_km + small_km, u[0]: 1, u[1]: 1},
    params={rho: 1, sigma: 2, big_km: 1, small_km: 1, td: None},
    events=[kg.Event(at=td[k], set={x: 1})],
)
CLEAN = "id,rho,sigma\n007,1.5,10\nJosé,2800.25,-0.125\nA3,0.001,1200\n"
ROWS = [["id", "rho", "sigma"], ["007", 1.5, 10], ["José", 2800.25, -0.125], ["A3", 0.001, 1200]]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table"


@pytest.fixture
def read(path):
    def read_content(content, decimal=None):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, MODEL, decimal)

    return read_content


def write_workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        page = book.create_sheet(title)
        for row in rows:
            page.append(row)
    book.save(path)
    return book


def write_npz(path, **arrays):
    with path.open("wb") as file:
        np.savez(file, **arrays)


def assert_clean(table):
    assert table.params["rho"].tolist() == [1.5, 2800.25, 0.001]
    assert table.params["sigma"].tolist() == [10, -0.125, 1200]
    assert [labels.tolist() for labels in table.labels.values()] == [["007", "José", "A3"]]


VARIANTS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "decimal commas with tabs": GERMAN.replace(";", "\t"),
    "quoted decimal commas": '"' + GERMAN.strip().replace(";", '","').replace("\n", '"\n"') + '"',
    "thousands points": GERMAN.replace("2800", "2.800").replace("1200", "1.200"),
    "thousands commas": CLEAN.replace("2800.25", '"2,800.25"').replace("1200", '"1,200"'),
    "thousands spaces": GERMAN.replace("2800", "2\u00a0800").replace("1200", "1\u202f200"),
    "typographic minus": CLEAN.replace("-", "\u2212"),
    "exponents": CLEAN.replace("0.001", "1E-03").replace("1200", "+1.2e3"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "windows": GERMAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "spaces": CLEAN.replace(",", " , ").replace("José", '"José"'),
    "letter case": CLEAN.replace("rho,sigma", "RHO,Sigma"),
    "empty rows": CLEAN.replace("\nJ", "\n\n   \n,,\nJ") + ",,\n\n",
    "title": 'A 5" sweep of rho, sigma\nrho,28\n\n' + CLEAN,
    "title that is a name": "rho\n" + CLEAN,
    "excel's hint": "sep=;\n" + GERMAN,
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "header with a line break": CLEAN.replace("id,", '"patient\nid",'),
    "spaces between columns": CLEAN.replace(",", " "),
    "aligned columns": " " + CLEAN.replace(",", "    ").replace("\n", " \n  "),
    "spaces under a title": "A sweep of rho and sigma\nrho\n\n# " + CLEAN.replace(",", " "),
    "markdown": f"```csv\n{CLEAN}```\n",
    "a number as a header": CLEAN.replace("id,", "2024,"),
    "a number as a header, under a title": "rho\n" + CLEAN.replace("id,", "2024,"),
    "a title with a number": "Study,12,\n" + CLEAN,
    "data frame index": CLEAN.replace("id,", ","),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_variants_match_the_clean_file(read, variant):
    assert_clean(read(VARIANTS[variant]))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("rho,sigma\n", "no rows"),
        ("1,2\n3,4\n", "no header names a parameter"),
        ("name,value\nrho,28\nsigma,10\n", "a column for each input"),
        ("title\n\nrho,sigma\n1,2\n\n3,\n", "row 6, column 'sigma': the cell is empty"),
        ("rho,sigma\n1,2\n3,n/a\n", "row 3, column 'sigma': 'n/a' is not a number"),
        ("rho,sigma\n1/s,mg\n3,4\n", "row 2, column 'rho': '1/s' is not a number. If this row gives units"),
        ("rho\n1\nrho\n2\n", "row 3 is a second header"),
        ("rho\nNaN\n", "row 2, column 'rho': 'NaN' is not a finite number"),
        ("rho\n1e999\n", "not a finite number"),
        *[(f"rho\n{cell}\n", "is not a number") for cell in ("10²", "5%", "0x10", "1_0", "1 2", "1.2.3")],
        ("rho,sigma\n1,5,2\n", "row 2 has 3 cells, but the header has 2"),
        ("rho,sigma,\n1,5,2\n", "row 2, column 3: '2' has no header"),
        ("rho,sigma,id\n1,2,3\n4,5\n", "row 3 has 2 cells"),
        ('rho,id\n1,"a\n2,b\n3,c\n', "row 2: a quote is never closed"),
        ('rho,id\n1,a\n2,"b\n', "row 3: a quote is never closed"),
        ("rho,sigma,rho\n1,2,3\n", "columns 1 .* and 3 .* both give 'rho'"),
        ("rho,RHO\n1,2\n", "both give 'rho'"),
        ("id,rho,id\n1,2,3\n", "two columns are named 'id'"),
        ("km\n1\n", "could mean 'KM' or 'Km'"),
        ("id,rho\na,1\nb,2\nTotal,3\n", "row 4, column 'id': 'Total' looks like a row of totals"),
        ("rho;sigma\n1.5;1\n2,5;1\n", "mixed. A point in row 2.*a comma in row 3"),
        ("td[1],td[2]\n1,2\n", r"'td\[0\]' is missing"),
        ("td[0],td[1],td[2]\n1,2,3\n1,,3\n", r"row 3, column 'td\[1\]': the cell is empty"),
        (bytes(range(256)) * 8, "not CSV|damaged"),
        (b"\xd0\xcf\x11\xe0 workbook", "old .xls"),
        (b"PK\x03\x04 cut short", "damaged"),
        (b"PAR1\x15 cut short", "damaged"),
        ("rho" + ",a" * 10_000 + "\n1\n", "columns are more than the limit"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_refusals_name_the_place_and_the_cause(read, content, cause):
    with pytest.raises(kg.InputError, match=cause):
        read(content)


@pytest.mark.parametrize(
    ("content", "with_point", "with_comma"),
    [
        ("rho;sigma\n1.234;5\n", 1.234, 1234),
        ('rho,sigma\n"1,234",5\n', 1234, 1.234),
        ("rho\tsigma\n1,234\t5\n", 1234, 1.234),
        ("rho\n1,234\n", 1234, 1.234),
    ],
)
def test_an_ambiguous_mark_needs_the_option(read, content, with_point, with_comma):
    with pytest.raises(kg.InputError, match=r"row 2, column 'rho': .* is ambiguous.*--decimal"):
        read(content)
    assert read(content, ".").params["rho"].tolist() == [with_point]
    assert read(content, ",").params["rho"].tolist() == [with_comma]


def test_other_cells_settle_a_mark_only_when_they_prove_it(read):
    assert read("rho;sigma\n1.234;0.5\n").params["rho"].tolist() == [1.234]
    assert read("rho\n1,234\n0,5\n").params["rho"].tolist() == [1.234, 0.5]
    # The point may be a slip of the hand: nothing shows that this file groups thousands.
    with pytest.raises(kg.InputError, match="ambiguous"):
        read("rho;sigma\n1.234;0,5\n")
    with pytest.raises(kg.InputError, match="not a number with a decimal comma"):
        read("rho\n0.5\n", ",")


@pytest.mark.parametrize(
    ("header", "meant"),
    [
        *[(header, "rho") for header in ("rh0", "roh", "ro", "rhoo", "rho (1/s)", "rho_value", "\u03c1")],
        *[(header, "x") for header in ("x0", "x(0)", "initial_x")],
        ("td1", "td"),
        ("K_m", "KM"),
        ("u", r"u\[0\]"),
    ],
)
def test_a_near_miss_is_an_error(read, header, meant):
    for content in (f"{header}\n1\n", f"sigma,{header}\n1,2\n"):
        with pytest.raises(kg.InputError, match=f"Did you mean '{meant}'"):
            read(content)


def test_labels_are_carried_unchanged_with_a_notice(read):
    table = read("id,rho,age,weight,sex,big\n007,1,31,70.5,f,12345678901234567890\n08,2,-4,80,,1\n")
    assert {name: labels.tolist() for name, labels in table.labels.items()} == {
        "id": ["007", "08"],
        "age": [31, -4],
        "weight": [70.5, 80],
        "sex": ["f", ""],
        "big": ["12345678901234567890", "1"],
    }
    assert "'id', 'age', 'weight', 'sex', 'big'" in table.notices[0]


@pytest.mark.parametrize("mark", ".,")
def test_floats_come_back_bit_for_bit(read, mark):
    values = np.random.default_rng(0).integers(0, 2**64, 5000, dtype=np.uint64).view(np.float64)
    values = np.append(values[np.isfinite(values)], [-0.0, 5e-324, 0.1 + 0.2])
    table = read("rho\n" + "\n".join(map(repr, values.tolist())).replace(".", mark))
    assert table.params["rho"].tobytes() == values.tobytes()


def test_states_and_indexed_parameters(read):
    table = read("# x,u[1],Km,td[1],td[0],td [2]\n1,2,3,5,4,6\n7,8,9,,10,\n11,12,13,15,14\n")
    assert {name: values.tolist() for name, values in table.initial.items()} == {
        "x": [1, 7, 11],
        "u[1]": [2, 8, 12],
    }
    assert list(table.params) == ["Km", "td"]
    assert_array_equal(table.params["td"], [[4, 5, 6], [10, np.nan, np.nan], [14, 15, np.nan]])


def test_workbook_with_notes_a_title_and_numbers_as_text(path):
    rows = [["Sweep"], [], *([None, *row] for row in ROWS)]
    rows[3][1], rows[4][2] = 7, "2800,25"
    book = write_workbook(path, notes=[["rho", "the Rayleigh number"], ["sigma", "another"]], data=rows)
    book["data"]["B4"].number_format = "000"
    book.save(path)
    assert_clean(read_table(path, MODEL))


def test_stored_numbers_are_never_taken_for_thousands(path):
    write_workbook(path, data=[["rho"], [1.234], ["1.000,5"]])
    assert read_table(path, MODEL).params["rho"].tolist() == [1.234, 1000.5]


@pytest.mark.parametrize(
    ("sheets", "cause"),
    [
        ({"a": ROWS, "b": ROWS}, "several sheets .* 'a', 'b'"),
        ({"a": [["rho", "sigma"], [1, "=A2*2"]]}, "row 2, column 'sigma'.*formula"),
        ({"a": [["rho"], [datetime.date(2024, 5, 1)]]}, "'2024-05-01' is not a number"),
    ],
)
def test_workbook_refusals(path, sheets, cause):
    write_workbook(path, **sheets)
    with pytest.raises(kg.InputError, match=cause):
        read_table(path, MODEL)


def test_parquet(path):
    columns = dict(zip(ROWS[0], zip(*ROWS[1:], strict=True), strict=True))
    columns["sigma"] = [decimal.Decimal(value) for value in columns["sigma"]]
    pq.write_table(pa.table({**columns, "td": [[1, 2], [], [3]]}), path)
    table = read_table(path, MODEL)
    assert_clean(table)
    assert_array_equal(table.params["td"], [[1, 2], [np.nan, np.nan], [3, np.nan]])


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ([1.0, None], "row 2, column 'rho': the cell is empty"),
        ([1.0, np.nan], "row 2, column 'rho': the cell is empty or NaN"),
        ([[[1.0]]], "nested"),
        ([{"a": 1}], "nested"),
        ([datetime.date(2024, 5, 1)], "not a number"),
    ],
)
def test_parquet_refusals(path, cells, cause):
    pq.write_table(pa.table({"rho": cells}), path)
    with pytest.raises(kg.InputError, match=cause):
        read_table(path, MODEL)


def test_npz(path):
    columns = dict(zip(ROWS[0], zip(*ROWS[1:], strict=True), strict=True))
    write_npz(path, **columns, u=np.arange(6).reshape(3, 2), x=4)
    table = read_table(path, MODEL)
    assert_clean(table)
    assert [values.tolist() for values in table.initial.values()] == [[0, 2, 4], [1, 3, 5], [4, 4, 4]]


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"rho": [1, 2], "sigma": [1, 2, 3]}, "'rho' has 2, 'sigma' has 3"),
        ({"rho": np.array([{}])}, "Python objects"),
        ({"rho": [1j]}, "complex"),
    ],
)
def test_npz_refusals(path, arrays, cause):
    write_npz(path, **arrays)
    with pytest.raises(kg.InputError, match=cause):
        read_table(path, MODEL)


def test_missing_and_oversized_files(path):
    with pytest.raises(kg.InputError, match="No such file"):
        read_table(path, MODEL)
    with path.open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(kg.InputError, match="limit of 1,024 MiB"):
        read_table(path, MODEL)


def test_a_small_archive_that_unpacks_past_the_limit(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("[Content_Types].xml", "")
        with archive.open("xl/worksheets/sheet1.xml", "w") as entry:
            for _ in range(1 + MAX_WORKBOOK_BYTES // 2**20):
                entry.write(bytes(2**20))
    with pytest.raises(kg.InputError, match="unpacks to more than the limit"):
        read_table(path, MODEL)


def test_parquet_whose_repeated_text_unpacks_past_the_limit(path):
    labels = pa.DictionaryArray.from_arrays(np.zeros(20_000, np.int32), ["a" * 100_000])
    pq.write_table(pa.table({"rho": np.ones(20_000), "id": labels}), path, store_schema=False)
    with pytest.raises(kg.InputError, match="'id' unpacks to more than the limit"):
        read_table(path, MODEL)
