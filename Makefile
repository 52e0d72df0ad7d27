VENV ?= .venv
# On Windows, run make in Git Bash or MSYS2.
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
SYSTEM_PYTHON ?= $(if $(filter Windows_NT,$(OS)),python,python3)
PYTHON ?= $(BIN)/python
# Where there is no C++ compiler, and always on Windows, the ziglang extra brings one.
COMPILER := $(if $(filter Windows_NT,$(OS)),[ziglang],$(if $(shell command -v clang++ || command -v g++),,[ziglang]))

.PHONY: run test test-long lint docs bench generated gpu-check test-vendors test-arm test-windows

run: $(VENV)/.core
	$(PYTHON) examples/lorenz.py

# With STRICT=1, a test whose system toolchain is absent fails instead of being skipped.
test: $(VENV)/.test
	STRICT=$(STRICT) $(PYTHON) -m pytest -n auto --dist worksteal -m "not long" $(ARGS)

# The rest of the tests: tests/long.py lists them.
test-long: $(VENV)/.test
	STRICT=$(STRICT) $(PYTHON) -m pytest -n auto --dist worksteal -m long $(ARGS)

lint: $(VENV)/.test
	$(PYTHON) -m ruff check
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m mypy
	$(BIN)/lint-imports

# Builds the manual into build/docs. Any warning fails it, such as a broken link or a gap in the reference.
docs: $(VENV)/.docs
	NO_MKDOCS_2_WARNING=1 $(PYTHON) -m mkdocs build -f docs/site/mkdocs.yml

bench: $(VENV)/.bench
	$(PYTHON) -m benchmarks $(ARGS)

generated: $(VENV)/.core
	$(PYTHON) -m kerngen build examples/lorenz.py --target all

# Uses the python on PATH and installs nothing, so that it runs on a borrowed machine.
gpu-check:
	PYTHONPATH="$(CURDIR)$${PYTHONPATH:+:$$PYTHONPATH}" python -m benchmarks.gpu_check $(ARGS)

test-vendors: $(VENV)/.test
	tests/vendors.sh $(PYTHON) $(ARGS)

# The cpu target on other systems, by emulation. Both install what they need, on Debian.
test-arm: $(VENV)/.core
	tests/emulated/arm.sh $(PYTHON) $(ARGS)

test-windows: $(VENV)/.core
	tests/emulated/windows.sh $(PYTHON)

$(VENV)/.core: pyproject.toml
	test -x $(PYTHON) || $(SYSTEM_PYTHON) -m venv $(VENV)
	$(PYTHON) -m pip install --quiet --editable ".$(COMPILER)"
	touch $@

$(VENV)/.test $(VENV)/.docs $(VENV)/.bench: $(VENV)/.%: $(VENV)/.core
	$(PYTHON) -m pip install --quiet --editable ".[$*]"
	touch $@
