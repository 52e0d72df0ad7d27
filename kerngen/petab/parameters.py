"""The parameter table."""

import math
from dataclasses import dataclass, replace

from kerngen.petab.listing import Listing
from kerngen.petab.priors import BASES, Prior, read_prior
from kerngen.petab.tables import Row, by_id, read_rows

# The columns of a prior in the objective, by version, and of the one that starts are drawn from.
_OBJECTIVE = {
    1: ("objectivePriorType", "objectivePriorParameters"),
    2: ("priorDistribution", "priorParameters"),
}
_STARTS = {1: ("initializationPriorType", "initializationPriorParameters"), 2: _OBJECTIVE[2]}
_TRUTHS = {"1": True, "0": False, "true": True, "false": False, "1.0": True, "0.0": False}


@dataclass(frozen=True)
class Estimate:
    name: str
    nominal: float
    low: float
    high: float
    # Whether the optimiser works on its logarithm.
    is_log: bool
    prior: Prior | None
    starts: Prior | None
    # Whether its prior, or the flat one that stands for none, is a density of its logarithm.
    prior_is_of_log: bool


@dataclass(frozen=True)
class Parameters:
    estimates: list[Estimate]
    fixed: dict[str, float]
    rows: dict[str, Row]


def read_parameters(listing: Listing) -> Parameters:
    version = listing.version
    required = ["parameterId", "estimate", *["parameterScale"] * (version == 1)]
    optional = ["parameterScale", "lowerBound", "upperBound", "nominalValue", *_STARTS[1]]
    optional += [*_OBJECTIVE[1], *_OBJECTIVE[2]]
    rows = by_id(read_rows(listing.parameters, required, optional), "parameterId")
    estimates, fixed = [], {}
    for name, row in rows.items():
        if _TRUTHS[row.choice("estimate", _TRUTHS)]:
            estimates.append(_estimate(name, row, version))
        else:
            fixed[name] = row.number("nominalValue")
    if version == 2 and any(estimate.prior for estimate in estimates):
        estimates = list(map(_with_default_prior, estimates))
    return Parameters(estimates, fixed, rows)


def _estimate(name: str, row: Row, version: int) -> Estimate:
    low, high = row.number("lowerBound"), row.number("upperBound")
    if low > high:
        raise row.fault("lowerBound must be below upperBound.")
    scale = row.choice("parameterScale", BASES, None if version == 1 else "log" if low > 0 else "lin")
    if BASES[scale] and low < 0:
        raise row.fault(f"lowerBound cannot be negative on the {scale} scale.")
    if row.text(other := _OBJECTIVE[3 - version][0]):
        raise row.fault(f"{other} belongs to PEtab {3 - version}. Here it is {_OBJECTIVE[version][0]}.")
    prior = read_prior(row, _OBJECTIVE[version], version, scale, low, high)
    if prior:
        low, high = prior.low, prior.high
    starts = read_prior(row, _STARTS[version], version, scale, low, high, clipped=True)
    is_log = bool(BASES[scale])
    of_log = version == 1 and is_log and not (prior and prior.of_linear)
    return Estimate(name, row.finite("nominalValue", math.nan), low, high, is_log, prior, starts, of_log)


def _with_default_prior(estimate: Estimate) -> Estimate:
    low, high = estimate.low, estimate.high
    if estimate.prior or not 0 < high - low < math.inf:
        return estimate
    return replace(estimate, prior=Prior("uniform", (low, high), 0, True, low, high, math.log(high - low)))
