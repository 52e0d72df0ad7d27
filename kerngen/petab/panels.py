"""A fit over the data: a panel for each observable."""

import itertools
from dataclasses import replace
from typing import Any

import numpy as np

from kerngen.fitting.plots import MOST_PANELS, MOST_SERIES, Panel, Series
from kerngen.inputs.arrays import Array
from kerngen.inputs.options import Options
from kerngen.petab.likelihood import Likelihood
from kerngen.petab.measurements import Measurement

_POINTS = 100


def panels(likelihood: Likelihood, x: Array, options: Options) -> list[Panel]:
    courses: dict[str, dict[Any, list[Measurement]]] = {}
    for each in likelihood.measurements:
        key = each.names, each.title, each.observable, each.time == np.inf
        courses.setdefault(each.row.text("observableId"), {}).setdefault(key, []).append(each)
    shown = {name: list(own.values()) for name, own in itertools.islice(courses.items(), MOST_PANELS)}
    # The measurements stay among those that are simulated, so that the kernels are the same.
    curves = {own[0]: _between(own) for series in shown.values() for own in _in_time(series)}
    points = [*likelihood.measurements, *itertools.chain(*curves.values())]
    values = dict(
        zip(points, Likelihood(points, likelihood.nominal).observables(x[None], options)[0], strict=True)
    )

    def panel(name: str, series: list[list[Measurement]]) -> Panel:
        if in_time := _in_time(series):
            drawn = [
                (own, _times(own), curves[own[0]], _times(curves[own[0]]), own[0].title) for own in in_time
            ]
        else:
            data = list(itertools.chain(*series))
            places = np.repeat(1 + np.arange(len(series)), list(map(len, series)))
            drawn = [(data, places, data, places, "")]
        made = [
            Series(
                times,
                np.array([m.value for m in data]),
                curve_times,
                np.array([values[m] for m in curve]),
                label,
            )
            for data, times, curve, curve_times, label in drawn
        ]
        return Panel(name, made, "time" if in_time else "experiment")

    return list(itertools.starmap(panel, shown.items()))


def _times(measurements: list[Measurement]) -> Array:
    return np.array([each.time for each in measurements])


def _in_time(series: list[list[Measurement]]) -> list[list[Measurement]]:
    """Those to draw against the time, the longest first. Empty if each has one time, as in a response to doses."""
    if all(len(set(_times(own))) == 1 for own in series):
        return []
    return sorted((own for own in series if own[0].time < np.inf), key=len, reverse=True)[:MOST_SERIES]


def _between(series: list[Measurement]) -> list[Measurement]:
    times = np.union1d(np.linspace(series[0].experiment.start, _times(series).max(), _POINTS), _times(series))
    return [replace(series[0], time=time) for time in times.tolist()]
