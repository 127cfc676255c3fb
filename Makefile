PYTHON ?= python3
ENV := .conda
BIN := $(ENV)/bin
BOOTSTRAP := .bootstrap
PIP_ENV := .venv
PYTEST := -m pytest --numprocesses=2 --dist=worksteal

# Packages in the user's home folder must not shadow the environment's.
export PYTHONNOUSERSITE := 1
# conda-forge ships PyTorch uncompiled, so without bytecode each command would take seconds longer to start.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: generate demo test test-quick test-pip lint env

demo: env
	$(BIN)/hsd demo

# The tests' networks are too small to gain from threads.
test test-quick test-pip: export OMP_NUM_THREADS := 1

test: env
	$(BIN)/python $(PYTEST)

test-quick: env
	$(BIN)/python $(PYTEST) -m "not slow"

# What pip alone installs, on the newest Python and libraries. The model that it is tried on comes from .conda/.
test-pip: env $(PIP_ENV)/.complete
	$(PIP_ENV)/bin/python $(PYTEST) -m "not slow" --trainer=$(abspath $(BIN)/python)

lint: env
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# After changing a shipped config or the declaration of a setting.
generate: env
	$(BIN)/python scripts/generate.py

env: $(ENV)/.complete

# Debian's Python comes without ensurepip, and others without pip: either will do.
$(ENV)/.complete: environment.yml setup.py
	$(PYTHON) -m venv $(BOOTSTRAP) >/dev/null 2>&1 || $(PYTHON) -m venv --clear --without-pip --system-site-packages $(BOOTSTRAP)
	$(BOOTSTRAP)/bin/python -m pip install --quiet --disable-pip-version-check "py-rattler>=0.30" pyyaml
	$(BOOTSTRAP)/bin/python scripts/create_env.py environment.yml $(ENV)
	rm -rf $(BOOTSTRAP)
	touch $@

$(PIP_ENV)/.complete: .python-version setup.py
	python$(file < .python-version) -m venv --clear $(PIP_ENV)
	$(PIP_ENV)/bin/python -m pip install --quiet --disable-pip-version-check --editable ".[export,track]" pytest pytest-xdist
	touch $@
