"""What cannot be traced is refused at its line, and nothing hidden gives another model."""

import datetime
import inspect
import itertools
import math
import random
import time

import numpy as np
import pytest
from scipy import integrate, special, stats

import kerngen as kg

DOSES, GENERATOR = np.arange(5.0), np.random.default_rng(1)
CALLS = 0


def looks_up(t, y):
    return -DOSES[int(t)] * y  # here


def looks_up_a_key(t, y):
    return {7: 100}.get(int(t), 0) - y  # here


def masks_bits(t, y):
    return (int(t / 5000) & 2) - y  # here


def iterates(t, y):
    root = y[0]
    while abs(root**2 - y[0]) > 1e-12:  # here
        root = (root + y[0] / root) / 2
    return [root]


def bessel(t, y):
    return special.jv(0, y)  # here


def integrates(t, y):
    return [integrate.quad(math.exp, 0, t)[0]]  # here


def rotates(t, y):
    return np.maximum(1j * y, 0)  # here


def swallows(t, y):
    try:
        return special.jv(0, y)  # here
    except Exception:
        return -y


def draws(t, y):
    return np.random.normal() - y  # here


def draws_from_generator(t, y):
    return GENERATOR.normal() - y  # here


def draws_from_python(t, y):
    return random.random() - y  # here


def reads_the_clock(t, y):
    return -y * (time.time() > 0)  # here


def reads_the_date(t, y):
    return -y * datetime.datetime.now().year  # here


def misspelt(t, y):
    return -rate * y  # here  # noqa: F821


def always_raises(t, y):
    raise NotImplementedError("later")  # here


def too_long(t, y):  # here
    return [y[0], t]


def returns_nothing(t, y):  # here
    y[0] += 1


def counts_late(t, y):  # here
    global CALLS
    CALLS += 1
    return -y if CALLS < 10_000 else y


def latches(t, y, memory={"on": False}):  # here  # noqa: B006
    if t > 5000:
        memory["on"] = True
    return y * memory["on"]


def doses_once(t, y, given=set()):  # here  # noqa: B006
    if abs(t - 24) < 1e-6 and "dose" not in given:
        given.add("dose")
        return 100 - y
    return -y


def doses_in_turn(t, y, doses=iter([100])):  # here  # noqa: B008
    return (next(doses, 0) if t == 2000 else 0) - y


def averages(t, y, history=[]):  # here  # noqa: B006
    history.append(y[0])
    return [-sum(history) / len(history)]


def steps_on(t, y, counter=itertools.count()):  # here  # noqa: B008
    return y * next(counter)


def asks_for_a_type(t, y):  # here
    return -y if t < 700 or type(y[0]) is np.float64 else y


def catches_a_domain(t, y):  # here
    try:
        return [math.sqrt(y[0])]
    except ValueError:
        return [0.0]


def draws_afresh(t, y):  # here
    return np.random.default_rng().normal() - y


def draws_through_scipy(t, y):  # here
    return stats.norm.rvs() - y


def truncates(t, y):
    slope = np.array([0])
    slope[0] = -y[0]  # here
    return slope


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (looks_up, "index depends on t.*kg.Table"),
        (looks_up_a_key, "dict or a set.*kg.Table"),
        (masks_bits, "bits.*% and //"),
        (iterates, "limit of 512 paths.*while"),
        (bessel, "jv .*kg.c_function"),
        (integrates, "quad .*cannot be traced"),
        (rotates, "complex one"),
        (swallows, "jv"),
        (draws, "random numbers.*noise="),
        (draws_from_generator, "random numbers"),
        (draws_from_python, "random numbers"),
        (reads_the_clock, "depends on the clock"),
        (reads_the_date, "date"),
        (misspelt, "NameError.*rate"),
        (always_raises, "later"),
        (too_long, "returns 2 value.*1 are needed"),
        (returns_nothing, "returns nothing"),
        (counts_late, "depends on 'CALLS'"),
        (latches, "depends on 'on'"),
        (doses_once, "kept in a default, which changes"),
        (doses_in_turn, "differs from its trace"),
        (averages, "changes from call to call"),
        (steps_on, "differs from its trace"),
        (asks_for_a_type, "differs from its trace"),
        (catches_a_domain, "differs from its trace"),
        (draws_afresh, "differs from its trace"),
        (draws_through_scipy, "differs from its trace"),
        (truncates, "plain number"),
    ],
)
def test_it_is_refused_at_its_line(f, message):
    lines, first = inspect.getsourcelines(f)
    line = first + next(k for k, text in enumerate(lines) if "# here" in text)
    before = np.random.get_state()[1].tolist(), np.random.get_state()[2], random.getstate(), dict(globals())
    with pytest.raises(kg.ModelError, match=rf"test_refusals.py, line {line}: .*{message}"):
        kg.Model.from_function(f, [2.0])
    assert (np.random.get_state()[1].tolist(), np.random.get_state()[2], random.getstate()) == before[:3]
    assert all(globals()[name] is value for name, value in before[3].items())


