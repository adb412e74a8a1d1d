"""Trial orders on a recording that has both trades and a book. Each meets the market alone."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from tapewise.replay.tape import Tape
from tapewise.venue.blueprint import Blueprint
from tapewise.venue.engine.book import best_price
from tapewise.venue.engine.calls import dispatch_events, pass_time
from tapewise.venue.events import Events, Kind
from tapewise.venue.instruments import Instrument
from tapewise.venue.messages import BUY, NO_PRICE, SELL, Report, Status, Tif, is_final, new_order
from tapewise.venue.profile import VenueProfile
from tapewise.venue.simulator import Simulator
from tapewise.venue.units import SCALE, SECOND_NS

WARM_UP_NS = 10 * SECOND_NS
LIFETIMES_S = (1, 5, 30)
HORIZON_NS = max(LIFETIMES_S) * SECOND_NS


class Moment(NamedTuple):
    """When orders are sent, and the true quotes then."""

    ts_ns: int
    bid: int
    ask: int


class Trial(NamedTuple):
    moment: Moment
    side: int
    qty: int
    price: int


class Outcome(NamedTuple):
    trial: Trial
    fills: list[Report]
    is_rejected: bool

    def cost_bps(self) -> float:
        """Against the true mid at sending, before fees."""
        moment, side, qty, _ = self.trial
        assert sum(fill.qty for fill in self.fills) == qty, "a market order outran the recorded book"
        mean_price = sum(fill.price * fill.qty for fill in self.fills) / qty
        return side * (mean_price / ((moment.bid + moment.ask) / 2) - 1) * 10_000

    def filled_within(self, lifetime_s: int) -> int:
        """What would have filled had a cancel arrived that long after the order was sent."""
        end_ns = self.trial.moment.ts_ns + lifetime_s * SECOND_NS
        return sum(fill.qty for fill in self.fills if fill.ts_ns < end_ns)


@dataclass
class Recording:
    tape: Tape
    profile: VenueProfile

    def __post_init__(self) -> None:
        (self.symbol,) = self.tape.symbols.values()
        self.tick, self.lot = round(self.symbol.tick_size * SCALE), round(self.symbol.lot_size * SCALE)

    def moments(self, prompt: str, count: int) -> list[Moment]:
        """Evenly spread over the "clock", or over the "prints", which crowd into the busy moments."""
        times = self.tape.trades["ts_ns"]
        times = times[(times >= times[0] + WARM_UP_NS) & (times < times[-1] - HORIZON_NS)]
        if prompt == "clock":
            times = np.arange(times[0], times[-1], 1_000_000)
        chosen = times[np.linspace(0, len(times) - 1, count).astype(int)].tolist()
        moments = []
        for ts_ns, (simulator, _) in zip(chosen, self._replay(self.tape.events, chosen), strict=True):
            book = simulator.market(self.symbol.symbol_id).data.book
            moments.append(Moment(ts_ns, best_price(book.bids), best_price(book.asks)))
        return moments

    def market_orders(self, moments: list[Moment], notional: float) -> list[Trial]:
        return [Trial(m, side, self._qty(m, notional), NO_PRICE) for m in moments for side in (BUY, SELL)]

    def resting_orders(
        self, moments: list[Moment], notionals: Iterable[float], behind_bps: float
    ) -> list[Trial]:
        trials = []
        for moment, notional in product(moments, notionals):
            qty = self._qty(moment, notional)
            distance = round(moment.bid * behind_bps / 10_000 / self.tick) * self.tick
            trials.append(Trial(moment, BUY, qty, moment.bid - distance))
            trials.append(Trial(moment, SELL, qty, moment.ask + distance))
        return trials

    def run_both_ways(self, trials: list[Trial]) -> tuple[list[Outcome], list[Outcome]]:
        return self.run(trials, with_book=True), self.run(trials, with_book=False)

    def run(self, trials: list[Trial], *, with_book: bool) -> list[Outcome]:
        """`trials` are in time order. After each, the venue goes back to where no order had been sent."""
        events = self.tape.events if with_book else self.tape.trades
        times, outcomes = np.ascontiguousarray(events["ts_ns"]), []
        replay = self._replay(events, [trial.moment.ts_ns for trial in trials])
        for trial, (simulator, start) in zip(trials, replay, strict=True):
            untouched = simulator.venue.memory.copy()
            stop = int(times.searchsorted(trial.moment.ts_ns + HORIZON_NS))
            outcomes.append(self._try(simulator, trial, events, start, stop))
            simulator.venue.memory[:] = untouched
        return outcomes

    def _try(self, simulator: Simulator, trial: Trial, events: Events, start: int, stop: int) -> Outcome:
        tif = Tif.GTC if trial.price == NO_PRICE else Tif.POST_ONLY
        pass_time(simulator.venue, trial.moment.ts_ns)
        simulator.send(new_order(1, self.symbol.symbol_id, trial.side, trial.price, trial.qty, tif, False))
        reports = simulator.reports = []
        while (start := dispatch_events(simulator.venue, events, start, stop) + 1) <= stop:
            simulator.collect_reports()
            if is_final(reports[-1]):
                break
        fills = [report for report in reports if report.status == Status.FILL]
        return Outcome(trial, fills, any(report.status == Status.REJECTED for report in reports))

    def _replay(self, events: Events, times_ns: list[int]) -> Iterator[tuple[Simulator, int]]:
        """The venue after every event up to each time, and the index of the next event."""
        symbol, has_book = self.symbol, bool((events["kind"] == Kind.LEVEL).any())
        instruments = {symbol.symbol_id: Instrument(symbol.symbol_id, symbol.tick_size, symbol.lot_size)}
        simulator = Simulator(Blueprint(self.profile, 1e9, instruments, has_book=has_book, keeps_fills=False))
        start = 0
        for stop in events["ts_ns"].searchsorted(times_ns, "right").tolist():
            start = dispatch_events(simulator.venue, events, start, stop)
            yield simulator, start

    def _qty(self, moment: Moment, notional: float) -> int:
        return max(round(notional / (moment.bid / SCALE) * SCALE / self.lot), 1) * self.lot
