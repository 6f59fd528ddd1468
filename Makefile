# To choose the interpreter: make PYTHON=/path/to/python
BIN := .venv/bin

.PHONY: run setup test test-fast coverage lint hooks constraints

run: .venv/installed
	@$(BIN)/markov-bot

setup: .venv/installed
	@$(BIN)/markov-bot setup

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses auto

test-fast: .venv/installed-dev
	$(BIN)/pytest --numprocesses auto -m "not slow"

coverage: .venv/installed-dev
	$(BIN)/pytest --numprocesses auto --cov --cov-report=term --cov-report=html

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

hooks: .venv/installed-dev
	$(BIN)/pre-commit install

# Pins the latest versions that pyproject.toml allows. It needs an existing .venv, but does not
# update it first, as the old pins may conflict with pyproject.toml.
constraints:
	$(BIN)/python scripts/generate_constraints.py

.venv/installed: pyproject.toml constraints.txt .python-version $(BIN)/python
	@sh scripts/install-venv.sh
	@touch $@

.venv/installed-dev: .venv/installed
	@sh scripts/install-venv.sh --group dev
	@touch .venv/installed $@

# An empty rule: .venv is created again if its interpreter has been uninstalled.
$(BIN)/python:
