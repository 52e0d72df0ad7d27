"""Records as people keep them, and what is wrong with them."""

import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import kerngen as kg

MODEL = kg.Model(
    {"gut": "-gut", "blood": "gut - k * blood"}, initial={"gut": 0, "blood": 0}, params={"k": 0.1}
)
CLEAN = """ID,TIME,EVID,AMT,CMT,RATE,II,ADDL,SS,k,DV
007,0,1,100.5,2,.,12,1,.,0.25,.
007,1.5,0,.,.,.,.,.,.,.,3.25
007,13,0,.,.,.,.,.,.,.,4.5
B,0,1,50,2,.,.,.,.,.,.
B,2,0,.,.,.,.,.,.,0.5,1.75
"""
AMOUNTS = [100.5 * np.exp(-0.375), 100.5 * (np.exp(-3.25) + np.exp(-0.25)), 50 * np.exp(-1)]


@pytest.fixture
def written(tmp_path):
    def write(text):
        (path := tmp_path / "doses.csv").write_text(text)
        return path

    return write


def solved(records, **options):
    return kg.Study(MODEL, records, **options).solve(rtol=1e-9).to_dataframe()


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace(",.", ","),
        lambda text: text.replace(",.", ",NA"),
        lambda text: text.replace(",.", ",").replace(",", ";").replace(".", ","),
        lambda text: text.replace(",", "  "),
        lambda text: text.replace(",2,.,", ",2.0000E+00,.,"),
        lambda text: "#" + text.replace(",", "\t"),
        lambda text: "\ufeffStudy 12\n\n" + text.replace("\n", "\r\n") + ",,,,,,,,,,\n",
    ],
)
def test_files_as_they_are_saved(written, change):
    clean = solved(written(CLEAN))
    np.testing.assert_allclose(clean.blood, AMOUNTS, rtol=1e-7)
    assert list(clean.ID) == ["007", "007", "B"] and list(clean.DV) == [3.25, 4.5, 1.75]
    pd.testing.assert_frame_equal(solved(written(change(CLEAN))), clean)


def test_frames_and_other_files(tmp_path):
    dotted = pd.read_csv(io.StringIO(CLEAN))
    frame = pd.read_csv(io.StringIO(CLEAN), na_values=".")
    frame.to_excel(tmp_path / "doses.xlsx", index=False), frame.to_parquet(tmp_path / "doses.parquet")
    mixed = frame.astype(object).where(frame.notna(), ".")
    others = [frame.rename(columns=str.swapcase), frame.assign(CMT="blood"), frame.drop(columns="EVID")]
    others += [
        frame.convert_dtypes(),
        frame.astype({"ID": "category"}),
        frame.set_index("ID"),
        frame.to_dict("list"),
    ]
    for records in (dotted, frame, mixed, pa.table(frame), *others, *tmp_path.iterdir()):
        np.testing.assert_allclose(solved(records).blood, AMOUNTS, rtol=1e-7)


def test_rows_marked_as_comments_are_skipped(written):
    header, first, *rest = CLEAN.splitlines()
    wrong = "007,1,1,text,2,.,.,.,.,.,."
    marked = written("\n".join([f"C,{header}", f".,{first}", f"C,{wrong}", *(f",{row}" for row in rest)]))
    for records in (marked, pd.read_csv(marked)):
        np.testing.assert_allclose(solved(records).blood, AMOUNTS, rtol=1e-7)
    marked = written("\n".join([f"#{header}", first, f"#{wrong}", *rest]))
    for records in (marked, pd.read_csv(marked)):
        with pytest.warns(kg.KerngenWarning, match="Skipped 1 row"):
            np.testing.assert_allclose(solved(records).blood, AMOUNTS, rtol=1e-7)
    with pytest.warns(kg.KerngenWarning), pytest.raises(kg.InputError, match=r"row 8 .*AMT is negative"):
        solved(written(marked.read_text() + "\nB,3,1,-5,1,.,.,.,.,.,."))


def test_a_date_beside_the_hour_of_the_day_is_doubted():
    with pytest.warns(kg.KerngenWarning, match="'DATE' is not read"):
        kg.Study(MODEL, {"DATE": ["1/5", "1/6"], "TIME": [8, 9], "AMT": [1, 0]})


def test_whole_ids_may_be_written_with_a_point(written):
    text = CLEAN.replace("007", "7.0").replace("B,0", "8.0,0").replace("B", "8")
    assert kg.Study(MODEL, written(text)).subjects.tolist() == [7, 8]


