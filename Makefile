BIN := .venv/bin
# uv finds or downloads the Python of .python-version. Without uv on PATH, any python3 installs it into .uv.
UV := $(or $(shell command -v uv),.uv/bin/uv)

.PHONY: setup lock seaweedfs demo test lint

setup: .venv/.installed

.uv/bin/uv:
	python3 -m venv .uv
	.uv/bin/pip install --quiet uv

.venv/.installed: setup.cfg constraints.txt .python-version | $(UV)
	$(UV) venv --quiet --clear .venv
	$(UV) pip install --quiet --compile-bytecode --python .venv --constraint constraints.txt --editable '.[dev]'
	touch $@

# Upgrades constraints.txt to the latest release of each library that setup.cfg allows.
lock: | $(UV)
	$(UV) pip compile --quiet setup.cfg --all-extras --universal --upgrade --no-annotate \
		--python-version $$(cat .python-version) --custom-compile-command 'make lock' --output-file constraints.txt

# The S3 server that the tests start.
seaweedfs: .venv/seaweedfs/bin/weed

.venv/seaweedfs/bin/weed: | .venv/.installed
	micromamba create --quiet --yes --prefix $(CURDIR)/.venv/seaweedfs --channel conda-forge seaweedfs=4.18

demo: setup
	$(BIN)/mmt-ray demo

test: setup
	$(BIN)/pytest --numprocesses 2 --dist loadgroup --no-loadscope-reorder

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
