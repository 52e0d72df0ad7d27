"""The description of a differential equation."""

import pickle
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, Self

import sympy as sp

from kerngen.model.arrays import Matrix
from kerngen.model.display import model_latex, model_outline
from kerngen.model.equations import first_order_arguments
from kerngen.model.event import Event
from kerngen.model.extension import extended_fields
from kerngen.model.kinetics import langevin_noise
from kerngen.model.reaction import Reaction
from kerngen.model.reader import Reader
from kerngen.model.real_form import real_fields
from kerngen.model.scope import Scope
from kerngen.model.symbols import Symbols
from kerngen.model.tracing.model_arguments import traced_arguments
from kerngen.model.verbatim import pickled


class Model:
    """A system of differential equations. Immutable and picklable.

    Args:
        rhs: ``{state: derivative}`` in state order, or a pair (states, derivatives). A state is a symbol,
            a function ``x(t)`` or an element ``u[3]``.
        initial: ``{state: number or expression of parameters}``. `solve` must give those left out.
        params: ``{symbol: default}``; `solve` must give those whose default is None. An ``IndexedBase``
            takes arrays of any length.
        time: The time symbol. Default: the symbol named t.
        observables: ``{name: expression}``, saved like states.
        algebraic: ``{state: expression or Eq}``: index-1 constraints, 0 = expression.
        mass: A constant matrix M in M y' = rhs, possibly singular.
        noise: ``{state: g}`` for a Wiener process each, or ``{state: [g1, ..., gm]}`` for m shared ones.
        history: ``{state: expression of the time}``: what `delay` reads before the start. Default: the initial
            value. A state with a history and no initial value starts from its history.
        calculus: "ito" or "stratonovich".
        events: A list of `Event`.
        reactions: A list of `Reaction`. Their rate equations add to `rhs`, which may then be left out.
        complex: The states and parameters that are complex, besides those with a complex default.
        name: Names the emitted files and their symbols.

    Each argument can be read back as an attribute, in SymPy's terms.

    Attributes:
        states: The states, in the order of the solver.
    """

    name: str
    time: sp.Symbol
    states: tuple[sp.Basic, ...]
    rhs: Mapping[sp.Basic, sp.Basic]
    algebraic: Mapping[sp.Basic, sp.Basic]
    initial: Mapping[sp.Basic, sp.Basic]
    params: Mapping[sp.Basic, Any]
    observables: Mapping[str, sp.Basic]
    mass: sp.ImmutableMatrix | None
    noise: Mapping[sp.Basic, Any]
    calculus: str
    events: tuple[Event, ...]
    complex: tuple[str, ...] = ()
    reactions: tuple[Reaction, ...] = ()
    history: Mapping[sp.Basic, sp.Basic] = MappingProxyType({})
    _scope: Scope
    # With reactions: the states whose equations have other terms too, and those among them that may have lost the
    # reactions' own.
    _driven: frozenset[str] = frozenset()
    _replaced: frozenset[str] = frozenset()
    # Readers of files set these. inventory.py explains them.
    _aliases: Mapping[str, str] = MappingProxyType({})
    _scales: Mapping[str, float] = MappingProxyType({})
    # And these, where a model has ranges or matrices.
    _axes: Mapping[str, tuple[str, ...]] = MappingProxyType({})
    _matrices: Mapping[str, Matrix] = MappingProxyType({})
    # A complex model has a real form. That has the model as it was written, and the names that it splits.
    _real: "Model | None" = None
    _written: "Model | None" = None
    _wholes: frozenset[str] = frozenset()
    # The indexed parameters of a traced function, which has read them at these lengths.
    _lengths: Mapping[str, int] = MappingProxyType({})

    def __init__(
        self,
        rhs: Any = None,
        *,
        initial: Mapping[Any, Any] | None = None,
        params: Mapping[Any, Any] | None = None,
        time: Any = None,
        observables: Mapping[Any, Any] | None = None,
        algebraic: Mapping[Any, Any] | None = None,
        mass: Any = None,
        noise: Mapping[Any, Any] | None = None,
        calculus: str = "ito",
        events: Sequence[Event] | None = None,
        reactions: Sequence[Reaction] | None = None,
        complex: Any = None,
        history: Mapping[Any, Any] | None = None,
        name: str = "model",
    ) -> None:
        self._define(Reader(dict(locals())).fields())

    def _define(self, fields: dict[str, Any]) -> None:
        if "complex" in fields:
            written, real = object.__new__(Model), object.__new__(Model)
            written.__setstate__(fields | {"_real": None})
            real.__setstate__(real_fields(fields) | {"_written": written})
            fields["_real"] = real
        self.__setstate__(fields)

    @classmethod
    def from_equations(cls, equations: Any, **arguments: Any) -> "Model":
        """The Model of SymPy equations in ``x(t)``, of any order. A bare expression equals zero.

        Derivatives below the highest become the states "x_t", "x_tt", ... The other arguments are those of
        Model, and may use ``x(t).diff(t)`` in keys and expressions.
        """
        return cls(**first_order_arguments(equations, arguments))

    @classmethod
    def from_function(
        cls, f: Any, initial: Any, params: Any = None, tfirst: bool = True, **arguments: Any
    ) -> "Model":
        """The Model of SciPy's ``f(t, y, *values)``, or without `tfirst` of odeint's ``f(y, t, *values)``.

        `initial` is a dict, whose keys name the states, or an array, whose states are the array "y". `params` is
        ``{name: default}`` in the order of f's arguments. The other arguments are those of Model, and `events`
        may hold SciPy's event functions. f is traced here, and is not called again.
        """
        whole, fields = traced_arguments(f, initial, params, tfirst, arguments)
        model = cls(**whole)
        model._define(vars(model) | {key: {**getattr(model, key), **value} for key, value in fields.items()})
        return model

    def extend(self, **arguments: Any) -> Self:
        """A new Model with these arguments of Model added: mappings merge name by name, and lists append.

        Formulas may use the observables, and derivatives of states. `mass` is for all of `rhs`, or for the
        new equations alone.
        """
        model = object.__new__(type(self))
        model._define(vars(self) | extended_fields(vars(self), arguments))
        return model

    def langevin(self) -> Self:
        """The chemical Langevin equation of its reactions: a Model with a Wiener process for each."""
        return self.extend(noise=langevin_noise(vars(self)), calculus="ito")

    @property
    def symbols(self) -> Mapping[str, Any]:
        """The SymPy symbol of each name: the time, states, parameters, arrays and observables."""
        return Symbols(self._scope)

    def _initial_given(self, names: frozenset[str]) -> Mapping[sp.Basic, sp.Basic]:
        return self.initial

    def __getstate__(self) -> bytes:
        return pickled({key: dict(v) if isinstance(v, Mapping) else v for key, v in vars(self).items()})

    def __setstate__(self, state: dict[str, Any] | bytes) -> None:
        fields = pickle.loads(state) if isinstance(state, bytes) else state
        vars(self).update(
            {key: MappingProxyType(v) if isinstance(v, dict) else v for key, v in fields.items()}
        )

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("A Model is immutable: use extend(), or pass params= to solve().")

    def __delattr__(self, name: str) -> None:
        self.__setattr__(name, None)

    def __repr__(self) -> str:
        return f"<Model {self.name!r}: {model_outline(self)}>"

    def _repr_latex_(self) -> str:
        return model_latex(self)
