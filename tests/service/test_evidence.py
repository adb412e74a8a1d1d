"""The test that a challenger must pass."""

import math

import numpy as np
import pytest

from tapewise.service.challenges.evidence import FALSE_ALARM_RATE, Evidence


def is_ever_enough(differences, every=10):
    evidence = Evidence()
    for count, difference in enumerate(differences.tolist(), 1):
        evidence.add(difference)
        if count % every == 0 and evidence.is_enough:
            return True
    return False


def test_it_is_the_mean_of_the_bets_worked_out_by_hand():
    evidence = Evidence()
    assert evidence.strength == 1
    for difference in (0.003, -0.001, 0.002):
        evidence.add(difference)
    by_hand = sum(math.exp(2**k * 0.004 - 4**k * 0.000014 / 2) for k in range(25)) / 25
    assert evidence.strength == pytest.approx(by_hand)


@pytest.mark.parametrize("noise", ["normal", "heavy tails", "clustered"])
def test_looking_again_and_again_raises_few_false_alarms_where_a_t_test_raises_many(noise):
    rng, shape = np.random.default_rng(1), (300, 1_500)
    runs = rng.standard_t(2, shape) if noise == "heavy tails" else rng.standard_normal(shape)
    runs *= 1e-4 * (np.exp(np.cumsum(rng.normal(0, 0.05, shape), axis=1)) if noise == "clustered" else 1)
    scores = (np.cumsum(runs, axis=1) / np.sqrt(np.cumsum(runs**2, axis=1)))[:, 9::10]
    assert (scores > 1.645).any(axis=1).mean() > 0.2
    assert np.mean([is_ever_enough(run) for run in runs]) <= FALSE_ALARM_RATE


@pytest.mark.parametrize("scale", [1e-7, 1e-4, 1e-2])
def test_it_finds_a_real_lead_of_any_size_and_never_takes_a_loss_for_one(scale):
    differences = scale * np.random.default_rng(2).normal(0.2, 1, 1_500)
    assert is_ever_enough(differences)
    assert not is_ever_enough(-differences)


def test_one_lucky_minute_is_no_evidence():
    assert not is_ever_enough(np.array([*[1e-6, -1e-6] * 50, 0.5]), every=1)
