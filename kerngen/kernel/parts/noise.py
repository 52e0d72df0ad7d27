"""The diffusion matrix of a stochastic model, its conversion to Ito form, and the random numbers that drive it."""

from collections.abc import Mapping, Sequence
from typing import Any

from kerngen.emit.routines import Routine
from kerngen.emit.source import Argument
from kerngen.graph.convert import Converter
from kerngen.graph.derive import tangents
from kerngen.graph.nodes import Graph, Node
from kerngen.kernel.layout import Setting
from kerngen.kernel.part import Features, Field, Load, Part
from kerngen.kernel.parts.sensitivities import Sensitivities
from kerngen.model.expressions import name_of
from kerngen.model.model import Model

_DRAW_OPERATIONS = 40
Rows = list[dict[int, Node]]  # For each state, its nonzero factor of each Wiener process.


def read_noise(model: Model, convert: Converter) -> Rows:
    rows: Rows = []
    own_process = 0
    for state in model.states:
        given = model.noise.get(state, ())
        entries = dict(enumerate(given)) if isinstance(given, tuple) else {own_process: given}
        own_process += not isinstance(given, tuple)
        nodes = {j: convert(entry, f"The noise of {name_of(state)!r}") for j, entry in entries.items()}
        rows.append({j: node for j, node in nodes.items() if not node.equals(0)})
    return rows


def stratonovich_drift(rows: Rows, states: Sequence[Node]) -> list[Node]:
    """What to add to a Stratonovich drift to get the Ito one: half of sum_jk g_kj dg_ij/dy_k.

    The term comes from dW**2, which is |dt|. So on a backward span it turns its sign, to make up for the step's.
    """
    seeds = dict(zip(states, rows, strict=True))
    graph = states[0].graph
    found = iter(tangents([node for row in rows for node in row.values()], seeds.get))
    half = graph.input("direction") * 0.5
    return [graph.total(next(found).get(j, graph.zero) for j in row) * half for row in rows]


class Streams(Part):
    """Each trajectory's own stream of random numbers."""

    def templates(self, has: Features) -> list[str]:
        return ["parts/noise"]

    def fields(self, has: Features) -> list[Field]:
        return [
            Field("run", "word", "seed_low", "the generator's key"),
            Field("run", "word", "seed_high", "and its high half"),
            Field("run", "word", "member", "which member of the ensemble this is"),
            Field("run", "word", "sample", "and which of its paths"),
        ]

    def settings(self) -> list[Setting]:
        return [
            Setting("int", "own_seeds", "whether each trajectory's seed is in the seeds buffer"),
            Setting("unsigned", "seed_low", "the seed's low half"),
            Setting("unsigned", "seed_high", "and its high half"),
            Setting("unsigned", "first_member", "the first trajectory's member of the ensemble"),
            Setting("unsigned", "first_sample", "and its sample of that member"),
            Setting("unsigned", "samples", "samples for each member"),
        ]

    def buffers(self) -> list[Argument]:
        return [Argument("seeds", "unsigned", "input")]


class Noise(Streams):
    """Wiener increments. With `areas`, each comes with an independent one that gives its integral over time."""

    def __init__(self, graph: Graph, rows: Rows, sensitivities: Sensitivities, areas: bool) -> None:
        self._graph, self._rows, self._sensitivities, self._areas = graph, rows, sensitivities, areas
        self.processes = 1 + max((j for row in rows for j in row), default=0)
        self.increments = self.processes * (1 + areas)

    def _term(self) -> list[Node]:
        graph = self._graph
        terms = [graph.total(g * graph.input("x", j) for j, g in row.items()) for row in self._rows]
        return self._sensitivities.extend(terms)

    def variables(self, has: Features) -> dict[str, Any]:
        return {"processes": self.processes, "areas": self._areas}

    def fields(self, has: Features) -> list[Field]:
        each = (self.processes,)
        split_steps = [
            Field("run", "real", "piece_start", "where the present part of a split step starts"),
            Field("run", "real", "spent", "the increments of the parts before it", each),
            Field("run", "real", "spending", "and its own", each),
            Field("run", "integer", "piece", "the number of the present part of a split step"),
        ]
        normals = 4 * self.increments
        return [
            Field("run", "real", "normal", "four steps' normals for each process", (normals,), kept=False),
            Field(
                "run", "integer", "block", "the first of the four steps that the normals are for", kept=False
            ),
            *split_steps * has.stops,
            *super().fields(has),
        ]

    def routines(self) -> list[Routine]:
        meaning = "g(t, y) dw, for one number dw[j] for each Wiener process."
        return [Routine("noise_term", meaning, self._term, {"dw": self.processes}, hot=True)]

    def load(self, operations: Mapping[str, int]) -> Load:
        return Load(operations["noise_term"], _DRAW_OPERATIONS * self.processes, 4 * self.processes)
