PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo setup test lint

demo: setup
	$(BIN)/python run.py --trees 5 --workers 5 gen:waveform40,rows=1000000

setup: .venv/.installed

test: .venv/.installed-dev
	$(BIN)/python -m pytest -q -n 2

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.installed-dev: .venv/.installed
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@
