"""bngsim: CVODES over compiled C with an analytic Jacobian, and KLU for sparse networks, in a Python loop."""

import warnings

import bngsim
import numpy as np

from benchmarks.networks import FLOOR, SAVES
from benchmarks.timing import Entrant


def entrant(network, sparse: bool) -> Entrant:
    warnings.filterwarnings("ignore", module="bngsim")
    model = bngsim.Model.from_sbml(str(network.path))
    linear = {"force_sparse_linear_solver" if sparse else "force_dense_linear_solver": True}
    simulator = bngsim.Simulator(model, codegen=True, **linear)
    # It puts a prefix before the names that its own language reserves.
    known = [name.removeprefix("_ant_") for name in model.species_names]
    places = [known.index(name.strip("[]")) for name in network.species]

    def solve(values, tolerance):
        atol = np.full(model.n_species, tolerance * FLOOR)
        atol[places] /= network.volumes
        options = {"rtol": tolerance, "atol": atol if np.ptp(atol) else atol[0], "max_steps": 1_000_000}
        found = np.full((len(values), SAVES, len(places)), np.nan)
        for member, row in zip(found, values.tolist(), strict=True):
            model.set_params(dict(zip(network.defaults, row, strict=True)))
            model.reset()
            try:
                member[:] = simulator.run((0, network.end), SAVES, **options).species[:, places]
            except bngsim.SimulationError:
                break
        return found * network.volumes

    return Entrant(f"bngsim, {'KLU' if sparse else 'dense'}", solve)
