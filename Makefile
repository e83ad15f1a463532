# CVXPY needs OSQP, which has no build for a later Python yet.
PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
PIP := -m pip install --quiet --disable-pip-version-check
# The matrices are small, so one thread for each process is fastest.
export OMP_NUM_THREADS := 1

.PHONY: demo test pytest lint docs tutorials bench

demo: .venv/installed
	$(BIN)/python tutorials/demo.py

# A first run of mypy takes minutes on one core, so the linters run beside the tests.
test: .venv/installed
	$(MAKE) --no-print-directory --jobs 2 pytest lint

pytest: .venv/installed
	$(BIN)/pytest -q -n 2 --dist worksteal

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The API reference, in build/api.
docs: .venv/installed
	$(BIN)/python docs/build_api.py build/api

# Runs the notebooks in full, and stores their outputs.
tutorials: .venv/installed
	$(BIN)/jupyter execute --inplace tutorials/*.ipynb

# For example: make bench ARGS="--quick speed"
bench: .venv/installed .venv-vopy/installed
	$(BIN)/python -m benchmarks $(or $(ARGS),speed scale)

.venv/installed: pyproject.toml constraints.txt .python-version
	$(PYTHON) -m venv --clear .venv
	$(BIN)/python $(PIP) -c constraints.txt -e ".[dev]"
	touch $@

# VOPy needs an older BoTorch.
.venv-vopy/installed:
	$(PYTHON) -m venv .venv-vopy
	.venv-vopy/bin/python $(PIP) vopy==0.2.0
	touch $@
