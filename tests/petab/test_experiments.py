"""Conditions, periods and steady states, against closed forms and their differences."""

import numpy as np
import pytest
from scipy import stats

import kerngen as kg
from tests.petab.problems import load, sbml

# A relaxes to s / k, and B stays.
TURNOVER = {"species": {"A": 1, "B": 3}, "reactions": [("", "A", "cell * s"), ("A", "", "cell * k * A")]}


def relaxed(start, s, k, t):
    return s / k + (start - s / k) * np.exp(-k * t)


def estimated(version, **values):
    rows = [f"{name}|lin|0|100|{value}|1" for name, value in values.items()]
    return "\n".join(["parameterId|parameterScale|lowerBound|upperBound|nominalValue|estimate", *rows])


def measured(columns, *rows):
    return "\n".join([f"observableId|{columns}|time|measurement", *(f"{row}|1" for row in rows)])


def observed(*formulas):
    return "\n".join(
        ["observableId|observableFormula|noiseFormula", *(f"y{k}|{f}|2" for k, f in enumerate(formulas))]
    )


def check(problem, exact, modes=("forward",)):
    """`exact` gives the observables from the estimates. Every measurement is 1, with the noise 2."""

    def likelihood(x):
        return -stats.norm.logpdf(1, exact(*x), 2).sum()

    points = problem.nominal * np.array([[1], [1.1]])
    np.testing.assert_allclose(problem.simulate()["simulation"], exact(*points[0]), rtol=1e-7, atol=1e-10)
    np.testing.assert_allclose(
        problem.negative_log_likelihood(points), list(map(likelihood, points)), rtol=1e-7
    )
    steps = 1e-6 * np.eye(len(problem.names))
    slopes = [[(likelihood(x + step) - likelihood(x - step)) / 2e-6 for step in steps] for x in points]
    for mode in modes:
        np.testing.assert_allclose(
            problem.gradient(points, differentiation=mode), slopes, rtol=1e-5, atol=1e-6
        )


def test_conditions_of_version_1(tmp_path):
    """A gap is the model's own value, initial assignments follow, and estimates that never meet share a direction."""
    model = sbml(**TURNOVER, parameters={"s": 2, "k": 1}, initial={"A": "3 * s / cell"}, size=2)
    problem = load(
        tmp_path,
        1,
        model,
        parameter=estimated(1, k=0.5, s1=1, s2=4, a=5),
        condition="conditionId|s|A|cell\nc1|s1||\nc2|s2|NaN|4\nc3||a|5",
        observable=observed("A", "B * cell"),
        measurement=measured("simulationConditionId", "y0|c1|1", "y0|c2|2", "y0|c3|1", "y1|c1|0", "y1|c3|1"),
    )
    check(
        problem,
        lambda k, s1, s2, a: [
            relaxed(1.5 * s1, s1, k, 1),
            relaxed(0.75 * s2, s2, k, 2),
            relaxed(a, 2, k, 1),
            6,
            15,
        ],
        ("forward", "reverse"),
    )
    assert problem._likelihood.simulator.width == 2


def test_preequilibration_of_version_1(tmp_path):
    """States carry on unless they are set. Parameters, and those assigned from them, start anew."""
    model = sbml(**TURNOVER, parameters={"s": 0, "k": 1, "dose": 7}, initial={"s": "2 * dose", "B": "dose"})
    problem = load(
        tmp_path,
        1,
        model,
        parameter=estimated(1, k=0.5, d0=1, d1=4, a=5),
        condition="conditionId|dose|A\npre|d0|\nc1|d1|\nc2||a",
        observable=observed("A", "B"),
        measurement=measured(
            "preequilibrationConditionId|simulationConditionId",
            *("y0|pre|c1|0", "y0|pre|c1|1", "y0|pre|c2|1", "y1|pre|c1|1", "y0||pre|inf"),
        ),
    )
    check(
        problem,
        lambda k, d0, d1, a: [
            2 * d0 / k,
            relaxed(2 * d0 / k, 2 * d1, k, 1),
            relaxed(a, 14, k, 1),
            d0,
            2 * d0 / k,
        ],
        ("forward", "reverse"),
    )


def test_periods(tmp_path):
    """Changes read the values before them, a size keeps concentrations, and a measurement sees its time's changes."""
    problem = load(
        tmp_path,
        model=sbml(**TURNOVER, parameters={"s": 2, "k": 1}),
        parameter=estimated(2, k=0.5, dose=3, s1=4),
        condition="""conditionId|targetId|targetValue
            bolus|A|A + dose * time
            swap|A|B
            swap|B|A
            feed|s|s1^2
            grow|cell|2 * cell""",
        experiment="""experimentId|time|conditionId
            e1|2|bolus
            e1|-1|
            e1|1|bolus
            e1|1|grow
            e2|0|feed
            e2|1|swap
            e2|9|bolus""",
        observable=observed("A", "B * cell"),
        measurement=measured("experimentId", "y0|e1|1", "y0|e1|3", "y1|e1|1", "y0|e2|2", "y1|e2|2", "y0||1"),
    )

    def exact(k, dose, s1):
        first = relaxed(1, 2, k, 2) + dose
        second = relaxed(relaxed(first, 2, k, 1) + 2 * dose, 2, k, 1)
        return [first, second, 6, relaxed(3, s1**2, k, 1), relaxed(1, s1**2, k, 1), relaxed(1, 2, k, 1)]

    check(problem, exact, ("forward", "reverse"))


