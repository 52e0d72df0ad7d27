"""A table's bytes become the text that was saved, and the encoding taken is reported."""

import pytest
import sympy as sp
from click.testing import CliRunner

import kerngen as kg
from kerngen.cli import main
from kerngen.inputs.sheets.read import read_table
from tests.support import ROOT

x, rho = sp.symbols("x rho")
MODEL = kg.Model({x: -rho * x}, params={rho: 1})

WESTERN = ["20 °C", "Hélène", "Zoë", "Größe", "5 µg", "São João", "€ 5", "m²"]
RUSSIAN = ["Иван Петрович Сидоров", "Ольга", "контроль"]
ANY = ["plain", "Hélène", "20 °C", "Иван", "山田太郎", "ΔT", "k₁", "😀"]
UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
LABELS = {
    "cp1252": WESTERN,
    "cp1251": RUSSIAN,
    **dict.fromkeys(UNICODE, ANY),
}


@pytest.fixture
def read(tmp_path):
    def read_bytes(data, **options):
        (tmp_path / "table").write_bytes(data)
        return read_table(tmp_path / "table", MODEL, **options)

    return read_bytes


def text_of(labels, header="id"):
    return f"{header};rho\r\n" + "".join(f"{label};{row},5\r\n" for row, label in enumerate(labels))


@pytest.mark.parametrize(("encoding", "label"), [(e, label) for e in LABELS for label in LABELS[e]])
def test_labels_come_back_as_saved(read, encoding, label):
    # Alone, in every row, and once after many rows of plain text.
    for labels in ([label], [label] * 50, [*(f"p{row}" for row in range(2000)), label]):
        table = read(text_of(labels).encode(encoding))
        assert table.labels["id"].tolist() == labels
        assert table.params["rho"].tolist() == [row + 0.5 for row in range(len(labels))]


@pytest.mark.parametrize("encoding", UNICODE)
def test_unicode_of_numbers_alone_or_with_another_script_first(read, encoding):
    numbers = [row / 8 for row in range(500)]
    assert read("\n".join(map(str, ["rho", *numbers])).encode(encoding)).params["rho"].tolist() == numbers
    assert list(read(text_of(["a", "b"], "Имя").encode(encoding)).labels) == ["Имя"]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_stray_nul_bytes_are_not_taken_for_utf_16(read, encoding):
    for padding in (b"\0", b"\0\0"):
        assert read(text_of(WESTERN).encode(encoding) + padding).labels["id"].tolist() == WESTERN
        inside = text_of(WESTERN).encode(encoding).replace(b"20", b"20" + padding)
        assert read(inside).labels["id"].tolist() == WESTERN


@pytest.mark.parametrize(
    ("encoding", "label"), [("cp1252", "Hélène"), ("cp1251", "Ольга"), ("utf-16", "a"), ("utf-16-be", "a")]
)
def test_a_guess_is_reported(read, encoding, label):
    assert f"read as {encoding}. " in read(text_of([label]).encode(encoding)).notices[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_utf_8_needs_no_note(read, encoding):
    assert read("rho\n1\n".encode(encoding)).notices == []


@pytest.mark.parametrize(
    ("encoding", "label"), [("cp1253", "Μαρία"), ("cp932", "やまだ"), ("cp949", "김철수")]
)
def test_other_code_pages_are_read_by_name(read, encoding, label):
    assert read(text_of([label]).encode(encoding), encoding=encoding).labels["id"].tolist() == [label]


@pytest.mark.parametrize(("saved", "given"), [("cp1250", "windows-1250"), ("utf-8-sig", "UTF-8")])
def test_a_given_encoding_is_taken(read, saved, given):
    table = read(text_of(["Dvořák"]).encode(saved), encoding=given)
    assert {name: labels.tolist() for name, labels in table.labels.items()} == {"id": ["Dvořák"]}


@pytest.mark.parametrize(
    ("saved", "given", "cause"),
    [
        ("utf-8", "klingon", "--encoding 'klingon' is no known encoding"),
        ("utf-8", "hex", "--encoding 'hex' is no known encoding"),
        ("cp1252", "utf-8", "line 3 is not utf-8 text.*another --encoding"),
        ("utf-16", "cp1252", "read as cp1252; --encoding names another"),
        ("cp1252", "utf-16-le", "is not utf-16-le text"),
    ],
)
def test_an_unknown_or_wrong_encoding(read, saved, given, cause):
    with pytest.raises(kg.InputError, match=cause):
        read(text_of(["a", "José"]).encode(saved), encoding=given)


def test_utf_16_that_is_cut_short_is_refused(read):
    with pytest.raises(kg.InputError):
        read(text_of(["a", "b"]).encode("utf-16")[:-5])


def test_the_flag(tmp_path):
    (tmp_path / "table").write_bytes(text_of(["Dvořák"]).encode("cp1250"))
    command = ["run", str(ROOT / "examples/lorenz.py"), "--t-span", "0", "1", "--target", "cpu", "-o", "-"]
    command += ["--params", str(tmp_path / "table"), "--encoding"]
    assert "Dvořák" in CliRunner().invoke(main, [*command, "cp1250"]).stdout
    refused = CliRunner().invoke(main, [*command, "klingon"])
    assert refused.exit_code == 2 and "no known encoding" in refused.stderr
