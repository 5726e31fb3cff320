PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test lint

demo: $(INSTALLED)
	$(BIN)/trackalt demo -o demo

test: lint
	$(BIN)/pytest

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[train,dev]"
	touch $@

# tflite-runtime needs Python 3.11, and crashes beside TensorFlow. With this environment, `make test` covers it too.
.venv-tflite/installed: pyproject.toml
	$(PYTHON) -m venv .venv-tflite
	.venv-tflite/bin/pip install --quiet --editable ".[tflite]"
	touch $@
