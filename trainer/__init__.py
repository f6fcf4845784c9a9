"""Trains, evaluates and exports models from a prepared folder. It needs no Beam."""

import os

# Both are read when TensorFlow and Keras are first imported. TensorFlow leaves oneDNN's faster
# matrix products off on some processors that can run them.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
os.environ["KERAS_BACKEND"] = "tensorflow"
