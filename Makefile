PYTHON ?= python3
UV := $(or $(shell command -v uv),.uv/bin/uv)
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: demo test test-long test-fast test-other-engines test-dbt test-deployment chaos simulate differential mysql bench bench-quick bench-pipeline bench-maintenance bench-changes bench-sql bench-joins bench-write-back bench-proposal bench-people bench-tables bench-dump bench-reconcile lint install

demo: $(INSTALLED)
	@exec $(BIN)/coexist demo $(ARGS)

test: $(INSTALLED)
	$(BIN)/pytest -n 2 --dist loadgroup -m "not long" $(ARGS)

test-long: $(INSTALLED)
	$(BIN)/pytest -n 2 --dist loadgroup -m long $(ARGS)

test-fast: $(INSTALLED)
	$(BIN)/pytest -n 2 --ignore tests/engines --ignore tests/end_to_end $(ARGS)

test-other-engines: $(INSTALLED)
	$(UV) run --frozen --group other-engines pytest tests/other_engines/*.py $(ARGS)

test-dbt: | $(UV)
	$(UV) run --frozen --isolated --no-group lint --group dbt pytest tests/dbt/*.py $(ARGS)

test-deployment: $(INSTALLED)
	$(BIN)/pytest tests/deployment/*.py $(ARGS)

chaos: $(INSTALLED)
	$(BIN)/python -m tests.chaos $(ARGS)

simulate: $(INSTALLED)
	$(BIN)/python -m tests.simulation $(ARGS)

differential: $(INSTALLED)
	$(BIN)/python -m tests.differential $(ARGS)

mysql: .mysql/bin/mysqld

.mysql/bin/mysqld:
	micromamba create --quiet --yes --prefix $(CURDIR)/.mysql --channel conda-forge mysql-server=8.4

bench: $(INSTALLED)
	$(BIN)/python -m benchmarks.three_numbers $(ARGS)

bench-quick: $(INSTALLED)
	$(BIN)/python -m benchmarks.three_numbers --quick $(ARGS)

bench-pipeline: $(INSTALLED)
	$(BIN)/python -m benchmarks.pipeline $(ARGS)

bench-changes: $(INSTALLED)
	$(BIN)/python -m benchmarks.changes $(ARGS)

bench-sql: $(INSTALLED)
	$(BIN)/python -m benchmarks.sql $(ARGS)

bench-joins: $(INSTALLED)
	$(BIN)/python -m benchmarks.joins $(ARGS)

bench-write-back: $(INSTALLED)
	$(BIN)/python -m benchmarks.write_back $(ARGS)

bench-proposal: $(INSTALLED)
	$(BIN)/python -m benchmarks.proposal $(ARGS)

bench-people: $(INSTALLED)
	$(BIN)/python -m benchmarks.people $(ARGS)

bench-tables: $(INSTALLED)
	$(BIN)/python -m benchmarks.many_tables $(ARGS)

bench-dump: $(INSTALLED)
	$(BIN)/python -m benchmarks.dump_demo $(ARGS)

bench-reconcile: $(INSTALLED)
	$(BIN)/python -m benchmarks.reconcile $(ARGS)

bench-maintenance: $(INSTALLED)
	$(BIN)/python -m benchmarks.maintenance $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(INSTALLED)

$(INSTALLED): pyproject.toml uv.lock | $(UV)
	$(UV) sync --frozen --compile-bytecode
	@touch $@

.uv/bin/uv:
	@echo "Installing uv into .uv/"
	@{ $(PYTHON) -m venv .uv && .uv/bin/pip install --quiet --disable-pip-version-check uv; } \
		|| { rm -rf .uv; $(PYTHON) -m pip install --quiet --target .uv uv; } \
		|| { echo "Error: uv cannot be installed. Check the network, and that $(PYTHON) has" \
			"venv or pip (Debian and Ubuntu: apt install python3-venv)." >&2; exit 1; }
