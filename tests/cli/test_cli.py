"""The ``kerngen`` command, as a shell sees it."""

import csv
import importlib
import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import kerngen as kg
from kerngen.inputs.options import Options
from kerngen.runtime.targets import LAUNCHERS, probe
from tests.cli.commands import GROWTH, kerngen, printed
from tests.inputs.test_param_tables import VARIANTS

RUN = importlib.import_module("kerngen.cli.problem")


def test_doubts_are_shown_and_change_neither_the_table_nor_the_exit_status():
    command = "run models.py:rising --t-span 0 100 --param k=0.5,1,2"
    result = kerngen(command)
    assert "Warning: 1 of 3 trajectories may be wrong" in result.stderr and "'fire'" in result.stderr
    assert "doubtful    1; " in result.stdout
    result = kerngen(f"{command} --on-failure raise -o -")
    assert result.stdout.startswith("k,t,x,status\n") and "does not mark the doubtful" in result.stderr
    assert kerngen(f"{command} --on-failure ignore -o out.csv").stderr == "loading\n"


def test_version_and_help():
    assert kerngen("--version").stdout == f"kerngen {kg.__version__}\n"
    for command in ("", "run"):
        assert "Examples:" in kerngen(f"{command} --help").stdout


def test_devices_gives_a_device_or_a_reason_for_each_target():
    text = kerngen("devices").stdout
    assert "cpu    0" in text
    for target in LAUNCHERS:
        found, reason = probe(target)
        assert (found[0].name if found else reason) in text


def test_without_an_output_it_prints_a_summary():
    text = kerngen(f"{GROWTH} --param rho=0:1:1000").stdout
    assert "growth: 1,000 trajectories" in text and "1,000 SUCCESS" in text and "rho     0 to 1" in text


def test_sweeps_make_a_grid():
    table = printed(f"{GROWTH} --param rho=1:3:3 --param sigma=0 --initial x=1,2 --saveat 0.5,1")
    assert list(table.columns) == ["rho", "initial_x", "t", "x", "twice", "status"]
    grid = [[rho, x, t] for rho in (1, 2, 3) for x in (1, 2) for t in (0.5, 1)]
    assert table[["rho", "initial_x", "t"]].values.tolist() == grid
    assert_allclose(table.x, [x / (1 + rho * x * t) for rho, x, t in grid], rtol=1e-5)


def test_flags_reach_solve(monkeypatch):
    calls = []

    def record_call(model, t_span, options, labels):
        calls.append(options)
        raise kg.InputError("Far enough.")

    monkeypatch.setattr(RUN, "solve_ensemble", record_call)
    simple = {"method": "vern9", "dt": 0.5, "rtol": 1e-3, "max_dt": 2.0, "first_dt": 0.1, "max_steps": 9}
    simple |= {"samples": 4, "seed": 0, "reduce": "moments", "dtype": "float32", "target": "cpu"}
    simple |= {"threads": 1, "chunk": 7, "on_failure": "ignore", "saveat": 3}
    flags = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in simple.items())
    lists = "--atol x=1e-3,y=2 --device 0,1 --save 'x,u[0, 1]' --sensitivities rho --sensitivities x"
    kerngen(f"{GROWTH} {flags} {lists} --no-progress", 2)
    parsed = {"atol": {"x": 1e-3, "y": 2}, "device": [0, 1], "save": ["x", "u[0, 1]"], "progress": False}
    assert calls == [Options({}, {}, **simple, **parsed, sensitivities=["rho", "x"])]


@pytest.mark.parametrize("variant", VARIANTS)
def test_tables_as_people_save_them(variant):
    content = VARIANTS[variant]
    Path("table.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    text = kerngen("run models.py:growth --t-span 0 0.01 --params table.csv -o -").stdout
    rows = list(csv.reader(io.StringIO(text)))[1:]
    assert [row[:3] for row in rows] == [
        ["007", "1.5", "10.0"],
        ["José", "2800.25", "-0.125"],
        ["A3", "0.001", "1200.0"],
    ]


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".npz", ".nc", ".zarr"])
def test_a_table_crossed_with_a_sweep_in_each_format(suffix):
    Path("table.csv").write_text("id;rho\n007;1.000\n=A1;3\n")
    result = kerngen(f"{GROWTH} --params table.csv --decimal point --initial x=1,2 -o out{suffix}")
    assert result.stdout == "" and "carried to the output: 'id'" in result.stderr
    read = {".csv": pd.read_csv, ".parquet": pd.read_parquet}.get(suffix, lambda p: kg.open(p).to_dataframe())
    table = read(f"out{suffix}")
    assert table.id.tolist() == ["007"] * 2 + ["'=A1" if suffix == ".csv" else "=A1"] * 2
    assert_allclose(table.x, [1 / 2, 2 / 3, 1 / 4, 2 / 7], rtol=1e-5)


