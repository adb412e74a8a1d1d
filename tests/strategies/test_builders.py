"""A builder of the user's sees the same, and is as warm, in every env, on paper and after a restart."""

import math
import warnings

import numpy as np
import pytest

import tapewise as tw
from tapewise.rl_env import FloxTradingEnv, FloxVectorEnv, ObservationBuilder, policy_from_env
from tapewise.service.persistence.codec import pack, unpack
from tapewise.venue.events import Kind

from support.markets import Script, paper, stack

TAPE = tw.synthesize(trades=1_500, seed=3, symbols=2, book=True)
ONE = TAPE.select(1)
HOLD = np.full(3, np.nan)
SHAPE = {"tick_size": 0.1, "max_position": 0.04, "n_open_slots": 2}


class Empty(ObservationBuilder):
    pass


class Logarithms(ObservationBuilder):
    def on_trade(self, price, qty=0.0, is_buy=True, ts_ns=0):
        super().on_trade(math.log(price), qty, is_buy, ts_ns)


class Listener(ObservationBuilder):
    warm_up_trades = 30

    def reset(self):
        super().reset()
        self.heard = []

    def on_trade(self, price, qty=0.0, is_buy=True, ts_ns=0):
        super().on_trade(price, qty, is_buy, ts_ns)
        self.heard.append((ts_ns, price))

    def on_book_update(self, bids, asks, ts_ns):
        self.heard.append((ts_ns, bids, asks))


def env_of(builder, tape=ONE, **options):
    options = {"tick_size": 0.1, "max_position": 0.04, "observation_builder": builder} | options
    return FloxTradingEnv.from_venue_stack(stack(), tape=tape, **options)


@pytest.mark.parametrize("features", ["prices", "stationary"])
@pytest.mark.parametrize("kind", [Empty, Listener])
def test_a_subclass_inherits_the_defaults_observations_from_random_starts(kind, features):
    def seen(builder, is_vector):
        options = {"tapes": {1: TAPE, 2: TAPE}, "flatten_actions": True, "episode_steps": 12, "seed": 5}
        options |= {"tick_size": 0.1, "max_position": 0.04, "observation_builder": builder}
        if is_vector:
            env = FloxVectorEnv.from_venue_stack(stack(), num_envs=3, **options)
        else:
            env = FloxTradingEnv.from_venue_stack(stack(), **options)
        observations = []
        for _ in range(4):
            observations.append(env.reset()[0])
            observations += [env.step(env.action_space.sample())[0] for _ in range(30 if is_vector else 12)]
        return [{key: part.tolist() for key, part in each.items()} for each in observations]

    for is_vector in (False, True):
        default = seen(ObservationBuilder(features=features, **SHAPE), is_vector)
        assert seen(kind(features=features, **SHAPE), is_vector) == default


def test_a_subclass_that_changes_its_trades_gets_no_history_of_other_prices():
    trades = tw.synthesize(trades=1_500, seed=3, symbols=2)
    builder = Logarithms(features="stationary", **SHAPE)
    options = {"tapes": {1: trades, 2: trades}, "observation_builder": builder, "episode_steps": 200}
    env = FloxTradingEnv.from_venue_stack(stack(), tick_size=0.1, **options)
    for seed in range(4):
        env.reset(seed=seed)
        last = [env.step({})[0] for _ in range(200)][-1]
        played = trades.events[env._episode.start : env._episode.cursor]
        for symbol_id in (1, 2):
            by_hand = Logarithms(features="stationary", **SHAPE)
            for row in played[played["symbol_id"] == symbol_id]:
                by_hand.on_trade(row["price"] / 1e8, row["qty"] / 1e8, row["side"] == 0, row["ts_ns"])
            assert last[str(symbol_id)].tolist() == by_hand.build().tolist()


def test_every_book_update_and_the_history_asked_for_are_as_on_paper():
    env = env_of(builder := Listener(**SHAPE), episode_steps=40, decide_every=3)
    policy = policy_from_env(Script([]), env)
    paper(policy, tick_size=0.1)[0].replay(ONE)
    on_paper = policy._observer.custom[1].heard
    assert len(on_paper) == ((ONE.events["kind"] != Kind.MARK) & (ONE.events["more"] == 0)).sum()
    for seed in range(5):
        env.reset(seed=seed)
        assert sum(len(each) == 2 for each in builder.heard) == 31
        for _ in range(40):
            env.step(HOLD)
        played = ONE.events[: env._episode.cursor]
        end = ((played["kind"] != Kind.MARK) & (played["more"] == 0)).sum()
        assert builder.heard == on_paper[end - len(builder.heard) : end]


class Counting(ObservationBuilder):
    def reset(self):
        super().reset()
        self.count = 0

    def on_trade(self, price, qty=0.0, is_buy=True, ts_ns=0):
        super().on_trade(price, qty, is_buy, ts_ns)
        self.count += 1


class Remembering(Counting):
    def build(self):
        return np.append(super().build(), self.count)

    def get_state(self):
        return {"count": self.count}

    def set_state(self, state):
        self.count = state["count"]


@pytest.mark.parametrize(
    ("kind", "is_released"),
    [(Empty, False), (Logarithms, False), (Counting, False), (Remembering, False), (Remembering, True)],
)
def test_inherited_features_outlast_a_restart(kind, is_released):
    env = env_of(kind(features="stationary", **SHAPE))
    first, second = (policy_from_env(Script([]), env) for _ in range(2))
    runners = [paper(policy, tick_size=0.1)[0] for policy in (first, second)]
    middle = np.flatnonzero(ONE.events["kind"] == Kind.TRADE)[400]
    earlier, later = (tw.Tape.from_events(part) for part in np.split(ONE.events, [middle]))
    runners[0].replay(earlier)
    state = unpack(pack(first.get_state()))
    if is_released:
        state["builders"] = {"1": {"count": 400}}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        second.set_state(state)
    assert [str(each.message)[:23] for each in caught] == ["Counting keeps no state"] * (kind is Counting)
    for runner in runners:
        runner.replay(later)
    assert np.array_equal(second.model.seen, first.model.seen[400:])


def test_a_bad_need_of_history_is_named():
    with pytest.raises(ValueError, match=r"Vague\.warm_up_trades must be a whole number"):
        env_of(type("Vague", (Empty,), {"warm_up_trades": "5m"})())


def test_a_size_that_changes_and_a_nan_are_laid_at_the_builders_door():
    class Growing(Counting):
        def build(self):
            return np.zeros(min(self.count, 3) + 1)

    class Undefined(Counting):
        def build(self):
            return [0.0, math.nan]

    env = env_of(Growing(**SHAPE))
    assert env.observation_space.shape == (1,)
    with pytest.raises(ValueError, match=r"Growing\.build\(\) gave the shape \(1,\) and then \(2,\)"):
        env.reset()
    with pytest.warns(RuntimeWarning, match=r"Undefined\.build\(\) gave NaN or infinity at index 1"):
        env_of(Undefined(**SHAPE)).reset()
