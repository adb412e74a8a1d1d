"""What cannot be carried over is refused, with advice that works. The check disturbs nothing."""

import copy
import pickle
import random
from contextlib import closing

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import wrappers
from sb3_contrib import MaskablePPO
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    SubprocVecEnv,
    VecEnvWrapper,
    VecFrameStack,
    VecNormalize,
)
from torch import nn

import tapewise as tw
from tapewise.rl_env import FloxTradingEnv, make_bundle, policy_from_env

from support.markets import Script, fills_of
from support.models import Recurrent, fills_in_env, fills_on_paper, lively, new_env

pytestmark = [pytest.mark.filterwarnings("error::RuntimeWarning"), pytest.mark.usefixtures("one_thread")]
BOTH = pytest.mark.parametrize("carry", [policy_from_env, make_bundle])


def stationary(kind=FloxTradingEnv, **options):
    return new_env(kind, features="stationary", **options)


def ppo(env):
    return lively(PPO("MlpPolicy", env, n_steps=64, n_epochs=1, seed=0))


class Halving(gymnasium.Wrapper):
    def step(self, action):
        observation, *rest = self.env.step(action)
        return observation / 2, *rest


class Skipping(gymnasium.Wrapper):
    def step(self, action):
        self.env.step(action)
        return self.env.step(action)


class Noisy(gymnasium.ObservationWrapper):
    def observation(self, observation):
        return observation + np.float32(np.random.normal() + random.random() + torch.rand(1).item())


class Peak(gymnasium.ObservationWrapper):
    peak = 0

    def observation(self, observation):
        self.peak = np.maximum(self.peak, observation)
        return self.peak


class Peeking(gymnasium.ObservationWrapper):
    def observation(self, observation):
        return observation + np.float32(self.unwrapped.venue_stack.account().equity() / 1e4)


class Smoothing(gymnasium.ActionWrapper):
    last = 0

    def action(self, action):
        self.last = (self.last + action) / 2
        return self.last


class Doubling(VecEnvWrapper):
    def reset(self):
        return 2 * self.venv.reset()

    def step_wait(self):
        observations, *rest = self.venv.step_wait()
        return 2 * observations, *rest


class LongOnly(FloxTradingEnv):
    def step(self, action):
        return super().step(np.abs(action))


def closing_over(env):
    return wrappers.TransformObservation(env, lambda o: o + len(fills_of(env)), None)


@BOTH
@pytest.mark.parametrize(
    ("wrap", "cause"),
    [
        (Halving, "Halving changes observations"),
        (Skipping, "Skipping takes 2 steps.*decide_every"),
        (Noisy, "Noisy changes observations"),
        (Peak, "Peak changes observations"),
        (Peeking, "Peeking changes observations"),
        (Smoothing, "Smoothing changes actions"),
        (
            lambda env: wrappers.TimeAwareObservation(wrappers.TimeLimit(env, 999)),
            "TimeAwareObservation changes",
        ),
        (closing_over, "TransformObservation has a function that reads the env"),
        (lambda env: Doubling(DummyVecEnv([lambda: env])), "Doubling changes observations"),
        (lambda env: stationary(LongOnly), "LongOnly changes actions"),
    ],
)
def test_the_wrapper_that_cannot_be_repeated_is_named(wrap, cause, carry):
    env = wrap(stationary())
    with pytest.raises(tw.InputError, match=cause):
        carry(ppo(env), env)


def test_written_as_an_observation_wrapper_it_carries_over():
    class Halved(gymnasium.ObservationWrapper):
        def observation(self, observation):
            return observation / 2

    model, env = ppo(Halved(stationary())), Halved(stationary())
    assert fills_on_paper(make_bundle(model, env).policy()) == fills_in_env(model, env, env.unwrapped)


