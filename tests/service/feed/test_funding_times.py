"""A venue moves a symbol's funding time, and a paper run pays what the venue does."""

from functools import partial

import pytest

from tapewise.service.adapters.base.intake import Channel, FeedIntake

from support.daemon import running_node
from support.exchange import BTC, VENUES, until
from support.live import PRICE, stage_of
from support.markets import SECOND, T0

HOUR = 3_600 * SECOND
HOUR_MS = 3_600_000


async def funding_paid(stage, change, times_ns):
    """On 0.01, from 01:00. The profile of the paper run has 8 hours, and another rate."""
    exchange, place = stage.exchange, {"name": stage.venue, "url": stage.exchange.url, "symbols": [BTC]}
    async with running_node(exchange=place, strategy="hold", limits={"max_position": 1}) as node:

        async def trade_at(ts_ns):
            exchange._core.wait_until(ts_ns)
            exchange.trade(PRICE, 1)
            await exchange.delivered()
            await until(lambda: node.broker.simulator.venue.now_ns >= exchange.now_ns)

        await trade_at(T0 + SECOND)
        node.engine.hosts[0].strategy.emit_market_buy(1, 0.01)
        await trade_at(T0 + 2 * SECOND)
        change()
        for ts_ns in times_ns:
            await trade_at(ts_ns)
        return node.board.summary()["funding"]


@pytest.mark.parametrize("venue", VENUES)
@pytest.mark.parametrize(("before", "after", "payments"), [(8, 1, 9), (1, 8, 1)])
async def test_paper_pays_at_the_new_interval(venue, tmp_path, before, after, payments):
    async with stage_of(venue, tmp_path, funding_rate=0.002, funding_interval_hours=before) as stage:
        change = partial(stage.exchange.inject, "funding_interval", hours=after)
        paid = await funding_paid(stage, change, [T0 + third * HOUR // 3 for third in range(1, 29)])
    assert paid == pytest.approx(payments * 0.01 * PRICE * 0.002)


@pytest.mark.parametrize("venue", VENUES)
async def test_paper_pays_the_settlements_that_passed_while_no_data_came(venue, tmp_path):
    history = {1: [(T0 + hour * HOUR, 0.002) for hour in range(1, 10)]}
    async with stage_of(venue, tmp_path) as stage:
        change = partial(stage.exchange._core._simulator.set_funding_history, history)
        paid = await funding_paid(stage, change, [T0 + HOUR // 3, T0 + 28 * HOUR // 3])
    assert paid == pytest.approx(9 * 0.01 * PRICE * 0.002)


def settled_after(*announcements):
    """Each is when it was said and the funding time that it names, in hours."""
    dropped = []
    intake = FeedIntake()
    intake.funding_moved.subscribe(lambda _, ts_ns: dropped.append(ts_ns / HOUR))
    channel = Channel(intake, 1, {"symbol": BTC, "id": "BTCUSDT"})
    for said, due in announcements:
        channel.expect_funding(due * HOUR_MS, 0.001, round(said * HOUR_MS))
    return [ts_ns / HOUR for ts_ns, _, _ in intake.settled], dropped


def test_a_time_that_is_moved_has_not_settled():
    assert settled_after((1.5, 8), (1.6, 2), (2, 3), (2.5, 8), (8, 16)) == ([2, 8], [8, 3])


def test_a_time_may_be_named_seconds_before_it_is_due():
    assert settled_after((1.5, 8), (1.999, 2), (2, 3)) == ([2], [8])


def test_a_message_that_lags_behind_the_next_announcement_moves_nothing():
    assert settled_after((7, 8), (7.999, 16), (7.9995, 8), (8.001, 8), (8.002, 16)) == ([8], [])
