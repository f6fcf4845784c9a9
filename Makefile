PYTHON ?= python3.11
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test bench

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
	$(BIN)/pytest -q --numprocesses 2 --dist loadfile

bench: .venv/installed-bench
	$(BIN)/python -m benchmarks.run $(if $(ONLY),--only $(ONLY))

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: setup.py constraints.txt | $(BIN)/pip
	@echo "Installing beamctr and TensorFlow into .venv, which takes a few minutes"
	$(INSTALL) .
	@touch $@

.venv/installed-%: setup.py constraints.txt | $(BIN)/pip
	$(INSTALL) ".[$*]"
	@touch $@ .venv/installed
