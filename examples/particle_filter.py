"""A bootstrap particle filter on a linear model, for which the Kalman filter gives the exact answer."""

import matplotlib.pyplot as plt
import numpy as np
from common import command_line

import kerngen as kg

PULL, SIGMA, READING_ERROR, INTERVAL = 0.5, 1.0, 0.5, 0.5
TIMES = INTERVAL * np.arange(1, 61)

drifting = kg.Model({"x": f"-{PULL}*x"}, noise={"x": SIGMA}, initial={"x": 0}, name="ornstein_uhlenbeck")


def particle_filter(solver, readings, particles):
    """The mean and variance after each reading, and the logarithm of the likelihood of them all."""
    chance, run = np.random.default_rng(2), solver.start(0, samples=particles, seed=3)
    moments, likelihood = [], 0.0
    for time, reading in zip(TIMES, readings, strict=True):
        x = run.advance(time)["x"]
        weights = density(reading - x, READING_ERROR**2)
        likelihood += np.log(weights.mean())
        mean = np.average(x, weights=weights)
        moments.append((mean, np.average((x - mean) ** 2, weights=weights)))
        # Systematic resampling. Copies of a particle go on with noise of their own.
        marks = (chance.random() + np.arange(particles)) / particles
        run = run.take(np.searchsorted(np.cumsum(weights)[:-1] / weights.sum(), marks))
    return *np.transpose(moments), likelihood


def kalman_filter(readings):
    decay = np.exp(-PULL * INTERVAL)
    mean, variance, moments, likelihood = 0.0, 0.0, [], 0.0
    for reading in readings:
        mean, variance = decay * mean, decay**2 * variance + SIGMA**2 * (1 - decay**2) / (2 * PULL)
        likelihood += np.log(density(reading - mean, variance + READING_ERROR**2))
        gain = variance / (variance + READING_ERROR**2)
        mean, variance = mean + gain * (reading - mean), (1 - gain) * variance
        moments.append((mean, variance))
    return *np.transpose(moments), likelihood


def density(gap, variance):
    return np.exp(-(gap**2) / (2 * variance)) / np.sqrt(2 * np.pi * variance)


def compute(quick):
    """The readings of one path, and what each filter makes of them."""
    solver = kg.Solver(drifting, method="sra1", dt=0.05)
    path = solver.solve((0, TIMES[-1]), saveat=TIMES, seed=1)["x"]
    readings = path + READING_ERROR * np.random.default_rng(1).standard_normal(len(TIMES))
    return (
        readings,
        particle_filter(solver, readings, 50_000 if quick else 2_000_000),
        kalman_filter(readings),
    )


def main(arguments):
    readings, (mean, variance, likelihood), (exact_mean, _, exact) = compute(arguments.quick)
    print(f"log-likelihood: {likelihood:.3f} by particles, {exact:.3f} by the Kalman filter")
    print(f"largest gap between their means: {np.abs(mean - exact_mean).max():.4f}")
    figure, axes = plt.subplots(layout="constrained")
    spread = 2 * np.sqrt(variance)
    axes.fill_between(TIMES, mean - spread, mean + spread, alpha=0.3, label="particles, two deviations")
    axes.plot(TIMES, exact_mean, label="Kalman filter")
    axes.plot(TIMES, readings, "k.", label="readings")
    axes.set(xlabel="time", ylabel="x")
    axes.legend()
    figure.savefig(arguments.picture, dpi=90)


if __name__ == "__main__":
    main(command_line(__file__, __doc__))
