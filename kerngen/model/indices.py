import numpy as np
import sympy as sp


def index_values(e, values):
    if e.is_Integer:
        return np.int64(int(e))
    if e in values:
        return np.asarray(values[e])
    a = [index_values(x, values) for x in e.args]
    import functools
    import operator

    if e.is_Add:
        return sum(a)
    if e.is_Mul:
        return functools.reduce(operator.mul, a)
    if isinstance(e, sp.Mod):
        return a[0] % a[1]
    raise NotImplementedError(e)
