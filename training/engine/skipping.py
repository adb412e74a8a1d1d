"""The market as it stands just before each decision. It is worked out once, for all of a tape's envs.

An env with no order but its stops has nothing to do until then, unless funding, a stop or a liquidation may
come first. So it takes that state over, and skips the events between.
"""

from tapewise.strategies.engine.state import Statistics, symbol_index
from tapewise.strategies.engine.trader import update_symbol
from tapewise.training.engine.book_view import is_in_transit
from tapewise.training.engine.episode import Episode
from tapewise.venue.compiler import Record, Table, assign, called_kernel, compiled, kernel
from tapewise.venue.engine.exchange import follow_mark
from tapewise.venue.engine.margin import bracket_for, isolated_surplus, margin_surplus, total_notional
from tapewise.venue.engine.market_data import MarketData
from tapewise.venue.engine.position import notional
from tapewise.venue.engine.prints import Prints
from tapewise.venue.engine.state import NOT_FOUND, Venue, market_index
from tapewise.venue.engine.stops import is_reached
from tapewise.venue.events import Events, Kind
from tapewise.venue.messages import BUY, OrderType, event_at

_CUSHION = 1e-6  # of the positions' worth: far more than rounding could take from a surplus
_NO_TRADE = 2**63 - 1


class SymbolAtPoint(Record):
    prints: Prints
    has_book: bool
    book_ts_ns: int
    update: int  # of its book
    lowest: int  # of its mark, since the point before
    highest: int
    lowest_trade: int
    highest_trade: int
    mark: int
    mark_stream_until_ns: int
    is_in_candle: bool
    statistics: Statistics


class DecisionPoint(Record):
    event: int  # the first row of what prompts the decision
    ts_ns: int
    symbols: Table[SymbolAtPoint]


@compiled
def note_points(
    episode: Episode, venue: Venue, events: Events, points: Table[DecisionPoint], first: int, end: int
) -> None:
    """For points whose events are set. The episode and the venue are spare ones, at the episode's cursor."""
    trader = episode.trader
    for place in range(first, end):
        point = points[place]
        for index in range(len(trader.symbols)):
            market = venue.markets[market_index(venue, trader.symbols[index].symbol_id)]
            point.symbols[index].lowest = point.symbols[index].highest = market.mark
            point.symbols[index].lowest_trade = _NO_TRADE
        while episode.cursor < point.event:
            event = event_at(events, episode.cursor)
            episode.cursor += 1
            index = symbol_index(trader, event.symbol_id)
            if index == NOT_FOUND:
                continue
            own, market = point.symbols[index], venue.markets[market_index(venue, event.symbol_id)]
            update_symbol(trader.symbols[index], event)
            if event.kind == Kind.TRADE or event.kind == Kind.MARK:
                follow_mark(market, event, event.ts_ns)
                own.lowest, own.highest = min(own.lowest, market.mark), max(own.highest, market.mark)
            if event.kind == Kind.TRADE:
                market.is_in_candle = event.more > 0
                own.lowest_trade = min(own.lowest_trade, event.price)
                own.highest_trade = max(own.highest_trade, event.price)
        point.ts_ns = event_at(events, point.event).ts_ns
        for index in range(len(trader.symbols)):
            symbol, own = trader.symbols[index], point.symbols[index]
            market = venue.markets[market_index(venue, symbol.symbol_id)]
            own.mark, own.mark_stream_until_ns = market.mark, market.mark_stream_until_ns
            own.is_in_candle = market.is_in_candle
            own.has_book, own.book_ts_ns = symbol.data.has_book, symbol.data.book_ts_ns
            assign(own.prints, symbol.data.prints)
            _copy_statistics(own.statistics, symbol.statistics)


@kernel
def find_point(episode: Episode, points: Table[DecisionPoint]) -> None:
    """The first from its cursor on, or else none."""
    low, high = episode.point, len(points)
    while low < high:
        middle = min((low + high) >> 1, 4 * low - 3 * episode.point)  # mostly it is the next
        if points[middle].event < episode.cursor:
            low = middle + 1
        else:
            high = middle
    episode.point = low


