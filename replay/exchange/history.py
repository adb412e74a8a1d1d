"""A part of the tape as the exchange's past: the queries know its trades, and nobody has to play them."""

from collections import Counter, deque

import numpy as np

from tapewise.replay.arrays import by_symbol, join, where
from tapewise.replay.exchange.core import ExchangeCore
from tapewise.replay.exchange.listing import MAX_PRINTS, Print
from tapewise.replay.tape import Tape
from tapewise.venue.events import Events, Kind
from tapewise.venue.messages import Event
from tapewise.venue.units import MS_NS


def load_history(core: ExchangeCore, past: Tape) -> None:
    """Before any row is released. Only each symbol's last trade reaches the venue, to give it a price."""
    listings = {listing.symbol_id: listing for listing in core.listings.values()}
    tails: dict[int, deque[Events]] = {}
    counts, in_tail = Counter[int](), Counter[int]()
    for batch in past.batches():
        trades = where(
            batch, (batch["kind"] == Kind.TRADE.value) & np.isin(batch["symbol_id"], list(listings))
        )
        for symbol_id, rows in by_symbol(trades):
            rows = rows.copy()
            rows["ts_ns"] = rows["ts_ns"] // MS_NS * MS_NS + core.cursor.shift_ns
            columns = [rows[name] for name in ("ts_ns", "price", "qty", "side")]
            listings[symbol_id].candles.add_many(np.column_stack(columns))
            tail = tails.setdefault(symbol_id, deque())
            tail.append(rows)
            counts[symbol_id] += len(rows)
            in_tail[symbol_id] += len(rows)
            while in_tail[symbol_id] - len(tail[0]) >= MAX_PRINTS:
                in_tail[symbol_id] -= len(tail.popleft())
    latest = []
    for symbol_id, tail in tails.items():
        rows = join(list(tail))
        ids = range(counts[symbol_id] - len(rows) + 1, counts[symbol_id] + 1)
        terms = (column.tolist() for column in (rows["ts_ns"], rows["price"], rows["qty"], rows["side"] == 0))
        listings[symbol_id].prints.extend(map(Print, ids, *terms))
        latest.append(Event(*(rows[-1][name].item() for name in Event._fields)))
    for trade in sorted(latest):
        core.dispatch([trade])
