PYTHON ?= python3
BIN := .venv/bin
PYTEST := -m pytest -q -n 2 --dist worksteal

# The tests start hundreds of commands, and each would compile the sources again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo setup test test-slow test-oldest lint

demo: setup
	$(BIN)/python run.py --trees 5 --workers 5 gen:waveform40,rows=1000000

setup: .venv/.installed

test: .venv/.installed-dev
	$(BIN)/python $(PYTEST)

test-slow: .venv/.installed-dev
	$(BIN)/python $(PYTEST) -m slow

test-oldest:
	$(PYTHON) -m venv --clear .venv-oldest
	$(PYTHON) tests/oldest_versions.py > .venv-oldest/constraints.txt
	.venv-oldest/bin/python -m pip install --quiet -c .venv-oldest/constraints.txt --editable '.[dev]'
	.venv-oldest/bin/python $(PYTEST)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

# The checks import only a small part of their packages, which is compiled as it is used.
.venv/.installed-dev: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[dev]'
	touch $@
