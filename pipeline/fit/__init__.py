"""The fit stage: counts of the training rows, and the tf.Transform graph made from them."""
