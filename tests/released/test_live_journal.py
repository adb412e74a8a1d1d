"""A live run that was killed under the release starts again, on an exchange put back as it stood."""

import asyncio

import pytest

from released.exports import released_tables, tables_now
from released.live_plan import AFTER_THE_RESTART
from released.live_stage import (
    account_of,
    live_daemon,
    new_exchange,
    status_when,
    trade_as_recorded,
    trade_with_daemon,
)
from released.record import known_part, read

from support.exchange import BTC

ACCOUNT = read("expected")["live"]["account"]
CLIENT_IDS = [client_id for _, client_id, _ in ACCOUNT["orders"]]


@pytest.fixture
async def exchange():
    async with new_exchange() as exchange:
        await trade_as_recorded(exchange, CLIENT_IDS)
        assert account_of(exchange) == ACCOUNT, "the exchange is not as the journal left it"
        yield exchange


def assert_in_sync(status, exchange):
    assert (status["risk_state"], status["risk_reason"], status["foreign_orders"]) == ("running", None, 0)
    assert status["positions"] == {BTC: exchange.positions()["BTCUSDT"]}
    assert status["equity"] == pytest.approx(exchange.balances()["USDT"], abs=1e-6)


async def test_it_finds_its_position_and_orders_and_books_nothing_twice(exchange, folder):
    async with live_daemon(exchange, folder) as daemon:
        status = await asyncio.to_thread(daemon.status)
        assert_in_sync(status, exchange)
        resting = [(order["side"], order["price"], order["quantity"]) for order in status["open_orders"]]
        assert resting == [("buy", 49_000, 0.005), ("sell", 51_000, 0.003)]
        assert account_of(exchange) == ACCOUNT
        assert_in_sync(await asyncio.to_thread(daemon.stop), exchange)
    assert [order.state for order in exchange.orders[-2:]] == ["canceled"] * 2

    released = released_tables(folder, "live")
    for order in released["orders"][-2:]:
        order["state"] = "canceled"
    kept = {name: released[name] for name in ("fills", "funding", "orders", "twin")}
    assert known_part(tables_now(folder, "live"), kept) == kept


async def test_it_books_what_it_missed_and_its_strategy_goes_on(exchange, folder):
    exchange.trade(48_900, 10, is_buy=False)  # through the resting bid
    exchange.inject("funding")
    async with live_daemon(exchange, folder) as daemon:
        assert_in_sync(await asyncio.to_thread(daemon.status), exchange)
        exchange.trade(50_000, 10)  # orders wait until a new trade shows that the feed has caught up
        await status_when(daemon, lambda status: status["ready"])
        await trade_with_daemon(exchange, [AFTER_THE_RESTART])
        exchange.trade(50_000, 10)
        await status_when(daemon, lambda status: status["positions"][BTC] == exchange.positions()["BTCUSDT"])
        assert_in_sync(await asyncio.to_thread(daemon.stop), exchange)
    assert [order.client_id for order in exchange.orders[:-1]] == CLIENT_IDS
    assert exchange.orders[-1].client_id not in CLIENT_IDS

    released, now = released_tables(folder, "live"), tables_now(folder, "live")
    *earlier, missed, new = now["fills"]
    assert known_part(earlier, released["fills"]) == released["fills"]
    assert (missed["order_id"], missed["price"]) == (released["orders"][-2]["order_id"], 49_000)
    assert (new["side"], new["quantity"]) == (AFTER_THE_RESTART.side, AFTER_THE_RESTART.quantity)
    assert new["order_id"] > released["orders"][-1]["order_id"]
    paid = [fill.fee for fill in exchange.fills if fill.kind == "funding"]
    assert [row["paid"] for row in now["funding"]] == pytest.approx(paid)
