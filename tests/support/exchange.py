"""The local exchange on a free loopback port, and real ccxt.pro clients pointed at it."""

import asyncio
from contextlib import asynccontextmanager

import numpy as np

from tapewise.replay.exchange.server import LocalExchange
from tapewise.replay.tape import Tape, TapeSymbol
from tapewise.service.adapters.clients import new_client
from tapewise.service.adapters.registry import adapter_for, tested_venues
from tapewise.venue.stack import VenueStack

from support.markets import trades

KEY, SECRET, PASSWORD = "test-key", "test-secret", "test-password"
VENUES = tuple(tested_venues(is_spot=False))
COIN_VENUES = "binanceusdm", "bybit"  # their sizes are in coins, and they take RSA keys
SPOT, ALL_VENUES = "binance", tuple(tested_venues())
PRESETS = {venue: adapter_for(venue).capabilities.preset for venue in ALL_VENUES}
BTC = "BTC/USDT:USDT"


def btc_on(venue):
    return "BTC/USDT" if venue == SPOT else BTC


def stack_for(venue):
    """One that the local exchange serves in that venue's protocol. None is its default."""
    return VenueStack.binance_spot() if venue == SPOT else None


def market_on(venue):
    """The venue's own name for it."""
    return "BTC-USDT-SWAP" if venue == "okx" else "BTCUSDT"


def btc_tape(prices=(50_000,) * 100, **options):
    """Trades a second apart, with Binance's tick and lot."""
    events = np.array(Tape.open(trades(prices, **options)).events)
    return Tape.from_events(events, [TapeSymbol(1, "BTCUSDT", 0.1, 0.001)])


@asynccontextmanager
async def client_of(exchange, venue="binanceusdm", **config):
    settings = {
        "apiKey": KEY,
        "secret": SECRET,
        "password": PASSWORD,
        "enableRateLimit": False,
        "timeout_on_exit": 0,
    }
    client = new_client(venue, url=exchange.url, config=settings | config)
    try:
        yield client
    finally:
        await client.close()


@asynccontextmanager
async def local_exchange(tape=None, venue="binanceusdm", stack=None, **options):
    """A paused exchange with that venue's fees and limits, and a client whose markets are loaded."""
    stack = stack or VenueStack.from_venue(PRESETS[venue])
    tape = btc_tape() if tape is None else tape
    async with (
        LocalExchange(tape, stack, api_key=KEY, api_secret=SECRET, **options) as exchange,
        client_of(exchange, venue) as client,
    ):
        await client.load_markets()
        yield exchange, client


async def until(condition, patience_s=30):
    async with asyncio.timeout(patience_s):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.005)


@asynccontextmanager
async def watching(exchange, watch):
    """A list that fills with what a ccxt watch method returns for BTC."""
    seen, before = [], exchange.subscriptions

    async def collect():
        while True:
            seen.extend(dict(each) for each in await watch(BTC))

    task = asyncio.create_task(collect())
    try:
        await until(lambda: exchange.subscriptions > before)
        await exchange.delivered()
        yield seen
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
