"""NautilusTrader's data and execution clients for Binance futures and Bybit, in a live trading node.

They decode into strict structs, and the node keeps its own book, orders, position and balance.
"""

import pandas as pd
import pytest
from nautilus_trader.model.currencies import USDT
from nautilus_trader.model.data import BarType
from nautilus_trader.model.enums import AggressorSide, LiquiditySide, OrderSide, OrderStatus
from nautilus_trader.model.identifiers import ClientOrderId
from nautilus_trader.model.objects import Price, Quantity

from nautilus_node import Log, running_node, start_logging
from serving import INCOME_KINDS, SYMBOL, last_mark, until

VENUES = "BINANCE", "BYBIT"


@pytest.fixture(scope="session")
def log_guard():
    return start_logging()


@pytest.fixture(autouse=True)
async def log(log_guard, capfd):
    yield (log := Log(capfd))
    complaints = await log.take()
    assert not complaints, "\n".join(complaints)


async def subscribe(server, method, *arguments, **options):
    before = server.record()["subscriptions"]
    method(*arguments, **options)
    await until(lambda: server.record()["subscriptions"] > before)


def exact(amount):
    """Its own `float()` may be off in the last digit."""
    return float(amount.as_decimal())


def time_of(event):
    """It takes milliseconds to nanoseconds by way of a float."""
    return round(event.ts_event, -6)


def ticks(found):
    return [
        (time_of(t), exact(t.price), exact(t.size), t.aggressor_side == AggressorSide.BUYER) for t in found
    ]


def prints(trades):
    return [(t["ts_ns"], t["price"], t["quantity"], t["side"] == "buy") for t in trades]


def sides(book):
    return [
        [[exact(level.price), round(level.size(), 3)] for level in side]
        for side in (book.bids(), book.asks())
    ]


def touch(quote):
    return [[exact(quote.bid_price), exact(quote.bid_size)], [exact(quote.ask_price), exact(quote.ask_size)]]


def fills(node):
    events = [event for order in node.cache.orders() for event in order.events if hasattr(event, "last_px")]
    return sorted(
        (
            *(time_of(e), "buy" if e.is_buy else "sell", exact(e.last_px), exact(e.last_qty)),
            *(exact(e.commission), e.liquidity_side == LiquiditySide.MAKER),
        )
        for e in events
    )


def recorded(server):
    names = "ts_ns", "side", "price", "quantity", "fee", "is_maker"
    return sorted(tuple(fill[name] for name in names) for fill in server.fills("trade", "liquidation"))


def account(node):
    return node.portfolio.account(node.instrument_id.venue)


def wallet(node):
    return exact(account(node).balance_total(USDT))


def position(node):
    return float(node.portfolio.net_position(node.instrument_id))


async def buy(server, node):
    order = node.order_factory.market(node.instrument_id, OrderSide.BUY, Quantity(0.01, 3))
    node.submit_order(order)
    await until(lambda: server.record()["orders"])
    server.play_until_filled(order.client_order_id.value)
    await until(lambda: order.status == OrderStatus.FILLED)


async def limit(node, client_id, price):
    terms = node.instrument_id, OrderSide.SELL, Quantity(0.004, 3), Price(price, 1)
    order = node.order_factory.limit(*terms, post_only=True, client_order_id=ClientOrderId(client_id))
    node.submit_order(order)
    await until(lambda: order.status == OrderStatus.ACCEPTED)
    return order


@pytest.mark.parametrize("venue", VENUES)
async def test_trades_quotes_and_book(server, venue):
    async with running_node(server, venue) as node:
        name, heard = node.instrument_id, node.heard
        await subscribe(server, node.subscribe_trade_ticks, name)
        await subscribe(server, node.subscribe_quote_ticks, name)
        await subscribe(server, node.subscribe_order_book_deltas, name, depth=50)
        await until(lambda: node.cache.order_book(name).best_bid_price())
        trades, market = server.play(), server.market()
        await until(lambda: len(heard["TradeTick"]) >= len(trades))
        await until(lambda: sides(node.cache.order_book(name)) == [market["bids"], market["asks"]])
        await until(lambda: touch(heard["QuoteTick"][-1]) == [market["bids"][0], market["asks"][0]])
        assert ticks(heard["TradeTick"]) == prints(trades)


async def test_binances_aggregate_trades_and_marks(server):
    async with running_node(server, "BINANCE", "/market") as node:
        await subscribe(server, node.subscribe_trade_ticks, node.instrument_id)
        await subscribe(server, node.subscribe_mark_prices, node.instrument_id)
        trades, marks = server.play(), node.heard["MarkPriceUpdate"]
        await until(lambda: len(node.heard["TradeTick"]) >= len(trades))
        await until(lambda: marks and exact(marks[-1].value) == last_mark(trades))
        assert ticks(node.heard["TradeTick"]) == prints(trades)


