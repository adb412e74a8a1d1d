"""The protective stop of `stop_loss_pct`, live."""

import asyncio

import pytest

import tapewise as tw

from support.exchange import until
from support.live import PRICE, journal_rows

LIMITS = {"stop_loss_pct": 1, "max_position": 0.03}


def stops(exchange):
    """Those that stand: the signed size, and the trigger."""
    waiting = [order for order in exchange.orders if order.is_waiting and order.state == "open"]
    return [(order.side * order.qty / 1e8, order.price / 1e8) for order in waiting]


async def protected(rig, *expected):
    """Time moves, so that requests arrive, and the price stays."""
    async with asyncio.timeout(30):
        while stops(rig.exchange) != list(expected) or rig.connection.sync.unsettled():
            await rig.trade(rig.exchange._core.listing(None).last_price / 1e8)


async def test_it_follows_the_position_with_no_moment_between_two_stops(stage):
    async with stage.rig(limits=LIMITS) as rig:
        await rig.hold(0.01)
        await protected(rig, (-0.01, 49_500))
        counts = []
        stage.exchange._core.ledger.listeners.append(lambda *_: counts.append(len(stops(stage.exchange))))
        rig.hand.emit_market_buy(1, 0.02)  # up to the limit, which the stop does not count toward
        await rig.trade(PRICE + 300)
        await protected(rig, (-0.03, 49_698))
        assert (min(counts), max(counts)) == (1, 2)
        rig.hand.emit_market_sell(1, 0.06)
        await rig.trade(is_buy=False)
        await protected(rig, (0.03, 50_500))
        assert rig.hand.open_orders() == []
        rig.hand.emit_market_buy(1, 0.03)
        await protected(rig)
        await rig.assert_in_sync()


async def test_the_strategy_hears_of_its_fill_and_nothing_halts(stage):
    async with stage.rig(limits=LIMITS) as rig:
        await rig.hold(0.01)
        await protected(rig, (-0.01, 49_500))
        await rig.trade(49_000, is_buy=False)
        await until(lambda: rig.hand.ctx.is_flat())
        assert (rig.hand.events[-1].fill_price, rig.broker.risk_reason) == (49_000, None)


@pytest.mark.parametrize("fires", [False, True])
async def test_it_outlives_the_run_and_a_restart_books_what_it_did(stage, fires):
    async with stage.rig(limits=LIMITS) as rig:
        await rig.hold(0.01)
        await protected(rig, (-0.01, 49_500))
    assert stops(stage.exchange) == [(-0.01, 49_500)]
    stage.exchange.trade(49_000 if fires else PRICE, 10, is_buy=False)
    async with stage.rig(limits=LIMITS) as rig:
        await protected(rig, *[(-0.01, 49_500)] * (not fires))
        await rig.assert_in_sync()
    assert journal_rows(stage.folder, "SELECT state FROM orders WHERE is_protective") == [
        ("filled" if fires else "open",)
    ]


async def test_a_restart_without_the_limit_keeps_the_stop_while_there_is_a_position(stage):
    async with stage.rig(limits=LIMITS) as rig:
        await rig.hold(0.02)
        await protected(rig, (-0.02, 49_500))
    async with stage.rig() as rig:
        await rig.trade()
        for left in ([(-0.01, 49_500)], []):
            rig.hand.emit_market_sell(1, 0.01)
            await protected(rig, *left)


@pytest.mark.parametrize("fault", ["reply_503", "reply_cut", "request_lost"])
async def test_a_stop_whose_fate_is_unknown_is_not_placed_again(stage, fault):
    async with stage.rig(limits=LIMITS) as rig:
        await rig.trade()
        rig.hand.emit_market_buy(1, 0.01)
        await rig.settle()
        stage.exchange.inject(fault)
        for _ in range(5):
            await rig.trade()
            await rig.reconcile()
        assert len(journal_rows(stage.folder, "SELECT 1 FROM orders WHERE is_protective")) == 1
        assert stops(stage.exchange) == [(-0.01, 49_500)] * (fault != "request_lost")


async def test_while_the_venue_refuses_it_no_order_adds_risk(stage):
    async with stage.rig(limits=LIMITS) as rig:
        await rig.trade()
        rig.hand.emit_market_buy(1, 0.01)
        await rig.settle()
        stage.exchange.inject("refusal", times=10**6)
        await rig.trade()
        await until(lambda: "may be unprotected" in (rig.broker.risk_reason or ""))
        await rig.hear(rig.hand.emit_market_buy(1, 0.01), "rejected: in_doubt")
        stage.exchange.faults.clear()
        await protected(rig, (-0.01, 49_500))
        await rig.assert_in_sync()


async def test_neither_a_halt_nor_the_dead_mans_switch_takes_it_and_one_cancelled_by_hand_comes_back(stage):
    async with stage.rig(limits=LIMITS, timing={"dead_man_s": 0.2}) as rig:
        await rig.hold(0.01)
        await protected(rig, (-0.01, 49_500))
        rig.inner.risk.halt("for the test")
        stage.exchange._core.cancel_all(None)
        await rig.trade()
        await protected(rig, (-0.01, 49_500))
        await rig.connection._tasks.stop()  # as if it had died
        await asyncio.sleep(0.5)
        stage.exchange.trade(PRICE, 1)
        assert stops(stage.exchange) == [(-0.01, 49_500)]
        rig.connection.sync.has_reconciled.clear()


async def test_a_strangers_fill_on_the_stops_side_still_halts(stage):
    async with stage.rig(limits=LIMITS, timing={"lag_s": 0.2}) as rig:
        await rig.hold(0.02)
        await protected(rig, (-0.02, 49_500))
        stage.exchange.inject("foreign_order", side="sell", price=PRICE + 10, qty=0.01)
        await rig.trade()
        await rig.trade(PRICE + 20)
        await until(lambda: "someone else's order" in (rig.broker.risk_reason or ""))
        await protected(rig, (-0.01, 49_500))


async def test_a_strategys_own_stop_stays_only_if_it_reduces(stage):
    async with stage.rig() as rig:
        await rig.hold(0.01)
        rig.hand.emit_stop_buy(1, 51_000, 0.01)
        rig.hand.emit_stop_sell(1, 49_000, 0.01, reduce_only=True)
        await rig.trade()
    assert stops(stage.exchange) == [(-0.01, 49_000)]
    async with stage.rig() as rig:
        assert [order.trigger_price for order in rig.hand.open_orders()] == [49_000]


async def test_the_fallback_refuses_stops_by_name(binance):
    unified = {"client": {"id": "elsewhere", "rateLimit": 1}, "allow_untested": True}
    with pytest.raises(tw.InputError, match="stop_loss_pct needs stop orders"):
        async with binance.rig(limits=LIMITS, **unified):
            pass
    async with binance.rig(**unified) as rig:
        await rig.trade()
        await rig.hear(rig.hand.emit_stop_buy(1, 51_000, 0.01), "rejected: venue_refused")
