PYTHON ?= python3
BIN := .venv/bin
SOURCE := crews moot protocols scenarios tools
ON_POSTGRES := guard/test_approvals guard/test_provenance_properties journal/test_budgets \
	memory/test_embeddings memory/test_memory runtime/test_replay runtime/test_resume runtime/test_steering \
	runtime/test_threads server/test_server tools/test_workspace_durability
ON_OLDER_SDKS := cli/test_cli models/test_wires protocols/test_chat protocols/test_debate protocols/test_hierarchy \
	protocols/test_pipeline runtime/test_resume
MOTION ?= A small team should ship on Fridays
MODEL ?= local:tiny
HISTORIES ?= 10000
SEED ?= 1
AG_UI_CLIENT := 1.0.5
# Where bytecode is switched off, as in many containers, each worker would compile every test again.
PYTEST := PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -q -n auto --dist worksteal

.PHONY: demo test pytest test-slow soak test-cluster test-interop lint docs bench vendor clean

demo: .venv/local
	$(BIN)/moot debate "$(MOTION)" --model $(MODEL)

# Side by side, since mypy uses one core.
test: .venv/dev .venv/node/ag-ui-$(AG_UI_CLIENT)
	@$(MAKE) --no-print-directory -j2 lint pytest

pytest: .venv/dev
	$(BIN)/python -m compileall -q $(SOURCE)
	$(PYTEST) -m "not slow"

test-slow: .venv/dev
	$(BIN)/python -m compileall -q $(SOURCE)
	$(PYTEST) -m slow

soak: .venv/dev
	PYTHONPATH=tests $(BIN)/python -m simulation.soak $(HISTORIES) $(SEED)

# The tests start and stop their own servers. docs/cluster.md says how to install those.
test-cluster: .venv/dev
	@command -v temporal >/dev/null || { echo "Put temporal, and Postgres with pgvector, on PATH"; exit 1; }
	REQUIRE_POSTGRES=1 REQUIRE_PGVECTOR=1 $(BIN)/pytest -q tests/store/test_store_contract.py tests/store/test_postgres.py \
		tests/memory/test_fusion.py tests/cluster
	REQUIRE_POSTGRES=1 DEFAULT_STORE=postgres $(BIN)/pytest -q -n auto --dist worksteal $(ON_POSTGRES:%=tests/%.py)

# CrewAI pins older SDKs than the rest take, so it has an environment of its own.
test-interop: .venv/interop/ready
	.venv/interop/bin/pytest -q --disable-warnings tests/interop/frameworks $(ON_OLDER_SDKS:%=tests/%.py)

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict $(SOURCE)
	$(BIN)/lint-imports --no-logo

docs: .venv/docs
	$(BIN)/mkdocs build
	@echo "To read it: $(BIN)/python -m http.server -b 127.0.0.1 -d build/site"

bench: .venv/dev
	$(BIN)/python -m compileall -q $(SOURCE)
	$(BIN)/python benchmarks/peers.py
	$(BIN)/python benchmarks/streaming.py
	$(BIN)/python benchmarks/paths.py
	$(BIN)/python benchmarks/growth.py
	$(BIN)/python benchmarks/stored_runs.py
	$(BIN)/python benchmarks/threads.py
	$(BIN)/python benchmarks/intervals.py
	$(BIN)/python benchmarks/tuning_errors.py
	$(BIN)/python benchmarks/evals.py
	$(BIN)/python benchmarks/guard.py
	$(BIN)/python benchmarks/injection.py
	$(BIN)/python benchmarks/recall.py
	$(BIN)/python benchmarks/serving.py
	$(BIN)/python benchmarks/viewer.py
	$(BIN)/python benchmarks/workspace.py
	$(BIN)/python benchmarks/batching.py
	! command -v temporal >/dev/null || $(BIN)/python benchmarks/cluster.py

# The viewer's libraries are in the repository. This fetches them again, and needs npm.
vendor:
	sh moot/server/vendor/fetch.sh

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

# AG-UI's own client, for tests/server/test_ag_ui.py. Without npm its tests are skipped.
.venv/node/ag-ui-$(AG_UI_CLIENT): | $(BIN)/uv
	! command -v npm >/dev/null || { npm install --prefix $(@D) --no-save --no-package-lock --ignore-scripts \
		--no-audit --no-fund --loglevel error @ag-ui/client@$(AG_UI_CLIENT) && touch $@; }

.venv/docs: pyproject.toml constraints.txt | $(BIN)/uv
	$(BIN)/uv pip install -q -p .venv -c constraints.txt --group docs
	@touch $@

# One marker file for each extra that has been installed.
.venv/local .venv/dev: pyproject.toml constraints.txt | $(BIN)/uv
	$(BIN)/uv pip install -q -p .venv --compile-bytecode -c constraints.txt -e '.[$(@F)]'
	@touch $@