@pytest.mark.parametrize("wrap", [Noisy, lambda env: stationary(LongOnly)])
def test_one_that_is_for_training_alone_can_be_left_out(wrap):
    model = ppo(wrappers.FrameStackObservation(wrap(stationary()), 2))
    env = wrappers.FrameStackObservation(stationary(), 2)
    with pytest.warns(RuntimeWarning, match="trained behind (Noisy|LongOnly).*trades without"):
        policy = policy_from_env(model, env)
    assert fills_on_paper(policy) == fills_in_env(model, env, env.unwrapped)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda env: wrappers.TransformObservation(env, np.tanh, None),
        lambda env: wrappers.TransformObservation(env, lambda o: o - o.mean(), None),
        lambda env: wrappers.TransformObservation(env, lambda o: np.where(o > 100, 0, o), None),
        lambda env: wrappers.TransformAction(env, lambda a: a * np.abs(a).clip(0, 1), None),
        lambda env: wrappers.TransformAction(env, lambda a: [a / 2 - 1, 0, 0], gymnasium.spaces.Discrete(5)),
    ],
)
def test_code_that_a_bundle_cannot_hold_trades_through_policy_from_env(wrap):
    env = wrap(stationary())
    model = ppo(env)
    with pytest.raises(tw.InputError, match=r"^Transform.* does more to .* trade it with policy_from_env"):
        make_bundle(model, env)
    assert fills_on_paper(policy_from_env(model, env)) == fills_in_env(model, env, env.unwrapped)


def test_a_predict_of_ones_own_is_found_out():
    class Timid(PPO):
        def predict(self, *args, **keywords):
            action, state = super().predict(*args, **keywords)
            return action * [0.99, 1, 1], state

    env = stationary()
    model = lively(Timid("MlpPolicy", env, seed=0))
    with pytest.raises(tw.InputError, match=r"would act differently.*trade it with policy_from_env"):
        make_bundle(model, env)
    assert fills_on_paper(policy_from_env(model, env)) == fills_in_env(model, env, env)


def test_a_module_whose_first_state_is_not_zeros_is_found_out():
    class Primed(Recurrent):
        def forward(self, x, state=None):
            return super().forward(x, torch.ones(1, 8) if state is None else state)

    with pytest.raises(tw.InputError, match=r"first at step 0.*None stands for zeros"):
        make_bundle(Primed(nn.GRUCell(8, 8), 35), stationary())


def test_a_loaded_model_is_told_of_its_frame_stack(tmp_path):
    ppo(VecFrameStack(DummyVecEnv([stationary]), 4)).save(tmp_path / "model")
    model = PPO.load(tmp_path / "model")
    with pytest.raises(tw.InputError, match=r"inside VecFrameStack\(env, 4\)"):
        make_bundle(model, stationary())
    env = VecFrameStack(DummyVecEnv([stationary]), 4)
    assert fills_on_paper(make_bundle(model, env).policy()) == fills_in_env(model, env, env.envs[0])


def test_action_masks_are_refused():
    class Masked(FloxTradingEnv):
        def action_masks(self):
            return [True, True, False]

    env = stationary(Masked, action_mode="discrete", qty=0.01)
    with pytest.raises(tw.InputError, match="action masks"):
        policy_from_env(MaskablePPO("MlpPolicy", env), env)


@pytest.mark.parametrize("features", ["prices", "stationary"])
def test_a_loaded_model_that_lacks_nothing_is_not_warned_of(features, tmp_path):
    SAC("MlpPolicy", new_env(features=features), buffer_size=99, seed=0).learn(90).save(tmp_path / "model")
    other = tw.synthesize(trades=900, seed=8)
    make_bundle(SAC.load(tmp_path / "model"), new_env(features=features, tape=other))


def test_a_loaded_off_policy_model_is_told_of_its_vec_normalize(tmp_path):
    env = VecNormalize(DummyVecEnv([stationary]))
    SAC("MlpPolicy", env, buffer_size=99, seed=0).learn(90).save(tmp_path / "model")
    with pytest.warns(RuntimeWarning, match="trained behind a VecNormalize"):
        make_bundle(SAC.load(tmp_path / "model"), stationary())
    make_bundle(SAC.load(tmp_path / "model"), stationary(), normalisation=env)


def test_a_vec_normalize_of_rewards_alone_ends_the_warning(tmp_path):
    env = VecNormalize(DummyVecEnv([stationary]), norm_obs=False)
    ppo(env).learn(64).save(tmp_path / "model")
    env.save(tmp_path / "statistics")
    make_bundle(PPO.load(tmp_path / "model"), stationary(), normalisation=tmp_path / "statistics")


