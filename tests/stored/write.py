"""Stores what a release writes, for later ones to open: python write.py TARGET

Run it in a folder that holds schema.yaml, day_1.csv, day_2.csv and day_3.csv. It uses only documented
commands, so PYTHONPATH can name the checkout of any release.
"""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

SMALL = ["dimension=2", "hidden=6,4", "epochs=3", "batch_size=8", "checkpoint_rows=400"]
UNFINISHED = {
    "deepfm": [*SMALL, "batch_norm=true", "dropout=0.2", "numbers=embedded"],
    "wide_deep": [*SMALL, "embedding_optimizer=adam"],
    "deep_crossing": [*SMALL, "batch_norm=true"],
    "dcn_v2": [*SMALL, "cross_layers=3"],
    "fm": SMALL,
    "lr": SMALL,
}


def command(line):
    return [sys.executable, "-m", *line.split()]


def run(line):
    return subprocess.run(command(line), check=True, capture_output=True, text=True).stdout


def scores(folder):
    run(f"pipeline.score --run {folder} --input day_3.csv --output scores.csv --overwrite")
    return [float(line.split(",")[1]) for line in Path("scores.csv").read_text().splitlines()[1:]]


def metrics(folder, data, split):
    return json.loads(run(f"trainer.evaluate --run {folder} --data {data} --split {split} --json"))[
        folder
    ]


def kill_at_first_checkpoint(line, folder):
    process = subprocess.Popen(command(line), stderr=subprocess.DEVNULL)
    while not list(Path(folder).glob("checkpoints/step-*.npz")):
        time.sleep(0.001)
    process.kill()
    process.wait()


def main(target):
    """Works in the current folder, and copies to `target` what later releases must open."""
    run("pipeline.run --input day_1.csv --schema schema.yaml --oov_buckets 2 --output data")
    run("pipeline.run --input day_1.csv --reuse data --records example --output examples")
    run("pipeline.run --input day_2.csv --extend data --split none --output extended")
    run(f"trainer.run --data data --output run --set {' '.join(SMALL)} batch_norm=true epochs=1")
    for name in "data", "examples", "extended", "run":
        shutil.copytree(name, target / name)
    expected = {
        "scores": scores("run"),
        "evaluated": {name: metrics("run", name, "train") for name in ("data", "extended")},
        "resumed": {},
    }
    for model, settings in UNFINISHED.items():
        line = (
            f"trainer.run --data data --output {model} --model {model} --set {' '.join(settings)}"
        )
        kill_at_first_checkpoint(line, model)
        shutil.copytree(model, target / "unfinished" / model)
        run(line)
        expected["resumed"][model] = {"settings": settings, "scores": scores(model)[:20]}
    run("trainer.run --data extended --warm_start run --epochs 1 --batch_size 32 --output warm")
    expected["warm_started"] = scores("warm")
    run("pipeline.run --input day_3.csv --extend extended --split none --output again")
    expected["extended_again"] = {
        "vocabulary": Path("again/transform_fn/assets/vocabulary").read_text().splitlines(),
        "evaluated": metrics("run", "again", "train"),
    }
    (target / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
