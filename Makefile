PYTHON ?= python3.11
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo test check benchmarks

demo: $(READY)
	$(BIN)/python examples/demo.py

# Without the variable, scikit-learn skips one of its estimator checks.
test: $(READY)
	SCIPY_ARRAY_API=1 $(BIN)/pytest $(ARGS)

check: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

benchmarks: $(READY) .venv-setfit/.ready
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[benchmarks]"
	$(BIN)/python -m benchmarks --data $(DATA) $(ARGS)

# SetFit needs other versions of transformers than nearshot's.
.venv-setfit/.ready: benchmarks/setfit.txt
	$(PYTHON) -m venv .venv-setfit
	.venv-setfit/bin/python -m pip install --quiet --requirement $<
	touch $@

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev,text,images,cluster]"
	touch $@
