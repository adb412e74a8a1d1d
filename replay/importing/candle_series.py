"""Once all files are read, each symbol's candles are put in order, mended where they must be, and spooled."""

from itertools import accumulate, pairwise
from pathlib import PurePath

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tapewise.replay.bars.tidying import is_on_another_scale
from tapewise.replay.candles import actions
from tapewise.replay.candles.prints import candle_events
from tapewise.replay.importing.amounts import in_base_coin, price_units, qty_units
from tapewise.replay.importing.candle_store import EXTRA, CandleStore, Owner
from tapewise.replay.importing.candle_tables import NO_DATE
from tapewise.replay.importing.intake import Intake
from tapewise.replay.importing.symbols import ticker_or_stem
from tapewise.replay.source import BATCH_ROWS
from tapewise.replay.tables.table import quoted
from tapewise.venue.errors import InputError
from tapewise.venue.events import Kind
from tapewise.venue.formatting import exact_span, moment
from tapewise.venue.units import DAY_NS, MAX_TIME_NS, SECOND_NS, duration_ns

_PRICES = "open", "high", "low", "close"
_SHORT_SHARE = 0.1  # so many gaps may be shorter than a candle, as when the clocks change


def spool_candles(intake: Intake) -> tuple[int, tuple[str, ...]]:
    """Return their span and their extra columns."""
    options, has_candles = intake.options, any(intake.candles)
    for flag in ("taker_buy", "flip_sides", "aggregate") if has_candles else ("interval", "price_column"):
        if getattr(options, flag):
            kinds = ("trades", "these are candles") if has_candles else ("candles", "there are none")
            raise InputError("--{} is for {}, and {}".format(flag.replace("_", "-"), *kinds))
    if not has_candles:
        return 0, ()
    if intake.trades.rows or intake.book.rows or intake.marks.rows:
        raise InputError("a tape holds candles, or trades, books and marks: import the two kinds apart")
    span_ns = duration_ns(options.interval, "--interval") if options.interval else _span_ns(intake.candles)
    columns: dict[str, None] = {}
    counts: dict[str | None, int] = {}
    for symbol_id, owners in _by_symbol(intake).items():
        name = intake.symbols[symbol_id].name
        rows = _aligned(intake.candles.rows_of(owners), span_ns, name, intake)
        counts[name] = len(rows)
        if len(rows):
            columns |= dict.fromkeys(_spool(_mended(rows, name, intake), span_ns, symbol_id, intake))
    if rare := [name for name, count in counts.items() if count < min(max(counts.values()) / 10, 3)]:
        intake.notes.say(
            f"there are hardly any candles of {quoted(rare[0])}: check its spelling", caution=True
        )
    return span_ns, tuple(columns)


def _span_ns(store: CandleStore) -> int:
    """The shortest gap that is no rarity. Days off and minutes with no trade only make longer ones."""
    spans = {}
    for file, counts in store.gaps_ns.items():
        so_far = zip(sorted(counts), accumulate(counts[gap] for gap in sorted(counts)), strict=True)
        if usual := next((gap for gap, count in so_far if count > _SHORT_SHARE * counts.total()), 0):
            spans[max(round(usual / SECOND_NS), 1) * SECOND_NS] = PurePath(file).name
    if len(spans) > 1:
        listed = " and ".join(f"{exact_span(span)} in {file}" for span, file in list(spans.items())[:2])
        raise InputError(
            f"the candles seem to last {listed}. Import them apart or, if some are sparse, give --interval"
        )
    if not spans and any(first % DAY_NS and first != NO_DATE for first, _ in store.spans.values()):
        raise InputError("single candles do not show how long they last: give --interval")
    return next(iter(spans), DAY_NS)


def _by_symbol(intake: Intake) -> dict[int, list[Owner]]:
    """Files that name no symbol are of one, unless they cover the same time. Then each has its name."""
    store = intake.candles
    spans = sorted(store.spans[owner] for owner in store if not owner.symbol_id)
    are_several = any(later[0] < earlier[1] for earlier, later in pairwise(spans)) or len(intake.symbols) > 1
    owners: dict[int, list[Owner]] = {}
    for owner in store:
        if not (symbol_id := owner.symbol_id):
            name = ticker_or_stem(PurePath(owner.file).name)
            with intake.reading(owner.file, None):
                symbol_id = intake.symbol_id(name if are_several else None)
        owners.setdefault(symbol_id, []).append(owner)
    intake.unnamed_file = None  # had they been of several, their candles would clash
    return owners


