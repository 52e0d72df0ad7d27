"""kerngen_add_model: C, C++ and Fortran programs built through CMake, without a warning."""

import json
import math
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp

from tests.support import ROOT, require
from tests.vendored import POCL, call, require_opencl

WARNINGS = "-Wall -Wextra -pedantic -Werror"
GCC, CLANG = ("gcc", "g++"), ("clang-16", "clang++-16")
MODEL = """
import kerngen as kg
from rates import RATE
model = kg.Model({"x": "-rate * x"}, initial={"x": 1}, params={"rate": RATE}, name="decay")
other = kg.Model({"x": "sin(t)"}, initial={"x": 0}, name="wave")
"""
# Each prints x(1), and then the status of a trajectory that starts from NaN, which fast math would miss.
C_HOST = """
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include "decay.h"
int main(void) {
    double y[2] = {1, 0};
    int status[2] = {0, 0};
    decay_cells cells;
    memset(&cells, 0, sizeof cells);
    y[1] = atof("nan");
    cells.count = 2, cells.y = y, cells.status = status;
    if (decay_advance(&cells, 0, 1, NULL) != DECAY_OK) return 1;
    printf("%.17g %s\\n", y[0], decay_status_name(status[1]));
    return 0;
}
"""
FORTRAN_HOST = """
program main
    use, intrinsic :: iso_c_binding
    use decay
    implicit none
    real(decay_real), target :: y(2)
    integer(c_int), target :: status(2) = 0
    character(len=5) :: given = "1 nan"
    read (given, *) y
    if (decay_advance(decay_cells(count=2, y=c_loc(y), status=c_loc(status)), 0d0, 1d0) /= DECAY_OK) stop 1
    print *, y(1), decay_status_name(status(2))
end program
"""
DECAY = '"my models.py:model" DEPENDS rates.py'


class Project:
    """In folders with spaces, and with a kerngen that counts its runs."""

    def __init__(self, folder, languages, text):
        require("cmake")
        self.source, self.binary, self.log = folder / "a project", folder / "a build", folder / "runs"
        self.source.mkdir()
        files = {"my models.py": MODEL, "rates.py": "RATE = 2", "main.f90": FORTRAN_HOST}
        head = (
            f"cmake_minimum_required(VERSION 3.19)\nproject(p {languages})\nfind_package(kerngen REQUIRED)\n"
        )
        self.write(files | {"main.c": C_HOST, "main.cpp": C_HOST, "CMakeLists.txt": head + text})
        self.kerngen = folder / "kerngen"
        python, log, root = (shlex.quote(str(path)) for path in (sys.executable, self.log, ROOT))
        self.kerngen.write_text(
            f'#!/bin/sh\necho >> {log}\nPYTHONPATH={root} exec {python} -m kerngen "$@"\n'
        )
        self.kerngen.chmod(0o755)
        self.log.touch()
        if "Fortran" in languages:
            require("gfortran")

    def write(self, files):
        for name, text in files.items():
            (self.source / name).write_text(text)

    @property
    def runs(self):
        return len(self.log.read_text())

    def configure(self, *more, compilers=GCC, generator="Unix Makefiles", flags=""):
        require("ninja" if generator == "Ninja" else "make")
        settings = [f"-Dkerngen_DIR={ROOT}/kerngen/cmake", f"-DKERNGEN={self.kerngen}"]
        settings += [f"-DCMAKE_{language}_FLAGS={WARNINGS} {flags}" for language in ("C", "CXX", "Fortran")]
        settings += ["-DCMAKE_EXPORT_COMPILE_COMMANDS=ON", "--no-warn-unused-cli", "-Werror=dev", *more]
        chosen = {"CC": require(compilers[0]), "CXX": require(compilers[1]), "FC": "gfortran"}
        call(self.source, "cmake", "-G", generator, "-S", ".", "-B", self.binary, *settings, **chosen)
        return self

    def build(self):
        return call(self.binary, "cmake", "--build", ".")

    def check(self, program, rate=2):
        value, status = call(self.binary, self.binary / program, OMP_NUM_THREADS="2").split()
        assert (float(value), status) == (pytest.approx(math.exp(-rate), rel=1e-5), "NOT_FINITE")

    def command(self, name):
        commands = json.loads((self.binary / "compile_commands.json").read_text())
        return next(item["command"].split() for item in commands if item["file"].endswith(name))

    def uses_openmp(self, target):
        (path,) = (self.binary / "CMakeFiles" / f"{target}.dir").rglob("decay.c*.o")
        symbols = call(self.binary, "nm", "--undefined-only", path)
        return "GOMP_parallel" in symbols or "__kmpc_fork_call" in symbols


