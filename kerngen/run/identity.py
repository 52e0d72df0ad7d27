"""What a stored run is known by: digests of all that decides its numbers, alike in every process.

A model counts by its expressions, so neither the emitted text nor the way it was written down plays a part.
"""

import dataclasses
import hashlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import sympy as sp

from kerngen.inputs.arrays import Array, Input, flat_range
from kerngen.inputs.batch import Batch
from kerngen.kernel.families.catalogue import fires_reactions
from kerngen.kernel.spec import Spec
from kerngen.model.arguments import formulas_in
from kerngen.model.arrays import Item, Numbers, Place
from kerngen.model.event import QUEUE_ARGUMENTS, Event, queue_arguments
from kerngen.model.expressions import Loop, is_variable, name_of, operands, parts_of, unexpanded, walk, within
from kerngen.model.inventory import inventory
from kerngen.model.model import Model
from kerngen.model.survey import Survey
from kerngen.model.table import Lookup, Table
from kerngen.run.task import Task

_HASHED_AT_ONCE = 2**20
_MOST_WRITTEN_TERMS = 300_000
# SymPy's order of their operands may follow the hash seed.
_COMMUTATIVE = (sp.Add, sp.Mul, sp.Min, sp.Max, sp.And, sp.Or, sp.Xor, sp.Equivalent)


def identity(task: Task, batch: Batch) -> dict[str, str]:
    """A digest of each part of the run, under the name that a refusal gives it."""
    model, spec, times, seed = task.model, task.spec, batch.times, batch.seed
    parts: dict[str, Any] = {f"the model's {name}": part for name, part in _model_parts(model, spec).items()}
    parts |= {
        "method": spec.method,
        "dtype": spec.dtype,
        "save": spec.save,
        "summaries": _summaries(model, spec),
        "sensitivities": spec.sensitivities,
        "the steps or tolerances": (spec.fixed, dataclasses.astuple(task.controls)),
        "t_span[0]": times.t0,
        "t_span[1]": times.t1,
        "saveat": times.saveat,
        "samples": batch.samples,
        "reduce": task.moments,
        # In halves, since float64 cannot hold every seed.
        "seed": np.stack(np.divmod(seed.values.astype(np.uint64), np.uint64(2**32)))
        if isinstance(seed, Input)
        else seed,
    }
    parts |= {f"the parameter {name!r}": source for name, source in batch.params.items()}
    parts |= {f"the initial value of {name!r}": source for name, source in batch.initial.items()}
    if any(source.sampled for source in batch.initial.values()):
        parts["where each sample starts"] = True
    parts |= {f"the table {name!r}": np.asarray(given, np.float64) for name, given in batch.tables.items()}
    # They decide no number, but the store would go on showing the old ones.
    parts |= {f"the label {source.name!r}": repr(source.values.tolist()) for source in batch.labels}
    declared = inventory(model)
    if loss := spec.loss:
        scope = declared.with_symbols({name_of(s): s for s in (*loss.symbols, *dict(loss.remembered))})
        formulas = (*loss.terms, *dict(loss.remembered).values())
        parts["loss"] = len(loss.terms), [scope.formula(each, "The loss", False)[0] for each in formulas]
        parts |= {f"the datum {name!r}": source for name, source in batch.data.items()}
    if spec.reverse:
        parts["differentiation"] = True
    if spec.resting or spec.cycle:
        parts["the kind of steady state"] = spec.cycle and (spec.cycle.period, spec.cycle.accumulators)
    if declared.matrices:
        parts["the matrices' shapes or patterns"] = [
            (n, m.shape, m.pattern) for n, m in _by_name(declared.matrices)
        ]
    digests = _Digests(operands if _counts_by_terms(model, spec) else _operands)
    return {name: digests.of(part) for name, part in parts.items()}


def _counts_by_terms(model: Model, spec: Spec) -> bool:
    """Stores know a model of few and plain Sums by their terms. Writing out any other's would take too long."""
    if inventory(model).axes or inventory(model).matrices or spec.axes:
        return False
    formulas, survey = formulas_in(vars(model)), Survey()
    formulas += [summary[2] for summary in _summaries(model, spec)]
    if any(isinstance(node, Item | sp.Product) for node, _ in walk(formulas, {}, within)):
        return False
    for node, _ in walk(formulas, {}, unexpanded):
        if isinstance(node, Loop):
            survey.leaves(node, "A formula")
    return survey.terms <= _MOST_WRITTEN_TERMS


