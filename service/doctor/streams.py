"""Checks of the market's stream and the account's."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress

from tapewise.service.adapters.base.gateway import Gateway
from tapewise.service.adapters.base.rest import Refused
from tapewise.service.data.ages import EventAges
from tapewise.service.doctor.findings import Findings, failed, ok, some_of, warning
from tapewise.service.doctor.subject import Subject
from tapewise.service.execution.live.timing import Timing
from tapewise.service.persistence.records import Execution, OrderStatusReport
from tapewise.service.system.clock import steady_ns
from tapewise.service.system.tasks import until_one_ends
from tapewise.venue.events import Kind
from tapewise.venue.units import SCALE, SECOND_NS

PATIENCE_S = 10.0
_NOTICEABLY_LATE_S = 2.0
_PRICED = Kind.TRADE.value, Kind.MARK.value
WEBSOCKET_REMEDY = "Check that this machine's network, and any proxy, lets websockets through"


async def check_market_stream(run: Subject) -> Findings:
    most_s, oldest_s, refilled = run.config.max_data_age_s, 0.0, 0
    ages = EventAges(run.feed, most_s)
    async with run.feed as feed:
        with suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE_S):
                while len(run.prices) < len(run.markets):
                    batch = await feed.next_batch()
                    if feed.counts["refilled"] > refilled:  # a query brought these
                        refilled = feed.counts["refilled"]
                        continue
                    oldest_s = max(oldest_s, (steady_ns() - await ages.made_ns(batch)) / SECOND_NS)
                    for symbol_id, kind, price in batch[["symbol_id", "kind", "price"]].tolist():
                        if kind in _PRICED and symbol_id in run.setup.symbols:  # not one that is only watched
                            run.prices[symbol_id] = price / SCALE
    if silent := [m.name for m in run.markets if m.instrument.symbol_id not in run.prices]:
        detail = f"it connects, but no price of {some_of(silent)} came in {PATIENCE_S:g} s"
        yield warning(detail, "See that it trades") if run.prices else failed(detail, WEBSOCKET_REMEDY)
    age = f"prices come, {oldest_s:.2f} s old at most"
    if oldest_s > most_s:
        yield failed(f"{age}, and a run stops at {most_s:g} s", "Check the network and this machine's load")
    elif oldest_s > _NOTICEABLY_LATE_S:
        yield warning(age, "Check the network and this machine's load")
    yield ok(age)


async def check_account_stream(run: Subject) -> Findings:
    async with listening(run.gateway):
        yield ok("it connects. Only --test-order can show that it delivers")


class AccountNews:
    """What the account's stream has said of each order, by client id."""

    def __init__(self) -> None:
        self.is_connected = asyncio.Event()
        self.orders: dict[str, OrderStatusReport] = {}

    def on_connected(self) -> None:
        self.is_connected.set()

    def on_news(self, news: OrderStatusReport | Execution) -> None:
        if isinstance(news, OrderStatusReport):
            self.orders[news.client_id] = news

    def on_income(self, wallets: Mapping[str, float]) -> None: ...
    def on_warning(self, event: str, text: str) -> None: ...
    def on_unread_news(self) -> None: ...


@asynccontextmanager
async def listening(gateway: Gateway) -> AsyncIterator[AccountNews]:
    """A stream that ends later just falls silent, so that it cannot break off the cancel of an order."""
    news = AccountNews()
    stream = asyncio.create_task(gateway.listen(news, Timing.upkeep_s))
    try:
        await until_one_ends(news.is_connected.wait(), asyncio.wait([stream]))
        if not news.is_connected.is_set():
            await stream
            raise Refused("the exchange closed the stream at once")
        yield news
    finally:
        stream.cancel()
        await asyncio.gather(stream, return_exceptions=True)
