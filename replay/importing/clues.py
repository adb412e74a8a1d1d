"""What a table's cells show, where its header does not tell or would mislead."""

import polars as pl

from tapewise.replay.importing.symbols import name_in_file_name
from tapewise.replay.tables.numbers import as_text, to_floats
from tapewise.replay.tables.times import TimeReader
from tapewise.venue.errors import InputError
from tapewise.venue.units import DAY_NS, MINUTE_NS, MS_NS, SECOND_NS

_SAMPLE_ROWS, _MOST_SYMBOLS = 2_000, 10_000
_STEPS_NS = DAY_NS, MINUTE_NS, SECOND_NS, MS_NS
_LEAST_GAP, _CLEARNESS = 0.005, 20  # between two instruments' log prices; times the usual move of one


def finest_time(rows: pl.DataFrame, chosen: str, free: list[str]) -> str:
    """Another column may give the same times with more digits."""
    times = _times(rows[chosen])
    for other in free:
        step = next((step for step in _STEPS_NS if (times % step == 0).all()), 0)
        if not step or times.null_count():
            break
        finer = _times(rows[other])
        if not finer.null_count() and ((finer - times).abs() < step).all() and (finer % step != 0).any():
            chosen, times = other, finer
    return chosen


def symbol_column(rows: pl.DataFrame, price: str | None, free: list[str]) -> str | None:
    """One whose words are pairs of coins; else one that sorts jumping prices into steady series."""
    texts = {name: as_text(rows[name]) for name in free}
    kinds = {name: text.drop_nulls().unique() for name, text in texts.items()}
    few = sorted(
        (name for name in free if 0 < len(kinds[name]) <= _MOST_SYMBOLS), key=lambda n: len(kinds[n])
    )
    for name in (name for name in few if len(kinds[name]) > 1):
        if all(name_in_file_name(word.replace("/", "_")) for word in kinds[name].head(20)):
            return name
    if price is None:
        return None
    logs = to_floats(rows[price]).fill_null(to_floats(rows[price], ",")).log()
    for name in (name for name in few if 1 < len(kinds[name]) <= len(rows) / 2):
        word, log = pl.col("word"), pl.col("log")
        between, within = (
            pl.DataFrame({"word": texts[name], "log": logs})
            .select(
                between=log.diff().abs().filter(word != word.shift()).median(),
                within=log.diff().over(word).abs().mean(),
            )
            .row(0)
        )
        if between and within is not None and between > max(_LEAST_GAP, _CLEARNESS * within):
            return name
    return None


def _times(cells: pl.Series) -> pl.Series:
    try:
        return TimeReader().read(cells.head(_SAMPLE_ROWS))
    except InputError:
        return pl.Series([None], dtype=pl.Int64)