def test_bookkeeping_is_allowed_and_undone():
    calls, times, buffer, start, rates = 0, [], np.zeros(2), np.ones(2), np.array([1.0, 2.0])

    def f(t, y, k):
        nonlocal calls
        calls += 1
        times.append(t)
        if calls % 100 == 0:
            print(f"{t:.2f}")
        k *= 2
        y *= k
        buffer[:] = -y
        return buffer

    model = kg.Model.from_function(f, start, {"k": rates})
    y, k = model.symbols["y"], model.symbols["k"]
    assert model.rhs[y[1]].doit() == -2 * k[1] * y[1]
    assert (calls, times, buffer.tolist(), start.tolist(), rates.tolist()) == (0, [], [0, 0], [1, 1], [1, 2])


@pytest.mark.parametrize(
    "f",
    [
        lambda t, y: [(y[0] + 1e9) - 1e9 - y[0], math.exp(y[1]) - 1 - y[1]],
        lambda t, y: [float(y[0] - 1) ** 0.3, math.log(y[1] - 0.99)],
        lambda t, y: [min(1, y[0] / y.sum()), max(0, np.log(y[1]))],
        lambda t, y: np.linalg.solve(np.eye(6)[::-1] + np.outer(np.tile(y, 3), np.arange(6)), np.arange(6))[
            :2
        ],
        lambda t, y: np.exp(300 * y) / (1 + np.exp(300 * y)),
        lambda t, y: [np.tile(y, 200) @ np.cos(np.arange(400)), np.sin(1e9 * y[0] / 3) + math.tan(t)],
        lambda t, y: np.linalg.solve(np.array([[1, 1], [1, 1 + 1e-9]]), y),
    ],
)
def test_rounding_and_domains_raise_no_alarm(f):
    assert len(kg.Model.from_function(f, [1.0, 1.0]).states) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("-y", [1]), "takes a function"),
        ((lambda t, y: y, []), "0 states"),
        ((lambda t, y: 1j * y, [1]), "is complex"),
        ((lambda t, y, a: y, [1], (1.0,)), "params must be a dict"),
        ((lambda t, y, a: y, [1]), "missing 1 required"),
        ((lambda t, y, a: y, {"a": 1}, {"a": 1}), "declared twice"),
        ((lambda t, y, a: y, [1], {"a": np.ones((2, 2, 2))}), "3 axes"),
        ((lambda y, s: [y[1], y[0]], [1, 2]), "tfirst=False"),
        ((lambda t, y, a, b: a - b * y, [1], {"b": 1, "a": 2}), "'b' in the place of .* 'a'.*: a, b"),
        ((lambda t, y, a=2, b=3: a - b * y, [1], {"b": 1}), "'b' in the place of .* 'a'"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(kg.ModelError, match=message):
        kg.Model.from_function(*arguments)


def test_scipys_args_are_pointed_to_params():
    with pytest.raises(kg.ModelError, match=r"no args=.*params="):
        kg.Model.from_function(lambda t, y, a: a * y, [1], args=(2,))


@pytest.mark.parametrize(("f", "tfirst"), [(lambda y, t: -y, True), (lambda t, y: -y, False)])
def test_a_state_in_the_place_of_the_time_gives_a_warning(f, tfirst):
    with pytest.warns(kg.KerngenWarning, match=f"tfirst={not tfirst}"):
        kg.Model.from_function(f, [1], tfirst=tfirst)


@pytest.mark.parametrize("length", [1, 3])
def test_an_array_keeps_its_length(length):
    model = kg.Model.from_function(lambda t, y, k: -k.sum() * y, [1.0], {"k": np.ones(2)}).extend(
        name="other"
    )
    with pytest.raises(kg.InputError, match=f"'k' has length {length}, but .* 2"):
        kg.solve(model, (0, 1), params={"k": np.ones(length)})
