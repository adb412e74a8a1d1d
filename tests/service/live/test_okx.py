"""What only OKX asks of a live run: a tag for its switch, a deadline for orders, and two lists of fills."""

import pytest

from tapewise.venue.units import DAY_NS

from support.exchange import until
from support.live import PRICE, stage_of


@pytest.fixture
async def stage(tmp_path):
    async with stage_of("okx", tmp_path / "state", funding_rate=0) as stage:
        yield stage


async def test_the_switch_takes_the_runs_orders_and_spares_its_stop_and_a_strangers(stage):
    stage.exchange.inject("foreign_order")
    async with stage.rig(limits={"stop_loss_pct": 1}) as rig:
        await rig.hold(0.01)
        bid = rig.hand.emit_limit_buy(1, PRICE - 100, 0.01)
        await rig.hear(bid, "accepted")
        timers = stage.exchange._site._timers
        await until(lambda: timers)
        [switch] = timers.values()
        switch._run()
        await rig.hear(bid, "accepted", "canceled")
        left = [
            (order.is_foreign, bool(order.stop_type)) for order in stage.exchange.orders if not order.is_done
        ]
        assert left == [(True, False), (False, True)]


async def test_an_order_that_arrives_after_its_deadline_is_never_placed(stage):
    async with stage.rig(client={"options": {"recvWindow": 50}}, timing={"lag_s": 0}) as rig:
        stage.exchange.inject("request_late", seconds=0.3)
        await rig.hear(rig.hand.emit_limit_buy(1, PRICE - 100, 0.01), "rejected: never_arrived")
        await until(lambda: not any(gateway._late for gateway in stage.exchange._gateways))
        assert stage.exchange.orders == []


async def test_a_stop_that_fired_days_before_the_restart_is_booked(stage):
    async with stage.rig(limits={"stop_loss_pct": 1}) as rig:
        await rig.hold(0.01)
    stage.exchange.trade(PRICE - 600, 10, is_buy=False)
    stage.exchange._core.wait_until(stage.exchange.now_ns + 5 * DAY_NS)
    async with stage.rig(limits={"stop_loss_pct": 1}, timing={"stop_s": 0}) as rig:
        assert (rig.hand.ctx.position, rig.inner.figures()["fills"], rig.broker.risk_reason) == (0, 2, None)
