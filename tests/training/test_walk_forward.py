import statistics

import pytest

from tapewise.rl_env import WalkForwardRL

from support.markets import HOLD, SECOND, T0, Script, play, stack, trades

HOUR = 3600 * SECOND
TAPE = trades(range(100, 341), gap=HOUR)  # ten days, and the price is 100 + the hour


def walk(**options):
    defaults = {"tape": TAPE, "train_window_days": 4, "test_window_days": 1.5, "n_folds": 4}
    return WalkForwardRL(
        venue_stack_factory=lambda: stack(taker_fee_bps=0, funding_rate=0), **defaults | options
    )


def hours(env):
    first = env.reset()[1]
    return (first["ts_ns"] - T0) // HOUR, (play(env, [HOLD] * 999)[2][-1]["ts_ns"] - T0) // HOUR


@pytest.mark.parametrize(("mode", "starts"), [("anchored", [0, 0, 0, 0]), ("sliding", [0, 36, 72, 108])])
def test_training_ends_where_the_test_begins(mode, starts):
    pairs = list(walk(mode=mode))
    assert [(hours(train), hours(test)) for train, test in pairs] == [
        ((start, 95 + 36 * k), (96 + 36 * k, 131 + 36 * k)) for k, start in enumerate(starts)
    ]
    assert len({id(env.venue_stack) for pair in pairs for env in pair}) == 8


def test_evaluate_and_aggregate():
    folds = walk(env_kwargs={"qty": 10, "tick_size": 1e-8, "episode_steps": 5})
    tests = [test for _, test in folds]
    results = [
        folds.evaluate(Script([], then=[share, 0, 0]), tests[k]) for k, share in ((3, 1), (0, -1), (1, 0.5))
    ]
    assert [(result["fold"], result["steps"], round(result["total_reward"], 5)) for result in results] == [
        (3, 35, 340),
        (0, 35, -340),
        (1, 35, 170),
    ]
    assert folds.aggregate() == pytest.approx(
        {
            "n_folds": 3,
            "mean_return_pct": 1.7 / 3,
            "std_return_pct": statistics.stdev([3.4, -3.4, 1.7]),
            "sign_match": 2 / 3,
            "worst_return_pct": -3.4,
            "mean_sharpe": 34**0.5 / 3,
            "mean_max_drawdown_pct": 3.4 / 3,
        }
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"n_folds": 5}, "only 4 fit"),
        ({"train_window_days": 11}, "only 0 fit"),
        ({"test_window_days": 0.01}, "test window of fold 0 has 1 trades"),
        ({"test_window_days": 0}, "above 0"),
        ({"mode": "rolling"}, "anchored"),
    ],
)
def test_folds_that_cannot_be_made_are_named(options, cause):
    with pytest.raises(ValueError, match=cause):
        walk(**options)
