"""A table's bytes become the text that was saved, and the encoding taken is reported."""

import pytest
import sympy as sp

import kerngen as kg
from kerngen.inputs.sheets.read import read_table

x, rho = sp.symbols("x rho")
MODEL = kg.Model({x: -rho * x}, params={rho: 1})

WESTERN = ["20 °C", "Hélène", "Zoë", "Größe", "5 µg", "São João", "€ 5", "m²"]
RUSSIAN = ["Иван Петрович Сидоров", "Ольга", "контроль"]
ANY = ["plain", "Hélène", "20 °C", "Иван", "山田太郎", "ΔT", "k₁", "😀"]
UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
LABELS = {
    "cp1252": WESTERN,
    "cp1251": RUSSIAN,
    "cp1253": ["Μαρία Παπαδοπούλου"],
    "cp932": ["やまだ たろうさん"],
    "cp949": ["김철수"],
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
