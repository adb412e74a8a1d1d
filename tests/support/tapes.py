"""Small market files, and plain readings of a tape, for the tests of the tape layer."""

import json
import warnings

import numpy as np

from tapewise.replay.importing.assemble import import_files
from tapewise.venue.events import Kind

T0_MS = 1_718_900_000_000  # 2024-06-20 16:13:20 UTC
T0_NS = T0_MS * 10**6
BUY, SELL = BID, ASK = 0, 1
# Milliseconds after T0, price, quantity and side.
TRADES = [
    (0, 2500.5, 0.25, BUY),
    (250, 2500.25, 1200.0, SELL),
    (250, 2500.0, 3.0, SELL),
    (61_000, 2501.0, 0.5, BUY),
]


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def lines(header, row, trades=TRADES):
    """A table's text. `row` makes a line from a trade's number, time in ms, price, quantity and `sold`."""
    rows = [row(i, T0_MS + ms, price, qty, bool(side)) for i, (ms, price, qty, side) in enumerate(trades, 1)]
    return "".join(f"{line}\n" for line in ([header] if header else []) + rows)


def word(sold):
    return "sell" if sold else "buy"


PLAIN_CSV = lines("time,price,size,side", lambda i, t, p, q, sold: f"{t},{p},{q},{word(sold)}")


def json_lines(messages):
    return "".join(json.dumps(message) + "\n" for message in messages)


def imported(sources, **options):
    """Cautions are in the notes too, which is where these tests look for them."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return import_files(sources, **options)


def trades_of(tape):
    rows = tape.trades[["ts_ns", "price", "qty", "side"]].tolist()
    return [((ts_ns - T0_NS) / 1e6, price / 1e8, qty / 1e8, side) for ts_ns, price, qty, side in rows]


def notes_of(tape):
    return "\n".join(tape.notes)


def books(events):
    """After each book update: its last row, and that symbol's bids and asks. The dicts are reused."""
    standing = {}
    for row in events[np.isin(events["kind"], [Kind.LEVEL, Kind.CLEAR])].tolist():
        _, _, price, qty, _, symbol_id, kind, side, more, _ = row
        book = standing.setdefault(symbol_id, ({}, {}))
        if kind == Kind.CLEAR:
            book[BID].clear()
            book[ASK].clear()
        elif qty:
            book[side][price / 1e8] = qty / 1e8
        else:
            book[side].pop(price / 1e8, None)
        if not more:
            yield dict(zip(events.dtype.names, row, strict=True)), book


def book_history(tape):
    return [(dict(bids), dict(asks)) for _, (bids, asks) in books(tape.events)]
