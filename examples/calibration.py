"""Six rate constants of a stiff enzyme network, fitted from many starting guesses at once."""

import numpy as np
import sympy as sp
from common import command_line

import kerngen as kg

TRUE_RATES = [1000.0, 200.0, 5.0, 30.0, 10.0, 0.05]
TIMES = np.logspace(-4, 2, 25)

# E + S <-> C -> E + P; the product inhibits the enzyme, E + P <-> D, and decays.
E, S, C, P, D = sp.symbols("E S C P D")
rates = k1, k2, k3, k4, k5, k6 = sp.symbols("k1:7")
binding, inhibition = k1 * E * S - k2 * C, k4 * E * P - k5 * D
network = kg.Model(
    {
        E: k3 * C - binding - inhibition,
        S: -binding,
        C: binding - k3 * C,
        P: k3 * C - inhibition - k6 * P,
        D: inhibition,
    },
    initial={E: 0.2, S: 1, C: 0, P: 0, D: 0},
    params=dict(zip(rates, TRUE_RATES, strict=True)),
    name="enzyme",
)


def compute(quick):
    options = {"t_span": (0, TIMES[-1]), "saveat": TIMES, "method": "rodas5p"}
    truth = kg.solve(network, **options)
    measured = truth.y + np.random.default_rng(1).normal(0, 0.001, truth.y.shape)
    return measured, kg.fit(
        network,
        loss=[kg.loss.normal(f"measured_{name}", name, 0.001) for name in truth.names],
        data={f"measured_{name}": column for name, column in zip(truth.names, measured.T, strict=True)},
        estimate=dict.fromkeys(rates, (1e-3, 1e5)),
        starts=32 if quick else 1000,
        seed=0,
        **options,
    )


def main(arguments):
    _, fit = compute(arguments.quick)
    print(f"{sum(fit.starts.loss < fit.loss + 0.01)} of {len(fit.starts)} starts reached the best fit.")
    for name, truth in zip(rates, TRUE_RATES, strict=True):
        print(f"{name} = {fit.best[name]:.4g} +- {fit.stderr[name]:.2g} (true: {truth:g})")
    fit.plot().savefig(arguments.picture, dpi=90)


if __name__ == "__main__":
    main(command_line(__file__, __doc__))
