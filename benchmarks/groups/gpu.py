"""Counts from the machine code for NVIDIA's sm_90 and AMD's gfx90a. The goals are set for sm_90."""

from benchmarks import machine_code
from benchmarks.results import Absent, Reading, Row
from tests import problems
from tests.kernels import code_of

# Options, the goal for one step, and a fixed step's own arithmetic, which shows how often a loop is unrolled.
LORENZ_KERNELS = {
    "fixed Tsit5": ({"method": "tsit5", "dt": 1e-3}, 110, 99),
    "RK4": ({"method": "rk4", "dt": 1e-3}, 55, 49),
    "adaptive Tsit5": ({"method": "tsit5"}, 240, None),
}
ARITHMETIC = r"\bF(FMA|ADD|MUL)\b|v_(pk_)?(fma|fmac|add|sub|mul)_f32"
SPILL_MOVES = r"\b(LDL|STL)\b|; .*(Spill|Reload)"
ARCHITECTURES = {
    "sm_90": ("cuda", machine_code.for_sm_90),
    "gfx90a": ("hip", machine_code.for_gfx90a),
}


def _compiled(architecture: str, problem: str, **options) -> machine_code.Kernel:
    target, compile_source = ARCHITECTURES[architecture]
    model = problems.model(problem)
    return compile_source(code_of(model, options).source(target))


def _rows(architecture: str):
    def row(work: str, label: str, value: float, goal: int | None) -> Row:
        goal = goal if architecture == "sm_90" else None
        return Row(f"{architecture}, {work}", Reading(label, value, ""), at_most=goal)

    for title, (options, goal, arithmetic) in LORENZ_KERNELS.items():
        work, kernel = (
            f"Lorenz, {title}, float32",
            _compiled(architecture, "lorenz", dtype="float32", **options),
        )
        steps = max(1, round(machine_code.count(ARITHMETIC, kernel.loop) / arithmetic)) if arithmetic else 1
        yield row(work, "instructions for a step", kernel.usual_instructions / steps, goal)
        if kernel.usual_instructions < len(kernel.loop):
            yield row(work, "with the tests for stiffness and failure", len(kernel.loop) / steps, None)
        yield row(work, "registers", kernel.registers, 48)
        yield row(work, "spills", kernel.spills, 0)
        yield row(work, "bytes of local memory", kernel.local_bytes, 0)
        yield row(work, "float64 instructions", kernel.float64_instructions, 0)
    for problem, method in (("rober", "Rodas5P"), ("hires", "Rodas4"), ("hires", "Rodas5P")):
        work, kernel = (
            f"{problem.upper()}, {method}, float64",
            _compiled(architecture, problem, method=method.lower()),
        )
        yield row(work, "registers", kernel.registers, None)
        yield row(work, "spills", kernel.spills, 0)
        if kernel.spills:
            moves = machine_code.count(SPILL_MOVES, kernel.loop)
            yield row(work, "loads and stores of them in the loop", moves, None)


def gpu():
    for architecture in ARCHITECTURES:
        try:
            yield from _rows(architecture)
        except Absent as error:
            yield Row(architecture, Reading(f"{error} absent", None))
