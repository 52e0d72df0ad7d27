"""The groups of benchmarks. Each runs in a process of its own, and yields rows and diagrams."""

from typing import NamedTuple


class Group(NamedTuple):
    """The function with the group's name, in `module`, runs pinned to `cores` cores."""

    title: str
    module: str
    cores: int = 1


GROUPS = {
    "lorenz": Group("The standard Lorenz ensemble", "standard"),
    "sizes": Group("Time against ensemble size", "standard"),
    "lorenz_matched": Group("Lorenz at matched error", "matched"),
    "pleiades": Group("Pleiades at matched error", "matched"),
    "hodgkin_huxley": Group("Hodgkin-Huxley at matched error", "matched"),
    "rober": Group("ROBER at matched error", "matched"),
    "hires": Group("HIRES at matched error", "matched"),
    "pollu": Group("POLLU at matched error", "matched"),
    "published": Group("Published networks at matched error", "large"),
    "cellml": Group("A CellML cell at matched error", "cardiac"),
    "delays": Group("A delay equation at matched error", "delays"),
    "steady": Group("A dose-response curve at matched error", "settling"),
    "large": Group("Large models", "large"),
    "sde": Group("Stochastic equations", "features"),
    "reactions": Group("Reactions as jump processes", "firings"),
    "events": Group("Events", "features"),
    "dosing": Group("Dosing records", "trials"),
    "gradients": Group("Gradients", "features"),
    "reverse": Group("Reverse mode", "adjoints"),
    "petab": Group("PEtab problems, fitted from the same starts", "estimation"),
    "fits": Group("A fit for each member", "fits"),
    "elementwise": Group("Fused functions", "features"),
    "forms": Group("Functions, arrays and complex numbers", "forms"),
    "vendored": Group("Vendored code, built through CMake", "hosts"),
    "splitting": Group("Chemistry in a million cells, at matched error", "hosts"),
    "lanes": Group("Uneven ensembles", "parallel"),
    "opencl": Group("OpenCL on the CPU", "parallel"),
    "cores": Group("Two cores", "parallel", 2),
    "dask": Group("Dask", "parallel", 2),
    "latency": Group("Latency", "startup", 2),
    "calls": Group("Small calls", "calls"),
    "compilation": Group("From model to first result", "startup", 2),
    "tables": Group("Parameter tables", "startup", 2),
    "memory": Group("Memory", "scale", 2),
    "scaling": Group("A hundred million trajectories", "scale", 2),
    "billion": Group("A billion paths", "scale", 2),
    "models": Group("Many models in one process", "lifetimes"),
    "growth": Group("Ten times the input", "growth"),
    "traps": Group("Random models with known answers", "traps"),
    "watching": Group("The cost of watching for pulses and poles", "watching"),
    "gpu": Group("GPU machine code (compiled, not run)", "gpu", 2),
    "gpu_host": Group("The host's share of a GPU call (over a double of the driver)", "gpu_host"),
    "gpu_warps": Group("Busy threads of a warp (counted on a double)", "gpu_host"),
}
