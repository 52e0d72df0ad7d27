"""`--fortran`: the module says what the header says, and Fortran programs get the right numbers through it."""

import json
import math
import re

import numpy as np
import pytest
import scipy.sparse
import sympy as sp
from numpy.testing import assert_allclose

import kerngen as kg
from kerngen.targets.catalogue import TARGETS
from kerngen.vendoring.bundle import make_bundle
from kerngen.vendoring.fortran.header import UnknownDeclaration
from kerngen.vendoring.fortran.module import Module
from tests.doubles.host_compiler import clang
from tests.kernels import GRID, KERNELS
from tests.support import require
from tests.vendored import POCL, call, require_opencl, shown
from tests.vendoring.test_build import DECAY, LORENZ, build, printed

FORTRAN = ["-std=f2008", "-Wall", "-Wextra", "-pedantic", "-Werror"]
t, x, v, a, b = sp.symbols("t x v a b")
CHAIN = kg.Model({x: -a * x, v: a * x - b * v}, initial={x: 1, v: 0}, params={a: 2.0, b: 0.5}, name="m")
INDEX = re.compile(r"_(STATE|PARAM|SAVED|LIST|DATUM|SUMMARY|BY|EVENT|TABLE)_(?!\w+_(LENGTH|ROWS|COLUMNS)$)")


def chain(time, first=2.0, second=0.5):
    decayed = np.exp(-np.multiply(first, time))
    return np.array([decayed, first / (first - second) * (np.exp(-np.multiply(second, time)) - decayed)])


def run(folder, bundle, declarations, statements, *flags):
    """What a program around the module "m" prints. `show` is a format for a label and numbers."""
    bundle.write(folder)
    (folder / "main.f90").write_text(
        "program main\nuse, intrinsic :: iso_c_binding\nuse m\nimplicit none\n"
        f"character(len=*), parameter :: show = '(a, \":\", *(1x, g0))'\n{declarations}\n{statements}\nend program\n"
    )
    call(folder, "cc", "-O1", "-ffp-contract=off", "-c", "m.c", "-o", "solver.o")
    call(folder, "gfortran", *FORTRAN, "-O2", *flags, "m.f90", "main.f90", "solver.o", "-o", "program")
    return shown(call(folder, folder / "program"))


def tabled():
    forcing = kg.Table(GRID, GRID, name="forcing"), kg.Table(GRID, 0 * GRID, name="other")
    return kg.Model({x: forcing[0](t), v: forcing[1](t)}, initial={x: 0, v: 0}, name="m"), {}


def carrying():
    return CHAIN, {"method": "rodas4", "sensitivities": ["a", "b", "x"], "atol": {x: 1e-7, v: 1e-5}}


def fitted():
    options = {"loss": "(x - seen)**2", "data": ["seen"], "saveat": [1, 2], "sensitivities": ["a"]}
    return CHAIN, options | {"differentiation": "reverse"}


def noisy():
    model, options = KERNELS["noise"]()
    return model, options | {"seed": 2**64 - 3}


RICH = {name: KERNELS[name] for name in ("explicit-events", "queue", "loops", "delays")}
RICH |= {make.__name__: make for make in (tabled, carrying, fitted, noisy)}


def declared(folder, n):
    """The structs' members, the constants and the functions, as a C compiler reads them."""
    flags = ["-x", "c", "-fsyntax-only", "-Xclang", "-ast-dump=json"]
    nodes = json.loads(call(folder, require(bool(clang()), "clang") and clang(), *flags, f"{n}.h"))["inner"]
    structs, constants, functions, fields = {}, [], [], []
    for node in nodes:
        inner, is_ours = node.get("inner", []), node.get("name", "").startswith(f"{n}_")
        if node["kind"] == "RecordDecl":
            fields = [field["name"] for field in inner if field["kind"] == "FieldDecl" and "name" in field]
        elif node["kind"] == "TypedefDecl" and is_ours and "struct" in node["type"]["qualType"] and fields:
            structs[node["name"]] = fields
        elif node["kind"] == "EnumDecl":
            constants += [item["name"] for item in inner if item.get("name", "").startswith(f"{n.upper()}_")]
        elif node["kind"] == "FunctionDecl" and is_ours:
            functions.append(node["name"])
    return structs, constants, functions


