"""A vector env looks the market up where a single env replays every event. Nothing else may differ."""

import copy

import numpy as np
import pytest

import tapewise as tw
from tapewise.rl_env import FloxTradingEnv, FloxVectorEnv, ObservationBuilder
from tapewise.venue.events import EVENT, Kind

from support.markets import SECOND, T0, stack

TICK, LOT, ENVS = 10**7, 10**6, 5


def unruly_book(rng, symbol_id, depth, updates=800):
    """It jumps, crosses, empties, falls silent, and has sizes below a lot."""
    rows, ts_ns, mid = [], T0, 50_000

    def level(side, ticks, can_be_empty=True):
        size = int(rng.choice([0, LOT // 2, LOT, 3 * LOT + 7, 20 * LOT][not can_be_empty :]))
        return Kind.LEVEL, side, (mid + (2 * side - 1) * int(ticks)) * TICK, size

    for update in range(updates):
        ts_ns += int(rng.choice([0, 10**6, 10**8, 6 * SECOND], p=[0.1, 0.4, 0.48, 0.02]))
        before, mid = mid, mid + int(rng.integers(-2, 3)) * (depth // 3 if rng.random() < 0.03 else 1)
        if update == 0 or rng.random() < 0.02:
            sides = [side for side in (0, 1) if rng.random() < 0.85]
            book = [(Kind.CLEAR, 0, 0, 0), *(level(s, t + 1, False) for s in sides for t in range(depth))]
        else:
            crossed = range(min(before, mid), max(before, mid) + 1) if rng.random() < 0.9 else ()
            book = [(Kind.LEVEL, int(mid > before), price * TICK, 0) for price in crossed]
            reach = rng.choice([4, depth + 30], rng.integers(1, 12))
            book += [level(int(rng.integers(2)), rng.integers(most)) for most in reach]
        rows += [(ts_ns, *row, place < len(book) - 1) for place, row in enumerate(book)]
        for _ in range(rng.poisson(2.0) * (rng.random() < 0.3)):
            ts_ns += int(rng.choice([0, 10**7, 6 * SECOND], p=[0.4, 0.59, 0.01]))
            kind, side = Kind.MARK if rng.random() < 0.05 else Kind.TRADE, int(rng.integers(2))
            rows.append((ts_ns, kind, side, (mid + rng.integers(-3, 4)) * TICK, rng.integers(1, 9) * LOT, 0))
    events = np.zeros(len(rows), EVENT)
    for name, column in zip(("ts_ns", "kind", "side", "price", "qty", "more"), np.array(rows).T, strict=True):
        events[name] = column
    events["symbol_id"] = symbol_id
    return events


def assert_as_single_envs(venue, steps, rng, **options):
    """Return how many steps changed a position."""
    vector = FloxVectorEnv(venue, ENVS, **options)
    singles = [FloxTradingEnv(venue_stack=venue.copy(), **copy.deepcopy(options)) for _ in range(ENVS)]
    seen, trades, held = vector._reset_all(3), 0, [0] * ENVS
    for index, single in enumerate(singles):
        np.testing.assert_equal((seen.observation(index), seen.info(index)), single.reset(seed=3 + index))
    actions = vector.action_space.sample()
    for _ in range(steps):  # an action that is kept lets its order rest, and the market leave it behind
        actions = np.where(rng.random((ENVS, 1)) < 0.35, vector.action_space.sample(), actions)
        stepped, rewards, ended, _ = vector._step_all(actions)
        for index, single in enumerate(singles):
            observation, reward, terminated, truncated, info = single.step(actions[index])
            assert (stepped.info(index), rewards[index], ended[index]) == (
                info,
                reward,
                terminated or truncated,
            )
            np.testing.assert_equal(stepped.observation(index), observation)
            trades, held[index] = trades + (info["position"] != held[index]), info["position"]
            if ended[index]:
                single.reset()
    return trades


@pytest.mark.parametrize("seed", range(32))
def test_on_books_of_every_shape(seed):
    rng, ids = np.random.default_rng(seed), [1, 2][: 1 + (seed % 3 == 0)]
    depth = [1, 6, 40, 1_100][seed % 4]
    events = np.concatenate([unruly_book(rng, i, depth) for i in (*ids, 7)])
    tape = tw.Tape.from_events(events, [tw.TapeSymbol(i, f"C{i}", 0.1, 0.01) for i in (*ids, 7)])
    settings = {
        "latency_ms": rng.choice([0.0, 5.0, 300.0]),
        "report_latency_ms": rng.choice([0.0, 5.0, 300.0]),
        "queue_model": rng.choice(["cautious", "probabilistic"]),
        "rate_limits": [],
        "funding_interval_hours": 1 / 60,
    }
    venue = tw.VenueStack.spot(1, 1e9, **settings) if seed % 7 == 6 else stack(1e9, **settings)
    source = {"tapes": dict.fromkeys(ids, tape), "flatten_actions": True} if ids[1:] else {"tape": tape}
    options = {
        "max_position": rng.choice([0.1, 1.0, depth / 10]),
        "max_price_offset_ticks": int(rng.choice([1, 4, depth + 20])),
        "episode_steps": [None, 60][seed % 5 > 0],
    } | ({"decision_interval": "1s"} if seed % 8 > 3 else {"decide_every": int(rng.choice([1, 3]))})
    rules = {"tick_size": 0.1, "lot_size": 0.01, "features": "stationary", "reference_price": "mid"}
    assert assert_as_single_envs(venue, 300, rng, **source, **options, **rules) > 10


@pytest.mark.parametrize("seed", range(24))
def test_with_stops_and_isolated_margin(seed):
    rng, ids = np.random.default_rng(seed), [1, 2][: 1 + (seed % 3 == 0)]
    events = np.concatenate([unruly_book(rng, i, [3, 40][seed % 2]) for i in (*ids, 7)])
    events = events[np.isin(events["kind"], [Kind.TRADE, Kind.MARK])] if seed % 5 == 0 else events
    tape = tw.Tape.from_events(events, [tw.TapeSymbol(i, f"C{i}", 0.1, 0.01) for i in (*ids, 7)])
    wire = {name: rng.choice([0.0, 5.0, 300.0]) for name in ("latency_ms", "report_latency_ms")}
    thin = [{"max_notional": 1e9, "maintenance_rate": 0.0002, "max_leverage": 2_000}]
    venue = [
        stack(1e9, **wire),
        stack(1e9, margin_mode="isolated", leverage=2_000, brackets=thin, **wire),
        tw.VenueStack.binance_spot(1, 1e9, **wire),
    ][seed // 8]
    options = {"tapes": dict.fromkeys(ids, tape), "flatten_actions": True} if ids[1:] else {"tape": tape}
    options |= {"stop_loss_pct": rng.choice([0.004, 0.04]), "decide_every": int(rng.choice([1, 9]))}
    rules = {"tick_size": 0.1, "lot_size": 0.01, "max_position": 0.3, "max_price_offset_ticks": seed % 4}
    assert (
        assert_as_single_envs(venue, 200, rng, features="stationary", episode_steps=30, **options, **rules)
        > 10
    )


@pytest.mark.parametrize("seed", range(36))
def test_every_task_also_where_book_updates_prompt_decisions(seed):
    rng, task = np.random.default_rng(seed), ["position", "quote", "execute"][seed % 3]
    ids = [1, 2][: 1 + (task != "execute" and seed % 4 == 0)]
    events = np.concatenate([unruly_book(rng, i, [3, 40][seed % 2]) for i in (*ids, 7)])
    tape = tw.Tape.from_events(events, [tw.TapeSymbol(i, f"C{i}", 0.1, 0.01) for i in (*ids, 7)])
    venue = stack(1e9, latency_ms=rng.choice([0.0, 300.0]), report_latency_ms=rng.choice([0.0, 300.0]))
    options = {"tapes": dict.fromkeys(ids, tape), "flatten_actions": True} if ids[1:] else {"tape": tape}
    options |= {
        "position": {"max_position": 0.3, "episode_steps": 50},
        "quote": {"quote_size": 0.1, "episode_steps": 50, "reduce_variance": True},
        "execute": {"quantity": (0.05, 1.0), "within": "8s", "reduce_variance": True},
    }[task]
    options |= [{"decision_interval": "500ms"}, {"decision_interval": "3s"}, {"decide_every": 3}][
        seed // 3 % 3
    ]
    options |= {"features": "stationary" if seed // 9 % 2 else {"flow": "sum(ofi, 3)", "at": "time_of_day"}}
    rules = {"tick_size": 0.1, "lot_size": 0.01, "max_price_offset_ticks": 3, "reference_price": "mid"}
    decide_on = "any" if seed < 30 else "trades"
    assert assert_as_single_envs(venue, 200, rng, task=task, decide_on=decide_on, **options, **rules) > 10


@pytest.mark.parametrize("seed", range(8))
def test_idle_envs_skip_to_their_next_decision(seed):
    """With funding every minute, marks that come and go, and accounts that are liquidated between two."""
    rng, ids = np.random.default_rng(seed), [1, 2][: 1 + seed % 2]
    events = tw.synthesize(trades=6_000, seed=seed, symbols=len(ids), book=seed % 4 > 1).events.copy()
    chances = np.resize([0.1] * 400 + [0] * 1_500, len(events))
    marks = np.flatnonzero((events["kind"] == Kind.TRADE) & (rng.random(len(events)) < chances))
    events["kind"][marks] = Kind.MARK
    events["price"][marks] = events["price"][marks] * rng.uniform(0.88, 1.12, len(marks))
    tape = tw.Tape.from_events(events)
    features = "stationary" if seed < 4 else {"trend": "price / ema(price, 20)"}
    sizes = {i: 150_000 / len(ids) / (tape.select(i).trades["price"][0] / 1e8) for i in ids}
    options = {
        "tapes": dict.fromkeys(ids, tape),
        "flatten_actions": True,
        "max_position": sizes,
        "n_open_slots": 2,
    }
    options |= {
        "features": features,
        "decision_interval": "8s",
        "episode_steps": 40,
        "max_price_offset_ticks": 1,
    }
    venue = stack(funding_interval_hours=1 / 60, funding_rate=1e-4)
    assert assert_as_single_envs(venue, 200, rng, **options) > 10

    env, liquidations = FloxVectorEnv(venue, 64, **options), 0
    assert len(env._shared.points)
    for _ in range(40):
        liquidations += env.step(env.action_space.sample())[2].sum()
    assert liquidations


def test_an_env_that_began_just_after_the_first_mark_does_not_know_it():
    events = tw.synthesize(trades=600, seed=0).events.copy()
    events["kind"][200], events["price"][200] = Kind.MARK, events["price"][200] + 10**10
    options = {"features": "stationary", "decision_interval": "20s", "episode_steps": 1, "max_position": 0.01}
    tape, rng = tw.Tape.from_events(events), np.random.default_rng(0)
    assert assert_as_single_envs(stack(), 100, rng, tape=tape, max_price_offset_ticks=0, **options) > 10


class Deep(ObservationBuilder):
    book = ()

    def reset(self):
        super().reset()
        self.book = ()

    def on_book(self, bids, asks, ts_ns):
        self.book = [*bids, *asks]

    def build(self):
        return np.append(super().build(), [len(self.book), sum(price * size for price, size in self.book)])


def test_a_builder_is_shown_as_many_levels():
    rng = np.random.default_rng(0)
    options = {"tape": tw.Tape.from_events(unruly_book(rng, 1, 40)), "observation_builder": Deep()}
    assert assert_as_single_envs(stack(1e9), 80, rng, tick_size=0.1, episode_steps=50, **options) > 10


@pytest.mark.parametrize("size", [0.04, 30.0])
def test_on_a_recorded_book(size, sample_data):
    tape = tw.Tape.open(sample_data / "market/books/binance_ws/btcusdt_20240808.gz")
    options = {"max_position": size, "tick_size": 0.1, "lot_size": 0.001, "max_price_offset_ticks": 5}
    options |= {"features": "stationary", "decision_interval": "2s", "episode_steps": 60, "tape": tape}
    assert assert_as_single_envs(stack(1e9), 400, np.random.default_rng(0), **options) > 100
