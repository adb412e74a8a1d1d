"""A bundle acts as the model that it was made from."""

import gymnasium
import numpy as np
import pytest
import torch
from stable_baselines3 import A2C, DQN, PPO, SAC, TD3
from stable_baselines3.common.vec_env import VecNormalize
from torch import nn

import tapewise as tw
from tapewise.rl_env import FloxTradingEnv, FloxVectorEnv, make_bundle

from support.markets import play, stack

TAPE = tw.synthesize(trades=600, seed=1, signal=1.0)
OPTIONS = {"qty": 0.02, "tick_size": 0.1, "features": "stationary", "max_price_offset_ticks": 5}


def new_env(**options):
    return FloxTradingEnv.from_venue_stack(stack(), **{"tape": TAPE} | OPTIONS | options)


def observations_of(env):
    env.action_space.seed(0)
    return play(env, [env.action_space.sample() for _ in range(200)])[0]


def shaken(model):
    """Fresh networks give nearly nothing, which would make any two agree."""
    with torch.no_grad():
        for parameter in model.policy.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    return model


def assert_acts_alike(bundle, env, expected, tmp_path, is_dense=True):
    bundle.save(tmp_path / "policy")
    loaded, observations = tw.Bundle.load(tmp_path / "policy"), observations_of(env)
    actions = np.array([loaded.predict(observation)[0] for observation in observations])
    np.testing.assert_allclose(
        actions, [expected(observation) for observation in observations], rtol=0, atol=1e-5
    )
    assert len(np.unique(actions, axis=0)) > 1
    assert (loaded.info()["activations"] is not None) == is_dense


@pytest.mark.parametrize(
    ("learner", "mode", "settings"),
    [
        (PPO, "continuous", {}),
        (PPO, "continuous", {"use_sde": True, "policy_kwargs": {"squash_output": True}}),
        (PPO, "continuous", {"policy_kwargs": {"net_arch": [7, 130, 5], "activation_fn": nn.ReLU}}),
        (PPO, "discrete", {}),
        (A2C, "continuous", {}),
        (SAC, "continuous", {"buffer_size": 10, "policy_kwargs": {"net_arch": [64, 64]}}),
        (TD3, "continuous", {"buffer_size": 10, "policy_kwargs": {"net_arch": [64, 64]}}),
        (DQN, "discrete", {"buffer_size": 10}),
    ],
)
def test_stable_baselines_models(learner, mode, settings, tmp_path):
    env = new_env(action_mode=mode)
    model = shaken(learner("MlpPolicy", env, seed=0, **settings))
    assert_acts_alike(
        make_bundle(model, env), env, lambda o: model.predict(o, deterministic=True)[0], tmp_path
    )


@pytest.mark.parametrize("symbol_ids", [None, (2, 10)])
def test_a_model_behind_vec_normalize(symbol_ids, tmp_path):
    source = (
        {"tape": None, "tapes": dict.fromkeys(symbol_ids, TAPE), "flatten_actions": True}
        if symbol_ids
        else {}
    )
    vector = FloxVectorEnv.from_venue_stack(stack(), num_envs=4, **{"tape": TAPE} | OPTIONS | source)
    wrapper = VecNormalize(vector.as_sb3(), clip_obs=2.0)
    model = shaken(
        PPO("MultiInputPolicy" if symbol_ids else "MlpPolicy", wrapper, n_steps=64, seed=0).learn(256)
    )

    def expected(observation):
        return model.predict(wrapper.normalize_obs(observation), deterministic=True)[0]

    assert_acts_alike(make_bundle(model, wrapper), new_env(**source), expected, tmp_path)


def test_a_model_that_was_trained_on_rescaled_actions(tmp_path):
    env = gymnasium.wrappers.RescaleAction(new_env(), np.float32(-1), np.float32(1))
    model = shaken(PPO("MlpPolicy", env, seed=0))
    bundle = make_bundle(model, env)
    assert_acts_alike(
        bundle, env.unwrapped, lambda o: env.action(model.predict(o, deterministic=True)[0]), tmp_path
    )


def test_a_network_that_is_not_dense_runs_through_onnx(tmp_path):
    env = new_env()
    model = shaken(PPO("MlpPolicy", env, seed=0, policy_kwargs={"activation_fn": nn.GELU}))
    bundle = make_bundle(model, env)
    assert_acts_alike(
        bundle, env, lambda o: model.predict(o, deterministic=True)[0], tmp_path, is_dense=False
    )

    (tmp_path / "model.onnx").write_bytes(bundle._arrays["onnx"].tobytes())
    from_file = make_bundle(tmp_path / "model.onnx", env)
    assert_acts_alike(from_file, env, lambda o: bundle.predict(o)[0], tmp_path, is_dense=False)
    with pytest.raises(ValueError, match="one float32 input of shape"):
        make_bundle(tmp_path / "model.onnx", new_env(n_open_slots=1))


def test_a_torch_module_with_unit_actions_and_a_normalisation(tmp_path):
    torch.manual_seed(0)
    env, module = (
        new_env(),
        nn.Sequential(nn.Linear(35, 8, bias=False), nn.Tanh(), nn.Dropout(), nn.Linear(8, 3)).eval(),
    )
    mean, scale = np.linspace(-1, 1, 35), np.linspace(1, 3, 35)

    def expected(observation):
        unit = module(torch.tensor((observation - mean) * scale).float()).detach().numpy().clip(-1, 1)
        return unit * [1, 5, 1] + [0, 0, 1]

    assert_acts_alike(
        make_bundle(module, env, normalisation=(mean, scale), unit_actions=True), env, expected, tmp_path
    )


def test_models_that_cannot_serve_are_refused():
    diverged = nn.Linear(35, 3)
    nn.init.constant_(diverged.weight, np.nan)
    for model, cause in [
        (diverged, "diverged"),
        (nn.Linear(9, 3), "gets 35 numbers"),
        (nn.Linear(35, 2), "needs 3"),
        (object(), "cannot bundle"),
        ("absent.onnx", "no ONNX file"),
    ]:
        with pytest.raises(ValueError, match=cause):
            make_bundle(model, new_env())
