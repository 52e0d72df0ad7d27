"""What ``kerngen run`` solves for: a span of time, a steady state or dosing records."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from kerngen.cli import values
from kerngen.cli.reporting import report
from kerngen.dosing.study import Study
from kerngen.dosing.table import Table
from kerngen.errors import InputError
from kerngen.inputs.complexes import real_form
from kerngen.inputs.options import Options
from kerngen.model.model import Model
from kerngen.results.solution import Solution
from kerngen.run.ensemble import solve_ensemble
from kerngen.run.steady import solve_steady

_FORMULAS = ("lag", "fraction", "rate", "duration")


@dataclass(frozen=True)
class Problem:
    """The flags of these names."""

    t_span: tuple[float, float] | None
    steady: bool
    period: str | None
    accumulators: Sequence[str]
    records: Path | None
    compartments: Sequence[str]
    lag: Sequence[str]
    fraction: Sequence[str]
    rate: Sequence[str]
    duration: Sequence[str]

    @property
    def is_a_span(self) -> bool:
        """Whether any times within it can be saved."""
        return self.t_span is not None or self.period is not None

    def check(self, out: Path | None) -> None:
        if self.period is not None and not self.steady:
            raise InputError("--period needs --steady.")
        for name in ("compartments", *_FORMULAS):
            if getattr(self, name) and self.records is None:
                raise InputError(f"--{name} needs --records PATH.")
        if not (count := (self.t_span is not None) + self.steady + (self.records is not None)):
            raise click.UsageError("Missing option '--t-span', '--steady' or '--records'.")
        if count > 1:
            raise InputError("Give only one of --t-span, --steady and --records.")
        if self.accumulators and self.t_span is not None:
            raise InputError("--accumulators needs --steady or --records.")
        if (
            self.records
            and out
            and os.path.exists(self.records)
            and out.exists()
            and out.samefile(self.records)
        ):
            raise InputError(f"-o would replace the records {self.records}. Write to another file.")

    def solve(
        self,
        model: Model,
        options: Options,
        labels: Mapping[str, Any],
        decimal: str | None,
        encoding: str | None,
    ) -> Solution:
        accumulators = values.names(self.accumulators)
        if self.steady:
            return solve_steady(real_form(model), self._period(), accumulators, options, labels, forced=True)
        if self.records is None:
            return solve_ensemble(real_form(model), self.t_span, options, labels)
        table = Table(self.records, decimal, encoding)
        for notice in table.notices:
            report("Note", notice)
        formulas = {name: values.formulas(getattr(self, name), f"--{name}") for name in _FORMULAS}
        compartments = values.names(self.compartments) if self.compartments else None
        return Study(model, table, compartments, accumulators=accumulators, **formulas)._solve(options)

    def _period(self) -> float | str | None:
        with contextlib.suppress(ValueError, TypeError):
            return float(self.period)  # type: ignore[arg-type]
        return self.period
