import numpy as np
import pytest
from scipy.special import expit

from trainer.heads import paired
from trainer.heads.metrics import Errors, Scores

GROUPS, EACH = 300, 8


def equally_good(random, kind):
    """Two models that err alike, by group and by row, on weighted rows."""
    groups = np.repeat(np.arange(1, GROUPS + 1), EACH)

    def noise():
        return random.normal(size=GROUPS).repeat(EACH) + random.normal(size=len(groups))

    truth, weights = noise() - 1, random.integers(1, 4, len(groups)).astype(float)
    labels = random.random(len(groups)) < expit(truth)
    if kind == "number":
        return [Errors(truth + noise(), truth, weights, 1.0, groups) for _ in range(2)]
    return [Scores(truth + 0.5 * noise(), labels, weights, groups) for _ in range(2)]


def differences(one, base):
    own, bases = paired.estimates(one), paired.estimates(base)
    return {key: paired.difference(own[key], bases[key], one.groups) for key in own}


@pytest.mark.parametrize("kind", ["binary", "number"])
def test_the_interval_agrees_with_a_bootstrap_of_groups(kind):
    random = np.random.default_rng(0)
    models, drawn = equally_good(random, kind), []
    for _ in range(600):
        rows = (random.integers(0, GROUPS, (GROUPS, 1)) * EACH + np.arange(EACH)).ravel()
        one, base = (
            Errors(m.predictions[rows], m.labels[rows], m.weights[rows], 1.0).summary()
            if kind == "number"
            else Scores(m.logits[rows], m.labels[rows], m.weights[rows], m.groups).summary()
            for m in models
        )
        drawn.append({key: one[key] - base[key] for key in one})
    for key, (value, low, high) in differences(*models).items():
        assert value == pytest.approx(models[0].summary()[key] - models[1].summary()[key])
        ends = np.percentile([one[key] for one in drawn], [2.5, 97.5])
        assert (low, high) == pytest.approx(ends, abs=0.1 * (high - low)), key


@pytest.mark.parametrize("kind", ["binary", "number"])
def test_it_covers_zero_95_times_in_100_for_equally_good_models(kind):
    random = np.random.default_rng(1)
    found = [differences(*equally_good(random, kind)) for _ in range(600)]
    for key in found[0]:
        assert 0.925 < np.mean([one[key].low <= 0 <= one[key].high for one in found]) < 0.975, key


def test_rows_without_a_group_stand_alone():
    one, base = map(paired.loss, equally_good(np.random.default_rng(2), "binary"))
    blank = np.zeros(GROUPS * EACH, int)
    assert paired.difference(one, base, blank) == paired.difference(one, base, None)
