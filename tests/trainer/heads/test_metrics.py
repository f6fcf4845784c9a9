import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn import metrics

from trainer.heads.metrics import Scores

ROWS = st.lists(
    st.tuples(st.integers(-4, 4), st.booleans(), st.integers(1, 5), st.integers(1, 3)),
    min_size=2,
    max_size=60,
)


def scores_of(rows):
    logits, labels, weights, groups = map(np.array, zip(*rows, strict=True))
    assume(0 < labels.mean() < 1)
    return Scores(logits.astype(np.float32), labels, weights.astype(np.float32), groups)


@given(ROWS)
def test_metrics_equal_scikit_learns_with_ties_and_weights(rows):
    scores = scores_of(rows)
    y, p, weighted = (
        scores.labels,
        1 / (1 + np.exp(-scores.logits.astype(float))),
        {"sample_weight": scores.weights},
    )
    found = scores.summary()
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(y, p, **weighted))
    assert found["pr_auc"] == pytest.approx(metrics.average_precision_score(y, p, **weighted))
    assert found["logloss"] == pytest.approx(metrics.log_loss(y, p, **weighted), rel=1e-5)
    assert found["accuracy"] == pytest.approx(metrics.accuracy_score(y, p > 0.5, **weighted))
    assert found["mean_prediction"] == pytest.approx(
        np.average(p, weights=scores.weights), rel=1e-5
    )


@given(ROWS)
def test_group_auc_is_the_weighted_mean_over_groups_with_both_classes(rows):
    scores = scores_of(rows)
    groups = [scores.subset(scores.groups == group) for group in set(scores.groups)]
    mixed = [one for one in groups if 0 < one.labels.mean() < 1]
    aucs = [
        metrics.roc_auc_score(one.labels, one.logits, sample_weight=one.weights) for one in mixed
    ]
    expected = np.average(aucs, weights=[one.weights.sum() for one in mixed]) if mixed else None
    assert scores.group_auc() == pytest.approx(expected)


def test_perfectly_ranked_small_scores_have_an_auc_of_one():
    p = np.linspace(0.001, 0.004, 1000)
    assert Scores(np.log(p / (1 - p)).astype(np.float32), p > 0.003, np.ones(1000)).auc() == 1


def test_one_class_is_said_in_place_of_an_auc():
    found = Scores(np.zeros(3), np.ones(3, bool), np.ones(3)).summary()
    assert found["auc"] is None
    assert "only one class" in found["note"]


def test_the_interval_matches_the_spread_of_repeated_samples():
    random, labels = np.random.default_rng(0), np.arange(600) % 4 == 0
    samples = [Scores(random.normal(labels, 1), labels, np.ones(600)) for _ in range(500)]
    widths = [np.diff(one.auc_interval())[0] for one in samples]
    assert np.mean(widths) == pytest.approx(
        2 * 1.96 * np.std([one.auc() for one in samples]), rel=0.1
    )


def test_normalised_entropy_and_group_ndcg_match_scikit_learn():
    random = np.random.default_rng(0)
    logits = random.integers(-3, 3, 400).astype(np.float32)
    labels, groups = random.random(400) < 0.3, random.integers(0, 60, 400)
    found = Scores(logits, labels, np.ones(400), groups).summary()
    base = metrics.log_loss(labels, np.full(400, labels.mean()))
    assert found["normalised_entropy"] == pytest.approx(found["logloss"] / base)
    each = [groups == group for group in range(1, 60)]
    ndcgs = [
        metrics.ndcg_score([labels[own]], [logits[own]])
        for own in each
        if len(set(labels[own])) == 2
    ]
    assert found["group_ndcg"] == pytest.approx(np.mean(ndcgs))
