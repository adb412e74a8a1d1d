"""A daemon's formulas see what training's would: from the exchange's history, and after a swap or a stop."""

import asyncio

import numpy as np
import pytest

import tapewise as tw
from tapewise.replay.exchange.server import LocalExchange
from tapewise.service.control.controller import Upload
from tapewise.venue.events import FUNDING

from support.candles import DAY, HOUR, MINUTE, START, random_tape
from support.daemon import KEYS, running_node, swap_now
from support.exchange import KEY, SECRET, VENUES, until
from support.formulas import EVERY_KIND, OF_THE_BOOK, OF_THE_TRADER, market, random_bundle
from support.live import venue_stack

FEATURES = {
    "hourly": 'zscore(close("1h"), 24)',
    "range": 'log(max(high("15m"), "6h") / price) * 100',
    "seconds": 'zscore(close("10s"), 6) + mean(volume("90s"), 2)',
    "flow": 'sum(side * qty, "90s") / sum(qty, "90s")',
    "counted": "zscore(mid, 300)",
    "leader": 'of("ETHUSDT", zscore(close("1m"), 30) + change(price, "20s"))',
    "funding": "1e3 * mean(funding_rate, 3) + time_to_funding",
    "average": '100 * ema(close("5m"), 20) / price - 100',
}
LIVE_ROWS = 400


def two_days():
    parts = [random_tape((2 * DAY, 6_000), (40 * MINUTE, 2_000), seed=seed).events.copy() for seed in (1, 2)]
    parts[1]["symbol_id"] = 2
    settled = range(START // (4 * HOUR) * 4 * HOUR, START + 3 * DAY, 4 * HOUR)
    funding = np.array([(ts_ns, 1, n % 7 / 1e4) for n, ts_ns in enumerate(settled)], FUNDING)
    symbols = [tw.TapeSymbol(1, "BTCUSDT", 0.1, 0.001), tw.TapeSymbol(2, "ETHUSDT", 0.1, 0.001)]
    return tw.Tape.from_events(np.concatenate(parts), symbols, funding)


TAPE = two_days()


def exchange_near_the_end(tape=TAPE, rows=LIVE_ROWS):
    start_ns = int(tape.trades["ts_ns"][-rows])
    keys = {"api_key": KEY, "api_secret": SECRET}
    history_ns = start_ns - int(tape.events["ts_ns"][0])
    return LocalExchange(
        tape, venue_stack(), start_ns=start_ns, history_ns=history_ns, rate_limits=False, **keys
    )


def bundle_file(folder, features, tape=TAPE, name="a.bundle"):
    random_bundle(tape, features, decision_interval=None).save(folder / name)
    return folder / name


async def decisions(exchange, node, count):
    """The time and the observation of the next so many, one trade at a time."""
    seen, host = [], node.engine.hosts[0]
    node.bus.decisions.subscribe(lambda values, *_: seen.append((host.formulas.now_ns, *values.tolist())))
    while len(seen) < count:
        before, rows = node.engine.stats.trades, exchange.step()
        assert len(rows), node.board.problems()
        if rows["kind"][0] == 0:
            await until(lambda before=before: node.engine.stats.trades > before)
        if "history" in (node.controller.warm_up.reason or ""):
            await asyncio.sleep(0.02)
    return seen[:count]


def assert_as_in_training(seen, features=FEATURES):
    trained = {row[0]: row for row in tw.compute_features(TAPE, features).rows()}
    for ours in seen:
        for name, own, theirs in zip(features, ours[1:], trained[ours[0]][1:], strict=True):
            assert own == pytest.approx(theirs, abs=1e-3 if name == "average" else 1e-6), name


@pytest.mark.parametrize(("venue", "is_live"), [(VENUES[0], False), (VENUES[1], True)])
async def test_it_starts_from_the_history_and_again_after_a_long_stop(venue, is_live, tmp_path, monkeypatch):
    for name, value in KEYS.items():
        monkeypatch.setenv(name, value)
    async with exchange_near_the_end() as exchange:
        settings = {
            "exchange": {"name": venue, "url": exchange.url},
            "policy": bundle_file(tmp_path, FEATURES),
            "state": tmp_path / "state",
            "limits": {"max_position": 1, "max_daily_loss": 1_000},
            "allow_mismatch": True,
        }
        for missed, fetches in ((0, True), (2, False), (150, True)):
            exchange.step(missed) if missed else None
            asked = len(exchange.requests)
            async with running_node(is_live, **settings) as node:
                assert node.board.state() == "warming_up"
                assert [i.name for i in node.broker.registry] in (["BTCUSDT"], ["BTC/USDT:USDT"])
                assert_as_in_training(await decisions(exchange, node, 8))
                assert node.board.state() != "warming_up"
            assert any("kline" in request for request in exchange.requests[asked:]) == fetches


async def test_a_policy_that_is_swapped_in_gets_its_own_history(tmp_path):
    async with exchange_near_the_end() as exchange:
        first = bundle_file(tmp_path, {"x": 'of("ETHUSDT", side)'})
        async with running_node(
            exchange={"name": VENUES[0], "url": exchange.url}, policy=first, allow_mismatch=True
        ) as node:
            await decisions(exchange, node, 2)
            for features, is_warm in (
                (FEATURES, False),
                (FEATURES, True),
                (dict(reversed(FEATURES.items())), False),
            ):
                await node.controller.swap(Upload(bundle_file(tmp_path, features).read_bytes()))
                assert (node.board.state() == "running") == is_warm
                assert_as_in_training(await decisions(exchange, node, 4), features)


async def test_on_a_tape_a_swap_replays_it_from_the_start(tmp_path):
    features = {name: text for name, text in EVERY_KIND.items() if name not in OF_THE_TRADER}
    tape, seen = market(1_000).save(tmp_path / "tape"), []
    new = tw.Bundle.load(bundle_file(tmp_path, features, tape))

    def swap_once(node):
        if node.engine.stats.trades > 100 and not node.roster.named(None).is_swapped:
            swap_now(node, new)
            node.bus.decisions.subscribe(lambda values, *_: seen.append(tuple(values.tolist())))

    settings = {"tape": tmp_path / "tape", "policy": bundle_file(tmp_path, {"x": "side"}, tape)}
    async with running_node(on_dispatched=swap_once, **settings) as node:
        await node.task
    assert len(seen) > 300
    assert seen == tw.compute_features(tape, features).drop("ts_ns").rows()[-len(seen) :]


async def test_windows_over_the_book_fill_as_it_runs(tmp_path):
    tape, features = market(1_200), OF_THE_BOOK | {"bars": 'mean(close("1m"), 1) - price'}
    async with exchange_near_the_end(tape, 300) as exchange:
        policy = bundle_file(tmp_path, features, tape)
        settings = {"name": VENUES[1], "url": exchange.url, "symbols": ["BTCUSDT", "ETHUSDT"]}
        async with running_node(exchange=settings, policy=policy, allow_mismatch=True) as node:
            began_ns = exchange.now_ns
            [(ts_ns, _, depth, _)] = await decisions(exchange, node, 1)
            assert 6e9 < ts_ns - began_ns < 20e9
            assert depth in tw.compute_features(tape, features).filter(ts_ns=ts_ns)["depth"].to_list()
            watching = bundle_file(tmp_path, {"x": 'of("ETHUSDT", spread)'}, tape)
            with pytest.raises(
                tw.InputError, match="the book of ETHUSDT, which this strategy has not followed"
            ):
                await node.controller.swap(Upload(watching.read_bytes()))
