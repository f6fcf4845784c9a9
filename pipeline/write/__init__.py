"""The write stage: from staged chunks to TFRecord shards."""
