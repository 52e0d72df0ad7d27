"""The known answers. Every public function of these modules is a case, named in the report as it is here.

A case takes a Trial and yields comparisons. Compiling takes most of the time, so cases share a model and its
options where they can, and differ in their parameters.
"""

import inspect

from kerngen.check.cases import delays, events, explicit, functions, implicit, noise, reactions, steady
from kerngen.check.trial import Case

CASES: list[Case] = [
    function
    for module in (explicit, implicit, events, delays, noise, reactions, steady, functions)
    for name, function in vars(module).items()
    if inspect.isfunction(function) and function.__module__ == module.__name__ and not name.startswith("_")
]
