"""A depot and a central compartment, solved in closed form row by row; and random records for them."""

import math

import numpy as np
import pandas as pd

import kerngen as kg

PARAMS = {"ka": 1.5, "k": 0.2, "delay": 1.0, "share": 1.0, "speed": 1.0, "WT": 1.0}
MODEL = kg.Model(
    {"depot": "-ka * depot", "central": "ka * depot - k * WT * central"},
    initial={"depot": 0, "central": 0},
    params=PARAMS,
)
FORMULAS = {
    "lag": {"central": "delay * LAG"},
    "fraction": {"central": "share * F"},
    "rate": {"central": "8 * speed"},
    "duration": {"central": "3 / speed"},
}
TIGHT = {"rtol": 1e-10, "atol": 1e-10}


class Body:
    """`pending` has the time, compartment, amount and change of inflow of all that is to come."""

    def __init__(self, p, time, weight):
        self.p, self.time, self.weight = p, time, weight
        self.y, self.inflow, self.pending = np.zeros(2), np.zeros(2), []

    def rest(self):
        return np.array([self.inflow[0] / self.p["ka"], self.inflow.sum() / (self.p["k"] * self.weight)])

    def flow(self, time):
        ka, k = self.p["ka"], self.p["k"] * self.weight
        depot, central = self.y - self.rest()
        fast, slow = (math.exp(-rate * (time - self.time)) for rate in (ka, k))
        self.y = self.rest() + np.array(
            [depot * fast, central * slow + depot * ka * (slow - fast) / (ka - k)]
        )
        self.time = time

    def advance(self, time):
        self.pending.sort()
        while self.pending and self.pending[0][0] <= time + 1e-11:
            at, compartment, amount, inflow = self.pending.pop(0)
            self.flow(at)
            self.y[compartment] += amount
            self.inflow[compartment] += inflow
        self.flow(time)

    def give(self, row, time):
        p, compartment, amount = self.p, row.CMT - 1, row.AMT
        if compartment:
            time, amount = time + p["delay"] * row.LAG, amount * p["share"] * row.F
        if not row.RATE:
            self.pending.append((time, compartment, amount, 0))
            return
        hours = 3 / p["speed"] if row.RATE == -2 else amount / self.rate(row)
        if hours:
            self.pending += [
                (time, compartment, 0, amount / hours),
                (time + hours, compartment, 0, -amount / hours),
            ]

    def rate(self, row):
        return 8 * self.p["speed"] if row.RATE == -1 else row.RATE

    def settle(self, row):
        """Adds what the doses before this row have left, and have still to do."""
        past = Body(self.p, row.TIME - 80 * row.II, self.weight)
        if row.AMT:
            for n in range(1, 81):
                past.give(row, row.TIME - n * row.II)
            past.advance(row.TIME)
        else:
            past.inflow[row.CMT - 1] = self.rate(row)
            past.y, past.inflow = past.rest(), np.zeros(2)
        self.y, self.inflow, self.pending = (
            self.y + past.y,
            self.inflow + past.inflow,
            self.pending + past.pending,
        )


def expected(records, **params):
    """The depot and the central amount at each observation."""
    p, bodies, found = PARAMS | params, {}, []
    for row in records.itertuples():
        if row.ID not in bodies or row.EVID >= 3 or row.SS == 1:
            bodies[row.ID] = Body(p, row.TIME, row.WT)
        body = bodies[row.ID]
        body.advance(row.TIME)
        body.weight = row.WT
        if row.EVID == 0:
            found.append(body.y.copy())
        if row.SS:
            body.settle(row)
        for n in range(row.ADDL + 1) if row.AMT else ():
            body.give(row, row.TIME + n * row.II)
    return np.array(found)


def random_records(seed, subjects, steady=True):
    """On a coarse grid, so that rows, lagged doses and the ends of infusions often fall together."""
    chance, rows = np.random.default_rng(seed), []
    for subject in range(subjects):
        time, weight = chance.choice([0, 0, -6, 1000]), 1.0
        for _ in range(chance.integers(1, 30)):
            evid = chance.choice(5, p=[0.58, 0.3, 0.04, 0.03, 0.05])
            weight = chance.choice([0.5, 1, 2]) if chance.random() < 0.15 else weight
            time = 0 if evid >= 3 and chance.random() < 0.5 else time
            row = {"ID": f"P{subjects - subject}", "TIME": time, "EVID": evid, "WT": weight}
            row |= {"LAG": chance.choice([0, 0, 3, 6, 12, 13.5, 24]), "F": chance.choice([0, 0.5, 1, 1, 1.5])}
            row |= {"AMT": 0, "CMT": 2, "RATE": 0, "II": 0, "ADDL": 0, "SS": 0}
            if evid in (1, 4):
                row |= {"AMT": chance.choice([24, 48, 96]), "CMT": chance.choice([1, 2, 2])}
                row |= {
                    "RATE": chance.choice([0, 0, 4, 16, -1, -2]) * (row["CMT"] == 2),
                    "II": chance.choice([6, 12]),
                }
                row |= {"ADDL": chance.choice([0, 0, 1, 5]), "SS": chance.choice([0, 0, 1, 2]) * steady}
                if row["SS"] and row["RATE"] != -2 and chance.random() < 0.15:
                    row |= {"AMT": 0, "II": 0, "ADDL": 0}
            rows.append(row)
            time += chance.choice([0, 0, 1.5, 3, 6])
    return pd.DataFrame(rows)
