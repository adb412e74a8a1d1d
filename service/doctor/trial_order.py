"""`--test-order`: the smallest order that the venue takes, far below the market, and its cancel."""

import asyncio
import math
import secrets
import time
from collections.abc import Callable
from contextlib import suppress

import structlog

from tapewise.service.adapters.base.gateway import Gateway, Listing
from tapewise.service.adapters.base.rest import OutcomeUnknown, Refused, decimal_text, units
from tapewise.service.doctor.findings import Findings, failed, ok
from tapewise.service.doctor.streams import PATIENCE_S, listening
from tapewise.service.doctor.subject import Subject
from tapewise.service.persistence.lifecycle import Step
from tapewise.service.persistence.records import OrderRecord, OrderStatusReport
from tapewise.service.risk.limits import position_limit
from tapewise.venue.engine.position import notional
from tapewise.venue.messages import BUY, Tif

_SHARE_OF_PRICE = 0.9
_POLL_S, _RETRY_S = 0.01, 0.5
_ENDS = Step.FILL, Step.CANCEL, Step.EXPIRE, Step.REJECT
_log = structlog.get_logger()


async def check_test_order(run: Subject) -> Findings:
    gateway, market = run.gateway, run.markets[0]
    order = await _smallest_bid(gateway, market)
    terms = f"a bid for {decimal_text(order.qty)} {market.name} at {decimal_text(order.price)}"
    if limit := _limit_passed(run, market, order):
        yield failed(f"{terms} would pass {limit}, so it was not sent", "Raise that limit")
        return
    async with listening(gateway) as stream:
        began, was_heard, is_refused = time.monotonic(), False, False
        try:
            with suppress(OutcomeUnknown):  # it is never sent again, and its cancel will tell
                order.venue_id = (await gateway.place(order)).venue_id
            was_heard = await _until(lambda: order.client_id in stream.orders)
            took_ms = (time.monotonic() - began) * 1000
        except Refused as refusal:
            is_refused = True
            yield failed(f"{terms} was refused: {refusal}", "Check the key's rights and the wallet")
            return
        finally:  # on Ctrl-C too
            end = None if is_refused else await _cancel(gateway, order)
        if end is None:
            yield failed(f"{terms} may still be open", f"Cancel {order.client_id} on the exchange's site")
        elif end.filled:
            yield failed(f"{terms} has filled", "Close that position on the exchange's site")
        elif end.step != Step.CANCEL:
            yield failed(f"{terms} was taken and then dropped by the exchange", "Look at it on its site")
        elif not (was_heard and await _until(lambda: stream.orders[order.client_id].step == Step.CANCEL)):
            remedy = "Do not trade yet, since fills would come late. Report it, with a --capture"
            yield failed(f"{terms} was placed and cancelled, but the account's stream did not say so", remedy)
        else:
            yield ok(f"{terms} was placed and cancelled. The stream showed it in {took_ms:,.0f} ms")


async def _smallest_bid(gateway: Gateway, market: Listing) -> OrderRecord:
    rules, listed = market.instrument, gateway.exchange.market(market.instrument.name)
    ticker = await gateway.rest.attempt(lambda: gateway.exchange.fetch_ticker(listed["symbol"]))
    tick, lot = market.steps
    price = max(int(units(ticker["last"]) * _SHARE_OF_PRICE) // tick, 1) * tick
    fewest = units((listed["limits"]["amount"]["min"] or 0) * (listed["contractSize"] or 1))
    lots = max(math.floor((rules.min_notional or 0) / notional(price, lot)) + 1, -(-fewest // lot))
    client_id = f"doctor{secrets.token_hex(8)}"
    return OrderRecord(client_id, 0, market.name, BUY, price, lots * lot, Tif.POST_ONLY, False, 0)


def _limit_passed(run: Subject, market: Listing, order: OrderRecord) -> str | None:
    for limits in run.limits_on(market):
        if order.qty > position_limit(limits, market.instrument):
            return "max_position"
        for name in ("max_order_notional", "max_notional"):
            if notional(order.price, order.qty) > (getattr(limits, name) or math.inf):
                return name
    return None


async def _cancel(gateway: Gateway, order: OrderRecord) -> OrderStatusReport | None:
    """Return how it ended, or None if that is not known."""
    with suppress(TimeoutError):
        async with asyncio.timeout(gateway.receive_window_s(order) + PATIENCE_S):
            while True:
                with suppress(Exception):  # whatever the answer, only news of the order ends it
                    await gateway.cancel(order)
                with suppress(Exception):
                    news = await gateway.find(order.market, order.client_id, order.venue_id)
                    if news and news.step in _ENDS:
                        return news
                await asyncio.sleep(_RETRY_S)
    _log.error(
        "the test order may still be open: cancel it on the exchange's site", client_id=order.client_id
    )
    return None


async def _until(condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + PATIENCE_S
    while not condition() and time.monotonic() < deadline:  # noqa: ASYNC110
        await asyncio.sleep(_POLL_S)
    return condition()
