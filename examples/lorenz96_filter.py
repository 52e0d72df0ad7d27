"""An ensemble Kalman filter tracks Lorenz's 1996 model of the weather, from noisy readings of its 40 states.

With 40 members and perturbed observations, its error is about 0.22 (Sakov and Oke, Tellus 60A, 2008).
"""

import matplotlib.pyplot as plt
import numpy as np
import sympy as sp
from common import command_line

import kerngen as kg

SIZE, MEMBERS, FORCING, STEP, INFLATION, SPIN_UP = 40, 40, 8, 0.05, 1.06, 400

x = sp.IndexedBase("x")
lorenz96 = kg.Model(
    {x[i]: (x[(i + 1) % SIZE] - x[(i - 2) % SIZE]) * x[(i - 1) % SIZE] - x[i] + FORCING for i in range(SIZE)},
    name="lorenz96",
)


def corrections(members, reading, chance):
    """Each member is drawn towards a reading of its own, whose noise has the variance 1."""
    anomalies = INFLATION * (members - members.mean(axis=0))
    inflated, covariance = members.mean(axis=0) + anomalies, anomalies.T @ anomalies / (MEMBERS - 1)
    noise = chance.standard_normal(members.shape)
    innovations = reading + noise - noise.mean(axis=0) - inflated
    return inflated - members + innovations @ np.linalg.solve(covariance + np.eye(SIZE), covariance)


def compute(quick):
    """The times, the truth, and the filter's estimate of it."""
    chance, solver = np.random.default_rng(1), kg.Solver(lorenz96, method="rk4", dt=STEP)
    times = STEP * np.arange(1, 2_001 if quick else 50_001)
    start = solver.solve((0, 20), initial={x: FORCING + chance.standard_normal(SIZE)})["x"]
    truth = solver.solve((0, times[-1]), initial={x: start}, saveat=times)["x"]
    readings, estimates = truth + chance.standard_normal(truth.shape), np.empty_like(truth)

    run = solver.start(0, initial={x: start + chance.standard_normal((MEMBERS, SIZE))})
    for k, time in enumerate(times):
        run.advance(time)
        run.y += corrections(run.y, readings[k], chance)
        estimates[k] = run.y.mean(axis=0)
    return times, truth, estimates


def main(arguments):
    times, truth, estimates = compute(arguments.quick)
    errors = np.sqrt(np.mean((estimates - truth) ** 2, axis=1))
    print(f"error of the estimate: {errors[SPIN_UP:].mean():.3f}; of a reading: 1")
    figure, (above, below) = plt.subplots(2, sharex=True, layout="constrained")
    above.plot(times[:SPIN_UP], truth[:SPIN_UP, 0], "k", label="truth")
    above.plot(times[:SPIN_UP], estimates[:SPIN_UP, 0], "--", label="estimate")
    above.set(ylabel="x[0]")
    above.legend()
    below.plot(times[:SPIN_UP], errors[:SPIN_UP])
    below.set(xlabel="time", ylabel="root mean square error", ylim=0)
    figure.savefig(arguments.picture, dpi=90)


if __name__ == "__main__":
    main(command_line(__file__, __doc__))
