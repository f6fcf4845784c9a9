"""The models. Each is a Keras layer, built from the config, that maps `Features` to logits.

`uses` says which tables a model reads, so that no other is allocated. Names stand for the classes
here, which lets a command check its flags without importing TensorFlow.
"""

MODELS = {
    "deepfm": "trainer.models.deepfm:DeepFM",
    "wide_deep": "trainer.models.wide_deep:WideDeep",
    "deep_crossing": "trainer.models.deep_crossing:DeepCrossing",
    "dcn_v2": "trainer.models.dcn_v2:DCNv2",
    "fm": "trainer.models.fm:FM",
    "lr": "trainer.models.lr:LR",
}
