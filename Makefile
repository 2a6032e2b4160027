BIN := .venv/bin
NATIVE := $(wildcard zero/mcts/ctree/*.pyx zero/mcts/ctree/*.h*)

.PHONY: setup demo test mypy pytest docs bench

setup: .venv/built

.venv/created: .python-version
	@PYTHON="$(PYTHON)" sh scripts/create_venv.sh
	touch $@

# Box2D builds from source with the SWIG of requirements-dev.txt, whose launcher fails under build isolation.
.venv/installed: .venv/created requirements-dev.txt
	$(BIN)/pip install --quiet -r requirements-dev.txt
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/pip install --quiet --no-build-isolation "gymnasium[box2d]"
	$(BIN)/pip install --quiet --no-deps dm-control==1.0.54
	touch $@

.venv/built: .venv/installed pyproject.toml setup.py $(NATIVE)
	$(BIN)/pip install --quiet --no-build-isolation --editable .
	touch $@

demo: setup
	$(BIN)/python zoo/lunarlander/lunarlander_disc_unizero_ppo_config.py

test: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(MAKE) --no-print-directory -j2 mypy pytest

mypy: setup
	$(BIN)/mypy

pytest: setup
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal

docs: setup
	$(BIN)/python docs/write_settings.py

# For example: make bench ARGS=--quick
bench: setup
	$(BIN)/python -m benchmarks $(ARGS)
