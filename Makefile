PYTHON ?= python3
BIN := .venv/bin
# PyPI's torch is a CUDA build of several GB. To choose another: make install TORCH="torch torchvision --index-url ..."
TORCH ?=

.PHONY: install demo lint test verify bench cuda

install: .venv/.installed

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(if $(TORCH),$(BIN)/pip install $(TORCH))
	$(BIN)/pip install --editable ".[cluster,dev]"
	touch $@

# TIAToolbox caps torch and brings some 180 packages, so it gets an environment of its own.
.venv-tiatoolbox/.installed: pyproject.toml
	$(PYTHON) -m venv .venv-tiatoolbox
	.venv-tiatoolbox/bin/pip install --editable ".[tiatoolbox]"
	touch $@

demo: install
	$(BIN)/pathomics demo

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/pytest

verify: install .venv-tiatoolbox/.installed
	$(BIN)/pytest -m verify -s

bench: install .venv-tiatoolbox/.installed
	$(BIN)/python -m scripts.bench

# Installs and downloads nothing, so that it runs on a closed GPU node: in .venv if there is one, else with PYTHON.
CUDA_PYTHON := $(or $(wildcard $(BIN)/python),$(PYTHON))
cuda:
	$(CUDA_PYTHON) -m pytest -m cuda tests/test_inference.py tests/test_cuda.py
	$(CUDA_PYTHON) -m scripts.bench.cuda
