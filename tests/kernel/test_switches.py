"""Switches of the states: guards, sliding, chattering, derivatives through them, and crossings that are only noise."""

import math

import numpy as np
import pytest
import sympy as sp

import kerngen as kg
from kerngen.kernel.notes import Cause
from tests.kernels import code_of

t, x, y, v, u, a, b, c = sp.symbols("t x y v u a b c")


def on(condition):
    return sp.Piecewise((1, condition), (0, True))


def close(found, expected, tolerance=1e-4):
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance / 100)


@pytest.mark.parametrize("options", [{}, {"method": "rodas5p"}, {"method": "rk4", "dt": 0.002}], ids=str)
def test_guards_keep_guarding_at_stops(options):
    rhs = {
        x: sp.Max(0, sp.sin(2 * sp.pi * t / 24)) ** 1.5,
        y: sp.sqrt(sp.Max(t / 3 - a, 0)),
        v: sp.Piecewise((sp.sqrt(t / 7 - a), t / 7 > a), (0, True)),
        u: sp.Mod(t, 0.3) ** 1.5,
    }
    delays = np.linspace(0.1, 3, 200)
    sol = kg.solve(
        kg.Model(rhs, initial=dict.fromkeys(rhs, 0), params={a: None}), (0, 72), params={a: delays}, **options
    )
    close(sol["x"], 36 * math.gamma(5 / 4) / (math.sqrt(math.pi) * math.gamma(7 / 4)))
    close(sol["y"], 2 * (24 - delays) ** 1.5)
    close(sol["v"], 14 / 3 * (72 / 7 - delays) ** 1.5)
    close(sol["u"], 240 * 0.4 * 0.3**2.5)


@pytest.mark.parametrize("method", [None, "rodas5p"])
def test_a_guard_of_one_instant(method):
    model = kg.Model(
        {x: v, v: sp.Piecewise((-x / 3, sp.Eq(t, 0)), (-x - 2 * v / t, True))}, initial={x: 1, v: 0}
    )
    close(kg.solve(model, (0, 3), method=method)["x"], math.sin(3) / 3)


def test_guards_keep_guarding_at_a_states_switch():
    rhs = {x: sp.Piecewise((sp.sqrt(a - u), u < a), (0, True)), y: sp.Max(u - a, 0) ** 1.5, u: 1}
    edges = np.linspace(0.1, 1.9, 50)
    sol = kg.solve(kg.Model(rhs, initial=dict.fromkeys(rhs, 0), params={a: None}), (0, 2), params={a: edges})
    close(sol["x"], 2 / 3 * edges**1.5)
    close(sol["y"], 0.4 * (2 - edges) ** 2.5)


def test_a_relay_slides_until_one_side_lets_go():
    """y counts the share of the time that the relay is on."""
    above = x > c
    rhs = {x: sp.Piecewise((b * t - 1, above), (2, True)), y: sp.Piecewise((0, above), (1, True))}
    model = kg.Model(rhs, initial={x: 0, y: 0}, params={b: 0, c: 0.5})
    sol = kg.solve(model, (0, 1), sensitivities=[c])
    close([sol["x"], sol["y"], sol.grad("x", c), sol.grad("y", c)], [0.5, 0.5, 1, 1 / 3])
    assert sol.stats["accepted"] < 20
    ramps = np.linspace(1.1, 3.9, 30)
    sol = kg.solve(model, (0, 1), params={b: ramps}, sensitivities=[c])
    close(sol["x"], 0.5 + ramps / 2 * (1 - 1 / ramps) ** 2)
    # From a start on the switch, too, the level is all that matters.
    sol = kg.solve(model, (0, 1), initial={x: 0.5}, sensitivities=[c])
    close([sol.grad("x", c), sol.grad("y", c)], [1, 1 / 3])
    # Backward in time the same switch repels.
    close(kg.solve(model, (1, 0), initial={x: 0.4}, sensitivities=[c])["x"], -1.6)


def test_a_relays_duty_is_the_same_in_every_spelling_and_place():
    model = kg.Model(
        {x: 3 * on(x < c) - 1, y: on(x / c < 1)},
        initial={x: 0, y: 0},
        params={c: 0.5},
        observables={"on": on(c > x)},
    )
    summaries = {"plain": kg.summary.integral("on"), "step": kg.summary.integral(sp.Heaviside(2 * c - 2 * x))}
    sol = kg.solve(model, (0, 3), summaries=summaries)
    close([sol["y"], sol["plain"], sol["step"], sol["on"]], [7 / 6, 7 / 6, 7 / 6, 1 / 3])


