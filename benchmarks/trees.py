"""CatBoost and LightGBM on a prepared folder's rows, so that their splits are the trainer's."""

import time
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import beamctr
from schemas.format.manifest import SPLITS, Manifest

PATIENCE = 100  # Rounds without a better validation loss.


def catboost(train: Any, valid: Any, tokens: list[str], seed: int) -> Any:
    from catboost import CatBoostClassifier

    model = CatBoostClassifier(cat_features=tokens, random_seed=seed, allow_writing_files=False)
    return model.fit(*train, eval_set=valid, early_stopping_rounds=PATIENCE, verbose=False)


def lightgbm(train: Any, valid: Any, tokens: list[str], seed: int) -> Any:
    import lightgbm

    model: Any = lightgbm.LGBMClassifier(
        n_estimators=2000, learning_rate=0.05, random_state=seed, verbose=-1
    )
    stopping = [lightgbm.early_stopping(PATIENCE, verbose=False)]
    return model.fit(*train, eval_set=[valid], categorical_feature=tokens, callbacks=stopping)


TREES = {"catboost": catboost, "lightgbm": lightgbm}


def measure(name: str, data: str, seed: int) -> dict[str, float]:
    """Tokens are categories. Buckets and scaled numbers keep their order, so they are numbers."""
    train, valid, (rows, labels) = (_rows(data, split) for split in SPLITS)
    tokens = [f"ids{slot}" for slot in range(Manifest.load(data).layout.token_slots)]
    started = time.perf_counter()
    model = TREES[name](train, valid, tokens, seed)
    seconds, found = time.perf_counter() - started, model.predict_proba(rows)[:, 1]
    means = {"mean_prediction": found.mean(), "mean_label": labels.mean()}
    validation = roc_auc_score(valid[1], model.predict_proba(valid[0])[:, 1])
    return {"auc": roc_auc_score(labels, found), "valid": validation, "seconds": seconds, **means}


def _rows(data: str, split: str) -> tuple[pd.DataFrame, Any]:
    batches = list(beamctr.dataset(data, split, shuffle=False).as_numpy_iterator())
    joined = {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
    parts = [
        pd.DataFrame(joined[name]).add_prefix(name) for name in ("ids", "numbers") if name in joined
    ]
    return pd.concat(parts, axis=1), joined["label"][:, 0]
