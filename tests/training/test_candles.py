"""Candles in the env and on paper, and beside the trades that they are made of."""

import numpy as np
import polars as pl
import pytest

import tapewise as tw
from tapewise.rl_env import FloxTradingEnv, FloxVectorEnv

from support.markets import stack
from support.ohlcv import MINUTE, START, candles_from, coin, frame_of, tape_of
from support.tasks import erratic

RULES = {"tick_size": 0.01, "lot_size": 0.001, "max_position": 2, "max_price_offset_ticks": 500}
LONG, SHORT, FLAT = [1, 0, 0], [-1, 0, 0], [0, 0, 0]
FORMULAS = {
    "move": 'change(log(close("1m")), 2)',
    "rsi": 'rsi(close("3m"), 3)',
    "range": 'high("1m") - low("1m") + open("1m") - close("1m")',
    "volume": 'zscore(volume("1m"), 5)',
}


def played(rows, actions, venue=None, **options):
    venue = venue or stack(funding_rate=0)
    env = FloxTradingEnv.from_venue_stack(venue, tape=tape_of(frame_of(rows)), **RULES | options)
    seen = [env.reset(), *(env.step(action) for action in actions)]
    fills = [(f["side"], f["price"], f["quantity"], f["is_maker"]) for f in venue.executor().fills_list()]
    return seen, fills


def test_a_decision_comes_at_each_close_and_meets_the_next_open():
    rows = [(100, 101, 99, 100), (104, 110, 90, 105), (95, 99, 80, 96), (97, 97, 97, 97)]
    seen, fills = played(rows, [[0.25, 0, 0], [-0.25, 0, 0], FLAT])
    assert [step[-1]["ts_ns"] for step in seen] == [START + n * MINUTE for n in (1, 2, 3, 4)]
    assert fills == [("buy", 104, 0.5, False), ("sell", 94.99, 1, False), ("buy", 97, 0.5, False)]
    assert [step[3] for step in seen[1:]] == [False, False, True]
    assert seen[2][0][5:8].tolist() == pytest.approx([1, 1.05, 0.96])  # a window of closes


def test_a_decision_sees_nothing_of_the_next_candle():
    rows = [(100, 102, 99, 101), (101, 103, 100, 102)]
    a, b = (played([*rows, last], [LONG])[0][1][0] for last in ((50, 60, 40, 55), (150, 160, 140, 145)))
    assert a.tolist() == b.tolist()


@pytest.mark.parametrize(
    ("candle", "fills"), [((100, 101, 98, 99), 0), ((100, 101, 97.99, 99), 1), ((90,) * 4, 1)]
)
def test_a_limit_fills_only_if_the_price_goes_through_it_and_never_better(candle, fills):
    assert played([100, candle, 99], [[1, -200, 0]])[1] == [("buy", 98, 2, True)] * fills


def test_a_wick_liquidates_and_funding_is_paid():
    seen, _ = played([100, 100, (100, 100, 90, 100), 100], [LONG, LONG], stack(15.0))
    assert seen[-1][2]
    venue = stack(funding_rate=0.001)
    played([100] * 600, [SHORT] * 599, venue)
    assert venue.funding().total_paid() == pytest.approx(-0.2)


def test_candles_with_no_volume_have_no_impact():
    venue, tape = stack(), tw.Tape.open(frame_of([100.25, 100.5, 100.75]).drop("volume"))
    FloxTradingEnv.from_venue_stack(venue, tape=tape, max_position=50).step(LONG)
    assert [fill["price"] for fill in venue.executor().fills_list()] == [100.5]


def test_a_column_is_seen_at_its_candles_close_and_a_window_takes_it_once():
    frames = [frame_of([10, 11, 12, 13], name, **{"My RSI": [-1.5, None, 3e12, 4.0]}) for name in ("A", "B")]
    features = {"own": 'column("my rsi")', "alone": 'sum(column("my_rsi") * 0 + 1, 9)'}
    features["mixed"] = 'sum(column("my_rsi") * 0 + close("1m"), 9)'
    for symbol in "AB":
        rows = tw.compute_features(tape_of(*frames), features | {"rank": 'rank(close("1m"))'}, symbol=symbol)
        expected = [(-1.5, 1, 10), (-1.5, 1, 21), (pytest.approx(3e12), 2, 33), (4, 3, 46)]
        assert rows.select(*features).rows() == expected


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"features": {"a": 'close("1m")', "flow": 'sum(side, "5m")', "gap": "spread"}}, "need: flow, gap"),
        ({"features": {"deep": "bid_depth(2)"}}, "need: deep"),
        ({"features": {"quick": 'close("90s")'}}, "quick needs bars of 90s"),
        ({"features": {"a": 'column("vix")'}}, "vix.*the tape lacks"),
        ({"decision_interval": "2s"}, "a multiple"),
        ({"task": "quote"}, "the task quote needs single trades"),
        ({"observation_builder": type("Mine", (tw.rl_env.ObservationBuilder,), {})()}, "use formulas"),
    ],
)
def test_what_needs_ticks_is_refused_by_name(options, cause):
    with pytest.raises(tw.InputError, match=cause):
        FloxTradingEnv.from_venue_stack(stack(), tape=tape_of(frame_of([100] * 9)), **options)


