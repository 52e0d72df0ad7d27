"""The `target` fixture, which runs a test on every target. KERNGEN_TEST_TARGETS names real ones instead."""

import os
import signal

import jinja2
import pytest

from kerngen.emit.templates import environment
from kerngen.runtime.targets import probe
from tests import doubles
from tests.long import is_long
from tests.support import ROOT, require

TARGETS = doubles.real_targets() or ["cpu", "opencl", *doubles.TARGETS]


def pytest_configure():
    os.environ.setdefault("KERNGEN_CACHE_DIR", str(ROOT / "build" / "kernels"))
    if not doubles.real_targets():
        os.environ.setdefault("KERNGEN_TARGET", "cpu")
    # A shell's background jobs ignore SIGINT, and so would the processes that tests start.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Before any test, so that what the others see does not depend on their order.
    doubles.install()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if is_long(item.path.relative_to(ROOT / "tests").as_posix()):
            item.add_marker(pytest.mark.long)


@pytest.fixture(params=TARGETS)
def target(request):
    """The name of a usable target. A test on a double also fails if the launcher misused the driver."""
    name = request.param
    found, reason = probe(name)
    if doubles.real_targets() and not found:
        pytest.fail(reason)
    require(found, f"A device for the {name} target ({reason})")
    yield name
    if name in doubles.TARGETS and doubles.available():
        assert doubles.Double(name).take_faults() == []


@pytest.fixture
def templates(monkeypatch):
    """A dict of further templates, by their paths under templates/."""
    added, jinja = {}, environment()
    monkeypatch.setattr(jinja, "loader", jinja2.ChoiceLoader([jinja2.DictLoader(added), jinja.loader]))
    monkeypatch.setattr(jinja, "cache", None)
    return added
