PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs benchmark

demo: .venv/.product
	$(BIN)/riskbound demo

test: .venv/.group-test
	.ci/with-postgres $(BIN)/python tools/signatures.py check $(BIN)/pytest -q -n auto

lint: .venv/.group-lint .venv/.group-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.group-docs
	$(BIN)/mkdocs build --strict

benchmark: .venv/.group-peers
	$(BIN)/python -m benchmarks $(WORKLOADS)

.venv/.product: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.group-%: .venv/.product
	$(BIN)/python -m pip install --quiet --group $*
	touch $@
