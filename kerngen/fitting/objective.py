"""What the optimisers minimise."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

from kerngen.fitting.plots import Panel
from kerngen.inputs.arrays import Array
from kerngen.inputs.options import Options
from kerngen.results.failures import Failures


@dataclass
class Evaluation:
    """At S points, by the linear values of P estimates. A point has failed if any of its numbers is not finite."""

    loss: Array  # (S,)
    gradient: Array  # (S, P)
    matrix: Array | None = None  # (S, P, P), positive semidefinite. Without it, the method is L-BFGS.
    status: Array | None = None  # (S,): the worst `Status` among each point's trajectories.
    failures: Failures = field(default_factory=Failures)  # Of all the trajectories.


class Objective(ABC):
    """A point's numbers must not depend on the other points of the call."""

    # Those of its solves: for the precision, the tolerance, `progress`, `on_failure` and the wording of failures.
    options: Options = Options()
    # The members that are each a fit of their own.
    shape: tuple[int, ...] = ()
    # Whether it is a negative log-likelihood, whose matrix gives standard errors.
    likelihood: bool = False
    # Whether the loss is flat wherever the matrix is singular. A likelihood is taken to be.
    complete: bool = False
    # The most points of one call.
    width: int = 2**14

    @abstractmethod
    def __call__(self, x: Array, members: Array) -> Evaluation:
        """`x` has shape (S, P). `members` (S,) are flat indices into `shape`."""

    def matrix(self, x: Array, members: Array) -> Array:
        """For standard errors. An objective whose calls give no matrix has another way to it."""
        matrix = self(x, members).matrix
        assert matrix is not None
        return matrix

    def panels(self, x: Array, member: int) -> list[Panel]:
        """Those that show the fit with the values `x` (P,) over the data."""
        return []
