PYTHON ?= python3
BIN := .venv/bin
# PyPI's torch is a CUDA build of several GB. To choose another: make install TORCH="torch torchvision --index-url ..."
TORCH ?=

.PHONY: install demo lint test verify bench cuda cellprofiler

install: .venv/.installed

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(if $(TORCH),$(BIN)/pip install $(TORCH))
	$(BIN)/pip install --editable ".[anndata,cluster,omics,survival,timm,viewer,dev]"
	touch $@

# TIAToolbox caps torch and brings some 180 packages, so it gets an environment of its own.
.venv-tiatoolbox/.installed: pyproject.toml
	$(PYTHON) -m venv .venv-tiatoolbox
	.venv-tiatoolbox/bin/pip install --editable ".[tiatoolbox]"
	touch $@

# CellProfiler needs Python 3.9, NumPy 1, gcc and a JDK. Its Java bridge must build against that NumPy.
CONDA ?= micromamba
cellprofiler: .venv-cellprofiler/.installed
.venv-cellprofiler/.installed:
	$(CONDA) create -y -p $(abspath $(@D)) -c conda-forge python=3.9 pip
	$(@D)/bin/pip install numpy==1.24.4 'setuptools<70' wheel
	$(@D)/bin/pip install --no-build-isolation numpy==1.24.4 scipy==1.9.0 mahotas==1.4.18 \
		python-javabridge==4.0.4 cellprofiler-core==4.2.8.1
	$(@D)/bin/pip install --no-deps cellprofiler==4.2.8.1
	touch $@

demo: install
	$(BIN)/pathomics demo

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npx --yes @biomejs/biome@2.6.13 check --error-on-warnings

# Some mirrors set a timeout of years, which overflows in httpcore2 2.19. Threads that spin slow the other worker.
test: lint
	HF_HUB_ETAG_TIMEOUT=600 OMP_WAIT_POLICY=PASSIVE $(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder

verify: install .venv-tiatoolbox/.installed cellprofiler
	$(BIN)/pytest -m verify -s

# Without its dependencies, OpenVINO has no telemetry.
bench: install .venv-tiatoolbox/.installed
	$(BIN)/pip install onnx onnxruntime
	$(BIN)/pip install --no-deps openvino
	$(BIN)/python -m scripts.bench

# Installs and downloads nothing, so that it runs on a closed GPU node: in .venv if there is one, else with PYTHON.
CUDA_PYTHON := $(or $(wildcard $(BIN)/python),$(PYTHON))
cuda:
	$(CUDA_PYTHON) -m pytest -m cuda tests/test_inference.py tests/test_cuda.py tests/test_stain.py
	$(CUDA_PYTHON) -m scripts.bench.cuda
