"""torchdiffeq, with the whole ensemble as one system whose worst member sets the step."""

import torch
import torchdiffeq

from benchmarks import formulas
from benchmarks.ensembles import Ensemble
from benchmarks.timing import Entrant


def entrant(ensemble: Ensemble) -> Entrant:
    torch.set_num_threads(1)
    slopes = formulas.python_function(ensemble, torch)
    span = torch.tensor([0, ensemble.end], dtype=torch.float64)

    @torch.inference_mode()
    def solve(values, tolerance):
        swept = torch.from_numpy(values)
        path = torchdiffeq.odeint(
            lambda t, y: torch.stack(slopes(y.unbind(), swept)),
            torch.from_numpy(ensemble.start)[:, None].repeat(1, len(values)),
            span,
            rtol=tolerance,
            atol=tolerance * ensemble.floor,
            method="dopri5",
            options={"norm": lambda scaled: scaled.square().mean(0).max().sqrt()},
        )
        return path[-1].numpy().T

    return Entrant("torchdiffeq dopri5", solve, sizes=(4096, 16384))
