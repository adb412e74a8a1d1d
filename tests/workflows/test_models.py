"""Whatever lies between a model and the bare env carries over: the env's fills are paper's."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import wrappers
from sb3_contrib import RecurrentPPO
from stable_baselines3 import PPO
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize
from torch import nn

import tapewise as tw
from tapewise.rl_env import (
    ActionDecoder,
    FloxTradingEnv,
    FloxVectorEnv,
    ObservationBuilder,
    StockTradingEnv,
    WalkForwardRL,
    make_bundle,
    make_rl_policy,
    policy_from_env,
)

from support.markets import stack
from support.models import OPTIONS, TAPE, Recurrent, fills_in_env, fills_on_paper, lively, new_env
from support.stocks import walk

pytestmark = [pytest.mark.filterwarnings("error::RuntimeWarning"), pytest.mark.usefixtures("one_thread")]
QUICK = {"n_steps": 64, "n_epochs": 1, "seed": 0}


def assert_carried(fills, model, env, tape=TAPE, symbols=1, **keywords):
    assert fills_on_paper(policy_from_env(model, env, **keywords), tape, symbols) == fills
    assert fills_on_paper(make_bundle(model, env, **keywords).policy(), tape, symbols) == fills


def frozen(env):
    while env is not None:
        if isinstance(env, VecNormalize):
            env.training = False
        elif isinstance(env, wrappers.NormalizeObservation):
            env.update_running_mean = False
        env = vars(env).get("venv") or vars(env).get("env")


@pytest.mark.parametrize("mode", ["continuous", "discrete"])
def test_recurrent_ppo_keeps_its_state(mode):
    env = new_env(features="stationary", action_mode=mode, qty=0.05)
    network = {"lstm_hidden_size": 16, "n_lstm_layers": 2}
    model = lively(RecurrentPPO("MlpLstmPolicy", env, policy_kwargs=network, **QUICK), 0.8)
    fills = fills_in_env(model, env, env)
    assert_carried(fills, model, env)
    assert make_bundle(model, env).info()["cells"] == {"0": "lstm", "1": "lstm"}
    shape = {name: OPTIONS[name] for name in ("max_position", "tick_size", "max_price_offset_ticks")}
    by_hand = {
        "observation_builder": ObservationBuilder(features="stationary", n_open_slots=4, **shape),
        "action_decoder": ActionDecoder(**OPTIONS),
        "decide_every": 3,
    }
    assert fills_on_paper(make_rl_policy(model, 1, **by_hand)) == fills

    class Forgetful:
        def predict(self, observation, deterministic):
            return model.predict(observation, deterministic=deterministic)

    with pytest.warns(RuntimeWarning, match="give it a `state=None` argument"):
        assert fills_on_paper(policy_from_env(Forgetful(), env)) != fills


@pytest.fixture(scope="module")
def normalised(tmp_path_factory):
    folder, bare = tmp_path_factory.mktemp("normalised"), new_env()
    env = VecNormalize(DummyVecEnv([lambda: Monitor(bare)]))
    model = lively(PPO("MlpPolicy", env, **QUICK).learn(256))
    model.save(folder / "model")
    env.save(folder / "statistics.pkl")
    frozen(env)
    return model, env, fills_in_env(model, env, bare), folder


def test_vec_normalize_is_read_from_the_env_or_the_model(normalised):
    model, env, fills, _ = normalised
    assert_carried(fills, model, env)
    assert_carried(fills, model, new_env())


@pytest.mark.parametrize("form", ["path", "text", "wrapper", "list", "tuple", "env"])
def test_a_loaded_model_takes_its_statistics_in_any_form(normalised, form):
    _, env, fills, folder = normalised
    model, path = PPO.load(folder / "model"), folder / "statistics.pkl"
    numbers = env.obs_rms.mean, 1 / np.sqrt(env.obs_rms.var + env.epsilon), env.clip_obs
    if form == "env":
        assert_carried(fills, model, VecNormalize.load(path, DummyVecEnv([new_env])))
    else:
        lists = [np.asarray(part).tolist() for part in numbers]
        forms = {"path": path, "text": str(path), "wrapper": env, "list": lists, "tuple": numbers}
        assert_carried(fills, model, new_env(), normalisation=forms[form])


@pytest.mark.parametrize("carry", [policy_from_env, make_bundle])
def test_a_loaded_model_without_its_statistics_is_warned_of(normalised, carry):
    model, _, _, folder = normalised
    for loaded in (PPO.load(folder / "model"), PPO.load(folder / "model", new_env())):
        with pytest.warns(RuntimeWarning, match="Pass normalisation= the file that VecNormalize.save wrote"):
            carry(loaded, new_env())
    with pytest.warns(RuntimeWarning, match="come from 0 observations"):
        carry(PPO.load(folder / "model"), VecNormalize(DummyVecEnv([new_env])))
    with pytest.warns(RuntimeWarning, match="so it keeps its own"):
        carry(model, VecNormalize(DummyVecEnv([new_env])))


def test_make_rl_policy_refuses_to_drop_a_wrapper(normalised):
    model, _, fills, folder = normalised
    by_hand = {"observation_builder": ObservationBuilder(n_open_slots=4), "action_decoder": ActionDecoder()}
    with pytest.raises(tw.InputError, match=r"use policy_from_env\(model, model.get_env\(\)\)"):
        make_rl_policy(model, 1, **by_hand)
    assert fills_on_paper(policy_from_env(model, model.get_env())) == fills
    with pytest.warns(RuntimeWarning, match="trained behind a VecNormalize"):
        make_rl_policy(PPO.load(folder / "model"), 1, **by_hand)


def test_normalize_observation_is_frozen_and_missed_after_loading(tmp_path):
    env = wrappers.NormalizeObservation(new_env())
    model = lively(PPO("MlpPolicy", env, **QUICK).learn(256))
    policy, bundle = policy_from_env(model, env), make_bundle(model, env)
    frozen(env)
    fills = fills_in_env(model, env, env.unwrapped)
    assert fills_on_paper(policy) == fills_on_paper(bundle.policy()) == fills

    model.save(tmp_path / "model")
    with pytest.warns(RuntimeWarning, match="space is not the env's.*NormalizeObservation of training"):
        policy_from_env(PPO.load(tmp_path / "model"), new_env())
    assert_carried(fills, PPO.load(tmp_path / "model"), new_env(), normalisation=env)


def batched(env):
    return DummyVecEnv([lambda: env])


def transformed(env, function, width=None):
    space = gymnasium.spaces.Box(-np.inf, np.inf, (width or env.observation_space.shape[0],), np.float32)
    return wrappers.TransformObservation(env, function, space)


WRAPPED = {
    "stack, then normalise": lambda env: VecNormalize(VecFrameStack(batched(env), 3), clip_obs=2),
    "normalise, then stack": lambda env: VecFrameStack(VecNormalize(batched(env)), 3),
    "stack of first frames": lambda env: wrappers.FrameStackObservation(env, 3),
    "flat stack of zeros": lambda env: wrappers.FlattenObservation(
        wrappers.FrameStackObservation(env, 2, padding_type="zero")
    ),
    "pick, scale and clip": lambda env: transformed(env, lambda o: np.clip(0.5 - 3 * o[20::-2], -1, 2), 11),
    "type and shape": lambda env: wrappers.ReshapeObservation(
        wrappers.DtypeObservation(env, np.float64), (5, 7)
    ),
    "unit actions": lambda env: wrappers.RescaleAction(env, np.float32(-1), np.float32(1)),
    "mirrored actions": lambda env: wrappers.TransformAction(
        wrappers.ClipAction(env), lambda a: a * [-0.5, 2, 1], env.action_space
    ),
    "rewards and limits": lambda env: wrappers.NormalizeReward(wrappers.TimeLimit(env, 10_000)),
}


@pytest.mark.filterwarnings("ignore:.*precision lowered:UserWarning")
@pytest.mark.parametrize("name", WRAPPED)
def test_the_usual_wrappers(name):
    bare = new_env(features="stationary")
    with np.errstate(over="ignore"):  # Gymnasium overflows as it widens a Box
        env = WRAPPED[name](bare)
    model = lively(PPO("MlpPolicy", env, **QUICK).learn(64))
    frozen(env)
    fills = fills_in_env(model, env, bare)
    assert_carried(fills, model, env)
    assert fills_on_paper(policy_from_env(model, new_env(features="stationary"))) == fills


@pytest.mark.parametrize("name", ["flattened", "stacked by key"])
def test_several_symbols_whose_keys_sort_otherwise_than_their_ids(name):
    events = np.array(tw.synthesize(trades=900, seed=2, symbols=2).events)
    events["symbol_id"] = np.where(events["symbol_id"] == 1, 2, 10)
    tape = tw.Tape.from_events(events)
    options = {"tapes": {2: tape, 10: tape}, "flatten_actions": True, "features": "stationary"}
    bare = new_env(tape=None, **options)
    if name == "flattened":
        env = wrappers.FlattenObservation(bare)
    else:
        env = VecNormalize(VecFrameStack(batched(bare), 2), norm_obs_keys=["10", "2"])
    model = lively(PPO("MlpPolicy" if name == "flattened" else "MultiInputPolicy", env, **QUICK).learn(64))
    frozen(env)
    assert_carried(fills_in_env(model, env, bare), model, env, tape, symbols=10)


@pytest.mark.parametrize("kind", [FloxTradingEnv, FloxVectorEnv])
def test_formulas_behind_wrappers_and_a_recurrent_model(kind):
    formulas = {"move": "change(log(mid), 5)", "flow": 'sum(side * qty, "2s")', "held": "position"}
    bare = new_env(features=formulas)
    inner = batched(bare) if kind is FloxTradingEnv else new_env(kind, num_envs=2, features=formulas).as_sb3()
    env = VecFrameStack(VecNormalize(inner), 2)
    model = RecurrentPPO("MlpLstmPolicy", env, policy_kwargs={"lstm_hidden_size": 8}, **QUICK)
    lively(model.learn(128), 0.3)
    single = VecNormalize(batched(bare), training=False)
    single.obs_rms = env.venv.obs_rms
    assert_carried(fills_in_env(model, VecFrameStack(single, 2), bare), model, env)


def test_wrappers_around_a_vector_env():
    vector = new_env(FloxVectorEnv, num_envs=4, features="stationary", episode_steps=50)
    env = VecFrameStack(VecNormalize(vector.as_sb3()), 2)
    model = lively(PPO("MlpPolicy", env, **QUICK).learn(256))
    bare = new_env(features="stationary")
    single = VecNormalize(batched(bare), training=False)
    single.obs_rms = env.venv.obs_rms
    assert_carried(fills_in_env(model, VecFrameStack(single, 2), bare), model, env)


def test_a_module_in_gymnasiums_own_vector_env():
    def wrapped():
        return wrappers.FrameStackObservation(new_env(features="stationary"), 2)

    vector = wrappers.vector.NormalizeObservation(gymnasium.vector.SyncVectorEnv([wrapped] * 2))
    vector.reset()
    vector.action_space.seed(0)
    for _ in range(50):
        vector.step(vector.action_space.sample())
    module, statistics, env = Recurrent(nn.GRUCell(8, 8), 70), vector.obs_rms, wrapped()
    env = wrappers.TransformObservation(
        env, lambda o: (o - statistics.mean) / np.sqrt(statistics.var + 1e-8), None
    )
    assert_carried(fills_in_env(module, env, env.unwrapped), module, vector)


@pytest.mark.parametrize(
    ("cell", "between", "cells"),
    [
        (nn.GRU(8, 12, num_layers=2), torch.tanh, {"1": "gru", "2": "gru"}),
        (nn.LSTMCell(8, 12, bias=False), nn.ReLU(), {"1": "lstm"}),
        (nn.LSTM(8, 12), lambda x: x.clamp(-50, 50), {}),  # no layer of ours, though no input reaches it
    ],
)
def test_recurrent_torch_modules(cell, between, cells, tmp_path):
    env, module = new_env(features="stationary"), Recurrent(cell, 35, between)
    make_bundle(module, env).save(tmp_path / "bundle")
    bundle = tw.Bundle.load(tmp_path / "bundle")
    assert bundle.info()["cells"] == cells
    assert fills_on_paper(bundle.policy()) == fills_in_env(module, env, env) == fills_in_env(bundle, env, env)


def test_walk_forward_scores_a_model_with_its_state_and_wrappers():
    folds = WalkForwardRL(
        venue_stack_factory=stack,
        tape=TAPE,
        train_window_days=0.0008,
        test_window_days=0.001,
        n_folds=1,
        env_kwargs=OPTIONS | {"features": "stationary"},
    )
    [(train_env, test_env)] = folds
    env = wrappers.NormalizeObservation(train_env)
    model = lively(
        RecurrentPPO("MlpLstmPolicy", env, policy_kwargs={"lstm_hidden_size": 8}, **QUICK).learn(256)
    )
    scored = folds.evaluate(model, test_env)["return_pct"]
    frozen(env)
    env.env = test_env
    fills_in_env(model, env, test_env)
    account = test_env.venue_stack.account()
    assert scored == pytest.approx((account.equity() + account.total_unrealised_pnl()) / 100 - 100, abs=1e-9)


def test_on_bars_a_normalisation_carries_over_and_a_memory_is_refused():
    bare = StockTradingEnv(walk(120, 2), window_size=3)
    env = VecNormalize(batched(bare))
    model = lively(PPO("MlpPolicy", env, **QUICK).learn(128))
    observations = [bare.reset()[0], *(bare.step([day % 2, 1])[0] for day in range(100))]
    wanted = [model.predict(env.normalize_obs(each), deterministic=True)[0].tolist() for each in observations]
    assert len(set(map(tuple, wanted))) > 1
    for carried in (policy_from_env(model, env).model, make_bundle(model, env)):
        assert [carried.predict(each)[0].tolist() for each in observations] == wanted
    for remembering in (
        RecurrentPPO("MlpLstmPolicy", bare),
        PPO("MlpPolicy", VecFrameStack(batched(bare), 2)),
    ):
        for carry in (policy_from_env, make_bundle):
            with pytest.raises(tw.InputError, match="a policy on bars keeps no state"):
                carry(remembering, bare)
