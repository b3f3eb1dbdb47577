PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: setup demo test lint

setup: $(INSTALLED)

$(INSTALLED): pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	@# Installing the CPU build over a GPU build would replace it.
	$(BIN)/python -m pip install --quiet --editable \
		".[dev$$($(BIN)/python -m pip show --quiet paddlepaddle-gpu 2>/dev/null || echo ,cpu)]"
	touch $@

demo: setup
	$(BIN)/ernie-pt demo

test: setup
	$(BIN)/pytest --quiet --numprocesses 2 --dist worksteal

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
