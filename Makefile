PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint requirements.lock --editable

.PHONY: demo test test-all test-system lint bench stack

demo: .venv/with-core
	$(BIN)/online demo

test: .venv/with-test
	$(BIN)/python -m pytest -m "not system"

test-all: test test-system

test-system: .venv/with-test .venv/with-kafka .venv/with-spark
	$(BIN)/python -m pytest -m system

lint: .venv/with-lint .venv/with-test .venv/with-kafka .venv/with-spark
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/with-bench
	$(BIN)/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.command_line
	$(BIN)/python -m benchmarks.http

stack: .venv/with-core
	$(BIN)/python deploy/stack.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/with-core: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) .
	@touch $@

.venv/with-%: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) ".[$*]"
	@touch $@
