PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

# Open3D's wheel lacks run_pipeline.py, so its tests need a checkout of Open3D-ML.
CHECKOUTS := $(OPEN3D_ML_ROOT) Open3D-ML ../Open3D-ML ../shared/Open3D-ML $(HOME)/Open3D-ML
OPEN3D_ML_SCRIPT ?= $(firstword $(wildcard $(CHECKOUTS:%=%/scripts/run_pipeline.py)))

# Or each of the tests' many processes would compile PyTorch's modules anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup demo test bench docs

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
	OPEN3D_ML_SCRIPT="$(abspath $(OPEN3D_ML_SCRIPT))" $(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile
	@test -n "$(OPEN3D_ML_SCRIPT)" || echo "NOT TESTED: Open3D-ML's run_pipeline.py. Clone Open3D-ML beside this folder, or set OPEN3D_ML_SCRIPT."

bench:
	@$(PYTHON) tools/setup_env.py bench
	$(BIN)/python -m benchmarks $(ARGS)

docs:
	@$(PYTHON) tools/setup_env.py docs
	$(BIN)/zensical build --clean --strict
