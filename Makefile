# Every target builds .venv if necessary. make is optional: see the README.

DATA ?= plantvillage:Apple
RECIPE ?= apple
RUN ?=
BENCHMARK_DATA ?= ../shared/data
BENCHMARK_OPTIONS ?=
SOURCE ?= sample
PAPER ?=
SCALE ?= reduced
BACKEND ?= tensorflow
FOLDS ?= 3
SEEDS ?= 1
APPLE ?= $(or $(wildcard $(BENCHMARK_DATA)/apple.csv),plantvillage:Apple)
WHEAT ?= $(wildcard $(BENCHMARK_DATA)/wheat.csv)
COFFEE ?= $(wildcard $(BENCHMARK_DATA)/coffee.csv)
PRETRAINING ?= $(wildcard $(BENCHMARK_DATA)/plantvillage/raw/color)
# All 38 classes are used only where a local checkout has them.
ALL_CROPS ?= $(if $(word 38,$(shell ls "$$PLANTKERAS_PLANTVILLAGE/raw/color" 2>/dev/null | tr ' ' _)),plantvillage)
TEST_WORKERS ?= 2
PYTHON ?= python3
GPU ?= $(shell nvidia-smi -L >/dev/null 2>&1 && echo yes)
export PLANTKERAS_CACHE ?= $(CURDIR)/tfrecords

UV := .tools/bin/uv
BIN := .venv/bin
BASE := .venv/.base $(if $(filter yes,$(GPU)),.venv/.gpu)
DEV := $(BASE) .venv/.dev
# Without bytecode, the first import of TensorFlow takes several times as long.
INSTALL := $(UV) pip install --quiet --python $(BIN)/python --compile-bytecode --constraints requirements.lock
# Work stealing keeps each worker on consecutive tests, so few module fixtures are built twice.
PYTEST := $(BIN)/pytest --numprocesses $(TEST_WORKERS) --dist worksteal

.PHONY: help demo train-apple test test-all lint jupyter notebooks benchmark reproduce lock

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "make %-13s %s\n", $$1, $$2}' Makefile

demo: $(BASE) ## Train on synthetic leaves, and predict on a few images
	@$(BIN)/python examples/demo.py

train-apple: $(BASE) ## Train on apple leaves [DATA=…] [RUN=…] [RECIPE=apple-paper]
	@$(BIN)/plantkeras train "$(DATA)" --recipe "$(RECIPE)" $(if $(RUN),--out "$(RUN)")

test: $(DEV) ## Run the tests that are not marked slow [TEST_WORKERS=2]
	$(PYTEST) -m "not slow"

test-all: $(DEV) ## Run every test
	$(PYTEST)

lint: $(DEV) ## Check style, types and imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

jupyter: $(BASE) .venv/.notebooks ## Open the notebooks in JupyterLab
	$(BIN)/jupyter lab notebooks

notebooks: $(DEV) ## Execute every notebook, into runs/notebooks [SOURCE=…]
	NOTEBOOK_SOURCE="$$(test -e "$(SOURCE)" && realpath "$(SOURCE)" || echo "$(SOURCE)")" $(BIN)/python notebooks/execute.py

benchmark: $(BASE) .tools/peers/.installed ## Compare with the peers, and time every command [BENCHMARK_DATA=…]
	$(BIN)/python benchmarks/against_peers.py "$(BENCHMARK_DATA)" .tools/peers/bin/python $(BENCHMARK_OPTIONS)

reproduce: $(if $(filter jax,$(BACKEND)),$(DEV),$(BASE)) ## Run the papers' comparisons [PAPER=yan] [SCALE=paper] [WHEAT=…]
	@$(BIN)/python -m reproduce $(PAPER) --scale "$(SCALE)" --backend "$(BACKEND)" --folds "$(FOLDS)" --seeds "$(SEEDS)" \
		--apple "$(APPLE)" --wheat "$(WHEAT)" --coffee "$(COFFEE)" --all-crops "$(ALL_CROPS)" --pretraining "$(PRETRAINING)"

lock: $(UV) ## Regenerate requirements.lock with the latest releases
	$(UV) pip compile --quiet --universal --upgrade --all-extras --python-version 3.14 --no-annotate \
		--custom-compile-command "make lock" setup.cfg --output-file requirements.lock

# Run outside the repository, or pyenv would read .python-version and require a 3.14 that uv has not yet installed.
$(UV):
	@cd / && $(PYTHON) -m venv "$(CURDIR)/.tools"
	@.tools/bin/pip install --quiet uv

.venv/.base: setup.cfg requirements.lock .python-version | $(UV)
	@echo "Building .venv. This takes a minute, once." >&2
	@$(UV) venv --quiet --allow-existing --no-project --python $$(cat .python-version) .venv
	@$(INSTALL) --editable .
	@touch $@

.tools/peers/.installed: benchmarks/peers/requirements.txt | $(UV)
	@$(UV) venv --quiet --allow-existing --no-project --python $$(cat .python-version) $(@D)
	@$(UV) pip install --quiet --python $(@D)/bin/python --compile-bytecode --requirements $<
	@touch $@

.venv/.%: .venv/.base
	@$(INSTALL) --editable ".[$*]"
	@touch $@
