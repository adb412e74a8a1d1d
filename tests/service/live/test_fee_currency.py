"""A fee in BNB leaves the wallet alone, and is a cost all the same."""

import pytest

from support.daemon import KEYS, running_node, strategy_of
from support.exchange import BTC, COIN_VENUES, until
from support.live import PRICE, journal_rows

on_venues_with_a_fee_coin = pytest.mark.parametrize("stage", COIN_VENUES, indirect=True)


async def churn(rig, round_trips):
    """Each of its fills costs 10 USDT."""
    for is_buy in (True, False) * round_trips:
        order_id = (rig.hand.emit_market_buy if is_buy else rig.hand.emit_market_sell)(1, 0.4)
        await rig.trade(is_buy=is_buy)
        await rig.hear(order_id, "accepted", "filled")


@on_venues_with_a_fee_coin
async def test_they_count_toward_the_daily_loss_across_a_restart(stage):
    stage.exchange.inject("fee_currency", times=100)
    async with stage.rig(limits={"max_daily_loss": 55}) as rig:
        await rig.trade()
        await churn(rig, 2)
        assert rig.broker.risk_state == "running"
    async with stage.rig(limits={"max_daily_loss": 55}) as rig:
        await rig.trade()
        await churn(rig, 1)
        assert rig.broker.risk_reason == "today's loss reached 60.00, and max_daily_loss is 55"
        figures = rig.inner.figures()
        assert [figures[name] for name in ("fees", "pnl", "equity")] == pytest.approx([60, -60, 10_000])
        assert figures["other_fees"] == pytest.approx({"BNB": 0.1})


@on_venues_with_a_fee_coin
async def test_one_that_only_a_query_finds_is_valued_too(stage):
    stage.exchange.inject("fee_currency")
    stage.exchange.inject("private_silent")
    async with stage.rig() as rig:
        await rig.hold(0.4)
        assert rig.hand.events[-1].fee == pytest.approx(10)


async def test_with_no_price_for_bnb_the_highest_base_rate_is_assumed(binance, monkeypatch):
    monkeypatch.setattr("tapewise.service.adapters.binance.gateway.FEE_COIN", "UNLISTED")
    binance.exchange.inject("fee_currency")
    async with binance.rig() as rig:
        await rig.hold(0.4)
        assert rig.inner.figures()["fees"] == pytest.approx(11)


@on_venues_with_a_fee_coin
async def test_the_twin_sees_no_gap_in_them(stage, monkeypatch):
    for name, value in KEYS.items():
        monkeypatch.setenv(name, value)
    exchange, gaps = stage.exchange, "SELECT live_quantity, twin_quantity, pnl_gap FROM comparisons"
    exchange.inject("fee_currency")
    async with running_node(
        True,
        exchange={"name": stage.venue, "url": exchange.url, "symbols": [BTC]},
        strategy="hold",
        state=stage.folder,
        limits={"max_position": 1, "max_daily_loss": 1_000},
        venue={"taker_fee_bps": 5},
    ) as node:

        def trade_until_compared():
            exchange.trade(PRICE, 10)
            return journal_rows(stage.folder, gaps)

        exchange.trade(PRICE, 10)
        await until(lambda: node.broker.portfolio.valuation.event_ns)
        strategy_of(node).emit_market_buy(1, 0.4)
        await until(trade_until_compared)
        assert node.board.summary()["fees"] == pytest.approx(10)
    assert exchange.fills[0].fee_asset == "BNB"
    assert journal_rows(stage.folder, gaps) == [(0.4, 0.4, pytest.approx(0, abs=1e-4))]
