PYTHON ?= python3
BIN := .venv/bin
UV_PIP := $(BIN)/python -m uv --quiet pip
PYTEST := $(BIN)/pytest

export AWS_EC2_METADATA_DISABLED := true
export CHECKPOINT_DISABLE := 1
export DISABLE_TELEMETRY := 1
export DO_NOT_TRACK := 1
export npm_config_update_notifier := false

.PHONY: demo test lint tools bench pins

demo: .venv/.demo
	@$(BIN)/python -m scripts.demo

# Only the install tests need a network: they fetch fb's dependencies from the package index.
test: .venv/.test $(if $(FB_DEEP_TESTS),.venv/.fuzz)
	@$(MAKE) --no-print-directory --jobs 2 lint tools
	scripts/loopback_only $(PYTEST) --numprocesses 3 --dist loadfile --ignore tests/test_install.py
	$(PYTEST) tests/test_install.py

lint: .venv/.test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

tools: .venv/.test
	@$(BIN)/python scripts/install_tools.py test

bench: .venv/.test
	@$(BIN)/python scripts/install_tools.py bench
	$(BIN)/python -m benchmarks $(SUBJECTS)

pins: .venv/.test
	{ head -n 1 constraints.txt; $(UV_PIP) freeze --exclude-editable --exclude pip --exclude setuptools; } > .venv/pins
	mv .venv/pins constraints.txt

# Each stamp is named after the extra in pyproject.toml that it installs.
.venv/.demo .venv/.fuzz .venv/.test: .venv/.%: pyproject.toml constraints.txt | $(BIN)/uv
	$(UV_PIP) install --python $(BIN)/python --compile-bytecode --constraints constraints.txt --editable '.[$*]'
	@touch $@

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.version_info < (3, 11) and sys.exit("fb needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt uv
