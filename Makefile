PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: setup demo test test-cuda test-soak test-interop test-published lint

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

test-cuda: setup
	$(BIN)/python -c "from tests.cuda.stand_ins import load; load()"
	$(BIN)/pytest --quiet -m stand_in --numprocesses 2 --dist worksteal tests/cuda

test-soak: setup
	$(BIN)/pytest --quiet -m soak --numprocesses 2 --dist worksteal

test-interop: setup .peers/torch/.installed .peers/paddlenlp/.installed
	$(BIN)/pytest --quiet -m interop --numprocesses 2 --dist loadfile

test-published: setup .peers/torch/.installed
	$(BIN)/pytest --quiet -m published

# A peer uses few of its modules, so compiling them all would only slow the install.
.peers/torch/.installed: tests/interop/requirements-torch.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --no-compile --requirement $<
	touch $@

.peers/paddlenlp/.installed: pyproject.toml | $(INSTALLED)
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --no-compile --editable ".[cpu,paddlenlp]"
	touch $@

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
