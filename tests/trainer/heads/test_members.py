import numpy as np
import pytest
import tensorflow as tf
from scipy.special import expit, logit

from pipeline.predictor import Predictor
from schemas.format.manifest import Totals
from tests import logs
from trainer.data import Data
from trainer.heads import members
from trainer.heads.head import Head
from trainer.train import train

LOGITS = np.random.default_rng(0).normal(0, 2, (3, 50)).astype(np.float32)
LABELS = (np.arange(50) % 2).astype(np.float32)
HEAD = Head(logs.SMALL.labels, Totals(clicks=1, weight=2, click_weight=1), rows=2)


def log_loss(probabilities):
    return -np.log(np.where(LABELS, probabilities, 1 - probabilities))


def test_the_prediction_is_the_mean_probability_even_where_all_are_sure():
    assert members.mean_logits(HEAD, list(LOGITS[..., None])).numpy()[:, 0] == pytest.approx(
        logit(expit(LOGITS).mean(0)), abs=1e-5
    )
    assert members.mean_logits(HEAD, [[[200.0], [-200.0]]] * 2).numpy()[:, 0] == pytest.approx(
        [200, -200]
    )


@pytest.mark.parametrize("teaching", [0, 0.3])
def test_each_member_learns_from_the_label_and_from_the_mean(teaching):
    logits = tf.Variable(LOGITS)
    with tf.GradientTape() as tape:
        outputs = [[one[:, None]] for one in tf.unstack(logits)]
        shown, minimised = members.losses(HEAD, outputs, {"label": LABELS[:, None]}, teaching)
    mean = expit(LOGITS).mean(0)
    assert shown.numpy() == pytest.approx(log_loss(mean), abs=1e-5)
    expected = expit(LOGITS) - (1 - teaching) * LABELS - teaching * mean
    assert tape.gradient(minimised, logits).numpy() == pytest.approx(expected, abs=1e-5)


def test_two_branches_have_the_tri_bce_loss():
    good = 4 * LABELS - 2
    _, minimised = members.losses(
        HEAD, [[good[:, None], LOGITS[0, :, None]]], {"label": LABELS[:, None]}, 0
    )
    joint, bad = (
        log_loss((expit(good) + expit(LOGITS[0])) / 2).mean(),
        log_loss(expit(LOGITS[0])).mean(),
    )
    assert log_loss(expit(good)).mean() < joint < bad  # So the good branch has no term of its own.
    assert np.mean(minimised) == pytest.approx(joint + (bad - joint) * bad, abs=1e-5)


def test_members_that_start_alike_each_learn_what_one_model_does(shop):
    data = Data.open(str(shop.data))
    one, three = (logs.fit(data, model="lr", ensemble=n)[0].network for n in (1, 3))
    weights = one.tables["wide"].variable.numpy()
    # The members share a bias, which Adam moves alike whatever the gradient's size.
    assert three.tables["wide"].variable.numpy() == pytest.approx(weights.repeat(3, 1), abs=1e-4)


def test_an_ensemble_is_one_export_of_members_that_differ(shop, tmp_path):
    run = train(shop.data, tmp_path, ensemble=3, teaching=0.2, hidden=8, dimension=4, epochs=2)
    weights = logs.weights(tmp_path)
    first, second, _ = (
        one for name, one in weights.items() if one.shape == (8, 1) and "adam" not in name
    )
    assert not np.allclose(first, second, atol=0.05)
    assert weights["embeddings"].shape[1] == 12
    rows = shop.frame[3600:]
    mean = np.average(Predictor(tmp_path).predict(rows), weights=rows["weight"].astype(float))
    assert (run.test["auc"] > 0.7, mean) == (
        True,
        pytest.approx(run.test["mean_prediction"], abs=1e-5),
    )
