"""metrics.json, which describes a finished run."""

from typing import Any

from schemas.format.document import Document
from schemas.format.manifest import Manifest

EXPORT_EXTRAS = "assets.extra"


class Run(Document):
    """metrics.json: how a training run did. It is written last, so it marks a finished run."""

    FILE = "metrics.json"
    FOLDER = "run"

    model: str
    valid: dict[str, Any] | None
    test: dict[str, Any] | None
    train_seconds: float
    rows_per_second: float
    steps: int
    checkpoint: str  # Of the exported weights, relative to the run folder.
    export: str

    def data(self, folder: str) -> Manifest:
        """The manifest of the data that this run trained on, which its export carries."""
        return Manifest.load(f"{folder}/{self.export}/{EXPORT_EXTRAS}")
