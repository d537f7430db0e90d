PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo quick test lint docs benchmark

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit("Python 3.11 or later is needed: make PYTHON=python3.11" * (sys.version_info < (3, 11)) or 0)'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@# W&B's own search, for the tests. It asks for NumPy 1, which OpenCV cannot use, and works with NumPy 2.
	$(BIN)/pip install --quiet --no-deps sweeps==0.3.0 jsonref==1.1.0
	touch $@

demo: setup
	$(BIN)/mer demo

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: setup
	$(BIN)/zensical build --clean --strict

# The tests of logic: readers, folds, scores, batches, preprocessing and the spotter's rules. They train next to nothing.
quick: lint
	$(BIN)/pytest --numprocesses 2 --dist worksteal tests/readers tests/evaluation tests/data tests/preprocess \
		tests/inference/test_events.py --ignore tests/evaluation/test_units.py --ignore tests/preprocess/test_prepare.py

test: lint docs
	$(BIN)/pytest --numprocesses 2 --dist worksteal

benchmark: setup
	$(BIN)/python -m benchmarks
