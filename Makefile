PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-quick test-bounds check docs site benchmarks kafka

demo: .venv/has-core
	@printf '\n== 1. A stream: two links, two labels and a question\n\n'
	@cat replay_logs/first-events.jsonl
	@printf '\n== The answer\n\n'
	@$(BIN)/sapflow replay replay_logs/first-events.jsonl --out /dev/fd/3 3>&1 >/dev/null
	@printf '\n== 2. A backtest of 6,000 synthetic payments, whose labels come three days late\n\n'
	@$(BIN)/sapflow backtest replay_logs/synthetic-payments.csv --entity card --entity shop --feature amount \
		--time-column time --label-column outcome --positive fraud --delay 3d --budget 5/1d
	@printf '\n== What to try next\n\n'
	@echo 'Run ". .venv/bin/activate" to get the sapflow command, and follow a tutorial:'
	@echo '  docs/tutorials/graph.md          label a graph that changes'
	@echo '  docs/tutorials/table.md          take a table from its backtest to a live service'
	@echo '  docs/tutorials/mistake-bound.md  hold mistakes against a proven bound'

test: .venv/has-test
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile $(PYTEST_ARGS)

# The twins of the fast structures, the release's answers and states, and the manual's pages.
QUICK := $(addprefix tests/engine/,test_events.py test_scoreboard.py graph forests/test_twins.py released \
	models/test_experts.py runtime/test_batches.py signs/test_inputs.py retention/test_types.py \
	rows/test_schema.py rows/test_aggregates.py vertices/test_counts.py vertices/test_inputs.py \
	vertices/test_explain.py vertices/test_reasons.py) \
	$(addprefix tests/protocols/,formats/test_logs.py journal/test_applying.py journal/test_released.py) \
	tests/manual/test_pages.py
test-quick: .venv/has-test
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist loadfile $(QUICK) $(PYTEST_ARGS)

# The engine's property tests again, with every index in compiled code checked.
BOUNDED := compiled graph forests retention reads rows runtime/test_watches.py signs released vertices/test_counts.py vertices/test_corrections.py vertices/test_propagation.py models/test_boosting.py
SLOW := cache.py or million or test_leaps.py or test_scans.py or test_watches.py
YET := exactly_when_asked or in_slices or closed_a_cycle or the_search or its_budget
test-bounds: .venv/has-test
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=.venv/bounds-checked $(BIN)/python -m pytest \
		$(addprefix tests/engine/,$(BOUNDED)) -k "not ($(SLOW)) or $(YET)" $(PYTEST_ARGS)

check: .venv/has-checks
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The reference pages that come from the source.
docs: .venv/has-docs
	$(BIN)/python -m docgen

# The manual as a site, in site/. Any broken link fails it.
site: .venv/has-docs
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict

benchmarks: .venv/has-benchmarks
	$(BIN)/python -m benchmarks $(ONLY)

# Apache Kafka's own broker on 127.0.0.1:9092, until Ctrl-C. It needs Java and Maven.
kafka: .venv/has-kafka
	$(BIN)/python tests/kafka/broker.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-core: pyproject.toml | $(BIN)/python
	@echo 'Installing into .venv, which can take a few minutes.'
	$(BIN)/python -m pip install --quiet $(PIP_ARGS) --editable .
	touch $@

.venv/has-%: pyproject.toml | $(BIN)/python
	@echo 'Installing into .venv, which can take a few minutes.'
	$(BIN)/python -m pip install --quiet $(PIP_ARGS) --editable '.[$*]'
	touch $@