def _operands(node: sp.Basic) -> tuple[sp.Basic, ...]:
    """With a Sum's body and limits, and whatever SymPy is yet to work out in that body."""
    if is_variable(node) or isinstance(node, sp.Idx):
        return ()
    return unexpanded(node) if isinstance(node, sp.Indexed | sp.Piecewise | Lookup) else parts_of(node)


def _model_parts(model: Model, spec: Spec) -> dict[str, Any]:
    """Every public attribute but the name, so that a new one counts without being listed here."""
    declared = inventory(model)
    public = {name: part for name, part in vars(model).items() if name[0] != "_" and name != "name"}
    # The equations say all that the reactions do, except to a jump process.
    public.pop("reactions", None)
    if fires_reactions(spec.method):
        public["reactions"] = [(c.factor, c.order, c.changes) for c in declared.channels]
    kept = model.observables if any(event.log for event in model.events) else spec.save
    return public | {
        # A default counts as the batch's value of that parameter.
        "params": list(model.params),
        "observables": _by_name({n: formula for n, formula in model.observables.items() if n in kept}),
        "initial": (_by_name(declared.initial_given(spec.given)), _by_name(declared.aliases)),
    }


def _summaries(model: Model, spec: Spec) -> list[Any]:
    """With text and the names of observables written out."""

    def formula(given: Any, name: str, constant: bool) -> Any:
        return given if given is None else inventory(model).formula(given, name, constant)[0]

    return [
        (name, summary.kind, formula(summary.expression, name, False), formula(summary.after, name, True))
        for name, summary in spec.summaries
    ]


def _by_name(mapping: Mapping[Any, Any]) -> list[tuple[str, Any]]:
    """For a mapping whose order means nothing."""
    return sorted(((name_of(key), value) for key, value in mapping.items()), key=lambda pair: pair[0])


class _Digests:
    """Expressions can be deep and can share much, so each node is visited once, and without recursion."""

    def __init__(self, operands: Callable[[sp.Basic], tuple[sp.Basic, ...]] = operands) -> None:
        self._operands = operands
        self._seen: dict[int, Any] = {}
        self._nodes: dict[int, str] = {}
        self._tables: dict[Table, str] = {}

    def of(self, value: Any) -> str:
        match value:
            case None | bool() | np.bool_() | int() | float() | str():
                return _digest(value.item() if isinstance(value, np.generic) else value)
            case Input():
                return self.of(value.values)
            case np.ndarray():
                return _array_digest(value)
            case list() | tuple():
                return _digest([self.of(item) for item in value])
            case Mapping():
                return self.of(list(value.items()))
            case Event():
                # Stores of the first release know no queue.
                plain = {name: part for name, part in vars(value).items() if name not in QUEUE_ARGUMENTS}
                return self.of(_by_name(plain | queue_arguments(value) | {"set": _by_name(value.set or {})}))
            case sp.MatrixBase():
                return self.of(value.tolist())
            case sp.Basic():
                for node, parts in walk([value], self._seen, self._operands):
                    below = [self._nodes[id(part)] for part in parts]
                    below = sorted(below) if isinstance(node, _COMMUTATIVE) else below
                    self._nodes[id(node)] = _digest((self._operation(node), below))
                return self._nodes[id(value)]
        raise TypeError(f"There is no digest of a {type(value).__name__}.")

    def _operation(self, node: sp.Basic) -> tuple[str, ...]:
        """What a node is, apart from its operands."""
        if is_variable(node) or isinstance(node, sp.Idx | sp.IndexedBase):
            return "variable", name_of(node)
        if isinstance(node, sp.Indexed):
            return "element", node.base.name
        if isinstance(node, sp.Rational):
            return "rational", hex(node.p), hex(node.q)
        if isinstance(node, sp.Float):
            return "float", *map(hex, node._mpf_)
        if isinstance(node, Place):
            return "place", str(node.args[0])
        if isinstance(node, Numbers):
            return "numbers", node.digest
        if isinstance(node, Lookup):
            table = node.table
            if table not in self._tables:
                self._tables[table] = self.of(
                    (table.name, table.method, table.outside, table.axes, table.values)
                )
            return "table", self._tables[table]
        return (type(node).__name__,)


def _digest(plain: Any) -> str:
    return hashlib.sha256(repr(plain).encode()).hexdigest()


def _array_digest(values: Array) -> str:
    """In pieces, since a broadcast view may be larger than memory."""
    digest = hashlib.sha256(repr(values.shape).encode())
    for start in range(0, values.size, _HASHED_AT_ONCE):
        part = flat_range(values[..., None], values.shape, start, min(values.size, start + _HASHED_AT_ONCE))
        digest.update(np.ascontiguousarray(part, "<f8").tobytes())
    return digest.hexdigest()
