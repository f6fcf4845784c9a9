"""The models. Each is a Keras layer, built from the config, that maps `Features` to logits.

One with branches returns a list of logits, whose probabilities are averaged.
A model's class may also have:
- `uses`: the tables that it reads, so that no other is allocated;
- `shares_labels`: it also takes the number of labels, and returns a list with a logit for each;
- `attends`: it pools `Features.histories` itself, so they are not among the embeddings;
- `Settings`: a subclass of `Config` with keys of its own;
- `defaults`: what it changes in the defaults that follow the data;
- `first_penalty`: where the search starts, if it has no batch norm to make up for a strong one;
- `space`: what it adds to the settings that `tune` varies, or with None takes out.

Names stand for the classes here, which lets a command check its flags without TensorFlow.
"""

import pkgutil
from collections.abc import Callable
from typing import Any

from schemas.errors import UserError
from trainer.backend import load_keras

Factory = Callable[..., Any]  # From a config to a Keras layer.

CUSTOM = "custom"  # The name in the config of a model that is not in MODELS.
MODELS = {
    "deepfm": "trainer.models.deepfm:DeepFM",
    "wide_deep": "trainer.models.wide_deep:WideDeep",
    "deep_crossing": "trainer.models.deep_crossing:DeepCrossing",
    "dcn_v2": "trainer.models.dcn_v2:DCNv2",
    "fcn": "trainer.models.fcn:FCN",
    "final_mlp": "trainer.models.final_mlp:FinalMLP",
    "din": "trainer.models.din:DIN",
    "mmoe": "trainer.models.mmoe:MMoE",
    "ple": "trainer.models.ple:PLE",
    "fm": "trainer.models.fm:FM",
    "lr": "trainer.models.lr:LR",
}


def load(name: str) -> Factory:
    if name == CUSTOM:
        raise UserError("a custom model trains through trainer.train.train(model=...)")
    load_keras()
    return pkgutil.resolve_name(MODELS[name])
