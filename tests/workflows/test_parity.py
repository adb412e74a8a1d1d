"""The promise: env, vector env and paper service see the same and fill the same."""

from collections import Counter

import numpy as np
import pytest

import tapewise as tw
from tapewise.rl_env import FloxVectorEnv, ObservationBuilder, policy_from_env
from tapewise.venue.events import Kind

from support.markets import Script, fills_of, flat, paper, play
from support.parity import TICK, generate

SEEDS = range(150)


def on_paper(case, env, then=None):
    model = Script(case.actions, then={})
    runner, broker = paper(policy_from_env(model, env), case.stack(), case.symbols, **case.rules())
    seen = case.tape.events[: env._episode.cursor]  # the env stops at a liquidation
    (then or tw.Runner.replay)(runner, tw.Tape.from_events(seen, funding=case.tape.funding))
    return model.seen, broker


def assert_same_run(case, env, then=None):
    observations, _, infos = play(env, case.actions)
    seen, broker = on_paper(case, env, then)
    assert len(observations) - len(seen) in (0, 1)  # the env's last step need not end on a decision
    assert [flat(o) for o in seen] == [flat(o) for o in observations[: len(seen)]]
    assert broker.fills_list() == fills_of(env)
    account = broker.stack.account()
    assert account.equity() == infos[-1]["equity"]
    assert account.equity() + account.total_unrealised_pnl() == infos[-1]["equity_at_mark"]


@pytest.mark.parametrize("seed", SEEDS)
def test_paper_repeats_the_env(seed):
    case = generate(seed)
    assert_same_run(case, case.env())


@pytest.mark.parametrize("seed", SEEDS)
def test_each_vector_env_repeats_a_single_env(seed):
    case = generate(seed)
    length = {"episode_steps": 25} if seed % 2 else {}
    vector = FloxVectorEnv.from_venue_stack(
        case.stack(), num_envs=3, seed=seed, **case.env_options(), **length
    )
    singles = [case.env(seed=seed + index, **length) for index in range(3)]

    def one(observations, index):
        return flat(
            {k: v[index] for k, v in observations.items()} if case.symbols > 1 else observations[index]
        )

    observations, _ = vector.reset()
    assert [one(observations, i) for i in range(3)] == [flat(env.reset()[0]) for env in singles]
    for step in range(220):
        actions = np.array(case.actions[step : step + 3])
        observations, rewards, terminated, truncated, infos = vector.step(actions)
        for index, env in enumerate(singles):
            observation, reward, *ends, info = env.step(actions[index])
            assert [reward, *ends] == [rewards[index], terminated[index], truncated[index]]
            figures = infos["final_info"] if any(ends) else infos
            for key, value in info.items():
                if isinstance(value, dict):
                    assert value == {part: figures[key][part][index] for part in value}
                else:
                    assert value == figures[key][index]
            if any(ends):
                assert flat(infos["final_obs"][index]) == flat(observation)
                observation, _ = env.reset()
            assert one(observations, index) == flat(observation)


def test_trade_by_trade_equals_batches():
    def one_at_a_time(runner, tape):
        runner._engine.broker.expect_funding(tape.funding)
        for row in tape.events:
            runner.on_trade(
                row["symbol_id"], row["price"] / 1e8, row["qty"] / 1e8, row["side"] == 0, row["ts_ns"]
            )

    cases = [case for case in map(generate, range(30)) if (case.tape.events["kind"] == Kind.TRADE).all()]
    assert len(cases) > 5
    for case in cases:
        assert_same_run(case, case.env(), one_at_a_time)


class Flow(ObservationBuilder):
    def reset(self):
        super().reset()
        self.flow = 0.0

    def on_trade(self, price, qty=0.0, is_buy=True, ts_ns=0):
        super().on_trade(price, qty, is_buy, ts_ns)
        self.flow += qty if is_buy else -qty

    def build(self):
        return np.append(super().build(), self.flow)


@pytest.mark.parametrize("seed", range(24))
def test_a_custom_builder_works_alike_everywhere_and_extends_the_stock_one(seed):
    case = generate(seed)
    names = ("window_size", "n_open_slots", "max_price_offset_ticks", "max_position", "features")
    builder = Flow(tick_size=TICK, **{name: case.options[name] for name in names})
    env = case.env(observation_builder=builder)
    assert_same_run(case, env)

    custom, stock = play(env, case.actions)[0], play(case.env(), case.actions)[0]
    first = (lambda o: o["1"]) if case.symbols > 1 else (lambda o: o)
    assert [first(o)[:-1].tolist() for o in custom] == [first(o).tolist() for o in stock]

    vector = FloxVectorEnv.from_venue_stack(
        case.stack(), num_envs=2, observation_builder=builder, **case.env_options()
    )
    batched = [vector.reset()[0]] + [vector.step([a, a])[0] for a in case.actions[: len(custom) - 2]]
    assert [first(o)[1].tolist() for o in batched] == [first(o).tolist() for o in custom[:-1]]


def test_the_generated_cases_reach_every_part_of_the_venue():
    reached = Counter()
    for seed in SEEDS:
        case = generate(seed)
        env = case.env()
        infos = play(env, case.actions)[2]
        reached.update({info["reject_reason"] for info in infos})
        reached.update({"maker" if fill["is_maker"] else "taker" for fill in fills_of(env)})
        reached["liquidation"] += infos[-1]["liquidation_outcome"]["liquidations_count"]
        reached["funding"] += env.venue_stack.funding().total_paid() != 0
    wanted = "maker taker liquidation funding rate_limit outage no_liquidity insufficient_margin"
    wanted += " post_only_would_cross"
    assert [name for name in wanted.split() if reached[name] < 3] == []


def test_env_and_paper_agree_on_a_real_book(sample_data):
    tape = tw.Tape.open(sample_data / "market/books/binance_ws/btcusdt_20240808.gz")
    options = {"tick_size": 0.1, "lot_size": 0.001, "min_notional": None}
    case = generate(0)
    case.tape, case.symbols, case.venue = tape, 1, {"latency_ms": {"median": 8, "p99": 60}}
    case.options = options | {"max_position": 0.5, "reference_price": "mid", "decision_interval": "2s"}
    case.actions = [action[:3] for action in case.actions]
    env = case.env()
    assert_same_run(case, env)
    assert {fill["is_maker"] for fill in fills_of(env)} == {True, False}