@pytest.mark.parametrize(
    ("case", "target", "dtype"),
    [(name, "cpu", ("float64", "float32")[k % 2]) for k, name in enumerate(RICH)]
    + [("explicit-events", "opencl", "float32"), ("noisy", "cuda", "float64"), ("queue", "metal", "float32")],
)
def test_layouts_constants_and_defaults_are_those_of_c(case, target, dtype, tmp_path):
    if target == "opencl":
        require_opencl()
    model, options = RICH[case]()
    bundle = kg.generate(model, target, dtype=dtype, fortran=True, **options)
    bundle.write(tmp_path)
    (n,) = (name.removesuffix(".f90") for name in bundle.files if name.endswith(".f90"))
    structs, constants, functions = declared(tmp_path, n)
    assert {f"{n}_options", f"{n}_batch"} <= structs.keys() and f"{n}_solve" in functions
    in_c, in_fortran = [], []
    for struct, members in structs.items():
        in_c.append(f'printf("{struct}: %zu\\n", sizeof({struct}));')
        in_fortran.append(f"print *, '{struct}:', c_sizeof(a_{struct})")
        for member in members:
            size, label = f"sizeof((({struct} *)0)->{member})", f"{struct}.{member}:"
            in_c.append(f'printf("{label} %zu %zu\\n", offsetof({struct}, {member}), {size});')
            place = f"loc(a_{struct}%{member}) - loc(a_{struct})"
            in_fortran.append(f"print *, '{label}', {place}, sizeof(a_{struct}%{member})")
    for constant in constants:
        in_c.append(f'printf("{constant}: %d\\n", {constant} + {int(bool(INDEX.search(constant)))});')
        in_fortran.append(f"print *, '{constant}:', {constant}")
    for member in structs[f"{n}_options"]:
        each = f'i < sizeof options.{member}; i++) printf(" %d", ((signed char *)&options.{member})[i])'
        in_c.append(f'printf("{member}:"); for (size_t i = 0; {each}; puts("");')
        in_fortran.append(f"print *, '{member}:', transfer(a_{n}_options%{member}, [0_1])")
    lines = ["#include <stddef.h>", "#include <stdio.h>", f'#include "{n}.h"', "int main(void) {"]
    lines += [f"const {n}_options options = {n.upper()}_DEFAULT_OPTIONS;", *in_c, "}"]
    (tmp_path / "layout.c").write_text("\n".join(lines))
    lines = [
        "use iso_c_binding",
        f"use {n}",
        *(f"use {n}, only: {name}" for name in functions),
        "implicit none",
    ]
    lines += [*(f"type({struct}) :: a_{struct}" for struct in structs), *in_fortran, "end"]
    (tmp_path / "layout.f90").write_text("\n".join(lines))
    call(tmp_path, "cc", "layout.c", "-o", "from_c")
    call(tmp_path, "gfortran", *FORTRAN, "-ffunction-sections", "-c", f"{n}.f90")
    flags = ["-ffree-line-length-none", "-Wl,--gc-sections"]
    call(tmp_path, "gfortran", *flags, "layout.f90", f"{n}.o", "-o", "from_fortran")
    found, expected = (call(tmp_path, tmp_path / name).split() for name in ("from_fortran", "from_c"))
    assert found == expected


