"""No row of a table is lost, merged or invented."""

import datetime
import io
import random

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import kerngen as kg
from kerngen.inputs.sheets import misspelling
from kerngen.inputs.sheets.read import read_table

MODEL = kg.Model({"x": "-dose * x / V"}, params={"dose": 1, "V": 1, "td": [0]})
NAMED = "id,dose,V\nAnn,100,30\nBob,150,28\nEve,230,20\n"
NUMBERED = "id,dose,V\n1,100,30\n2,150,28\n3,230,20\n"


@pytest.fixture
def read(tmp_path):
    def read_content(content, model=MODEL):
        (tmp_path / "table").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / "table", model)

    return read_content


def saved(write, *arguments, **options):
    stream = io.BytesIO()
    write(stream, *arguments, **options)
    return stream.getvalue()


def workbook(rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.active["B9"].number_format = "0.0"
    return saved(book.save)


def cells(text):
    return [[float(c) if c.isdigit() else c or None for c in line.split(",")] for line in text.splitlines()]


@pytest.mark.parametrize(
    ("content", "row"),
    [
        ('id,dose,V\nAnn,100,30\n",150,28\n",200,26\n', 3),
        ('id,dose,V\nAnn,100,30\n",150,28\nBob,1,2\n",200,26\nEve,3,4\n', 3),
        ('id,dose,V\nAnn,100,30\n",150,28\n', 3),
        ('dose;V;site\n100;30;A\n1,5;28;"\n200;26;"\n', 3),
        ('dose,id,V\n100,A,30\n150,",28\n200,",26\n', 3),
        ('id,dose,V\nAnn,100,30\nBob,",28\nEve,",26\n', 3),
        ('id,dose,V\nAnn,100,30\n",n/a,\n",200,26\n', 3),
        ('id,site,dose\nA,B,1\nC,",2\n",D,3\n', 3),
        ('id dose V\nAnn 100 30\n" 150 28\n" 200 26\n', 3),
        ('id,dose\n"big one,1\nsmall 5",2\n', 2),
        ('id,site,dose,td[0],td[1]\nA,B,1,2,3\n",",4,5,6\n', 3),
    ],
)
def test_ditto_marks_merge_nothing(read, content, row):
    with pytest.raises(kg.InputError, match=f"row {row}: .*quote.*ditto"):
        read(content)


def test_a_label_may_hold_line_breaks_and_commas(read):
    table = read('id,dose\n"Smith,\nJohn",1\n"seen twice,\nwell, 3 times",2\n')
    assert table.labels["id"].tolist() == ["Smith,\nJohn", "seen twice,\nwell, 3 times"]


@pytest.mark.parametrize("as_workbook", [False, True])
@pytest.mark.parametrize(
    ("content", "row"),
    [
        (NAMED + "Mean,160,26\nSD,65.6,5.3\n", 5),
        (NAMED + "\nMean:,1,2\nSD,3,4\nn,3,3\n", 6),
        (NAMED + "SD,66,5.3\n", 5),
        (NAMED + "Min,100,20\nMax,230,30\n", 5),
        (NAMED + "Group A total,480,78\nJoe,1,2\n", 5),
        (NAMED + "Std. Dev.,,5\n", 5),
        (NAMED + ",480,78\n", 5),
        (NAMED.replace("Ann", "Total,480,78\nAnn"), 2),
        (NUMBERED + "Median (n = 3),1,2\n", 5),
        (NUMBERED + "CV %,1,2\n", 5),
        (NUMBERED + "Subtotal,1,2\n4,5,6\n", 5),
    ],
)
def test_rows_of_statistics_are_not_solved(read, content, row, as_workbook):
    with pytest.raises(kg.InputError, match=f"row {row}, column 'id': .* totals or statistics"):
        read(workbook(cells(content)) if as_workbook else content)


@pytest.mark.parametrize(
    "labels",
    ["Ann Bob Max", "ND MN SD", "low mean high", "min mean max", "p5 median p95", "Y Y N", "mean 1 2"],
)
def test_labels_that_only_sound_like_statistics(read, labels):
    rows = [f"{label},{dose}" for label, dose in zip(labels.split(), (1, 2, 2), strict=True)]
    assert read("\n".join(["id,dose", *rows])).labels["id"].tolist() == labels.split()


@pytest.mark.parametrize("as_workbook", [False, True])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("id,dose\n1,100\n2,150\n\nid,dose,V\n3,200,26\n", "row 5 is a second header .'id', 'dose', 'V'"),
        ("id,dose,V\n1,100,30\n\nid,dose\n3,200\n", "row 4 is a second header"),
        ("id,dose,V\n1,100,30\nid,V,dose\n3,26,200\n", "row 3 is a second header"),
        ("dose\n100\nid,dose\n3,200\n", "row 3 is a second header"),
        ("1,100,30\nid,dose,V\n2,150,28\n", "row 1 .* looks like data, but lies above the header in row 2"),
        ("Ann,100,30\nid,dose,V\nBob,150,28\n", "row 1 .* looks like data"),
        ("id,dsoe\n1,100\n\nid,dose,V\n3,200,26\n", "row 2 .* looks like data"),
    ],
)
def test_no_block_is_dropped(read, content, cause, as_workbook):
    with pytest.raises(kg.InputError, match=cause):
        read(workbook(cells(content)) if as_workbook else content)


