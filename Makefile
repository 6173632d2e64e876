PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo test bench

setup:
	@$(PYTHON) tools/setup_env.py

demo: setup
	$(BIN)/o3d-picasso demo

test:
	@$(PYTHON) tools/setup_env.py test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile

bench:
	@$(PYTHON) tools/setup_env.py bench
	$(BIN)/python -m benchmarks $(ARGS)
