"""Broken problems name their file and row, and files as people save them read the same."""

import pytest

import kerngen as kg
import kerngen.petab
from tests.petab.problems import DECAY, load, write

OBSERVABLE = "observableId|observableFormula|noiseFormula\n"
MEASUREMENT = "observableId|experimentId|time|measurement|noiseParameters\nseen||0|1\n"
PARAMETER = "parameterId|lowerBound|upperBound|nominalValue|estimate|priorDistribution|priorParameters\n"
CONDITION = "conditionId|targetId|targetValue\n"
IN_USE = {
    "condition": f"{CONDITION}c|A|1",
    "experiment": "experimentId|time|conditionId\ne|0|c",
    "measurement": "observableId|experimentId|time|measurement\nseen|e|1|1",
}


@pytest.mark.parametrize(
    ("kind", "table", "row", "message"),
    [
        ("measurement", f"{MEASUREMENT}\n\nseen||1|1,5", 5, "no number. Write numbers with a decimal point"),
        ("measurement", f"{MEASUREMENT}seen||1_0|1", 3, "no number"),
        ("measurement", f"{MEASUREMENT}seen||1|NaN", 3, "measurement is empty"),
        ("measurement", f"{MEASUREMENT}seen||1|inf", 3, "must be finite"),
        ("measurement", f"{MEASUREMENT}seen||-1|1", 3, "before the start"),
        ("measurement", f"{MEASUREMENT}sen||1|1", 3, "Did you mean 'seen'"),
        ("measurement", f"{MEASUREMENT}seen|f|1|1", 3, "no experiment 'f'"),
        ("measurement", f"{MEASUREMENT}seen||1|1|2", 3, "has 1 value"),
        ("measurement", f"{MEASUREMENT}seen||1|1||7", 3, "has no header"),
        ("measurement", f'{MEASUREMENT}"seen||1|1\nseen||1|1', 3, "quotes"),
        ("measurement", "observableId,time,measurement\nseen,1,1", 1, "with tabs between"),
        ("measurement", "observableId|time|time|measurement", 1, "two columns"),
        ("measurement", "observableId|experimntId|time|measurement", 1, "Did you mean 'experimentId'"),
        ("measurement", "observableId|simulationConditionId|time|measurement\nseen|c|1|1", 2, "PEtab 1"),
        ("observable", f"{OBSERVABLE}seen|B|1", 2, "'B' is neither in the model"),
        ("observable", f"{OBSERVABLE}seen|A * 1.2.3|1", 2, "no PEtab formula"),
        ("observable", f"{OBSERVABLE}seen|2 A|1", 2, "no PEtab formula"),
        ("observable", f"{OBSERVABLE}seen|exp(A, 2)|1", 2, "cannot take 2"),
        ("observable", f"{OBSERVABLE}seen|A|", 2, "noiseFormula is empty"),
        ("observable", f"{OBSERVABLE}seen|{'(' * 300}A{')' * 300}|1", 2, "too deeply"),
        ("observable", f"{OBSERVABLE}seen|other|1\nother|seen|1", 2, "circle"),
        ("observable", f"{OBSERVABLE}seen|A|1\nseen|A|2", 3, "already in row 2"),
        ("parameter", f"{PARAMETER}k|2|1|1|true", 2, "must be below"),
        ("parameter", f"{PARAMETER}k|0|1|1|yes", 2, "estimate cannot be 'yes'"),
        ("parameter", f"{PARAMETER}k|0|1||false", 2, "nominalValue is empty"),
        ("parameter", f"{PARAMETER}=k|0|1|1|true", 2, "An id has letters"),
        ("parameter", f"{PARAMETER}twice|0|1|1|true", 2, "a rule"),
        ("parameter", f"{PARAMETER}k|0|1|1|true|normal|1", 2, "needs 2"),
        ("parameter", f"{PARAMETER}k|0|1|1|true|normal|1;-1", 2, "do not describe"),
        ("parameter", f"{PARAMETER}k|0|1|1|true|uniform|2;3", 2, "outside"),
        ("parameter", f"{PARAMETER}k|0|1|1|true|norml|2;3", 2, "Did you mean 'normal'"),
        ("condition", f"{CONDITION}c|k|1", 2, "in the parameter table"),
        ("condition", f"{CONDITION}c|AA|1", 2, "no 'AA' to set"),
        ("condition", f"{CONDITION}c|twice|1", 2, "a rule"),
        ("condition", f"{CONDITION}c|A|1\nc|A|2", 3, "set twice"),
        ("condition", f"{CONDITION}c|A|A + 1", 2, "depend on itself"),
        ("experiment", "experimentId|time|conditionId\ne|0|d", 2, "no condition 'd'"),
        ("experiment", "experimentId|time|conditionId\ne|inf|c", 2, "cannot start at inf"),
    ],
)
def test_a_broken_table(tmp_path, kind, table, row, message):
    with pytest.raises(kg.InputError, match=rf"{kind}\.tsv, row {row}: .*{message}"):
        load(tmp_path, **IN_USE | {kind: table})


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("- parameter.tsv", "- https://example.invalid/parameter.tsv", "is a URL"),
        ("location: model.xml", "location: s3://example.invalid/model.xml", "is a URL"),
        ("- parameter.tsv", "- absent.tsv", "there is no file"),
        ("- measurement.tsv", "- measurement.tsv\n- measurement.tsv", "listed twice"),
        ("observable_files", "measurement_files", "given twice"),
        ("observable_files", "observable_file", "observable_file"),
        ("sbml", "pysb", "Only SBML"),
        ("2.0.0", "3", "PEtab 1 and 2"),
        ("2.0.0", "[", "not valid YAML"),
        ("2.0.0", "!!python/name:os.getcwd", "not valid YAML"),
        ("2.0.0", "2\nextensions: {sciml: {version: '1', required: true}}", "extension 'sciml'"),
    ],
)
def test_a_broken_listing(tmp_path, old, new, message):
    path = write(tmp_path)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(kg.InputError, match=rf"problem\.yaml: .*{message}"):
        kerngen.petab.load(path)


