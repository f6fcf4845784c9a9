"""Test AUC and training time on public logs: python -m benchmarks.accuracy FOLDER

Figures are means over seeds, of the split and the run. docs/models.md names the folder's files.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import trainer  # noqa: F401 - It sets TensorFlow up, so it comes first.

# isort: split
import pandas as pd

from benchmarks import trees
from pipeline.prepare import prepare
from trainer.config import assignments
from trainer.train import train

MODELS = ["deepfm", "wide_deep", "dcn_v2", *trees.TREES]
FRAPPE = """label: label
features:
  - categorical: [user, item, daytime, weekday, isweekend, homework, cost, weather, country, city]
"""
ML_1M = """label: label
split: random
features:
  - categorical: [user_id, gender, age, occupation, movie_id, year]
  - {list: genres, max_length: 6}
"""


def frappe(public: Path, work: Path) -> dict[str, Any]:
    (work / "schema.yaml").write_text(FRAPPE)
    files = {"inputs": "train", "valid_input": "valid", "test_input": "test"}
    return {key: public / f"frappe/{name}.csv.gz" for key, name in files.items()} | {
        "schema": work / "schema.yaml"
    }


def ml_1m(public: Path, work: Path) -> dict[str, Any]:
    """As the papers have it: the 3s are dropped, and 4 and 5 are positive."""
    rows = pd.read_csv(public / "ml-1m/ratings_ordered.csv.gz").query("rating != 3")
    sides = {"users": "user_id gender age occupation zip", "movies": "movie_id title genres"}
    for name, columns in sides.items():
        form = {"sep": "::", "engine": "python", "encoding": "latin-1", "names": columns.split()}
        rows = rows.merge(pd.read_csv(public / f"ml-1m/{name}.dat", **form))
    rows.assign(year=rows["title"].str[-5:-1], label=rows["rating"] > 3).to_parquet(work / "log")
    (work / "schema.yaml").write_text(ML_1M)
    return {"inputs": work / "log", "schema": work / "schema.yaml"}


LOGS = {
    "frappe": frappe,
    "ml-1m": ml_1m,
    "criteo": lambda public, _: {"inputs": public / "dac_small.tar.gz"},
    "movielens": lambda public, _: {
        "inputs": public / "movielens_samples.csv.gz",
        "schema": "movielens",
    },
    "adult": lambda public, _: {"inputs": public / "adult.data.gz", "schema": "adult"},
    "census": lambda public, _: {
        "inputs": public / "census/census-income.data.gz",
        "test_input": public / "census/census-income.test.gz",
        "schema": "census",
    },
}


def measure(model: str, log: dict[str, Any], work: Path, seed: int) -> dict[str, Any]:
    """`model` is a name, and any settings after it. Trees get every token, however rare."""
    name, *settings = model.split()
    rare: dict[str, Any] = {"min_count": 1} if name in trees.TREES else {}
    data = work / ("all tokens" if rare else "data")
    prepare(output=data, seed=seed, overwrite="if changed", **log, **rare)
    if name in trees.TREES:
        return trees.measure(name, str(data), seed)
    run = train(data, work / "run", model=name, seed=seed, overwrite=True, **assignments(settings))
    assert run
    return {"seconds": run.train_seconds, **(run.test or {})}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--logs", nargs="+", choices=LOGS, default=list(LOGS))
    parser.add_argument("--models", nargs="+", default=MODELS, help="such as 'deepfm ensemble=3'")
    parser.add_argument("--seeds", type=int, default=3)
    flags = parser.parse_args()
    print("| Log | Model | Test AUC | Seconds | Mean prediction / label |\n|---|---|---|---|---|")
    for name in flags.logs:
        with tempfile.TemporaryDirectory() as folder:
            work, seeds = Path(folder), range(flags.seeds)
            log = LOGS[name](flags.folder, work)
            found = [
                {"model": model} | measure(model, log, work, seed)
                for seed in seeds
                for model in flags.models
            ]
        for model, mean in pd.DataFrame(found).groupby("model", sort=False).mean(True).iterrows():
            calibration = mean.mean_prediction / mean.mean_label
            figures = f"{mean.auc:.4f} | {mean.seconds:.0f} | {calibration:.3f}"
            print(f"| {name} | {model} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