@pytest.mark.parametrize(
    ("first", "second"), [(2 * x < c, x < c / 2), (a * x < c, 3 * a * x < 3 * c)], ids=str
)
def test_a_relays_duty_is_shared_where_its_first_spelling_has_a_factor(first, second):
    rhs = {x: sp.Piecewise((2, first), (-1, True)), y: sp.Piecewise((1, second), (0, True))}
    model = kg.Model(rhs, initial={x: 0, y: 0}, params={a: 2, c: 1})
    close(kg.solve(model, (0, 3))["y"], 1 / 4 + 11 / 12)


@pytest.mark.parametrize(
    ("first", "second", "levels", "duties"),
    [
        (a * x < c, x < c / a, [1, -1, 1], [7 / 6, 3, 3]),
        (x < c / a, a * x < c, [1, -1, 1], [7 / 6, 11 / 6, 3]),
        (a * (x - c / 2) < 0, x < c / 2, [1, 1, -1], [7 / 6, 3, 5 / 2]),
        (x < c / 2, a * (x - c / 2) < 0, 1, [7 / 6, 11 / 6, 0]),
        (a * sp.sinh(x) < c, sp.sinh(x) < c / a, [1, -1, 1], [1 + math.asinh(0.5) / 3, 3, 3]),
    ],
    ids=range(5),
)
def test_a_relays_duty_is_shared_across_a_gain_of_any_sign(first, second, levels, duties):
    model = kg.Model({x: 3 * on(first) - 1, y: on(second)}, initial={x: 0, y: 0}, params={a: None, c: None})
    close(kg.solve(model, (0, 3), params={a: [2, -2, 0], c: levels})["y"], duties)


def test_spellings_slide_together_where_an_earlier_ones_gain_is_zero():
    rhs = {u: on(a * (x - c) < 0), x: 3 * on(b * (x - c) < 0) - 1, y: on(x < c)}
    params, observables = {a: 0, b: 1, c: 0.5}, {"on": on(x < c)}
    model = kg.Model(rhs, initial=dict.fromkeys(rhs, 0), params=params, observables=observables)
    sol = kg.solve(model, (0, 3), params={a: [0, -1, 1, 0], b: [2, 2, 0, 0]}, sensitivities=[c])
    close([sol["y"], sol["on"]], [[7 / 6, 7 / 6, 3, 3], [1 / 3, 1 / 3, 1, 1]])
    close([sol["u"], sol.grad("y", c)], [[0, 11 / 6, 3, 0], [1 / 3, 1 / 3, 0, 0]])


TWINS = {
    "cube": ({y: on(x**3 < b**3)}, {}),
    "equal": ({y: on(x < b)}, {"method": "rk4", "dt": 0.01, "sensitivities": [c]}),
    "feeding": ({x: on(x < c) + 2 * on(sp.exp(x) < sp.exp(b)) - 1, y: on(x < c)}, {}),
    "total": ({v: 1 - 3 * on(x < c), y: on(v > -b)}, {"dtype": "float32", "method": "rodas5p"}),
    "curved": ({x: 3 * on(x * (1 + v) < c) - 1, v: (1 + v) / 9, y: on(x < b / (1 + v))}, {}),
    "summary": ({}, {"summaries": {"s": kg.summary.integral(on(x**3 < b**3))}}),
}


def twinned(name, **more):
    """The second switch lies on the first at b = 1/2."""
    rhs, options = {x: 3 * on(x < c) - 1} | TWINS[name][0], TWINS[name][1] | more
    model = kg.Model(rhs, initial=dict.fromkeys(rhs, 0), params={b: None, c: 0.5})
    with pytest.warns(kg.KerngenWarning, match="1 of 3 .* the switch on .* lie on another switch"):
        return kg.solve(model, (0, 3), params={b: [0.4, 0.5, 0.501]}, **options)


@pytest.mark.parametrize("name", list(TWINS)[1:])
def test_a_switch_that_turns_out_to_lie_on_a_sliding_one_is_named(name):
    assert twinned(name).stats["doubtful"].tolist() == [False, True, False]


def test_only_the_trajectories_with_a_twin_are_doubted(target):
    sol = twinned("cube", target=target, dtype="float32")
    assert sol.stats["doubtful"].tolist() == [False, True, False]
    close(sol["y"][::2], [0.2, 3])


def test_a_twin_that_changes_nothing_and_a_switch_at_rest_are_not_doubted():
    rhs = {x: 3 * on(x < c) - 1, y: sp.Piecewise((b - x, x < b), (0, True)), v: a * on(x < c), u: on(v > 0)}
    model = kg.Model(rhs, initial=dict.fromkeys(rhs, 0), params={a: 0, b: 0.5, c: 0.5})
    sol = kg.solve(model, (0, 3))
    close([sol["y"], sol["u"], sol.stats["doubtful"]], [1 / 16, 0, 0])


