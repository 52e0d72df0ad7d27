"""Long lists of times in any order, periods that change, counted firings, and what holds at one instant."""

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose, assert_array_equal

import kerngen as kg
from tests import sbml_text

t, x, v, a, b, lag = sp.symbols("t x v a b lag")
k = sp.Idx("k")
start, size, gap, count = (sp.IndexedBase(name) for name in ("start", "size", "gap", "count"))
PRIME = 4093  # Small enough for float32 to keep the checksums exact.


def noted(value):
    """A checksum of all that is noted, in order."""
    return {x: sp.Mod(3 * x + value, PRIME)}


def checksum(values):
    total = 0
    for value in values:
        total = (3 * total + value) % PRIME
    return total


DOSED = kg.Model(
    {x: 0},
    initial={x: 0},
    params={lag: 0, a: 99, b: 0, start: None, size: None, gap: None, count: None},
    events=[
        kg.Event(at=a, set={lag: b}),
        kg.Event(at=start[k] + lag, set=noted(size[k])),
        kg.Event(at=start[k] + gap[k], every=gap[k], times=count[k], set=noted(size[k] + 1)),
    ],
    name="m",
)


def dosed_by_hand(t0, t1, starts, sizes, gaps, counts, change, later):
    way, firings = np.sign(t1 - t0), []
    for item in np.flatnonzero(np.isfinite(starts)):
        first, value = starts[item], sizes[item]
        firings += [(first, 0, item, value)] * bool(way * first < way * change)
        firings += [(first + later, 0, item, value)] * bool(way * change <= way * (first + later))
        firings += [(first + gaps[item] * (r + 1), 1, item, value + 1) for r in range(counts[item])]
    inside = [f for f in firings if min(t0, t1) <= f[0] <= max(t0, t1)]
    return checksum(value for *_, value in sorted(inside, key=lambda f: (way * f[0], *f[1:])))


