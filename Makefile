PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

# Compiling modules as they are first imported is quicker than having pip compile them all.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test

demo: .venv/installed
	$(BIN)/opd-tf demo --overwrite

test: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -q --numprocesses 2 --dist loadfile --no-loadscope-reorder

.venv/installed: .python-version pyproject.toml setup.py
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --no-compile --editable ".[test]"
	touch $@
