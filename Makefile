PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test lint

demo: .venv/has-base
	$(BIN)/sstudy reproduce table-1 table-2 table-3 figure-5 figure-6 --out out

# One thread each, or the two test processes' thread pools fight over the cores.
# The tests start Python a thousand times, so it keeps its bytecode.
test: .venv/has-dev
	OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= tests/loopback $(BIN)/python -m pytest --numprocesses 2 --dist loadgroup

lint: .venv/has-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-base: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/has-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[dev]"
	touch $@ .venv/has-base
