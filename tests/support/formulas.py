"""Formulas that use every kind of state, and bundles whose fills change if any of it is lost."""

import numpy as np
import torch
from torch import nn

import tapewise as tw
from tapewise.rl_env import FloxTradingEnv, make_bundle
from tapewise.venue.events import FUNDING

from support.markets import SECOND, stack

OF_TRADES = {
    "trend": '1e4 * log(mid / ema(mid, "2s"))',
    "flow": 'sum(side * qty, "5s") / sum(qty, "5s")',
    "score": "zscore(price, 20)",
    "rsi": 'rsi(close("1s"), 3) / 50 - 1',
    "range": '1e3 * log(max(price, "3s") / min(price, 7))',
    "funding": "1e3 * funding_rate + time_to_funding",
}
OF_THE_TRADER = {
    "position": "position",
    "habit": 'mean(position, 5) * sign(change(price, 3)) + ema(open_orders, "3s")',
    "gain": "1e3 * unrealized_return + queue_ahead + order_age / 9",
}
WATCHING = {
    "leader": 'of("ETHUSDT", 1e4 * change(log(mid), "2s"))',
    "tie": 'corr(price, of("eth/usdt", price), 30)',
}
OF_THE_BOOK = {"pressure": 'zscore(sum(ofi, "1s"), "5s")', "depth": "log(bid_depth(3) / ask_depth(3))"}
EVERY_KIND = OF_TRADES | OF_THE_TRADER | WATCHING | OF_THE_BOOK
RULES = {"max_position": 0.04, "tick_size": 0.1, "lot_size": 0.001, "max_price_offset_ticks": 5}


def market(trades=2_000, seed=4, book=True):
    """Bitcoin and ether, with funding that settles off the profile's hours."""
    tape = tw.synthesize(trades=trades, seed=seed, signal=0.5, symbols=2, book=book)
    first_ns = int(tape.events["ts_ns"][0])
    funding = np.array([(first_ns + s * SECOND, 1, rate) for s, rate in ((30, 0.002), (90, -0.001))], FUNDING)
    return tw.Tape.from_events(tape.events, tape.symbols, funding, tape.prints)


def env_on(tape, features=EVERY_KIND, **options):
    return FloxTradingEnv.from_venue_stack(stack(), tape=tape, features=features, **RULES | options)


def random_bundle(tape, features=EVERY_KIND, seed=0, **options):
    env = env_on(tape, features, **{"decision_interval": "500ms"} | options)
    torch.manual_seed(seed)
    layer = nn.Linear(env.observation_space.shape[0], 3)
    with torch.no_grad():
        layer.weight *= 3
    return make_bundle(nn.Sequential(layer, nn.Tanh()), env, unit_actions=True)