def test_inputs_far_from_trainings_are_warned_of(tmp_path):
    env = stationary()
    shifted = wrappers.TransformObservation(env, lambda o: o + 500, env.observation_space)
    ppo(shifted).learn(64).save(tmp_path / "model")
    with pytest.warns(RuntimeWarning, match="35 of the model's 35 inputs were far from this env's"):
        make_bundle(PPO.load(tmp_path / "model"), env)
    make_bundle(PPO.load(tmp_path / "model"), shifted)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_wrapper_in_another_process_is_warned_of():
    def mirrored():
        return wrappers.TransformAction(stationary(), lambda a: a * [-1, 1, 1], None)

    with closing(SubprocVecEnv([mirrored], start_method="fork")) as workers:
        model = ppo(workers)
        with pytest.raises(tw.InputError, match="make one like it in a DummyVecEnv"):
            make_bundle(model, workers)
        with pytest.warns(RuntimeWarning, match="ActionWrapper in another process"):
            make_bundle(model, stationary())
        bundle, env = make_bundle(model, DummyVecEnv([mirrored])), mirrored()
    assert fills_on_paper(bundle.policy()) == fills_in_env(model, env, env.unwrapped)


@BOTH
@pytest.mark.parametrize(
    ("normalisation", "cause"),
    [
        ({"mean": 0, "scale": 1}, "must be .* not dict"),
        (np.ones((2, 35)), "not ndarray"),
        (True, "not bool"),
        ([1, 2, 3, 4], r"must be \(mean, scale\)"),
        ([np.zeros(3), np.ones(3)], r"shape \(35,\)"),
        ([np.zeros(35), np.full(35, np.inf)], "finite"),
        ("absent.pkl", "no saved VecNormalize"),
        (__file__, "not a file that VecNormalize.save wrote"),
    ],
    ids=range(8),
)
def test_a_normalisation_of_the_wrong_kind(normalisation, cause, carry):
    with pytest.raises(tw.InputError, match=cause):
        carry(ppo(stationary()), stationary(), normalisation=normalisation)


def test_other_arguments_of_the_wrong_kind():
    model, env = ppo(stationary()), stationary()
    for call, cause in [
        (lambda: make_bundle(model, env, unit_actions="no"), "True or False"),
        (lambda: policy_from_env(model, env, deterministic="no"), "True or False"),
        (lambda: make_bundle(env, model), "env must be"),
        (lambda: policy_from_env("model.zip", env), "predict"),
        (lambda: policy_from_env(model, stationary(action_mode="discrete", qty=0.01)), "action_mode"),
    ]:
        with pytest.raises(tw.InputError, match=cause):
            call()


@BOTH
def test_the_check_disturbs_nothing(carry, tmp_path):
    class Logging(gymnasium.Wrapper):
        def step(self, action):
            self.log.write(f"{np.random.random() + random.random() + torch.rand(1).item()}\n")
            return self.env.step(action)

    rewards = []
    bare = stationary(episode_steps=40, reward_fn=lambda env, ctx: rewards.append(1) or 0.0)
    logging = Logging(Monitor(bare, str(tmp_path / "monitor.csv")))
    env = VecNormalize(DummyVecEnv([lambda: logging]))

    def everything():
        logging.log.flush()
        generators = random.getstate(), np.random.get_state(), torch.get_rng_state().tolist()
        files = [path.read_text() for path in sorted(tmp_path.iterdir())]
        own = fills_of(bare), bare.np_random.bit_generator.state, len(rewards), model.policy.training
        return pickle.dumps([generators, files, own, vars(env.obs_rms), env.training])

    with (tmp_path / "log").open("w") as logging.log:
        model = ppo(env).learn(64)
        before, twin = everything(), copy.deepcopy(bare)
        carry(model, env)
        assert everything() == before
        np.testing.assert_equal(bare.step([1, 0, 0]), twin.step([1, 0, 0]))


def test_a_model_of_ones_own_is_never_called_before_it_trades():
    model = Script([[1, 0, 0]])
    policy = policy_from_env(model, wrappers.FrameStackObservation(stationary(), 2))
    assert model.seen == []
    assert len(fills_on_paper(policy)) == 1
    assert model.seen[0].shape == (2, 35)
