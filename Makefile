# `make demo` and `make test` need only Python 3.11 or later; each installs what it lacks into .venv.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --disable-pip-version-check --constraint constraints.txt
STUBS_TO ?= proto
# Only the modules that get imported are compiled, at first use, so their bytecode must be kept.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint stubs check-stubs check-install check-compose soak bench

demo: $(VENV)/has-mixwell
	$(BIN)/mixwell demo

test: $(VENV)/has-test
	tests/install-zookeeper.sh
	$(BIN)/python -m pytest --numprocesses 3 --dist loadgroup --no-loadscope-reorder

lint: $(VENV)/has-lint check-stubs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

soak: $(VENV)/has-test
	tests/install-zookeeper.sh
	$(BIN)/python -m pytest --capture=no tests/system/soak.py

check-install:
	PYTHON=$(PYTHON) tests/check-install.sh

# Needs a Docker engine. Add NO_REGISTRY=1 where the official images cannot be pulled.
check-compose: $(VENV)/has-test
	PYTHON=$(BIN)/python tests/check-compose.sh

bench: $(VENV)/has-bench
	$(BIN)/python -m benchmarks cases targets

# Generated code refuses to load on a protobuf older than its generator, so that is the oldest we support.
stubs: $(VENV)/protoc/bin/python
	$< -m grpc_tools.protoc --proto_path=proto --python_out=$(STUBS_TO) --pyi_out=$(STUBS_TO) proto/mixwell_proto/v1/*.proto

check-stubs:
	fresh=$$(mktemp -d) && trap 'rm -r "$$fresh"' EXIT && $(MAKE) stubs STUBS_TO="$$fresh" && \
		diff --exclude='*.proto' --exclude='__*' "$$fresh/mixwell_proto/v1" proto/mixwell_proto/v1

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-mixwell: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

$(VENV)/has-%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[$*]'
	touch $@

$(VENV)/protoc/bin/python: | $(BIN)/python
	$(PYTHON) -m venv $(VENV)/protoc
	$@ -m pip install --quiet --disable-pip-version-check grpcio-tools==1.76.0 || { rm -r $(VENV)/protoc; false; }
