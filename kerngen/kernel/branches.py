"""Finds the switches in a model's expressions, and makes each read its branch from an array.

A *time switch* is a comparison, floor, kink or table cell whose argument is linear in time. Its branch changes
only at stops, so each step sees one smooth branch, up to and including its ends. Fixing an inner switch can make
an outer one linear, as in Mod(t, 24) < 1.

Other comparisons and floors, of the time or the states, become *root functions*. Their branch is their sign, and
the kernel locates its changes on the dense output. So do kinks, across which error estimates do not hold.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from kerngen.graph.derive import has_rate
from kerngen.graph.domains import Partiality, is_root
from kerngen.graph.nodes import (
    COMPARISONS,
    FIXED,
    TIME,
    Graph,
    Node,
    magnitude,
    ordered,
    rewrite,
    smooth,
    substitute,
    unsigned,
)
from kerngen.graph.rules import alternating
from kerngen.graph.shapes import KINKS, Shapes, Trend, linear_form
from kerngen.graph.signs import with_signs
from kerngen.graph.tables import Axis, clip
from kerngen.kernel.spellings import Spellings
from kerngen.kernel.switch_times import Reading, TimeSwitch, branch_of, read_switch

# The graph's name for run->branch. Like every input's name it orders operands, so it must not change.
BRANCH = "side"
# A staircase with more steps than this is as good as a slope, and stopping at each would never end.
_MOST_STAIRS = 10_000
# Past these numbers each kink matters little: of a linear table's points, and of kinks that can hide no window.
_MOST_CORNERS, _MOST_PLAIN_KINKS = 256, 64


@dataclass(frozen=True)
class Flag:
    """A slot that the kernel sets itself, for the root function in another."""

    owner: int
    meaning: Literal["sliding", "stair"]


class Branches:
    """Collects the time switches and root functions of the expressions that pass through it."""

    def __init__(
        self, graph: Graph, search_time: bool, search_states: bool = False, exact: bool = False
    ) -> None:
        """Without `search_states`, only conditions have their states' switches located. `exact` skips no stair."""
        self._graph, self._search_time, self._search_states = graph, search_time, search_states
        self._exact, self._stairs = exact, math.inf if exact else _MOST_STAIRS
        self._shapes, self._partial = Shapes(), Partiality()
        self._kinks: set[Node] = set()  # The kinks to locate.
        self._wraps: set[Node] = set()  # The floors in remainders.
        self.spellings = Spellings(self._shapes, self.slot, lambda: self.root_functions)
        self._sided: set[Node] = set()  # The surfaces of inequalities.
        self.slots: dict[TimeSwitch | Node | Flag, int] = {}
        self._located: set[tuple[str, int]] = set()  # The inputs that change at roots.
        # As drivers. A constraint may have no solution past a locked kink of one, as z |z| has none.
        self.algebraic = 0
        self.switching_roots = False
        self.guards = False  # Whether a located branch does not go on smoothly past its boundary.
        # The slots across which the expressions may jump, each with its switch as it was written.
        self.jumps: dict[int, Node] = {}

    @property
    def time_switches(self) -> dict[TimeSwitch, int]:
        return {key: slot for key, slot in self.slots.items() if isinstance(key, TimeSwitch)}

    @property
    def root_functions(self) -> dict[Node, int]:
        return {key: slot for key, slot in self.slots.items() if isinstance(key, Node)}

    @property
    def stairs(self) -> dict[int, int]:
        """For each root function of a floor, the slot of the whole number that is nearest to its argument."""
        return {
            key.owner: slot
            for key, slot in self.slots.items()
            if isinstance(key, Flag) and key.meaning == "stair"
        }

    def slot(self, key: TimeSwitch | Node | Flag) -> Node:
        slot = self.slots.setdefault(key, len(self.slots))
        if not isinstance(key, TimeSwitch):
            self._located.add((BRANCH, slot))
        return self._graph.input(BRANCH, slot)

    def _is_timed(self, argument: Node) -> bool:
        """Whether it follows only the time, the parameters and other time switches."""
        return _follows_time(argument) and not self._is_located(argument)

    def _is_located(self, root: Node) -> bool:
        return any(node.op == "input" and node.detail in self._located for node in ordered([root]))

    def _time_switch(self, kind: str, argument: Node, axis: Axis | None = None) -> Node | None:
        form = linear_form(argument, self._graph.time) if self._is_timed(argument) else None
        return None if form is None else self.slot(TimeSwitch(kind, *form, axis))

    def _branch(self, surface: Node, search: bool, waves: bool = True) -> Node | None:
        """The sign of `surface`, from a slot if it can have one."""
        branch = self._time_switch("sign", surface)
        if branch is None and waves and self._is_timed(surface):
            branch = self._wave(surface)
        if branch is not None or not (search and surface.varies):
            return branch
        return self.spellings.sign(surface)

    def _compare(self, op: str, difference: Node, search: bool) -> Node | None:
        """`difference op 0`, read from a slot if it can have one."""
        flipped = difference.op == "neg"
        branch = self._branch(unsigned(difference), search, waves=op != "eq")
        if branch is None:
            return None
        strict, on = branch.eq(1 if flipped else -1), branch.eq(0)
        return strict if op == "lt" else on if op == "eq" else strict | on

    def _wave(self, surface: Node) -> Node | None:
        """The sign of a sin(u) + b, which a long step could otherwise pass several times over."""
        graph = self._graph
        waves = [node for node in ordered([surface]) if node.op in ("sin", "cos") and node.varies]
        form = linear_form(surface, waves[0]) if len(waves) == 1 else None
        if form is None or form[0].varies or form[1].varies or not linear_form(waves[0].args[0], graph.time):
            return None
        height = -form[1] / form[0]
        phase = waves[0].args[0] - (math.pi / 2 if waves[0].op == "sin" else 0)
        # cos(phase) is above the height within half_width of each crest.
        half_width = clip(height, -1, 1).call("acos")
        crest = self._time_switch("floor", (phase + half_width) / math.tau)
        assert crest is not None
        past = self._time_switch("sign", phase - half_width - crest * math.tau)
        assert past is not None
        crossing = (height > -1) & (height < 1)
        return crossing.select(-past * branch_of(form[0]), branch_of(form[1]))

    def _may_search(self, node: Node, states: bool) -> bool:
        timed = _follows_time(node)
        wanted = bool(self._shapes[node].drivers) and (self._search_time if timed else states)
        # Without a rate it is left to the step control, unless sensitivities need its time.
        return wanted and (self._exact or has_rate(node))

    def _note_jump(self, surface: Node, written: Node) -> None:
        for known in self.spellings.functions.get(surface, [surface]):
            if known in self.slots:
                self.jumps.setdefault(self.slots[known], written)

    def _rule(self, node: Node, args: list[Node], states: bool) -> Node | None:
        a, b = (args[0], args[-1]) if args else (node, node)
        if node.op == "select" and node.args[0].varies and not a.varies:
            return self._guarded_choice(node, args)
        if not any(arg.varies for arg in args):
            return None
        if node.op in COMPARISONS and a is not b and node.detail != "smooth":
            written = unsigned(node.args[0] - node.args[1])
            # A state is equal to something only for an instant, unless an inequality gives it sides.
            search = self._may_search(a - b, states and (node.op != "eq" or written in self._sided))
            result = self._compare(node.op, a - b, search)
            self._note_jump(unsigned(a - b), written)
            return result
        if node.op in KINKS and node.detail != "smooth":
            return self._kink(node, a, b, states)
        if node.op == "floor":
            timed = self._time_switch("floor", a)
            if timed is not None or not self._may_search(a, states):
                return timed
            return self._floor(a, node.args[0], math.inf if node in self._wraps else self._stairs)
        if node.op == "cell" and node.detail.method != "cubic":
            timed = self._time_switch("cell", a, node.detail)
            few = node.detail.size <= (_MOST_CORNERS if node.detail.method == "linear" else math.inf)
            return self._cell(node, a) if timed is None and few and self._may_search(a, states) else timed
        if node.op == "remainder" and not args[1].varies and not b.varies:
            return a - args[1] * b
        return self._guarded_root(node, args)

    def _kink(self, node: Node, a: Node, b: Node, states: bool) -> Node | None:
        difference = a if node.op == "abs" else a - b
        free = not self._shapes[difference].drivers & self.algebraic
        search = node in self._kinks and free and self._may_search(difference, states)
        below = self._compare("lt", difference, search)
        if below is None:
            return None
        under, over = {"abs": (-a, a), "min": (a, b), "max": (b, a)}[node.op]
        if functions := self.spellings.functions.get(unsigned(difference)):
            # At rest on the kink, derivatives are the mean of both sides'.
            branch = self.spellings.sign(unsigned(difference)) if functions[1:] else self.slot(functions[0])
            over = branch.eq(0).select((under + over) * 0.5, over)
        return below.select(under, over)

    def _floor(self, x: Node, written: Node | None, stairs: float) -> Node:
        """From the nearest whole number, and the side of it. `written` names it, if the expressions jump there."""
        held = x if stairs == math.inf else x.call("max", -stairs - 0.5).call("min", stairs + 0.5)
        surface = held.call("zigzag")
        branch = self.slot(surface)
        nearest = self.slot(Flag(self.slots[surface], "stair"))
        if written is not None:
            self._note_jump(surface, written)
        locked = (branch * alternating(nearest)).eq(-1).select(nearest - 1, nearest)
        return (
            locked if held is x else smooth("lt", magnitude(x), stairs + 0.5).select(locked, x.call("floor"))
        )

    def _cell(self, node: Node, x: Node) -> Node | None:
        axis = node.detail
        if axis.size == 1:
            below = x < axis.knot(self._graph.zero)
            locked = self._rule(below, list(below.args), states=True)
            return None if locked is None else locked.select(-1, 0)
        position = self._graph.make("position", x, detail=axis)
        cell = self._floor(position, None if axis.method == "linear" else node.args[0], math.inf)
        return clip(cell, -1, axis.size - 1)

    def _guarded_choice(self, node: Node, args: list[Node]) -> Node | None:
        """A branch is read on its boundary and a little past it. Where it is undefined, the user's guard holds."""
        locked = args[0].select(args[1], args[2])
        if not self._partial[locked]:
            return None
        self.guards = self.guards or self._is_located(args[0])
        return smooth("lt", abs(locked), math.inf).select(locked, node.args[0].select(args[1], args[2]))

    def _guarded_root(self, node: Node, args: list[Node]) -> Node | None:
        """Likewise, what a locked branch takes below 0 is 0 under a root, if as written it would not be negative."""
        written = node.args[0]
        if not is_root(node) or args[0] is written or self._shapes[args[0]].nonnegative:
            return None
        self.guards = self.guards or self._is_located(args[0])
        guarded = self._graph.true if self._shapes[written].nonnegative else smooth("le", 0, written)
        base = (smooth("lt", args[0], 0) & guarded).select(0, args[0])
        return self._graph.remake(node, [base, *args[1:]])

    def _survey(self, roots: Sequence[Node]) -> None:
        nodes = [node for node in ordered(roots) if node.varies and node.detail != "smooth"]
        self._sided |= {unsigned(n.args[0] - n.args[1]) for n in nodes if n.op in ("lt", "le")}
        self._wraps |= {node.args[2] for node in nodes if node.op == "remainder"}
        kinks = {
            n: unsigned(n.args[0] if n.op == "abs" else n.args[0] - n.args[1]) for n in nodes if n.op in KINKS
        }
        wanted = set(kinks.values())
        if len(wanted) > _MOST_PLAIN_KINKS:
            turning = {surface for surface in wanted if self._shapes[surface].trend == Trend.TURNING}
            wanted = turning if len(turning) <= _MOST_PLAIN_KINKS else set()
            paired = self._shapes.paired(roots, kinks, twice=False)
            wanted |= paired if len(paired) <= 4 * _MOST_PLAIN_KINKS else set()
        self._kinks |= {kink for kink, surface in kinks.items() if surface in wanted}

    def fix(self, roots: Sequence[Node], states: bool | None = None) -> list[Node]:
        """`roots`, reading each switch from its slot."""
        states, known = self._search_states if states is None else states, len(self.root_functions)
        roots = with_signs(roots) if states else roots
        self._survey(roots)
        fixed = rewrite(roots, lambda node, args: self._rule(node, args, states))
        self.switching_roots |= len(self.root_functions) > known
        return fixed

    def condition(self, condition: Node) -> Node:
        """`condition` as a function of slots and parameters alone."""
        new: dict[Node, Node] = {}
        for node in ordered([condition], stop=lambda node: node.op in COMPARISONS):
            if node.op in COMPARISONS:
                a, b = self.fix(_without_wrap(node), states=self._search_time)
                result = self._compare(node.op, a - b, search=True)
                new[node] = self._graph.remake(node, [a, b]) if result is None else result
            else:
                new[node] = self._graph.remake(node, [new[arg] for arg in node.args])
        return new[condition]

    def inputs(self, root: Node) -> set[tuple[str, int]]:
        """The (array, index) of all that `root` depends on, through time switches and root functions too."""
        found = {node.detail for node in ordered([root]) if node.op == "input"}
        for key, slot in reversed(self.slots.items()):
            if (BRANCH, slot) in found and not isinstance(key, Flag):
                parts = [key.slope, key.offset] if isinstance(key, TimeSwitch) else [key]
                found |= {node.detail for node in ordered(parts) if node.op == "input"}
        return found

    def read(self, horizon: Node) -> list[Reading]:
        """Each time switch's state once the instant that ends at `horizon`, a distance along the span, is over."""
        updated: dict[Node, Node] = {}
        readings = []
        for switch, slot in self.time_switches.items():
            slope, offset = substitute([switch.slope, switch.offset], updated)
            readings.append(read_switch(switch, slope, offset, horizon))
            updated[self._graph.input(BRANCH, slot)] = readings[-1].value
        return readings


def _follows_time(node: Node) -> bool:
    """Whether the time, and nothing else, moves it within a step."""
    return node.depends | FIXED == TIME | FIXED


def _without_wrap(comparison: Node) -> Sequence[Node]:
    """Its operands. A remainder jumps to 0 and never crosses it, so that equality is asked of the quotient."""
    graph, rest = comparison.graph, unsigned(comparison.args[0] - comparison.args[1])
    if comparison.op != "eq" or rest.op != "remainder":
        return comparison.args
    quotient = rest.args[0] / rest.args[1]
    timed = _follows_time(quotient) and linear_form(quotient, graph.time)
    return comparison.args if timed else [quotient.call("zigzag"), graph.zero]
