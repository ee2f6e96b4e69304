# Each target installs what it needs into .venv. None needs root.

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip --quiet --disable-pip-version-check
INSTALL := $(PIP) install -c constraints.txt
TORCH := $(shell sed -n 's/^\(torch==[0-9.]*\).*/\1/p' constraints.txt)

.PHONY: help demo demo-device test lint soak bench test-arm
.NOTPARALLEL:

help:
	@sed -n 's/^\([a-z-]*\):.*## /make \1|/p' Makefile | awk -F'|' '{printf "%-18s %s\n", $$1, $$2}'

demo: $(VENV)/.demo ## simulated boards, an alert, and a model trained and pushed
	@$(MAKE) --no-print-directory --silent $(VENV)/.export || echo "PyTorch could not be installed; going on without it."
	@$(BIN)/oddwatch-sim demo

demo-device: $(VENV)/.demo ## the device's half alone, with no PyTorch to download
	@$(BIN)/oddwatch-sim demo --device-only

test: $(VENV)/.dev ## the tests
	$(BIN)/pytest -n 2 --dist worksteal -ra $(ARGS)

lint: $(VENV)/.dev ## ruff on everything, strict mypy on the source
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

soak: $(VENV)/.dev ## the long fault tests
	$(BIN)/pytest -m soak -ra $(ARGS)

bench: $(VENV)/.dev ## speed, memory and disk writes, beside their peers
	$(BIN)/python benchmarks/run.py $(ARGS)

test-arm: $(VENV)/.dev ## the agent on the aarch64 wheels, under QEMU
	bash tests/arm/run $(VENV) $(ARGS)

$(VENV)/.created:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("oddwatch needs Python 3.11 or later: make PYTHON=python3.11 ...")'
	$(PYTHON) -m venv $(VENV)
	@touch $@

$(VENV)/.demo: $(VENV)/.created pyproject.toml constraints.txt
	$(INSTALL) -e '.[demo]'
	@touch $@

# PyPI's torch brings several GB of CUDA. Take the CPU build from pip's own sources if they have it, else from PyTorch.
$(VENV)/.export: $(VENV)/.demo
	@echo "Installing PyTorch's CPU build (about 200 MB)."
	$(PIP) install --no-deps '$(TORCH)+cpu' 2>/dev/null \
		|| $(PIP) install --no-deps --index-url https://download.pytorch.org/whl/cpu '$(TORCH)'
	$(INSTALL) -e '.[export]'
	@touch $@

$(VENV)/.dev: $(VENV)/.export
	$(INSTALL) -e '.[cluster,dev]'
	@touch $@
