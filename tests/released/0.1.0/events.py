# The code of docs/events.md, as released.
# ruff: noqa
# fmt: off
import numpy as np, sympy as sp, kerngen as kg

x, v, e, t = sp.symbols("x v e t")
bounce = kg.Event(when=x < 0, set={v: -e * v}, name="bounce", log=2)
ball = kg.Model({x: v, v: -2}, initial={x: 1, v: 0}, params={e: 0.7}, events=[bounce])
sol = kg.solve(ball, (0, 3))
assert np.allclose(sol.events["bounce"].t, [1, 2.4])

A, rate, k = sp.symbols("A rate k")
start, hours, flow = (sp.IndexedBase(name) for name in ("start", "hours", "flow"))
infusions = [
    kg.Event(at=start[k], set={rate: rate + flow[k]}),
    kg.Event(at=start[k] + hours[k], set={rate: rate - flow[k]}),
]
body = kg.Model(
    {A: rate}, initial={A: 0}, params={rate: 0, start: None, hours: None, flow: None}, events=infusions
)
sol = kg.solve(body, (0, 24), params={start: [[0, 12], [6, np.nan]], hours: [1, 2], flow: [10, 10]})
assert np.allclose(sol["A"], [30, 10])

wind = kg.Table([[0, 10], [0, 5, 10]], [[1, 1, 1], [1, 2, 3]], method="linear", outside="clamp", name="wind")
drift = kg.Model({x: wind(x, t)}, initial={x: 0})
assert np.isclose(kg.solve(drift, (0, 4), params={"wind": np.full((2, 3), 2.0)})["x"], 8)

summaries = {"top": kg.summary.max(x, after=1), "when": kg.summary.time_of_max(x, after=1)}
sol = kg.solve(ball, (0, 3), summaries=summaries, save=[])
assert np.allclose([sol["top"], sol["when"]], [0.49, 1.7])
