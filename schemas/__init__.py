"""What the pipeline and the trainer agree on: schemas, settings and the files they exchange."""