def test_a_column_with_the_name_of_a_result_gains_an_underscore(written):
    frame = solved(written(CLEAN.replace("DV", "blood")))
    np.testing.assert_allclose(frame[["blood", "blood_"]].T, [AMOUNTS, [3.25, 4.5, 1.75]], rtol=1e-7)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("B,1,0,.,.,.,.,.,.,.,.", "TIME runs backward, from 2.0 to 1.0"),
        ("B,.,0,.,.,.,.,.,.,.,.", "TIME needs a finite number"),
        ("B,3,1,5,3,.,.,.,.,.,.", "CMT '3' is an unknown compartment"),
        ("B,3,1,5,bloood,.,.,.,.,.,.", "unknown compartment.*Did you mean 'blood'"),
        ("B,3,1,-5,1,.,.,.,.,.,.", "AMT is negative"),
        ("B,3,1,5,1,.,.,.,1,.,.", "steady-state dose needs an interval"),
        ("B,3,1,five,1,.,.,.,.,.,.", "column 'AMT': 'five' is not a number"),
        ("B,3,0,.,.,.,.,.,.,high,.", "column 'k': 'high' is not a number"),
        ("B,3,7,5,1,.,.,.,.,.,.", "EVID is 7"),
        ("B,3,0,5,1,.,.,.,.,.,.", "EVID 0 gives no dose"),
        ("B,3,1,5,1,-3,.,.,.,.,.", "RATE is -3"),
        ("B,3,1,5,1,-2,.,.,.,.,.", "no duration is given for 'gut'"),
        ("B,3,1,.,1,4,.,.,.,.,.", "an infusion needs AMT"),
        ("B,3,1,5,1,.,.,2,.,.,.", "ADDL is 2, and needs an interval"),
        ("B,3,1,5,1,.,6,1.5,.,.,.", "ADDL is 1.5"),
        ("B,3,1,5,1,.,6,.,3,.,.", "SS is 3"),
        ("B,3,2,.,-1,.,.,.,.,.,.", "turns a compartment off"),
    ],
)
def test_a_bad_row_is_named_with_its_subject(written, row, message):
    path = written(f"{CLEAN}{row}\n")
    with pytest.raises(kg.InputError, match=rf"doses.csv: row 7 \(subject B\).*{message}"):
        kg.Study(MODEL, path)
    with pytest.raises(kg.InputError, match=rf"row 5 \(subject B\).*{message}"):
        kg.Study(MODEL, pd.read_csv(path))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("RATE", "Rate (mg/h)", "is not read as RATE"),
        ("ID,T", "USUBJID,T", "'USUBJID' is not read as ID"),
        ("ID,T", "CID,T", "'CID' is not read as ID"),
        ("CMT", "ADM", r"row 2 \(subject 007\): ADM is not read"),
        ("AMT", "DOSE", "no column AMT"),
        ("DV", "amt", "both give AMT"),
        (",k,", ",k (1/h),", "could mean 'k'"),
        ("ADDL", "DUR", "DUR is not read"),
        ("0.5,1.75", ".,1.75", r"subject B\): the subject has no value of k"),
        ("B,2", ",2", "row 6: ID is empty"),
        ("B,0", CLEAN.partition("\n")[0] + "\nB,0", "second header"),
    ],
)
def test_bad_tables(written, old, new, message):
    with pytest.raises(kg.InputError, match=message):
        kg.Study(MODEL, written(CLEAN.replace(old, new)))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"compartments": ["gut", "blod"]}, "Did you mean 'blood'"),
        ({"compartments": {"gut", "blood"}}, "a list, not a set"),
        ({"lag": {"liver": 1}}, "lag names 'liver'"),
        ({"lag": {"blood": -1}}, "cannot be -1"),
        ({"lag": {"blood": "gut"}}, "gut"),
        ({"fraction": {"blood": "bioav"}}, "bioav"),
        ({"fraction": 0.5}, "must be a dict"),
    ],
)
def test_bad_arguments(written, arguments, message):
    with pytest.raises(kg.KerngenError, match=message):
        kg.Study(MODEL, written(CLEAN), **arguments)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"saveat": 5}, "saves at its observations"),
        ({"params": {"k": 1}}, "given twice"),
        ({"initial": {"gut": [1, 2, 3]}}, "3 values on its last batch axis, which is for the 2 subjects"),
        ({"rtoll": 1}, "Did you mean 'rtol'"),
    ],
)
def test_bad_options(written, options, message):
    with pytest.raises(kg.InputError, match=message):
        kg.Study(MODEL, written(CLEAN)).solve(**options)


@pytest.mark.parametrize("options", [{"params": {"weight": 1}}, {"loss": "blood - level"}])
def test_errors_offer_only_the_models_own_names(written, options):
    with pytest.raises(kg.KerngenError, match=r"Choose from: (t, gut, blood, )?k\.$"):
        kg.Study(MODEL, written(CLEAN)).solve(**options)


def test_additional_doses_beyond_the_last_row_cost_nothing(written):
    frame = solved(written(CLEAN.replace(",12,1,", ",12,1e15,")))
    np.testing.assert_allclose(frame.blood, AMOUNTS, rtol=1e-7)
