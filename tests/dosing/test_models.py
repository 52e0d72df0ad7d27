"""Records with models of every kind, and with the options of a solve."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sympy as sp

import kerngen as kg

DECAY = kg.Model({"A": "-k * A"}, initial={"A": 0}, params={"k": 0.1})
SATURATED = kg.Model({"A": "-130 * A / (400 + A)", "area": "A"}, initial={"A": 0, "area": 0})
TWO = pd.DataFrame({"ID": [7, 7, 7, 3, 3], "TIME": [0, 1, 2, 0, 4], "AMT": [10, 0, 0, 20, 0]})


def table(header, *rows):
    return pd.DataFrame(rows, columns=header.split())


def test_on_every_target(target):
    records = table(
        "TIME AMT RATE EVID", (0, 0, 0, 0), (0, 8, 0, 1), (5, 0, 0, 0), (5, 6, 2, 1), (9, 0, 0, 0)
    )
    sol = kg.Study(DECAY, records).solve(target=target, dtype="float32", rtol=1e-6)
    late = 8 * np.exp(-0.9) + 20 * (1 - np.exp(-0.3)) * np.exp(-0.1)
    np.testing.assert_allclose(sol["A"], [[0, 8 * np.exp(-0.5), late]], rtol=2e-5)


def test_a_dose_that_float32_cannot_place_is_doubted():
    study = kg.Study(DECAY, table("TIME AMT", (0, 0), (8760, 0), (8760, 100), (8760.1, 0)))
    with pytest.warns(kg.KerngenWarning, match="row 2 acts 0.017 late"):
        study.solve(dtype="float32")
    np.testing.assert_allclose(study.solve()["A"][0, -1], 100 * np.exp(-0.01), rtol=1e-6)


def test_the_solution_holds_the_records_own_times_and_nothing_that_they_added(tmp_path):
    study = kg.Study(DECAY, TWO)
    sol = pickle.loads(pickle.dumps(study.solve()))
    np.testing.assert_array_equal(sol.t, [[1, 2], [4, np.nan]])
    assert list(study.subjects) == [7, 3] and list(sol.params) == ["k"] and not sol.events
    assert list(sol.to_dataframe()) == ["ID", "TIME", "AMT", "A", "status"]
    assert list(sol.to_xarray().ID) == [7, 3]
    sol.save(tmp_path / "out.csv"), sol.save(tmp_path / "out.npz")
    pd.testing.assert_frame_equal(
        pd.read_csv(tmp_path / "out.csv"), sol.to_dataframe().astype({"status": str})
    )
    np.testing.assert_array_equal(kg.open(tmp_path / "out.npz")["A"], sol["A"])


def test_parameters_with_an_id_go_to_that_subject(tmp_path):
    (tmp_path / "patients.csv").write_text("id,k\n3,0.5\n9,7\n7,0.25\n")
    rates = pd.Series({3: 0.5, 7: 0.25})
    for params in (
        {"k": [0.25, 0.5]},
        {"k": rates},
        {"k": rates.set_axis([3.0, 7.0])},
        {"k": rates.rename_axis("Subject")},
        rates.rename_axis("ID").to_frame("k"),
        tmp_path / "patients.csv",
    ):
        found = kg.Study(DECAY, TWO).solve(params=params).to_dataframe().A
        np.testing.assert_allclose(found, [10 * np.exp(-0.25), 10 * np.exp(-0.5), 20 * np.exp(-2)], rtol=1e-5)
    with pytest.raises(kg.InputError, match="0 rows for subject 7"):
        kg.Study(DECAY, TWO).solve(params={"k": rates.rename_axis("ID")[:1]})


def test_one_regimen_for_many_patients():
    rates = np.array([0.1, 0.2, 0.3])
    sol = kg.Study(DECAY, TWO[:3]).solve(params={"k": rates})
    frame = sol.to_dataframe()
    assert sol.shape == (3, 1)
    np.testing.assert_allclose(frame.A, 10 * np.exp(-frame.k * frame.TIME), rtol=1e-5)


def test_a_saturable_steady_state_and_a_dose_that_has_none():
    rows = [
        (name, *row)
        for name, dose in (("low", 1000), ("high", 1100))
        for row in ((0, dose, 8, 1), (8, 0, 0, 0))
    ]
    study = kg.Study(SATURATED, table("ID TIME AMT II SS", *rows), accumulators=["area"])
    with pytest.warns(kg.KerngenWarning) as caught:
        frame = study.solve(rtol=1e-9).to_dataframe()
    assert "row 2 (subject high)" in str(caught[0].message) and "NO_STEADY_STATE" in str(caught[1].message)
    assert list(frame.status) == ["SUCCESS", "NO_STEADY_STATE"]
    trough = 1000 / np.expm1(0.1)
    area = (400 * 1000 + ((trough + 1000) ** 2 - trough**2) / 2) / 130
    np.testing.assert_allclose(frame[["A", "area"]], [[trough, area], [np.nan, np.nan]], rtol=1e-6)
    with pytest.raises(kg.SolveError, match="subject high"):
        study.solve(rtol=1e-9, on_failure="raise")


def test_a_steady_state_keeps_the_phase_of_a_daily_rhythm():
    model = kg.Model({"A": "-(0.2 + 0.1 * sin(pi * t / 12)) * A"}, initial={"A": 0})
    sol = kg.Study(model, table("TIME AMT II SS", (5, 1, 24, 1), (11, 0, 0, 0))).solve(rtol=1e-9)
    cleared = 0.2 * 6 + 1.2 / np.pi * (np.cos(np.pi * 5 / 12) - np.cos(np.pi * 11 / 12))
    np.testing.assert_allclose(sol["A"], np.exp(-cleared) / (1 - np.exp(-4.8)), rtol=1e-7)


def test_a_rhythm_that_does_not_repeat_with_the_doses_has_no_steady_state():
    model = kg.Model({"A": "-(0.2 + 0.1 * sin(pi * t / 12)) * A"}, initial={"A": 0})
    rows = [(hours, *row) for hours in (12, 48) for row in ((0, 1, hours, 1), (24, 0, 0, 0))]
    with pytest.warns(kg.KerngenWarning) as caught:
        frame = kg.Study(model, table("ID TIME AMT II SS", *rows)).solve(rtol=1e-9).to_dataframe()
    assert "(subject 12)" in str(caught[0].message) and "do not repeat every II" in str(caught[0].message)
    assert list(frame.status) == ["NO_STEADY_STATE", "SUCCESS"]
    np.testing.assert_allclose(frame.A, [np.nan, np.exp(-4.8) / (1 - np.exp(-9.6))], rtol=1e-7)


STEADY = table("TIME AMT II SS", (0, 100, 12, 1), (1, 0, 0, 0), (10, 0, 0, 0))
PEAK = 100 / (1 - np.exp(-1.2))


@pytest.mark.parametrize(
    ("extra", "late"),
    [
        ({"events": [kg.Event(when="t > 5", set={"A": 4})]}, 4 * np.exp(-0.5)),
        ({"events": [kg.Event(at=5, set={"k": 0.2})]}, PEAK * np.exp(-1.5)),
        ({"rhs": {"A": "-Piecewise((k, t < 5), (2 * k, True)) * A"}}, PEAK * np.exp(-1.5)),
    ],
)
def test_what_happens_after_a_steady_state_dose_is_no_part_of_its_past(extra, late):
    sol = kg.Study(DECAY.extend(**extra), STEADY).solve(rtol=1e-9)
    np.testing.assert_allclose(sol["A"], [[PEAK * np.exp(-0.1), late]], rtol=1e-7)


def test_formulas_read_the_dose_itself():
    found = kg.Study(DECAY, TWO.replace({"AMT": {0: np.nan}}), fraction={"A": "10 / (10 + amt)"}).solve()
    np.testing.assert_allclose(found.to_dataframe().A, [5, 5, 20 / 3] * np.exp([-0.1, -0.2, -0.4]), rtol=1e-5)


def test_a_column_that_only_looks_like_a_covariate_is_doubted():
    model = DECAY.extend(params={"AMT": 1}, observables={"CL": "20 * k", "cp": "A / 20"})
    with pytest.warns(kg.KerngenWarning) as caught:
        kg.Study(model, TWO.assign(CL=3, cp=1))
    first, second = (str(each.message) for each in caught)
    assert "does not set the parameter 'AMT'" in first and "'CL' is no covariate" in second


def test_after_a_reset_the_model_starts_again_with_its_own_time_events_and_baseline():
    events = [kg.Event(at=0, set={"x": "x + 1"}), kg.Event(at=2, set={"gain": "gain + 1"}, name="meal")]
    model = kg.Model(
        {"x": "gain * t", "y": 0},
        initial={"x": "3 * base", "y": 0},
        params={"gain": 1, "base": 1},
        events=events,
        observables={"clock": "t"},
    )
    rows = (0, 0, 0, 1), (3, 0, 0, 1), (0, 4, 5, 2), (0, 0, 0, 2), (1, 0, 0, 2), (3, 0, 0, 2)
    study = kg.Study(model, table("TIME EVID AMT base", *rows))
    sol = study.solve(initial={"y": 4}, sensitivities=["gain", "y"])
    np.testing.assert_allclose(sol["x"], [[4, 11, 12, 12.5, 19]], rtol=1e-9)
    np.testing.assert_allclose(sol["clock"], sol.t[None], atol=1e-12)
    np.testing.assert_allclose(sol.grad("x", "gain"), [[0, 4.5, 0, 0.5, 4.5]], atol=1e-9)
    assert (sol["y"] == 4).all() and (sol.grad("y", "y") == 1).all() and sol.events["meal"].count == 2
    with pytest.raises(kg.InputError, match="cannot read 't'"):
        study.solve(loss="x * t")
    with pytest.raises(kg.InputError, match="covariate that changes"):
        study.solve(sensitivities=["base"])


def test_an_infusion_adds_to_reactions_and_to_a_state_with_mass():
    records = table("TIME AMT RATE", (0, 6, 2), (4, 0, 0))
    reacting = kg.Model(reactions=[kg.Reaction("A -> B", k=0.5)], initial={"A": 0, "B": 0})
    massive = kg.Model({"A": "-A", "B": "0"}, initial={"A": 0, "B": 0}, mass=[[2, 0], [1, 1]])
    left = 4 * (1 - np.exp(-1.5)) * np.exp(-0.5)
    for model in (reacting, massive):
        sol = kg.Study(model, records, ["A"]).solve(rtol=1e-9)
        np.testing.assert_allclose(sol.y.ravel(), [left, 6 - left], rtol=1e-7)


def test_a_jump_process_takes_boluses_alone():
    model = kg.Model(reactions=[kg.Reaction("A ->", k=0.1)], initial={"A": 0})
    sol = kg.Study(model, TWO).solve(method="gillespie", samples=4000, seed=1)
    np.testing.assert_allclose(
        sol["A"][..., 0].mean(axis=1), [10 * np.exp(-0.1), 20 * np.exp(-0.4)], atol=0.12
    )
    with pytest.raises(kg.InputError, match="no infusions"):
        kg.Study(model, TWO.assign(RATE=TWO.AMT)).solve(method="gillespie")


SBML = """<sbml xmlns="http://www.sbml.org/sbml/level2/version4" level="2" version="4"><model>
<listOfCompartments><compartment id="V" size="4"/></listOfCompartments>
<listOfSpecies><species id="S" compartment="V" initialConcentration="1"/></listOfSpecies>
<listOfParameters><parameter id="CL" value="2"/></listOfParameters>
<listOfReactions><reaction id="out" reversible="false"><listOfReactants><speciesReference species="S"/>
</listOfReactants><kineticLaw><math xmlns="http://www.w3.org/1998/Math/MathML">
<apply><times/><ci>CL</ci><ci>S</ci></apply></math></kineticLaw></reaction></listOfReactions></model></sbml>"""


def test_sbml(tmp_path):
    (tmp_path / "model.xml").write_text(SBML)
    rows = (0, 1, 6, 2, 2), (4, 0, 0, 0, 2), (5, 4, 8, 0, 1), (6, 0, 0, 0, 1)
    study = kg.Study(kg.load(tmp_path / "model.xml"), table("TIME EVID AMT RATE CL", *rows), ["S"])
    sol = study.solve(initial={"[S]": 3}, rtol=1e-9)
    amounts = [12 * np.exp(-2) + 4 * (1 - np.exp(-1.5)) * np.exp(-0.5), 20 * np.exp(-0.25)]
    np.testing.assert_allclose(4 * sol["[S]"], [amounts], rtol=1e-7)


def test_sbml_with_an_event_after_steady_state_doses(tmp_path):
    math = '<math xmlns="http://www.w3.org/1998/Math/MathML">{}</math>'.format
    time = '<csymbol definitionURL="http://www.sbml.org/sbml/symbols/time">t</csymbol>'
    start = f"""<listOfInitialAssignments><initialAssignment symbol="CL">
    {math("<apply><divide/><ci>V</ci><cn>10</cn></apply>")}</initialAssignment></listOfInitialAssignments>"""
    event = f"""<listOfEvents><event id="induced"><trigger>{math(f"<apply><geq/>{time}<cn>5</cn></apply>")}</trigger>
    <listOfEventAssignments><eventAssignment variable="CL">{math("<cn>0.8</cn>")}</eventAssignment>
    </listOfEventAssignments></event></listOfEvents>"""
    text = SBML.replace('value="2"', 'constant="false"').replace("</model>", f"{event}</model>")
    (tmp_path / "model.xml").write_text(text.replace("<listOfReactions>", f"{start}<listOfReactions>"))
    model, twice = kg.load(tmp_path / "model.xml"), pd.concat([STEADY[:1], STEADY.replace({"SS": {1: 2}})])
    sol = kg.Study(model, twice).solve(rtol=1e-9)
    np.testing.assert_allclose(sol["S"], [2 * PEAK * np.exp([-0.1, -1.5])], rtol=1e-7)
    with pytest.raises(kg.InputError, match="'induced' may have set 'CL'"):
        kg.Study(model, STEADY.assign(TIME=[6, 7, 8]))


def test_noise():
    model = DECAY.extend(noise={"A": 0.5})
    study, options = kg.Study(model, TWO), {"dt": 0.01, "samples": 4000, "seed": 1}
    groups = study.solve(**options).to_dataframe().groupby("TIME").A
    times = np.array([1, 2, 4])
    np.testing.assert_allclose(groups.mean(), [10, 10, 20] * np.exp(-0.1 * times), atol=0.06)
    np.testing.assert_allclose(groups.var(), 1.25 * (1 - np.exp(-0.2 * times)), rtol=0.1)
    moments = study.solve(**options, reduce="moments").to_dataframe()
    np.testing.assert_allclose(moments.mean_A, groups.mean())


def test_a_condition_of_the_model_acts_on_what_doses_bring():
    model = DECAY.extend(events=[kg.Event(when="A > 15", set={"A": "A / 2"})])
    found = kg.Study(model, TWO.assign(TIME=[0, 1, 2, 0, 4], AMT=[10, 10, 0, 5, 0])).solve().to_dataframe().A
    halved = (10 * np.exp(-0.1) + 10) / 2
    np.testing.assert_allclose(found, [halved * np.exp(-0.1), 5 * np.exp(-0.4)], rtol=1e-5)


x, t = sp.symbols("x t")


@pytest.mark.parametrize(
    ("extra", "row", "message"),
    [
        ({"noise": {"A": 1}}, (1, 1, 5, 0, 12, 1), "noise cannot take a steady-state dose"),
        ({"events": [kg.Event(at=3, every=5, set={"A": 0})]}, (1, 1, 5, 0, 12, 1), "repeat without end"),
        ({"events": [kg.Event(at=1, set={"k": 0})]}, (1, 1, 5, 0, 12, 1), "may have set 'k'"),
        ({"events": [kg.Event(when="t > k", set={"k": 0})]}, (1, 1, 5, 0, 12, 1), "may have set 'k'"),
        (
            {"events": [kg.Event(when="t < 9", initially=True, set={"k": 0})]},
            (1, 1, 5, 0, 12, 1),
            "may have set",
        ),
        (
            {"events": [kg.Event(when="A > 1", set={"k": 0})]},
            (1, 1, 5, 0, 12, 1),
            "events that set parameters",
        ),
        ({"rhs": {x: -kg.delay(x, 1)}, "initial": {x: 1}}, (1, 3, 0, 0, 0, 0), "delays cannot take a reset"),
        (
            {"rhs": {x: t}, "initial": {x: 1}},
            (1, 1, 0, 2, 0, 1),
            "read the time cannot take a constant infusion",
        ),
    ],
)
def test_what_has_no_meaning_is_refused(extra, row, message):
    with pytest.raises(kg.InputError, match=f"row 1: .*{message}"):
        kg.Study(DECAY.extend(**extra), table("TIME EVID AMT RATE II SS", (0,) * 6, row))


def test_the_loss_reads_columns_but_not_where_mdv_is_1():
    records = TWO.assign(DV=[0, 9, 1000, 0, 13], MDV=[1, 0, 1, 1, 0], weight=[0, 2, 2, 0, 3])
    sol = kg.Study(DECAY, records).solve(loss="weight * (A - dv)**2", rtol=1e-9)
    np.testing.assert_allclose(
        sol.loss, [2 * (10 * np.exp(-0.1) - 9) ** 2, 3 * (20 * np.exp(-0.4) - 13) ** 2], 1e-6
    )


@pytest.mark.parametrize("steady", [0, 1])
def test_fits(steady):
    def observed(rates, delay):
        rows = []
        for subject, k in enumerate(rates):
            rows.append((subject, 0, 10 + subject, 12, steady, np.nan))
            for time in (3, 5, 8, 11)[subject % 2 :]:
                amount = (10 + subject) * np.exp(-k * (time - delay)) / (1 - steady * np.exp(-12 * k))
                rows.append((subject, time, 0, 0, 0, amount))
        records = table("ID TIME AMT II SS DV", *rows)
        return kg.Study(DECAY.extend(params={"delay": 0}), records, lag={"A": "delay"})

    options = {"loss": kg.loss.normal("DV", "A", 0.1), "estimate": {"k": (0.01, 1), "delay": (0.1, 2.5)}}
    options |= {"starts": 4, "seed": 1, "rtol": 1e-8}
    shared = observed([0.2] * 3, 1.5).fit(**options)
    np.testing.assert_allclose([shared.best["k"], shared.best["delay"]], [0.2, 1.5], rtol=1e-4)
    assert 0 < shared.stderr["k"] < 0.1
    own = observed([0.1, 0.2, 0.3], 1).fit(**options, each=True)
    np.testing.assert_allclose([own.best["k"], own.best["delay"]], [[0.1, 0.2, 0.3], [1, 1, 1]], rtol=1e-4)
