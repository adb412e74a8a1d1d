"""`evaluate`, `backtest` and `compare`, as commands and as functions."""

import asyncio
import json
import threading

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import tapewise as tw
from tapewise.rl_env import FloxTradingEnv, ObservationBuilder, StockTradingEnv, make_bundle, policy_from_env

from support import forks
from support.bundles import flow_follower
from support.in_process import refusal, tapewise_json
from support.markets import BUYER, SECOND, T0, stack
from support.stocks import walk

TAPE = tw.synthesize(trades=20_000, seed=2, signal=1.0)
STRATEGY = """
import tapewise as tw

class Once(tw.Strategy):
    def __init__(self, symbols, size=0.01, label="none"):
        super().__init__(symbols)
        self.size = size
        print("made", label)

    def on_trade(self, ctx, trade):
        if ctx.is_flat() and not self.open_orders():
            self.emit_market_buy(trade.symbol, self.size)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("judging")
    TAPE.save(folder / "tape")
    flow_follower().save(folder / "good")
    flow_follower(gain=0, bias=1).save(folder / "long")
    (folder / "once.py").write_text(STRATEGY)
    return folder


def test_always_long_on_a_rising_market_is_no_edge():
    rises = np.random.default_rng(0).standard_normal(3_000) + 0.3
    rows = [
        (T0 + 2 * i * SECOND, round(price, 1), 0.501, BUYER)
        for i, price in enumerate(6e4 + rises.cumsum() * 5)
    ]
    result = tw.evaluate(flow_follower(gain=0, bias=1), rows)
    assert (result.verdict, result.return_interval_pct[0] > 0) == ("no evidence", True)
    assert result.evidence["drift_pct"] == pytest.approx(0.04 * (rows[-1][1] - rows[0][1]) / 100, rel=0.01)
    assert "from the market's drift" in result.reasons[0]


def test_only_the_unseen_part_is_judged():
    """The signal ends where training's data does."""
    events = np.concatenate([TAPE.events[:15_000], tw.synthesize(trades=20_000, seed=2).events[15_000:]])
    events["ts_ns"] = TAPE.events["ts_ns"]
    events["price"][15_000:] += events["price"][14_999] - events["price"][15_000]
    tape, end_ns = tw.Tape.from_events(events), int(events["ts_ns"][15_000])
    bundle = flow_follower(seen := tape.slice(None, end_ns))
    whole, in_sample = tw.evaluate(bundle, tape), tw.evaluate(bundle, seen)
    later = whole.equity.filter(pl.col("time").cast(pl.Int64) >= end_ns)["equity"]
    assert (whole.return_interval_pct[0] > 0, whole.verdict) == (True, "loses")
    assert whole.evidence["return_pct"] == pytest.approx((later[-1] - later[0]) / 100)
    assert whole.reasons[0].startswith(f"Only the {len(later) - 1:,} steps that training")
    assert (in_sample.verdict, in_sample.return_interval_pct[0] > 0) == ("no evidence", True)
    assert in_sample.reasons[0].startswith("Training or validation saw 100% of these steps")


def test_a_policy_cannot_hide_its_training_data_by_being_a_strategy():
    bundle = flow_follower(TAPE)
    options = {"features": "stationary", "decision_interval": "2s", "max_position": 0.04, "tick_size": 0.1}
    env = FloxTradingEnv.from_venue_stack(stack(), tape=TAPE, **options)
    for policy in (bundle.policy(), policy_from_env(bundle, env)):
        result = tw.evaluate(policy, TAPE)
        assert (result.verdict, result.evidence["seen_share"], result.return_pct > 5) == (
            "no evidence",
            1,
            True,
        )


def test_a_bundles_own_tries_count_unless_more_are_stated(folder):
    bundle = tw.train(tw.synthesize(trades=3_000, seed=1, signal=1.0), steps=20_000, algorithm="DQN")
    assert bundle.info()["training"]["tries"] == 10
    assert [tw.evaluate(bundle, TAPE, trials=trials).deflation["trials"] for trials in (1, 50)] == [10, 50]


class AfterARise(tw.Strategy):
    """On bars whose closes lead the next open, and nothing else."""

    last = 0.0

    def on_trade(self, ctx, trade):
        if trade.timestamp_ns % 2 == 0:
            self.last = trade.price  # an open
        elif trade.price > self.last and ctx.is_flat():
            self.emit_market_buy(trade.symbol, 100)
        elif trade.price <= self.last and ctx.is_long():
            self.emit_market_sell(trade.symbol, 100)