def _aligned(rows: pl.DataFrame, span_ns: int, name: str | None, intake: Intake) -> pl.DataFrame:
    """Bars count from 1970, so a candle that starts between two moves to the later: nothing is seen early."""
    times, of = rows["ts_ns"].to_numpy(), f" of {name}" if name else ""
    times = np.where(times == NO_DATE, np.arange(len(times)) * span_ns, times)
    starts = -(-times // span_ns) * span_ns
    note = (
        f"moved {{}} candle{{s}} later, to a multiple of {exact_span(span_ns)} since 1970, as live bars are"
    )
    intake.notes.count(note, (starts != times).sum(), caution=True)
    kept = rows.with_columns(ts_ns=starts).filter(pl.col("ts_ns").is_between(0, MAX_TIME_NS - 2 * span_ns))
    intake.notes.count(
        "left out {} candle{s} from before 1970 or after 2115", len(rows) - len(kept), caution=True
    )
    rows = kept.unique(["ts_ns", "close"], keep="first", maintain_order=True).sort("ts_ns")
    intake.notes.count("left out {} candle{s} that came twice", len(kept) - len(rows))
    if len(clashes := rows.filter(pl.col("ts_ns").is_duplicated())):
        when = moment(clashes["ts_ns"][0])
        raise InputError(
            f"two different candles{of} fall in the {exact_span(span_ns)} from {when}. "
            "Delete one, pick a ticker with --symbol, name the column of tickers with --columns symbol=NAME, "
            "or give a shorter --interval"
        )
    return rows


def _mended(rows: pl.DataFrame, name: str | None, intake: Intake) -> pl.DataFrame:
    notes, of = intake.notes, f"{name}: " if name else ""
    opens, highs, lows, closes, volumes = (rows[field].to_numpy() for field in (*_PRICES, "volume"))
    for field, values, stand_in in (
        *((field, values, "the close") for field, values in zip(_PRICES, (opens, highs, lows), strict=False)),
        ("volume", volumes, "0"),
    ):
        is_known = values > 0 if field in _PRICES else ~np.isnan(values)
        note = f"the {field} of {{}} candle{{s}} is missing or cannot be read, so {stand_in} stands in"
        notes.count(note, (~is_known).sum(), caution=bool(is_known.any()))
    if is_on_another_scale(closes, lows, highs):
        note = "the closes of {} symbol{s} often lie outside low and high, so they alone are used"
        notes.count(note, 1, caution=True)
        opens = highs = lows = closes
    opens = np.where(opens > 0, opens, closes)
    prices = np.column_stack(
        [opens, np.where(highs > 0, highs, closes), np.where(lows > 0, lows, closes), closes]
    )
    prices[:, 1], prices[:, 2] = prices.max(axis=1), prices.min(axis=1)

    stated, paid, adjusted = (rows[field].to_numpy() for field in ("split", "dividend", "adjusted"))
    splits = actions.splits_in(closes, stated, adjusted)
    if listed := ", ".join(actions.splits_in_words(splits, rows["ts_ns"].to_numpy())):
        notes.say(f"{of}earlier prices and volumes are adjusted for a split of {listed}", caution=True)
    if actions.lacks_dividends(closes, splits, paid, adjusted):
        remedy = (
            "" if np.isnan(adjusted).all() else ": to count them, give --price-column with the adjusted close"
        )
        notes.say(f"the closes leave out the dividends that the file shows{remedy}", caution=True)
    factors = actions.later_splits(splits)
    rows = rows.with_columns(
        **dict(zip(_PRICES, prices.T / factors, strict=True)), volume=np.nan_to_num(volumes) * factors
    )
    # An exchange fills a span with no trade with a flat candle, of which the trades would make no bar.
    is_empty = (volumes == 0) & (prices[:, 1] == prices[:, 2]) & (closes == np.append(np.nan, closes[:-1]))
    is_empty &= (volumes > 0).any()
    notes.count("left out {} flat candle{s} with no volume", is_empty.sum())
    return rows.filter(pl.Series(~is_empty))


def _spool(rows: pl.DataFrame, span_ns: int, symbol_id: int, intake: Intake) -> list[str]:
    name = intake.symbols[symbol_id].name
    extras = [
        column for column in rows.columns if column.startswith(EXTRA) and rows[column].is_finite().any()
    ]
    for part in rows.iter_slices(4 * BATCH_ROWS):

        def refuse(bad: NDArray[np.bool_], why: str, times: pl.Series = part["ts_ns"]) -> None:
            if bad.any():
                when = moment(times[int(bad.argmax())])
                raise InputError(f"a price or the volume of {name or 'the candle'} at {when} {why}")

        prices = np.column_stack([price_units(part[field].to_numpy(), intake, refuse) for field in _PRICES])
        coins = in_base_coin(part["volume"].to_numpy(), part["close"].to_numpy(), name, None, intake)
        columns = {column.removeprefix(EXTRA): part[column].to_numpy() for column in extras}
        events = candle_events(
            part["ts_ns"].to_numpy(), span_ns, prices, qty_units(coins, intake, refuse), columns
        )
        events["symbol_id"] = symbol_id
        intake.trades.add(events)
        intake.trade_count += int(np.count_nonzero(events["kind"] == Kind.TRADE.value))
    intake.trades.end_part()
    return [column.removeprefix(EXTRA) for column in extras]