@pytest.mark.parametrize("simd", ["", "SIMD"])
@pytest.mark.parametrize(("compilers", "generator"), [(GCC, "Unix Makefiles"), (CLANG, "Ninja")])
def test_c_cpp_and_fortran_hosts_are_right_under_fast_math(compilers, generator, simd, tmp_path):
    text = f"""
        add_library(solver STATIC)
        kerngen_add_model(solver {DECAY} {simd} FORTRAN)
        foreach(language c cpp f90)
          add_executable(from_${{language}} main.${{language}})
          target_link_libraries(from_${{language}} solver)
        endforeach()
        install(TARGETS solver EXPORT all)
        install(EXPORT all DESTINATION lib)"""
    project = Project(tmp_path, "C CXX Fortran", text)
    project.configure(compilers=compilers, generator=generator, flags="-Ofast -ffast-math").build()
    for language in ("c", "cpp", "f90"):
        project.check(f"from_{language}")
    own, users = project.command("decay.cpp" if simd else "decay.c"), project.command("main.c")
    assert [flag for flag in own if flag.startswith("-O")][-1] == "-O2"
    assert "-ffp-contract=off" in own and not {"-O2", "-fno-fast-math", "-march=native"} & set(users)
    assert ("-march=native" in own) == bool(simd and os.uname().machine == "x86_64")


@pytest.mark.parametrize("generator", ["Unix Makefiles", "Ninja"])
def test_kerngen_runs_only_when_the_model_or_its_options_change(generator, tmp_path):
    text = f"add_executable(main main.c)\nkerngen_add_model(main {DECAY} OPTIONS ${{MORE}})"
    project = Project(tmp_path, "C", text).configure(generator=generator)
    assert "decay.c" in project.build()
    project.check("main")

    def rebuilt():
        before = project.runs
        output = project.build()
        assert "Building" not in project.build()
        return project.runs - before, "decay.c" in output

    assert project.runs == 1 and rebuilt() == (0, False)
    project.write({"my models.py": MODEL})
    assert rebuilt() == (0, False)
    project.write({"my models.py": f"{MODEL}# A remark.\n"})
    assert rebuilt() == (1, False)
    project.write({"rates.py": "RATE = 3"})
    assert rebuilt() == (1, True)
    project.check("main", rate=3)
    project.configure("-DMORE=--param;rate=0.5", generator=generator).build()
    project.check("main", rate=0.5)
    next(project.binary.rglob("decay.h")).unlink()
    assert rebuilt() == (1, True)

    project.write({"my models.py": "import nothing_of_that_name"})
    for _ in range(2):
        with pytest.raises(AssertionError, match="No module named 'nothing_of_that_name'"):
            project.build()
    project.write({"my models.py": MODEL.replace('"decay"', '"renamed"')})
    with pytest.raises(AssertionError, match=r"decay\.h: No such file"):
        project.build()


