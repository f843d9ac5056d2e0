PYTHON ?= python3
BIN := .venv/bin
PYTEST := -m pytest -q -n 2 --dist worksteal
INSTALL := -m pip install --quiet --disable-pip-version-check

# The tests start many commands, and each would compile the sources again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo setup test test-slow test-wheel test-oldest test-newest snapshot reference lint

demo: setup
	$(BIN)/python run.py --trees 5 --workers 5 gen:waveform40,rows=1000000

setup: .venv/.installed

test: .venv/.installed-dev
	$(BIN)/python $(PYTEST)

# Many of these wait for a timeout, which leaves room for a third process.
test-slow: .venv/.installed-dev
	$(BIN)/python $(PYTEST) -n 3 -m slow

# In a folder of its own, so that nothing is imported from the checkout.
test-wheel:
	$(PYTHON) -m venv --clear .venv-wheel
	.venv-wheel/bin/python -m pip wheel --quiet --no-deps --wheel-dir .venv-wheel .
	.venv-wheel/bin/python $(INSTALL) -c constraints.txt "$$(ls .venv-wheel/*.whl)[serve]"
	cd .venv-wheel && bin/python ../tests/use_wheel.py

test-oldest:
	$(PYTHON) -m venv --clear .venv-oldest
	$(PYTHON) tests/oldest_versions.py > .venv-oldest/constraints.txt
	.venv-oldest/bin/python $(INSTALL) -c .venv-oldest/constraints.txt --editable '.[dev]'
	.venv-oldest/bin/python $(PYTEST)

# It goes past the bound on numba too. If the tests pass, these become the tested versions.
test-newest:
	$(PYTHON) -m venv --clear .venv-newest
	.venv-newest/bin/python $(INSTALL) --editable '.[dev]'
	.venv-newest/bin/python $(INSTALL) --upgrade numba
	.venv-newest/bin/python $(PYTEST)
	.venv-newest/bin/python -m pip freeze --exclude-editable > constraints.txt

snapshot: .venv/.installed-dev
	$(BIN)/python tests/snapshot/renew.py

reference: .venv/.installed-dev
	$(BIN)/python tests/flag_reference.py docs/reference/commands.md

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python $(INSTALL) -c constraints.txt --editable .
	touch $@

# The checks import only a small part of their packages, which is compiled as it is used.
.venv/.installed-dev: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python $(INSTALL) --no-compile -c constraints.txt --editable '.[dev]'
	touch $@
