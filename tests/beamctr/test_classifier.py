import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import beamctr


def test_cross_validation_on_a_frame(shop):
    rows, clicked = shop.frame[["user", "item", "price", "tags"]], shop.frame["clicked"].astype(int)
    aucs = cross_val_score(
        beamctr.Classifier(hidden=8), rows, clicked, cv=2, scoring="roc_auc", error_score="raise"
    )
    assert aucs.min() > 0.75


def test_a_matrix_with_named_classes_and_weights_in_a_pipeline():
    rows = np.random.default_rng(0).normal(size=(600, 3))
    classes = np.where(rows[:, 0] > 0, "left", "right")
    flipped = np.where(classes == "left", "right", "left")
    model = make_pipeline(StandardScaler(), beamctr.Classifier("lr"))
    model.fit(
        np.vstack([rows, rows]),
        [*classes, *flipped],
        classifier__sample_weight=[1] * 600 + [0] * 600,
    )
    assert model.score(rows, classes) > 0.93
    assert np.array_equal(
        pickle.loads(pickle.dumps(model)).predict_proba(rows), model.predict_proba(rows)
    )


def test_a_schema_names_the_features(shop):
    model = beamctr.Classifier("lr", schema=shop.schema).fit(
        shop.frame.drop(columns="clicked"), shop.frame["clicked"]
    )
    assert model.predictor_.schema.input_columns == beamctr.load(shop.run).schema.input_columns


def test_settings_are_parameters_and_mistakes_are_scikit_learns():
    model = clone(beamctr.Classifier(hidden=[8]).set_params(model="fm", epochs=2))
    assert model.get_params() == {"model": "fm", "schema": None, "hidden": [8], "epochs": 2}
    with pytest.raises(NotFittedError):
        model.predict([[1]])
    with pytest.raises(ValueError, match="Only binary"):
        model.fit([[1], [2], [3]], [0, 1, 2])


def test_a_sorted_feature_is_learned_from_and_a_matrix_of_another_width_is_refused():
    rows = (np.arange(400) * 37)[:, None]
    model = beamctr.Classifier("lr").fit(rows, rows[:, 0] > 7000)
    assert model.score(rows, rows[:, 0] > 7000) > 0.95
    with pytest.raises(ValueError, match="X has 2 features"):
        model.predict(np.hstack([rows, rows]))
