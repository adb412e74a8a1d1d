"""Real models, from training to the paper service."""

import gymnasium.utils.env_checker
import pytest
import stable_baselines3.common.env_checker
from stable_baselines3 import DQN, PPO

import tapewise as tw
from tapewise.rl_env import (
    ActionDecoder,
    FloxTradingEnv,
    FloxVectorEnv,
    ObservationBuilder,
    make_rl_policy,
    policy_from_env,
)

from support.markets import fills_of, paper, stack

TAPE = tw.synthesize(trades=1500, seed=2)
PAIR = tw.synthesize(trades=1500, seed=2, symbols=2)
SIZES = {"qty": 0.01, "max_position": 0.05, "tick_size": 0.1}

# The ranges of the action's axes are the specified ones, whatever the checkers would like.
pytestmark = pytest.mark.filterwarnings("ignore:.*symmetric and normalized")


def run_in_env(model, env):
    observation, ended = env.reset()[0], False
    while not ended:
        observation, _, terminated, truncated, _ = env.step(model.predict(observation, deterministic=True)[0])
        ended = terminated or truncated
    return fills_of(env)


@pytest.mark.parametrize(
    "make",
    [
        lambda: FloxTradingEnv.from_tape(TAPE),
        lambda: FloxTradingEnv.from_venue_stack(stack(), tape=TAPE, **SIZES),
        lambda: FloxTradingEnv.from_venue_stack(stack(), tape=TAPE, action_mode="discrete", **SIZES),
        lambda: FloxTradingEnv.from_venue_stack(
            stack(), tape=TAPE, features="stationary", episode_steps=50, **SIZES
        ),
        lambda: FloxTradingEnv.from_venue_stack(
            stack(), tapes={1: PAIR, 2: PAIR}, flatten_actions=True, qty=0.01
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:.*not having a spec")
def test_both_env_checkers_pass(make):
    gymnasium.utils.env_checker.check_env(make())
    stable_baselines3.common.env_checker.check_env(make())


@pytest.mark.parametrize(("learner", "mode"), [(PPO, "continuous"), (DQN, "discrete")])
def test_a_saved_model_gives_the_envs_fills_on_paper(learner, mode, tmp_path):
    env = FloxTradingEnv.from_venue_stack(stack(), tape=TAPE, action_mode=mode, **SIZES)
    learner("MlpPolicy", env, seed=0, **{"n_steps": 256} if learner is PPO else {}).learn(256).save(
        tmp_path / "model"
    )
    model = learner.load(tmp_path / "model")
    shape = {name: getattr(env, name) for name in ("max_position", "tick_size", "max_price_offset_ticks")}
    builder = ObservationBuilder(window_size=env.window_size, n_open_slots=env.n_open_slots, **shape)
    policy = make_rl_policy(model, 1, observation_builder=builder, action_decoder=ActionDecoder(**shape))
    runner, broker = paper(policy, tick_size=0.1)
    runner.replay(TAPE)
    assert broker.fills_list() == run_in_env(model, env) != []


def test_a_model_of_two_symbols_trains_on_the_vector_env_and_trades_on_paper():
    options = {
        "tapes": {1: PAIR, 2: PAIR},
        "flatten_actions": True,
        "qty": 0.1,
        "features": "stationary",
        "decide_every": 5,
    }
    vector = FloxVectorEnv.from_venue_stack(stack(), num_envs=8, episode_steps=40, **options).as_sb3()
    model = PPO("MultiInputPolicy", vector, n_steps=64, seed=0).learn(512)
    runner, broker = paper(policy_from_env(model, vector), symbols=2)
    runner.replay(PAIR)
    assert broker.fills_list() == run_in_env(model, FloxTradingEnv.from_venue_stack(stack(), **options))
    assert {fill["symbol"] for fill in broker.fills_list()} == {1, 2}


def test_a_builder_of_another_shape_is_refused_at_once():
    model = PPO("MlpPolicy", FloxTradingEnv.from_venue_stack(stack(), tape=TAPE, **SIZES))
    with pytest.raises(ValueError, match=r"shape \(26,\), but the builder gives \(10,\)"):
        make_rl_policy(model, 1, observation_builder=ObservationBuilder(), action_decoder=ActionDecoder())
