PYTHON ?= python3
BIN := .venv/bin
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

.PHONY: install demo test test-hosts lint benchmarks

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/graphrec demo

test: install
	@command -v redis-server >/dev/null || { echo "The tests need redis-server: apt install redis-server, or brew install redis"; exit 1; }
	$(PYTEST)

test-hosts: .venv/.hosts
	$(PYTEST) tests/hosts

.venv/.hosts: .venv/.installed
	$(BIN)/pip install --quiet --no-warn-conflicts --constraint constraints.txt --editable '.[hosts]'
	$(BIN)/pip install --quiet --no-deps recbole==1.2.1
	touch $@

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# make benchmarks DATA=folder; docs/results.md says what the folder holds.
benchmarks: .venv/.hosts .venv-peers/.installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[bench]'
	$(BIN)/python benchmarks/graph.py
	$(BIN)/python benchmarks/throughput.py $(DATA)
	$(BIN)/python benchmarks/everything.py
	$(BIN)/python benchmarks/scale.py $(DATA)
	$(BIN)/python benchmarks/updates.py $(DATA)
	$(BIN)/python benchmarks/serving.py
	$(BIN)/python benchmarks/skipgram.py
	$(BIN)/python benchmarks/item2vec.py $(DATA)
	$(BIN)/python benchmarks/node2vec.py $(DATA)
	$(BIN)/python benchmarks/accuracy.py $(DATA)
	$(BIN)/python benchmarks/features.py $(DATA)
	$(BIN)/python benchmarks/recall.py $(DATA)
	$(BIN)/python benchmarks/item_knn.py $(DATA)
	$(BIN)/python benchmarks/sasrec.py $(DATA)
	$(BIN)/python benchmarks/latency.py
	$(BIN)/python benchmarks/search.py $(DATA)
	$(BIN)/python benchmarks/hosts.py $(DATA)

.venv-peers/.installed: benchmarks/node2vec_peers.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet --requirement $<
	touch $@