def test_a_row_of_unsaved_formulas_is_not_taken_for_empty(read):
    assert read(workbook([["dose"], [1], [], [2]])).params["dose"].tolist() == [1, 2]
    with pytest.raises(kg.InputError, match="row 3 holds formulas"):
        read(workbook([["dose", "V"], [1, 2], ["=A2*2", "=B2"]]))


def test_a_block_that_a_crash_zeroed(read):
    text = "id,dose\n" + "".join(f"a{k},{k}\n" for k in range(200))
    with pytest.raises(kg.InputError, match="row 3 is damaged"):
        read(text[:15] + "\0" * 50 + text[65:])


def test_durations_and_dates_are_not_counted_in_ticks(read):
    hours = [datetime.timedelta(hours=1), datetime.timedelta(hours=2)]
    frames = [pd.DataFrame({"dose": c}) for c in (hours, pd.period_range("2024-01", periods=2, freq="M"))]
    files = [saved(frame.to_parquet) for frame in frames]
    files += [saved(np.savez, dose=np.array([1, 2], kind)) for kind in ("m8[h]", "M8[Y]", "m8")]
    for content in files:
        with pytest.raises(
            kg.InputError, match=r"row 1, column 'dose': .* holds (durations|dates|pandas.period)"
        ):
            read(content)
    labelled = saved(lambda stream: pq.write_table(pa.table({"dose": [1, 2], "wait": hours}), stream))
    assert read(labelled).labels["wait"][0] == "3600000000 microseconds"


def test_a_number_among_the_headers(read):
    table = read("dose,V,2024\n100,30,1\n150,28,2\n")
    assert table.params["V"].tolist() == [30, 28] and table.labels["2024"].tolist() == [1, 2]
    with pytest.raises(kg.InputError, match="a column for each input"):
        read("dose,100,150\nV,30,28\n")


@pytest.mark.parametrize("options", [{}, {"fmt": "%26.18e"}, {"delimiter": "\t"}, {"comments": ""}])
def test_what_savetxt_writes(read, options):
    values = np.random.default_rng(0).normal(size=(5, 3))
    table = read(saved(np.savetxt, values, header="A sweep\ndose V td[0]", **options))
    assert np.array_equal(np.column_stack(list(table.params.values())), values)


@pytest.mark.parametrize(
    "content",
    [
        "dose (mg)\n1 000\n",
        "dose mg;id\n1 000;a\n",
        "id dose\nMary Ann 5\n",
        "id\tdose mg\nP 1\t5\n",
        "V\tid\n1 000\n",
    ],
)
def test_spaces_within_cells_part_nothing_silently(read, content):
    with pytest.raises(kg.InputError):
        read(content)


