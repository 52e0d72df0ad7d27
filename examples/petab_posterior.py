"""A PEtab problem is fitted, and its posterior sampled from there. Needs the petab extra and emcee.

The default is a reversible conversion with made-up data. Any --problem with positive bounds works, such as
Boehm_JProteomeRes2014 of the PEtab benchmark collection.
"""

from pathlib import Path

import emcee
import matplotlib.pyplot as plt
import numpy as np
from common import command_line

import kerngen.petab

CONVERSION = str(Path(__file__).parent / "conversion" / "problem.yaml")


def compute(quick, path=CONVERSION):
    problem = kerngen.petab.load(path)
    fit = problem.fit(starts=100, seed=0)

    def log_density(logs):
        """Of all the walkers that move, in one solve. The sum is the Jacobian of walking in logarithms."""
        return problem.log_posterior(np.exp(logs)) + logs.sum(axis=-1)

    # The best fit may lie on a bound, so each walker starts a little way from it towards a point within them.
    best, chance = np.log([fit.best[name] for name in problem.names]), np.random.RandomState(0)
    inside = chance.uniform(*np.log(problem.bounds.T), (max(64, 4 * len(best)), len(best)))
    start = emcee.State(best + 0.01 * (inside - best), random_state=chance.get_state())
    sampler, steps = (
        emcee.EnsembleSampler(*inside.shape, log_density, vectorize=True),
        500 if quick else 10_000,
    )
    sampler.run_mcmc(start, steps)
    return problem, fit, np.exp(sampler.get_chain(discard=steps // 3, flat=True))


def main(arguments):
    problem, fit, samples = compute(arguments.quick, arguments.problem)
    print(f"{sum(fit.starts.loss < fit.loss + 0.01)} of {len(fit.starts)} starts reached {fit.loss:.3f}.")
    figure = plt.figure(figsize=(9, 2.4 * (rows := -(-len(problem.names) // 3))), layout="constrained")
    for k, (name, values) in enumerate(zip(problem.names, samples.T, strict=True)):
        low, high = np.percentile(values, [2.5, 97.5])
        print(f"{name}: best {fit.best[name]:.3g}, and with 95% probability {low:.3g} to {high:.3g}")
        figure.add_subplot(rows, 3, k + 1, xlabel=f"log10 {name}", yticks=[]).hist(np.log10(values), 50)
    figure.savefig(arguments.picture, dpi=90)


if __name__ == "__main__":
    main(command_line(__file__, __doc__, problem=CONVERSION))
