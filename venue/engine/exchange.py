"""The simulated venue's three inputs: a request, the passing of time, and a market event."""

from tapewise.venue.compiler import kernel, move_rows
from tapewise.venue.engine.fees import start_day
from tapewise.venue.engine.funding import settle_funding
from tapewise.venue.engine.intake import handle_request
from tapewise.venue.engine.latency import draw_due_time, drop_first, in_transit
from tapewise.venue.engine.liquidation import check_isolated, check_liquidation
from tapewise.venue.engine.margin import FEW_MARKETS, is_within_cushion
from tapewise.venue.engine.market_data import book_mid, see_book_row, see_trade
from tapewise.venue.engine.matching import fill_crossed_exits, match_print
from tapewise.venue.engine.queue import follow_level
from tapewise.venue.engine.reports import refuse
from tapewise.venue.engine.share_orders import fill_waiting_orders
from tapewise.venue.engine.state import NOT_FOUND, InboundRequest, Market, Venue, market_index
from tapewise.venue.engine.stops import trigger_stops
from tapewise.venue.events import Kind
from tapewise.venue.messages import Event, Reason, Request, is_price, is_stop
from tapewise.venue.units import DAY_NS, SECOND_NS

MARK_PATIENCE_NS = 60 * SECOND_NS


@kernel
def send(venue: Venue, request: Request) -> bool:
    """False, with a rejection, if too many requests are in transit."""
    line = venue.inbound
    if in_transit(line) == len(venue.requests):
        refuse(venue, request, Reason.TOO_MANY_ORDERS)
        return False
    if line.end == len(venue.requests):
        move_rows(venue.requests, line.first, 0, in_transit(line))
        line.first, line.end = 0, in_transit(line)
    # Even with no latency, an order cannot meet the other prints of the instant that prompted it.
    due_ns = max(draw_due_time(line, venue.now_ns), venue.now_ns + 1)
    venue.requests[line.end] = InboundRequest(due_ns, request)
    line.end += 1
    return True


@kernel
def advance(venue: Venue, ts_ns: int) -> None:
    """Each request is handled at its own arrival time, so how often this is called changes nothing."""
    line = venue.inbound
    while in_transit(line) and venue.requests[line.first].due_ns <= ts_ns:
        due_ns, request = venue.requests[line.first]
        drop_first(line)
        _move_clock(venue, due_ns)
        handle_request(venue, request)
    _move_clock(venue, ts_ns)


@kernel
def on_event(venue: Venue, event: Event) -> None:
    advance(venue, event.ts_ns)
    index = market_index(venue, event.symbol_id)
    if index == NOT_FOUND:
        return
    market = venue.markets[index]
    mark, is_past_open = market.mark, market.is_in_candle
    if event.kind == Kind.TRADE:
        see_trade(market.data, event)
        market.is_in_candle = event.more > 0
        if venue.order_count:
            if venue.has_had_stops:
                trigger_stops(venue, market, event)
            if venue.model.holds_shares:
                fill_waiting_orders(venue, event.symbol_id)
            match_print(venue, market, event, is_past_open)
        follow_mark(market, event, venue.now_ns)
    elif event.kind == Kind.MARK:
        follow_mark(market, event, venue.now_ns)
        if venue.has_had_stops:
            trigger_stops(venue, market, event)
    else:
        see_book_row(market.data, event)
        if event.more:
            return
        _follow_book(venue, market)
    if market.is_isolated:
        check_isolated(venue, market)
    elif len(venue.markets) <= FEW_MARKETS or not is_within_cushion(venue, market, mark):
        check_liquidation(venue)
    if is_past_open and venue.order_count:
        fill_crossed_exits(venue, market)


@kernel
def follow_mark(market: Market, event: Event, now_ns: int) -> None:
    """For a mark or a trade. Trades stand in for a stream of marks that is missing or has stopped."""
    if event.kind == Kind.TRADE:
        if now_ns >= market.mark_stream_until_ns:
            market.mark = event.price
    elif is_price(event):
        market.mark, market.mark_stream_until_ns = event.price, now_ns + MARK_PATIENCE_NS


@kernel
def _move_clock(venue: Venue, ts_ns: int) -> None:
    if ts_ns <= venue.now_ns:
        return
    if ts_ns >= venue.next_funding_ns and not venue.model.is_spot:
        settle_funding(venue, ts_ns)
    if ts_ns >= (venue.fees.today + 1) * DAY_NS:
        start_day(venue.fees, ts_ns)
    venue.now_ns = ts_ns


@kernel
def _follow_book(venue: Venue, market: Market) -> None:
    if market.data.prints.last_price == 0 and market.mark_stream_until_ns == 0:
        market.mark = book_mid(market.data) or market.mark
    for index in range(venue.order_count):
        order = venue.orders[index]
        if order.symbol_id == market.symbol_id and not order.is_taking and not is_stop(order.type):
            follow_level(order.queue, market.data, order.side, order.price, venue.model.queue_power)
