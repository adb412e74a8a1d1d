"""A restart on a feed, with the local exchange standing still until a test prints a trade."""

import numpy as np
import pytest

import tapewise as tw
from tapewise.replay.exchange.server import LocalExchange
from tapewise.venue.errors import InputError
from tapewise.venue.events import FUNDING
from tapewise.venue.units import DAY_NS

from support.daemon import KEYS, running_node, strategy_of
from support.exchange import BTC, VENUES, btc_tape, until
from support.live import PRICE, Hand, journal_rows, venue_stack
from support.markets import SECOND, T0

HOUR = 3_600 * SECOND
LIMITS = {"max_position": 1, "max_daily_loss": 1_000}


class Windowed(Hand):
    """Tries to buy at every trade, until it holds 0.01."""

    def __init__(self, symbols):
        super().__init__(symbols)
        self.prices, self.is_eager = [], False

    def on_trade(self, ctx, trade):
        self.prices.append(trade.price - PRICE)
        if self.is_eager or not (ctx.position or self.open_orders()):
            self.emit_market_buy(1, 0.01)

    def get_state(self):
        return {"prices": self.prices}

    def set_state(self, state):
        self.prices, self.is_eager = state["prices"], True

    def _warm_up_trades(self):
        return 3


@pytest.fixture(autouse=True)
def strategy(monkeypatch):
    monkeypatch.setattr("tapewise.service.config.load_strategy", lambda _, ids, __: Windowed(ids))
    for name, value in KEYS.items():
        monkeypatch.setenv(name, value)


def on(exchange, venue, folder, **more):
    return {
        "exchange": {"name": venue, "url": exchange.url, "symbols": [BTC]},
        "strategy": "x",
        "state": folder,
    } | more


async def step(exchange, node, count=1):
    for _ in range(count):
        [row] = exchange.step()
        await until(lambda row=row: strategy_of(node).prices[-1:] == [row["price"] / 1e8 - PRICE])
        await until(lambda: not node.engine.hosts[0].is_behind)


@pytest.mark.parametrize("venue", VENUES)
async def test_paper_pays_missed_funding_and_refills_before_it_trades(venue, tmp_path):
    midnight = T0 // DAY_NS * DAY_NS
    rates = np.array([(midnight + 8 * HOUR, 1, 0.003), (midnight + 16 * HOUR, 1, -0.001)], FUNDING)
    plain = btc_tape(PRICE + np.arange(12), gap=2 * HOUR)
    tape = tw.Tape.from_events(plain.events, plain.symbols, rates)
    async with LocalExchange(tape, venue_stack(venue), rate_limits=False) as exchange:
        settings = on(exchange, venue, tmp_path / "state", record=tmp_path / "tape")
        async with running_node(**settings) as first:
            await step(exchange, first, 2)
        assert first.board.summary()["positions"] == {BTC: 0.01}

        exchange.step(8)  # 05:00 to 19:00
        async with running_node(**settings) as second:
            hand = strategy_of(second)
            await until(lambda: len(hand.prices) == 10 and hand.events)
            assert second.board.state() == "warming_up"
            assert "being refilled" in second.board.problems()[-1]
            await step(exchange, second, 2)
            assert (second.board.state(), second.board.problems()) == ("running", [])
    summary = second.board.summary()
    assert hand.prices == list(range(12))
    assert (summary["trades"], summary["resumed_at_trade"]) == (12, 2)
    assert (summary["reject_reasons"], summary["positions"]) == ({"stale_data": 8}, {BTC: 0.02})
    assert summary["funding"] == pytest.approx(0.01 * PRICE * (0.003 - 0.001), rel=1e-3)
    assert (tw.Tape.open(tmp_path / "tape").trades["price"] / 1e8 - PRICE).tolist() == list(range(12))