def test_headers_keep_alike_letters_apart(read):
    model = kg.Model({"x": 1}, params={"\u03d5": 1, "\u03c6": 1, "\u03bc": 1, "m2": 1})
    table = read("\u03c6,\u03d5,\u00b5\n1,2,3\n", model)
    assert {name: values[0] for name, values in table.params.items()} == {
        "\u03c6": 1,
        "\u03d5": 2,
        "\u03bc": 3,
    }
    with pytest.raises(kg.InputError, match="Did you mean 'm2'"):
        read("x,m\u00b2\n1,2\n", model)


def test_wide_tables_compare_few_names_in_full(read, monkeypatch):
    model, compared = kg.Model({"x": 1}, params={f"parameter_{k}": 1 for k in range(500)}), []
    one_slip = misspelling._one_slip
    monkeypatch.setattr(misspelling, "_one_slip", lambda *pair: compared.append(pair) or one_slip(*pair))
    labels = [f"{'observation' * 15}_{k}" if k % 2 else f"covariate_{k}" for k in range(2000)]
    assert len(read(",".join(["x", *labels]) + "\n1" + ",a" * 2000, model).labels) == 2000
    assert len(compared) < 2000
    with pytest.raises(kg.InputError, match="Did you mean 'parameter_417'"):
        read("x,paramtter_417x\n1,2\n", model)


def mutated(chance, data, pieces):
    for _ in range(chance.randint(1, 3)):
        start = chance.randrange(len(data) + 1)
        data = data[:start] + chance.choice(pieces) + data[start + chance.choice([0, 0, 1, 1, 4, 40]) :]
    return data


@pytest.mark.parametrize("kind", ["csv", "semicolons", "spaces", "utf-16", "xlsx", "parquet", "npz"])
def test_a_mutated_file_gives_a_table_or_an_input_error(read, kind):
    frame = pd.read_csv(io.StringIO(NAMED)).assign(**{"td[0]": 1.5, "td[1]": [2, None, 3]})
    text = frame.to_csv(index=False)
    original = {
        "csv": text.encode,
        "semicolons": frame.to_csv(sep=";", decimal=",").encode,
        "spaces": text.replace(",", " ").encode,
        "utf-16": lambda: text.encode("utf-16"),
        "xlsx": lambda: workbook(cells(NAMED)),
        "parquet": lambda: saved(frame.to_parquet, compression=None),
        "npz": lambda: saved(np.savez, dose=[1, 2, 3], id=list("abc"), td=np.ones((3, 2))),
    }[kind]()
    pieces = [bytes([byte]) for byte in b'"\n\r,;\t |#.-e09[]\0\xff'] + [
        b"",
        b"dose",
        b"Mean",
        b"\n\n",
        b"1e999",
    ]
    chance, refused = random.Random(kind), 0
    for _ in range(150):
        try:
            table = read(mutated(chance, original, pieces))
        except kg.InputError:
            refused += 1
        else:
            columns = {**table.params, **table.initial, **table.labels}
            assert {len(values) for values in columns.values()} == {table.rows}
            assert all(np.isfinite(values).all() for name, values in table.params.items() if name != "td")
    assert refused


def test_whatever_is_typed_into_labels_the_numbers_are_kept_or_refused(read):
    chance, kept = random.Random(0), 0
    pieces = ['"', '"', '""', "a", "7", " ", "'", "#", ";", "Mean", "dose", "x"]
    for _ in range(300):
        place, doses = chance.randrange(3), chance.sample(range(100, 999), chance.randint(1, 5))
        rows = [["dose", "V"], *([str(dose), str(dose + 1)] for dose in doses)]
        for number, row in enumerate(rows):
            row.insert(place, "".join(chance.choices(pieces, k=chance.randint(1, 2))) if number else "id")
        try:
            table = read("\n".join(map(",".join, rows)))
        except kg.InputError as error:
            assert "row " in str(error)
        else:
            kept += 1
            assert table.params["dose"].tolist() == doses, rows
            assert table.params["V"].tolist() == [dose + 1 for dose in doses], rows
    assert kept > 80
