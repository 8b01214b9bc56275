PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-bounds check benchmarks kafka

demo: .venv/has-core
	$(BIN)/sapflow replay replay_logs/digits.jsonl.gz

test: .venv/has-test
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile $(PYTEST_ARGS)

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

benchmarks: .venv/has-benchmarks
	$(BIN)/python -m benchmarks $(ONLY)

# Apache Kafka's own broker on 127.0.0.1:9092, until Ctrl-C. It needs Java and Maven.
kafka: .venv/has-kafka
	$(BIN)/python tests/kafka/broker.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet $(PIP_ARGS) --editable .
	touch $@

.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet $(PIP_ARGS) --editable '.[$*]'
	touch $@
