PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
LAYERS := api workflows service training strategies replay venue

# A strict editable install links each file, so it is redone whenever the list of files changes.
INPUTS := $(shell { find $(LAYERS) -type f -not -path '*/__pycache__/*' | sort | xargs ls -i; cat pyproject.toml; } | cksum | cut -d' ' -f1)
INSTALL := bin/python -m pip install --quiet --no-compile --disable-pip-version-check --config-settings editable_mode=strict -e

# Python compiles what it imports, once. That is far less than pip would, and it covers our own files too.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo demo-bundle setup engine test docs fuzz campaign clients cluster oldest-ccxt lint bench bench-rest bench-verdict clean

demo: $(VENV)/.base-$(INPUTS)
	@$(BIN)/tapewise demo

setup: $(VENV)/.dev-$(INPUTS)

# With bounds checks, as the tests run it. Else each of their workers would compile the same code at once.
engine: setup
	NUMBA_BOUNDSCHECK=1 $(BIN)/python -c 'from tapewise.venue.compiler.functions import load_all; from tapewise.training.engine import calls, exploring, playing; from tapewise.service.engine import fast_path; load_all(calls, exploring, playing, fast_path)'

# One worker more than cores, as many tests wait on sockets and processes.
test: lint docs engine
	$(BIN)/pytest -n $$(($$(nproc) + 1)) --dist loadfile
	$(BIN)/tapewise gate --live

# Each parser for so many seconds. An input that fails, or takes over 20 s, is saved in build/fuzz/.
FUZZ_SECONDS ?= 120
FUZZ_TARGETS := segments bundles formulas journals $(if $(TAPEWISE_SAMPLE_DATA),messages)
fuzz: $(addprefix fuzz-,$(FUZZ_TARGETS))

fuzz-%: engine build/fuzz/atheris
	mkdir -p build/fuzz/$*
	NUMBA_BOUNDSCHECK=1 PYTHONPATH=tests:build/fuzz $(BIN)/python -m fuzz $* build/fuzz/$* -artifact_prefix=build/fuzz/$*- \
		-max_total_time=$(FUZZ_SECONDS) -timeout=20 -max_len=64 -len_control=0 -rss_limit_mb=4096 -verbosity=0 -print_final_stats=1

build/fuzz/atheris: | setup
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --target build/fuzz atheris

campaign: setup
	PYTHONPATH=tests $(BIN)/python -m campaign --seeds 1000

# Others' clients against `serve`, in a network namespace that has only loopback.
clients: $(VENV)/.base-$(INPUTS) build/clients/.ready
	TAPEWISE_PYTHON=$(abspath $(BIN))/python unshare -rn build/clients/bin/python -m pytest tests/clients

# A Ray head and two nodes, each in namespaces of its own. It needs `ip`, from iproute2.
cluster: engine
	TAPEWISE_CLUSTER=1 RAY_USAGE_STATS_ENABLED=0 RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0 unshare -rn $(BIN)/pytest tests/cluster

# `make test` has the newest ccxt of the range in pyproject.toml.
OLDEST_CCXT := $(shell sed -n 's/.*"ccxt>=\([0-9.]*\),.*/\1/p' pyproject.toml)
oldest-ccxt: setup
	$(BIN)/python -m pip install --quiet --no-deps --disable-pip-version-check --upgrade --target build/ccxt ccxt==$(OLDEST_CCXT)
	PYTHONPATH=build/ccxt $(BIN)/pytest -n auto --dist loadfile tests/service/adapters tests/service/feed tests/service/live

docs: setup
	$(BIN)/mkdocs build

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

demo-bundle: setup
	rm -rf build/demo-tape
	$(BIN)/tapewise tape synth build/demo-tape --trades 500000 --seed 1 --signal 0.3
	$(BIN)/tapewise train --tape build/demo-tape --out workflows/demo.bundle

# The peers pin versions that the tests should not be held to, and NautilusTrader and ccxt pin different uvloops.
bench: build/bench/.ready-$(INPUTS) build/nautilus/.ready
	NAUTILUS_PYTHON=build/nautilus/bin/python build/bench/bin/python benchmarks/speed.py

bench-rest: build/bench/.ready-$(INPUTS)
	for name in stocks tapes feed many_symbols desk false_alarms soak long_tape; do build/bench/bin/python benchmarks/$$name.py || missed=1; done; exit $${missed:-0}

bench-verdict: setup
	OMP_NUM_THREADS=1 $(BIN)/python benchmarks/verdict.py

build/bench/.ready-$(INPUTS):
	$(PYTHON) -m venv build/bench
	build/bench/$(INSTALL) '.[train,bench]'
	@touch $@

build/nautilus/.ready:
	$(PYTHON) -m venv build/nautilus
	build/nautilus/bin/python -m pip install --quiet --disable-pip-version-check nautilus_trader==1.221.0
	@touch $@

build/clients/.ready: tests/clients/requirements.txt
	$(PYTHON) -m venv --clear build/clients
	build/clients/bin/python -m pip install --quiet --no-compile --disable-pip-version-check -r $<
	@touch $@

clean:
	rm -rf $(VENV) build artifacts *.egg-info

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

EXTRAS_base := .
EXTRAS_dev := .[train,onnx,dev]

$(addsuffix -$(INPUTS),$(VENV)/.base $(VENV)/.dev): $(VENV)/.%-$(INPUTS): | $(BIN)/python
	@echo "Installing tapewise in $(VENV)" >&2
	@$(VENV)/$(INSTALL) '$(EXTRAS_$*)'
	@rm -f $(VENV)/.$*-* && touch $@
