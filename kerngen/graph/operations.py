from kerngen.graph.nodes import *
_OPERATION_COSTS = dict.fromkeys(
    [*CONDITIONS, "add", "sub", "mul", "div", "neg", "fma", "abs", "sqrt", "select", "plus_zero"], 1
)
_OPERATION_COSTS |= dict.fromkeys(["floor", "entry", "element"], 4)


def cost(roots):
    return sum(_OPERATION_COSTS.get(node.op, 20) for node in ordered(roots) if node.args)
