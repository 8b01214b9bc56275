PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-bounds check benchmarks

demo: .venv/has-core
	$(BIN)/sapflow replay replay_logs/digits.jsonl.gz

test: .venv/has-test
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile $(PYTEST_ARGS)

# The engine's property tests again, with every index in compiled code checked.
BOUNDED := compiled/test_cache.py::test_the_engines_kernels_check_their_bounds_exactly_when_asked_to \
	released graph forests signs vertices/test_counts.py learning/test_boosting.py test_engine.py
test-bounds: .venv/has-test
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=.venv/bounds-checked \
		$(BIN)/python -m pytest $(addprefix tests/engine/,$(BOUNDED)) $(PYTEST_ARGS)

check: .venv/has-checks
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: .venv/has-benchmarks
	$(BIN)/python -m benchmarks $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet $(PIP_ARGS) --editable .
	touch $@

.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet $(PIP_ARGS) --editable '.[$*]'
	touch $@
