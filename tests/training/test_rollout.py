"""A bundle that decides in compiled code, against the same bundle asked step by step."""

import numpy as np
import pytest
import torch
from torch import nn

import tapewise as tw
from tapewise.rl_env import FloxTradingEnv, make_bundle
from tapewise.training.evaluation import rollout
from tapewise.training.evaluation.rollout import follow, roll_out

from support.markets import Script, fills_of, paper, stack

RULES = {"max_position": 0.05, "tick_size": 0.1, "features": "stationary"}
CASES = {
    "continuous": {},
    "discrete": {"action_mode": "discrete", "qty": 0.02},
    "by the clock": {"decision_interval": "1s", "reject_penalty": 1.0},
    "two symbols": {"flatten_actions": True, "decide_every": 3},
    "with a book": {"decide_every": 2},
}


class Asked:
    def __init__(self, bundle):
        self.predict = bundle.predict


def rows_of(run):
    return run.steps.read().tobytes(), run.fills.read().tobytes(), run.is_liquidated, run.fees


def env_and_bundle(case):
    tape = tw.synthesize(trades=5_000, seed=3, book=case == "with a book")
    other = tw.synthesize(trades=2_000, seed=4)
    source = {"tapes": {1: tape, 2: other}} if case == "two symbols" else {"tape": tape}
    env = FloxTradingEnv.from_venue_stack(stack(1e6), **source, **RULES | CASES[case])
    torch.manual_seed(1)
    network = nn.Sequential(
        nn.Linear(env._observer.width, 16), nn.Tanh(), nn.Linear(16, 3 * len(env._symbol_ids))
    )
    with torch.no_grad():
        for layer in (network[0], network[2]):
            layer.weight *= 5
            layer.bias.zero_()
        network[0].weight[:, 12:17] = network[0].weight[:, -3:] = 0  # features that hardly change
    return env, make_bundle(network, env), tape


@pytest.mark.parametrize("case", CASES)
def test_a_compiled_rollout_equals_stepping(case, monkeypatch):
    env, bundle, _ = env_and_bundle(case)
    stepped, fills = roll_out(env, Asked(bundle)), fills_of(env)
    monkeypatch.delattr(rollout, "_step_through")
    assert rows_of(roll_out(env, bundle)) == rows_of(stepped)
    assert fills_of(env) == fills
    assert len(fills) > 40


@pytest.mark.parametrize("case", [case for case in CASES if case != "two symbols"])
def test_a_policy_that_decides_in_compiled_code_gets_the_envs_fills(case):
    env, bundle, tape = env_and_bundle(case)
    roll_out(env, Asked(bundle))
    bundle._forward = None
    runner, broker = paper(bundle.policy(), stack(1e6), tick_size=0.1)
    runner.replay(tape)
    assert broker.fills_list() == fills_of(env)


def test_a_script_runs_over_many_chunks_and_drains_and_then_repeats_its_last_row():
    env, _, _ = env_and_bundle("continuous")
    script = np.zeros((4_500, 3))
    script[:, 0] = np.random.default_rng(0).uniform(-1, 1, len(script))
    stepped, fills = roll_out(env, Script(script, then=script[-1])), fills_of(env)
    followed = follow(env, lambda first, count: script[:, :1].take(first + np.arange(count), 0, mode="clip"))
    account = ["ts_ns", "equity", "reward"]
    assert followed.steps.read()[account].tolist() == stepped.steps.read()[account].tolist()
    assert fills_of(env) == fills
    assert len(fills) > 2_100


def test_a_reward_of_the_users_own_is_not_skipped():
    env, bundle, _ = env_and_bundle("by the clock")
    env.reward_fn, env.reject_penalty = lambda env, ctx: 7.0, 0.0
    assert set(roll_out(env, bundle).steps.read(1)["reward"]) == {7.0}