def test_a_bundle_and_a_tape_that_cannot_meet_are_refused():
    trades, candles = tw.synthesize(trades=2_000, seed=0), tape_of(frame_of([100] * 9, vix=1.0))
    with pytest.raises(tw.InputError, match="trained on single trades"):
        tw.evaluate(erratic(stack(), tape=trades), candles, allow_mismatch=True)
    with pytest.raises(tw.InputError, match=r"column.*this market lacks"):
        tw.evaluate(
            erratic(stack(), tape=candles, features={"vix": 'column("vix")'}), trades, allow_mismatch=True
        )
    with pytest.raises(tw.InputError, match="only candles"):
        tw.LocalExchange(candles)


@pytest.mark.parametrize("features", ["prices", "stationary", FORMULAS], ids=str)
def test_trades_show_a_policy_what_their_candles_do(features):
    trades, seen = tw.synthesize(trades=40_000, seed=3, symbols=2), []
    for tape in (candles_from(trades), trades):
        options = {
            "tapes": {1: tape, 2: tape},
            "features": features,
            "candles": "1m",
            "flatten_actions": True,
        }
        env = FloxTradingEnv.from_venue_stack(stack(), **options)
        steps = [env.reset(), *(env.step(np.full(6, np.nan)) for _ in range(12))]
        seen.append({step[-1]["ts_ns"] // MINUTE: [*step[0]["1"], *step[0]["2"]] for step in steps})
    shared = seen[0].keys() & seen[1].keys()
    assert len(shared) >= 12
    for minute in shared:
        assert seen[0][minute] == pytest.approx(seen[1][minute], rel=1e-6)


def test_real_candles_give_the_features_of_their_trades_at_each_close(sample_data):
    files = "candles/XRP_ETH-1m.feather", "trades/freqtrade/binance/XRP_ETH-trades.json.gz"
    ours, theirs = (
        tw.compute_features(sample_data / "market" / f, FORMULAS, decision_interval="1m") for f in files
    )
    # With trades, the decision waits for the next one. A longer bar may have ended meanwhile.
    assert theirs[1:].drop("ts_ns", "rsi").equals(ours[:-1].drop("ts_ns", "rsi"))
    is_prompt = theirs[1:]["ts_ns"] - ours[:-1]["ts_ns"] < MINUTE
    assert theirs[1:].filter(is_prompt)["rsi"].equals(ours[:-1].filter(is_prompt)["rsi"])
    assert is_prompt.sum() > 1_000


@pytest.mark.parametrize("features", ["prices", "stationary"])
@pytest.mark.parametrize("cadence", [{}, {"decide_every": 3}])
def test_paper_and_a_vector_env_agree_with_the_env(features, cadence):
    frames = [
        coin(n, 400, 1).sample(fraction=0.9, seed=n).with_columns(extra=pl.col("volume")) for n in (1, 2)
    ]
    tape = tape_of(*frames)
    options = RULES | cadence | {"tapes": {1: tape, 2: tape}, "features": features, "flatten_actions": True}
    run = tw.gate(
        erratic(stack(), **options | {"max_price_offset_ticks": 2 * (features != "prices")}), tape
    ).runs[0]
    assert run["faults"] == []
    one = FloxTradingEnv.from_venue_stack(stack(), episode_steps=50, **options)
    many = FloxVectorEnv(stack(), 2, episode_steps=50, **options)
    one.reset(seed=5), many.reset(seed=4)
    for _ in range(49):
        actions = many.action_space.sample()
        (own, reward, *_), (all_, rewards, *_) = one.step(actions[1]), many.step(actions)
        assert (own["2"].tolist(), reward) == (all_["2"][1].tolist(), rewards[1])


def test_a_hand_written_strategy_is_called_at_each_close():
    class Buyer(tw.Strategy):
        def on_trade(self, ctx, trade):
            self.emit_market_buy(trade.symbol, trade.price / 100)

    result = tw.evaluate(
        Buyer, tape_of(frame_of([(100, 109, 91, 101), (102, 109, 91, 103), (104, 109, 91, 105)]))
    )
    assert result.fills.select("price", "quantity").rows() == [(102, 1.01), (104, 1.03)]


def test_train_finds_a_planted_signal_with_the_defaults():
    past, later = (tw.Tape.open(coin(1, 6_000, 0, 0.5).slice(first, 4_000)) for first in (0, 4_000))
    bundle = tw.train(past, steps=200_000)
    result = tw.evaluate(bundle, later)
    assert (result.verdict, bundle.info()["settings"]["decision_interval_ns"]) == ("edge", 5 * MINUTE)
    assert result.fills["side"].n_unique() == 2


@pytest.mark.parametrize(
    ("options", "idle"),
    [
        ({}, {"reduce_variance": True}),
        ({"task": "portfolio"}, {"max_price_offset_ticks": 5}),
        ({"task": "execute", "quantity": 0.01, "within": "5s"}, {"episode_steps": 9}),
    ],
)
def test_an_option_that_a_task_has_no_use_for_is_refused(options, idle):
    tape = tw.synthesize(trades=2_000, seed=1)
    FloxTradingEnv.from_venue_stack(stack(), tape=tape, **options)
    with pytest.raises(tw.InputError, match=f"{next(iter(idle))} does not go with the task"):
        FloxTradingEnv.from_venue_stack(stack(), tape=tape, **options, **idle)


def test_a_candle_bundle_is_gated_with_no_tape():
    bundle = tw.train(tape_of(coin(1, 3_000, 0, signal=0.6)), steps=20_000, max_offset_ticks=0)
    result = tw.gate(bundle)
    assert (result.passed, result.fills > 20) == (True, True)