def test_on_bars_a_gain_that_the_next_open_takes_away_is_no_edge():
    days = 0.01 * np.random.default_rng(0).standard_normal(500)
    opens = 100 * np.exp(np.append(0, np.cumsum(2 * days)[:-1]))
    dates = np.datetime64("2020-01-01") + np.arange(500)
    bars = pl.DataFrame({"date": dates, "open": opens, "close": opens * np.exp(days)})
    result = tw.evaluate(AfterARise, bars=bars)
    assert (result.return_interval_pct[0] > 0, result.verdict != "edge") == (True, True)
    assert result.evidence["return_pct"] == pytest.approx(result.next_open["return_pct"])
    assert result.reasons[0].startswith("With orders filled at the next open")


def test_a_bundle_and_its_policy_get_the_same_figures():
    bundle = flow_follower()
    as_bundle, as_strategy = (
        tw.evaluate(bundle, TAPE),
        tw.evaluate(bundle.policy(), TAPE, venue=bundle.stack()),
    )
    assert as_strategy.to_dict() == as_bundle.to_dict()
    for name in ("fills", "equity"):
        assert_frame_equal(getattr(as_strategy, name), getattr(as_bundle, name))


def test_backtest_gives_evaluates_keys_and_runs_fills(folder):
    flags = "--strategy", "market-maker", "--tape", "tape"
    tested, ran = (
        tapewise_json("backtest", *flags, cwd=folder),
        forks.tapewise_json("run", *flags, cwd=folder),
    )
    assert tested.keys() == tapewise_json("evaluate", "good", "--tape", "tape", cwd=folder).keys()
    assert (tested["fills"], tested["pnl"]["net"], -tested["pnl"]["fees"]) == (
        ran["fills"],
        ran["pnl"],
        ran["fees"],
    )
    assert tested["baselines"]["random"]["turnover"] == pytest.approx(tested["turnover"], rel=0.1)
    assert tested["stressed_return_pct"] < tested["return_pct"]
    assert (
        tested
        == tw.evaluate(tw.MarketMaker, TAPE).to_dict()
        == tw.evaluate(tw.MarketMaker([1]), TAPE).to_dict()
    )


def test_a_strategy_of_ones_own_takes_parameters_and_may_print(folder):
    flags = "--strategy", "once.py:Once", "--tape", "tape", "--param", "size=0.02", "--param", "label=a b"
    done = forks.tapewise("backtest", *flags, "--json", "--decisions", "once.parquet", cwd=folder)
    result = json.loads(done.stdout)
    assert (result["fills"], "made a b" in done.stderr) == (1, True)
    assert result["baselines"]["buy_and_hold"]["return_pct"] == result["return_pct"]
    assert pl.read_parquet(folder / "once.parquet").select("filled", "outcome").rows() == [(0.02, "filled")]


def test_a_strategy_whose_orders_are_mostly_rejected_is_told():
    class Shorter(tw.Strategy):
        def on_trade(self, ctx, trade):
            self.emit_market_sell(trade.symbol, 1)

    bars = walk(300, 1, seed=1)
    momentum = tw.evaluate("momentum", bars=bars, params={"fast_trades": 2, "slow_trades": 9})
    assert set(momentum.orders["outcome"]) == {"filled"}  # on spot it goes flat, and tries no short
    result = tw.evaluate(Shorter, bars=bars)
    rejected = result.orders.filter(outcome="rejected: insufficient_shares")
    assert (
        f"{len(rejected)} of {len(result.orders)} orders were rejected, most as insufficient_shares"
        in result.warnings
    )


def test_require_edge_fails_without_one(folder):
    codes = [
        forks.tapewise(*command, "--tape", "tape", "--require-edge", cwd=folder).returncode
        for command in (("evaluate", "good"), ("evaluate", "long"), ("backtest", "--strategy", "hold"))
    ]
    assert codes == [0, 1, 1]
    with pytest.raises(tw.RunError, match="the verdict is no evidence"):
        tw.evaluate("hold", TAPE, require_edge=True)


