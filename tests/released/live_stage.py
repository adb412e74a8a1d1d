"""The local exchange of the live run, and two ways to take it through the plan."""

import asyncio
from contextlib import ExitStack, asynccontextmanager
from itertools import count

import tapewise as tw
from released.commands import live_run
from released.live_plan import STEPS

from support.daemon import started
from support.exchange import BTC, KEY, SECRET, btc_tape, client_of, until


@asynccontextmanager
async def new_exchange():
    """It stands still until a trade is printed, so the same steps always leave the same account."""
    keys = {"api_key": KEY, "api_secret": SECRET, "rate_limits": False}
    async with tw.LocalExchange(btc_tape([49_999]), **keys) as exchange:
        _count_ids_as_released(exchange)
        exchange.step()
        yield exchange


def _count_ids_as_released(exchange):
    """The journal knows its orders and fills by these."""
    ledger = exchange._core.ledger
    ledger._order_ids, ledger._fill_ids = count(1_000_001), count(1)


@asynccontextmanager
async def live_daemon(exchange, folder):
    """Leaving kills it. The exchange answers from this event loop, so whatever waits goes to a thread."""
    with ExitStack() as running:
        yield await asyncio.to_thread(running.enter_context, started(folder, "run", *live_run(exchange.url)))


async def status_when(daemon, condition):
    return await asyncio.to_thread(daemon.status_when, condition)


async def trade_with_daemon(exchange, steps):
    """Print each trade, and wait for the order that the daemon answers with."""
    for step in steps:
        placed = len(exchange.orders)
        _print_trade(exchange, step)
        await until(lambda placed=placed: len(exchange.orders) > placed)


async def trade_as_recorded(exchange, client_ids):
    """With no daemon: a client of our own sends the orders, under the ids that the daemon gave them."""
    async with client_of(exchange) as client:
        for step, client_id in zip(STEPS, client_ids, strict=True):
            _print_trade(exchange, step)
            terms = "limit" if step.limit else "market", step.side, step.quantity, step.limit
            await client.create_order(BTC, *terms, {"clientOrderId": client_id})


def account_of(exchange):
    return {
        "orders": [[order.order_id, order.client_id, order.state] for order in exchange.orders],
        "fills": [[f.fill_id, f.kind, f.ts_ns, f.price, f.qty, f.fee, f.fee_asset] for f in exchange.fills],
        "positions": exchange.positions(),
        "balances": exchange.balances(),
    }


def _print_trade(exchange, step):
    if step.fault:
        exchange.inject(step.fault)
    exchange.trade(step.trade_price, 10)
