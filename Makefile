PYTHON ?= python3
BIN := .venv/bin
LOWEST := .venv/lowest
# Public-domain and CC0 photographs that scikit-image ships.
PHOTOS = $(addprefix $(shell $(BIN)/python -c "import skimage.data as d; print(d.data_dir)")/,\
	astronaut.png chelsea.png coffee.png ihc.png rocket.jpg)

.PHONY: setup demo test lint lowest

setup: .venv/.ready

.venv/.ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	$(BIN)/python -m archive_restore.precompile
	touch $@

demo: setup
	rm -rf demo/archive demo/restored
ifdef SCANS
	$(BIN)/archive-restore restore "$$SCANS" --archive demo/archive --out demo/restored
else
	rm -rf demo/heap
	$(BIN)/archive-restore simulate $(PHOTOS) --pieces 16 28 --out demo/heap
	$(BIN)/archive-restore restore demo/heap/scans --archive demo/archive --out demo/restored
endif

test: setup
	$(BIN)/pytest

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Checks the lower bounds in pyproject.toml: installs exactly those, and tours the command. It downloads several GB.
lowest: setup
	$(BIN)/pip install --quiet uv
	$(BIN)/uv venv --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip install --python $(LOWEST) --resolution lowest-direct --editable '.[aws,demo]'
	NUMBA_CACHE_DIR=$(CURDIR)/$(LOWEST)/numba $(LOWEST)/bin/python tests/smoke.py
