"""A whole step of each scheme for noise as one graph, for reverse mode to transpose.

The steps themselves are taken by templates/kernel/families/sde.j2, so a change to a scheme goes in both.
"""

from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from typing import Any

from kerngen.graph.nodes import Node, magnitude, substitute
from kerngen.kernel.parts.equations import Equations

Vector = list[Node]


class SdeStep:
    """`h` is its length, and `dw` what `wiener` gave it."""

    def __init__(self, equations: Equations, h: Node, dw: Sequence[Node], processes: int) -> None:
        self._graph, self._y, self._rhs = h.graph, equations.model.y, equations.system.rhs
        self._rows, self._h, self._root = equations.dynamics.noise, h, magnitude(h) ** Fraction(1, 2)
        self._dw = list(dw[:processes])
        self._area = [w * 0.5 + z * 12**-0.5 for w, z in zip(dw, dw[processes:], strict=False)]

    def _at(self, roots: Sequence[Node], c: Any, y: Vector) -> Vector:
        time = self._graph.time
        return substitute(roots, {time: time + self._h * float(c), **dict(zip(self._y, y, strict=True))})

    def _f(self, c: Any, y: Vector) -> Vector:
        return self._at(self._rhs, c, y)

    def _g(self, c: Any, y: Vector, weights: Sequence[Node] | None = None) -> Vector:
        """Without `weights`, each state's factor of its one process."""
        terms = ([g if weights is None else g * weights[j] for j, g in row.items()] for row in self._rows)
        return self._at(list(map(self._graph.total, terms)), c, y)

    def _each(self, formula: Callable[[Node], Node], numbers: Sequence[Node] | None = None) -> Vector:
        """For each state, a formula of its one process's number."""
        return [formula((numbers or self._dw)[next(iter(row), 0)]) for row in self._rows]

    def _plus(self, *terms: Iterable[tuple[Any, Vector]]) -> Vector:
        """The state plus vectors, each times a number or a vector."""
        pairs = [(f if isinstance(f, list) else [f] * len(v), v) for some in terms for f, v in some]
        return [y + self._graph.total(v[i] * f[i] for f, v in pairs) for i, y in enumerate(self._y)]

    def _times(
        self, factor: Any, weights: Sequence[Any], vectors: Sequence[Vector]
    ) -> list[tuple[Any, Vector]]:
        factors = factor if isinstance(factor, list) else [factor] * len(self._y)
        return [([f * float(w) for f in factors], v) for w, v in zip(weights, vectors, strict=False)]

    def em(self, m: Any) -> Vector:
        return self._plus([(self._h, self._f(0, self._y)), (1, self._g(0, self._y, self._dw))])

    def sie(self, m: Any) -> Vector:
        h, root, f, g = self._h, self._root, self._f(0, self._y), self._g(0, self._y)

        def mixed(by_w: Any, by_root: Any, by_square: Any) -> Vector:
            return self._each(
                lambda w: w * float(by_w) + root * float(by_root) + w * w / root * float(by_square)
            )

        pull = self._each(lambda w: w * float(m.nu1) + w * w * w / magnitude(h) * float(m.nu2))
        later = self._f(m.mu0, self._plus([(h * float(m.lambda0), f), (pull, g)]))
        up, down = (
            self._g(m.mu0_bar, self._plus([(h * float(m.lambda0_bar), f), (mixed(0, *pair), g)]))
            for pair in ((m.beta2, m.beta3), (m.delta2, m.delta3))
        )
        kicks = [mixed(m.gamma1, 0, 0), mixed(m.lambda1, m.lambda2, m.lambda3), mixed(m.mu1, m.mu2, m.mu3)]
        return self._plus(
            self._times(h, [m.alpha1, m.alpha2], [f, later]), zip(kicks, (g, up, down), strict=True)
        )

    def sra(self, m: Any) -> Vector:
        f, g, kicks = list[Vector](), list[Vector](), list[tuple[int, Vector]]()
        for s in range(m.stages):
            f.append(
                self._f(m.c0[s], self._plus(self._times(self._h, m.A0[s], f), self._times(1, m.B0[s], g)))
            )
            g.append(self._g(m.c1[s], self._y, self._area))
            weights = [
                w * float(m.beta1[s]) + a * float(m.beta2[s])
                for w, a in zip(self._dw, self._area, strict=True)
            ]
            kicks.append((1, self._g(m.c1[s], self._y, weights)))
        return self._plus(self._times(self._h, m.alpha, f), kicks)

    def sri(self, m: Any) -> Vector:
        h, root, area = self._h, self._root, self._each(lambda a: a, self._area)
        f, g = list[Vector](), list[Vector]()
        for s in range(m.stages):
            drifted = self._plus(self._times(h, m.A0[s], f), self._times(area, m.B0[s], g))
            diffused = self._plus(self._times(h, m.A1[s], f), self._times(root, m.B1[s], g))
            f.append(self._f(m.c0[s], drifted))
            g.append(self._g(m.c1[s], diffused))
        length = magnitude(h)
        twice = self._each(lambda w: (w * w - length) * 0.5 / root)
        thrice = self._each(lambda w: w * (w * w - length * 3) / (length * 6))
        integrals = zip(
            (self._each(lambda w: w), twice, area, thrice), (m.beta1, m.beta2, m.beta3, m.beta4), strict=True
        )
        return self._plus(
            self._times(h, m.alpha, f), *(self._times(each, beta, g) for each, beta in integrals)
        )
