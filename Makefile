PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: demo test test-oldest lint format fuzz bench wheels test-kills test-cluster test-monitoring test-boot

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

demo: .venv/installed
	$(BIN)/ascdump demo

test: .venv/installed
	tests/install-programs
	$(BIN)/pytest --numprocesses 4

# The same tests with Python 3.10, and each dependency pinned to its lower bound.
OLDEST_PYTHON ?= python3.10
test-oldest:
	$(OLDEST_PYTHON) -m venv --clear .venv-oldest
	sed -nE 's/^ +"([A-Za-z_-]+)>=([0-9.]+).*/\1==\2/p' pyproject.toml > .venv-oldest/lowest.txt
	.venv-oldest/bin/pip install --quiet --constraint .venv-oldest/lowest.txt --editable '.[dev]'
	tests/install-programs
	PATH="$(CURDIR)/.venv-oldest/bin:$$PATH" .venv-oldest/bin/pytest --numprocesses 4

lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python hatch_build.py --strict

format: .venv/installed
	$(BIN)/ruff check --fix
	$(BIN)/ruff format

FUZZ_SECONDS ?= 120
fuzz: .venv/installed
	tests/install-programs fuzz
	$(BIN)/pip install --quiet --editable '.[fuzz]'
	$(BIN)/python -m tests.fuzz $(FUZZ_SECONDS)

# A baseline of the benchmarks, from this clone's history.
.venv-release: | .venv/installed
	$(BIN)/python -m pip install --quiet --target $@ 'git+file://$(CURDIR)@45f6271'

bench: .venv/installed .venv-release
	tests/install-programs
	$(BIN)/python hatch_build.py
	$(BIN)/python -m benchmarks

# The check comes first, since a build leaves out what does not compile.
WHEEL_COMPILERS ?= x86_64-linux-gnu-gcc aarch64-linux-gnu-gcc
wheels: .venv/installed
	for compiler in $(WHEEL_COMPILERS); do \
		CC=$$compiler $(BIN)/python hatch_build.py --strict && CC=$$compiler $(BIN)/hatchling build -t wheel || exit; \
	done

KILLS ?= 1000
test-kills: .venv/installed
	tests/install-programs
	$(BIN)/python hatch_build.py
	$(BIN)/python -m tests.kills $(KILLS)

test-cluster: .venv/installed
	$(BIN)/python -m tests.cluster

# With CI set, a program that is missing is a failure and not a skip.
test-monitoring: .venv/installed
	tests/install-programs
	CI=true $(BIN)/pytest tests/monitoring/check_prometheus.py

test-boot: .venv/installed
	CI=true $(BIN)/pytest --verbose --capture=no --timeout=3600 tests/boot/check_service.py
