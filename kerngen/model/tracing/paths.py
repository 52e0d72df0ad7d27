"""Follows both sides of every branch, by running the code again with other answers.

A region (a call or an `if`) is run for each of its own paths, from the same state, and the states that they
leave are joined. So branches in turn add up. Where states cannot be joined, the region around takes over its
branches, and they multiply.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kerngen.model.tracing.joins import Join, Unlike
from kerngen.model.tracing.nodes import COMPARISONS, RECORDING, Node, Restart, fix_whole, refuse
from kerngen.model.tracing.state import Snapshot

MAX_PATHS = 512
_TESTS = {"lt": operator.lt, "le": operator.le, "eq": operator.eq}
Answers = list[tuple[Node, bool]]


@dataclass
class _Run:
    """One path through a region: the answers to give first, and those given."""

    script: list[bool]
    finished: int
    answers: Answers = field(default_factory=list)


def _as_threshold(comparison: Node) -> tuple[Any, float, Callable[[Any], Any]]:
    """What is compared, the number that it is compared with, and the test as a function of the former."""
    (a, b), test = comparison.args, _TESTS[comparison.op]
    if b.op == "const":
        return a.number, b.detail, lambda x: test(x, b.detail)
    if a.op == "const":
        return b.number, a.detail, lambda x: test(a.detail, x)
    sign = 1 if a.number < b.number else -1
    return frozenset({a.number, b.number}), 0.0, lambda x: test(sign * x, 0)


def _implied(condition: Node, answers: Answers) -> bool | None:
    """As x < 1 implies x < 2."""
    for known, answer in answers:
        if known is condition:
            return answer
    if condition.op not in COMPARISONS or condition.args[0] is condition.args[1]:
        return None
    subject, threshold, test = _as_threshold(condition)
    own = {id(arg) for arg in condition.args if arg.op != "const"}
    related = [
        (*_as_threshold(known), answer)
        for known, answer in answers
        if known.op in COMPARISONS and (id(known.args[0]) in own or id(known.args[1]) in own)
    ]
    related = [fact for fact in related if fact[0] == subject]
    if not related:
        return None
    marks = np.array([threshold, *(fact[1] for fact in related)])
    points = np.concatenate([marks, np.nextafter(marks, np.inf), np.nextafter(marks, -np.inf)])
    for _, _, other, answer in related:
        points = points[other(points) == answer]
    outcomes = set(test(points).tolist())
    return outcomes.pop() if len(outcomes) == 1 else None


class Explorer:
    def __init__(self) -> None:
        # By a region's code: whether its branches are joined. One that is not listed has met no branch yet.
        self._joins: dict[Any, bool] = {}
        self._open: list[Any] = []  # The runs in progress, and the code of unlisted regions, outermost first.
        self.conditions: dict[int, Node] = {}

    def decide(self, condition: Node) -> bool:
        if condition.op == "not":
            return not self.decide(condition.args[0])
        runs = [run for run in self._open if isinstance(run, _Run)]
        known = _implied(condition, [answer for run in runs for answer in run.answers])
        if known is not None:
            return known
        run = self._open[-1]
        if not isinstance(run, _Run):
            self._learn(run, True)
        position = len(run.answers)
        if max(run.finished + 1, position) >= MAX_PATHS:
            fix_whole([condition, *(known for known, _ in run.answers)])
            refuse(
                f"The function has more than the limit of {MAX_PATHS} paths through branches that depend on each "
                "other. Write np.where, min or max for them, and `for` with a fixed count for a `while`."
            )
        answer: bool = run.script[position] if position < len(run.script) else True
        run.answers.append((condition, answer))
        self.conditions[condition.number] = condition
        return answer

    def _learn(self, code: Any, joins: bool) -> None:
        self._joins[code] = joins
        RECORDING.get().interrupt(Restart())

    def explore(self, attempt: Callable[[], Any], join: Callable[[Node, Any, Any], Any]) -> Any:
        """The outcomes of `attempt` on all of its paths, joined."""
        script: list[bool] = []
        waiting: dict[int, tuple[Node, Any]] = {}  # By depth: a condition, and the outcome where it is true.
        finished = 0
        while True:
            run = _Run(script, finished)
            self._open.append(run)
            try:
                outcome = attempt()
            finally:
                self._open.pop()
            answers, finished = run.answers, finished + 1
            if len(answers) < len(script) or any(answers[k][0] is not c for k, (c, _) in waiting.items()):
                refuse("The function takes other branches each time that it is called with the same values.")
            while answers and not answers[-1][1]:
                answers.pop()
                outcome = join(*waiting.pop(len(answers)), outcome)
            if not answers:
                return outcome
            waiting[len(answers) - 1] = answers[-1][0], outcome
            script = [answer for _, answer in answers[:-1]] + [False]

    def region(self, function: Any, /, *args: Any, **options: Any) -> Any:
        code = function.__code__
        if self._joins.get(code):
            return self._joined(function, args, options)
        if code in self._joins:
            return function(*args, **options)
        self._open.append(code)
        try:
            return function(*args, **options)
        finally:
            self._open.pop()

    def _joined(self, function: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        before = Snapshot(function, args, options)

        def attempt() -> tuple[Any, dict[int, Any]]:
            return function(*args, **options), before.undo()

        def join(condition: Node, *sides: Any) -> tuple[Any, dict[int, Any]]:
            (first, changed), (second, others), joined = *sides, Join(condition, before)
            return joined.values(first, second), {
                k: joined.contents(changed.get(k, before.contents[k]), others.get(k, before.contents[k]))
                for k in sorted(changed.keys() | others.keys())
            }

        try:
            if not before.complete:
                raise Unlike
            result, changes = self.explore(attempt, join)
        except Exception:
            # An exception may be caught further out, so its path has to go on from there.
            self._learn(function.__code__, False)
        for k, content in changes.items():
            before.holders[k].write(content)
        return result
