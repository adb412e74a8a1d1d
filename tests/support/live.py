"""One way to drive a strategy by hand, whichever broker is behind it. Live, that is the local exchange."""

import asyncio
import sqlite3
from contextlib import AsyncExitStack, asynccontextmanager, closing
from dataclasses import replace

import tapewise as tw
from tapewise.replay.exchange.server import LocalExchange
from tapewise.service.execution.live.timing import Timing
from tapewise.service.persistence.journal import FILE_NAME

from support.exchange import KEY, PRESETS, SECRET, btc_on, btc_tape, client_of, until
from support.markets import SECOND, T0

PRICE = 50_000.0
# Quick to look again, but slow to conclude anything, so that a slow machine changes no outcome.
PATIENT = Timing(reconcile_s=600, retry_s=0.05, lag_s=600, vanish_s=600, max_backoff_s=0.2, stop_s=5)


class Hand(tw.Strategy):
    def __init__(self, symbols=(1,)):
        super().__init__(symbols)
        self.events = []

    def on_order_update(self, ctx, event):
        self.events.append(event)

    @property
    def ctx(self):
        return self._strategy_host.contexts[1]

    def story(self, order_id):
        return [
            f"{event.status}: {event.reject_reason}" if event.reject_reason else event.status
            for event in self.events
            if event.order_id == order_id
        ]


def btc_registry(venue=None):
    registry = tw.SymbolRegistry()
    registry.add_symbol("test", btc_on(venue), 0.1, 0.001, 50)
    return registry


def venue_stack(venue="binanceusdm", **overrides):
    rules = {"rate_limits": [], "min_notional": {"default": 50}, "taker_fee_bps": 5, "maker_fee_bps": 2}
    return tw.VenueStack.from_venue(PRESETS[venue], **rules | overrides)


class Rig:
    def __init__(self, broker, strategy=None):
        self.broker, self.inner, self.hand = broker, broker._broker, strategy or Hand()
        self.runner = tw.Runner(broker.registry, broker.on_signal)
        self.runner.add_strategy(self.hand)
        self.runner.start()


class PaperRig(Rig):
    now_ns = T0

    async def trade(self, price=PRICE, qty=10.0, is_buy=True):
        self.now_ns += SECOND
        self.runner.on_trade(1, price, qty, is_buy, self.now_ns)

    def position(self):
        return self.broker.stack.account().position(1)


class LiveRig(Rig):
    def __init__(self, broker, exchange, strategy):
        super().__init__(broker, strategy)
        self.exchange, self.connection = exchange, self.inner.connection

    async def trade(self, price=PRICE, qty=10.0, is_buy=True):
        await self.settle()
        self.exchange.trade(price, qty, is_buy)
        await self.settle()
        self.runner.on_trade(1, price, qty, is_buy, self.exchange.now_ns)

    async def settle(self):
        for _ in range(2):
            await until(lambda: not (self.connection.orders.placing or self.connection.orders.canceling))
            await self.exchange.delivered()
            if not self.inner.gateway.capabilities.is_tested:  # it has no stream
                await self.reconcile()
        await asyncio.sleep(0)

    async def hear(self, order_id, *story):
        """Wait for these reports, with no market event to help them along."""
        await until(lambda: len(self.hand.story(order_id)) >= len(story))
        assert self.hand.story(order_id) == list(story)

    async def reconcile(self):
        while not await self.connection.sync.reconcile():  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        await asyncio.sleep(0)

    async def hold(self, qty):
        """Buy that much at the market."""
        await self.trade()
        order_id = self.hand.emit_market_buy(1, qty)
        await self.trade()
        await self.hear(order_id, "accepted", "filled")

    def position(self):
        return self.exchange.positions()["BTCUSDT"]

    async def assert_in_sync(self):
        await until(lambda: self.broker.risk_reason is None)
        assert self.hand.ctx.position == self.position()
        ledger = self.connection.ledger
        in_coins = (
            sum(h.qty / 1e8 * h.entry_price for h in ledger.holdings.values())
            * self.inner.gateway.capabilities.is_spot
        )
        assert abs(ledger.wallet - in_coins - self.exchange.balances()["USDT"]) < 1e-6


class Stage:
    """A local exchange that stands still until a test prints a trade, and a state folder."""

    def __init__(self, exchange, venue, folder):
        self.exchange, self.venue, self.folder = exchange, venue, folder

    @asynccontextmanager
    async def rig(self, strategy=None, *, client=None, timing=None, **options):
        async with AsyncExitStack() as resources:
            client = await resources.enter_async_context(client_of(self.exchange, self.venue, **client or {}))
            broker = tw.CcxtBroker(client, btc_registry(self.venue), **{"state": self.folder} | options)
            broker._broker.timing = replace(PATIENT, **timing or {})
            rig = LiveRig(await resources.enter_async_context(broker), self.exchange, strategy)
            rig.client = client
            yield rig


@asynccontextmanager
async def stage_of(venue, folder, server=None, **overrides):
    """`server` holds options of the exchange, and `overrides` those of its profile."""
    options = {"api_key": KEY, "api_secret": SECRET, "rate_limits": False} | (server or {})
    async with LocalExchange(btc_tape([PRICE]), venue_stack(venue, **overrides), **options) as exchange:
        exchange.step()
        yield Stage(exchange, venue, folder)


def journal_rows(folder, query):
    with closing(sqlite3.connect(folder / FILE_NAME)) as db:
        return db.execute(query).fetchall()
