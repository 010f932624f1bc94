PYTHON ?= python3
DEVICE ?= cuda
BIN := .venv/bin

.PHONY: install demo test test-all lint benchmarks addresses gpu-check

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/dabench grid run quickstart

test: install
	$(BIN)/pytest -m 'not slow' --numprocesses 2 --dist loadfile

test-all: install
	$(BIN)/pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmarks: install
	$(BIN)/python -m benchmarks

# Contacts every publisher and mirror, which no test does.
addresses: install
	$(BIN)/python -m dabench.datasets.prepare.addresses

# Installs nothing: PYTHON needs only torch, torchvision, numpy, pyarrow, safetensors and pytest.
gpu-check:
	PYTHONPATH=src $(PYTHON) -m benchmarks.gpu_check --device $(DEVICE)
