"""Rebuilds formulas that give infinity over infinity, or 0 times infinity, where their limit is finite."""

import functools
import itertools
import math
import random
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from kerngen.graph.limits import HUGE, grows_fast
from kerngen.graph.nodes import Node, magnitude, ordered, smooth, substitute, unsigned
from kerngen.graph.operations import OPERATIONS
from kerngen.graph.shapes import linear_form

_LINEAR = frozenset({"add", "sub", "neg", "mul", "div"})
_POWERS = frozenset({"exp", "pow", "power"})
# Beyond this, 1 is lost beside exp in float64.
_FAR = 40
# Longer sums and products are left as they are, since matching them takes quadratic time.
_MOST_PARTS = 200
# For each trial of an identity, the decades about 1 of its values. A term such as 1e-20 n shows only where n is large.
_DECADES = (0.3, *[30] * 31)


def _parts(node: Node) -> list[Node]:
    """What it is made of by sums, products and quotients."""
    found = ordered([node], stop=lambda part: part.op not in _LINEAR)
    return [part for part in found if part.op not in _LINEAR and part.depends] * (len(found) <= _MOST_PARTS)


def _as_power(node: Node) -> tuple[Node, Fraction]:
    return (node.args[0], node.detail) if node.op == "power" and node.detail > 1 else (node, Fraction(1))


def split_shift(node: Node) -> tuple[Node, float]:
    """(a, c) such that node is a + c, for a constant c."""
    if node.op == "neg":
        rest, shift = split_shift(node.args[0])
        return -rest, -shift
    if node.op in ("add", "sub") and node.args[1].op == "const":
        rest, shift = split_shift(node.args[0])
        return rest, shift + node.args[1].detail * (1 if node.op == "add" else -1)
    return node, 0.0


def ratio_of(factor: Node, exponent: Node) -> Node | None:
    """factor/exponent, if both are linear in one variable and vanish together."""
    parts = set(ordered([exponent]))
    candidates = [node for node in reversed(ordered([factor])) if node.depends and node in parts]
    for variable in sorted(candidates, key=lambda node: not node.varies)[:8]:
        top, bottom = linear_form(factor, variable), linear_form(exponent, variable)
        if top is None or bottom is None or bottom[0].equals(0):
            continue
        if _in_proportion(*top, *bottom):
            return top[0] / bottom[0]
    return None


def _is_rational(node: Node) -> bool:
    return (
        node.op in _LINEAR or node.op == "plus_zero" or (node.op == "power" and node.detail.denominator == 1)
    )


def add_trials(roots: Sequence[Node], values: dict[Node, Any], draw: Callable[[Node], Any]) -> None:
    """Adds to `values` those of the roots' rational operations, with values from `draw` for all others."""
    with np.errstate(all="ignore"):
        for node in ordered(roots, stop=lambda node: node in values or not _is_rational(node)):
            if node in values:
                continue
            if node.op in ("const", "count"):
                values[node] = np.array([(node.args or [node])[0].detail], float)
            elif _is_rational(node) and (value := OPERATIONS[node.op].value):
                exponent = [float(node.detail)] if node.op == "power" else []
                values[node] = value(*(values[arg] for arg in node.args), *exponent)
            else:
                values[node] = np.array(draw(node))


def _in_proportion(a: Node, b: Node, c: Node, d: Node) -> bool:
    """Whether a d = b c, by trials at random values.

    Those decide only for rational functions: min(k, 5) equals k in any number of trials below 5. So every other
    operation takes random values of its own.
    """
    chance, values = random.Random(0), dict[Node, Any]()
    add_trials([a, b, c, d], values, lambda _: [10 ** chance.uniform(-reach, reach) for reach in _DECADES])
    with np.errstate(all="ignore"):
        left, right = values[a] * values[d], values[b] * values[c]
        close = np.isclose(left, right, rtol=1e-13, atol=0)
        return bool(close[0] and close[np.isfinite(left - right)].all())


def _base_and_exponent(node: Node) -> tuple[Node | None, Node]:
    if node.op == "exp":
        return None, node.args[0]
    return node.args[0], node.args[1] if node.op == "pow" else node.graph.node(node.detail)


def _in_terms_of(factor: Node, parts: list[Node]) -> tuple[Node, Fraction]:
    """As a power of one of `parts`: SymPy multiplies exponents out, and takes a constant out of each."""
    if factor.op not in _POWERS or factor in parts:
        return factor, Fraction(1)
    base, exponent = _base_and_exponent(factor)
    for part in parts:
        if part.op in _POWERS and (found := _base_and_exponent(part))[0] is base:
            (mine, shift), (other, other_shift) = split_shift(exponent), split_shift(found[1])
            if base is None and mine is other and abs(shift - other_shift) < _FAR:
                return part * factor.graph.node(math.exp(shift - other_shift)), Fraction(1)
            ratio = ratio_of(exponent, found[1]) if exponent.depends else exponent / found[1]
            if ratio is not None and ratio.op == "const" and ratio.detail > 1 and ratio.detail % 1 == 0:
                return part, Fraction(ratio.detail)
    return _as_power(factor)