@pytest.mark.parametrize(
    ("dtype", "flags"),
    [
        ("float64", []),
        ("float32", ["-fdefault-real-8", "-fdefault-integer-8"]),
        ("float64", ["-ffpe-trap=invalid,zero,overflow", "-fcheck=all", "-finit-real=snan"]),
    ],
)
def test_all_three_levels_give_the_closed_form_in_either_order(dtype, flags, tmp_path):
    declarations = """
        real(m_real), target :: across(M_STATES, 3), down(3, M_STATES), params(3, M_PARAMS), ends(3, M_STATES)
        integer(c_int), target :: status(3)
        real(m_real), parameter :: zero = 0, one = 1
        type(m_batch) :: batch
        type(m_cells) :: cells
        type(m_cell) :: cell, forgotten
        type(m_options) :: options
        integer(c_int) :: code"""
    statements = """
        call m_default_params(params, 3_c_int)
        params(:, M_PARAM_A) = real([2, 3, 4], m_real)
        batch = m_batch(count=3, t1=1, params=c_loc(params), param_columns=3, y=c_loc(ends))
        code = m_solve(batch)
        print show, "solved", ends(:, M_STATE_X), ends(:, M_STATE_V)

        down = 0; down(:, M_STATE_X) = 1; across = transpose(down); status = 0
        cells = m_cells(count=3, y=c_loc(down), status=c_loc(status), params=c_loc(params), param_columns=3)
        code = m_advance(cells, zero, one)
        print show, "down", down(:, M_STATE_X), down(:, M_STATE_V)
        cells%y = c_loc(across); cells%state_stride = 1; cells%cell_stride = M_STATES
        code = m_advance(cells, zero, one, options)
        print show, "across", across(M_STATE_X, :), across(M_STATE_V, :)

        call m_init_cell(cell)
        cell%y = [one, zero]; cell%params(M_PARAM_A) = 3 * one
        code = m_advance_cell(cell, one)
        print show, "cell", cell%y
        forgotten%y = [one, zero]
        if (m_advance_cell(forgotten, one) == M_STATUS_SUCCESS) stop 1

        options%max_steps = 1
        code = m_advance(cells, one, 9 * one, options)
        if (m_status_name(status(3)) // "." /= "MAX_STEPS.") stop 2
        if (m_message(m_advance(m_cells(count=1), zero, one)) /= m_message(M_ERROR_ARGUMENT)) stop 3
        if (m_message(M_OK) // "." /= "done.") stop 4"""
    found = run(tmp_path, kg.generate(CHAIN, dtype=dtype, fortran=True), declarations, statements, *flags)
    expected = chain(1, np.array([2.0, 3, 4]))
    for label in ("solved", "down", "across"):
        assert_allclose(found[label], expected.ravel(), rtol=1e-5 if dtype == "float64" else 2e-3)
    assert_allclose(found["cell"], found["down"][1::3], rtol=1e-6)


def test_the_programs_traps_are_back_after_a_call(tmp_path):
    declarations = "type(m_cell) :: cell"
    statements = """
        print show, "status", m_advance_cell(cell, 1.0_m_real)
        flush (6)
        call m_init_cell(cell)
        print show, "ratio", 1 / cell%t"""
    with pytest.raises(AssertionError, match=r"(?s)status: 4.*SIGFPE"):
        run(tmp_path, kg.generate(CHAIN, fortran=True), declarations, statements, "-ffpe-trap=invalid,zero")


