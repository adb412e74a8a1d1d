"""Holds orders back after a restart or a swap, until the strategy's view of the market is whole."""

from collections import Counter
from collections.abc import Mapping

from tapewise.service.risk.checks import LONG_AGO_NS
from tapewise.service.session import Session
from tapewise.venue.events import Events, Kind


class WarmUp:
    def __init__(self, session: Session) -> None:
        self._session = session
        self.trades_due: dict[int, int] = {}
        self._gaps = 0

    @property
    def is_on(self) -> bool:
        return bool(self.trades_due)

    def begin(self, trades_due: Mapping[int, int]) -> None:
        """By symbol. With 0, it still waits until the feed has caught up with the present."""
        self.trades_due, self._gaps = dict(trades_due), self._gaps_so_far()

    def extend(self, trades_due: Mapping[int, int]) -> None:
        self.begin(self.trades_due | dict(trades_due))

    def admit(self, events: Events) -> None:
        """It ends before the batch that brings each symbol a new trade with no more due."""
        if self._gaps_so_far() > self._gaps:  # what was missed cannot be had, so the window must fill anew
            strategy = self._session.strategy
            self.begin(dict.fromkeys(strategy.symbols, strategy._warm_up_trades()))
        if not (self._session.feed and events["recv_ts_ns"][0] == LONG_AGO_NS):
            for symbol_id in self._awaited_trades(events):
                if self.trades_due[symbol_id] <= 1:
                    del self.trades_due[symbol_id]

    def count(self, shown: Events) -> None:
        """Apart from `admit`, since a batch may be cut short and its rest admitted again."""
        if self.is_on:
            for symbol_id, count in self._awaited_trades(shown).items():
                self.trades_due[symbol_id] -= count

    def _awaited_trades(self, events: Events) -> Counter[int]:
        traded = events["symbol_id"][events["kind"] == Kind.TRADE.value].tolist()
        return Counter(filter(self.trades_due.__contains__, traded))

    def _gaps_so_far(self) -> int:
        return self._session.feed.counts["gaps"] if self._session.feed else 0
