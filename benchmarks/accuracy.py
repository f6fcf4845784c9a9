"""Each model's test metrics at the defaults: python -m benchmarks.accuracy INPUT [KEY=VALUE ...]

The pairs are the pipeline's settings. Figures are means over three seeds, of the split and the run.
"""

import sys
import tempfile

import trainer  # noqa: F401 - It sets TensorFlow up, so it comes first.

# isort: split
import pandas as pd

from pipeline.prepare import prepare
from trainer.config import assignments
from trainer.models import MODELS
from trainer.train import train

SHOWN = ["auc", "logloss", "mean_prediction", "mean_label", "seconds"]


def main(source: str, *settings: str) -> None:
    results = []
    with tempfile.TemporaryDirectory() as folder:
        data, output = f"{folder}/data", f"{folder}/run"
        for seed in range(3):
            prepare(source, data, seed=seed, overwrite=True, **assignments(list(settings)))
            for model in MODELS:
                run = train(data, output, model=model, seed=seed, overwrite=True)
                if run and run.test:
                    results.append({"model": model, "seconds": run.train_seconds, **run.test})
    means = pd.DataFrame(results).groupby("model", sort=False)[SHOWN].mean()
    print(means.round(4).to_string())


if __name__ == "__main__":
    main(*sys.argv[1:])
