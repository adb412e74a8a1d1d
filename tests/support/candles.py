"""A tape of many days with quiet spells, and its bars as pandas makes them."""

import numpy as np
import pandas as pd

from tapewise.replay.tape import Tape, TapeSymbol
from tapewise.venue.events import EVENT

from support.markets import SECOND, T0

MS, MINUTE, HOUR, DAY = SECOND // 1_000, 60 * SECOND, 3_600 * SECOND, 86_400 * SECOND
START = T0 + 7 * MINUTE + 11 * SECOND  # on no bar's boundary


def random_tape(*stretches, seed=1):
    """Each stretch is a length of time and its number of trades. No two trades share a millisecond."""
    rng, times, start_ns = np.random.default_rng(seed), [], START
    for span_ns, count in stretches:
        times.append(start_ns + np.sort(rng.choice(span_ns // MS, count, replace=False)) * MS)
        start_ns += span_ns
    events = np.zeros(sum(map(len, times)), EVENT)
    events["ts_ns"], events["symbol_id"] = np.concatenate(times), 1
    events["price"] = (500_000 + rng.integers(-40, 41, len(events)).cumsum()) * 10**7
    events["qty"], events["side"] = rng.integers(1, 900, len(events)) * 10**5, rng.integers(0, 2, len(events))
    return Tape.from_events(events, [TapeSymbol(1, "BTCUSDT", 0.1, 0.001)])


def bars_of(trades, span_ns, origin="epoch"):
    """Rows of start, open, high, low, close and volume. An empty bar is flat at the last close."""
    columns = {name: trades[name] for name in ("price", "qty")}
    groups = pd.DataFrame(columns, pd.to_datetime(trades["ts_ns"])).resample(f"{span_ns}ns", origin=origin)
    bars = groups["price"].ohlc()
    bars = bars.apply(lambda column: column.fillna(bars["close"].ffill())).assign(volume=groups["qty"].sum())
    return np.column_stack([bars.index.as_unit("ns").asi8, bars.to_numpy(np.int64)])
