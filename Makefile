SHELL := bash -o pipefail
PYTHON ?= python3.11
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable
JOB_SERVER := build/spark/job-server.jar

.PHONY: demo test test-spark test-cluster bench

demo: .venv/installed
	$(BIN)/python -m pipeline.sample --rows 200000 --output out/demo/sample.tar.gz --overwrite
	$(BIN)/python -m pipeline.run --input out/demo/sample.tar.gz --output out/demo/data --overwrite
	$(BIN)/python -m trainer.run --data out/demo/data --output out/demo/deepfm --overwrite
	$(BIN)/python -m pipeline.score --run out/demo/deepfm --input out/demo/sample.tar.gz \
		--output out/demo/scores.csv --overwrite | tail -n 1

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -q --numprocesses 2 --dist loadfile --ignore tests/spark

test-spark: .venv/installed-dev $(JOB_SERVER)
	$(BIN)/pytest -q tests/spark/test_local.py

test-cluster: .venv/installed-dev .venv/installed-cluster $(JOB_SERVER)
	$(BIN)/pytest -q -s tests/spark/test_cluster.py

bench: .venv/installed-bench
	$(BIN)/python -m benchmarks.run $(if $(ONLY),--only $(ONLY))

$(JOB_SERVER): tests/spark/pom.xml
	rm -rf $(@D)
	mvn --quiet --batch-mode --file $< dependency:copy-dependencies jar:jar

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: setup.py constraints.txt | $(BIN)/pip
	@echo "Installing beamctr and TensorFlow into .venv, which takes a few minutes"
	$(INSTALL) .
	@touch $@

.venv/installed-%: setup.py constraints.txt | $(BIN)/pip
	$(INSTALL) ".[$*]"
	@touch $@ .venv/installed
