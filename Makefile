PYTHON ?= python3
BIN = .venv/bin

.PHONY: demo test test-services lint bench

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

demo: .venv/ready
	$(BIN)/outsift demo

test: .venv/ready
	$(BIN)/pytest --numprocesses 2 --dist worksteal

# Slurm, an S3 server and a browser. The script installs what is missing.
test-services: .venv/ready
	sh tests/services/install.sh
	$(BIN)/pytest -m services

# mypy cannot follow setuptools' mapping of three folders into one package, so it gets a copy.
lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/typed && mkdir -p build/typed
	cp -R pipeline build/typed/outsift && cp -R workers storage build/typed/outsift
	MYPYPATH=build/typed $(BIN)/mypy -p outsift

bench: .venv/ready
	$(BIN)/python -m pip install --quiet --editable ".[bench]"
	$(BIN)/python benchmarks/speed.py