def schedules(members, length):
    """Whole-number times, so that many fall together: sorted, reversed, in two runs, and shuffled."""
    chance = np.random.default_rng(length)
    starts = chance.integers(0, 2 * length, (members, length)).astype(float)
    starts[0::4] = np.sort(starts[0::4])
    starts[1::4] = np.sort(starts[1::4])[:, ::-1]
    starts[2::4] = np.roll(np.sort(starts[2::4]), length // 2, axis=1)
    starts[np.arange(length) >= chance.integers(length // 2, 2 * length, (members, 1))] = np.nan
    sizes, gaps = chance.integers(1, 99, (members, length)), chance.integers(1, 9, (members, length))
    counts = chance.integers(0, 4, (members, length))
    gaps[::3], counts[::3] = 2, 1
    spans = chance.integers(-length, length, (members, 2)) // 2 + [0, 2 * length]
    spans = np.where(chance.random((members, 1)) < 0.4, spans[:, ::-1], spans)
    change = np.where(chance.random(members) < 0.5, spans.mean(axis=1) // 1, 1e6 * np.diff(spans)[:, 0])
    return spans, starts, sizes, gaps, counts, change, chance.integers(-9, 9, members)


@pytest.mark.parametrize("length", [1, 7, 40, 300])
def test_items_fire_in_the_order_of_time_then_event_then_index(target, length):
    spans, *columns = schedules(44 if length < 300 else 12, length)
    params = dict(zip((start, size, gap, count, a, b), columns, strict=True))
    sol = kg.solve(DOSED, tuple(spans.T), params=params, target=target, dtype="float32")
    assert_array_equal(
        sol["x"], [dosed_by_hand(*span, *row) for span, *row in zip(spans, *columns, strict=True)]
    )


def test_short_launches_and_a_small_agenda_change_nothing(monkeypatch):
    monkeypatch.setenv("KERNGEN_LAUNCH_STEPS", "7")
    monkeypatch.setattr("kerngen.kernel.agenda.MOST_NUMBERS", 1000)
    spans, *columns = schedules(40, 200)
    params = dict(zip((start, size, gap, count, a, b), columns, strict=True))
    sol = kg.solve(DOSED, tuple(spans.T), params=params, dtype="float32")
    assert_array_equal(
        sol["x"], [dosed_by_hand(*span, *row) for span, *row in zip(spans, *columns, strict=True)]
    )


def test_times_that_differ_by_rounding_fire_in_index_order():
    times = np.repeat(np.arange(1, 31, dtype=np.float32), 2)
    times[::2] = np.nextafter(times[::2], np.float32(99))
    params = {start: times, size: np.arange(60), gap: np.ones(60), count: np.zeros(60)}
    assert kg.solve(DOSED, (0, 40), params=params, dtype="float32")["x"] == checksum(range(60))


def test_a_late_item_with_a_bad_period_is_found_at_the_start():
    params = {start: np.arange(50), size: np.ones(50), gap: [1] * 49 + [0], count: np.ones(50)}
    sol = kg.solve(DOSED, (0, 5), params=params, dtype="float32", on_failure="ignore")
    assert sol.status == kg.Status.BAD_SCHEDULE and sol.t_end == 0


def test_an_event_may_move_its_own_later_items():
    events = [kg.Event(at=start[k] + lag, set={lag: lag + 0.25, x: x + t})]
    model = kg.Model({x: 0}, initial={x: 0}, params={lag: 0, start: None}, events=events)
    # Each firing puts its own item a quarter ahead again, until the next has caught up.
    sol = kg.solve(model, (0, 3), params={start: [[1, 1.5], [1.5, 1]]})
    assert_array_equal(sol["x"], np.arange(1, 3.1, 0.25).sum())


def test_a_long_list_of_written_times():
    times = np.random.default_rng(1).integers(0, 400, 500) / 4
    events = [
        kg.Event(at=times, set={x: x + t}),
        kg.Event(at=[lag + float(time) for time in times[:60]], every=200, times=2, set={v: v + t}),
    ]
    model = kg.Model({x: 0, v: 0}, initial={x: 0, v: 0}, params={lag: 1}, events=events)
    sol = kg.solve(model, ([0, 400, 20], [400, 0, 50]), sensitivities=[lag])
    lagged = np.r_[times[:60] + 1, times[:60] + 201]
    within = [some[(some >= 20) & (some <= 50)] for some in (times, lagged)]
    assert_allclose(sol.y, [[times.sum(), lagged.sum()]] * 2 + [[some.sum() for some in within]], rtol=1e-14)
    assert_array_equal(sol.grad("v", lag), [120, 120, len(within[1])])


when, first, limit = sp.symbols("when first limit")
RETIMED = kg.Model(
    {x: 0},
    initial={x: 0},
    params={a: 24, b: 36, when: 100, first: 0, limit: 99},
    events=[
        kg.Event(at=when, set={a: b}),
        kg.Event(at=first, every=a, times=limit, set={x: x + t}, name="dose", log=8),
    ],
    name="m",
)


@pytest.mark.parametrize(
    ("span", "params", "expected"),
    [
        ((50, 200), {}, [72, 96, 120, 156, 192]),
        ((50, 200), {when: 96}, [72, 96, 132, 168]),
        ((96, 200), {when: 96}, [96, 132, 168]),
        ((50, 124), {b: 1}, [72, 96, 120, 121, 122, 123, 124]),
        ((50, 200), {b: 24}, [72, 96, 120, 144, 168, 192]),
        ((50, 200), {b: np.inf}, [72, 96, 120]),
        ((50, 900), {limit: 7}, [72, 96, 120, 156]),
        ((50, 230), {first: 150}, [150, 186, 222]),
        ((150, -200), {b: 10}, [144, 120, 96, 86, 76, 66, 56]),
    ],
)
def test_a_new_period_counts_from_the_firing_that_is_due_or_next(span, params, expected):
    dose = kg.solve(RETIMED, span, params=params, sensitivities=[a, b, first]).events["dose"]
    assert dose.t[: dose.count].tolist() == expected


def test_gradients_follow_a_changed_period():
    # The doses are at first + j a for j = 0 to 5, then at first + 5 a + b and first + 5 a + 2 b.
    sol = kg.solve(RETIMED, (-1, 200), sensitivities=[a, b, first])
    assert [sol.grad("x", by) for by in (a, b, first)] == [25, 3, 8]
    sol = kg.solve(RETIMED, (-1, 170), params={b: 24}, sensitivities=[a, b, first])
    assert [sol.grad("x", by) for by in (a, b, first)] == [25, 3, 8]
    sol = kg.solve(RETIMED, (0, 200), params={b: -1}, sensitivities=[a, b, first], on_failure="ignore")
    assert sol.status == kg.Status.BAD_SCHEDULE and sol.t_end == 100


def test_a_changing_period_of_an_indexed_event_is_refused():
    events = [kg.Event(at=start[k], every=a, name="dose"), kg.Event(at=1, set={a: 2})]
    model = kg.Model({x: 0}, initial={x: 0}, params={a: 1, start: [0]}, events=events)
    with pytest.raises(kg.ModelError, match=r"'dose' has a free index.*'a', which an event sets"):
        kg.solve(model, (0, 1))


SWINGING = kg.Model(
    {x: v, v: -(a**2) * x},
    initial={x: 1, v: 0},
    params={a: 1, b: 99},
    events=[kg.Event(when=x < 0, terminal=3), kg.Event(at=b, every=1, terminal=2)],
    name="m",
)


def test_a_counted_event_ends_the_trajectory_at_its_last_firing():
    sol = kg.solve(SWINGING, (0, [20, 10, 20]), params={b: [99, 99, 9]}, rtol=1e-10, sensitivities=[a, b])
    assert sol.status.tolist() == [kg.Status.TERMINATED, kg.Status.SUCCESS, kg.Status.TERMINATED]
    assert_allclose(sol.t_end, [4.5 * np.pi, 10, 10], rtol=1e-7)
    # At the third crossing v = -a, wherever that is. The firings before it must not move the other ends.
    assert_allclose(sol.grad("v", a), [-1, *[-np.sin(10) - 10 * np.cos(10)] * 2], rtol=1e-6)
    assert_allclose(sol.grad("x", b), [0, 0, -np.sin(10)], atol=1e-6)


@pytest.mark.parametrize("terminal", [-1, 1.5, "yes", np.nan, np.inf, 10**400, [1]])
def test_terminal_must_count_firings(terminal):
    with pytest.raises(kg.ModelError, match="terminal must be True, False, or the number"):
        kg.Event(at=1, terminal=terminal)


def test_equalities_that_hold_at_the_start_fire_once_if_initially():
    firings = {
        sp.Eq(t, a): [1, 1, 1],
        sp.Eq(t, 3 * 0.1): [1, 1, 0],
        sp.Eq(sp.Mod(t, 0.1), 0) & (abs(t - a) < 0.05): [1, 1, 1],
        sp.Eq(x, 1): [1, 1, 1],
        sp.Eq(sp.sin(sp.pi * x), 0): [1, 1, 1],
        sp.Eq(x, 1) & (t > 5): [0, 0, 0],
        sp.Eq(x, 1 - 1e-9): [0, 0, 1],
        sp.Eq(v, 0): [1, 1, 1],
        sp.Ne(x, 1): [1, 1, 1],
    }
    events = [kg.Event(when=condition, initially=True) for condition in firings]
    events += [kg.Event(when=sp.Eq(t, a), name="time"), kg.Event(when=sp.Eq(x, 1), name="state")]
    model = kg.Model({x: 1, v: x - 1}, initial={x: 1, v: 0}, params={a: None}, events=events)
    t0 = np.array([0, 0.3, 0.2])
    sol = kg.solve(model, (t0, [0.5, 0.8, -0.3]), params={a: t0})
    for number, (condition, expected) in enumerate(firings.items()):
        assert sol.events[f"event{number}"].count.tolist() == expected, condition
    assert not sol.events["time"].count.any() and not sol.events["state"].count.any()


def test_sbml_equalities_fire_at_the_start_unless_they_were_true_before(tmp_path):
    triggers = {"once": ("time == 0", False), "twice": ("rem(time, 6) == 0", False)}
    triggers |= {"level": ("ramp == 0", False), "never": ("time == 0", True)}
    elements = [sbml_text.parameter("ramp", 0), sbml_text.rate("ramp", "1")]
    for name, (trigger, initial) in triggers.items():
        elements += [sbml_text.parameter(name, 0), sbml_text.rate(name, "0")]
        elements += [sbml_text.event(f"on_{name}", trigger, {name: f"{name} + 1"}, initial=initial)]
    sol = kg.solve(sbml_text.load(tmp_path, *elements), (0, 10))
    assert [sol[name] for name in triggers] == [1, 2, 1, 0]


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_switch_within_rounding_of_an_instant_is_read_as_at_its_own_time(dtype):
    grid, j = np.arange(101), 3 * np.arange(31)
    steps = kg.Table(grid / 10, grid, "previous")
    readings = {
        steps(t): j,
        kg.Table(grid[:11] / 10, grid[:11], "previous", "wrap")(t): j % 10,
        kg.Table(grid / 5, grid, "nearest")(t): j // 2,
        sp.floor(10 * t): j,
        sp.ceiling(10 * t): j,
        sp.Mod(t, 0.1): 0 * j,
        sp.Heaviside(t - 0.9): np.heaviside(j - 9, 0.5),
        sp.Piecewise((1, t >= 0.9), (0, True)): j >= 9,
        sp.Piecewise((1, t > 2.1), (0, True)): j > 21,
        sp.Piecewise(*((i, t <= i / 10) for i in range(99))): j,
        sp.Piecewise((sp.sqrt(t - 0.9), t >= 0.9), (0, True)): np.sqrt(np.maximum(j - 9, 0) / 10),
    }
    model = kg.Model(
        {x: 0},
        initial={x: 0},
        observables={f"read{i}": reading for i, reading in enumerate(readings)},
        events=[kg.Event(at=0, every=0.3, set={x: x + steps(t)})],
    )
    times = (0.3 * np.arange(31)).astype(dtype)
    saveat = [times, times * (1 - np.finfo(dtype).eps), times * (1 + np.finfo(dtype).eps)]
    sol = kg.solve(model, (0, 9.1), saveat=np.array(saveat), dtype=dtype)
    assert_array_equal(sol["x"][:, -1], 1395)
    for i, (reading, expected) in enumerate(readings.items()):
        assert_allclose(sol[f"read{i}"], [expected] * 3, atol=1e-3, err_msg=str(reading)[:60])
    early = kg.solve(model, (0, 9.1), saveat=times * (1 - 16 * np.finfo(dtype).eps), dtype=dtype)
    assert_array_equal(early["read0"][1:], j[1:] - 1)