def test_compare_names_the_better_of_either_kind(folder):
    forward = tapewise_json(
        "compare", "good", "momentum", "--tape", "tape", "--report", "two.html", cwd=folder
    )
    back = tw.compare("momentum", folder / "good", TAPE)
    low, high = forward["difference_interval_pct"]
    assert (forward["better"], back.better, back.difference_interval_pct) == (
        "a",
        "b",
        pytest.approx([-high, -low]),
    )
    assert forward["difference_pct"] == pytest.approx(back.b.return_pct - back.a.return_pct)
    assert forward["a"] == tw.evaluate(folder / "good", TAPE).to_dict()
    assert all(f"{side} · Costs" in (folder / "two.html").read_text() for side in "AB")
    same = tw.compare(folder / "good", flow_follower().policy(), TAPE)
    assert (same.better, same.difference_interval_pct) == (None, [0, 0])


def test_pairing_shows_a_difference_that_two_intervals_would_hide():
    class Wasteful(tw.Momentum):
        def on_trade(self, ctx, trade):
            super().on_trade(ctx, trade)
            if trade.timestamp_ns // 10**6 % 500 == 0:
                self.emit_market_buy(trade.symbol, 0.001)
                self.emit_market_sell(trade.symbol, 0.001)

    result = tw.compare(tw.Momentum, Wasteful, TAPE)
    assert result.b.return_interval_pct[1] > result.a.return_pct
    assert result.better == "a"


def test_a_comparison_on_training_data_names_no_winner():
    result = tw.compare(flow_follower(TAPE), "hold", TAPE)
    assert (result.better, result.difference_interval_pct[0] > 0) == (None, True)
    assert "saw 100% of the steps" in result.reasons[1]


def test_decisions_are_what_the_env_showed_and_add_up_to_the_fills(tmp_path):
    tape = tw.synthesize(trades=4_000, seed=3, symbols=2)
    features = {"move": 'change(log(price), "2s") * 1e4', "fee": "side", "position": "position"}
    rules = {"max_position": {1: 0.04, 2: 1.0}, "tick_size": {1: 0.1, 2: 0.01}, "max_price_offset_ticks": 3}
    env = FloxTradingEnv.from_venue_stack(
        stack(), tapes={1: tape, 2: tape}, flatten_actions=True, features=features, decide_every=3, **rules
    )
    bundle = linear_bundle(env, 9, 6)
    seen, actions, is_over = [env.reset()[0]], [], False
    while not is_over:
        actions.append(bundle.predict(seen[-1])[0])
        observation, _, _, is_over, _ = env.step(actions[-1])
        seen.append(observation)

    result = tw.evaluate(bundle, tape, decisions=tmp_path / "decisions.parquet")
    decisions, ether = result.decisions, result.decisions.filter(symbol="ETHUSDT")
    assert_frame_equal(pl.read_parquet(tmp_path / "decisions.parquet"), decisions)
    assert len(decisions) == 2 * result.steps
    shown = ether.select("move", "feature_fee", "position", "account_wallet").to_numpy()
    np.testing.assert_equal(shown, [[*own["2"], own["account"][0]] for own in seen[:-1]])
    np.testing.assert_equal(
        ether.select("action", "action_offset_ticks").to_numpy(), np.array(actions)[:, 3:5]
    )
    assert ether["filled"].sum() == pytest.approx(result.equity["position_ETHUSDT"][-1])
    assert decisions["fee"].sum() == pytest.approx(result.fills["fee"].sum()) == -result.pnl["fees"]
    assert decisions["orders"].sum() == len(result.orders)
    assert {"filled", "canceled", "expired: no_liquidity"} <= set(result.orders["outcome"])


def linear_bundle(env, inputs, outputs):
    import torch

    torch.manual_seed(0)
    layer = torch.nn.Linear(inputs, outputs)
    with torch.no_grad():
        layer.weight *= 4
    return make_bundle(layer, env)


def test_the_feature_that_it_follows_is_the_one_that_matters():
    result = tw.evaluate(flow_follower(), TAPE)
    [(feature, lost_pct), *others] = result.importance.rows()
    assert (feature, lost_pct > 0.8 * result.return_pct, {lost for _, lost in others}) == (
        "flow_4s",
        True,
        {0},
    )
    [cells] = result.charts["Action by feature"].data
    assert (cells.y[0], round(cells.z[0][0]), round(cells.z[0][-1])) == ("flow_4s", -100, 100)
    assert sum(result.charts["Return by hour"].data[0].y) == pytest.approx(result.return_pct)