def _sigmoid_form(total: Node) -> tuple[Node, Node, Node] | None:
    """(exp(u), a, b) if `total` is a exp(u) + b for positive constants."""
    for part in _parts(total) if total.op == "add" else ():
        form = linear_form(total, part) if part.op == "exp" else None
        if form and all(node.op == "const" and 1 / HUGE < node.detail < HUGE for node in form):
            return part, *form
    return None


def _softmax(top: Node, bottom: Node) -> Node | None:
    """Sums of exponentials alone, which may all leave the range together, each over the largest below."""
    lower = [part for part in _parts(bottom) if part.op == "exp"]
    parts = dict.fromkeys(lower + [part for part in _parts(top) if part.op == "exp"], top.graph.zero)
    if (
        len(lower) < 2
        or len(parts) > len(lower)
        or not all(n.equals(0) for n in substitute([top, bottom], parts))
    ):
        return None
    for side, part in itertools.product((top, bottom), parts):
        form = linear_form(side, part)
        if form is None or parts.keys() & set(ordered(form[:1])):
            return None
    largest = functools.reduce(lambda a, b: smooth("max", a, b), (part.args[0] for part in lower))
    top, bottom = substitute([top, bottom], {part: (part.args[0] - largest).call("exp") for part in parts})
    return top / bottom


def _bounded_quotient(top: Node, bottom: Node) -> Node | None:
    """With each fast-growing part in which both are linear held where it has swamped their other terms."""
    if (sigmoid := _sigmoid_form(bottom)) and (upper := linear_form(top, sigmoid[0])) and upper[1].equals(0):
        part, a, b = sigmoid
        return upper[0] / a * (part.args[0] + (a / b).call("log")).call("logistic")
    shifted = {p: p.args[0].call("exp") for p in _parts(top) + _parts(bottom) if p.op == "expm1"}
    plain = substitute([top, bottom], {part: whole - 1 for part, whole in shifted.items()})
    shared, caps = set(_parts(plain[0])), {}
    for part in _parts(plain[1]):
        if part in shared and grows_fast(part) and part.varies == bottom.varies:
            upper, lower = (linear_form(side, part) for side in plain)
            if upper and lower and not lower[1].equals(0):
                rest = part.graph.total(
                    magnitude((1 / slope).weak(offset)) for slope, offset in (upper, lower)
                )
                caps[part] = HUGE * (1 + rest)
    caps |= {part: caps[whole] for part, whole in shifted.items() if whole in caps}
    top, bottom = substitute([top, bottom], {part: smooth("min", part, cap) for part, cap in caps.items()})
    return top / bottom if caps else None


def cap_quotient(above: list[Node], below: list[Node]) -> None:
    """Keep x**n/(k + x**n), exp(u)/(1 + exp(u))**2 and the like from overflowing on both sides. In place."""
    for i, j in itertools.product(range(len(above)), range(len(below))):
        (top, top_power), (bottom, power), quotient = _as_power(above[i]), _as_power(below[j]), None
        kind = unsigned(bottom).op
        if top.op == "sinh" and bottom.op == "cosh" and top.args == bottom.args:
            quotient = top.args[0].call("tanh")
        # A single exp(u) - 1 is left for the Bernoulli function.
        elif kind in ("add", "sub") or (kind == "expm1" and power > 1):
            if top.op not in _LINEAR:
                top, top_power = _in_terms_of(above[i], _parts(bottom))
            quotient = _softmax(top, bottom)
            quotient = _bounded_quotient(top, bottom) if quotient is None else quotient
        if quotient is not None and top_power <= power:
            above[i], below[j] = quotient**top_power, bottom ** (power - top_power)


def _base(node: Node) -> Node:
    return node.args[0] if node.op in ("power", "pow") else node


def _is_logarithmic(factor: Node, base: Node) -> bool:
    """Whether it grows only as a power of log(base) does, as `base` goes to 0."""
    inner = factor.args[0] if factor.op == "power" else factor
    for part in _parts(inner):
        if part.op.startswith("log") and part.op != "logistic":
            factors = ordered(part.args, stop=lambda node: node.op not in ("mul", "div", "neg"))
            if base in factors and (form := linear_form(inner, part)) and base not in ordered(form):
                return True
    return False


def join_product(factors: list[Node]) -> None:
    """Let the factor that vanishes win in s**n*log(s) and in exp(u)*exp(-exp(u)). In place."""
    for i, j in itertools.permutations(range(len(factors)) if len(factors) <= _MOST_PARTS else (), 2):
        large, small = factors[i], factors[j]
        if large.op == small.op == "exp" and any(part.op == "exp" for part in _parts(small.args[0])):
            factors[i], factors[j] = large.graph.one, (large.args[0] + small.args[0]).call("exp")
        elif large.args and small.depends and _is_logarithmic(large, _base(small)):
            factors[i], factors[j] = large.graph.one, large.weak(small)


def logarithm(x: Node) -> Node:
    """log(1 + exp(u)) and log(cosh(u)) go on as lines after their arguments have overflowed."""
    if x.op == "cosh":
        size = magnitude(x.args[0])
        return smooth("min", size, _FAR).call("cosh").call("log") + smooth("max", size - _FAR, 0)
    if sigmoid := _sigmoid_form(x):
        part, a, b = sigmoid
        [u], far = part.args, _FAR + (b / a).call("log")
        return (a * smooth("min", u, far).call("exp") + b).call("log") + smooth("max", u - far, 0)
    return x.call("log")
