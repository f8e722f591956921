PYTHON ?= python3
WORKERS ?= auto
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint requirements.lock --editable
PYTEST := $(BIN)/python -m pytest --numprocesses $(WORKERS) --maxprocesses 4 --dist loadfile

.PHONY: demo test test-all test-system lint bench stack lock

demo: .venv/with-core
	$(BIN)/online demo

test: .venv/with-test
	$(PYTEST) -m "not system"

test-all: test test-system

test-system: .venv/with-test .venv/with-kafka .venv/with-spark
	$(PYTEST) -m system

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
	$(BIN)/python -m deploy.stack

# Leaves out the extra `peers`, which is large. Needs uv.
lock:
	uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		$(addprefix --extra=,kafka spark test lint bench) pyproject.toml -o requirements.lock

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/with-core: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) .
	@touch $@

.venv/with-%: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) ".[$*]"
	@touch $@