def test_models_and_targets_combine_freely(tmp_path):
    text = f"""
        set(CMAKE_Fortran_MODULE_DIRECTORY modules)
        add_executable(both both.f90)
        target_link_libraries(both PRIVATE m)
        kerngen_add_model(both {DECAY} FORTRAN)
        kerngen_add_model(both "my models.py:other" FORTRAN)
        add_library(slower SHARED)
        add_subdirectory(inner)
        add_executable(main main.f90)
        target_link_libraries(main slower)"""
    project = Project(tmp_path, "C Fortran", text)
    (project.source / "inner").mkdir()
    uses = FORTRAN_HOST.replace("use decay", "use decay\nuse wave").replace("stop 1", "stop 1 + WAVE_OK")
    inner = 'kerngen_add_model(slower "../my models.py:model" FORTRAN OPTIONS --param rate=1)'
    both = uses.replace("print", 'if (wave_message(WAVE_OK) == "done") print')
    project.write({"both.f90": both, "inner/CMakeLists.txt": inner})
    project.configure(generator="Ninja").build()
    project.check("both")
    project.check("main", rate=1)


@pytest.mark.parametrize("simd", ["", "SIMD ARCH none"])
def test_openmp_is_used_when_the_target_has_it_or_asks(simd, tmp_path):
    text = f"""
        find_package(OpenMP REQUIRED)
        add_library(settings INTERFACE)
        target_link_libraries(settings INTERFACE OpenMP::OpenMP_Fortran)
        add_executable(has threads.f90)
        target_compile_options(has PRIVATE -ffpe-trap=invalid,zero,overflow)
        kerngen_add_model(has {DECAY} {simd} FORTRAN)
        target_link_libraries(has settings)
        add_executable(asks main.c)
        kerngen_add_model(asks {DECAY} {simd} OPENMP)
        add_executable(alone main.c)
        kerngen_add_model(alone {DECAY} {simd})"""
    project = Project(tmp_path, "C CXX Fortran", text)
    # Its threads start with traps on, and have cells enough to share.
    threads = FORTRAN_HOST.replace("(2)\n", "(99999) = 1\n").replace("status(2) = 0", "status(99999) = 0")
    start = "y(:2)\n!$omp parallel\n!$omp barrier\n!$omp end parallel"
    project.write({"threads.f90": threads.replace("count=2", "count=99999").replace("*) y", f"*) {start}")})
    project.configure().build()
    for name in ("has", "asks", "alone"):
        project.check(name)
        assert project.uses_openmp(name) == (name != "alone")
        assert "g++" not in (project.binary / f"CMakeFiles/{name}.dir/link.txt").read_text().split()[0]
    assert "-ffpe-trap=invalid,zero,overflow" in project.command("threads.f90")
    assert "-march=native" not in project.command("decay.cpp" if simd else "decay.c")


def test_opencl_runs(tmp_path):
    require_opencl()
    project = Project(
        tmp_path,
        "C Fortran",
        f"add_executable(main main.f90)\nkerngen_add_model(main {DECAY} TARGET opencl FORTRAN)",
    )
    program = """
        use, intrinsic :: iso_c_binding
        use decay
        type(decay_device) :: device
        real(decay_real), target :: y
        if (decay_open(device) /= DECAY_OK) stop 1
        if (decay_solve(device, decay_batch(count=1, t1=1, y=c_loc(y))) == DECAY_OK) print *, y
        call decay_close(device)
        end"""
    project.write({"main.f90": program})
    project.configure().build()
    found = call(project.binary, project.binary / "main", OCL_ICD_VENDORS=str(POCL))
    assert float(found) == pytest.approx(math.exp(-2), rel=1e-5)


