"""Bundles whose behaviour is known without training."""

import torch
from torch import nn

import tapewise as tw
from tapewise.rl_env import FloxTradingEnv, make_bundle

from support.markets import stack

FLOW_4S = 3  # its place among the stationary features


def flow_follower(tape=None, gain=50.0, bias=0.0, venue=None, **options):
    """Long while takers buy and short while they sell, by market order. With no gain it holds `bias`."""
    defaults = {
        "features": "stationary",
        "decision_interval": "2s",
        "max_position": 0.04,
        "tick_size": 0.1,
        "lot_size": 0.001,
    }
    tape = tw.synthesize(trades=200, seed=9) if tape is None else tape
    env = FloxTradingEnv.from_venue_stack(venue or stack(), tape=tape, **defaults | options)
    layer = nn.Linear(env.observation_space.shape[0], 3)
    with torch.no_grad():
        layer.weight.zero_()
        layer.weight[0, FLOW_4S] = gain
        layer.bias.copy_(torch.tensor([bias, 0, 0]))
    return make_bundle(layer, env)


def restless(tape, venue=None, seed=0, **options):
    """Random weights on a price window and order slots, so any state that is lost changes its fills."""
    defaults = {"window_size": 8, "n_open_slots": 2, "max_position": 0.04, "max_price_offset_ticks": 20}
    rules = {"tick_size": 0.1, "lot_size": 0.001, "decide_every": 7}
    env = FloxTradingEnv.from_venue_stack(venue or stack(), tape=tape, **defaults | rules | options)
    torch.manual_seed(seed)
    layer = nn.Linear(env.observation_space.shape[0], 3)
    with torch.no_grad():
        window = layer.weight[:, :8]
        layer.weight[:, :8] = 30_000 * (window - window.mean(dim=1, keepdim=True)) + window
        layer.weight[1] *= 10
    return make_bundle(layer, env)
