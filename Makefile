PYTHON ?= python3
BIN := .venv/bin
SOURCE := moot protocols scenarios tools
ON_POSTGRES := approvals budgets embeddings memory replay resume server
ON_OLDER_SDKS := chat cli debate hierarchy pipeline resume wires wire_faults
MOTION ?= A small team should ship on Fridays

.PHONY: demo test test-cluster test-interop lint bench clean

demo: .venv/local
	$(BIN)/moot debate "$(MOTION)" --model local:tiny

test: lint
	$(BIN)/python -m compileall -q $(SOURCE)
	$(BIN)/pytest -q -n auto --dist worksteal

# The tests start and stop their own servers. docs/cluster.md says how to install those.
test-cluster: .venv/dev
	@command -v temporal >/dev/null || { echo "Put temporal, and Postgres with pgvector, on PATH"; exit 1; }
	REQUIRE_POSTGRES=1 REQUIRE_PGVECTOR=1 $(BIN)/pytest -q tests/test_store_contract.py tests/test_postgres.py tests/cluster
	REQUIRE_POSTGRES=1 DEFAULT_STORE=postgres $(BIN)/pytest -q -n auto $(ON_POSTGRES:%=tests/test_%.py)

# CrewAI pins older SDKs than the rest take, so it has an environment of its own.
test-interop: .venv/interop/ready
	.venv/interop/bin/pytest -q --disable-warnings tests/interop $(ON_OLDER_SDKS:%=tests/test_%.py)

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict $(SOURCE)
	$(BIN)/lint-imports --no-logo

bench: .venv/dev
	$(BIN)/python -m compileall -q $(SOURCE)
	$(BIN)/python benchmarks/peers.py
	$(BIN)/python benchmarks/paths.py
	$(BIN)/python benchmarks/growth.py
	$(BIN)/python benchmarks/intervals.py
	$(BIN)/python benchmarks/evals.py
	$(BIN)/python benchmarks/guard.py
	$(BIN)/python benchmarks/recall.py
	$(BIN)/python benchmarks/serving.py
	$(BIN)/python benchmarks/viewer.py
	! command -v temporal >/dev/null || $(BIN)/python benchmarks/cluster.py

clean:
	rm -rf .venv build dist *.egg-info

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Moot needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt uv

.venv/interop/ready: pyproject.toml constraints.txt | $(BIN)/uv
	$(BIN)/uv venv -q --clear -p $(BIN)/python $(@D)
	$(BIN)/uv pip install -q -p $(@D) --compile-bytecode -c constraints.txt -e '.[autogen,crewai]' --group interop
	@touch $@

# One marker file for each extra that has been installed.
.venv/local .venv/dev: pyproject.toml constraints.txt | $(BIN)/uv
	$(BIN)/uv pip install -q -p .venv --compile-bytecode -c constraints.txt -e '.[$(@F)]'
	@touch $@
