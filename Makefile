SHELL := bash -o pipefail
PYTHON ?= python3.13
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable
JOB_SERVERS := build/spark/job-server.jar build/flink/job-server.jar
GCS_SERVER := build/bin/fake-gcs-server

.PHONY: demo test test-cloud test-clusters test-long bench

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
	$(BIN)/pytest -q --numprocesses 2 --dist loadfile --ignore tests/cloud --ignore tests/clusters

test-cloud: .venv/installed-dev $(GCS_SERVER)
	$(BIN)/pytest -q --numprocesses 2 tests/cloud

test-clusters: .venv/installed-dev $(JOB_SERVERS)
	$(BIN)/pytest -q tests/clusters/test_local.py

test-long: .venv/installed-dev .venv/installed-cluster $(JOB_SERVERS) $(GCS_SERVER)
	$(BIN)/pytest -q -s tests/clusters/test_spark_cluster.py tests/clusters/test_flink_cluster.py
	RERUN_EVERY=1 $(BIN)/pytest -q -s tests/cloud/test_commands.py -k a_kill_at_any_call

bench: .venv/installed-bench
	$(BIN)/python -m benchmarks.run $(if $(ONLY),--only $(ONLY))

build/%/job-server.jar: pipeline/runners/job_server.xml
	rm -rf $(@D)
	mvn --quiet --batch-mode --file $< --activate-profiles $* -Dinto="$(CURDIR)/$(@D)"

$(GCS_SERVER):
	GOBIN="$(CURDIR)/$(@D)" go install github.com/fsouza/fake-gcs-server@v1.56.1

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: setup.py constraints.txt | $(BIN)/pip
	@echo "Installing beamctr and TensorFlow into .venv, which takes a few minutes"
	$(INSTALL) .
	@touch $@

.venv/installed-%: setup.py constraints.txt | $(BIN)/pip
	$(INSTALL) ".[$*]"
	@touch $@ .venv/installed
