PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
# The tests start many interpreters, and each would compile the source anew without bytecode files.
PYTEST := OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= $(BIN)/python -m pytest
PARALLEL := -n auto --maxprocesses 4 --dist loadfile

.PHONY: run test test-all lint faults slurm hosts bench slides heads install docs

run: $(INSTALLED)  ## five minutes of the Hive sweep, with finals; run it again to go on
	$(BIN)/python -m explore run spaces/hive.yaml --max-time 270s

test: $(INSTALLED)  ## the quick tier
	$(PYTEST) $(PARALLEL) -m 'not slow'

test-all: test  ## adds processes, faults, Dask, PostgreSQL, the browser and learning
	$(PYTEST) $(PARALLEL) -m 'slow and not alone'
	$(PYTEST) -m alone

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

faults: $(INSTALLED)  ## kills workers and drivers at 300 random moments, half of them under a command
	KILLS=150 $(PYTEST) --timeout 0 --capture=no tests/explore/sweep/test_faults.py

slurm: $(INSTALLED)  ## runs the Slurm tests on a real one; needs root, and Debian's slurm-wlm
	OMP_NUM_THREADS=1 .ci/with-slurm $(BIN)/python -m pytest tests/explore/cluster/test_slurm.py

hosts: $(INSTALLED)  ## a sweep and one trial over network namespaces, with faults; needs root
	unshare --net env AZ_EXPLORE_TEST_HOSTS=1 $(PYTEST) tests/explore/cluster/test_hosts.py

bench: $(INSTALLED)  ## on an idle machine; ONLY="playouts gumbel" picks some
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[bench]'
	$(BIN)/python -m benchmarks $(ONLY)

slides: $(INSTALLED)  ## replays the published Voronoi results; GAMES=400 plays more
	$(BIN)/python -m benchmarks.slides $(GAMES)

heads: $(INSTALLED)  ## trains and compares the draft's two policy heads, in about an hour
	$(BIN)/python -m benchmarks.heads

install: $(INSTALLED)

docs: $(INSTALLED)  ## rewrites the reference page from the code
	$(BIN)/python docs/generate_reference.py > docs/reference.md

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --constraint constraints.txt --editable '.[dev,cluster,postgres,play,openspiel,onnx,tensorboard,mlflow]'
	touch $@