def test_preequilibration_and_events_of_version_2(tmp_path):
    """A period's changes come before the events of its time. A trigger fires when they make it true, and only then."""
    events = [("time >= 2", "A", "2 * A"), ("s > 0", "B", "B + 10"), ("s > 5", "B", "B + 100")]
    problem = load(
        tmp_path,
        model=sbml(**TURNOVER, parameters={"s": 2, "k": 1}, events=events),
        parameter=estimated(2, k=0.5, s0=1, s1=6),
        condition="conditionId|targetId|targetValue\npre|s|s0\non|s|s1 + s\nadd|A|A + 1",
        experiment="experimentId|time|conditionId\ne|-inf|pre\ne|0|on\ne|2|add",
        observable=observed("A", "B"),
        measurement=measured("experimentId", "y0|e|0", "y1|e|0", "y0|e|2", "y0|e|3"),
    )

    def exact(k, s0, s1):
        doubled = 2 * (relaxed(s0 / k, s0 + s1, k, 2) + 1)
        return [s0 / k, 113, doubled, relaxed(doubled, s0 + s1, k, 1)]

    check(problem, exact)


def test_a_steady_state_after_periods_keeps_the_clock(tmp_path):
    model = sbml(**TURNOVER, parameters={"s": 2, "k": 1, "q": 0}, rates={"q": "piecewise(s, time < 4, 0)"})
    problem = load(
        tmp_path,
        model=model,
        parameter=estimated(2, k=0.5, s1=6),
        condition="conditionId|targetId|targetValue\non|s|s1",
        experiment="experimentId|time|conditionId\ne|-3|\ne|1|on\nlate|0|\nlate|500|on",
        observable=observed("A", "q"),
        measurement=measured("experimentId", "y0|e|inf", "y1|e|inf", "y0|late|inf"),
    )
    check(problem, lambda k, s1: [s1 / k, 4 * 2 + 3 * s1, s1 / k])
    with pytest.warns(kg.KerngenWarning, match="NO_STEADY_STATE"):
        values = problem.negative_log_likelihood([[0, 6], [0.5, 6]])
    assert np.isnan(values[0]) and values[1] == problem.negative_log_likelihood()


def test_models_mappings_and_parameters_of_the_observables(tmp_path):
    local = sbml({"A": 4}, {}, [("A", "", "cell * own * A")])
    problem = load(
        tmp_path,
        model={"one": local, "two": sbml({"A": 1}, {"rate": 1}, rates={"A": "rate"})},
        parameter=estimated(2, rate=0.5, gain=3),
        mapping="petabEntityId|modelEntityId\nloss|r0.own\nnote|",
        condition="conditionId|targetId|targetValue\nc1|loss|2 * rate\nc1|scale|gain\nc2|scale|5",
        experiment="experimentId|time|conditionId\ne1|0|c1\ne2|0|c2",
        observable=observed("scale * A"),
        measurement=measured("modelId|experimentId", "y0|one|e1|1", "y0|one|e2|1", "y0|two|e2|2"),
    )
    check(problem, lambda rate, gain: [gain * 4 * np.exp(-2 * rate), 20 * np.exp(-1), 5 * (1 + 2 * rate)])


def test_a_switch_whose_time_is_estimated_for_each_condition(tmp_path):
    model = sbml({"A": 0}, {"lag": 1, "k": 1}, rates={"A": "piecewise(0, time - lag < 0, k * (1 - A))"})
    problem = load(
        tmp_path,
        1,
        model,
        parameter=estimated(1, k=0.5, lag1=1, lag2=2),
        condition="conditionId|lag\nc1|lag1\nc2|lag2",
        observable=observed("sqrt(A)"),
        measurement=measured("simulationConditionId", "y0|c1|3", "y0|c2|3", "y0|c2|1"),
    )
    check(problem, lambda k, *lags: [*np.sqrt(1 - np.exp(-k * (3 - np.array(lags)))), 0])
    # Only forward mode can tell that the root's argument stays at 0.
    with pytest.warns(kg.KerngenWarning, match="use differentiation='forward'"):
        assert np.isnan(problem.gradient(differentiation="reverse")).any()


def test_a_simulation_of_no_length_still_has_its_changes(tmp_path):
    problem = load(
        tmp_path,
        model=sbml(**TURNOVER, parameters={"s": 2, "k": 1}),
        parameter=estimated(2, k=0.5),
        condition="conditionId|targetId|targetValue\nc|A|A * A",
        experiment="experimentId|time|conditionId\ne|-inf|\ne|5|c",
        observable=observed("A"),
        measurement=measured("experimentId", "y0|e|5"),
    )
    check(problem, lambda k: [(2 / k) ** 2])