def test_a_broken_model_names_its_file(tmp_path):
    with pytest.raises(kg.ModelError, match=r"model\.xml: .*'b0'"):
        load(tmp_path, model=DECAY.replace("<ci> a0 </ci>", "<ci> b0 </ci>"))


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("code", ["open('{}', 'w')", "__import__('pathlib').Path('{}').touch()"])
def test_formulas_are_not_python(tmp_path, version, code):
    code, condition = (
        code.format(tmp_path / "made"),
        "conditionId|A\nplain|" if version == 1 else f"{CONDITION}c|A|",
    )
    for tables in (
        {"observable": f"{OBSERVABLE}seen|{code}|1"},
        {"observable": f"{OBSERVABLE}seen|A|{code}"},
        {"condition": condition + code},
        {"model": DECAY.replace("<ci> a0 </ci>", f"<ci> {code} </ci>")},
    ):
        with pytest.raises(kg.KerngenError):
            load(tmp_path, version, **tables)
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: ("\n" + text.replace("\t", " \t ").replace("\n", "\t\t\n\t\n")).encode(),
        lambda text: text.replace("Id\t", " ID\t").replace("true", "TRUE").replace("seen", '"NA"').encode(),
    ],
)
def test_tables_as_people_save_them(tmp_path, saved):
    expected = load(tmp_path).negative_log_likelihood()
    for table in tmp_path.glob("*.tsv"):
        table.write_bytes(saved(table.read_text()))
    assert kerngen.petab.load(tmp_path / "problem.yaml").negative_log_likelihood() == expected


def test_a_misspelt_parameter_is_named(tmp_path):
    with pytest.warns(
        kg.KerngenWarning, match=r"parameter\.tsv, row 2: 'a00' has no effect.*Did you mean 'a0'"
    ):
        load(tmp_path, parameter=f"{PARAMETER}a00|||3|false")