def test_saved_values_gradients_and_data_have_fortrans_shapes(tmp_path):
    options = {
        "saveat": 3,
        "sensitivities": ["a", "b"],
        "loss": "(x - seen)**2",
        "data": ["seen"],
        "rtol": 1e-9,
    }
    declarations = """
        real(m_real), target :: times(3) = [1, 2, 4], seen(3) = [0, 1, 2], saved(2, 3, M_SAVED), loss(2)
        real(m_real), target :: slopes(2, 3, M_SAVED, M_DIRECTIONS)
        type(m_batch) :: batch
        type(m_cell) :: cell"""
    statements = """
        batch = m_batch(count=2, t1=4, saved=c_loc(saved), saved_gradients=c_loc(slopes), loss=c_loc(loss))
        batch%saveat = m_list(c_loc(times), 3, 1)
        batch%data(M_DATUM_SEEN) = m_list(c_loc(seen), 3, 1)
        if (m_solve(batch) /= M_OK) stop 1
        print show, "v", saved(2, :, M_SAVED_V)
        print show, "slope", slopes(2, :, M_SAVED_X, M_BY_A)
        print show, "loss", loss
        call m_init_cell(cell)
        cell%y = [1, 0]
        if (m_advance_cell(cell, 1.0_m_real) /= M_STATUS_SUCCESS) stop 2
        print show, "cell", cell%gradients(M_STATE_X, M_BY_B), cell%gradients(M_STATE_V, M_BY_A)"""
    found = run(tmp_path, kg.generate(CHAIN, fortran=True, **options), declarations, statements)
    times = np.array([1.0, 2, 4])
    assert_allclose(found["v"], chain(times)[1], rtol=1e-6)
    assert_allclose(found["slope"], -times * chain(times)[0], rtol=1e-5)
    assert_allclose(found["loss"], np.sum((chain(times)[0] - [0, 1, 2]) ** 2), rtol=1e-6)
    assert_allclose(found["cell"], [0, chain(1, 2 + 1e-20j)[1].imag / 1e-20], rtol=1e-6)


def test_the_jacobian_is_by_row_and_column(tmp_path):
    declarations = "real(m_real) :: y(M_STATES) = [3, 5], slope(M_STATES), matrix(M_STATES, M_STATES), t = 0"
    statements = """
        if (m_rhs(t, y, slope=slope) /= M_OK) stop 1
        if (m_jacobian(t, y, [7.0_m_real, 11.0_m_real], matrix) /= M_OK) stop 2
        print show, "slope", slope
        print show, "rows", matrix(M_STATE_X, :), matrix(M_STATE_V, :)
        if (M_KERNGEN_VERSION /= "VERSION") stop 3""".replace('"VERSION"', repr(kg.__version__))
    found = run(tmp_path, kg.generate(CHAIN, method="rodas4", fortran=True), declarations, statements)
    assert (found["slope"].tolist(), found["rows"].tolist()) == ([-6, 3.5], [-7, 0, 7, -11])


def test_a_tables_constant_picks_that_table(tmp_path):
    declarations = "real(m_real), target :: packed(M_PACKED_SIZE), y(M_STATES)"
    statements = """
        call m_pack_tables(packed)
        if (m_set_table(packed, M_TABLE_FORCING, spread(3.0_m_real, 1, 5)) /= M_OK) stop 1
        if (m_solve(m_batch(count=1, t1=2, tables=c_loc(packed), y=c_loc(y))) /= M_OK) stop 2
        print show, "y", y"""
    found = run(
        tmp_path, kg.generate(tabled()[0], fortran=True), declarations, statements, "-fdefault-integer-8"
    )
    assert_allclose(found["y"], [6, 0], atol=1e-9)


def test_a_pattern_longer_than_a_statement_counts_from_one(tmp_path):
    i, j, (u, links) = sp.Idx("i", 120), sp.Idx("j", 120), map(sp.IndexedBase, ("u", "L"))
    pattern = np.triu(np.ones((120, 120)))
    params = {links: scipy.sparse.csr_array(pattern)}
    model = kg.Model({u[i]: sp.Sum(links[i, j] * u[j], j)}, initial={u[i]: 1}, params=params, name="m")
    found = run(tmp_path, kg.generate(model, fortran=True), "", 'print show, "places", M_MATRIX_L_PLACES')
    assert found["places"].tolist() == (np.flatnonzero(pattern) + 1).tolist()


