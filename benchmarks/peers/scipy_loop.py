"""SciPy, in a Python loop over the ensemble."""

import numpy as np
from scipy.integrate import solve_ivp

from benchmarks.ensembles import Ensemble
from benchmarks.scipy_solver import solver
from benchmarks.timing import Entrant


def entrant(ensemble: Ensemble, method: str = "DOP853") -> Entrant:
    return Entrant(f"SciPy {method}", solver(ensemble, method))


def bouncing_ball(ball) -> Entrant:
    def ground(t, y):
        return y[0]

    ground.terminal, ground.direction = True, -1

    def end_state(restitution, tolerance):
        t, y, options = 0.0, (ball.height, 0.0), {"events": ground, "rtol": tolerance, "atol": tolerance}
        while True:
            flight = solve_ivp(lambda t, y: (y[1], -ball.gravity), (t, ball.end), y, **options)
            if flight.status != 1:
                return flight.y[:, -1]
            t, y = flight.t[-1], (0.0, -restitution * flight.y[1, -1])

    return Entrant(
        "SciPy RK45", lambda values, tolerance: np.array([end_state(e, tolerance) for e in values])
    )