async def test_bybits_ticker(server):
    async with running_node(server, "BYBIT") as node:
        await subscribe(server, node.subscribe_funding_rates, node.instrument_id)
        await subscribe(server, node.subscribe_trade_ticks, node.instrument_id)
        trades = server.play()
        await until(lambda: len(node.heard["TradeTick"]) >= len(trades))  # on one socket with the ticker
        assert {float(update.rate) for update in node.heard["FundingRateUpdate"]} == {0.0001}


@pytest.mark.parametrize("venue", VENUES)
async def test_history(server, venue):
    trades = server.market()["trades"]
    start = pd.Timestamp(trades[0]["ts_ns"], tz="UTC").floor("s")
    end = pd.Timestamp(trades[-1]["ts_ns"], tz="UTC").ceil("s")
    async with running_node(server, venue, "/market") as node:
        bars = BarType.from_str(f"{node.instrument_id}-1-MINUTE-LAST-EXTERNAL")
        node.request_bars(bars, start.floor("min"), end)
        await until(lambda: node.heard["Bar"])
        prices = [t["price"] for t in trades if t["ts_ns"] < start.ceil("min").value]
        first = node.heard["Bar"][0]
        shown = [exact(price) for price in (first.open, first.high, first.low, first.close)]
        assert shown == [prices[0], max(prices), min(prices), prices[-1]]
        if venue == "BINANCE":  # Bybit's adapter refuses a start that is over a day old
            node.request_trade_ticks(node.instrument_id, start, end, limit=1_000)  # else it pages for ever
            await until(lambda: node.heard["TradeTick"])
            assert ticks(node.heard["TradeTick"]) == prints(trades)


@pytest.mark.parametrize("venue", VENUES)
async def test_trading_and_a_second_node_that_reconciles(server, venue):
    async with running_node(server, venue) as node:
        await buy(server, node)
        ask = server.market()["asks"][0][0]
        far = await limit(node, "far", ask * 1.05)
        node.cancel_order(far)
        await until(lambda: far.status == OrderStatus.CANCELED)
        near = await limit(node, "near", ask)
        server.play_until_filled("near")
        await until(lambda: near.status == OrderStatus.FILLED)
        await limit(node, "left", ask * 1.05)
        states = {order["client_id"]: order["state"] for order in server.record()["orders"]}
        assert list(states.values()) == ["filled", "canceled", "filled", "open"]
        assert {is_maker for *_, is_maker in recorded(server)} == {True, False}
        assert (fills(node), position(node), wallet(node)) == (recorded(server), 0.006, server.wallet())
    async with running_node(server, venue) as node:
        assert {order.client_order_id.value for order in node.cache.orders()} == states.keys()
        assert (fills(node), wallet(node)) == (recorded(server), server.wallet())
        assert position(node) == server.record()["positions"][SYMBOL] == 0.006
        [left] = node.cache.orders_open()
        node.cancel_all_orders(node.instrument_id)
        await until(lambda: left.status == OrderStatus.CANCELED)
        assert server.record()["open_orders"] == 0


@pytest.mark.parametrize("venue", VENUES)
async def test_funding_income_and_a_foreign_order(server, venue):
    async with running_node(server, venue) as node:
        await buy(server, node)
        for name, options in (("funding", {}), *(("income", {"kind": kind}) for kind in INCOME_KINDS)):
            before = wallet(node)
            server.fault(name, **options)
            await until(lambda: wallet(node) == server.wallet() != before)  # noqa: B023
        server.fault("foreign_order")
        await until(lambda: node.cache.orders_open())
        assert exact(node.cache.orders_open()[0].price) == server.record()["orders"][-1]["price"]
        assert (fills(node), position(node)) == (recorded(server), 0.01)


async def test_binances_margin_call_and_liquidation(server, log):
    async with running_node(server, "BINANCE") as node:
        await buy(server, node)
        server.fault("margin_call")
        server.fault("liquidation")
        server.fault("income")  # once this has come, so has all before it
        await until(lambda: wallet(node) == server.wallet())
        call, failure = await log.take()
        assert "MARGIN CALL" in call
        # Binance documents this order type, but the adapter does not know it.
        assert "Invalid enum value 'LIQUIDATION' - at `$.data.o.o`" in failure


async def test_bybits_liquidation(server):
    async with running_node(server, "BYBIT") as node:
        await buy(server, node)
        server.fault("liquidation")
        await until(lambda: wallet(node) == server.wallet() and position(node) == 0)
        assert [fill[:4] for fill in fills(node)] == [fill[:4] for fill in recorded(server)]
