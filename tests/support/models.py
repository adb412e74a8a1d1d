"""Models inside their wrappers, as a user would play them, and the same on paper."""

import gymnasium
import numpy as np
import torch
from stable_baselines3.common.vec_env import VecEnv
from torch import nn

import tapewise as tw
from tapewise.rl_env import FloxTradingEnv

from support.markets import fills_of, paper, stack

TAPE = tw.synthesize(trades=900, seed=1, signal=1.0)
OPTIONS = {"max_position": 0.05, "tick_size": 0.1, "lot_size": 0.001, "max_price_offset_ticks": 5}


def new_env(kind=FloxTradingEnv, **options):
    return kind.from_venue_stack(stack(), **{"tape": TAPE, "decide_every": 3} | OPTIONS | options)


def lively(model, noise=0.15):
    """Fresh networks give nearly nothing, which would make any two agree."""
    torch.manual_seed(0)
    with torch.no_grad():
        for name, parameter in model.policy.named_parameters():
            if "bias" not in name and "log_std" not in name:
                parameter += noise * torch.randn_like(parameter)
    return model


def fills_in_env(model, env, bare):
    """One episode, with the state handed on as Stable-Baselines3's manual does."""
    is_batch, state, is_over, fills = isinstance(env, VecEnv), None, False, []
    observation = env.reset() if is_batch else env.reset()[0]
    reset = bare.reset
    bare.reset = lambda **keywords: (fills.extend(fills_of(bare)), reset(**keywords))[1]  # a VecEnv's own
    while not is_over:
        action, state = model.predict(observation, state=state, deterministic=True)
        observation, _, *ends, _ = env.step(action)
        is_over = np.any(ends)
    del bare.reset
    fills = fills or fills_of(bare)
    assert len(fills) > 20
    return fills


def fills_on_paper(policy, tape=TAPE, symbols=1):
    runner, broker = paper(policy, stack(), symbols, tick_size=0.1, lot_size=0.001)
    runner.replay(tape)
    return broker.fills_list()


class Recurrent(nn.Module):
    def __init__(self, cell, width, between=torch.tanh):
        super().__init__()
        torch.manual_seed(3)
        cell.reset_parameters()
        self.head, self.cell, self.between = nn.Linear(cell.hidden_size, 3), cell, between
        self.encoder = nn.Linear(width, cell.input_size)
        with torch.no_grad():
            self.encoder.weight *= torch.where(torch.arange(width) % 35 < 12, 15, 1)  # returns and flows
            self.head.weight *= 8
            self.head.weight -= self.head.weight.mean(dim=1, keepdim=True)
            self.head.bias.zero_()

    def forward(self, x, state=None):
        x = self.between(self.encoder(x))
        if isinstance(self.cell, nn.RNNCellBase):
            state = self.cell(x, state)
            return self.head(state[0] if isinstance(state, tuple) else state), state
        x, state = self.cell(x.unsqueeze(0), state)
        return self.head(x[-1]), state

    @torch.no_grad()
    def predict(self, observation, state=None, deterministic=True):
        action, state = self(torch.tensor(observation).reshape(1, -1), state)
        return action[0].numpy().clip([-1, -5, 0], [1, 5, 2]), state


def stacked_and_recurrent():
    """A module and its env, with both kinds of memory."""
    env = gymnasium.wrappers.FrameStackObservation(new_env(features="stationary"), 2)
    return Recurrent(nn.LSTM(8, 12), 70), env
