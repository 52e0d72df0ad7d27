"""Estimation problems in PEtab, the format of systems biology."""

from kerngen.petab.problem import Problem, load

__all__ = ["Problem", "load"]
