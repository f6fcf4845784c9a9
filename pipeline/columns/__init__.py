"""From raw Arrow columns to typed ones. Nothing here needs Beam or TensorFlow."""
