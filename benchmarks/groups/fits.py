"""A fit for each member of a large batch."""

from functools import partial

from benchmarks import ours
from benchmarks.outbreaks import Outbreaks
from benchmarks.results import Row
from benchmarks.settings import scaled
from benchmarks.timing import Entrant, if_present, in_turns, loosest, measure, peer

LEVEL, GOAL = 1e-4, 100
_FITS, _LOOPED = int(scaled(100_000, 2000)), (int(scaled(256, 64)),)


def fits():
    ensemble = Outbreaks(_FITS)
    own = Entrant("kerngen, each=True", partial(ensemble.fit, **ours.ONE_CORE), (_FITS,))
    entrants = (
        own,
        peer("scipy_fits", _LOOPED),
        peer("scipy_fits", _LOOPED, ensemble.model, maker="over_kerngen"),
    )
    tolerances = [if_present(loosest, entrant, ensemble, LEVEL) for entrant in entrants]
    mine, scipy, mixed = in_turns(
        *(
            partial(if_present, measure, entrant, ensemble, tolerance, limit=LEVEL)
            for entrant, tolerance in zip(entrants, tolerances, strict=True)
        )
    )
    work = f"one of {_FITS:,} fits of 3 parameters to 16 counts"
    yield Row(work, mine, scipy, at_least=GOAL)
    yield Row(work, mine, mixed)
