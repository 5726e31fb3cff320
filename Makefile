PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: bench demo soak test test-device lint

demo: $(INSTALLED)
	$(BIN)/trackalt demo -o demo

test: lint
	$(BIN)/pytest

# Rewrites the tables in docs/performance.md. Options go in ARGS, as in `make bench ARGS="--only latency"`.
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

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[train,dev,bench]"
	touch $@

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