async def test_after_a_gap_that_cannot_be_refilled_the_window_fills_anew(tmp_path, monkeypatch):
    monkeypatch.setattr(Windowed, "_warm_up_trades", lambda _: 1_003)
    tape = btc_tape(PRICE + np.arange(1_200) / 10)
    async with LocalExchange(tape, venue_stack("bybit"), rate_limits=False) as exchange:
        async with running_node(**on(exchange, "bybit", tmp_path)) as first:
            await step(exchange, first, 2)
        exchange.step(1_100)  # Bybit lists only the last 1,000
        async with running_node(**on(exchange, "bybit", tmp_path)) as second:
            await until(lambda: len(strategy_of(second).prices) == 1_002)
            await step(exchange, second, 2)
            assert second.board.state() == "warming_up"
            await step(exchange, second)
            assert (second.board.state(), second.board.summary()["feed"]["gaps"]) == ("running", 1)


async def test_a_live_run_keeps_its_strategys_state_and_its_pause(tmp_path):
    async with LocalExchange(btc_tape(PRICE + np.arange(9)), venue_stack(), rate_limits=False) as exchange:
        settings = on(exchange, "binanceusdm", tmp_path, limits=LIMITS)
        async with running_node(True, **settings) as first:
            await step(exchange, first)
            await until(lambda: exchange.orders)
            await step(exchange, first)
            first.controller.kill_switch.pause()
            first.controller.record("pause")
        exchange.step(3)
        async with running_node(True, **settings | {"limits": LIMITS | {"max_position": 2}}) as second:
            await until(lambda: len(strategy_of(second).prices) == 5)
            await step(exchange, second, 2)
            assert strategy_of(second).prices == list(range(7))
            assert (second.board.state(), len(exchange.orders)) == ("paused", 1)
            assert "limits.max_position was 1.0, and is now 2.0" in second.history.notes[-2].text

        with pytest.raises(InputError, match="the journal of a live run"):
            async with running_node(**settings):
                pass
        async with running_node(**settings | {"state": tmp_path / "paper"}):
            pass
        with pytest.raises(InputError, match="the journal of a paper run"):
            async with running_node(True, **settings | {"state": tmp_path / "paper"}):
                pass


async def test_a_live_run_does_not_wait_for_a_symbol_that_it_has_dropped(tmp_path, monkeypatch):
    monkeypatch.setattr(Windowed, "on_trade", Hand.on_trade)
    async with LocalExchange(tw.synthesize(trades=50, seed=1, symbols=2), rate_limits=False) as exchange:
        settings = on(exchange, "binanceusdm", tmp_path, limits=LIMITS)
        both = settings | {"exchange": settings["exchange"] | {"symbols": [BTC, "ETH/USDT:USDT"]}}
        async with running_node(True, **both) as first:
            exchange.step()
            await until(lambda: first.board.summary()["trades"])
        async with running_node(True, **both) as second:
            assert second.board.state() == "warming_up"
        async with running_node(True, **settings) as third:
            assert third.board.state() == "running"


async def test_a_feed_that_has_gone_back_in_time_stops_the_run(tmp_path):
    tape = btc_tape(PRICE + np.arange(9), gap=HOUR)
    async with (
        LocalExchange(tape, venue_stack(), rate_limits=False) as exchange,
        running_node(**on(exchange, "binanceusdm", tmp_path)) as first,
    ):
        await step(exchange, first, 5)
    async with (
        LocalExchange(tape, venue_stack(), rate_limits=False) as exchange,
        running_node(**on(exchange, "binanceusdm", tmp_path)) as second,
    ):
        exchange.step()
        await until(second.task.done)
        assert "earlier than the journal's" in str(second.task.exception())


async def test_paper_saves_a_fill_while_it_runs_and_the_feed_is_silent(tmp_path):
    async with (
        LocalExchange(btc_tape([PRICE] * 3), venue_stack("bybit"), rate_limits=False) as exchange,
        running_node(**on(exchange, "bybit", tmp_path)) as node,
    ):
        for count in (1, 2):
            exchange.step()
            await until(lambda count=count: node.board.summary()["trades"] == count)
        await until(lambda: journal_rows(tmp_path, "SELECT qty FROM entries"), 20)
        assert journal_rows(tmp_path, "SELECT qty FROM entries") == [(1_000_000,)]
