"""The package works away from the checkout, from a wheel and from a git URL."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT, require


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs(source, tmp_path):
    pip = [sys.executable, "-m", "pip", "--quiet"]
    # The build back end and the dependencies are this environment's, so that no network is needed.
    offline = ["--no-deps", "--no-build-isolation", "--no-index"]
    if source == "wheel":
        subprocess.run([*pip, "wheel", *offline, "--wheel-dir", tmp_path, ROOT], check=True)
        (package,) = tmp_path.glob("*.whl")
    else:
        require(require("git") and (ROOT / ".git").exists(), "a git checkout")
        package = f"git+{ROOT.as_uri()}"
    subprocess.run([*pip, "install", *offline, "--target", tmp_path / "site", package], check=True)
    assert (tmp_path / "site/kerngen/py.typed").is_file()
    shutil.copy(ROOT / "examples" / "lorenz.py", tmp_path)
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}, "text": True}
    where = "from kerngen.emit.templates import environment; print(environment().loader.searchpath[0])"
    assert subprocess.check_output([sys.executable, "-c", where], **options).startswith(
        str(tmp_path.resolve())
    )
    command = [
        tmp_path / "site/bin/kerngen",
        "run",
        "lorenz.py",
        "--t-span",
        "0",
        "1",
        "--param",
        "rho=21",
        "-o",
        "-",
    ]
    header, row = (line.split(",") for line in subprocess.check_output(command, **options).splitlines())
    assert float(row[header.index("x")]) == pytest.approx(-6.450579147318907, rel=1e-5)
    if source == "wheel":
        # CMake finds the package by the PATH alone.
        lines = (
            "project(p C)",
            "find_package(kerngen REQUIRED)",
            "add_library(l)",
            "kerngen_add_model(l lorenz.py)",
        )
        (tmp_path / "CMakeLists.txt").write_text("\n".join(["cmake_minimum_required(VERSION 3.19)", *lines]))
        options["env"]["PATH"] = f"{tmp_path / 'site/bin'}{os.pathsep}{os.environ['PATH']}"
        subprocess.run([require("cmake"), "-B", "build"], check=True, **options)
        assert f"{tmp_path.resolve()}/site/kerngen/cmake" in (tmp_path / "build/CMakeCache.txt").read_text()
        assert list(tmp_path.glob("build/**/lorenz.h"))
        # These shadow the real ones, in the processes that the check starts too.
        for name in ("pytest", "scipy", "hypothesis", "pandas", "tests", "benchmarks"):
            (tmp_path / "site" / f"{name}.py").write_text("raise ImportError('not a core dependency')")
        assert "PASSED" in subprocess.check_output([command[0], "check", "--target", "cpu"], **options)
