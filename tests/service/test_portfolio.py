"""The portfolio, by strategy and in total."""

import pytest

import tapewise as tw
from tapewise.venue.units import SCALE

from support.markets import SECOND, T0, stack


@pytest.fixture
def pair():
    """Two strategies on one symbol, at a price of 100."""
    registry = tw.SymbolRegistry()
    registry.add_symbol("test", "BTC")
    broker = tw.PaperBroker(registry, stack(100.0, leverage=10, taker_fee_bps=0, impact_bps=0))
    runner, first, second = tw.Runner(registry, broker), tw.Hold(1), tw.Hold(1)
    runner.add_strategy(first)
    with pytest.warns(RuntimeWarning, match="two strategies"):
        runner.add_strategy(second)
    runner.start()
    times = iter(range(T0, T0 + 100 * SECOND, SECOND))

    def trade(price=100):
        runner.on_trade(1, price, 1_000, True, next(times))

    trade()
    return runner._engine, first, second, trade


def shares(engine):
    return [own[1].qty / SCALE for own in engine.portfolio.shares.values()]


def test_each_strategy_has_its_share_and_its_orders_and_the_account_nets_them(pair):
    engine, first, second, trade = pair
    first.emit_market_buy(1, 3)
    second.emit_market_sell(1, 1)
    resting = second.emit_limit_sell(1, 200, 1)
    trade()
    assert (shares(engine), engine.portfolio.positions[1].qty / SCALE) == ([3, -1], 2)
    assert [[o.order_id for o in engine.portfolio.orders_of(host)] for host in engine.hosts] == [
        [],
        [resting],
    ]
    trade(110)
    assert engine.portfolio.equity() == pytest.approx(engine.broker.worth()[0])


def test_a_liquidation_ends_every_share(pair):
    engine, first, second, trade = pair
    first.emit_market_buy(1, 5)
    second.emit_market_buy(1, 4)
    for price in (100, 80):
        trade(price)
    assert (shares(engine), engine.portfolio.has_stake) == ([0, 0], False)


def test_the_venue_refuses_an_order_just_where_the_margin_would_pass_the_equity(pair):
    engine, first, _, trade = pair

    def margin():
        return engine.portfolio.initial_margin(engine.broker.simulator.venue.markets, engine.broker.marks())

    first.emit_market_buy(1, 4)
    trade()
    first.emit_limit_buy(1, 50, 5.9)
    first.emit_limit_sell(1, 200, 4, reduce_only=True)
    trade()
    assert margin() == pytest.approx(9.9 * 100 / 10)
    first.emit_limit_buy(1, 50, 0.2)
    assert margin() > engine.portfolio.equity()
    trade()
    assert dict(engine.stats.rejects) == {"insufficient_margin": 1}
