PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin

.PHONY: demo test lint format bench

demo: $(VENV)/.core
	$(BIN)/imitation-envs demo

test: $(VENV)/.dev
	$(BIN)/pytest -n 2

# mypy needs the package in its installed shape, with wrappers/ and experts/ inside it.
lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/typed && mkdir -p build/typed
	cp -R imitation_envs build/typed/ && cp -R wrappers experts build/typed/imitation_envs/
	cd build/typed && $(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache -p imitation_envs

format: $(VENV)/.dev
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

# Name some tables to measure only those, as in: make bench TABLES="envs wrappers"
bench: $(VENV)/.dev
	$(BIN)/python benchmarks/run.py $(TABLES)

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/pip install --quiet --editable .
	touch $@

# The tests run on the release of torch that the figures in docs/ were measured with.
$(VENV)/.dev: pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/pip install --quiet torch==2.13.0 --editable '.[dev]'
	touch $@ $(VENV)/.core
