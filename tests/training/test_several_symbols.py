import numpy as np
import pytest

import tapewise as tw
from tapewise.rl_env import FloxTradingEnv, FloxVectorEnv

from support.markets import SECOND, T0, play, stack

BTC = [(T0 + s * SECOND, price, 100, 0) for s, price in ((0, 100), (2, 101), (4, 103))]
ETH = [(T0 + s * SECOND, price, 100, 0) for s, price in ((2, 10), (3, 11), (5, 13))]


def two_symbols(**options):
    return FloxTradingEnv.from_venue_stack(stack(taker_fee_bps=0), tapes={2: ETH, 1: BTC}, **options)


def test_tapes_merge_by_time_and_then_symbol_id():
    infos = play(two_symbols(), [{}] * 9)[2]
    assert [(info["symbol_id"], info["price"]) for info in infos] == [
        (1, 101),
        (2, 10),
        (2, 11),
        (1, 103),
        (2, 13),
    ]


def test_both_symbols_share_one_account_and_an_unprinted_one_holds():
    env = two_symbols(max_position={1: 1, "2": 5}, tick_size={1: 0.1, 2: 0.01}, window_size=2)
    long = {"1": [1, 0, 0], "2": [1, 0, 0]}
    observations, rewards, infos = play(env, [long, long, {2: [1, 0, 0]}, {}, {}])
    assert [info["positions"] for info in infos[:3]] == [{1: 1, 2: 0}, {1: 1, 2: 0}, {1: 1, 2: 5}]
    assert observations[-1]["account"].tolist() == [10_000, 103 + 65, 2 + 10]
    assert observations[-1]["2"][:4] == pytest.approx([1.1, 1.3, 5, 10])
    assert sum(rewards) == 12
    assert env.observation_space.contains(observations[-1])
    assert set(env.action_space) == {"1", "2"}


def test_flat_actions_follow_the_symbol_ids():
    env = two_symbols(flatten_actions=True)
    assert env.action_space.shape == (6,)
    assert play(env, [[1, 0, 0, -1, 0, 0]] * 5)[2][-1]["positions"] == {1: 1, 2: -1}


@pytest.mark.parametrize(
    ("action", "cause"), [({"3": [1, 0, 0]}, "key '3'"), ([0] * 6, "flatten_actions"), ({"1": 1}, "shape")]
)
def test_a_wrong_action_is_named(action, cause):
    with pytest.raises(ValueError, match=cause):
        two_symbols().step(action)


@pytest.mark.parametrize(
    ("options", "cause"), [({"action_mode": "discrete"}, "continuous"), ({"tick_size": {1: 0.1}}, "keys")]
)
def test_wrong_options_are_named(options, cause):
    with pytest.raises(ValueError, match=cause):
        two_symbols(**options)


def test_an_env_picks_its_symbol_from_a_tape_without_copying_it():
    tape = tw.synthesize(trades=100, seed=0, symbols=2, book=True)
    env = FloxTradingEnv.from_tape(tape, symbol_id=2)
    vector = FloxVectorEnv.from_venue_stack(stack(), num_envs=4, tapes={1: tape, 2: tape})
    own = tape.trades[tape.trades["symbol_id"] == 2]
    assert [info["price"] for info in play(env, [0] * 99)[2]] == (own["price"][1:] / 1e8).tolist()
    assert np.shares_memory(env._feed.events, tape.events)
    assert np.shares_memory(vector._feed.events, tape.events)
    with pytest.raises(ValueError, match="no symbol 3"):
        FloxTradingEnv.from_tape(tape, symbol_id=3)