@kernel
def is_idle(venue: Venue, episode: Episode) -> bool:
    """`skip_to_point` looks at what the orders are."""
    return venue.order_count <= len(episode.stops) and not is_in_transit(venue)


@called_kernel
def skip_to_point(venue: Venue, episode: Episode, points: Table[DecisionPoint]) -> None:
    """For an idle venue, if that would change nothing."""
    trader, point, before = episode.trader, points[episode.point], points[episode.point - 1]
    before = before if before.event >= episode.start else point  # it may have missed a mark since
    if (
        point.ts_ns >= venue.next_funding_ns
        or not _is_like(venue, episode, before)
        or _may_fail(venue, episode, point)
        or _may_stop(venue, episode, point)
    ):
        return
    episode.cursor, episode.is_mid_update, venue.cushion.amount = point.event, False, 0.0
    for index in range(len(trader.symbols)):
        symbol, own = trader.symbols[index], point.symbols[index]
        market = venue.markets[market_index(venue, symbol.symbol_id)]
        market.mark, market.mark_stream_until_ns = own.mark, own.mark_stream_until_ns
        market.is_in_candle, episode.views[index].update = own.is_in_candle, own.update
        _take_over(market.data, own)
        _take_over(symbol.data, own)
        _copy_statistics(symbol.statistics, own.statistics)


@kernel
def _is_like(venue: Venue, episode: Episode, before: DecisionPoint) -> bool:
    """It differs if it has taken from a book, or began too late to see the last mark."""
    for index in range(len(episode.trader.symbols)):
        symbol, view = episode.trader.symbols[index], episode.views[index]
        market = venue.markets[market_index(venue, symbol.symbol_id)]
        if view.has_taken or symbol.order_count or symbol.data.prints.last_price == 0:
            return False
        if market.mark_stream_until_ns < before.symbols[index].mark_stream_until_ns:
            return False
    return True


@kernel
def _may_fail(venue: Venue, episode: Episode, point: DecisionPoint) -> bool:
    """Whether the account could be liquidated, if each mark were at its worst."""
    loss = 0.0
    for index in range(len(episode.trader.symbols)):
        market = venue.markets[market_index(venue, episode.trader.symbols[index].symbol_id)]
        own, qty = point.symbols[index], abs(market.position.qty)
        least, most = notional(own.lowest, qty), notional(own.highest, qty)
        bracket = bracket_for(market, least)
        if most > bracket.max_notional:
            return True
        own_loss = (most - least) * (1 + bracket.maintenance_rate)
        if not market.is_isolated:
            loss += own_loss
        elif qty and isolated_surplus(market) <= own_loss + _CUSHION * most:
            return True
    return margin_surplus(venue) <= loss + _CUSHION * total_notional(venue)


@kernel
def _may_stop(venue: Venue, episode: Episode, point: DecisionPoint) -> bool:
    """Whether a stop could trigger, or has yet to be placed."""
    for index in range(venue.order_count):
        order = venue.orders[index]
        own = point.symbols[symbol_index(episode.trader, order.symbol_id)]
        worst = own.highest_trade if order.side == BUY else own.lowest_trade
        if order.type != OrderType.STOP or is_reached(order.side, order.price, worst):
            return True
    is_due = False
    for index in range(len(episode.stops)):
        is_due |= episode.stops[index].is_due
    return is_due


@kernel
def _take_over(data: MarketData, own: SymbolAtPoint) -> None:
    assign(data.prints, own.prints)
    data.has_book, data.book_ts_ns = own.has_book, own.book_ts_ns


@kernel
def _copy_statistics(target: Statistics, source: Statistics) -> None:
    target.ts_ns, target.mid = source.ts_ns, source.mid
    for index in range(min(len(target.horizons), len(source.horizons))):
        assign(target.horizons[index], source.horizons[index])
