"""A new summary or family of methods is its own code and one entry in a list, as docs/architecture.md says."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose

import kerngen as kg
from kerngen.kernel.families import catalogue
from kerngen.kernel.families.family import Family
from kerngen.kernel.families.method import Method
from kerngen.kernel.parts.summary_kinds import KINDS

x, k = sp.symbols("x k")
RATES = np.linspace(0.5, 2, 5)


def decay(**more):
    return kg.Model({x: -k * x}, initial={x: 1}, params={k: 1}, **more)


def test_a_new_summary_comes_with_its_derivatives(monkeypatch):
    def rms(tally, track):
        squares = tally.integral(replace(track, value=track.value**2))
        return (squares * tally.direction / tally.length(track)) ** Fraction(1, 2)

    monkeypatch.setitem(KINDS, "rms", rms)
    wanted = {"rms": kg.Summary("rms", x), "low": kg.summary.min(x)}
    sol = kg.solve(decay(), (0, 1), params={k: RATES}, summaries=wanted, sensitivities=[k], rtol=1e-10)
    exact = sp.sqrt((1 - sp.exp(-2 * k)) / (2 * k))
    assert_allclose(sol["rms"], sp.lambdify(k, exact)(RATES), rtol=1e-8)
    assert_allclose(sol.grad("rms", k), sp.lambdify(k, exact.diff(k))(RATES), rtol=1e-7)
    assert_allclose(sol["low"], np.exp(-RATES), rtol=1e-8)


EXTRAPOLATION = """
{% set section = "The method" %}

{% macro attempt() %}
INLINE void attempt(const THREAD run_t *run, const THREAD job_t *job, THREAD step_t *step) {
    real first[WIDTH], second[WIDTH], halves[WIDTH];
    rhs(run, job, step->t, run->y, first);
    EACH(i, WIDTH) halves[i] = run->y[i] + HALF * step->h * first[i];
    rhs(run, job, time_at(run, step, HALF), halves, second);
    EACH(i, WIDTH) {
        halves[i] = halves[i] + HALF * step->h * second[i];
        second[i] = halves[i] - (run->y[i] + step->h * first[i]);
        step->y[i] = halves[i] + second[i];
    }
{% if not has.fixed %}
    step->error = squared_norm(run, job, second, run->y, step->y);
{% endif %}
}
{% endmacro %}

{% macro fit_dense_output() %}
INLINE void fit_dense_output(const THREAD run_t *run, const THREAD job_t *job, THREAD step_t *step) {
    EACH(i, WIDTH) step->dense[0][i] = step->y[i] - run->y[i];
}
{% endmacro %}
"""


class Richardson(Method):
    error_order = 2


class Extrapolation(Family):
    """Euler's method in one step and in two halves. It has no Butcher tableau."""

    methods, stages = ("euler2",), 2

    @classmethod
    def method_named(cls, name):
        return Richardson({"name": name, "family": "extrapolation", "citation": "Richardson.", "order": 2})

    def templates(self, has):
        return [*super().templates(has), "families/extrapolation"]


@pytest.fixture
def extrapolation(monkeypatch, templates):
    monkeypatch.setattr(catalogue, "FAMILIES", [*catalogue.FAMILIES, Extrapolation])
    templates["kernel/families/extrapolation.j2"] = EXTRAPOLATION


@pytest.mark.parametrize("target", ["cpu", "cuda"], indirect=True)
def test_a_new_family_takes_fixed_steps(extrapolation, target):
    sol = kg.solve(decay(), (0, 1), params={k: RATES}, method="euler2", dt=0.125, target=target)
    z = -RATES / 8
    assert_allclose(sol[x], (1 + z + z**2 / 2) ** 8, rtol=1e-14)


def test_a_new_family_gets_step_control_events_saves_and_gradients(extrapolation):
    model, options = (
        decay(events=[kg.Event(when=x < 0.5, terminal=True)]),
        {"rtol": 1e-7, "saveat": [0.1, 0.3]},
    )
    sol = kg.solve(model, (0, 9), params={k: RATES}, method="euler2", sensitivities=[k], **options)
    assert_allclose(sol[x], np.exp(-np.outer(RATES, [0.1, 0.3])), rtol=1e-6)
    assert_allclose(sol.t_end, np.log(2) / RATES, rtol=1e-6)
    assert_allclose(sol.grad("t_end", k), -np.log(2) / RATES**2, rtol=1e-5)
