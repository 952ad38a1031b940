# The first supported Python that is installed. A version manager's stub may exist and not run.
IS_SUPPORTED := import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15))
PYTHON ?= $(shell for name in python3.11 python3.12 python3.13 python3.14 python3; do \
	$$name -c '$(IS_SUPPORTED)' 2>/dev/null && echo $$name && break; done)
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet
INSTALL := $(PIP) --constraint constraints.txt --editable
CPU_TORCH := --no-deps $(shell grep '^torch==' constraints.txt)+cpu
CPU_TORCH_INDEX ?= https://download.pytorch.org/whl/cpu
READY := .venv/.ready
PAGE := src/nearshot/web/static

.PHONY: label demo test test-wheel check benchmarks

# For a file of your own: make label ARGS="rows.csv --target topic"
label: ARGS ?= examples/inbox.csv --target topic --classes examples/inbox_topics.csv
label: .venv/.core
	$(BIN)/nearshot label $(ARGS)

demo: .venv/.core
	$(BIN)/python examples/demo.py

# A process for each core, with one thread each: idle threads spin, and stall a busy machine.
# Without SCIPY_ARRAY_API, scikit-learn skips one of its estimator checks.
test: $(READY)
	tests/install_programs.sh $(BIN)
	node --test --test-reporter dot tests/page/*.test.js
	OMP_NUM_THREADS=1 SCIPY_ARRAY_API=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile $(ARGS)

# As a user installs it: from a wheel, with no constraints, and away from the checkout.
test-wheel:
	tests/installed/run.sh $(PYTHON)

check: $(READY) node_modules/.ready build/api.d.ts
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	npx eslint --max-warnings 0 $(PAGE) tests/page
	npx prettier --check $(PAGE) tests/page
	npx tsc

benchmarks: $(READY) .venv-setfit/.ready .venv-asreview/.ready .venv-umap/.ready
	$(INSTALL) ".[benchmarks]"
	$(BIN)/python -m benchmarks --data $(DATA) $(ARGS)

# These peers need other versions of some libraries than nearshot's.
.venv-%/.ready: benchmarks/%.txt
	$(PYTHON) -m venv .venv-$*
	.venv-$*/bin/python -m pip install --quiet --requirement $<
	touch $@

# The scripts are checked against the types of the server's own models.
build/api.d.ts: $(READY) node_modules/.ready $(wildcard src/nearshot/web/page_*.py) src/nearshot/labelling/review.py
	mkdir -p build
	$(BIN)/python tests/page/print_openapi.py > build/openapi.json
	npx openapi-typescript build/openapi.json --output $@ --root-types --root-types-no-schema-prefix --default-non-nullable false

node_modules/.ready: package-lock.json
	npm ci --silent
	touch $@

# On Linux, PyTorch's usual build brings several GB of CUDA, which is of no use without a GPU.
# The CPU build is taken from pip's own sources if they have it, as a mirror may.
.venv/.core: pyproject.toml constraints.txt
	$(if $(PYTHON),,$(error nearshot needs Python 3.11 to 3.14. Install one, or name it with PYTHON=))
	@echo "Installing nearshot into .venv, which takes a few minutes."
	$(PYTHON) -m venv .venv
	@[ "$$(uname)" != Linux ] || nvidia-smi --list-gpus >/dev/null 2>&1 \
		|| $(PIP) $(CPU_TORCH) 2>/dev/null \
		|| $(PIP) $(CPU_TORCH) --index-url $(CPU_TORCH_INDEX) \
		|| echo "PyTorch's CPU build could not be fetched, so its usual build is taken."
	$(INSTALL) .
	touch $@

$(READY): .venv/.core
	$(INSTALL) ".[dev,text,images,spss,cluster]"
	touch $@