def test_indexed_parameters():
    Path("doses.csv").write_text("td[0],td[1]\n1,2\n3,\n")
    table = printed("run models.py:dosed --t-span 0 9 --params doses.csv")
    assert list(table.columns[:2]) == ["td[0]", "td[1]"] and table.x.tolist() == [2, 1]
    assert printed("run models.py:dosed --t-span 0 9 --param td=1,2,3").x.tolist() == [3]


def test_gradients_are_columns():
    table = printed(f"{GROWTH} --param rho=1,3 --sensitivities rho --save x")
    assert_allclose(table.dx_drho, [-1 / 4, -1 / 16], rtol=1e-5)


def test_a_fresh_seed_is_reported_and_repeats_the_run():
    command = "run models.py:noisy --t-span 0 1 --dt 0.25 --samples 3 -o -"
    first = kerngen(command)
    seed = first.stderr.partition("--seed ")[2].rstrip(".\n")
    assert kerngen(f"{command} --seed {seed}").stdout == first.stdout
    assert first.stdout.startswith("sample,t,x,status\n0,")


def test_failed_trajectories_give_status_1_and_a_result():
    failing = f"{GROWTH} --param rho=1,-2"
    table = printed(failing, status=1)
    assert (table.status == "SUCCESS").tolist() == [True, False] and np.isnan(table.x[1])
    assert "Warning: " in kerngen(failing, 1).stderr
    assert "Warning" not in kerngen(f"{failing} --on-failure ignore", 1).stderr
    assert "Error: " in kerngen(f"{failing} --on-failure raise -o out.csv", 1).stderr
    assert not Path("out.csv").exists()


@pytest.mark.parametrize("flags", ["", "--phase x twice", "--param rho=1:2:9 --initial x=1:2:9"])
def test_plots(flags):
    kerngen(f"{GROWTH} {flags} --plot out.png")
    assert Path("out.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--param rho", "expected NAME="),
        ("--param rho=one", "'one' is not a number"),
        ("--param rho=0:1", "start:stop:count"),
        ("--param rho=0:1:0.1", "whole count"),
        ("--param rho=0:1:1e30", "do not fit in memory"),
        ("--param rho=1 --param rho=2", "twice"),
        ("--saveat 0.5", "ambiguous"),
        ("--atol 1,2", "one number"),
        ("--device first", "takes an index"),
        ("--params absent.csv", "No such file"),
        ("--params table.csv --param rho=1", "both --param and a column"),
        ("--params table.csv -o table.csv", "would replace the table"),
        ("-o out.xls", "must end in"),
        ("-o absent/out.csv", "no folder"),
        ("-o out.nc", "'xarray' extra"),
        ("--plot out.bmp", "no picture"),
        ("--phase x twice", "needs --plot"),
        ("--plot out.png --phase x twise", "Did you mean 'twice'"),
        ("--mpi --scheduler none", "not both"),
        ("--events", "needs -o"),
        ("--events -o out.csv --samples 2 --reduce moments", "no single trajectories"),
    ],
)
def test_bad_flags_are_refused_before_the_solve(monkeypatch, flags, cause):
    Path("table.csv").write_text("rho\n1\n")
    monkeypatch.setattr(RUN, "solve_ensemble", lambda *arguments, **options: pytest.fail("The solve began."))
    monkeypatch.setitem(sys.modules, "netCDF4", None)
    result = kerngen(f"{GROWTH} {flags}", 2)
    assert cause in result.stderr and result.stderr.count("Error: ") == 1 and result.stdout == ""
    assert sorted(path.name for path in Path().iterdir()) == ["models.py", "table.csv"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("run absent.py --t-span 0 1", "no file absent.py"),
        (f"{GROWTH} --param rhoo=1", "Did you mean 'rho'"),
        (f"{GROWTH} --target metal", "float64"),
        (f"{GROWTH} --saveat 1,2", "span"),
    ],
)
def test_the_library_s_errors_are_one_message(arguments, cause):
    assert cause in kerngen(arguments, 2).stderr


