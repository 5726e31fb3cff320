PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
INSTALLED_FOR_DEMO := .venv/installed-train
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable

.PHONY: bench constraints demo soak test test-bounds test-device lint

demo: $(INSTALLED_FOR_DEMO)
	$(BIN)/trackalt demo -o demo

# tests/conftest.py orders the files. With its cache named, the tests of the agent share the compiled code too.
test: lint
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 NUMBA_CACHE_DIR="$(CURDIR)/.venv/numba" \
		$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

# Compiled code checks no index. This runs the parsers' tests with Numba's checks on, and with a cache of their own.
PARSER_TESTS := $(addprefix tests/bridge/test_,$(addsuffix .py,asterix_oracle asterix_reader csv_reader csv_writer formats jit noise \
	outputs short_cuts truth_decoders)) \
	tests/analysis/test_asterix_files.py
test-bounds: $(INSTALLED)
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=.venv/numba-bounds $(BIN)/pytest --numprocesses 2 --dist loadfile $(PARSER_TESTS)

# Rewrites the tables in benchmarks/README.md. Options go in ARGS, as in `make bench ARGS="--only latency"`.
bench: $(INSTALLED)
	$(BIN)/python -m benchmarks.speed $(ARGS)

# 20 million updates and every fault. `make test` has a short version. Options go in ARGS, as in ARGS="--seed 2".
soak: $(INSTALLED)
	$(BIN)/python -m benchmarks.soak $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(INSTALLED_FOR_DEMO): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) ".[train]"
	touch $@

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) ".[train,dev,bench]"
	touch $(INSTALLED_FOR_DEMO) $@

# Pins the versions now in .venv. uv keeps those that it finds in its output file, and adds what other systems need.
constraints:
	$(PYTHON) -m venv .venv-uv
	.venv-uv/bin/pip install --quiet uv
	$(BIN)/pip list --format=freeze --exclude-editable > .venv-uv/pins.txt
	.venv-uv/bin/uv pip compile pyproject.toml --extra train --extra dev --extra bench --universal --python-version 3.11 \
		--quiet --no-annotate --custom-compile-command "make constraints" --output-file .venv-uv/pins.txt
	cp .venv-uv/pins.txt constraints.txt

# tflite-runtime needs Python 3.11, and crashes beside TensorFlow. With this environment, `make test` covers it too.
.venv-tflite/installed: pyproject.toml
	$(PYTHON) -m venv .venv-tflite
	.venv-tflite/bin/pip install --quiet --editable ".[tflite]"
	touch $@

# Boots an emulated ARM machine. Needs a Debian host.
DEVICE_PACKAGES := qemu-system-arm qemu-utils mmdebstrap fakeroot cpio e2fsprogs fdisk dosfstools mtools openssh-client
test-device: $(INSTALLED)
	[ "$$(dpkg-query -W -f '$${Status}\n' $(DEVICE_PACKAGES) | grep -c 'ok installed')" = $(words $(DEVICE_PACKAGES)) ] || \
		$$([ "$$(id -u)" = 0 ] || echo sudo) sh -c 'apt-get update -q && apt-get install -qy --no-install-recommends $(DEVICE_PACKAGES)'
	PATH="$$PATH:/usr/sbin" $(BIN)/pytest tests/device --exitfirst --verbose --durations=0 --log-cli-level=INFO
