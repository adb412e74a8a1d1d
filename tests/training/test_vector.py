import copy
import threading

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers.vector import DictInfoToList, RecordEpisodeStatistics

import tapewise as tw
from tapewise.rl_env import FloxVectorEnv

from support.markets import stack, trades

TAPE = trades([100, 100, 102])


def vector(**options):
    return FloxVectorEnv.from_venue_stack(
        options.pop("venue", None) or stack(taker_fee_bps=0), num_envs=3, tape=TAPE, **options
    )


def test_it_leaves_the_given_stack_alone():
    given = stack()
    assert vector(venue=given).step(np.array([[1, 0, 0]] * 3))[4]["position"].tolist() == [1, 1, 1]
    assert (given.account().equity(), given.executor().fills_list()) == (10_000, [])


def test_discrete_actions_and_a_custom_reward():
    env = vector(action_mode="discrete", reward_fn=lambda env, ctx: env.qty * ctx["default_reward"], qty=2)
    env.step([0, 1, 2])
    observations, rewards, _, truncated, info = env.step([0, 0, 0])
    assert (rewards.tolist(), truncated.all()) == ([0, 8, -8], True)
    assert info["final_info"]["position"].tolist() == [0, 2, -2]
    assert observations[:, 8].tolist() == info["position"].tolist() == [0, 0, 0]


def test_gymnasiums_wrappers_take_it():
    env = gymnasium.make_vec("FloxTradingEnv-v0", 2, venue_stack=stack(taker_fee_bps=0), tape=TAPE)
    env = DictInfoToList(RecordEpisodeStatistics(env))
    env.reset(seed=0)
    infos = [env.step(np.array([[1, 0, 0], [0, 0, 0]]))[4] for _ in range(2)][-1]
    assert [info["episode"]["r"] for info in infos] == [2, 0]
    assert infos[0]["final_info"]["liquidation_outcome"] == {"liquidations_count": 0}


def test_without_full_info_only_the_end_of_an_episode_has_one():
    full, lean, actions = vector(), vector(full_info=False), np.array([[1, 0, 0]] * 3)
    assert "equity" in full.step(actions)[4]
    assert lean.step(actions)[4] == {}
    (*expected, info), (*stepped, lean_info) = full.step(actions), lean.step(actions)
    np.testing.assert_equal(stepped, expected)
    assert lean_info["final_info"]["position"].tolist() == [1, 1, 1]
    assert "equity" in info.keys() - lean_info.keys()


@pytest.mark.parametrize("full_info", [True, False])
def test_as_sb3_reports_the_end_of_an_episode(full_info):
    env = vector().as_sb3(full_info=full_info)
    env.reset()
    assert ("equity" in env.step(np.array([[1, 0, 0]] * 3))[3][0]) == full_info
    observations, rewards, dones, infos = env.step(np.array([[1, 0, 0]] * 3))
    assert (rewards[0], dones[0], observations[0, 8]) == (2, True, 0)
    assert (infos[0]["TimeLimit.truncated"], infos[0]["terminal_observation"][8], infos[0]["position"]) == (
        True,
        1,
        1,
    )


@pytest.mark.parametrize(
    ("options", "actions", "cause"),
    [
        ({}, np.zeros(3), r"\(3, 3\)"),
        ({"action_mode": "discrete"}, [0, 1], r"\(3,\)"),
        ({"action_mode": "discrete"}, [0, 1, 3], "hold"),
    ],
)
def test_wrong_actions_are_named(options, actions, cause):
    with pytest.raises(ValueError, match=cause):
        vector(**options).step(actions)


def test_too_many_envs_are_refused():
    with pytest.raises(ValueError, match="num_envs"):
        FloxVectorEnv.from_venue_stack(stack(), num_envs=10**9, tape=TAPE)


@pytest.mark.parametrize("threads", [2, 3])
def test_threads_change_nothing_and_survive_a_copy(threads):
    options = {"tape": tw.synthesize(trades=2_000, seed=1), "max_position": 0.05, "tick_size": 0.1}
    alone, shared = (
        FloxVectorEnv(stack(), 401, threads=count, episode_steps=25, seed=5, **options)
        for count in (1, threads)
    )
    np.testing.assert_equal(shared.reset(), alone.reset())
    for step in range(60):
        shared = copy.deepcopy(shared) if step == 30 else shared
        actions = alone.action_space.sample()
        results = shared.step(actions), alone.step(actions)
        for *_, info in results:
            info["final_obs"] = list(info.get("final_obs", ()))
        np.testing.assert_equal(*results)
    assert any(thread.name.startswith("envs") for thread in threading.enumerate())
