"""The equations on a switch of the states: sliding along it, and derivatives while resting on it.

Where both sides push a trajectory towards a switch, it moves along that with the one mixture of their slopes that
stays on it (Filippov). Each switch is mixed in turn, the earlier mixtures included, which solves for several at once.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from kerngen.graph.derive import along, has_rate
from kerngen.graph.nodes import COMPARISONS, STATE, Node, ordered, rewrite, smooth, states_in, substitute
from kerngen.graph.signs import proportion
from kerngen.kernel.branches import BRANCH, Branches, Flag
from kerngen.kernel.switch_times import branch_of

# Switches that act on one another double the equations each. Past this size the rest are left to chatter.
_GROWTH, _ALLOWANCE = 4, 2000
_FARTHEST_SHARE = 1e6


@dataclass(frozen=True)
class Slide:
    """A switch that can be slid along. Each `pull` is the sign of its rate on one side: above, then below."""

    slot: int
    flag: int  # The slot that is 1 while it is.
    pulls: tuple[Node, Node]
    exits: tuple[int, ...]  # The slots of those pulls that can change within a step.
    surface: Node
    share: Node  # Of the side above, in the mixture.
    rates: tuple[Node, Node]  # Whose signs the pulls are.
    sides: tuple[tuple[Node, Node], ...]  # Each state's slopes, above and below.

    def mix(self, root: Node) -> Node:
        """An expression as written, but during the slide the same mixture of its two sides: a relay's duty."""
        graph = root.graph

        def on_side(side: int) -> Node:
            def rule(node: Node, args: list[Node]) -> Node | None:
                if node is graph.input(BRANCH, self.slot):
                    return graph.node(side)
                if node.op not in COMPARISONS or node.detail or not node.varies:
                    return None
                ratio = proportion(node.args[0] - node.args[1], self.surface)
                return None if ratio is None else graph.make(node.op, side * ratio, 0)

            return rewrite([root], rule)[0].as_number()

        above, below = on_side(1), on_side(-1)
        if above is below:
            return root
        return (
            graph.input(BRANCH, self.flag)
            .eq(1)
            .select(below + self.share * (above - below), root.as_number())
        )


def size_limit(rhs: Sequence[Node]) -> int:
    """The most operations that treating their switches may take."""
    return _GROWTH * len(ordered(rhs)) + _ALLOWANCE


def add_sliding(
    rhs: Sequence[Node], states: Sequence[Node], differential: int, branches: Branches
) -> tuple[list[Node], list[Slide]]:
    """`rhs` with the mixtures. Its first `differential` rows are the slopes of those states."""
    graph, outputs, size = states[0].graph, list(rhs), len(rhs)
    limit = size_limit(rhs) if branches.jumps else 0
    found: list[tuple[int, Node, Node, Node, tuple[tuple[Node, Node], ...]]] = []
    for surface, slot in branches.root_functions.items():
        read = states_in([surface])
        branch = branches.slot(surface)
        if slot not in branches.jumps or not read or max(read) >= differential:
            continue
        if branch not in ordered(outputs[i] for i in read) or branch in ordered(outputs[differential:size]):
            continue
        above, below = (substitute(outputs, {branch: graph.node(side)}) for side in (1, -1))
        rates = [
            along([substitute([surface], {branch: graph.node(side)})[0]], _motion(states, slopes))[0]
            for side, slopes in ((1, above), (-1, below))
        ]
        # A side that is NaN, as where a traced function raises, pushes nowhere.
        if rates[0] is rates[1] or not all(map(has_rate, rates)) or graph.nan in rates:
            continue
        gap = rates[1] - rates[0]
        # It goes on past each exit, for the step that finds that and for the later switches' mixtures.
        share = smooth("eq", gap, 0).select(
            0.5, (rates[1] / gap).call("max", -_FARTHEST_SHARE).call("min", _FARTHEST_SHARE)
        )
        mixed = [b if a is b else b + share * (a - b) for a, b in zip(above, below, strict=True)]
        if len(ordered([*outputs, *mixed])) > limit:
            break
        flag = branches.slot(Flag(slot, "sliding"))
        outputs = [flag.eq(1).select(*pair) for pair in zip(mixed, outputs, strict=True)] + rates
        sides = tuple(zip(above[:size], below, strict=False))
        found.append((slot, flag, branches.spellings.surface_of(surface), share, sides))
    slides = []
    for k, (slot, flag, surface, share, sides) in enumerate(found):
        # Wrapped, so that no event shares their slots: they are watched only on their switch.
        above, below = ([rate] for rate in outputs[size + 2 * k : size + 2 * k + 2])
        pulls = [branches.slot(r.call("plus_zero")) if r.varies else branch_of(r) for r in above + below]
        exits = tuple(pull.detail[1] for pull in pulls if pull.op == "input")
        slides.append(
            Slide(
                slot, flag.detail[1], (pulls[0], pulls[1]), exits, surface, share, (above[0], below[0]), sides
            )
        )
    return outputs[:size], slides


def _motion(states: Sequence[Node], slopes: Sequence[Node]) -> dict[Node, Node]:
    graph = states[0].graph
    return dict(zip(states, slopes, strict=False)) | {graph.time: graph.one}


def average_ties(rhs: Sequence[Node], branches: Branches) -> list[Node]:
    """The same values. Resting on a switch that is only a kink, their derivatives are the mean of both sides'."""
    rows, limit = list(rhs), size_limit(rhs)
    for surface, slot in branches.root_functions.items():
        if slot in branches.jumps and surface.depends & STATE:
            branch = branches.slot(surface)
            above, below = (substitute(rows, {branch: branch.graph.node(side)}) for side in (1, -1))
            averaged = [
                row
                if a is row and b is row
                else (branch.eq(0) & smooth("eq", a, row) & smooth("eq", b, row)).select((a + b) * 0.5, row)
                for row, a, b in zip(rows, above, below, strict=True)
            ]
            if len(ordered(averaged)) > limit:
                break
            rows = averaged
    return rows
