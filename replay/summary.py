"""One pass over a tape's events, for its figures and its symbols' ticks and lots."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from tapewise.replay.arrays import by_symbol, join, where
from tapewise.replay.increments import infer_lot, infer_tick
from tapewise.replay.source import UNITS, Ints, Source, TapeSymbol
from tapewise.venue.events import IN_CANDLE, Events, Kind

_SAMPLE_ROWS = 20_000
_TRADES_THAT_SHOW_A_TICK = 100
_DEAREST_WHOLE_COIN, _COARSEST_TICK = 10, 0.001  # a price; a share of the price
_JUMP = 0.2  # in the log of the price, from one trade to the next
MIXED = (
    "its price jumps to and fro by a fifth or more, as if instruments were mixed. "
    "If a column tells them apart, give `tape import --columns symbol=NAME`"
)
_OLD_SCALE_HINT = (
    ". Some flox tapes with such sides also count in 1e-6, which makes prices and quantities 100 times "
    "too small: then add --price-scale 100 --qty-scale 100"
)


@dataclass
class _Figures:
    """Totals over the trades, or over the book levels, of one symbol."""

    rows: int = 0
    quantity: int = 0
    side_ones: int = 0
    times: list[int] = field(default_factory=list)  # the lowest and highest so far
    prices: list[int] = field(default_factory=list)
    sample: list[Events] = field(default_factory=list)

    def add(self, events: Events) -> None:
        if not len(events):
            return
        if self.rows < _SAMPLE_ROWS:
            self.sample.append(events[: _SAMPLE_ROWS - self.rows].copy())
        self.rows += len(events)
        qty = events["qty"]
        self.quantity += (int((qty >> 32).sum()) << 32) + int((qty & 0xFFFFFFFF).sum())  # cannot overflow
        self.side_ones += int(np.count_nonzero(events["side"]))
        self.times = _widen(self.times, events["ts_ns"])
        self.prices = _widen(self.prices, events["price"])


@dataclass
class _SymbolFigures:
    trades: _Figures = field(default_factory=_Figures)
    levels: _Figures = field(default_factory=_Figures)
    book_updates: int = 0
    marks: int = 0
    inside_candles: int = 0  # of the trades

    def add(self, events: Events) -> None:
        kind = events["kind"]
        is_trade = kind == Kind.TRADE.value
        self.trades.add(where(events, is_trade))
        is_inside = events["instrument"] == IN_CANDLE
        self.inside_candles += int(np.count_nonzero(is_trade & is_inside))
        if not is_trade.all():
            is_mark = kind == Kind.MARK.value
            self.levels.add(where(events, kind == Kind.LEVEL.value))
            self.book_updates += int(np.count_nonzero(~is_trade & ~is_mark & (events["more"] == 0)))
            self.marks += int(np.count_nonzero(is_mark & ~is_inside))

    def completed(self, known: TapeSymbol) -> TapeSymbol:
        few_trades = self.trades.rows < _TRADES_THAT_SHOW_A_TICK
        sample = join(self.trades.sample + (self.levels.sample if few_trades else []))
        lot = infer_lot(sample["qty"])
        if self.inside_candles and (lot or 0) >= 1:  # files round their volumes, so whole ones prove little
            lot = 1.0 if sample["price"][0] <= _DEAREST_WHOLE_COIN * UNITS else None
        tick = infer_tick(sample["price"])
        if self.inside_candles and tick and tick * UNITS > _COARSEST_TICK * sample["price"].max():
            tick = min(tick, 0.01)  # round prices, as typed ones are, would make every sale dear
        return TapeSymbol(known.symbol_id, known.name, known.tick_size or tick, known.lot_size or lot)

    def looks_mixed(self) -> bool:
        """Whether its prices jump to and fro, as those of two instruments would."""
        moves = np.diff(np.log(join(self.trades.sample)["price"]))
        jumps = min(np.count_nonzero(way * moves > _JUMP) for way in (1, -1))
        return bool(jumps >= max(2, len(moves) / 200))

    def sides_look_reversed(self) -> bool:
        trades = join(self.trades.sample)
        moves = np.sign(np.diff(trades["price"]))
        agreement = int((moves * (1 - 2 * trades["side"][1:].astype(np.int64))).sum())
        moved = int(np.count_nonzero(moves))
        return bool(agreement < -max(4 * moved**0.5, 0.3 * moved))


class Summary:
    def __init__(self, batches: Iterable[Events] = ()) -> None:
        self._by_symbol: dict[int, _SymbolFigures] = {}
        self.trades = 0
        for batch in batches:
            self.add(batch)

    def add(self, batch: Events) -> None:
        self.trades += int(np.count_nonzero(batch["kind"] == Kind.TRADE.value))
        for symbol_id, events in by_symbol(batch):
            self._by_symbol.setdefault(symbol_id, _SymbolFigures()).add(events)

    def symbols(self, source: Source) -> dict[int, TapeSymbol]:
        if source.symbols_are_complete:
            return dict(sorted(source.symbols.items()))
        ids = sorted({*source.symbols, *self._by_symbol, *source.funding["symbol_id"].tolist()})
        return {i: self._of(i).completed(source.symbols.get(i, TapeSymbol(i))) for i in ids}

    def doubts(self, symbols: Mapping[int, TapeSymbol]) -> Iterator[str]:
        for symbol_id, symbol in symbols.items():
            name, own = symbol.name or f"symbol {symbol_id}", self._of(symbol_id)
            if own.inside_candles:
                continue
            if own.looks_mixed():
                yield f"{name}: {MIXED}"
            elif own.sides_look_reversed():
                yield (
                    f"{name}: taker buys go with falling prices, so the sides look reversed. "
                    f"`tape import --flip-sides` turns them round{'' if symbol.name else _OLD_SCALE_HINT}"
                )

    def info(self, source: Source) -> dict[str, Any]:
        symbols, funding = self.symbols(source), source.funding
        return {
            **_describe(list(self._by_symbol.values()), funding, source.candle_ns),
            "symbols": [
                asdict(symbol)
                | _describe([self._of(i)], funding[funding["symbol_id"] == i], source.candle_ns)
                for i, symbol in symbols.items()
            ],
            "prints": source.prints,
            "candle_ns": source.candle_ns or None,
            "candle_columns": list(source.candle_columns),
            "exchange": source.exchange,
            "notes": [*source.notes, *self.doubts(symbols)],
        }

    def _of(self, symbol_id: int) -> _SymbolFigures:
        return self._by_symbol.get(symbol_id) or _SymbolFigures()


def _describe(symbols: list[_SymbolFigures], funding: Events, candle_ns: int) -> dict[str, Any]:
    """Times, quantity and prices are those of the trades; without trades, of the book; else of funding."""
    trades = sum(symbol.trades.rows for symbol in symbols)
    shown = [symbol.trades if trades else symbol.levels for symbol in symbols]
    times = [time for figures in shown for time in figures.times] or funding["ts_ns"].tolist()
    prices = [price / UNITS for figures in shown for price in figures.prices]
    if candle_ns and trades:  # a candle goes by its start
        times = [(time - 1) // candle_ns * candle_ns for time in times]
    return {
        "trades": trades,
        "candles": trades - sum(symbol.inside_candles for symbol in symbols) if candle_ns else 0,
        "first_ts_ns": min(times, default=None),
        "last_ts_ns": max(times, default=None),
        "quantity": sum(figures.quantity for figures in shown) / UNITS,
        "taker_buys": trades - sum(symbol.trades.side_ones for symbol in symbols),
        "min_price": min(prices, default=None),
        "max_price": max(prices, default=None),
        "book_updates": sum(symbol.book_updates for symbol in symbols),
        "marks": sum(symbol.marks for symbol in symbols),
        "funding_rates": len(funding),
        "funding_rate_sum": round(float(funding["rate"].sum()), 12),
    }


def _widen(extremes: list[int], values: Ints) -> list[int]:
    seen = [*extremes, int(values.min()), int(values.max())]
    return [min(seen), max(seen)]
