"""A policy's formulas in a run: whether they are warm, what past they need, and taking that past in."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from tapewise.replay.source import Funding
from tapewise.strategies.engine.calls import dispatch_all_to_trader
from tapewise.strategies.engine.program import Source
from tapewise.strategies.engine.state import Trader
from tapewise.strategies.formulas.graph import TRADED, Feed
from tapewise.strategies.formulas.memory import formula_memory, recall_formulas
from tapewise.strategies.formulas.sources import add_settlements, watch, watched_ids
from tapewise.strategies.formulas.wording import named
from tapewise.strategies.settings import PolicySettings
from tapewise.venue.compiler import copy_state
from tapewise.venue.engine.market_data import MarketData
from tapewise.venue.events import Events
from tapewise.venue.units import NEVER_NS


@dataclass
class Need:
    """How far back one symbol's past must reach. None if no formula reads that stream."""

    trades_ns: int | None = None
    funding_ns: int | None = None
    bars_ns: dict[int, int] = field(default_factory=dict)  # by span


class RunningFormulas:
    """What changes the trader must be called where the strategy runs."""

    def __init__(self, settings: PolicySettings, trader: Trader) -> None:
        formulas = settings.formulas()
        assert formulas
        self._settings, self._formulas, self._trader = settings, formulas, trader
        self._watched: list[int] = []
        self.quoted = [name for name in formulas.watched if formulas.quote_users(name)]
        self.reads_funding = formulas.reads_funding

    @property
    def is_warm(self) -> bool:
        return all(market.is_warm for market in self._trader.markets)

    @property
    def now_ns(self) -> int:
        return max(market.now_ns for market in self._trader.markets)

    def watch(self, names: Mapping[int, str | None], where: str) -> None:
        self._watched = watched_ids(self._formulas, names, where)
        watch(self._trader, self._watched)

    @property
    def watched_ids(self) -> list[int]:
        return self._watched

    def add_settlements(self, rows: Funding) -> None:
        add_settlements(self._trader, rows)

    def cold_features(self, trader: Trader | None = None) -> list[str]:
        markets = (trader or self._trader).markets
        return list(
            dict.fromkeys(name for market in markets for name in self._formulas.cold_features(market))
        )

    def wait_in_words(self) -> str:
        if any(market.awaits_past for market in self._trader.markets):
            return "the policy waits for the market's history, to warm up its formulas"
        return f"the policy waits for {named(self.cold_features()) or 'its formulas'} to warm up"

    def lacks_past(self, has_book: bool, trader: Trader | None = None) -> bool:
        """Whether any feature is cold that an exchange's past could warm. It keeps no books or marks."""
        feeds = Feed.BOOK, Feed.MARKS, *([Feed.QUOTES] if has_book else [])
        symbols = self._formulas.market.symbols
        live = {
            name for feed in feeds for symbol in symbols for name in self._formulas.users_of(feed, symbol)
        }
        return bool(set(self.cold_features(trader)) - live)

    def needs(self, has_book: bool) -> dict[int, Need]:
        """By symbol id, of what an exchange keeps."""
        needs: dict[int, Need] = {}
        ids = {name: [i] for name, i in zip(self._formulas.watched, self._watched, strict=True)}
        ids[TRADED] = self._settings.symbol_ids
        for (feed, symbol, span_ns), back_ns in self._formulas.history_ns.items():
            if feed in (Feed.BOOK, Feed.MARKS) or (feed == Feed.QUOTES and has_book):
                continue
            for need in (needs.setdefault(i, Need()) for i in ids[symbol]):
                if feed == Feed.BARS:
                    need.bars_ns[span_ns] = max(back_ns, need.bars_ns.get(span_ns, 0))
                elif feed == Feed.FUNDING:
                    need.funding_ns = max(back_ns, need.funding_ns or 0)
                else:
                    need.trades_ns = max(back_ns, need.trades_ns or 0)
        return needs

    def replayed(self, funding: Funding, batches: Iterable[Events]) -> Trader:
        """A spare trader that has seen these, for `adopt`."""
        spare = self._new_trader(funding)
        for events in batches:
            _dispatch(spare, events)
        return spare

    def rebuilt(self, funding: Funding, past: Events, since: Events, has_book: bool) -> Trader:
        """As `replayed`, with no book, and no marks in the `past`. Trades must not stand in for those."""
        spare = self._new_trader(funding)
        for events, marked_until_ns in ((past, NEVER_NS), (since, 0)):
            for source in _sources(spare):
                source.awaits_book, source.marked_until_ns = has_book, marked_until_ns
            _dispatch(spare, events)
        return spare

    def adopt(self, spare: Trader) -> None:
        """Its view of the market. Where it has seen no book, the present one is kept."""
        books = _books(self._trader)
        for source in _sources(spare):
            if source.has_quotes and source.awaits_book:
                copy_state(books[source.symbol_id], source.data)
        self._trader.markets.raw_rows()[:] = spare.markets.raw_rows()

    def await_past(self) -> None:
        """Until `adopt`, the policy does not decide."""
        for market in self._trader.markets:
            market.is_warm, market.awaits_past = False, True

    def take_over(self, old: Trader, is_current: bool) -> None:
        """From the strategy before it: all that the same formulas remember, or else only its books."""
        blank = self._new_trader(None)
        for own, fresh in zip(self._trader.symbols, blank.symbols, strict=True):
            own.own.raw_rows()[:] = fresh.own.raw_rows()
        self._trader.markets.raw_rows()[:] = blank.markets.raw_rows()
        if not (is_current and recall_formulas(self._trader, formula_memory(old))):
            books = _books(old)
            for source in _sources(self._trader):
                if source.has_quotes and source.symbol_id in books:
                    copy_state(books[source.symbol_id], source.data)

    def _new_trader(self, funding: Funding | None) -> Trader:
        trader = self._settings.new_trader()
        trader.cadence.every, trader.cadence.interval_ns = 1, 0  # so that it knows at once when it is warm
        watch(trader, self._watched)
        if funding is not None:
            add_settlements(trader, funding)
        return trader


def _dispatch(trader: Trader, events: Events) -> None:
    dispatch_all_to_trader(trader, np.ascontiguousarray(events), 0, len(events))


def _sources(trader: Trader) -> Iterator[Source]:
    return (source for market in trader.markets for source in market.sources)


def _books(trader: Trader) -> dict[int, MarketData]:
    followed = {source.symbol_id: source.data for source in _sources(trader) if source.has_quotes}
    return {symbol.symbol_id: symbol.data for symbol in trader.symbols} | followed