@pytest.mark.parametrize("version", [1, 2])
def test_a_constant_that_is_assigned_from_initial_values_ignores_the_steady_state(tmp_path, version):
    initial = {"A": "3 * s", "first": "flux + B + time"}
    model = sbml(
        **TURNOVER,
        parameters={"s": 2, "k": 1, "first": 0, "flux": 0},
        initial=initial,
        rules={"flux": "k * A"},
    )
    tables = {
        1: {
            "condition": "conditionId|s\npre|s0\non|6",
            "measurement": measured("preequilibrationConditionId|simulationConditionId", "y0|pre|on|1"),
        },
        2: {
            "condition": "conditionId|targetId|targetValue\npre|s|s0\non|s|6",
            "experiment": "experimentId|time|conditionId\ne|-inf|pre\ne|4|on",
            "measurement": measured("experimentId", "y0|e|5"),
        },
    }
    parameter, observable = estimated(version, k=0.5, s0=1), observed("A / first")
    problem = load(tmp_path, version, model, parameter=parameter, observable=observable, **tables[version])
    check(problem, lambda k, s0: [relaxed(s0 / k, 6, k, 1) / (k * 3 * (6 if version == 1 else s0) + 3)])


def test_triggers_carry_on_in_version_1(tmp_path):
    """One that stays true does not fire again, and one that the second condition makes true does."""
    events = [("s > 0", "B", "B + 10"), ("s > 5", "B", "B + 100")]
    problem = load(
        tmp_path,
        1,
        sbml(**TURNOVER, parameters={"s": 0, "k": 1, "dose": 2}, initial={"s": "2 * dose"}, events=events),
        parameter=estimated(1, k=0.5, d0=1, d1=3),
        condition="conditionId|dose|A|gain\npre|d0||\non|d1||2\nreset||7|3",
        observable=observed("gain * A", "B"),
        measurement=measured(
            "preequilibrationConditionId|simulationConditionId",
            *("y0|pre|on|1", "y1|pre|on|0", "y0|pre|reset|1", "y1|pre|reset|1"),
        ),
    )
    check(
        problem, lambda k, d0, d1: [2 * relaxed(2 * d0 / k, 2 * d1, k, 1), 113, 3 * relaxed(7, 4, k, 1), 13]
    )


def test_a_size_that_follows_a_rule_keeps_amounts(tmp_path):
    problem = load(
        tmp_path,
        model=sbml({"A": 1, "B": 3}, {"radius": 1}, rules={"cell": "radius^3"}),
        parameter=estimated(2, r=2),
        condition="conditionId|targetId|targetValue\ngrow|radius|r\nadd|B|B + r",
        experiment="experimentId|time|conditionId\ne|0|\ne|1|grow\ne|2|add",
        observable=observed("A", "B"),
        measurement=measured("experimentId", "y0|e|1", "y1|e|1", "y1|e|3"),
    )
    check(problem, lambda r: [r**-3, 3 * r**-3, 3 * r**-3 + r])


def test_parameters_that_have_no_value_in_the_model(tmp_path):
    model = sbml(**TURNOVER, parameters={"s": 2, "k": 7, "u": 7, "w": 0}, rules={"w": "u"})
    tables = {
        "model": model.replace('value="7"', ""),
        "condition": "conditionId|targetId|targetValue\nc|gain|2 * k",
        "experiment": "experimentId|time|conditionId\ne|-inf|\ne|0|c",
        "measurement": measured("experimentId", "y0|e|1"),
    }
    problem = load(tmp_path, parameter=estimated(2, k=0.5, u=1), observable=observed("gain * A"), **tables)
    check(problem, lambda k, u: [4])
    with pytest.raises(kg.ModelError, match=r"model\.xml: 'u' has no value at the start"):
        load(tmp_path, parameter=estimated(2, k=0.5), observable=observed("gain * w"), **tables)


@pytest.mark.parametrize("trigger", ["time >= 0 && 3 > time", "left > 0"])
def test_a_trigger_that_expired_in_the_preequilibration_fires_again(tmp_path, trigger):
    events, rules = [(trigger, "B", "2 * B")], {"left": "6 - 2 * time"}
    problem = load(
        tmp_path,
        model=sbml(**TURNOVER, parameters={"s": 2, "k": 1, "left": 0}, events=events, rules=rules),
        parameter=estimated(2, b=5),
        condition="conditionId|targetId|targetValue\nadd|B|B + b",
        experiment="experimentId|time|conditionId\ne|-inf|\ne|0|add\nlate|-inf|\nlate|4|add\nplain|-inf|",
        observable=observed("B"),
        measurement=measured("experimentId", "y0|e|0", "y0|late|5", "y0|plain|4"),
    )
    check(problem, lambda b: [2 * (6 + b), 6 + b, 12])
