"""Which unknowns decide the peak and the size of an epidemic in four age groups: Sobol indices. Needs SALib."""

import matplotlib.pyplot as plt
import numpy as np
import sympy as sp
from common import command_line
from SALib import ProblemSpec

import kerngen as kg

# Made-up data for children, young adults, older adults and the retired: their shares of the population,
# and how many of each group (column) a person (row) meets in a day.
SHARES = np.array([0.2, 0.3, 0.3, 0.2])
CONTACTS = np.array([[9, 3, 1.5, 0.5], [2, 8, 3, 0.6], [1, 3, 5, 1.2], [0.5, 0.9, 1.8, 2.5]])
BOUNDS = {"transmission": (0.03, 0.05), "days_ill": (4, 7), "school": (2, 14), "seeded": (1e-6, 1e-4)}

susceptible, infected, contacts, share = map(sp.IndexedBase, ["susceptible", "infected", "contacts", "share"])
transmission, days_ill, seeded = sp.symbols("transmission days_ill seeded")
i, j = sp.Idx("i", 4), sp.Idx("j", 4)
infections = transmission * susceptible[i] * sp.Sum(contacts[i, j] * infected[j] / share[j], j)
epidemic = kg.Model(
    {susceptible[i]: -infections, infected[i]: infections - infected[i] / days_ill},
    initial={susceptible[i]: (1 - seeded) * share[i], infected[i]: seeded * share[i]},
    params={transmission: None, days_ill: None, seeded: None, contacts: CONTACTS, share: SHARES},
    observables={"size": 1 - sp.Sum(susceptible[j], j)},
    name="epidemic",
)


def outcomes(samples):
    """The peak and the final size, for all of SALib's samples in one solve."""
    params = dict(zip(BOUNDS, samples.T, strict=True))
    # The contacts among children are one entry of the matrix, so each sample gets a matrix of its own.
    params["contacts"] = np.tile(CONTACTS, (len(samples), 1, 1))
    params["contacts"][:, 0, 0] = params.pop("school")
    peak = kg.summary.max(sp.Sum(infected[j], j))
    # One NaN would spoil every index, so a failure is an error.
    sol = kg.solve(epidemic, (0, 1000), params=params, summaries={"peak": peak}, on_failure="raise")
    return np.stack([sol["peak"], sol["size"]], axis=1)


def compute(quick):
    study = ProblemSpec(names=list(BOUNDS), bounds=list(BOUNDS.values()), outputs=["peak", "size"])
    study.sample_sobol(512 if quick else 2**15, calc_second_order=False, seed=0)
    return study.evaluate(outcomes).analyze_sobol(calc_second_order=False, seed=0)


def main(arguments):
    study = compute(arguments.quick)
    figure, axes = plt.subplots(1, 2, figsize=(9, 3), sharey=True, layout="constrained")
    for ax, (output, indices) in zip(axes, study.analysis.items(), strict=True):
        for name, first, total in zip(BOUNDS, indices["S1"], indices["ST"], strict=True):
            print(f"{name} explains {first:z.0%} of the {output}'s variance, and {total:.0%} with others.")
        ax.barh(list(BOUNDS), indices["ST"], xerr=indices["ST_conf"])
        ax.set(title=output, xlabel="total Sobol index")
    figure.savefig(arguments.picture, dpi=90)


if __name__ == "__main__":
    main(command_line(__file__, __doc__))
