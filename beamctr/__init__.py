"""From a raw click log to a trained, servable click-through-rate model.

>>> model = beamctr.fit("clicks.csv", label="clicked")
>>> model.predict(rows)

Each name is imported when it is first used, since TensorFlow and Beam take seconds to load.
"""

import importlib
from typing import TYPE_CHECKING, Any

from schemas.terminal import quiet
from trainer import backend

if TYPE_CHECKING:
    from beamctr.classifier import Classifier as Classifier
    from beamctr.comparing import compare as compare
    from beamctr.fitting import fit as fit
    from beamctr.fitting import load as load
    from beamctr.peeking import peek as peek
    from beamctr.store.rolling_back import rollback as rollback
    from beamctr.store.updating import update as update
    from pipeline.drafting.draft import draft as draft
    from pipeline.predictor import Predictor as Predictor
    from pipeline.prepare import prepare as prepare
    from pipeline.scoring import score as score
    from schemas.errors import UserError as UserError
    from trainer.datasets import dataset as dataset
    from trainer.evaluation import evaluate as evaluate
    from trainer.search.tuning import tune as tune
    from trainer.train import train as train

_MODULES = {
    "Classifier": "beamctr.classifier",
    "Predictor": "pipeline.predictor",
    "UserError": "schemas.errors",
    "compare": "beamctr.comparing",
    "dataset": "trainer.datasets",
    "draft": "pipeline.drafting.draft",
    "evaluate": "trainer.evaluation",
    "fit": "beamctr.fitting",
    "load": "beamctr.fitting",
    "peek": "beamctr.peeking",
    "prepare": "pipeline.prepare",
    "rollback": "beamctr.store.rolling_back",
    "score": "pipeline.scoring",
    "train": "trainer.train",
    "tune": "trainer.search.tuning",
    "update": "beamctr.store.updating",
}
_NEED_TENSORFLOW = {"Predictor", "compare", "dataset", "evaluate", "peek", "score", "train", "tune"}

__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'beamctr' has no attribute {name!r}")
    with quiet.quietly():
        if name in _NEED_TENSORFLOW:
            backend.load_tensorflow()
        return getattr(importlib.import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return __all__
