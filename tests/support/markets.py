"""Small tapes, envs and paper runs whose outcome can be worked out by hand."""

import copy

import numpy as np

import tapewise as tw
from tapewise.rl_env import FloxTradingEnv

SECOND = 10**9
T0 = 1_767_229_200 * SECOND  # 01:00 UTC, far from a funding time
BUYER, SELLER = 0, 1
GTC, IOC, POST_ONLY = 0, 1, 2
HOLD = [np.nan, 0, 0]


def trades(prices, side=BUYER, qty=100.0, gap=SECOND):
    return [(T0 + index * gap, float(price), qty, side) for index, price in enumerate(prices)]


def on_day(day, trades=15_000, **options):
    """A synthetic tape with a plain signal, which begins so many days after T0."""
    tape = tw.synthesize(trades=trades, seed=day, signal=1.0, **options)
    events = tape.events.copy()
    events["ts_ns"] += T0 + day * 86_400 * SECOND - events["ts_ns"][0]
    return tw.Tape.from_events(events, tape.symbols, prints=tape.prints)


def stack(equity=10_000.0, **overrides):
    return tw.VenueStack.binance_um_futures(1, equity, **overrides)


def venue_env(tape, venue=None, **options):
    env = FloxTradingEnv.from_venue_stack(venue or stack(), tape=tape, **options)
    env.reset()
    return env


def fills_of(env):
    return env.venue_stack.executor().fills_list()


class Script:
    """A model that plays the given actions, then holds, and keeps what it was shown."""

    def __init__(self, actions, then=HOLD):
        self.actions, self.then, self.seen = iter(actions), then, []

    def predict(self, observation, deterministic=True):
        self.seen.append(copy.deepcopy(observation))
        return next(self.actions, self.then), None


def paper(strategy, venue=None, symbols=1, **rules):
    """A started Runner and its broker."""
    registry = tw.SymbolRegistry()
    for index in range(symbols):
        registry.add_symbol("test", f"COIN{index}", **rules)
    broker = tw.PaperBroker(registry, venue)
    runner = tw.Runner(registry, broker.on_signal)
    runner.add_strategy(strategy)
    runner.start()
    return runner, broker


def feed(runner, tape, symbol=1):
    for ts_ns, price, qty, side in tape:
        runner.on_trade(symbol, price, qty, side == BUYER, ts_ns)


def play(env, actions, **reset):
    """The observations from the reset on, and each step's reward and info, until either ends."""
    observations, rewards, infos = [env.reset(**reset)[0]], [], []
    for action in actions:
        observation, reward, terminated, truncated, info = env.step(action)
        observations.append(observation)
        rewards.append(reward)
        infos.append(info)
        if terminated or truncated:
            break
    return observations, rewards, infos


def flat(observation):
    parts = (
        [observation[key] for key in sorted(observation)] if isinstance(observation, dict) else [observation]
    )
    return np.concatenate(parts).tolist()
