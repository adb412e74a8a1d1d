"""Leverage and margin mode."""

import pytest

import tapewise as tw
from tapewise.replay.exchange.figures import position_figures

from support.live import stage_of


async def setting_of(rig):
    [setting] = (await rig.inner.gateway.margin_settings([rig.connection.markets[1].name])).values()
    return tuple(setting)


def changes(exchange):
    return [
        request
        for request in exchange.requests
        if "POST" in request and ("everage" in request or "argin" in request)
    ]


async def test_what_is_not_stated_is_left_alone(stage):
    async with stage.rig() as rig:
        assert await setting_of(rig) == (20, False)
    assert changes(stage.exchange) == []


async def test_what_is_stated_is_set_once_and_governs_the_position(stage):
    for _ in range(2):
        async with stage.rig(leverage=5, margin_mode="Isolated") as rig:
            assert await setting_of(rig) == (5, True)
            await rig.hold(0.01)
            await rig.reconcile()
            await rig.assert_in_sync()
    held = position_figures(stage.exchange._core, stage.exchange._core.listing(None))
    assert (held.is_isolated, held.position_margin) == (True, pytest.approx(200, rel=1e-3))
    assert 1 <= len(changes(stage.exchange)) <= 2


async def test_one_that_cannot_be_set_refuses_the_start(stage):
    with pytest.raises(tw.InputError, match=r"exchange.leverage = 900.* could not be set .*has 20x on cross"):
        async with stage.rig(leverage=900):
            pass


async def test_with_a_position_it_starts_all_the_same_and_adds_no_risk(stage):
    async with stage.rig() as rig:
        await rig.hold(0.01)
    async with stage.rig(margin_mode="isolated") as rig:
        assert "could not be set" in rig.broker.risk_reason
        await rig.trade()
        await rig.hear(rig.hand.emit_market_buy(1, 0.01), "rejected: in_doubt")


async def test_a_mode_of_the_whole_account_is_not_changed_under_other_trading(tmp_path):
    instruments = tw.SymbolRegistry()
    for name in ("BTCUSDT", "ETHUSDT"):
        instruments.add_symbol("test", name, 0.1, 0.001)
    async with stage_of("bybit", tmp_path, server={"instruments": list(instruments)}) as stage:
        stage.exchange.inject("foreign_order", symbol="ETHUSDT", price=100, qty=1)
        with pytest.raises(tw.InputError, match="the whole account, which also trades ETHUSDT"):
            async with stage.rig(margin_mode="isolated"):
                pass
        assert changes(stage.exchange) == []
