"""A live run on spot: the account's other coins, dust, fees in BNB, deposits, and the stop's own coins."""

import pytest

from tapewise.service.control.kill_switch import KillSwitch
from tapewise.service.persistence.records import Controls

from support.exchange import SPOT, until
from support.live import PRICE, journal_rows, stage_of

HASTY = {"lag_s": 0}
WITH_STOP = {"max_position": 1, "stop_loss_pct": 1}


@pytest.fixture
async def stage(tmp_path):
    async with stage_of(SPOT, tmp_path / "state") as stage:
        yield stage


def stops(stage):
    return [(o.qty / 1e8, o.price / 1e8) for o in stage.exchange.orders if o.stop_type and not o.is_done]


async def flatten(rig):
    switch = KillSwitch(rig.runner._engine.router, rig.inner, Controls())
    switch.pause(flatten=True)
    switch.enforce()
    await rig.trade()
    assert switch.enforce()  # dust counts as flat


async def test_coins_from_before_are_left_alone_even_by_flatten(stage):
    stage.exchange.inject("coins", qty=2)
    async with stage.rig() as rig:
        assert (rig.broker.risk_reason, rig.hand.ctx.position) == (None, 0)
        await rig.hear(rig.hand.emit_market_sell(1, 0.01), "rejected: insufficient_shares")
        await rig.hold(0.1)
        await rig.hear(rig.hand.emit_market_sell(1, 0.1), "rejected: insufficient_shares")
        await flatten(rig)
        await rig.reconcile()
        assert (rig.hand.ctx.position, rig.position(), rig.broker.risk_reason) == (0.00095, 2.00095, None)


async def test_dust_stays_in_the_position_across_a_restart_and_a_fee_in_bnb_makes_none(stage):
    async with stage.rig() as rig:
        await rig.hold(0.101)
        rig.hand.emit_market_sell(1, rig.hand.ctx.tradable_position)
        await rig.trade()
    async with stage.rig() as rig:
        assert rig.hand.ctx.position == 0.0009495
        stage.exchange.inject("fee_currency")
        await rig.hold(0.01)
        assert (rig.hand.ctx.position, rig.hand.events[-1].fee) == (0.0109495, pytest.approx(0.25, abs=1e-5))
        await rig.reconcile()
        await rig.assert_in_sync()


@pytest.mark.parametrize("is_running", [True, False])
async def test_deposits_are_no_profit_and_halt_nothing(stage, is_running):
    def deposit():
        stage.exchange.inject("income", kind="transfer", amount=500)
        stage.exchange.inject("coins", qty=0.5)

    async with stage.rig(timing=HASTY) as rig:
        await rig.hold(0.1)
        if is_running:
            deposit()
            await rig.settle()
    if not is_running:
        deposit()
    async with stage.rig(timing=HASTY) as rig:
        await until(lambda: rig.broker.risk_reason is None)
        await rig.trade()
        figures = rig.inner.figures()
        assert (rig.hand.ctx.position, figures["transfers"]) == (0.09995, pytest.approx(500))
        assert figures["pnl"] == pytest.approx(-2.5)


async def test_a_withdrawal_of_the_runs_own_coins_halts_it(stage):
    async with stage.rig(timing=HASTY) as rig:
        await rig.hold(0.1)
        stage.exchange.inject("coins", qty=-0.05)
        await until(lambda: rig.broker.risk_state == "halted")
        assert rig.hand.ctx.position == 0.04995


async def test_the_stop_grows_in_one_request_and_gives_way_to_a_sale(stage):
    stage.exchange.inject("coins", qty=2)
    async with stage.rig(limits=WITH_STOP) as rig:
        await rig.hold(0.05)
        await until(lambda: stops(stage) == [(0.049, 49_500)])
        await rig.hold(0.05)
        await until(lambda: stops(stage) == [(0.099, 49_500)])
        assert "DELETE /api/v3/order" not in stage.exchange.requests
        sale = rig.hand.emit_market_sell(1, 0.04)
        await rig.trade()
        await rig.hear(sale, "accepted", "filled")
        await until(lambda: stops(stage) == [(0.059, 49_500)])
    stage.exchange.trade(PRICE - 600, 10, is_buy=False)
    async with stage.rig(limits=WITH_STOP) as rig:
        assert (rig.broker.risk_reason, rig.hand.ctx.position, rig.position()) == (None, 0.00095, 2.00095)
    assert journal_rows(stage.folder, "SELECT count(*) FROM orders WHERE is_protective AND filled") == [(1,)]