@pytest.mark.parametrize("seed", [2**63 - 1, 2**63, 2**64 - 1])
def test_any_seed_gives_pythons_path(seed, tmp_path):
    model = kg.Model({x: 0}, noise={x: 1}, initial={x: 0}, name="m")
    statements = 'if (m_solve(m_batch(count=1, t1=1, y=c_loc(y))) == M_OK) print show, "y", y'
    found = run(
        tmp_path, kg.generate(model, dt=0.1, seed=seed, fortran=True), "real(m_real), target :: y", statements
    )
    assert_allclose(found["y"], kg.solve(model, (0, 1), dt=0.1, seed=seed, target="cpu")[x], rtol=1e-12)


def test_extreme_defaults_keep_their_bits(tmp_path):
    bundle = kg.generate(CHAIN, fortran=True, dtype="float32", atol=1e-42, max_dt=math.inf)
    statements = 'print show, "steps", M_DEFAULT_OPTIONS%atol, M_DEFAULT_OPTIONS%max_dt'
    in_header = re.search(r"OPTIONS \{\S+ (\S+)f,", bundle.files["m.h"])[1]
    assert np.float32(run(tmp_path, bundle, "", statements)["steps"]).tolist() == [np.float32(in_header), 0]


def test_an_elementwise_function_maps_arrays(tmp_path):
    function = kg.elementwise([x, sp.Symbol("X")], [x * sp.Symbol("X"), sp.exp(x)], name="m")
    declarations = "real(c_double) :: x(2, 2) = reshape([1, 2, 3, 4], [2, 2]), products(2, 2), powers(2, 2)"
    statements = (
        'call m_map(size(x, kind=c_size_t), x, x + 1, products, powers)\nprint show, "y", products, powers'
    )
    found = run(tmp_path, kg.generate(function, fortran=True), declarations, statements)
    assert_allclose(found["y"], [2, 6, 12, 20, *np.exp([1, 2, 3, 4])], rtol=1e-14)
    kg.generate(function, "cuda", fortran=True).write(tmp_path)
    assert "type(c_ptr), intent(in) :: in_x" in (tmp_path / "m.f90").read_text()
    call(tmp_path, "gfortran", *FORTRAN, "-c", "m.f90")


@pytest.mark.parametrize(
    "name", "present status size any c y k verify Code options answer cell traps".split()
)
def test_a_model_may_have_a_name_that_the_module_or_example_uses(name, tmp_path):
    model = kg.Model({x: 1}, initial={x: 0}, name=name)
    make_bundle(model, "cpu", {}, example=True, fortran=True).write(tmp_path)
    call(tmp_path, "gfortran", *FORTRAN, "-fsyntax-only", f"{name}.f90", f"{name}_example.f90")


def test_odd_names_compile_and_stay_text(tmp_path):
    name = "9" + "n" * 60
    names = ["x", "X", "name", "\u03b1", '/* "it\'s" ! & \\', "s" * 200 + "1", "s" * 200 + "2"]
    (tmp_path / "odd.py").write_text(
        f"import kerngen, sympy\nstates = list(map(sympy.Symbol, {names!r}))\n"
        "model = kerngen.Model({s: k for k, s in enumerate(states)}, initial=dict.fromkeys(states, 0), "
        f"name={name!r})",
        encoding="utf-8",
    )
    require("gfortran")
    build(
        tmp_path / "odd.py", "--target", "cpu", "--example", "--fortran", "--rtol", 1e-6 / 7, "-o", tmp_path
    )
    assert max(len(line) for path in tmp_path.glob("*.f90") for line in path.read_text().splitlines()) <= 132
    output = call(tmp_path, "make", "run", "CFLAGS=-O0", f"FFLAGS=-cpp {' '.join(FORTRAN)}")
    found = printed(output.partition("From Fortran:")[2])
    assert found == pytest.approx({name: k for k, name in enumerate(names)})


