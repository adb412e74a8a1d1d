"""A stack's life: reset, copy, and what it does with bad input."""

import math
import pickle

import pytest

from tapewise.venue.errors import InputError
from tapewise.venue.instruments import SymbolRegistry
from tapewise.venue.stack import VenueStack
from tapewise.venue.units import duration_ns

from support.venue import HOUR, MIDNIGHT, Desk

JITTER = {"latency_ms": {"min": 1, "max": 9}, "rate_limits": [{"requests": 6, "per_seconds": 86_400}]}


def trade(stack, start_ns=MIDNIGHT):
    """Five orders, an hour apart."""
    executor = stack.executor()
    for step in range(5):
        executor.on_book_snapshot(1, [(99 + step, 1)], [(101 + step, 9)], start_ns + step * 4 * HOUR)
        executor.submit_order(start_ns + step, "buy", None, 1)
    return executor.reports(), executor.fills_list(), stack.account().equity()


def test_a_reset_replays_the_same_episode():
    stack = Desk(**JITTER).stack
    first = trade(stack)
    stack.reset()
    assert (stack.account().equity(), stack.account().position()) == (10_000, 0)
    assert trade(stack) == first
    assert len(first[1]) == 4


def test_a_reset_keeps_the_instrument_rules():
    desk = Desk()
    desk.stack.reset()
    order = desk.buy(1, 50.05)
    desk.wait()
    assert desk.story(order) == ["rejected: tick_size"]


@pytest.mark.parametrize("clone", [VenueStack.copy, lambda stack: pickle.loads(pickle.dumps(stack))])
def test_a_copy_goes_on_alike_and_alone(clone):
    stack = Desk(**JITTER).stack
    equity = trade(stack)[2]
    twin = clone(stack)
    twins_future = trade(twin, MIDNIGHT + 24 * HOUR)
    assert stack.account().equity() == equity != twins_future[2]
    assert trade(stack, MIDNIGHT + 24 * HOUR) == twins_future


def test_listing_a_symbol_or_a_first_book_keeps_what_has_happened():
    desk = Desk()
    desk.open_position(2, 100.0)
    resting = desk.buy(1, 90.0)
    desk.wait()
    on_its_way = desk.sell(1)
    desk.book([(5.0, 1)], [(6.0, 1)], symbol=3, after=1)
    desk.taker_sells(89.0)
    assert desk.fills(resting) + desk.fills(on_its_way) == [(1, 90.0, "maker"), (1, 89.0, "taker")]
    assert desk.account.position() == 2


BAD_CALLS = [
    ("submit_order", (1, "hold", None, 1), "side"),
    ("submit_order", (1, "buy", None, 0), "quantity"),
    ("submit_order", (1, "buy", None, math.nan), "quantity"),
    ("submit_order", (1, "buy", None, 1e11), "quantity"),
    ("submit_order", (1, "buy", None, 1, "limit"), "limit price"),
    ("submit_order", (1, "buy", -5, 1, "limit"), "limit price"),
    ("submit_order", (1, "buy", 5, 1, "trailing"), "type"),
    ("submit_order", (1, "buy", 5, 1, None), "type"),
    ("submit_order", (1, "buy", 5, 1, "limit", 1, "fok"), "tif"),
    ("submit_order", (1, "buy", 5, 1, "limit", -1), "symbol id"),
    ("submit_order", (1, "buy", 5, 1, "limit", "BTC"), "symbol id"),
    ("submit_order", (2**63, "buy", None, 1), "order id"),
    ("submit_order", ("a", "buy", None, 1), "order id"),
    ("cancel_order", (None,), "order id"),
    ("on_trade_qty", (1, 0, 1, True), "price"),
    ("on_trade_qty", (1, math.inf, 1, True), "price"),
    ("on_trade_qty", (1, None, 1, True), "price"),
    ("on_trade_qty", (1, 100, -1, True), "quantity"),
    ("on_trade_qty", (1, 100, 1, True, -1), "time"),
    ("on_trade_qty", (1, 100, 1, True, math.inf), "time"),
    ("on_book_snapshot", (1, [(99, 1)], [(math.nan, 1)]), "price"),
    ("on_book_snapshot", (1, [(99, -1)], []), "quantity"),
    ("on_book_snapshot", (1, [99, 1], []), "pairs"),
    ("on_book_snapshot", (1, [(99, 1)], [], 2**64), "time"),
    ("advance", (2**64,), "time"),
    ("advance", (math.nan,), "time"),
]


@pytest.mark.parametrize(("method", "arguments", "cause"), BAD_CALLS)
def test_bad_input_names_its_cause_and_changes_nothing(method, arguments, cause):
    desk = Desk()
    desk.taker_buys(100.0)
    order = desk.buy(1)
    with pytest.raises(InputError, match=cause):
        getattr(desk.executor, method)(*arguments)
    desk.taker_buys(101.0)
    assert desk.fills(order) == [(1, 101.0, "taker")]
    assert len(desk.reports()) == 2


@pytest.mark.parametrize("equity", [0, -1, math.nan, math.inf, "1000"])
def test_a_bad_deposit_is_refused(equity):
    with pytest.raises(InputError, match="equity"):
        VenueStack.binance_um_futures(1, equity)


@pytest.mark.parametrize("rule", [{"tick_size": 0}, {"lot_size": 1e-9}, {"min_notional": -1}])
def test_a_bad_instrument_rule_is_refused(rule):
    with pytest.raises(InputError, match=next(iter(rule))):
        Desk().stack.set_instrument(1, **rule)


def test_the_registry_counts_from_one_and_refuses_a_clash():
    registry = SymbolRegistry()
    assert [registry.add_symbol("x", name) for name in ("BTC", "ETH", "BTC")] == [1, 2, 1]
    assert (registry.symbol_count(), registry[2].name) == (2, "ETH")
    with pytest.raises(InputError, match="already has"):
        registry.add_symbol("x", "BTC", tick_size=0.5)
    with pytest.raises(InputError, match="call add_symbol"):
        registry[3]


def test_durations():
    assert [duration_ns(text, "x") for text in ("250ms", "1.5 s", 2, "5m")] == [25e7, 15e8, 2e9, 3e11]
    for bad in ("soon", "0s", -1, math.nan):
        with pytest.raises(InputError, match="positive duration"):
            duration_ns(bad, "x")
