PYTHON ?= python3
# TORCH=cpu takes torch without CUDA, from its makers' own index.
TORCH ?= default
TORCH_CPU_INDEX ?= https://download.pytorch.org/whl/cpu
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: install run test lint benchmark findings test-slurm test-conda

install: $(INSTALLED)

# Installing also compiles the kernels, so it is redone when they change.
$(INSTALLED): pyproject.toml constraints.txt setup.py $(shell find fslm -name '*.[ch]')
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "fslm needs Python 3.11 or later: make PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
ifeq ($(TORCH),cpu)
	@echo "Installing torch for the CPU only: a download of about 0.2 GB."
	$(BIN)/python -m pip install --no-deps --index-url $(TORCH_CPU_INDEX) --constraint constraints.txt torch
else
	@$(BIN)/python -m pip show --quiet torch 2>/dev/null || echo "On Linux, torch and its CUDA libraries are a download of about 3 GB, and 5 GB on disk. With no GPU, press Ctrl-C and run: make install TORCH=cpu"
endif
	$(BIN)/python -m pip install --constraint constraints.txt --editable '.[dev]'
	touch $@

# Snakemake's own arguments: make run ARGS="-n --configfile studies/paper.yaml"
run: install
	$(BIN)/python -m fslm run $(ARGS)

test: install
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 8 --dist worksteal $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/python -m mypy
	$(BIN)/lint-imports

benchmark: install
	$(BIN)/python -m benchmarks.training $(ARGS)

findings: install
	$(BIN)/python -m findings

test-slurm: install
	$(BIN)/python -m pytest -m slurm tests/deployment/test_slurm.py $(ARGS)

test-conda: install
	$(BIN)/python -m pytest -m conda tests/deployment/test_conda.py $(ARGS)
