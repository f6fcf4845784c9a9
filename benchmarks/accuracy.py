"""Test AUC and training time on public logs: python -m benchmarks.accuracy FOLDER

Figures are means over seeds, of the split and the run. docs/models.md names the folder's files.
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import trainer  # noqa: F401 - It sets TensorFlow up, so it comes first.

# isort: split
import pandas as pd
import yaml

from benchmarks import trees
from pipeline.prepare import prepare
from schemas.schema import Schema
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


def bundled(
    name: str, file: str, *features: dict[str, Any], pooling: str = "", **keys: Any
) -> Callable[[Path, Path], dict[str, Any]]:
    """A log with its bundled schema, to which any more `features` and `keys` are added."""

    def log(public: Path, work: Path) -> dict[str, Any]:
        schema = Schema.load(name).beside(str(public / file)).to_dict() | keys
        schema["features"] += features
        schema["features"][-1] |= {"pooling": pooling} if pooling else {}
        (work / "schema.yaml").write_text(yaml.safe_dump(schema))
        return {"inputs": public / file, "schema": work / "schema.yaml"}

    return log


LOGS = {
    "frappe": frappe,
    "ml-1m": ml_1m,
    "criteo": bundled("criteo", "dac_small.tar.gz"),
    "movielens": bundled("movielens", "movielens_samples.csv.gz"),
    "adult": bundled("adult", "adult.data.gz"),
    "criteo-counts": bundled("criteo", "dac_small.tar.gz", {"counts": "C1..C26"}),
    "amazon": bundled("amazon_beauty", "amazon_beauty/impressions.csv.gz"),
    "amazon-mean": bundled("amazon_beauty", "amazon_beauty/impressions.csv.gz", pooling="mean"),
    "ml-100k": bundled("movielens_100k", "ml-100k/u.data.gz"),
    "ml-100k-1d": bundled("movielens_100k", "ml-100k/u.data.gz", freshness="1d"),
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
    assert run.valid
    assert run.test
    others = {f"auc of {label}": one["auc"] for label, one in run.test.get("labels", {}).items()}
    return run.test | others | {"seconds": run.train_seconds, "valid": run.valid["auc"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--logs", nargs="+", choices=LOGS, default=list(LOGS)[:5])
    parser.add_argument("--models", nargs="+", default=MODELS, help="such as 'deepfm ensemble=3'")
    parser.add_argument("--seeds", type=int, default=3)
    flags = parser.parse_args()
    print("| Log | Model | Test AUC | Validation AUC | Seconds | Mean prediction / label |")
    print("|---" * 6 + "|")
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
            aucs = ", ".join(f"{one:.4f}" for one in [*mean.filter(like="auc of")] or [mean.auc])
            figures = f"{aucs} | {mean.valid:.4f} | {mean.seconds:.0f} | {calibration:.3f}"
            print(f"| {name} | {model} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
