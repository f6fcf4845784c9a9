import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trainer.search import ladder


def climbed(loss, best_epoch=lambda epochs: epochs):
    """The pairs that are tried, from a strength of 9 and a short run's loss of 1."""
    tried = []

    def train(strength, epochs):
        tried.append((round(strength, 2), epochs))
        return ladder.Result(loss(strength, epochs), best_epoch(epochs))

    ladder.climb(train, 1.0, 9.0)
    return tried


@pytest.mark.parametrize("best", [1, 3, 9, 27])
def test_it_finds_the_best_penalty_and_then_trains_for_longer(best):
    tried = climbed(
        lambda strength, epochs: 0.5 + abs(math.log(strength / best)) / 10 + 0.1 / epochs
    )
    assert (best, 10) in tried


def test_it_goes_on_to_weaker_penalties_while_nothing_is_learned():
    assert climbed(lambda *_: 1.0) == [(9, 5), (3, 5), (1, 5)]
    assert (1, 10) in climbed(lambda strength, _: 0.7 if 0.5 < strength < 2 else 1.0)


def test_a_run_that_is_best_before_its_end_is_tried_at_that_length():
    assert climbed(lambda *_: 0.9, lambda _: 2)[-1] == (9, 2)


@given(st.randoms(use_true_random=False))
def test_whatever_the_losses_it_makes_few_trials_and_none_twice(random):
    tried = climbed(
        lambda *_: random.choice([math.inf, random.random() + 0.2]), lambda n: random.randint(1, n)
    )
    assert len(set(tried)) == len(tried) <= ladder.MOST_TRIALS


def test_the_short_run_wins_what_may_be_a_tie():
    assert ladder.choose([0.5, 0.4999, math.inf], 0) == 0
    assert ladder.choose([0.5, 0.49, 0.48], 0) == 2