class WithSide(ObservationBuilder):
    feature_names, side = ("move", "side"), 0.0

    def on_trade(self, price, qty, is_buy, ts_ns):
        super().on_trade(price, qty, is_buy, ts_ns)
        self.side, self.thread = 1.0 if is_buy else -1.0, threading.current_thread()
        assert self.thread is threading.main_thread()

    def build(self):
        return np.array([super().build()[0], self.side])

    def __deepcopy__(self, memo):
        return WithSide(features=self.features, tick_size=0.1, max_position=0.04)


def test_a_builders_features_have_its_names():
    tape, rules = tw.synthesize(trades=600, seed=2), {"tick_size": 0.1, "max_position": 0.04}
    builder = WithSide(features="stationary", **rules)
    bundle = linear_bundle(
        FloxTradingEnv.from_venue_stack(stack(), tape=tape, observation_builder=builder, **rules), 2, 3
    )
    result = tw.evaluate(bundle, tape)
    assert result.decisions["side"].to_list() == (1.0 - 2 * tape.trades["side"][:-1]).tolist()
    assert set(result.importance["feature"]) == {"move", "side"}


def test_a_bar_bundles_decisions_and_importance():
    frame = walk(200, 2, seed=1)
    env = StockTradingEnv(frame, window_size=2, features="stationary", allocation="equal")
    result = tw.evaluate(linear_bundle(env, 6, 4), bars=frame)
    assert result.decisions.columns[:5] == ["time", "symbol", "return_lag_1", "return_lag_0", "position"]
    assert (len(result.decisions), result.decisions["orders"].sum()) == (400, len(result.fills))
    assert result.decisions["fee"].sum() == pytest.approx(result.fills["fee"].sum()) == -result.pnl["fees"]
    assert set(result.importance["feature"]) == {"returns", "position"}


def test_the_functions_work_inside_a_running_loop_as_in_a_notebook():
    async def cell():
        return tw.gate(flow_follower(), TAPE.to_frame().head(2_000))

    gate = asyncio.run(cell())
    assert (bool(gate), gate.decay, "Parity gate: passed" in gate._repr_html_()) == (True, 0, True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tw.evaluate("hold"), 'give tape="TAPE", or bars="FILE"'),
        (lambda: tw.evaluate("hold", TAPE, trails=3), "no keyword trails: did you mean trials"),
        (lambda: tw.evaluate("hold", TAPE, trials=0), "^trials must be"),
        (lambda: tw.evaluate("hold", TAPE, start="2020"), "^start needs bars"),
        (lambda: tw.evaluate("hold", TAPE, symbol="DOGE"), "no symbol 'DOGE'"),
        (lambda: tw.evaluate(tw.Hold([7]), TAPE), r"ids \[7\], but those of the data are 1 \(BTCUSDT\)"),
        (lambda: tw.evaluate(tw.Hold([1]), TAPE, params={"a": 1}), "give its class"),
        (lambda: tw.evaluate(flow_follower(), TAPE, params={"a": 1}), "takes no parameters"),
        (lambda: tw.evaluate(flow_follower(), TAPE, builder=WithSide), "already has its builder"),
        (lambda: tw.evaluate(object(), TAPE), "cannot judge a object"),
        (lambda: tw.evaluate("hold", TAPE, venue=3), "a venue is a preset's name"),
        (lambda: tw.train(TAPE, window_size=3), "window_size needs bars"),
        (lambda: tw.gate(tw.Hold([1]), TAPE), "a policy is a Bundle"),
    ],
)
def test_a_slip_in_python_is_explained_in_its_keywords(call, message):
    with pytest.raises(tw.InputError, match=message):
        call()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("backtest --strategy moon", "unknown strategy 'moon'"),
        ("backtest --strategy momentum --param notional", "KEY=VALUE"),
        ("backtest --strategy momentum --param size=1", "its params are: notional"),
        ("evaluate good --decisions good", "written as Parquet"),
        ("evaluate good --symbol BTCUSDT", "--symbol needs --bars"),
        ("compare good moon", "there is no bundle at moon"),
        ("compare good hold --builder once.py:Once", "neither is a bundle that needs a builder"),
        ("compare good long --venue okx_swap", "does not fit"),
    ],
)
def test_a_wrong_command_is_explained(folder, command, message):
    assert message in refusal(*command.split(), "--tape", "tape", cwd=folder)
