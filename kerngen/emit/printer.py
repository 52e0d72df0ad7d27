"""Prints lowered graphs as C statements, in the subset that every dialect shares."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from kerngen.emit.bodies import wrapper_name
from kerngen.errors import ModelError
from kerngen.graph.nodes import CONDITIONS, Node, ordered
from kerngen.graph.operations import OPERATIONS
from kerngen.model.calls import Body

# Compilers take more than linear time on straight-line code, so longer code is split into functions.
SEGMENT_OPERATIONS = 1000
_INLINE_WIDTH = 56
_ATOM, _UNARY, _PRODUCT, _SUM, _RELATION, _LOGIC = range(6)
_BINDING = {
    **dict.fromkeys(("*", "/"), _PRODUCT),
    **dict.fromkeys(("+", "-"), _SUM),
    **dict.fromkeys(("<", "<=", "=="), _RELATION),
    **dict.fromkeys(("&&", "||"), _LOGIC),
}
Text = tuple[str, int]  # C source, and how loosely it binds.
Leaf = Callable[[Node], tuple[str, str] | None]


class Printer:
    """Prints constants and graphs in one precision."""

    def __init__(
        self,
        dtype: str,
        cast_literals: bool = False,
        renamed: Mapping[str, str] | None = None,
        simd: bool = False,
    ) -> None:
        self.simd = simd
        self._dtype, self._cast = np.dtype(dtype), "(real)" if cast_literals else ""
        self._renamed = renamed or {}
        self.called: dict[str, Body] = {}  # The users' C functions so far, by the names that it gave them.

    def number(self, value: float) -> str:
        """A finite constant of the scalar type."""
        with np.errstate(over="ignore"):
            rounded = self._dtype.type(float(value))
        if not math.isfinite(rounded):
            raise ModelError(
                f"The model leads to the constant {float(value):.3g}, outside the range of {self._dtype}."
            )
        # The fewest digits that give it back. NumPy's own text would follow the user's print options.
        shortest = float(np.format_float_scientific(rounded, unique=True))
        return f"{shortest!r}{'f' if self._dtype.itemsize == 4 else ''}"

    def literal(self, value: float) -> str:
        """A constant that can stand wherever a `real` can."""
        if math.isfinite(value):
            return self._cast + self.number(value)
        return "NOT_A_NUMBER" if math.isnan(value) else "UNBOUNDED" if value > 0 else "-UNBOUNDED"

    def expression(self, node: Node, args: Sequence[Text]) -> Text:
        """One operation, given the text of its operands."""
        texts = [text for text, _ in args]

        def bound(k: int, loosest: int) -> str:
            return texts[k] if args[k][1] <= loosest else f"({texts[k]})"

        match node.op:
            case "const":
                return self.literal(node.detail), _UNARY if node.detail < 0 else _ATOM
            case "truth":
                return "ALL_LANES" if node.detail else "NO_LANES", _ATOM
            case "neg" | "not":
                return ("-" if node.op == "neg" else "!") + bound(0, _ATOM), _UNARY
            case "plus_zero" if "plus_zero" not in self._renamed:
                return f"{bound(0, _SUM)} + {self.literal(0)}", _SUM
            case "eq" if node.args[0] is node.args[1]:
                return f"is_number({texts[0]})", _ATOM
            case "count":  # A range's index, where its elements are not printed as a loop.
                return args[0]
            case "element":
                return f"element(run, job, ARRAY_SLOT + {node.detail}, {texts[0]})", _ATOM
            case "entry":
                offset, strides = node.detail
                terms = []
                for arg, text, stride in zip(node.args, texts, strides, strict=True):
                    if arg.op == "const":
                        offset += int(arg.detail) * stride
                    else:
                        terms.append(f"to_integer({text})" + (f" * {stride}" if stride > 1 else ""))
                if not terms:
                    return f"spread(job->tables[{offset}])", _ATOM
                return f"gather(job->tables + {offset}, {' + '.join(terms)})", _ATOM
            case "call":
                body = node.detail.function.definition.body
                self.called[wrapper_name(body)] = body
                return f"{wrapper_name(body)}({', '.join(texts)})", _ATOM
            case "past":
                return f"recall(run, job, {node.detail[0]}, {texts[1]}, {node.detail[1]}, {texts[0]})", _ATOM
            case "no_slope":
                raise ModelError(
                    "The c_function {!r} has no derivative by {!r}. Give it derivatives=, or do without what "
                    "needs one: implicit methods, sensitivities, Stratonovich noise, and events' conditions, "
                    "maxima and minima that call it.".format(*node.detail)
                )
            case "select":
                return f"pick({', '.join(texts)})", _ATOM
        operation = OPERATIONS[node.op]
        if operation.infix:
            level = _BINDING[operation.infix]
            left = bound(0, level if level <= _SUM else level - 1)
            return f"{left} {operation.infix} {bound(1, level - 1)}", level
        # Comments show graphs before lowering, with operations that C has no name for.
        function = operation.c_name or operation.name
        return f"{self._renamed.get(function, function)}({', '.join(texts)})", _ATOM

    def segments(
        self, outputs: Mapping[str, Node], leaf: Leaf, late: bool = False
    ) -> tuple[list[list[str]], int]:
        """Statements that assign each node to its key, in segments, and how many values those pass in `carry`.

        `leaf` gives a name (or "") and the C source for each node that is read instead of computed. Those
        are read first or, if `late`, each when it is needed.
        """
        order = ordered(outputs.values(), stop=lambda n: leaf(n) is not None)
        computed = [node for node in order if node.args and leaf(node) is None]
        count = max(1, math.ceil(len(computed) / SEGMENT_OPERATIONS))
        home = {node: position * count // len(computed) for position, node in enumerate(computed)}
        uses = Counter([*outputs.values(), *(arg for node in computed for arg in node.args)])
        crossing = (arg for node in computed for arg in node.args if home.get(arg, home[node]) != home[node])
        carried = {node: place for place, node in enumerate(dict.fromkeys(crossing))}
        places: dict[Node, list[str]] = {}
        for place, node in outputs.items():
            places.setdefault(node, []).append(place)

        def segment(number: int) -> list[str]:
            head: list[str] = []
            body: list[str] = []
            known: dict[Node, Text] = {}

            def text_of(node: Node) -> Text:
                if node not in known:
                    if node in carried:
                        return (
                            f"(carry[{carried[node]}] > {self.literal(0)})"
                            if node.op in CONDITIONS
                            else f"carry[{carried[node]}]"
                        ), _ATOM
                    name, source = leaf(node) or ("", "")
                    (body if late else head).extend([f"const real {name} = {source};"] if name else [])
                    known[node] = (name or source, _ATOM) if source else self.expression(node, [])
                return known[node]

            for node in order:
                if home.get(node, 0) != number or not (node in home or node in places):
                    continue
                if node in home:
                    known[node] = self.expression(node, [text_of(arg) for arg in node.args])
                    wide = len(known[node][0]) > _INLINE_WIDTH and node not in places
                    if uses[node] > 1 or wide:
                        name = f"v{len(body)}"
                        body.append(
                            f"const {'mask' if node.op in CONDITIONS else 'real'} {name} = {known[node][0]};"
                        )
                        known[node] = name, _ATOM
                text = text_of(node)[0]
                if node in carried:
                    stored = (
                        f"pick({text}, {self.literal(1)}, {self.literal(0)})"
                        if node.op in CONDITIONS
                        else text
                    )
                    body.append(f"carry[{carried[node]}] = {stored};")
                body += [f"{place} = {text};" for place in places.get(node, ())]
            return head + body

        return [segment(number) for number in range(count)], len(carried)


def describe(roots: Sequence[Node], name: Callable[[Node], str], width: int = 200) -> list[str]:
    """The formulas in a notation for comments, shortened where they are long."""
    printer = Printer("float64")
    texts: dict[Node, Text] = {}
    for node in ordered(roots):
        args = [texts[arg] for arg in node.args]
        if node.op == "input":
            text = name(node), _ATOM
        elif node.op == "const":
            text = f"{node.detail:.12g}", _UNARY if node.detail < 0 else _ATOM
        elif node.op == "element":
            text = f"{name(node)}[{args[0][0]}]", _ATOM
        elif node.op in ("count", "row", "strip"):
            text = args[0] if node.op == "count" else ("...", _ATOM)
        elif node.op == "loop":
            text = f"(a sum of {node.detail.length} terms)", _ATOM
        elif node.op == "call":
            text = f"{node.detail.function.name}({', '.join(text for text, _ in args)})", _ATOM
        elif node.op == "past":
            text = f"{name(node.graph.input('y', node.args[1].detail[1]))}({args[0][0]})", _ATOM
        elif node.op == "power":
            text = (
                f"{args[0][0] if args[0][1] == _ATOM else f'({args[0][0]})'}^{float(node.detail):g}",
                _UNARY,
            )
        else:
            text = ("table", _ATOM) if node.op == "entry" else printer.expression(node, args)
        texts[node] = text if len(text[0]) <= width else ("(...)", _ATOM)
    return [texts[root][0] for root in roots]
