"""Exposure and peak in simulated patients, each with their own doses, infusions and sampling times."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from common import command_line

import kerngen as kg

TYPICAL = {"absorption": 1.0, "vmax": 30.0, "km": 4.0, "volume": 40.0}
body = kg.Model(
    {"gut": "-absorption * gut", "blood": "absorption * gut - vmax * blood / (km * volume + blood)"},
    initial={"gut": 0, "blood": 0},
    params=TYPICAL,
    observables={"level": "blood / volume"},
)


def compute(quick):
    chance, patients = np.random.default_rng(1), 500 if quick else 100_000

    def rows(fewest, most, hours, **columns):
        """For each patient, some rows at random times."""
        ids = np.repeat(np.arange(patients), chance.integers(fewest, most + 1, patients))
        drawn = {name: chance.choice(values, len(ids)) for name, values in columns.items()}
        return pd.DataFrame({"ID": ids, "TIME": chance.uniform(*hours, len(ids)), **drawn})

    tablets = rows(2, 8, (0, 72), AMT=[100, 200, 300], CMT=[1])
    drips = rows(0, 2, (0, 72), AMT=[50, 100, 200], CMT=[2], RATE=[50])
    records = pd.concat([tablets, drips, rows(4, 10, (0, 96)), rows(1, 1, (96, 96))]).sort_values(
        ["ID", "TIME"]
    )
    params = {name: value * chance.lognormal(0, 0.25, patients) for name, value in TYPICAL.items()}
    summaries = {"auc": kg.summary.integral("level"), "peak": kg.summary.max("level")}
    return records, kg.Study(body, records, ["gut", "blood"]).solve(params=params, summaries=summaries)


def main(arguments):
    _, sol = compute(arguments.quick)
    for name, unit in (("auc", "mg h/l"), ("peak", "mg/l")):
        low, median, high = np.percentile(sol[name], [5, 50, 95])
        print(f"{name}: median {median:.1f} {unit}; 90% of patients between {low:.1f} and {high:.1f}")
    figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.2), layout="constrained")
    left.plot(sol.t[:500], sol["level"][:500], "k.", markersize=2)
    left.set(xlabel="hours", ylabel="mg/l", title="Samples of 500 patients")
    right.hexbin(sol["auc"], sol["peak"], gridsize=50, mincnt=1)
    right.set(xlabel="AUC (mg h/l)", ylabel="peak (mg/l)", title="All patients")
    figure.savefig(arguments.picture, dpi=90)


if __name__ == "__main__":
    main(command_line(__file__, __doc__))
