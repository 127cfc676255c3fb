PYTHON ?= python3
ENV := .conda
BIN := $(ENV)/bin
BOOTSTRAP := .bootstrap

# Packages in the user's home folder must not shadow the environment's.
export PYTHONNOUSERSITE := 1

.PHONY: demo test test-quick lint env

demo: env
	$(BIN)/hsd demo

test: env
	$(BIN)/python -m pytest

test-quick: env
	$(BIN)/python -m pytest -m "not slow"

lint: env
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

env: $(ENV)/.complete

# Debian's Python comes without ensurepip, and others without pip: either will do.
$(ENV)/.complete: environment.yml setup.py
	$(PYTHON) -m venv $(BOOTSTRAP) >/dev/null 2>&1 || $(PYTHON) -m venv --clear --without-pip --system-site-packages $(BOOTSTRAP)
	$(BOOTSTRAP)/bin/python -m pip install --quiet --disable-pip-version-check "py-rattler>=0.22,<0.31" pyyaml
	$(BOOTSTRAP)/bin/python scripts/create_env.py environment.yml $(ENV)
	rm -rf $(BOOTSTRAP)
	touch $@
