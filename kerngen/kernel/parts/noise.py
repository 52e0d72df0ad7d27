"""The diffusion matrix of a stochastic model: its structure, and its conversion to Ito form."""

from collections.abc import Sequence

from kerngen.errors import InputError
from kerngen.graph.convert import Converter
from kerngen.graph.derive import tangents
from kerngen.graph.nodes import STATE, Node, ordered
from kerngen.model.expressions import name_of
from kerngen.model.model import Model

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
    """What to add to a Stratonovich drift to get the Ito one: half of sum_jk g_kj dg_ij/dy_k."""
    seeds = dict(zip(states, rows, strict=True))
    graph = states[0].graph
    found = iter(tangents([node for row in rows for node in row.values()], seeds.get))
    return [graph.total(next(found).get(j, graph.zero) for j in row) * 0.5 for row in rows]


def require_suited(method: str, family: str, rows: Rows, names: Sequence[str]) -> None:
    """Refuse a method that would silently lose its order on this noise."""
    reads = [
        [node.detail[1] for node in ordered(row.values()) if node.op == "input" and node.depends == STATE]
        for row in rows
    ]
    additive = not any(reads)
    faults = [
        f"{names[i]!r} is driven by several Wiener processes" for i, row in enumerate(rows) if len(row) > 1
    ] + [
        f"the noise of {names[i]!r} depends on {names[k]!r}, which another process drives"
        for i, row in enumerate(rows)
        for k in reads[i]
        if not set(rows[k]) <= set(row)
    ]
    if family == "sra" and not additive:
        i = next(i for i, read in enumerate(reads) if read)
        raise InputError(
            f"{method} needs additive noise, but that of {names[i]!r} depends on {names[reads[i][0]]!r}. "
            f"Use {'em' if faults else 'sriw1 or em'}."
        )
    if family in ("sri", "sie") and faults:
        raise InputError(
            f"{method} needs scalar or diagonal noise, but {faults[0]}. Use {'sra1 or em' if additive else 'em'}."
        )
