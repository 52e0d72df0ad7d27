"""The linker emits what is used and no more, and takes no fault in the templates silently."""

import pytest
import sympy as sp

import kerngen as kg
from kerngen.emit.context import base_context
from kerngen.emit.linker import Linker, LinkError
from kerngen.emit.source import Lanes
from kerngen.targets.catalogue import TARGETS
from kerngen.targets.dialects import dialect_for
from tests.kernels import code_of


def macro(name, text):
    return f"{{% macro {name}() %}}{text}{{% endmacro %}}"


def function(name, value):
    return macro(name, f"INLINE int {name}(void) {{ return {value}; }}")


MAIN = macro("prelude", "") + macro("types", "") + function("entry", "twice()")
TWICE = function("twice", "2 * once()")


@pytest.fixture
def link(templates):
    def linked(sections=(), **texts):
        dialect = dialect_for("cpu", "float64")
        templates.update({f"{name}.j2": text for name, text in texts.items()})
        linker = Linker(dialect, {name: {} for name in texts}, base_context(dialect, "float64", Lanes()))
        return linker.link("", ["entry"], "scope", sections)

    return linked


def test_only_what_is_used_is_emitted_each_before_its_user(link):
    text = link(main=MAIN, parts=TWICE + function("unused", "missing()") + function("once", 1))
    assert text.index("int once(") < text.index("int twice(") < text.index("int entry(")
    assert "unused" not in text


def test_a_name_in_a_comment_is_no_use(link):
    text = link(main=MAIN, parts=function("twice", "2 /* not once() or NOTHING */") + function("once", 1))
    assert "int once(" not in text


@pytest.mark.parametrize(
    ("use", "name"), [("once()", "once"), ("GAIN", "GAIN"), ("sizeof(pair_t)", "pair_t")]
)
def test_a_missing_definition_is_an_error(link, use, name):
    with pytest.raises(LinkError, match=f"twice uses {name}, which no template defines"):
        link(main=MAIN, parts=function("twice", use))


def test_a_second_definition_must_say_what_it_replaces(link):
    parts = TWICE + function("once", 1)
    with pytest.raises(LinkError, match="parts and stray each define once"):
        link(main=MAIN, parts=parts, stray=function("once", 7))
    vendor = '{% set replaces = {"parts": ["once"]} %}' + function("once", 7)
    for text in link(main=MAIN, parts=parts, vendor=vendor), link(vendor=vendor, main=MAIN, parts=parts):
        assert "return 7;" in text and "return 1;" not in text


def test_replacing_what_is_not_there_is_an_error(link):
    vendor = '{% set replaces = {"parts": ["once"]} %}' + function("once", 7)
    with pytest.raises(LinkError, match="vendor replaces once of parts"):
        link(main=MAIN, parts=TWICE, vendor=vendor)


def test_definitions_and_constants_stand_under_their_headings(link):
    method = '{% set section = "The method" %}{% set constants = {"GAIN": (0.5, "of the error")} %}'
    model = '{% set section = "The model" %}' + function("once", 1)
    texts = {"main": MAIN, "method": method + function("twice", "GAIN * once()"), "model": model}
    text = link(["The model", "The method"], **texts)
    marks = [
        "- The model -",
        "int once(",
        "- The method -",
        "#define GAIN 0.5 /* of the error */",
        "int twice(",
    ]
    assert sorted(marks, key=text.index) == marks
    with pytest.raises(LinkError, match="'The method', which is not listed"):
        link(["The model"], **texts)


@pytest.mark.parametrize("name", ["x_t", "run_t", "T_END", "ZERO", "word", "rhs", "SIR", "size_t", "K1"])
def test_users_names_are_never_taken_for_definitions(name):
    u, rate, doses, i = sp.Symbol(name), sp.Symbol(f"k_{name}"), sp.IndexedBase(f"d_{name}"), sp.Symbol("i")
    events = [kg.Event(when=u < rate / 4, set={u: rate}, name=name, log=1), kg.Event(at=doses[i], set={u: 1})]
    model = kg.Model(
        {u: -sp.sin(rate * u)}, initial={u: 1}, params={rate: 1, doses: [1]}, events=events, name=name
    )
    options = {"dtype": "float32", "summaries": {f"s_{name}": kg.summary.max(u)}, "sensitivities": [rate]}
    assert f"y_{name}" in code_of(model, options).source("cuda").text
    for target in ["cpu", "opencl"]:
        assert kg.generate(model, target=target, **options).files
    function = kg.elementwise([u, rate], [sp.sin(rate * u)], name=name, dtype="float32")
    for target in set(TARGETS) - {"ipu"}:
        assert kg.generate(function, target=target).files
