"""From the options `loss` and `data` to the `Loss` of a Spec."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import sympy as sp

from kerngen.errors import InputError
from kerngen.kernel.spec import Loss
from kerngen.model.complexes.pairs import ZERO
from kerngen.model.complexes.splitter import Splitter
from kerngen.model.expressions import Loop, as_expression, parts_of, terms_of, walk
from kerngen.model.functions import delay
from kerngen.model.inventory import Inventory, inventory
from kerngen.model.lifetime import ModelCache
from kerngen.model.model import Model
from kerngen.model.previous import Text, previous
from kerngen.model.ranges import split_name
from kerngen.model.scope import symbols_by_name
from kerngen.model.size import check_size
from kerngen.wording import listing

# As `loss`: the outputs that `data` names, each times its datum. That is a framework's cotangent.
WEIGHTED = "\0weighted"


@dataclass(frozen=True)
class Curved:
    """As `loss`: these formulas, with their Gauss-Newton matrix. Only `fitting` reads that."""

    formulas: Any


def read_loss(model: Model, given: Any, data: Sequence[str]) -> Loss | None:
    if given is None:
        if data:
            raise InputError(f"data gives {listing(data)}, but there is no loss to read that. Pass loss=.")
        return None
    if isinstance(given, Curved):
        loss = read_loss(model, given.formulas, data)
        return loss and replace(loss, curved=True)
    if given is WEIGHTED:
        return Loss(tuple(data), weighted=True)
    formulas = [given] if isinstance(given, str | sp.Basic | int | float) else given
    if (
        not isinstance(formulas, Iterable)
        or isinstance(formulas, Mapping | set)
        or not len(formulas := list(formulas))
    ):
        raise InputError(f"loss must be a formula or a list of formulas, not {given!r:.60}.")
    formulas = [each if isinstance(each, str) else as_expression(each, "The loss") for each in formulas]
    return _read_formulas(model, tuple(formulas), tuple(data))


@ModelCache
def _read_formulas(model: Model, formulas: Sequence[Any], data: Sequence[str]) -> Loss:
    """Kept, since each step of a fit gives the same ones, and reading them can take longer than the solve."""
    check_size(formulas)
    for name in data:
        _require_new(model, name)
    return _Reader(model, data, formulas).loss


def _require_new(model: Model, name: str) -> None:
    for each in filter(None, (inventory(model).written, model)):
        declared = inventory(each)
        kinds = {
            "a state": (*declared.states, *declared.state_arrays),
            "a parameter": (*declared.params, *declared.arrays),
            "an observable": (*each.observables, *declared.observable_arrays),
            "the time": (each.time.name,),
        }
        for kind, names in kinds.items():
            if name in names or (kind != "the time" and name.partition("[")[0] in names):
                raise InputError(
                    f"data names {name!r}, which is also {kind} of the model. Give the datum a name of its own, "
                    f"such as 'measured_{name}'."
                )


def _symbol_of(name: str, brought: Mapping[str, sp.Basic]) -> sp.Basic:
    """A datum's, as the formulas have it if they do."""
    if not isinstance(brought.get(name), Text | None):
        return brought[name]
    base, index = split_name(name)
    return brought.get(base, sp.IndexedBase(base))[index] if index else sp.Symbol(name)


class _Reader:
    """Reads text, gives each `previous` a symbol, and takes a complex model's formulas apart."""

    def __init__(self, model: Model, data: Sequence[str], formulas: Sequence[Any]) -> None:
        written, brought = inventory(model).written, symbols_by_name(formulas)
        self._splitter = None if written is None else Splitter(written.complex)
        self._data = {name: _symbol_of(name, brought) for name in data}
        self._declared: Inventory = inventory(written or model).with_symbols(self._data)
        self._remembered: dict[sp.Basic, sp.Symbol] = {}
        terms = [self._read(self._parsed(formula)) for formula in formulas]
        if self._splitter:
            terms = [self._splitter.real(self._resolved(term), "The loss") for term in terms]
        self._refuse_delayed([*terms, *self._remembered])
        remembered = tuple((symbol, formula) for formula, symbol in self._remembered.items())
        self.loss = Loss(tuple(data), tuple(self._data.values()), tuple(terms), remembered)

    def _refuse_delayed(self, formulas: Sequence[sp.Basic]) -> None:
        """What belongs to a saved time has no value between those."""
        own = {*self._data, *(symbol.name for symbol in self._remembered.values())}
        for node, _ in walk(formulas, {}, parts_of):
            if isinstance(node, delay) and not own.isdisjoint(symbols_by_name(node.args[:1])):
                raise InputError(
                    "The loss has a delay of data or of previous, which exist only at the saved times. "
                    "Move them out of the delay."
                )

    def _parsed(self, formula: Any) -> sp.Basic:
        return self._declared.parsed(formula, functions=[previous])

    def _resolved(self, formula: sp.Basic) -> sp.Basic:
        known = {symbol.name: symbol for symbol in self._remembered.values()}
        return self._declared.with_symbols(known).formula(formula, "The loss", False)[0]

    def _read(self, formula: sp.Basic) -> sp.Basic:
        def is_own(node: sp.Basic) -> bool:
            # Each term of such a Sum has a value of its own to remember.
            return isinstance(node, Text | previous) or (isinstance(node, Loop) and node.has(previous))

        nodes = walk([formula], {}, lambda node: () if is_own(node) else parts_of(node))
        meanings = {node: self._meaning(node) for node, _ in nodes if is_own(node)}
        return formula.xreplace(meanings) if meanings else formula

    def _meaning(self, node: sp.Basic) -> sp.Basic:
        if isinstance(node, Text):
            return self._read(self._parsed(node.name))
        if isinstance(node, Loop):
            return (sp.Add if isinstance(node, sp.Sum) else sp.Mul)(*map(self._read, terms_of(node)))
        inner = self._read(node.args[0])
        re, im = self._splitter.split(self._resolved(inner), "The loss") if self._splitter else (inner, ZERO)
        return self._symbol(re) if im is ZERO else self._symbol(re) + sp.I * self._symbol(im)

    def _symbol(self, formula: sp.Basic) -> sp.Symbol:
        return self._remembered.setdefault(formula, sp.Symbol(f"previous #{len(self._remembered)}"))
