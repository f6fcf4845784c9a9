"""Trains, evaluates and exports models from a prepared folder. It needs no Beam."""

import os

# TensorFlow reads this as it loads. It leaves oneDNN's faster matrix products off on some
# processors that can run them.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
