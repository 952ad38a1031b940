PYTHON ?= python3.11
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
READY := .venv/.ready
PAGE := src/nearshot/web/static

.PHONY: demo test check benchmarks

demo: .venv/.core
	$(BIN)/python examples/demo.py

# A process for each core, with one thread each: idle threads spin, and stall a busy machine.
# Without SCIPY_ARRAY_API, scikit-learn skips one of its estimator checks.
test: $(READY)
	OMP_NUM_THREADS=1 SCIPY_ARRAY_API=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile $(ARGS)

check: $(READY) node_modules/.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	npx eslint --max-warnings 0 $(PAGE)
	npx prettier --check $(PAGE)/*.js $(PAGE)/*.css $(PAGE)/*.html

benchmarks: $(READY) .venv-setfit/.ready
	$(INSTALL) ".[benchmarks]"
	$(BIN)/python -m benchmarks --data $(DATA) $(ARGS)

# SetFit needs other versions of transformers than nearshot's.
.venv-setfit/.ready: benchmarks/setfit.txt
	$(PYTHON) -m venv .venv-setfit
	.venv-setfit/bin/python -m pip install --quiet --requirement $<
	touch $@

node_modules/.ready: package-lock.json
	npm ci --silent
	touch $@

.venv/.core: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) .
	touch $@

$(READY): .venv/.core
	$(INSTALL) ".[dev,text,images,cluster]"
	touch $@