def test_switches_that_cannot_lie_on_a_slide_are_not_watched_for_that():
    rhs = {x: 3 * on(x < 1) - 1, y: on(2 * x < 3) + on(x > 2) + on(a * x < a) + on(v > c), v: 1}
    model = kg.Model(rhs, initial=dict.fromkeys(rhs, 0), params={a: 1, c: 1})
    assert Cause.TWIN_SWITCH not in {note.cause for note in code_of(model, {}).layout.notes}


def test_thresholds_that_agree_only_near_one_are_different_switches():
    thresholds = {y: c, v: sp.Min(c, 5), u: c + 1e-20 * a}
    rhs = {x: 1 + b * x} | {state: sp.Heaviside(x - level) for state, level in thresholds.items()}
    model = kg.Model(rhs, initial=dict.fromkeys(rhs, 0), params={a: 1e20, b: 0, c: 8})
    close(kg.solve(model, (0, 10)).y[1:], [2, 5, 1])


def test_a_switch_that_a_parameter_turns_off_does_not_hide_its_twin():
    optional = sp.Piecewise((x - c, a > 0), (0, True))
    rhs = {x: 1 + b * x, y: sp.Max(optional, 0), v: sp.Heaviside(x - c)}
    model = kg.Model(rhs, params={a: 1, b: 0, c: 1}, initial=dict.fromkeys(rhs, 0))
    close(kg.solve(model, (0, 3), params={a: [-1, 1]}).y[:, 1:], [[0, 2], [2, 2]])


def test_a_switch_with_a_gain_of_zero_does_not_hide_its_twin():
    model = kg.Model(
        {x: 1, y: sp.Max(a * (x - c), 0), v: sp.Heaviside(x - c)},
        params={a: 0, c: 1},
        initial={x: 0, y: 0, v: 0},
    )
    close(kg.solve(model, (0, 3), params={a: [0, -1, 1]}).y[:, 1:], [[0, 2], [0.5, 2], [2, 2]])


@pytest.mark.parametrize("sign", [sp.sign(v), v / abs(v)], ids=["sign", "quotient"])
def test_dry_friction_turns_and_then_sticks(sign):
    turn = kg.Event(when=sp.Eq(v, 0), name="turn", log=4)
    model = kg.Model({x: v, v: -x - a * sign}, initial={x: 2, v: -1e-9}, params={a: 0.3}, events=[turn])
    sol = kg.solve(model, (0, 20), sensitivities=[a, x])
    close(sol.events["turn"]["x"], [-1.4, 0.8, -0.2, np.nan])
    close([sol["x"], sol["v"], sol.grad("x", a), sol.grad("x", x)], [-0.2, 0, 6, -1])


def test_two_switches_that_act_on_each_other_slide_at_once():
    """A block on a block on a floor, both pushed ever harder."""
    between, floor = sp.sign(u - v), 3 * sp.sign(v)
    model = kg.Model(
        {u: a * t - between, v: b * t + between - floor}, initial={u: 0, v: 0}, params={a: None, b: None}
    )
    sol = kg.solve(model, (0, 4), params={a: [0.2, 0.5, 0.5, 0], b: [0.2, 0, 1, 3]})
    # At rest; the upper alone from t = 2; both from t = 2; both from t = 1, with the upper left behind at t = 5/3.
    close(sol["u"], [0, 1, 1.5, 8 / 3])
    close(sol["v"], [0, 0, 1.5, 65 / 6])


def test_a_kick_ends_a_slide_and_a_curved_switch_holds_one():
    pull = sp.sign(x**2 + y**2 - 1)
    kick = kg.Event(at=a, set={x: 2 * x, y: 2 * y})
    model = kg.Model(
        {x: -y - x * pull, y: x - y * pull}, initial={x: 0.5, y: 0}, params={a: None}, events=[kick]
    )
    sol = kg.solve(model, (0, 30), params={a: [99, 10, 29.5]})
    close(np.hypot(sol["x"], sol["y"]), [1, 1, 2 * math.exp(-0.5)])
    close(np.arctan2(sol["y"], sol["x"]), 30 - 10 * math.pi)


def test_a_staircase_is_climbed_slid_along_and_differentiated():
    model = kg.Model(
        {x: a - sp.floor(x), y: sp.floor(u), u: b}, initial={x: 0, y: 0, u: 0}, params={a: 2.5, b: 1}
    )
    sol = kg.solve(model, (0, 3.5), params={b: [1, -1]}, sensitivities=[b])
    close(sol["x"], 3)
    close(sol["y"], [4.5, -8])
    close(sol.grad("y", b), [6, 6])


