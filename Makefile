# GNPy needs Python 3.11 or 3.12.
PYTHON ?= $(shell for python in python3 python3.12 python3.11; do \
	$$python -c 'import sys; sys.exit(sys.version_info[:2] not in ((3, 11), (3, 12)))' 2>/dev/null \
	&& echo $$python && break; done)
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: demo demo-cluster demo-routers demo-transportpce test test-opendaylight opendaylight-tools lint bench reference install cluster-tools gnmi-tools pins

demo: $(INSTALLED)
	$(BIN)/forelight demo

demo-cluster: cluster-tools
	$(BIN)/forelight demo-cluster

demo-routers: $(INSTALLED)
	$(BIN)/forelight demo-routers

demo-transportpce: $(INSTALLED)
	@echo "This controller is Forelight's emulation of TransportPCE. No real release has been run: see docs/controllers.md." >&2
	$(BIN)/forelight demo --driver transportpce

# Many tests wait for real processes, so one more worker than cores still pays.
test: cluster-tools
	$(BIN)/pytest -n $$(($$(nproc) + 1)) --dist loadgroup $(PYTEST_ARGS)

test-opendaylight: $(INSTALLED)
	$(BIN)/pytest -m controller $(PYTEST_ARGS) tests/peer

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: cluster-tools
	$(BIN)/python benchmarks/run_all.py $(BENCH_ARGS)

reference: $(INSTALLED)
	$(BIN)/python scripts/reference.py

install: $(INSTALLED)

cluster-tools: $(INSTALLED)
	$(BIN)/python -m forelight.studies.cluster_tools

# OpenConfig's own programs, for tests. They need Go 1.24, which conda-forge has for a machine without any.
gnmi-tools: $(INSTALLED)
	command -v go >/dev/null || $(BIN)/python -c 'from forelight.studies.cluster_tools import GO, install; install(*GO)'
	PATH="$$PATH:$(CURDIR)/.venv/go/bin" GOBIN=$(CURDIR)/$(BIN) CGO_ENABLED=0 go install -C tests/gnmi/go tool

opendaylight-tools: $(INSTALLED)
	$(BIN)/python tests/peer/opendaylight_tools.py

pins: $(INSTALLED)
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		--extra dev --extra boosters pyproject.toml -o requirements-dev.txt

$(INSTALLED): pyproject.toml requirements-dev.txt
	@test -n "$(PYTHON)" || { echo "Forelight needs Python 3.11 or 3.12; name it with PYTHON=..." >&2; exit 1; }
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint requirements-dev.txt --editable '.[dev,boosters]'
	$(BIN)/python -m compileall -q plugin
	touch $@