@pytest.mark.parametrize(("target", "compiler"), [("cuda", "nvcc"), ("hip", "hipcc")])
def test_gpu_programs_link(target, compiler, tmp_path, monkeypatch):
    text = f"add_executable(main main.c)\nkerngen_add_model(main {DECAY} TARGET {target})"
    project = Project(tmp_path, "C CUDA" if target == "cuda" else "C CXX", text)
    project.write({"main.c": C_HOST.replace("1, NULL", "1, NULL, NULL")})
    if target == "cuda":
        project.configure(f"-DCMAKE_CUDA_COMPILER={require(compiler)}", "-DCMAKE_CUDA_ARCHITECTURES=80")
    else:
        monkeypatch.setenv("HIP_PLATFORM", "amd")
        project.configure("-DCMAKE_CXX_FLAGS=--offload-arch=gfx90a", compilers=("gcc", compiler))
    project.build()
    assert "decay_advance" in call(project.binary, "nm", "--defined-only", "main")
    assert {"cuda": "--fmad=false", "hip": "-ffp-contract=off"}[target] in project.command((".cu", ".hip"))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("main m.py SIMD", "needs the language CXX"),
        ("main m.py FORTRAN", "needs the language Fortran"),
        ("main m.py TARGET cuda", "needs the language CUDA"),
        ("main m.py TARGET ipu", "not 'ipu'"),
        ("main m.py TARGET opencl SIMD", "for TARGET cpu"),
        ("main m.py --method rodas4", "go after OPTIONS"),
        ("main m.py OPTIONS --simd", "Write SIMD"),
        ("main m.py OPTIONS -o elsewhere", "-o cannot be among"),
        ("main m.py", "There is no file"),
        ("mine m.py", "There is no target mine"),
        (f"main {DECAY} OPTIONS --method rodas", "Did you mean"),
        (f"main {DECAY})\nkerngen_add_model(main {DECAY}", "already has a model called decay"),
    ],
)
def test_mistakes_are_named(arguments, words, tmp_path):
    project = Project(tmp_path, "C", f"add_executable(main main.c)\nkerngen_add_model({arguments})")
    with pytest.raises(AssertionError, match=words.replace(" ", r"\s+")):
        project.configure()


def test_the_reaction_diffusion_programs(tmp_path):
    require("gfortran")
    kerngen = require(str(Path(sys.executable).with_name("kerngen")), "the kerngen command")
    folder = subprocess.check_output([kerngen, "--cmake-dir"], text=True).strip()
    settings = [f"-DCMAKE_{language}_FLAGS={WARNINGS}" for language in ("C", "CXX", "Fortran")]
    settings += [f"-Dkerngen_DIR={folder}", f"-DKERNGEN={kerngen}"]
    call(tmp_path, "cmake", ROOT / "examples" / "vendored", *settings)
    call(tmp_path, "cmake", "--build", ".")

    def unsplit(_, flat):
        a, b, c = u = flat.reshape(3, 32)
        spread = 0.01 * 32**2 * np.diff(np.pad(u, ((0, 0), (1, 1)), "edge"), 2)
        forward, pairing = 0.04 * a - 1e4 * b * c, 3e7 * b**2
        return (spread + np.array([-forward, forward - pairing, pairing])).ravel()

    start = np.r_[np.ones(16), np.zeros(80)]
    expected = solve_ivp(unsplit, (0, 10), start, "LSODA", rtol=1e-8, atol=1e-13).y[:, -1]
    for program in ("reaction_diffusion", "reaction_diffusion_fortran"):
        found = np.loadtxt(call(tmp_path, tmp_path / program).splitlines()[1:], delimiter=",").T
        # What is left is the error of the splitting and of the diffusion's Euler steps.
        assert_allclose(found.ravel(), expected, rtol=5e-3)
        assert found.sum() == pytest.approx(16, rel=1e-10)


def test_the_manuals_recipe_works_as_it_is_copied(tmp_path):
    page = (ROOT / "docs" / "vendoring.md").read_text(encoding="utf-8")
    *files, commands, output = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)[:5]
    for name, text in zip(re.findall(r"^`(\S+)`:$", page, re.MULTILINE), files, strict=True):
        (tmp_path / name).write_text(text)
    require("cmake")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    assert call(tmp_path, "sh", "-ec", commands, PATH=path).endswith(output)
