"""The strategies as the compiled loop goes through them."""

from collections.abc import Sequence

from tapewise.service.engine.fast_path import BOOK_UPDATES, MARKS, RISK, TRADES, Route
from tapewise.strategies.engine.state import Trader
from tapewise.strategies.host import StrategyHost
from tapewise.venue.compiler import Record, References, Table
from tapewise.venue.events import Events

_IDLE = Trader.allocate(symbols=0, outbox=0, markets=0)


class _Wishes(Record):
    kinds: Table[int]
    routes: Table[Route]


class Lineup:
    """A strategy that is behind uses its trader on its own thread, so the loop must leave that alone."""

    def __init__(self, hosts: Sequence[StrategyHost]) -> None:
        self.hosts = tuple(hosts)
        self.traders = References([host.trader for host in hosts])
        followers: dict[int, list[int]] = {}
        for index, host in enumerate(hosts):
            for symbol_id in (*host.contexts, *(host.formulas.watched_ids if host.formulas else ())):
                followers.setdefault(symbol_id, []).append(index)
        wishes = _Wishes.allocate(kinds=len(hosts), routes=len(followers))
        self.wanted, self.routes = wishes.kinds, wishes.routes
        for route, (symbol_id, indices) in zip(self.routes, sorted(followers.items()), strict=True):
            route.symbol_id, route.first, route.stop = symbol_id, indices[0], indices[-1] + 1
        for index, host in enumerate(hosts):
            self.wanted[index] = TRADES * host.wants_every_trade | BOOK_UPDATES * host.wants_book_updates
        acts_on_book = any(host.wants_book_updates or host.trader.cadence.on_book for host in hosts)
        self.watched = TRADES | MARKS | BOOK_UPDATES * acts_on_book
        self.threaded = [index for index, host in enumerate(hosts) if host.can_fall_behind]
        self.late: dict[int, int] = {}  # by index: the first row of the batch that it has yet to be given

    def begin_batch(self) -> None:
        for index in self.late:
            self.traders[index] = self.hosts[index].trader
        self.late.clear()
        self.set_late_aside(0, RISK)

    def set_late_aside(self, place: int, step: int) -> bool:
        """After that step of that event. Return whether one has fallen behind just now."""
        fallen = [index for index in self.threaded if self.hosts[index].is_behind and index not in self.late]
        for index in fallen:
            self.traders[index], self.late[index] = _IDLE, place + (step >= index)
        return bool(fallen)

    def queue_for_late(self, events: Events, stop: int) -> None:
        for index, start in self.late.items():
            if start < stop:
                self.hosts[index].follow(events[start:stop])
                self.late[index] = stop
