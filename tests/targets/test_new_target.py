"""A new target takes a record, its own templates and a line in one list."""

import math
import re

import jinja2
import pytest
import sympy as sp

import kerngen as kg
from kerngen.emit.dialect import GNU_PUBLIC, Dialect
from kerngen.emit.linker import LinkError
from kerngen.emit.templates import environment
from kerngen.targets.catalogue import TARGETS
from kerngen.targets.target import Host, Target, Toolchain
from kerngen.vendoring.bundle import make_bundle
from kerngen.vendoring.check import check
from tests.support import require
from tests.vendored import STRICT, call

x, a = sp.symbols("x a")
DECAY = kg.Model({x: -a * x}, initial={x: 1}, params={a: 2.0}, name="m")
OTHER_VENDORS = re.compile(
    r"cuda|nvcc|blockIdx|blockDim|threadIdx|__global|__device__|<<<|\bhip|__HIP|opencl|get_global_id|metal|poplar",
    re.IGNORECASE,
)

# A device that speaks C99 and runs its work-items backwards.
TOY = Target(
    dialect=Dialect(
        "toy", "c", ("targets/toy/dialect", "targets/cpu/dialect", "lanes/scalar"), public=GNU_PUBLIC
    ),
    toolchain=Toolchain("cc -std=c99 -c", "any C compiler"),
    offloads=True,
    host=Host(),
)
TEMPLATES = {
    "dialect": """
{% from "targets/entry.j2" import parameters, open with context %}
{% set replaces = {"targets/cpu/dialect": ["entry"]} %}
{% macro entry() %}
static void {{ entry_name }}({{ parameters() }}) {
    {{ open() -}}
    for (int toy_item = settings.count; toy_item--;) work(&job, paused, toy_item);
}
{% endmacro %}
""",
    "cells": """
{% import "host/cells.j2" as cells with context %}
{% macro advance_entry() %}
static void {{ n }}_advance_kernel({{ n }}_private_call call{{ cells.buffer_parameters("") }}) {
    for (int toy_item = call.count; toy_item--;) {{ n }}_private_item(&call, toy_item, {{ cells.buffer_arguments }});
}
{% endmacro %}
""",
    "header": """
{% set arrays, buffer_type, kernel = "Toy arrays", "", "toy kernel" %}
{% macro includes() %}{% endmacro %}
""",
    "host": '{% include "targets/cpu/host.j2" %}',
    "makefile": """{% extends "host/makefile.j2" %}
{% block recipe %}
\t$(CC) $(CFLAGS) -Werror -ffp-contract=off {{ program }}.c {{ host_name }} -o $@ -lm
{% endblock %}
""",
    "elementwise": """
{% from "fused/vendored.j2" import arrays, map_element, function_header with context %}
{% macro vendored_entry() %}
void {{ name }}_map(size_t count{{ arrays() }}) {
    for (size_t i = count; i--;) {
        {{ map_element() -}}
    }
}
{% endmacro %}
{% macro header() %}{{ function_header("Over `count` toys.") }}{% endmacro %}
""",
}


@pytest.fixture
def templates(monkeypatch):
    """Lists the toy target, and gives its templates by file name."""
    files = {f"targets/toy/{name}.j2": text for name, text in TEMPLATES.items()}
    loader = jinja2.ChoiceLoader([jinja2.DictLoader(files), environment().loader])
    monkeypatch.setattr(environment(), "loader", loader)
    monkeypatch.setitem(TARGETS, "toy", TOY)
    return files


def numbers_printed(folder, bundle, name, body):
    bundle.write(folder)
    (folder / "main.c").write_text(f'#include <stdio.h>\n#include "{name}.h"\nint main(void) {{{body}}}\n')
    call(folder, "cc", *STRICT, "-ffp-contract=off", "main.c", f"{name}.c", "-o", "program", "-lm")
    return [float(word) for word in call(folder, folder / "program").split()]


def test_its_example_solves_to_the_closed_form(templates, tmp_path):
    require("cc")
    bundle = make_bundle(DECAY, "toy", {"rtol": 1e-10, "atol": 1e-12}, example=True)
    assert "toy_item" in bundle.files["m.c"]
    assert not OTHER_VENDORS.findall("\n".join(bundle.files.values()))
    bundle.write(tmp_path)
    printed = call(tmp_path, "make", "-s", "run")
    assert float(printed.removeprefix("x = ")) == pytest.approx(math.exp(-2), rel=1e-8)
    assert "m.c compiles" in check(bundle, "toy")[0]


def test_its_cells_advance_to_the_closed_form(templates, tmp_path):
    body = """
        double y[] = {1, 3};
        int status[] = {0, 0};
        const m_cells cells = {.count = 2, .y = y, .status = status};
        if (m_advance(&cells, 0, 1, NULL)) return 1;
        printf("%.17g %.17g", y[0], y[1]);
    """
    found = numbers_printed(tmp_path, kg.generate(DECAY, "toy", rtol=1e-10, atol=1e-12), "m", body)
    assert found == pytest.approx([math.exp(-2), 3 * math.exp(-2)], rel=1e-8)


def test_it_maps_an_elementwise_function(templates, tmp_path):
    bundle = kg.generate(kg.elementwise([x], sp.exp(x), name="f"), "toy")
    assert not OTHER_VENDORS.findall("\n".join(bundle.files.values()))
    body = 'double y[] = {0, 1}; f_map(2, y, y); printf("%.17g %.17g", y[0], y[1]);'
    assert numbers_printed(tmp_path, bundle, "f", body) == pytest.approx([1, math.e], rel=1e-15)


@pytest.mark.parametrize("name", ["dialect", "cells", "header", "host", "makefile"])
def test_a_missing_template_is_an_error(templates, name):
    del templates[f"targets/toy/{name}.j2"]
    with pytest.raises(jinja2.TemplateNotFound, match=f"targets/toy/{name}"):
        make_bundle(DECAY, "toy", {}, example=True)


@pytest.mark.parametrize(
    ("name", "text", "missing"),
    [
        ("cells", "", "advance_entry"),
        ("header", "", "includes"),
        ("makefile", '{% extends "host/makefile.j2" %}', "recipe"),
    ],
)
def test_a_missing_definition_is_an_error(templates, name, text, missing):
    templates[f"targets/toy/{name}.j2"] = text
    with pytest.raises((LinkError, jinja2.TemplateRuntimeError), match=missing):
        make_bundle(DECAY, "toy", {}, example=True)


def test_without_a_launcher_it_only_emits_source(templates):
    with pytest.raises(kg.TargetError, match="toy target only emits source"):
        kg.solve(DECAY, (0, 1), target="toy")
