"""Compiling GPU sources without a GPU, and counting what is in the machine code."""

import itertools
import os
import re
import shutil
import subprocess
import sysconfig
import tempfile
from dataclasses import dataclass
from pathlib import Path

import kerngen as kg
from benchmarks.results import Absent
from kerngen.emit.source import Source
from kerngen.runtime.rtc import find_nvrtc


@dataclass(frozen=True)
class Syntax:
    """Regular expressions for one vendor's assembly."""

    instruction: str
    branch: str
    jump: str  # What never falls through.
    multiply_add: str
    float64: str


SASS = Syntax(
    instruction=r"\s+/\*[0-9a-f]{4,}\*/\s+(.*?)\s*;",
    branch=r"\bBRA\b.*`\((\S+)\)",
    jump=r"BRA `|EXIT",
    multiply_add=r"\b[FD]FMA\b",
    float64=r"\bD(FMA|ADD|MUL|SETP|MNMX)\b|\.F64\b|64H\b",
)
AMDGCN = Syntax(
    instruction=r"\t([a-z]+_\w+.*)",
    branch=r"s_c?branch\w*\s+(\S+)",
    jump=r"s_branch|s_endpgm",
    multiply_add=r"v_(pk_)?fma",
    float64=r"^\w+_f64",
)


@dataclass(frozen=True)
class Kernel:
    """What the compiler made of a kernel. `loop` is the body of its stepping loop.

    `usual_instructions` are those that a step runs when it skips all that it can.
    """

    registers: int
    spills: int
    local_bytes: int
    float64_instructions: int
    loop: list[str]
    usual_instructions: int


def stepping_loop(instructions: list[str], labels: dict[str, int], syntax: Syntax) -> range:
    """The shortest loop that holds at least a third as many multiply-adds as any loop does."""
    ends = {}
    for position, instruction in enumerate(instructions):
        branch = re.search(syntax.branch, instruction)
        if branch and labels[branch[1]] <= position:
            ends[labels[branch[1]]] = position + 1
    loops = [range(start, end) for start, end in ends.items()]
    weights = [count(syntax.multiply_add, instructions[loop.start : loop.stop]) for loop in loops]
    return min(
        (loop for loop, weight in zip(loops, weights, strict=True) if 3 * weight >= max(weights)), key=len
    )


def shortest_round(instructions: list[str], labels: dict[str, int], loop: range, syntax: Syntax) -> int:
    """The fewest instructions that lead from the loop's head back to it."""
    frontier, seen = [loop.start], {loop.start}
    for length in itertools.count(1):
        following = []
        for position in frontier:
            branch = re.search(syntax.branch, instructions[position])
            following += [labels[branch[1]]] if branch else []
            following += [] if re.match(syntax.jump, instructions[position]) else [position + 1]
        if loop.start in following:
            return length
        frontier = [position for position in set(following) - seen if position < len(instructions)]
        seen.update(frontier)
        if not frontier:
            raise RuntimeError("The stepping loop does not lead back to its head.")


def count(pattern: str, instructions: list[str]) -> int:
    return sum(bool(re.search(pattern, instruction)) for instruction in instructions)


def _kernel(assembly: str, syntax: Syntax, log: str, *resources: str) -> Kernel:
    """`resources` find registers, spills and local memory in the compiler's log."""
    instructions, labels = [], {}
    for line in assembly.splitlines():
        if label := re.match(r"(\S+):", line):
            labels[label[1]] = len(instructions)
        elif instruction := re.match(syntax.instruction, line):
            instructions.append(instruction[1])
    usage = [max(map(int, re.findall(pattern, log))) for pattern in resources]
    loop = stepping_loop(instructions, labels, syntax)
    usual = shortest_round(instructions, labels, loop, syntax)
    return Kernel(*usage, count(syntax.float64, instructions), instructions[loop.start : loop.stop], usual)


def for_sm_90(source: Source) -> Kernel:
    """Through NVRTC, with the options that the CUDA launcher uses."""
    wheel = Path(sysconfig.get_path("purelib"), "nvidia", "cu13", "bin")
    disassembler = shutil.which("nvdisasm", path=wheel) or shutil.which("nvdisasm")
    if not disassembler:
        raise Absent("nvdisasm")
    try:
        nvrtc = find_nvrtc(90)
    except kg.TargetError:
        raise Absent("NVRTC") from None
    cubin, log = nvrtc.compile_source(source, 90)
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        Path(file.name).write_bytes(cubin)
        assembly = subprocess.check_output([disassembler, "-c", file.name], text=True)
    return _kernel(
        assembly, SASS, log, r"Used (\d+) registers", r"(\d+) bytes spill stores", r"(\d+) bytes stack"
    )


def for_gfx90a(source: Source) -> Kernel:
    if not shutil.which("hipcc"):
        raise Absent("hipcc")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.hip").write_text(source.text)
        options = ["--offload-arch=gfx90a", "-O3", "-ffp-contract=off", "--cuda-device-only", "-S", "-w"]
        command = ["hipcc", *options, "kernel.hip", "-o", "kernel.s"]
        subprocess.run(command, check=True, cwd=folder, env=os.environ | {"HIP_PLATFORM": "amd"})
        assembly = Path(folder, "kernel.s").read_text()
    resources = (
        rf"\.{name}:\s+(\d+)" for name in ("vgpr_count", "vgpr_spill_count", "private_segment_fixed_size")
    )
    return _kernel(assembly, AMDGCN, assembly, *resources)