@pytest.mark.parametrize(
    ("error", "status", "text"), [(KeyboardInterrupt, 130, "Interrupted"), (KeyError, 70, "fault in kerngen")]
)
def test_interrupts_and_faults_have_no_traceback(monkeypatch, error, status, text):
    def stop(*arguments, **options):
        raise error

    monkeypatch.setattr(RUN, "solve_ensemble", stop)
    assert text in kerngen(GROWTH, status).stderr


def test_a_closed_pipe_ends_quietly():
    command = [sys.executable, "-m", "kerngen", *GROWTH.split(), "--param", "rho=0:1:50000", "-o", "-"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"rho,t,x,twice,status\n"
        process.stdout.close()
        assert process.stderr.read().split() == [b"loading"]
    assert process.returncode == 141


def test_a_finished_store_with_labels_is_accepted_again_but_never_overwritten():
    Path("table.csv").write_text("id,rho\na,1\nb,3\n")
    command = f"{GROWTH} --params table.csv -o out.zarr"
    kerngen(command)
    kerngen(command)
    kerngen(f"{command} --param sigma=1", 2)
    Path("table.csv").write_text("id,rho\na,1\nc,3\n")
    assert "differs in the label 'id'" in kerngen(command, 2).stderr
    table = kg.open("out.zarr").to_dataframe()
    assert table.id.tolist() == ["a", "b"]
    assert_allclose(table.x, [1 / 2, 1 / 4], rtol=1e-5)


@pytest.mark.parametrize("more", ["", "--samples 2", "--samples 2 --reduce moments"])
def test_labels_stay_with_their_rows_in_a_grid(more):
    Path("table.csv").write_text("id,rho\na,1\nb,3\n")
    table = printed(f"run models.py:noisy --t-span 0 1 --dt 0.25 --params table.csv --initial x=1,2 {more}")
    assert set(zip(table.id, table.rho, strict=True)) == {("a", 1), ("b", 3)}


@pytest.mark.parametrize("saveat", ["", "--saveat 3"])
def test_moments_match_the_samples(saveat):
    command = f"run models.py:noisy --t-span 0 1 --dt 0.25 --samples 9 --seed 1 --param rho=1,2 {saveat}"
    expected = printed(command).groupby(["rho", "t"]).x.agg(["mean", "var", "count"])
    moments = printed(f"{command} --reduce moments --plot out.png")
    assert_allclose(moments[["mean_x", "var_x", "n"]], expected, rtol=1e-12)
    assert "18 trajectories" in kerngen(f"{command} --reduce moments").stdout


def test_summaries_are_columns():
    flags = (
        "--param rho=1,2 --summary top=max(twice) --summary 'area = integral(Max(x, 0), after=0.5)' --save ''"
    )
    table = printed(f"{GROWTH} {flags}")
    assert_allclose(table["top"], 2)
    assert_allclose(
        table["area"], np.log((1 + table["rho"]) / (1 + table["rho"] / 2)) / table["rho"], rtol=1e-5
    )
    kerngen(f"{GROWTH} {flags} --plot summaries.png")
    assert "Did you mean 'mean'" in kerngen(f"{GROWTH} --summary m=meen(x)", 2).stderr
    assert "expected the form" in kerngen(f"{GROWTH} --summary max(x)", 2).stderr
    assert "write --param rho=2" in kerngen(f"{GROWTH} --params rho=2", 2).stderr


def test_events_are_columns_on_request():
    command = "run models.py:rising --t-span 0 3 --param k=0.5,2 --events"
    table = printed(command)
    assert list(table.columns) == ["k", "t", "x", "status", "ended_by", "fire_count"]
    assert table.fire_count.tolist() == [int(3 / np.log(2)), 0]
    kerngen(f"{command} -o out.parquet")
    assert pd.read_parquet("out.parquet").fire_count.tolist() == table.fire_count.tolist()
    assert list(printed(f"{GROWTH} --events").columns) == ["t", "x", "twice", "status", "ended_by"]
