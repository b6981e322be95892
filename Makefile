# The Python of .python-version, on which every extra installs; without it, 3.15 or a later one that is the default.
PYTHON ?= $(shell sh .ci/find-python $$(cat .python-version) 3.15 || (cd / && python3 -c 'import sys; print(sys.executable)'))
VENV ?= .venv
BIN := "$(abspath $(VENV))/bin"

.PHONY: install demo test lint format bench

demo: $(VENV)/.core
	$(BIN)/imitation-envs demo

install: $(VENV)/.dev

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
	@"$(PYTHON)" -c 'import sys; sys.exit(sys.version_info < (3, 14))' || \
		{ echo "Python 3.14 or later is needed: install it, or name it as in make PYTHON=/path/to/python"; exit 1; }
	"$(PYTHON)" -m venv $(VENV)

$(VENV)/.core: pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.dev: pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ $(VENV)/.core
