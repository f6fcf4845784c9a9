"""Other ways to train: python -m benchmarks.peer_train fuxictr|tutorial|din LOG

The rows are split 80/10/10 in order, encoded and in memory before the clock starts, which favours
the peer. The last line printed is JSON.
"""

import json
import sys
import tarfile
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from benchmarks.peer_prepare import COUNTS, NAMES, TOKENS

TUTORIAL_STEPS = 300  # Each step costs the same, since it updates the whole table.


def number_tokens(rows: pd.DataFrame, names: list[str], min_count: int) -> dict[str, int]:
    """Replaces tokens by ids from the training rows, with 0 for unknown. Returns table sizes."""
    sizes = {}
    for name in names:
        codes, _ = pd.factorize(rows[name], use_na_sentinel=False)
        known = np.bincount(codes[: len(rows) * 8 // 10], minlength=codes.max() + 1) >= min_count
        rows[name], sizes[name] = (np.cumsum(known) * known)[codes], int(known.sum()) + 1
    return sizes


def criteo_rows(archive: str) -> pd.DataFrame:
    with tarfile.open(archive) as tar:
        text = tar.extractfile("train.txt")
        return pd.read_csv(text, sep="\t", names=NAMES, dtype=dict.fromkeys(TOKENS, str))


def fuxictr(archive: str) -> dict[str, float]:
    """FuxiCTR's layers and loop in the BARS setting, with a 3 x 400 network."""
    import torch
    from fuxictr.features import FeatureMap
    from fuxictr.pytorch.layers import FactorizationMachine, FeatureEmbedding, MLP_Block
    from fuxictr.pytorch.models import BaseModel

    rows = criteo_rows(archive)
    counts = rows[COUNTS].fillna(0)
    rows[COUNTS] = counts.where(counts <= 2, np.floor(np.log(counts.clip(lower=1)) ** 2))
    sizes = number_tokens(rows, COUNTS + TOKENS, 10)
    folder = tempfile.TemporaryDirectory()
    Path(folder.name, "criteo").mkdir()
    features = FeatureMap("criteo", folder.name)
    features.num_fields, features.default_emb_dim, features.labels = len(sizes), 16, ["label"]
    for name, size in sizes.items():
        features.features[name] = {"source": "", "type": "categorical", "vocab_size": size}

    class DeepFM(BaseModel):
        def __init__(self) -> None:
            super().__init__(
                features,
                model_root=folder.name,
                embedding_regularizer=1e-5,
                metrics=["AUC"],
                verbose=0,
            )
            self.embeddings = FeatureEmbedding(features, 16)
            self.pairs = FactorizationMachine(features)
            self.deep = MLP_Block(16 * len(sizes), [400, 400, 400], dropout_rates=0.2, output_dim=1)
            self.compile("adam", "binary_crossentropy", 0.001)
            self.reset_parameters()

        def forward(self, batch: Any) -> dict[str, Any]:
            ids = self.get_inputs(batch)
            embedded = self.embeddings(ids)
            return {
                "y_pred": (self.pairs(ids, embedded) + self.deep(embedded.flatten(1))).sigmoid()
            }

    def batched(part: pd.DataFrame) -> list[dict[str, Any]]:
        columns = [torch.tensor(part[name].to_numpy()).split(4096) for name in NAMES]
        return [dict(zip(NAMES, batch, strict=True)) for batch in zip(*columns, strict=True)]

    first, second = len(rows) * 8 // 10, len(rows) * 9 // 10
    train, valid = batched(rows[:first].sample(frac=1, random_state=0)), batched(rows[first:second])
    torch.manual_seed(0)
    model, started = DeepFM(), time.perf_counter()
    model.fit(train, validation_data=valid, epochs=30)
    seconds = time.perf_counter() - started
    auc = roc_auc_score(rows["label"][second:], model.predict(batched(rows[second:])))
    return {"auc": auc, "seconds": seconds, "rate": (model._epoch_index + 1) * first / seconds}


def tutorial(archive: str) -> dict[str, float]:
    """The rate of Keras tutorials' DeepFM: a table per column, Adam and L2 on all of each."""
    import tensorflow as tf
    import tf_keras as keras

    rows = criteo_rows(archive)
    counts = rows[COUNTS].fillna(0)
    rows[COUNTS] = (counts - counts.min()) / (counts.max() - counts.min())
    sizes = number_tokens(rows, TOKENS, 1)
    inputs = {name: keras.Input([1], name=name) for name in COUNTS + TOKENS}

    def looked_up(width: int, penalty: float) -> Any:
        options = {"embeddings_regularizer": keras.regularizers.L2(penalty)}
        return tf.concat(
            [keras.layers.Embedding(sizes[n], width, **options)(inputs[n]) for n in TOKENS], 1
        )

    vectors, numbers = looked_up(8, 0.7), tf.concat([inputs[name] for name in COUNTS], 1)
    deep = keras.layers.Flatten()(vectors)
    for dropout in 0.5, 0.3, 0.1:
        deep = keras.layers.Dropout(dropout)(keras.layers.Dense(256, activation="relu")(deep))
    pairs = tf.square(tf.reduce_sum(vectors, 1)) - tf.reduce_sum(tf.square(vectors), 1)
    terms = [
        looked_up(1, 0.5)[..., 0],
        pairs / 2,
        *(keras.layers.Dense(1)(x) for x in (numbers, deep)),
    ]
    model = keras.Model(inputs, tf.sigmoid(tf.reduce_sum(tf.concat(terms, 1), 1)))
    model.compile("adam", "binary_crossentropy")
    part = rows[: 256 * TUTORIAL_STEPS]
    arrays = {name: part[name].to_numpy() for name in inputs}, part["label"].to_numpy()
    model.fit(*arrays, 256, steps_per_epoch=5, verbose=0)  # Tracing is left off the clock.
    started = time.perf_counter()
    model.fit(*arrays, 256, verbose=0)
    return {"rate": len(part) / (time.perf_counter() - started)}


def din(log: str) -> dict[str, float]:
    """The rate of FuxiCTR's DIN layers on `logs.HISTORIES`, at our sizes, without validation."""
    import torch
    from fuxictr.pytorch.layers import Dice, DIN_Attention, MLP_Block

    rows = pd.read_csv(log)
    sizes = number_tokens(rows, ["user", "item", "category"], 4)
    rows = rows[: len(rows) * 8 // 10]
    tensors = {name: torch.tensor(rows[name].to_numpy()) for name in [*sizes, "clicked"]}
    for name in "item", "category":
        own = (rows[name] + 1).groupby(rows["user"])
        earlier = [own.shift(back, fill_value=0) for back in range(1, 51)]
        tensors[f"past {name}"] = torch.tensor(np.stack(earlier, axis=1))
    tables = torch.nn.ModuleDict({n: torch.nn.Embedding(size + 1, 16) for n, size in sizes.items()})
    attend = DIN_Attention(32, [36], "Dice")
    deep = MLP_Block(80, [256, 128], [Dice(256), Dice(128)], output_dim=1)
    optimizer = torch.optim.Adam(torch.nn.ModuleList([tables, attend, deep]).parameters())
    batches = [
        {n: t[at] for n, t in tensors.items()} for at in torch.randperm(len(rows)).split(1024)
    ]

    started = time.perf_counter()
    for batch in batches:
        user, *target = (table(batch[name] + 1) for name, table in tables.items())
        past = torch.cat([tables[n](batch[f"past {n}"]) for n in ("item", "category")], 2)
        interest = attend(torch.cat(target, 1), past, batch["past item"] > 0)
        logits = deep(torch.cat([user, *target, interest], 1))[:, 0]
        optimizer.zero_grad()
        torch.nn.BCEWithLogitsLoss()(logits, batch["clicked"].float()).backward()
        optimizer.step()
    return {"rate": len(rows) / (time.perf_counter() - started)}


if __name__ == "__main__":
    peers = {"fuxictr": fuxictr, "tutorial": tutorial, "din": din}
    print(json.dumps(peers[sys.argv[1]](sys.argv[2])))
