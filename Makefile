PYTHON ?= python3
DEVICE ?= cuda
BIN := .venv/bin
TESTS ?= tests/orchestrator/execution

.PHONY: install demo test test-all test-oldest-ray lint benchmarks addresses gpu-check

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

# Its environment holds only Ray, and borrows all else from the main one.
test-oldest-ray: install
	$(BIN)/python -m venv .venv/oldest
	$(BIN)/python -c "import site; print(f'import site; site.addsitedir({site.getsitepackages()[0]!r})')" \
		> "$$(echo .venv/oldest/lib/python*/site-packages)/main.pth"
	.venv/oldest/bin/pip install --quiet --no-deps ray==2.52.0
	.venv/oldest/bin/python -m pytest $(TESTS)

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
