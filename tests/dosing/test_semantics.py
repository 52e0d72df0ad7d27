"""Every kind of row, in every combination, against closed forms and NONMEM."""

import numpy as np
import pandas as pd
import pytest

import kerngen as kg
from tests.dosing.reference import FORMULAS, MODEL, PARAMS, TIGHT, expected, random_records
from tests.support import SHARED, require

STATES = ["depot", "central"]
# No lagged dose then falls on an observation, where there is no derivative.
UNEVEN = {"k": 0.21, "delay": 1.013, "share": 0.83, "speed": 1.07}


def study(records):
    return kg.Study(MODEL, records, STATES, **FORMULAS)


@pytest.mark.parametrize("seed", range(3))
def test_random_records(seed):
    records = random_records(seed, 300)
    frame = study(records).solve(**TIGHT).to_dataframe()
    np.testing.assert_allclose(frame[STATES], expected(records), rtol=1e-7, atol=1e-7)
    pd.testing.assert_frame_equal(frame[list(records)], records[records.EVID == 0].reset_index(drop=True))


def test_subjects_may_be_interleaved_and_swept():
    records = random_records(3, 100)
    records = records.iloc[np.argsort(records.groupby("ID").cumcount().to_numpy(), kind="stable")]
    rates, delays = np.linspace(0.2, 0.4, 100), np.array([[0], [0.5], [2]])
    sol = study(records).solve(params={"k": rates, "delay": delays}, **TIGHT)
    frame = sol.to_dataframe()
    assert sol.shape == (3, 100) and "k" not in frame
    assert list(frame.ID) == 3 * list(records.ID[records.EVID == 0])
    for subject, k in zip(records.ID.unique()[:20], rates, strict=False):
        for delay in delays.ravel():
            found = frame[(subject == frame.ID) & (frame.delay == delay)][STATES].to_numpy()
            wanted = expected(records[subject == records.ID], k=k, delay=delay).reshape(-1, 2)
            np.testing.assert_allclose(found, wanted, rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize(
    "options", [{"dtype": "float32", "rtol": 1e-5}, {"dt": 0.05, "method": "rk4"}], ids=str
)
def test_order_at_one_time_holds_in_float32_and_with_fixed_steps(options):
    records = random_records(4, 100, steady=False)
    records = records[~records.ID.isin(records.ID[records.TIME >= 1000])]
    frame = study(records).solve(**options).to_dataframe()
    np.testing.assert_allclose(
        frame[STATES], expected(records), rtol=3e-3, atol=0.1 if "dtype" in options else 1e-4
    )


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_gradients(mode):
    records = random_records(5, 100).assign(DV=7.0)
    options = {"loss": "(central - DV)**2", "sensitivities": list(UNEVEN), "differentiation": mode}
    sol = study(records).solve(params=UNEVEN, **options, **TIGHT)
    subjects = pd.Index(records.ID.unique()).get_indexer(records.ID[records.EVID == 0])
    misfit = expected(records, **UNEVEN)[:, 1] - 7
    for name, value in UNEVEN.items():
        above, below = (expected(records, **UNEVEN | {name: value + step})[:, 1] for step in (1e-6, -1e-6))
        slope = (above - below) / 2e-6
        gradient = np.bincount(subjects, 2 * misfit * slope, 100)
        np.testing.assert_allclose(sol.grad("loss", name), gradient, rtol=1e-5, atol=0.03)
        if mode == "forward":
            np.testing.assert_allclose(sol.to_dataframe()[f"dcentral_d{name}"], slope, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("delay", [0, 12, 24])
def test_gradient_by_a_lag_of_whole_intervals(delay):
    one = {"ID": "one", "WT": 1, "LAG": 1, "F": 1, "CMT": 2, "RATE": 0, "AMT": 0, "II": 0, "ADDL": 0, "SS": 0}
    rows = [one | {"TIME": 0, "EVID": 1, "AMT": 48, "II": 12, "SS": 1, "ADDL": 9}]
    rows += [one | {"TIME": time, "EVID": 0} for time in (1, 13, 40)]
    # The others make it the kernel of the test above.
    records = pd.concat([pd.DataFrame(rows), random_records(5, 100)]).assign(DV=7.0)
    options = {"loss": "(central - DV)**2", "sensitivities": list(UNEVEN)}
    sol = study(records).solve(params={"delay": delay}, **options, **TIGHT).member(0)
    k = PARAMS["k"]
    amounts = 48 * np.exp(-k * np.array([1, 1, 4])) / (1 - np.exp(-12 * k))
    np.testing.assert_allclose(sol["central"][:3], amounts, rtol=1e-8)
    np.testing.assert_allclose(sol.grad("central", "delay")[:3], k * amounts, rtol=1e-7)


@pytest.mark.parametrize("name", ["delay", "share", "speed"])
def test_a_formula_out_of_range_fails_its_subjects(name):
    records = random_records(0, 300)
    with pytest.warns(kg.KerngenWarning):
        sol = study(records).solve(params={name: -1}, **TIGHT)
    reading = {"delay": records.LAG > 0, "share": records.F > 0, "speed": records.RATE < 0}[name]
    touched = (reading & (records.CMT == 2) & records.EVID.isin([1, 4])).groupby(records.ID, sort=False).any()
    assert sol.ok[~touched].all() and not sol.ok.all()
    # A dose that is dropped, or that comes after the last row, does no harm.
    frame = sol.to_dataframe()
    ok = frame.status == "SUCCESS"
    np.testing.assert_allclose(frame[STATES][ok], expected(records)[ok], rtol=1e-7, atol=1e-7)


def test_nonmem():
    path = SHARED / "dosing" / "nmtest.csv"
    require(path.exists(), f"NONMEM's predictions, in {path},")
    model = kg.Model(
        {"depot": "-1.5 * depot", "central": "1.5 * depot - 1.1 / 20 * central"},
        initial={"depot": 0, "central": 0},
        observables={"cp": "50 * central"},
    )
    columns = {"lag": "lagt", "fraction": "bioav", "rate": "rat2", "duration": "dur2"}
    trial = kg.Study(model, path, STATES, **{what: {"central": name} for what, name in columns.items()})
    frame = trial.solve(save=["cp"], rtol=1e-8).to_dataframe()
    # Until such a lag has passed, NONMEM departs from the sum over past doses.
    departing = pd.read_csv(path).query("ss > 0 and lagt > ii and time == 0").id
    frame = frame[~(frame.id.isin(departing) & (frame.time < frame.lagt))]
    assert len(frame) > 4300
    np.testing.assert_allclose(frame.cp, frame.cp_, rtol=5.1e-5, atol=1e-9)