@pytest.mark.parametrize("target", ["cpu", "opencl"])
def test_the_example_prints_what_the_c_example_does(target, tmp_path):
    require("gfortran")
    if target == "opencl":
        require_opencl()
    loss = ["--loss", "x**2", "--sensitivities", "rho", "--simd"] * (target == "cpu")
    build(LORENZ, "--target", target, "--example", "--fortran", *loss, "-o", tmp_path)
    output = call(tmp_path, "make", "run", f"FFLAGS={' '.join(FORTRAN)}", OCL_ICD_VENDORS=str(POCL))
    from_c, from_fortran = map(printed, output.split("From Fortran:"))
    assert from_fortran == from_c and len(from_c) == 3 + len(loss) // 2
    with pytest.raises(AssertionError, match="usage"):
        call(tmp_path, tmp_path / "lorenz_example_fortran", "1,5")
    before = {path.name for path in tmp_path.iterdir()}
    call(tmp_path, "make", "clean")
    assert "lorenz.mod" in before and not [*tmp_path.glob("*.o"), *tmp_path.glob("*.mod")]


@pytest.mark.parametrize(("target", "compiler"), [("cuda", "nvcc"), ("hip", "hipcc")])
def test_gpu_examples_link(target, compiler, tmp_path):
    require(compiler), require("gfortran")
    (tmp_path / "m.py").write_text(
        "import kerngen\nm = kerngen.Model({'x': '-x'}, initial={'x': 1}, name='m')"
    )
    build(tmp_path / "m.py", "--target", target, "--example", "--fortran", "-o", tmp_path)
    call(tmp_path, "make", "m_example_fortran", f"FFLAGS={' '.join(FORTRAN)}")
    assert (tmp_path / "m_example_fortran").exists()


def test_all_targets_with_a_host_get_a_module(tmp_path):
    build(LORENZ, "--target", "all", "--fortran", "--example", "--method", "rodas4", "-o", tmp_path)
    modules = sorted(tmp_path.glob("*/lorenz.f90"))
    assert [path.parent.name for path in modules] == sorted(name for name in TARGETS if TARGETS[name].host)
    for path in modules:
        call(path.parent, "gfortran", *FORTRAN, "-c", "lorenz.f90", "lorenz_example.f90")
    (tmp_path / "f.py").write_text(
        "import kerngen, sympy\nx = sympy.Symbol('x')\nf = kerngen.elementwise([x], x, name='f')"
    )
    build(tmp_path / "f.py", "--target", "all", "--fortran", "-o", tmp_path)
    assert (tmp_path / "cuda/f.f90").exists() and not (tmp_path / "opencl/f.f90").exists()


@pytest.mark.parametrize(
    ("subject", "target", "words"),
    [
        (DECAY, "ipu", "ipu .* codelet .* Fortran"),
        (kg.elementwise([x], x**2), "opencl", "opencl .* kernel .* Fortran"),
        (kg.Model({x: 1}, initial={x: 0}, name="c_int"), "cpu", "c_int would stand for two things"),
    ],
)
def test_what_fortran_cannot_have_is_refused(subject, target, words):
    with pytest.raises(kg.KerngenError, match=words):
        kg.generate(subject, target, fortran=True)


@pytest.mark.parametrize(
    "addition",
    [
        "#define DECAY_LIMIT 3",
        "#define DECAY_SQUARE(x) x * x",
        "int decay_pick(int state);",
        "decay_real decay_norm(void);",
        "void decay_each(void (*visit)(int));",
        "typedef struct { long size; } decay_sizes;",
        "typedef struct { int flag : 1; } decay_flags;",
        "typedef union { int a; } decay_either;",
        "enum { DECAY_BOTH = 1 << 2 };",
        "extern int decay_count;",
    ],
)
def test_a_declaration_that_the_translator_does_not_know_is_an_error(addition):
    header = kg.generate(DECAY).files["decay.h"]
    assert Module("decay", header).source()
    with pytest.raises(UnknownDeclaration):
        Module("decay", f"{header}\n{addition}\n").source()