@pytest.mark.parametrize("options", [{}, {"method": "rodas4"}, {"method": "rk4", "dt": 0.07}], ids=str)
def test_derivatives_through_a_jump_and_at_a_tie(options):
    rising, falling = (sp.Piecewise((1, side), (0, True)) for side in (u > 0, u < 0))
    rhs = {
        x: sp.Piecewise((1, x < a), (2, True)),
        u: b - u,
        y: u * rising + u * falling,
        v: sp.Max(u, 0) - sp.Max(-u, 0),
    }
    model = kg.Model(rhs, initial=dict.fromkeys(rhs, 0), params={a: 0.5, b: 0})
    sol = kg.solve(model, (0, 2), sensitivities=[a, b], **options)
    close([sol["x"], sol.grad("x", a)], [3.5, -1])
    close([sol.grad("y", b), sol.grad("v", b)], 1 + math.exp(-2))


def test_what_cannot_be_slid_along_ends_early_and_is_named():
    relay = sp.Piecewise((-1, x > 0.5), (2, True))
    model = kg.Model({x: relay, y: 1}, mass=[[2, 1], [0, 1]], initial={x: 0, y: 0})
    with pytest.warns(kg.KerngenWarning, match=r"switch on x - 0.5 .*\(CHATTERING\)"):
        sol = kg.solve(model, (0, 3))
    assert sol.status == kg.Status.CHATTERING and sol.stats["accepted"] < 100
    close(sol.t_end, 1)


def test_switchings_that_pile_up_end_where_they_do():
    model = kg.Model({x: v, v: -2 * sp.sign(x) - sp.sign(v)}, initial={x: 0.5, v: 0})
    with pytest.warns(kg.KerngenWarning, match="CHATTERING"):
        sol = kg.solve(model, (0, 10))
    # Each swing takes 4/3 of its starting speed's size in time, and leaves a third of the height.
    close(sol.t_end, 4 / 3 / (1 - 3**-0.5), 1e-3)


def test_a_remainder_is_zero_each_time_round():
    lap = kg.Event(when=sp.Eq(sp.Mod(x, 2 * sp.pi), 0), name="lap", log=1)
    model = kg.Model(
        {x: v, v: a - v, y: sp.Heaviside(0.01 - sp.Mod(x, 1)) * v},
        initial={x: 0.5, v: 0, y: 0},
        params={a: 10},
        events=[lap],
    )
    sol = kg.solve(model, (0, 10), params={a: [10, -10]})
    assert sol.events["lap"].count.tolist() == [14, 15]
    close(sol.events["lap"]["x"][:, 0], [2 * math.pi, 0])
    close(sol["y"], [0.9, -0.9])


@pytest.mark.parametrize("method", [None, "rodas5p"])
def test_an_event_that_only_the_error_fires_is_named(method):
    events = [
        kg.Event(when=v > a, set={v: 0}, name="ceiling"),
        kg.Event(when=y < b, terminal=True, name="empty"),
    ]
    model = kg.Model(
        {v: 1 - v, x: -x, y: x - 0.3 * y}, initial={v: 0, x: 1, y: 0}, params={a: 2, b: -1}, events=events
    )
    starts = {v: np.linspace(-1, 0.9, 30), x: np.linspace(1, 3, 30)}
    with pytest.warns(kg.KerngenWarning, match="may be wrong.*the event '(ceiling|empty)'"):
        sol = kg.solve(
            model, (0, 5000), params={a: [[1], [2]], b: [[-1], [0]]}, initial=starts, method=method
        )
    fired = sol.events["ceiling"].count + sol.events["empty"].count
    np.testing.assert_array_equal(sol.stats["doubtful"], fired > 0)
    # Thresholds that are truly reached, however slowly, stay quiet.
    sol = kg.solve(model, (0, 100), params={a: [0.999, 2], b: [-1, 1e-6]}, method=method)
    assert sol.events["ceiling"].count[0] == 14 and sol.status[1] == kg.Status.TERMINATED


def test_a_jump_that_only_the_error_reaches_is_named_and_a_mere_guard_is_not():
    rhs = {v: 1 - v, x: sp.Piecewise((a, v > 1), (0, True)), y: sp.Piecewise((1 - v, v < 1), (0, True))}
    model = kg.Model(rhs, initial=dict.fromkeys(rhs, 0), params={a: 0})
    close(kg.solve(model, (0, 1000))["y"], 1)
    with pytest.warns(kg.KerngenWarning, match="the switch on v - 1"):
        kg.solve(model, (0, 1000), params={a: 1})
