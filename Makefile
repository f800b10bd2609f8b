PYTHON ?= python3
BIN = .venv/bin
# The tests write and delete many small files, which is twice as quick in memory, if 4 GB are free.
IN_MEMORY = $(shell df -Pk /dev/shm 2>/dev/null | awk '$$4 + 0 > 4e6 { print "TMPDIR=/dev/shm" }')
# They also start many processes, and each would otherwise compile every module again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow test-services lint bench

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

demo: .venv/ready
	$(BIN)/outsift demo

test: .venv/ready
	$(IN_MEMORY) $(BIN)/pytest --numprocesses 2 --dist worksteal

test-slow: .venv/ready
	$(IN_MEMORY) $(BIN)/pytest --numprocesses 2 --dist worksteal -m slow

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
