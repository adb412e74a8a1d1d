"""Markets for the quote and execute tasks, and what can be earned in them."""

import math

import numpy as np
import torch
from torch import nn

import tapewise as tw
from tapewise.rl_env import FloxTradingEnv, make_bundle
from tapewise.venue.events import EVENT, Kind

from support.markets import SECOND, T0, stack

BUY, SELL = 0, 1
# Avellaneda and Stoikov's, for one step.
DECAY, CHANCE, VARIANCE = 1.5, 140 * 0.005, 2**2 * 0.005


def free_venue(equity=1e6, **overrides):
    return stack(equity, maker_fee_bps=0, taker_fee_bps=0, funding_rate=0, **overrides)


def avellaneda_stoikov(steps, seed, signal=0.0):
    return tw.synthesize(trades=round(1.4 * steps), seed=seed, signal=signal, market="avellaneda-stoikov")


def best_objective(penalty, most_held):
    """A step, in that market, with quotes of one unit: by relative value iteration over the position."""
    held = np.arange(-most_held, most_held + 1)
    distances = np.arange(1, 400)[:, None] * 0.01
    chances, values = CHANCE * np.exp(-DECAY * distances), np.zeros(len(held))
    for _ in range(5_000):
        ends = values - penalty / 2 * VARIANCE * held**2
        gains = [(chances * (distances + way * np.diff(ends))).max(axis=0).clip(0) for way in (1, -1)]
        values = ends + np.append(gains[0], 0) + np.append(0, gains[1])
        gain, values = values[most_held], values - values[most_held]
    return gain


def booked(steps):
    """A second a step: a book of 10 a side at `bid` and `ask`, then prints of (side, price, size)."""
    rows = []
    for second, (bid, ask, *prints) in enumerate(steps):
        ts_ns = T0 + second * SECOND
        rows += [(ts_ns, Kind.CLEAR, 0, 0, 0, 1), (ts_ns, Kind.LEVEL, 0, bid, 10, 1)]
        rows += [(ts_ns, Kind.LEVEL, 1, ask, 10, 0)]
        rows += [(ts_ns + SECOND // 2, Kind.TRADE, *each, 0) for each in prints]
    events = np.zeros(len(rows), EVENT)
    for name, column in zip(
        ("ts_ns", "kind", "side", "price", "qty", "more"), zip(*rows, strict=True), strict=True
    ):
        events[name] = np.round(np.array(column) * 10**8) if name in ("price", "qty") else column
    events["symbol_id"] = 1
    return tw.Tape.from_events(events)


def working(env):
    """The trader's orders that are not being cancelled: id, side, price and what is left."""
    symbol = env._trader.symbols[0]
    tracked = [symbol.tracked[index] for index in range(symbol.order_count)]
    return [(o.order_id, o.side, o.price / 1e8, o.leaves / 1e8) for o in tracked if not o.is_being_canceled]


def erratic(venue, seed=0, **options):
    """A bundle whose actions cover their whole range, and turn on every number that it sees."""
    env = FloxTradingEnv.from_venue_stack(venue, **options)
    inputs, outputs = (math.prod(own.shape or ()) for own in (env.observation_space, env.action_space))
    if not env.observation_space.shape:
        inputs = sum(part.shape[0] for part in env.observation_space.values())
    torch.manual_seed(seed)
    network = nn.Sequential(nn.Linear(inputs, 16), nn.Tanh(), nn.Linear(16, outputs))
    with torch.no_grad():
        network[0].weight *= 8
        network[2].weight *= 2.5
    return make_bundle(network, env, unit_actions=True)
