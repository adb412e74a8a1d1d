"""Our own PPO, against torch's autograd and Adam, and Stable-Baselines3's advantages."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3.common.buffers import RolloutBuffer
from torch.distributions import Categorical, Normal

import tapewise as tw
from tapewise.rl_env import FloxTradingEnv, FloxVectorEnv, StockVectorEnv
from tapewise.training.learning.collecting import Trajectories
from tapewise.training.learning.network import Adam
from tapewise.training.learning.ppo import Ppo, advantages_of
from tapewise.training.learning.recipe import BaseRecipe
from tapewise.training.learning.scales import Scales

from support.markets import stack

TAPE = tw.synthesize(trades=6_000, seed=1, signal=1.0)
OPTIONS = {"tape": TAPE, "features": "stationary", "qty": 0.04, "tick_size": 0.1, "decision_interval": "2s"}


def on_tape(count=300, **options):
    return FloxVectorEnv(stack(), count, **OPTIONS | {"episode_steps": 11} | options)


def on_bars(count=300):
    import pandas as pd

    closes = 100 * np.exp(np.random.default_rng(0).normal(0, 0.01, (3, 200)).cumsum(axis=1))
    days = pd.date_range("2024-01-01", periods=200)
    frame = pd.concat(
        pd.DataFrame({"date": days, "tic": name, "close": row})
        for name, row in zip("ABC", closes, strict=True)
    )
    return StockVectorEnv(frame, count, window_size=4, features="stationary", episode_steps=11)


def learner_for(env, history=1, threads=1, **settings):
    recipe = BaseRecipe(history=history, threads=threads, set={"n_envs": env.num_envs} | settings)
    return Ppo(env, Scales.surveyed(env, 0), recipe, 10**6)


def torch_loss(learner, parameters, frames, experience, old_parameters):
    settings, noisy = learner.settings, torch.tensor(experience.noisy_outputs, dtype=torch.float64)

    def distribution_and_value(numbers):
        values, at = torch.tensor(frames, dtype=torch.float64), 0
        for layer in learner.network.layers:
            matrix, at = numbers[at : at + layer.size].reshape(layer.shape), at + layer.size
            values = values @ matrix[1:] + matrix[0]
            values = (
                values if layer is learner.network.layers[-1] else getattr(torch, settings.activation)(values)
            )
        if choices := learner.policy().choices:
            policy = Categorical(logits=values[:, :-1].reshape(len(frames), -1, choices))
            return policy, noisy.reshape(len(frames), -1, choices).argmax(2), values[:, -1]
        return Normal(values[:, :-1], numbers[at:].exp()), noisy, values[:, -1]

    (policy, actions, values), (old, _, _) = map(distribution_and_value, (parameters, old_parameters))
    ratios = (policy.log_prob(actions) - old.log_prob(actions)).sum(1).exp()
    clipped, advantages = (
        ratios.clamp(1 - settings.clip_range, 1 + settings.clip_range),
        torch.tensor(experience.advantages),
    )
    assert 0.05 < (clipped != ratios).double().mean() < 0.95
    return (
        -torch.minimum(advantages * ratios, advantages * clipped).mean()
        + settings.vf_coef * (values - torch.tensor(experience.returns)).square().mean()
        - settings.ent_coef * policy.entropy().sum(1).mean()
    )


@pytest.mark.parametrize("activation", ["relu", "tanh"])
@pytest.mark.parametrize("new_env", [on_tape, lambda: on_tape(action_mode="discrete"), on_bars])
def test_its_gradient_is_autograds(new_env, activation):
    learner = learner_for(new_env(), history=2, hidden="24,17", ent_coef=0.03, activation=activation)
    numbers, rng = learner.network.parameters, np.random.default_rng(0)
    numbers += rng.normal(0, 0.05, len(numbers))
    learner._collector.reset(0)
    (frames, experience), old = learner._roll_out(), torch.tensor(numbers, dtype=torch.float64)
    numbers += rng.normal(0, 0.04, len(numbers))
    parameters = torch.tensor(numbers, dtype=torch.float64, requires_grad=True)
    torch_loss(learner, parameters, frames, experience, old).backward()
    ours = learner.gradient(frames, experience, rng.permutation(len(frames)))
    np.testing.assert_allclose(ours, parameters.grad, rtol=1e-3, atol=2e-6)


def test_its_optimiser_is_torchs():
    rng = np.random.default_rng(0)
    ours = rng.standard_normal(50, np.float32)
    theirs = torch.tensor(ours, requires_grad=True)
    adam, reference = Adam(ours), torch.optim.Adam([theirs], lr=0.01, eps=1e-5)
    for size in rng.choice([0.001, 0.05, 3.0], 40).tolist():
        theirs.grad = torch.tensor(gradient := size * rng.standard_normal(50, np.float32))
        torch.nn.utils.clip_grad_norm_([theirs], 0.5)
        reference.step()
        adam.step(gradient, 0.01, 0.5)
    np.testing.assert_allclose(ours, theirs.detach(), atol=1e-5)


def test_its_advantages_are_stable_baselines():
    rng, box = np.random.default_rng(0), spaces.Box(0, 1, (1,))
    (rewards, values), ended = rng.standard_normal((2, 5, 21)), rng.random((5, 20)) < 0.2
    buffer = RolloutBuffer(20, box, box, gamma=0.9, gae_lambda=0.7, n_envs=5)
    buffer.rewards[:], buffer.values[:] = 3 * rewards[:, :-1].T, values[:, :-1].T
    buffer.episode_starts[1:] = ended[:, :-1].T
    buffer.compute_returns_and_advantage(torch.tensor(values[:, -1]), ended[:, -1])
    seen = Trajectories(None, values[:, :-1, None], rewards[:, :-1], ended, values[:, 1:] * ~ended)
    np.testing.assert_allclose(advantages_of(seen, 3, 0.9, 0.7), buffer.advantages.T, atol=1e-5)


@pytest.mark.parametrize("action_mode", ["continuous", "discrete"])
def test_the_compiled_rollout_and_threads_learn_what_a_loop_over_step_does(action_mode):
    def learnt(threads=1, **options):
        learner = learner_for(on_tape(action_mode=action_mode, **options), history=3, threads=threads)
        learner.learn_until(12_000, 5, lambda: None)
        return learner.network.parameters.tobytes()

    assert learnt() == learnt(reward_fn=lambda env, ctx: ctx["default_reward"]) == learnt(threads=2)


def test_with_no_noise_a_rollout_is_the_bundles_own_run():
    learner = learner_for(on_tape(2), history=3, n_steps=25)
    learner.network.layers[-1][:] *= 100
    single = FloxTradingEnv(venue_stack=stack(), episode_steps=11, **OPTIONS)
    bundle = learner.bundle(single, None)
    learner._collector.reset(7)
    learner._roll_out()  # it hands the weights over
    learner._collector.reset(7)
    seen = learner._collector.roll_out(np.zeros((50, 3), np.float32))
    observation, state, rewards = single.reset(seed=7)[0], None, []
    for _ in range(25):
        action, state = bundle.predict(observation, state=state)
        observation, reward, _, truncated, _ = single.step(action)
        observation, state = (single.reset()[0], None) if truncated else (observation, state)
        rewards.append(reward)
    assert seen.rewards[0].tolist() == rewards != [0] * 25
    assert np.flatnonzero(seen.ended[0]).tolist() == [10, 21]
    is_next_steps = seen.next_values[0, :-1] == seen.outputs[0, 1:, -1]
    assert (is_next_steps != seen.ended[0, :-1]).all()
    assert seen.next_values.all()  # an episode that is cut short would have gone on
